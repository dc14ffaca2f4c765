"""Deduplicating a stream through temporary files."""

import errno
import os
import tempfile
import tracemalloc

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from simkern import _scratch, text
from simkern.text import _tokens


@pytest.fixture(autouse=True)
def _small_limits(monkeypatch):
    monkeypatch.setattr(_scratch, "SPILL_BYTES", 2**17)
    monkeypatch.setattr(_tokens, "_BATCH", 2**15)


def stream(n_texts, n_words, n_originals):
    rng = np.random.default_rng(0)
    originals = [list(map(str, rng.integers(10**6, size=n_words))) for _ in range(n_originals)]
    for i in range(n_texts):
        words = originals[rng.integers(n_originals)].copy()
        words[rng.integers(n_words)] = f"é{i}"
        yield " ".join(words) if i % 50 else ["", "?", "\ud800"][i % 3]


@pytest.mark.parametrize("n_originals", [2, 1500])
@pytest.mark.parametrize("options", [{}, {"recall": 1}, {"linkage": "connected"}])
def test_the_answer_is_that_from_memory(n_originals, options):
    texts = list(stream(3000, 100, n_originals))
    expected = text.find_duplicates(texts, **options)
    found = text.find_duplicates(iter(texts), **options)
    assert not expected.keep.all()
    for name, column in expected.to_dict().items():
        assert_array_equal(getattr(found, name), column, strict=True)


def test_a_stream_without_candidates():
    assert text.find_duplicates(f"text {i}" for i in range(9000)).keep.all()


def test_memory_follows_the_number_of_texts_not_their_length():
    texts = list(stream(2000, 1500, 3))
    tracemalloc.start()
    text.find_duplicates(f"{t} " for t in texts)
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert peak < sum(map(len, texts)) / 4


@pytest.mark.skipif(not os.path.exists("/dev/full"), reason="needs a device that is always full")
def test_a_full_disk_is_named(monkeypatch):
    monkeypatch.setattr(tempfile, "TemporaryFile", lambda: open("/dev/full", "r+b"))  # noqa: SIM115
    with pytest.raises(OSError, match="TMPDIR") as caught:
        text.find_duplicates(stream(1000, 100, 5))
    assert (caught.value.errno, caught.value.filename) == (errno.ENOSPC, tempfile.gettempdir())
