"""Bad input raises ValueError or TypeError, with a message that names the cause."""

import numpy as np
import pytest
from scipy import sparse

import simkern
from simkern import PackedBits
from tests.forms import FLOATS, FORMS, over

GOOD = np.arange(1.0, 13).reshape(4, 3)
# Each takes X, Y and keyword arguments.
DISTANCES = {
    "pairwise": lambda X, Y, **options: simkern.pairwise_distances(X, Y, **options),
    "paired": lambda X, Y, **options: simkern.paired_distances(X, Y, **options),
    "knn": lambda X, Y, **options: simkern.knn(X, Y, **{"k": 1} | options),
    "radius": lambda X, Y, **options: simkern.radius_neighbors(X, Y, **{"radius": 1} | options),
    "index": lambda X, Y, **options: simkern.Index(Y, **options).search(X, 1),
}
BINARY = DISTANCES | {"kernels": lambda X, Y, **options: simkern.pairwise_kernels(X, Y, **options)}
PDIST = {"pdist": lambda X, _, **options: simkern.pdist(X, **options)}


def refused(*words):
    """Expect an error whose message has all these words."""
    pattern = "(?s)" + "".join(rf"(?=.*\b(?:{word})\b)" for word in words)
    return pytest.raises((TypeError, ValueError), match=pattern)


def assert_refused_as_either(call, bad, *words):
    with refused("X", *words):
        call(bad, GOOD)
    if call is not PDIST["pdist"]:
        with refused("Y", *words):
            call(GOOD, bad)


@over("call", BINARY | PDIST)
@pytest.mark.parametrize(("value", "word"), [(np.nan, "NaN"), (-np.inf, "infinity")])
def test_non_finite_values(call, value, word):
    bad = GOOD.copy()
    bad[2, 1] = value
    for form in [*(form for name, form in FORMS.items() if "duplicates" not in name), np.float16]:
        assert_refused_as_either(call, form(bad), word, "row 2")


@over("dtype", ["float16", *FLOATS])
@over("order", "CF")
def test_a_nan_is_found_wherever_it_is(rng, isa, dtype, order):
    for shape in [(1, 1), (3, 17), (67, 5), (2000, 129)]:
        X = np.ones(shape, dtype, order)
        for row, column in [(0, 0), np.subtract(shape, 1), *rng.integers(shape, size=(4, 2))]:
            X[row, column] = np.nan
            with refused("NaN", f"row {row}"):
                simkern.paired_distances(X, X, "jaccard")
            X[row, column] = 1


NOT_ROWS = {
    "complex": (GOOD + 1j, "complex128"),
    "sparse_complex": (sparse.csr_array(GOOD + 1j), "complex128"),
    "strings": (GOOD.astype(str), "floats|numbers"),
    "dates": (GOOD.astype("i8").astype("M8[D]"), "datetime64"),
    "none": ([[1, 2, 3], [1, None, 3]], "row 1"),
    "ragged": ([[1, 2, 3], [1]], "array"),
    "masked": (np.ma.masked_equal(GOOD, 5), "masked"),
    "scalar": (1.0, "2-D"),
    "three_axes": (GOOD[None], "2-D"),
}


@over("call", BINARY | PDIST)
@over("case", NOT_ROWS)
def test_what_is_not_rows_of_numbers(call, case):
    assert_refused_as_either(call, *case)


@over("call", BINARY | PDIST)
@over("form", {"dense": np.asarray, "sparse": sparse.coo_array})
def test_one_axis_is_not_enough(call, form):
    with refused("2-D"):
        call(form(GOOD[0]), form(GOOD[0]))


def altered(form, **parts):
    matrix = form(GOOD)
    for name, change in parts.items():
        setattr(matrix, name, change(getattr(matrix, name).copy()))
    return matrix


def setting(position, value):
    def change(array):
        array[position] = value
        return array

    return change


COMPRESSED_FAULTS = {
    "index_too_large": {"indices": setting(7, 4)},
    "index_huge": {"indices": setting(7, 2**31 - 1)},
    "index_beyond_int32": {"indices": lambda a: a + np.int64(2**32)},
    "index_negative": {"indices": setting(7, -1)},
    "indptr_falls": {"indptr": setting(2, 1)},
    "indptr_spikes": {"indptr": setting(1, 10**9)},
    "indptr_negative": {"indptr": setting(1, -5)},
    "indptr_starts_late": {"indptr": setting(0, 1)},
    "indptr_past_the_end": {"indptr": setting(-1, 13)},
    "indptr_ends_at_zero": {"indptr": setting(-1, 0)},
    "indptr_short": {"indptr": lambda a: a[:-1]},
    "data_short": {"data": lambda a: a[:-1]},
    "indices_short": {"indices": lambda a: a[:-1]},
}
COO_FAULTS = {
    "row_too_large": {"row": setting(7, 4)},
    "row_negative": {"row": setting(7, -1)},
    "column_huge": {"col": setting(7, 2**31 - 1)},
    "data_short": {"data": lambda a: a[:-1]},
}
MALFORMED = {
    f"{name}_{fault}": (name, parts)
    for name, faults in {
        "csr": COMPRESSED_FAULTS,
        "csc": COMPRESSED_FAULTS,
        "coo": COO_FAULTS,
    }.items()
    for fault, parts in faults.items()
}


@over("call", BINARY | PDIST)
@over("case", MALFORMED)
def test_malformed_sparse_matrices(call, case):
    name, parts = case
    assert_refused_as_either(call, altered(getattr(sparse, f"{name}_array"), **parts), name.upper())


@over("call", BINARY)
def test_widths_must_match(call):
    for narrow in (
        GOOD[:, :2],
        sparse.csr_array(GOOD[:, :2]),
        PackedBits(np.ones((4, 1), "u1"), 2),
    ):
        with refused("X", "2", "3"):
            call(narrow, GOOD)
    with refused("X", "2", "3"):
        call(np.ones((0, 2)), np.ones((0, 3)))


def test_paired_rows_must_be_equally_many():
    with refused("X", "Y", "4", "1"):
        simkern.paired_distances(GOOD, GOOD[:1])
    with refused("Y"):
        simkern.paired_distances(GOOD, None)


BAD_OPTIONS = {
    "unknown_metric": ({"metric": "euclidian"}, "metric", "euclidian"),
    "metric_not_a_name": ({"metric": ["l2"]}, "metric"),
    "negative_p": ({"metric": "minkowski", "p": -1}, "p"),
    "nan_p": ({"metric": "minkowski", "p": np.nan}, "p"),
    "p_not_a_number": ({"metric": "minkowski", "p": "2"}, "p"),
    "p_for_another_metric": ({"metric": "cosine", "p": 3}, "p"),
    "negative_weight": ({"w": [1, -1, 1]}, "w"),
    "nan_weight": ({"w": [1, np.nan, 1]}, "w"),
    "infinite_weight": ({"w": [1, np.inf, 1]}, "w"),
    "complex_weight": ({"w": [1, 1j, 1]}, "w"),
    "too_few_weights": ({"w": [1, 1]}, "w"),
    "weights_with_two_axes": ({"w": np.ones((3, 1))}, "w"),
    "weights_for_another_metric": ({"metric": "cosine", "w": [1, 1, 1]}, "w"),
    "haversine_in_three_columns": ({"metric": "haversine"}, "haversine"),
}


@over("call", DISTANCES | PDIST)
@over("case", BAD_OPTIONS)
def test_bad_options(call, case):
    options, *words = case
    for rows in (GOOD, GOOD[:0]):
        with refused(*words):
            call(rows, rows, **options)


@over("call", {name: call for name, call in (BINARY | PDIST).items() if name != "index"})
@over("n_threads", [0, -1, 1.5, "2", True, 10**9])
def test_bad_thread_counts(call, n_threads):
    with refused("n_threads"):
        call(GOOD, GOOD, n_threads=n_threads)


@over("k", [0, -1, 1.5, "1", None, True, 2**70])
def test_bad_k(k):
    with refused("k"):
        simkern.knn(GOOD, k=k)


@over("radius", [np.nan, "1", None, 1j])
def test_bad_radius(radius):
    with refused("radius"):
        simkern.radius_neighbors(GOOD, radius=radius)


def test_numpy_scalars_are_good_parameters():
    options = {"metric": np.str_("minkowski"), "p": np.float32(3), "n_threads": np.int8(2)}
    assert simkern.knn(GOOD, k=np.uint8(2), **options).indices.shape == (4, 2)


def test_a_result_too_large_for_memory_is_refused():
    with pytest.raises((MemoryError, ValueError)):
        simkern.knn(GOOD, k=2**55)
    with pytest.raises((MemoryError, ValueError)):
        simkern.pairwise_distances(np.broadcast_to(True, (2**26, 1)))
