"""Files as people save them give the same result as clean ones, or an error with its place."""

import csv
import gc
import gzip
import io
import json
import random
from datetime import datetime
from decimal import Decimal
from pathlib import Path

import numpy as np
import pytest
from scipy import sparse

from tests.cli_support import _in_temporary_folder, error, run, table, write  # noqa: F401

pa, pq = pytest.importorskip("pyarrow"), pytest.importorskip("pyarrow.parquet")

from simkern.cli import _files  # noqa: E402
from simkern.cli._records import Records  # noqa: E402

RECORDS = [["007", 'Thé "vert", Ltd'], ["1.10", "the\nvert; ltd"]]
CLEAN = 'id,text\n007,"Thé ""vert"", Ltd"\n1.10,"the\nvert; ltd"\n'
LINES = '{"id": "007", "text": "Thé \\"vert\\", Ltd"}\n{"text": "the\\nvert; ltd", "id": 1.10}'


def records(command):
    return [row[:2] for row in table(f"match {command}")]


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("a.csv", CLEAN),
        ("a.CSV", "\ufeff" + CLEAN.replace('"\n', '"\r\n')),
        ("a.csv.gz", gzip.compress(CLEAN.encode())),
        ("a.csv", CLEAN.replace(',"', ';"').replace("id,text", "sep=;\nID; Text ")),
        ("a.tsv", 'text\tid\nThé "vert", Ltd\t007\n"the\nvert; ltd"\t1.10'),
        ("a.csv", "Text,\nExport of June, 2016,by,hand\n,\n\n" + CLEAN + ",\n \n"),
        ("a.csv", CLEAN.replace(',"', ', "').replace("id,", "id, ")),
        ("a.csv", CLEAN.replace('"\n', '",\n').replace("text", "text,,")),
        ("a.csv", "Saved June 2, 2016\n" + CLEAN),
        ("a.jsonl", LINES),
        ("a.jsonl", "\ufeff\n" + LINES.replace("\n", "\r\n \n").replace("text", "TEXT")),
        ("a.jsonl.gz", gzip.compress(LINES.encode())),
    ],
)
def test_spellings_of_one_table(name, content):
    write(name, content)
    assert records(name) == RECORDS


def test_parquet_folders_lines_and_encodings():
    pq.write_table(pa.table(list(zip(*RECORDS, strict=True)), ["Id", "Text"]), "a.parquet")
    assert records("a.parquet") == RECORDS
    for encoding in "cp1252", "utf-16":
        write("a.csv", CLEAN.encode(encoding))
        assert "--encoding" in error("match a.csv")
        assert records(f"a.csv --encoding {encoding}") == RECORDS

    for name in "docs/b.txt", "docs/a/c.md", "docs/.hidden.txt", "docs/d.png":
        write(name, "oak\n\nelm")
    assert records("docs") == [["a/c.md", "oak\n\nelm"], ["b.txt", "oak\n\nelm"]]
    assert "d.png" in run("match docs").stderr
    assert records("docs/a --lines") == [["c.md:1", "oak"], ["c.md:3", "elm"]]


def test_one_column_has_no_separator_and_a_title_is_mentioned():
    write("a.csv", 'Customers\n\nName\nOak, Inc\n"Elm; Ltd"\nname\n')
    assert records("a.csv --column name") == [["0", "Oak, Inc"], ["1", "Elm; Ltd"], ["2", "name"]]
    assert "starts on line 3" in run("match a.csv --column name").stderr


@pytest.mark.parametrize(
    ("content", "texts"),
    [
        ("id;text\n0;oak\n1;images, text, and video\n", ["oak", "images, text, and video"]),
        ("id,text\n0,oak\n1,a|text|b\n", ["oak", "a|text|b"]),
        ('id,text\n0,"oak\na,text,b\n"\n', ["oak\na,text,b\n"]),
        ("text\noak\nimages, text\nelm, ash\n", ["oak", "images, text", "elm, ash"]),
        ("text\noak\nimages|text\n", ["oak", "images|text"]),
        ('id,text\n0,"oak\nid,text\n1,elm"\n2,ash\n', ["oak\nid,text\n1,elm", "ash"]),
        ('text\n"oak\n| text | n |\n| a | 1 |"\nelm\n', ["oak\n| text | n |\n| a | 1 |", "elm"]),
        (',text\n0,"oak\ntext;n\na;1"\n1,elm\n', ["oak\ntext;n\na;1", "elm"]),
        (",text\n0,text\n1,elm\n", ["text", "elm"]),
        ('Disks of 5"\nid,text\n0,oak\n', ["oak"]),
        ("Posts, text\nid,text,n\n0,oak,1\n", ["oak"]),
    ],
)
def test_only_the_header_is_taken_for_it(content, texts):
    write("a.csv", content)
    assert [text for _, text in records("a.csv")] == texts


def test_files_of_one_name_in_two_folders_have_two_ids():
    write("a/1.txt", "oak")
    write("b/1.txt", "oak")
    assert [row[2] for row in table("search a b --query oak")] == ["a/1.txt", "b/1.txt"]


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("a.csv", "key;body\n1;oak\n", "line 1: no column 'text'; the columns are 'key', 'body'"),
        ("a.csv", "id,kind\n1,image\n2,text\n3,x\n", "no column 'text'"),
        ("a.csv", "Text,TEXT\na,b\n", "2 columns are called"),
        ("a.csv", CLEAN + "3,oak,elm\n", "line 5: the row's cells number 3"),
        ("a.csv", CLEAN + "3\n", "line 5: the row's cells number 1"),
        ("a.csv", CLEAN + '3,"oak\n4,elm\n', "line 5: a cell opens with a quotation mark"),
        ("a.csv", b"text\n" + b"oak\n" * 9000 + b"\xe9\n", "line 9002: not utf-8"),
        ("a.jsonl", LINES + '\n{"text": "oa', "line 3: not JSON"),
        ("a.jsonl", LINES + '\n{"body": "oak"}', "line 3: no column 'text'"),
        ("a.jsonl", '{"text": ["oak"]}', "line 1: 'text' holds a JSON array"),
        ("a.csv", CLEAN + '3,"oak\n4,"elm"\n5,ash\n', "line 5: a cell opens with a quotation mark"),
        ("a.csv", CLEAN + '3,oak,"a,"\n', "line 5: the row's cells number 3"),
        ("a.jsonl", LINES + '\n\n{"text": "a"} {"text": "b"}', "line 4: not JSON"),
        ("a.jsonl", '{"text": "a"}{"text": "b"}\n{"text": "c", "x":\n{}}', "line 1: not JSON"),
        ("a.jsonl", '{"text": "a", "x": ' + "[" * 10**6, "line 1: not JSON"),
        ("a.jsonl", '{"text": "a"}\n' * 9000 + '{"text": oak}', "line 9001: not JSON"),
        ("a.jsonl", '{"body": "oak", "label": [[0, 3, "tree"]]}', "columns are 'body', 'label'"),
        ("a.jsonl", '{"page": {"text": "oak"}}', "no column 'text'; the columns are 'page'"),
        ("a.jsonl", '{"Text": "oak", "TEXT": "elm"}', "2 columns are called"),
        ("a.jsonl", '"oak"', "line 1: each line must hold one JSON object"),
        ("a.jsonl.gz", gzip.compress(LINES.encode())[:-9], "a.jsonl.gz: Compressed file ended"),
        ("a.parquet", "oak", "a.parquet: "),
        ("a.xlsx", "oak", "must end in one of .csv"),
    ],
    ids=lambda value: value[:60] if isinstance(value, str) else "bytes",
)
def test_bad_records_name_their_place(monkeypatch, name, content, message):
    def remembering_open(*arguments, **options):
        opened.append(open(*arguments, **options))  # noqa: SIM115
        return opened[-1]

    opened = []
    monkeypatch.setattr(_files, "open", remembering_open, raising=False)
    write(name, content)
    assert message in error(f"match {name}")
    assert all(file.closed for file in opened)


def read_back(name):
    records = Records([Path(name)], "text", None, False, "utf-8")
    ids, texts = records.load()
    places = [number for batch in records for number in batch.numbers]
    return list(zip(ids, texts, places, strict=True))


@pytest.mark.parametrize("separator", ",;\t|")
def test_cells_are_read_as_the_standard_library_wrote_them(monkeypatch, separator):
    monkeypatch.setattr(_files, "_BATCH_LINES", 7)
    rng, out = random.Random(separator), io.StringIO(newline="")
    out.write(f"id{separator}text{separator}\n")
    expected = []
    for _ in range(400):
        cells = ["".join(rng.choices('"" ,;\t|\r\n\0\ufeffé0.', k=rng.randrange(9))) for _ in "ab"]
        if any(map(str.strip, cells)):
            expected.append((*cells, len(out.getvalue().encode().splitlines()) + 1))
        quoting = rng.choice([csv.QUOTE_MINIMAL, csv.QUOTE_ALL])
        csv.writer(out, delimiter=separator, quoting=quoting).writerow(
            cells + [""] * rng.randrange(4)
        )
    write("a.csv", out.getvalue())
    assert read_back("a.csv") == expected


def test_fields_are_read_as_the_standard_library_wrote_them(monkeypatch):
    monkeypatch.setattr(_files, "_BATCH_LINES", 7)
    rng, lines, expected = random.Random(0), [], []
    pieces = [*'"\\:, {[}5\n😀é', '": 1', "null", "NaN", "\\ud800", "\ud800 ", '"id":7']
    others = [None, 1.5, 10**30, "2016-06-01", [1, "a", float("nan")], {"id": 3, "text": [-np.inf]}]
    for number in range(1, 401):
        text, key = ("".join(rng.choices(pieces, k=rng.randrange(6))) for _ in "ab")
        name = rng.choice(
            ["1.10", "-0", "1E400", "true", "9" * 30, '"007"', '"2016-06-01"', "null"]
        )
        fields = {key: rng.choice(others), rng.choice(["text", "Text"]): text, "id": "@"}
        spelling = {"separators": rng.choice([(",", ":"), (" , ", " : ")])}
        line = json.dumps(fields, ensure_ascii="\ud800" in key + text or number % 2, **spelling)
        lines.append(line.replace('"@"', name))
        expected.append((name.strip('"').replace("null", ""), text, number))
    write("a.jsonl", "\n".join(lines))
    assert read_back("a.jsonl") == expected


@pytest.mark.parametrize("name", ["a.jsonl", "a.csv"])
def test_a_record_may_be_long(name):
    texts = ["oak", "elm " * 500_000, "ash"]
    lines = [json.dumps({"text": text}) for text in texts]
    write(name, "\n".join(lines if name == "a.jsonl" else ["text", *texts]))
    assert [text for _, text, _ in read_back(name)] == texts


@pytest.mark.parametrize(
    "line",
    [
        '{"id": 7, "résumé": "elm", "résumé": "oak"}',
        '{"ID ": 7, "R\\u00e9sum\\u00e9": "oak"}',
        '{"id": 7, "résumé": "oak", "x": [1e400, [2], ' + "[" * 200 + "]" * 200 + "]}",
    ],
    ids=["repeated name", "spelled otherwise", "other fields"],
)
def test_what_json_allows_is_read(line):
    write("a.jsonl", line)
    assert records("a.jsonl --column résumé") == [["7", "oak"]]


ROWS = np.array([[0.5, 1], [3.5, 5], [0.5, -1]])
NEAREST = [["0", "1", "2", "2.0"], ["1", "1", "0", "5.0"], ["2", "1", "0", "2.0"]]


@pytest.mark.parametrize(
    "content",
    [
        "0.5,1\n3.5,5\n.5,-1e0",
        "Sizes\n\nx;y\r\n0,5;1\r\n;\r\n3,5;5\r\n0,5;−1\r\n",
        "Sizes,\n0.5,1,\n3.5,5,\n0.5,-1,\n",
        "0.500;1.000\n3.500;5.000\n0.500;-1.000\n",
        ",0,1\n0,0.5,1\n1,3.5,5\n2,0.5,-1\n",
        "x\tID\ty\n0.5\t0\t1\n3.5\t1\t5\n0.5\t2\t-1\n",
    ],
)
def test_spellings_of_one_matrix(content):
    write("a.csv", content)
    assert table("knn a.csv -k 1") == NEAREST


def test_formats_of_one_matrix():
    np.save("a.npy", ROWS)
    np.savez("dense.npz", ROWS)
    sparse.save_npz("sparse.npz", sparse.csr_array(ROWS))
    pq.write_table(pa.table({"x": ROWS[:, 0], "y": ROWS[:, 1]}), "columns.parquet")
    pq.write_table(pa.table({"text": list("abc"), "vector": ROWS.tolist()}), "lists.parquet")
    write("a.jsonl", "".join(json.dumps({"t": "a", "v": row}) + "\n" for row in ROWS.tolist()))
    for name in "a.npy dense.npz sparse.npz columns.parquet lists.parquet a.jsonl".split():  # noqa: SIM905
        assert table(f"knn {name} -k 1") == NEAREST


def test_columns_are_chosen_and_paired_by_name():
    write("a.csv", "name,x,y\n007,1,9\n")
    write("b.csv", "Y,Name,X\n1,far,9\n9,near,1\n")
    assert "line 2: column 'name'" in error("knn b.csv").lower()
    assert table("knn a.csv b.csv -k 1 --id-column name") == [["007", "1", "near", "0.0"]]
    assert table("knn a.csv b.csv -k 1 --column x") == [["0", "1", "1", "0.0"]]
    write("c.csv", "name,y,z\nother,9,1\n")
    assert "'y' is in another place" in error("knn a.csv c.csv --id-column name")


def test_a_first_id_that_spells_its_column_is_no_header():
    write("a.csv", "1,0.5\n2,1.5\n")
    assert table("knn a.csv --id-column 1") == [["1", "1", "2", "1.0"], ["2", "1", "1", "1.0"]]


def test_an_array_has_no_columns_to_name():
    np.save("a.npy", ROWS)
    for option in "--column", "--id-column":
        assert option in error(f"knn a.npy {option} 1", status=2)


def test_no_queries():
    np.save("a.npy", ROWS)
    write("none.csv", "id,x,y\n")
    pq.write_table(pa.table({"id": ["a"], "x": [1], "y": [True]})[:0], "none.parquet")
    assert table("knn none.csv a.npy") == table("knn none.parquet a.npy") == []


def test_parquet_numbers_of_any_type():
    columns = {"x": np.float16([0.5, 3.5, 0.5]), "y": np.int8([1, 5, -1]), "z": [True] * 3}
    pq.write_table(pa.table(columns), "a.parquet")
    assert table("knn a.parquet -k 1") == NEAREST
    pq.write_table(pa.table({"v": [[1, 2], [3, None]]}), "a.parquet")
    assert "row 2: column 'v' lacks a value" in error("knn a.parquet")


def test_parquet_decimals_labels_and_repeated_names():
    decimals = {"x": list(map(Decimal, ROWS[:, 0])), "y": list(map(Decimal, ROWS[:, 1]))}
    pq.write_table(pa.table(decimals), "a.parquet")
    assert table("knn a.parquet -k 1") == NEAREST
    pq.write_table(pa.table([[1], [2]], ["x", "x"]), "a.parquet")
    assert "2 columns are called 'x'" in error("knn a.parquet")
    pandas = pytest.importorskip("pandas")
    for name in None, "key":
        pandas.DataFrame(ROWS, pandas.Index([90, 5, 7], name=name), ["x", "y"]).to_parquet(
            "a.parquet"
        )
        assert table("knn a.parquet -k 1") == NEAREST
    assert table("knn a.parquet -k 1 --id-column key")[0] == ["90", "1", "7", "2.0"]


def test_fields_of_numbers():
    write("a.jsonl", '{"x": 0.5, "y:": true}\n{"Y:": 5, "X": 3.5}\n{"x": "0.5", "y:": -1}')
    assert table("knn a.jsonl -k 1") == NEAREST
    write("a.jsonl", '{"x": 1}\n{"x": 1, "y": 5}')
    assert "line 2: there are more fields" in error("knn a.jsonl")
    for wrong in "null", '"12"', "[[1], [2]]", '[1, "oak"]', "[1, null]":
        write("a.jsonl", f'{{"v": [1, 2], "spans": [1, [2]]}}\n{{"v": {wrong}}}')
        assert "line 2: 'v' is not a list of numbers" in error("knn a.jsonl --column v")


def test_a_first_row_of_truths_is_no_header():
    write("a.csv", "TRUE,false\nFalse,false\n")
    assert table("knn a.csv") == [["0", "1", "1", "1.0"], ["1", "1", "0", "1.0"]]


def test_a_null_id_is_empty():
    pq.write_table(pa.table({"id": ["a", None], "x": [1, 2]}), "a.parquet")
    assert [row[0] for row in table("knn a.parquet")] == ["a", ""]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("x;y\n1,234;5\n2,500;6\n", "line 2: '1,234' may have a decimal comma"),
        ("x;y\n1.234;5\n2.500;6\n", "line 2: '1.234' may have a decimal point"),
        ("x;y\n1.5;5\n2,5;6\n", "line 3: '2,5' may have a decimal comma"),
        ("x,y\n1,2\n3,\n", "line 3: column 'y' has ''"),
        ("1,oak\n3,4\n", "line 1: column '2' has 'oak'"),
        ("name,2015,2016\noak,1,2\n", "--header"),
        ("x,y\n1,2\n3,nan\n", "line 3: a number is NaN"),
        ("0,1,2\n4,5,6\n", "--header or --no-header"),
        ("id,x\na,1\nb,2\nTotal,3\n", "'Total', sums the others"),
        ("1,2,\n3,4,5\n", "line 1: the last cell is empty, but not on line 2"),
        ("", "the file is empty"),
    ],
)
def test_bad_numbers_name_their_place(content, message):
    write("a.csv", content)
    assert message in error("knn a.csv")


def test_bad_arrays_name_their_file():
    np.save("a.npy", ROWS)
    for rows, message in [
        (np.array([[1], [np.nan]]), "b.npy: the array contains NaN in row 1"),
        (np.zeros((2, 3)), "a.npy has 2 columns, but b.npy has 3"),
        (np.array([[None]]), "b.npy: "),  # a pickle is never loaded
    ]:
        np.save("b.npy", rows)
        assert message in error("knn a.npy b.npy")
        gc.collect()  # Windows cannot write to a file while the traceback keeps it mapped
    pq.write_table(pa.table({"v": [[1, 2], [3]]}), "a.parquet")
    assert "row 2: 1 numbers" in error("knn a.parquet")
    write("a.jsonl", '{"v": [1, 2], "w": [3]}\n{"v": [1], "w": [2, 3]}')
    assert "line 2: 1 numbers" in error("knn a.jsonl --column v --column w")


def peak_of(dates, options=""):
    rows = (f'{date};He said "oaks grow slowly" again\n' for date in dates)
    write("a.csv", "Date;Text\n" + "".join(rows))
    return f"memes a.csv --min-mentions 1 {options}"


@pytest.mark.parametrize(
    ("dates", "options"),
    [
        (["2016-06-01", "2016-06-02", "2016-06-13"], ""),
        (["01.06.2016", "02.06.2016", "13.06.2016"], ""),
        (["6/1/16", "6/2/16 12:00 AM", "6/13/16"], ""),
        (["02/06/2016"], "--day-first"),
        (["06/02/2016"], "--month-first"),
        (["02 06 2016"], "--day-first"),
        (["2016/06/02"], "--day-first"),
        *(
            ([date], "")
            for date in (
                "June 2, 2016",
                "2-Jun-16",
                "20160602",
                "1464825600",
                "1464825600000",
                "2016-06-02T02:00+02:00",
                "Thu, 02 Jun 2016 00:00:00 GMT",
                "Thu Jun 02 2016 02:00:00 GMT+0200",
                "2016-06-01 19:00 UTC-5",
                "201606020000",
            )
        ),
    ],
)
def test_spellings_of_dates(dates, options):
    ((*_, peak),) = table(peak_of(dates, options))
    assert datetime.fromisoformat(peak) == datetime(2016, 6, 2)


@pytest.mark.parametrize(
    ("dates", "options", "message"),
    [
        (["2016-06-01", "01/02/2016"], "", "line 3: '01/02/2016' may be 01 February or 02 January"),
        (["13/01/2016", "01/13/2016", "01/02/2016"], "", "line 4: '01/02/2016' may be"),
        (["01 02 2016"], "", "may be 01 February or 02 January"),
        (["010216"], "", "may be 01 February or 02 January"),
        (["13/01/2016"], "--month-first", "does not have the month first"),
        (["June 2016"], "", "line 2: 'June 2016' is not a whole date"),
        (["42534"], "", "is not a whole date"),
        (["2 June 2016 10:00 XYZ"], "", "time zone"),
        ([""], "", "line 2"),
        (["0001-01-01T00:00+02:00"], "", "outside the years"),
    ],
)
def test_doubtful_dates_name_their_place(dates, options, message):
    assert message in error(peak_of(dates, options))
