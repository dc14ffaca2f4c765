"""What each command writes, and what it leaves when it fails."""

import gzip
import json
import os
import signal
import subprocess
import sys
from datetime import date
from html.parser import HTMLParser
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import simkern
from tests.cli_support import _in_temporary_folder, error, run, table, write  # noqa: F401

pa, pq = pytest.importorskip("pyarrow"), pytest.importorskip("pyarrow.parquet")

ROOT = str(Path(simkern.__file__).parents[1])
STORY = " ".join(f"w{i}" for i in range(24))
posix_only = pytest.mark.skipif(os.name != "posix", reason="needs signals and resource limits")


def write_texts(name, **texts):
    write(name, "".join(json.dumps({"id": id, "text": text}) + "\n" for id, text in texts.items()))


def in_a_process(command, prelude=""):
    code = f"{prelude}\nimport runpy; runpy.run_module('simkern', run_name='__main__')"
    return subprocess.run(
        [sys.executable, "-B", "-c", code, *command.split()],
        capture_output=True,
        text=True,
        env=os.environ | {"PYTHONPATH": ROOT},
    )


def test_info_help_and_wrong_commands():
    assert f"isa: {simkern.info()['isa']}\n" in run("info").stdout
    for name in "knn", "dedup", "match", "reuse", "search", "memes":
        assert name in run("--help").stdout
        assert "--encoding" in run(f"{name} -h").stdout
    write_texts("a.jsonl", a="oak")
    for command, message in [
        ("match missing.csv", "does not exist"),
        ("match a.jsonl -k 0", "'-k'"),
        ("match a.jsonl -o out.xlsx", "must end in"),
        ("match a.jsonl -o nowhere/out.csv", "not a folder"),
        ("match a.jsonl --encoding runes", "no encoding"),
        ("dedup a.jsonl -o out.csv", "must end in one of .jsonl"),
        ("dedup a.jsonl -o out.jsonl --report ./out.jsonl", "same path"),
    ]:
        assert message in error(command, status=2)
    assert os.listdir() == ["a.jsonl"]


def test_knn(rng):
    x, y = rng.integers(256, size=(2, 5, 3), dtype=np.uint8)
    np.save("x.npy", x)
    np.save("y.npy", y)
    run("knn x.npy y.npy -k 7 --metric Minkowski -p 3 -o out.npz")
    with np.load("out.npz") as found:
        expected = simkern.knn(x, y, k=7, metric="minkowski", p=3)
        assert_array_equal([found["distances"], found["indices"]], expected)
    bits = np.unpackbits(x, axis=1)
    rows = table("knn x.npy -k 1000000000000 --packed")
    assert len(rows) == 5 * 4
    assert all(float(d) == (bits[int(i)] != bits[int(j)]).mean() for i, _, j, d in rows)


def test_dedup_copies_lines_unchanged_and_reports():
    first = f'{{ "x":1.50, "text":"{STORY}" ,"id":"007", "y": NaN}}\r\n'
    last = '{"id": 9, "text": "\\u00e9 é \\ud800"}'
    write("a.jsonl", first + "\n" + last)
    write("b.jsonl.gz", gzip.compress(json.dumps({"id": "b", "text": f"{STORY} more"}).encode()))
    result = run("dedup a.jsonl b.jsonl.gz -o out.jsonl.gz --report dropped.csv")
    assert (result.stdout, result.stderr) == ("", "Kept 2 of 3 records; dropped 1.\n")
    assert gzip.decompress(Path("out.jsonl.gz").read_bytes()).decode() == first + last + "\n"
    assert Path("dropped.csv").read_text() == f"id,representative,similarity\nb,007,{20 / 21}\n"


def test_dedup_keeps_every_field_of_sheets():
    write("a.csv", 'Title\nn;n;Text\n007;-1,5;oak\n2;"a\rb";elm\n')
    write("b.csv", "N,N,text\n3,x,OAK\n4,y,ash\n")
    run("dedup a.csv b.csv -o out.csv")
    assert Path("out.csv").read_bytes() == b'n;n;Text\n007;-1,5;oak\n2;"a\rb";elm\n4;y;ash\n'
    write("c.csv", "text,extra\nfir,1\n")
    assert "different columns" in error("dedup b.csv c.csv -o out.csv", status=2)
    run("dedup b.csv c.csv -o out.jsonl")
    assert Path("out.jsonl").read_text().splitlines()[1:] == [
        '{"N (column 1)": "4", "N (column 2)": "y", "text": "ash"}',
        '{"text": "fir", "extra": "1"}',
    ]


def test_names_of_columns_may_be_wrapped():
    write("a.csv", 'Title\n"Full\nname";"Body\ntext";"a\nb"\nx;oak;1\ny;oak;2\n')
    run("dedup a.csv -o out.csv --column body_text")
    assert Path("out.csv").read_text() == '"Full\nname";"Body\ntext";"a\nb"\nx;oak;1\n'


def test_dedup_keeps_the_schema_of_parquet():
    columns = {"text": [f"text {i % 1500}" for i in range(2500)], "day": [date(2016, 6, 1)] * 2500}
    whole = pa.table(columns | {"blob": [b"\xff"] * 2500, "n": pa.array([1] * 2500, "int8")})
    pq.write_table(whole, "a.parquet")
    run("dedup a.parquet -o out.parquet --report dropped.parquet")
    assert pq.read_table("out.parquet").equals(whole[:1500])
    last = {"id": 2499, "representative": 999, "similarity": 1}
    assert pq.read_table("dropped.parquet").to_pylist()[-1] == last
    run("dedup a.parquet -o out.jsonl")
    first = {"text": "text 0", "day": "2016-06-01", "blob": "/w==", "n": 1}
    assert json.loads(Path("out.jsonl").read_text().splitlines()[0]) == first


def test_dedup_keeps_types_that_arrow_cannot_filter():
    views = pa.table({"text": pa.array(["oak", "oak", "elm", *["oak"] * 3000], pa.string_view())})
    try:
        pq.write_table(views, "a.parquet")
    except pa.ArrowNotImplementedError:
        pytest.skip("this PyArrow cannot write them")
    run("dedup a.parquet -o out.parquet")
    kept = pq.read_table("out.parquet")
    assert (kept.schema, kept["text"].to_pylist()) == (views.schema, ["oak", "elm"])


def test_a_column_that_python_cannot_hold_matters_only_if_it_is_needed():
    whole = pa.table({"text": ["oak", "oak"], "until": pa.array([2**30] * 2, "date32")})
    pq.write_table(whole, "a.parquet")
    run("dedup a.parquet -o out.parquet --report dropped.csv")
    assert pq.read_table("out.parquet").equals(whole[:1])
    assert "a.parquet: column 'until'" in error("dedup a.parquet -o out.jsonl")


def test_match_lists_names_without_a_match():
    write_texts("a.jsonl", a="Semens AG", b="???")
    write("b.csv", "company\nNokia\nSiemens AG\n")
    found, missing = table("match a.jsonl b.csv --choices-column company")
    assert found[:4] == ["a", "Semens AG", "1", "Siemens AG"]
    assert missing == ["b", "???", "", "", ""]


def test_search():
    write_texts("a.jsonl", a="oak", b="elm\nand  ash", c="elm")
    rows = table("search a.jsonl --query elm --query fir")
    assert [row[:3] + row[4:] for row in rows] == [
        ["elm", "1", "c", "elm"],
        ["elm", "2", "b", "elm and ash"],
    ]


def test_memes_with_a_plot():
    pytest.importorskip("matplotlib")
    quote = 'He said "oaks cost $5 or $\\frac each"'
    write(
        "a.tsv",
        "date\tsource\ttext\n" + "".join(f"2016-06-0{d}\t{d % 2}\t{quote}\n" for d in range(1, 6)),
    )
    run("memes a.tsv -o out.jsonl --plot plot.png")
    thread = json.loads(Path("out.jsonl").read_text())
    assert (thread["mentions"], thread["sources"], thread["peak"]) == (5, 2, "2016-06-03T00:00:00")
    assert Path("plot.png").read_bytes().startswith(b"\x89PNG")


@pytest.mark.parametrize(
    "command",
    ["dedup -o out.jsonl", "match", "reuse --html page.html", "search --query a", "memes"],
)
def test_no_records(command):
    write("a.csv", "date,text\n")
    assert table(f"{command} a.csv") == []


class Page(HTMLParser):
    def __init__(self, path):
        super().__init__()
        self.texts, self._tag = {}, None
        self.feed(Path(path).read_text("utf-8"))

    def handle_starttag(self, tag, attributes):
        self._tag = tag
        self.texts.setdefault(tag, []).append("")

    def handle_endtag(self, tag):
        self._tag = None

    def handle_data(self, data):
        if self._tag:
            self.texts[self._tag][-1] += data


def test_reuse_marks_differences_and_escapes():
    markup = "<script>alert(1)</script> & <img src=x>"
    words = [f"w{i}" for i in range(1000)]  # several windows of the comparison
    source = f"{' '.join(words)} {markup} the end"
    copy = source.replace(" w20 ", " Ünï ").replace(" w700 w701 ", " ")
    write_texts("a.jsonl", **{markup: f"Preface. {copy}"})
    write_texts("b.jsonl", other="nothing")
    write_texts("c.jsonl", source=source)
    (row,) = table("reuse a.jsonl --sources b.jsonl c.jsonl --html page.html")
    assert row[:6] == [markup, "9", str(9 + len(copy)), "source", "0", str(len(source))]
    assert row[7] == copy
    page = Page("page.html").texts
    assert (page["ins"][1:], page["del"][1:]) == (["Ünï"], ["w20", "w700 w701"])
    assert page["bdi"] == [markup, "source"]
    assert not {"script", "img"} & set(page)


def test_a_spreadsheet_would_run_no_cell():
    texts = ["=1+1", " @SUM(A1)", "-2+3", "+cmd", "-1.5"]
    write_texts("a.jsonl", **{text: text for text in texts})
    assert [row[:2] for row in table("match a.jsonl")] == [
        *([f"'{text}"] * 2 for text in texts[:-1]),
        ["-1.5"] * 2,
    ]
    run("match a.jsonl -o out.parquet")
    assert pq.read_table("out.parquet")["text"].to_pylist() == texts


def test_an_input_is_never_replaced():
    write_texts("docs/a.jsonl", a="oak")
    os.link("docs/a.jsonl", "link.jsonl")
    for command in "-o docs/a.jsonl", "-o link.jsonl", "-o out.jsonl --report docs/a.jsonl":
        assert "is an input" in error(f"dedup docs {command}", status=2)


def test_a_file_that_changes_meanwhile_is_refused(monkeypatch):
    write_texts("a.jsonl", a="oak", b="oak")
    original = simkern.text.find_duplicates

    def then_change(*args, **options):
        found = original(*args, **options)
        write_texts("a.jsonl", a="oak", b="birch")
        return found

    monkeypatch.setattr(simkern.text, "find_duplicates", then_change)
    assert "changed" in error("dedup a.jsonl -o out.jsonl")
    assert os.listdir() == ["a.jsonl"]


def signal_in_report(name):
    return (
        "import signal; from simkern.cli import _commands\n"
        "signal.signal(signal.SIGINT, signal.default_int_handler)\n"  # background jobs ignore it
        f"_commands.dropped_rows = lambda *_: map(signal.raise_signal, [signal.{name}])"
    )


@posix_only
@pytest.mark.parametrize(
    ("prelude", "status", "message"),
    [
        (signal_in_report("SIGINT"), 130, "Interrupted.\n"),
        (signal_in_report("SIGTERM"), 128 + signal.SIGTERM, ""),
        # The kept records fit, and the report does not.
        (
            "import resource; resource.setrlimit(resource.RLIMIT_FSIZE, (500, 500))",
            1,
            "Error: dropped.csv: File too large\n",
        ),
    ],
    ids=["Ctrl-C", "terminated", "no room"],
)
def test_failure_leaves_the_old_files(prelude, status, message):
    write_texts("a.jsonl", **{f"id{i}": "oak" for i in range(200)})
    write("out.jsonl", "old")
    result = in_a_process("dedup a.jsonl -o out.jsonl --report dropped.csv", prelude)
    assert (result.returncode, result.stderr) == (status, message)
    assert sorted(os.listdir()) == ["a.jsonl", "out.jsonl"]
    assert Path("out.jsonl").read_text() == "old"


@posix_only
def test_a_closed_pipe_costs_no_file_and_no_message():
    write_texts("a.jsonl", a=STORY, b=STORY)
    result = in_a_process(
        "reuse a.jsonl --html page.html", "import os; r, w = os.pipe(); os.close(r); os.dup2(w, 1)"
    )
    assert (result.returncode, result.stderr) == (1, "")
    assert Page("page.html").texts["bdi"] == ["b", "a"]


@pytest.mark.skipif(sys.platform != "linux", reason="needs a file whose name is not Unicode")
def test_half_a_character_is_named_if_parquet_cannot_hold_it():
    write("docs/\udce9.txt", "oak")
    assert "out.parquet: '\\udce9' is not Unicode" in error("match docs -o out.parquet")
    assert os.listdir() == ["docs"]


def test_without_the_extra():
    result = in_a_process("info", "import sys; sys.modules['click'] = None")
    assert result.returncode == 1
    assert "simkern[cli]" in result.stderr
