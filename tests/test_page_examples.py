"""The examples in the manual of sets, the index and the estimators do what they say."""

import doctest
import re
from importlib import import_module
from pathlib import Path

import pytest


@pytest.fixture
def run_page(tmp_path, monkeypatch):
    def run(page):
        source = (Path(__file__).parents[1] / f"docs/{page}.md").read_text(encoding="utf-8")
        names = {}
        exec("\n".join(re.findall(r"```python\n(.*?)```", source, re.DOTALL)), names)
        return names

    monkeypatch.chdir(tmp_path)
    return run


def test_sets(run_page, capsys):
    assert run_page("sets")["found"].right.tolist() == [1, 2]
    assert capsys.readouterr().out == "[0] [2] [0.75]\n[20]\n"


def test_index(run_page):
    names = run_page("index")
    assert names["new_ids"].tolist() == list(range(10_000, 10_005))
    assert len(names["index"]) == 10_003


def test_scikit_learn(run_page):
    assert run_page("scikit-learn")["model"].predict([{"tea", "scones"}]).tolist() == ["food"]


@pytest.mark.parametrize("module", ["_minhash", "_similar_pairs", "_lsh_index"])
def test_docstrings(module):
    result = doctest.testmod(import_module(f"simkern.{module}"))
    assert result.attempted
    assert not result.failed
