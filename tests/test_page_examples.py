"""The examples in the manual and in docstrings do what they say."""

import doctest
import re
from importlib import import_module
from pathlib import Path

import pytest

from simkern import LSHIndex, minhash, similar_pairs, text

TEXT_PAGES = ["text", "duplicates", "matching", "retrieval", "reuse", "memes"]
TEXT_JOBS = [getattr(text, name) for name in text.__all__]


@pytest.fixture
def run_page(tmp_path, monkeypatch):
    def run(page):
        source = (Path(__file__).parents[1] / "docs" / f"{page}.md").read_text(encoding="utf-8")
        names = {}
        exec("\n".join(re.findall(r"```python\n(.*?)```", source, re.DOTALL)), names)
        return names

    monkeypatch.chdir(tmp_path)
    return run


@pytest.mark.parametrize("page", ["../README", "distances", "search", *TEXT_PAGES])
def test_a_page_whose_examples_assert_their_results(run_page, page):
    assert run_page(page)


def test_sets(run_page, capsys):
    assert run_page("sets")["found"].right.tolist() == [1, 2]
    assert capsys.readouterr().out == "[0] [2] [0.75]\n[20]\n"


def test_index(run_page):
    names = run_page("index")
    assert names["new_ids"].tolist() == list(range(10_000, 10_005))
    assert len(names["index"]) == 10_003


def test_scikit_learn(run_page):
    assert run_page("scikit-learn")["model"].predict([{"tea", "scones"}]).tolist() == ["food"]


@pytest.mark.parametrize("job", [minhash, similar_pairs, LSHIndex, *TEXT_JOBS])
def test_docstrings(job):
    result = doctest.testmod(import_module(job.__module__))
    assert result.attempted
    assert not result.failed
