"""`dtype=` and `out=`."""

import numpy as np
import pytest

from simkern import paired_distances, pairwise_distances, pairwise_kernels, pdist
from tests.forms import FLOATS, STORAGES, over, over_metrics, random_rows, read_only, widened
from tests.oracle import Oracle, assert_identical

# Each takes rows and keyword arguments. The shape of its result follows.
WRITERS = {
    "pairwise": lambda X, **options: pairwise_distances(X, X[:50], **options),
    "symmetric": pairwise_distances,
    "condensed": pdist,
    "kernels": lambda X, **options: pairwise_kernels(X, X[:50], "rbf", **options),
}
LAYOUTS = {
    "c_order": lambda shape, dtype: np.empty(shape, dtype),
    "f_order": lambda shape, dtype: np.empty(shape, dtype, order="F"),
    "reversed": lambda shape, dtype: np.flip(np.empty(shape, dtype)),
}


@over_metrics()
@over("given", [*FLOATS, "float16", "int32", "bool"])
@over("dtype", FLOATS)
def test_dtype_sets_the_result_and_its_accuracy(rng, metric, given, dtype):
    X, Y = (random_rows(rng, 9, 70, given) for _ in "XY")
    across, within = Oracle(X, Y, **metric), Oracle(X, **metric)
    for storage in [np.asarray] if given == "float16" else STORAGES.values():
        x, y = storage(X), storage(Y)
        across.check_matrix(pairwise_distances(x, y, dtype=dtype, **metric), dtype)
        across.check_matrix(pairwise_distances(x, y, out=np.empty((9, 9), dtype), **metric), dtype)
        across.check_paired(paired_distances(x, y, dtype=dtype, **metric), dtype)
        within.check_condensed(pdist(x, dtype=dtype, **metric), dtype)


@over_metrics()
def test_a_float32_result_does_not_round_the_input(rng, metric):
    X, Y = (1e9 + rng.integers(0, 3, (9, 70)) for _ in "XY")
    actual = pairwise_distances(X, Y, dtype=np.float32, **metric)
    Oracle(X, Y, **metric).check_matrix(actual, np.float32)


@over("write", WRITERS)
@over("layout", LAYOUTS)
@over("dtype", FLOATS)
def test_out_is_filled_and_returned(rng, write, layout, dtype):
    X = random_rows(rng, 70, 9, "float32")
    for rows in (X, widened(X, 10**5)):
        expected = write(rows, dtype=dtype)
        out = layout(expected.shape, dtype)
        out.fill(np.nan)
        assert write(rows, out=out) is out
        assert_identical(out, expected)


@over("write", WRITERS)
@over("step", [1, 3])
def test_nothing_is_written_around_out(rng, isa, write, step):
    X = random_rows(rng, 67, 9, "float32")
    expected = write(X)
    frame = np.full([step * n + 140 for n in expected.shape], np.nan, np.float32)
    out = frame[(slice(70, -70, step),) * expected.ndim]
    write(X, out=out)
    assert_identical(out, expected)
    assert np.isnan(frame).sum() == frame.size - out.size


@over("write", WRITERS)
def test_out_may_be_a_memory_map(rng, tmp_path, write):
    X = random_rows(rng, 70, 9)
    expected = write(X)
    out = np.lib.format.open_memmap(tmp_path / "out.npy", "w+", expected.dtype, expected.shape)
    assert write(X, out=out) is out
    out.flush()
    assert_identical(np.load(tmp_path / "out.npy"), expected)


@over("write", WRITERS)
def test_an_unsuitable_out_is_refused_untouched(rng, write):
    X = random_rows(rng, 70, 9)
    good = np.zeros_like(write(X))
    wrong_dtypes = [good.astype(dtype) for dtype in ("i8", "f2", "c16", good.dtype.newbyteorder())]
    for out in (good[1:], good[None], read_only(good), good.tolist(), *wrong_dtypes):
        with pytest.raises((TypeError, ValueError), match=r"\bout\b"):
            write(X, out=out)
        assert not np.any(out)
    with pytest.raises((TypeError, ValueError), match=r"\b(out|dtype)\b"):
        write(X, out=good, dtype=np.float32)
    X[-1, -1] = np.nan
    with pytest.raises(ValueError, match="NaN"):
        write(X, out=good)
    assert not good.any()


@over("function", {"distances": pairwise_distances, "kernels": pairwise_kernels})
def test_out_must_not_overlap_an_input(rng, function):
    X, Y = rng.random((2, 8, 8))
    before = X.copy(), Y.copy()
    csr = STORAGES["sparse"](X)
    for rows, out in [((X,), X), ((X, Y), X.T), ((X, Y), Y), ((csr, Y), csr.data.reshape(8, 8))]:
        with pytest.raises(ValueError, match=r"\bout\b"):
            function(*rows, out=out)
    assert_identical((X, Y), before)


def test_a_condensed_out_must_not_overlap_the_input(rng):
    X = rng.random((8, 8))
    with pytest.raises(ValueError, match=r"\bout\b"):
        pdist(X, out=X.ravel()[:28])


@over("dtype", ["int32", "float16", "complex128", "nonsense"])
@over("write", WRITERS | {"paired": lambda X, **options: paired_distances(X, X, **options)})
def test_an_unsuitable_dtype_is_refused(write, dtype):
    with pytest.raises((TypeError, ValueError), match="dtype"):
        write(np.eye(3), dtype=dtype)


@over("dtype", [np.float32, np.dtype("f4"), "f", "single", float, "d", "float", "=f8"])
def test_any_spelling_of_a_dtype_will_do(dtype):
    assert pairwise_distances(np.eye(3), dtype=dtype).dtype == dtype
