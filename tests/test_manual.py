"""The manual's examples work, its links lead somewhere, and its reference is current."""

import doctest
import gzip
import json
import re
import runpy
import sys
from importlib import import_module
from importlib.util import find_spec
from pathlib import Path

import matplotlib.pyplot as plt
import pytest

import simkern
from tests.forms import over

ROOT = Path(__file__).parents[1]
PACKAGE = Path(simkern.__file__).parent
PAGES = {path.stem: path for path in [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]}
TEXTS = {name: path.read_text(encoding="utf-8") for name, path in PAGES.items()}
CODE = re.compile(r"```python\n(.*?)```", re.DOTALL)
# The reference's blocks are signatures. Its examples are those of the docstrings.
WITH_EXAMPLES = [name for name in PAGES if name != "reference" and CODE.search(TEXTS[name])]
MODULES_WITH_EXAMPLES = [
    ".".join(path.relative_to(PACKAGE.parent).with_suffix("").parts)
    for path in sorted(PACKAGE.glob("**/*.py"))
    if ">>> " in path.read_text(encoding="utf-8")
]


@pytest.fixture(autouse=True)
def _in_a_folder_of_its_own(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@over("page", WITH_EXAMPLES)
def test_the_examples_of_a_page(page):
    code = "\n".join(CODE.findall(TEXTS[page]))
    assert "assert " in code, "examples must check their results"
    exec(compile(code, PAGES[page], "exec"), {})


@over("module", MODULES_WITH_EXAMPLES)
def test_the_examples_of_docstrings(module):
    result = doctest.testmod(import_module(module))
    assert result.attempted
    assert not result.failed


@pytest.fixture
def run_script(monkeypatch):
    def run(name, *arguments):
        monkeypatch.setattr(sys, "argv", [name, *arguments])
        runpy.run_path(str(ROOT / "examples" / f"{name}.py"))

    plt.switch_backend("agg")
    yield run
    plt.close("all")


@over("name", ["choosing_k", "feature_scaling", "umap_embedding"])
def test_a_script_draws_pictures_that_the_manual_shows(run_script, tmp_path, name):
    if name == "umap_embedding" and not find_spec("umap"):
        pytest.skip("needs umap-learn")
    run_script(name)
    pictures = [path.name for path in tmp_path.iterdir()]
    assert pictures
    assert all(f"images/{picture}" in TEXTS["scikit-learn"] for picture in pictures)


def test_the_news_cycle_script(run_script, capsys):
    with gzip.open("news.jsonl.gz", "wt") as file:
        for day in range(1, 7):
            row = {"text": '"we shall overcome"', "date": f"2020-01-0{day}", "source": day}
            print(json.dumps(row), file=file)
    run_script("news_cycle", "news.jsonl.gz", "news.png")
    assert "we shall overcome" in capsys.readouterr().out
    assert Path("news.png").read_bytes().startswith(b"\x89PNG")


@over("page", list(PAGES))
def test_links(page):
    for name, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", TEXTS[page]):
        target = PAGES[page].parent / name if name else PAGES[page]
        assert target.exists()
        if anchor:
            headings = re.findall(r"^#+ (.*)", TEXTS[target.stem], re.MULTILINE)
            assert anchor in {re.sub(r"[^\w -]", "", h.lower()).replace(" ", "-") for h in headings}


def test_the_readme_lists_every_page():
    assert {name for name in PAGES if f"(docs/{name}.md)" not in TEXTS["README"]} == {"README"}


def test_the_reference_is_current():
    render = runpy.run_path(str(ROOT / "docs" / "write_reference.py"))["render"]
    assert TEXTS["reference"] == render(), "a docstring has changed: run `make reference`"
