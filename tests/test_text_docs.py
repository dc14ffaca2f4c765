import doctest
import re
from importlib import import_module
from pathlib import Path

import pytest

from simkern import text


@pytest.mark.parametrize("page", ["text", "duplicates", "matching", "retrieval", "reuse", "memes"])
def test_the_examples_of_a_page_hold(page):
    source = (Path(__file__).parents[1] / f"docs/{page}.md").read_text(encoding="utf-8")
    code = "\n".join(re.findall(r"```python\n(.*?)```", source, re.DOTALL))
    assert "assert " in code
    exec(code, {})


@pytest.mark.parametrize(
    "name",
    ["shingles", "find_duplicates", "match", "TextIndex", "pagerank", "find_reuse", "track_memes"],
)
def test_the_examples_of_a_docstring_hold(name):
    result = doctest.testmod(import_module(getattr(text, name).__module__))
    assert result.attempted
    assert not result.failed
