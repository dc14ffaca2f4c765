"""The contestants of the other benchmarks, made to take any input.

A peer's time includes the conversions that it needs. It enters with sparse or packed rows as they
are if it can, and also with them expanded, if they then fit.
"""

from dataclasses import replace
from functools import partial

import numpy as np
from scipy import sparse
from scipy.spatial.distance import squareform

from bench import search_peers, test_distances, test_search, test_sparse_search
from bench.harness import OURS, THREADS, Contestant, Job
from bench.inputs import rows_of, squares, unit
from bench.search_peers import PRODUCTS
from bench.sweep_rows import as_array
from bench.test_search import peer

_NEED_C_ORDER = ("NumKong", "usearch", "pykdtree")
SPARSE_METRICS = ("euclidean", "manhattan", "cosine")


def changed(job, **changes):
    return Job(**vars(job) | changes)


def _converted(job, convert, **changes):
    X = convert(job.X)
    return changed(job, X=X, Y=X if job.Y is job.X else convert(job.Y), **changes)


def float_dtype(case):
    """The narrowest in which a peer can give what simkern does."""
    narrow = case.dtype in ("float16", "float32") or (case.searches and case.dtype != "float64")
    return "float32" if narrow else "float64"


def expanding(contestant):
    """A contestant for plain arrays."""
    order = "C" if contestant.name in _NEED_C_ORDER else None

    def expand(job):
        dtype = {"hamming": None, "jaccard": "bool"}.get(job.metric, float_dtype(job))
        convert = partial(as_array, packed=job.packed, dtype=dtype, order=order)
        return _converted(job, convert, packed=False, sparse=False)

    def takes(case):
        plain = changed(case, packed=False, sparse=False, dtype=float_dtype(case))
        return case.fits_dense and contestant.takes(plain)

    return replace(contestant, run=lambda lib, job: contestant.run(lib, expand(job)), takes=takes)


def on_csr(contestant):
    """A contestant for sparse rows, whose cosines it takes for dot products."""

    def convert(rows, job):
        from sklearn.preprocessing import normalize

        rows = sparse.csr_matrix(rows, dtype=float_dtype(job))
        return normalize(rows) if job.metric == "cosine" else rows

    return replace(
        contestant,
        name=f"{contestant.name}, sparse",
        run=lambda lib, job: contestant.run(lib, _converted(job, partial(convert, job=job))),
        takes=lambda case: case.sparse and case.metric in SPARSE_METRICS and contestant.takes(case),
    )


def as_stored(contestant, takes):
    return replace(contestant, name=f"{contestant.name}, as stored", takes=takes)


def _scaling(contestant):
    """A contestant without weights, for a p-norm: it scales the columns."""

    def scale(rows, job):
        p = job.p or {"manhattan": 1}.get(job.metric, 2)
        factors = (job.w ** (1 / p)).astype(float_dtype(job))
        if not sparse.issparse(rows):
            return np.multiply(rows, factors, dtype=factors.dtype)
        rows = rows.tocsr()
        values = np.multiply(rows.data, factors[rows.indices], dtype=factors.dtype)
        return sparse.csr_array((values, rows.indices, rows.indptr), rows.shape)

    return replace(
        contestant,
        run=lambda lib, job: contestant.run(lib, _converted(job, partial(scale, job=job))),
        takes=lambda case: case.metric != "hamming" and contestant.takes(case),
    )


def weighing(contestants):
    ours, *others = contestants
    hamming = Contestant(
        "SciPy",
        "scipy.spatial.distance",
        lambda distance, job: distance.cdist(job.X, job.Y, "hamming", w=job.w),
        takes=among("hamming"),
    )
    return [ours, *map(_scaling, others), expanding(hamming)]


def named(contestants, name):
    return next(contestant for contestant in contestants if contestant.name == name)


def among(*metrics):
    return lambda case: case.metric in metrics


def is_sparse_for_sklearn(case):
    return case.sparse and case.metric in (*SPARSE_METRICS, *test_distances.KERNELS)


def _matrix(simkern, job):
    X, Y = rows_of(simkern, job)
    if job.metric in test_distances.KERNELS:
        return simkern.pairwise_kernels(X, Y, job.metric)
    return simkern.pairwise_distances(X, Y, job.metric, p=job.p, w=job.w)


_MATRIX_PEERS = [
    *map(expanding, test_distances.CONTESTANTS[1:]),
    as_stored(named(test_distances.CONTESTANTS, "scikit-learn"), is_sparse_for_sklearn),
    as_stored(
        named(test_distances.CONTESTANTS, "NumKong"),
        lambda case: case.packed and case.metric == "jaccard",
    ),
]
MATRIX = [Contestant(OURS, "simkern", _matrix), *_MATRIX_PEERS]


def _complement(matrix):
    matrix = np.asarray(matrix)
    return np.subtract(1, matrix, out=matrix)


def _jaccard_kernel(contestant):
    return replace(
        contestant,
        run=lambda lib, job: _complement(contestant.run(lib, job)),
        takes=lambda case: case.metric == "jaccard" and contestant.takes(case),
    )


def _numpy_cosines(np, job):
    X = unit(job.X, "cosine")
    return X @ (X if job.Y is job.X else unit(job.Y, "cosine")).T


# They are checked as distances.
SIMILARITIES = [
    replace(contestant, read=_complement)
    for contestant in [
        Contestant(
            OURS, "simkern", lambda lib, job: lib.pairwise_kernels(*rows_of(lib, job), job.metric)
        ),
        expanding(Contestant("NumPy", "numpy", _numpy_cosines, takes=among("cosine"))),
        Contestant(
            "scikit-learn",
            "sklearn.metrics.pairwise",
            lambda lib, job: lib.cosine_similarity(job.X, job.Y),
            takes=among("cosine"),
        ),
        *map(_jaccard_kernel, _MATRIX_PEERS),
    ]
]


def _scipy_pdist(distance, job):
    return distance.pdist(job.X, test_distances.scipy_name(job), **test_distances.power(job))


CONDENSED = [
    Contestant(
        OURS,
        "simkern",
        lambda lib, job: lib.pdist(rows_of(lib, job)[0], job.metric, p=job.p, w=job.w),
        read=squareform,
    ),
    *(contestant for contestant in _MATRIX_PEERS if contestant.name != "SciPy"),
    expanding(
        replace(named(test_distances.CONTESTANTS, "SciPy"), run=_scipy_pdist, read=squareform)
    ),
]


def _numpy_paired(np, job):
    X, Y = job.X, job.Y
    if job.metric == "hamming":
        return np.count_nonzero(X != Y, axis=1) / X.shape[1]
    if job.metric == "jaccard":
        return np.count_nonzero(X ^ Y, axis=1) / np.count_nonzero(X | Y, axis=1).clip(1)
    if job.metric == "negative_dot":
        return -np.einsum("ij,ij->i", X, Y)
    if job.metric == "cosine":
        return 1 - np.einsum("ij,ij->i", X, Y) / np.sqrt(squares(X) * squares(Y))
    if job.metric == "correlation":
        return 1 - np.einsum("ij,ij->i", unit(X, job.metric), unit(Y, job.metric))
    if job.metric in ("euclidean", "sqeuclidean"):
        return squares(X - Y) ** (0.5 if job.metric == "euclidean" else 1)
    return np.linalg.norm(X - Y, job.p or test_distances.ORDERS[job.metric], axis=1)


def _numkong_paired(numkong, job):
    return getattr(numkong, "angular" if job.metric == "cosine" else job.metric)(job.X, job.Y)


def _sparse_paired(linalg, job):
    if job.metric == "cosine":
        return 1 - np.ravel(job.X.multiply(job.Y).sum(axis=1))
    return linalg.norm(job.X - job.Y, test_distances.ORDERS[job.metric], axis=1)


PAIRED = [
    Contestant(
        OURS,
        "simkern",
        lambda lib, job: lib.paired_distances(*rows_of(lib, job), job.metric, p=job.p, w=job.w),
    ),
    expanding(Contestant("NumPy", "numpy", _numpy_paired)),
    expanding(
        Contestant(
            "NumKong", "numkong", _numkong_paired, takes=among("euclidean", "sqeuclidean", "cosine")
        )
    ),
    Contestant(
        "scikit-learn",
        "sklearn.metrics.pairwise",
        lambda lib, job: lib.paired_distances(job.X, job.Y, metric=job.metric),
        takes=lambda case: case.metric in SPARSE_METRICS and not case.sparse,
    ),
    on_csr(Contestant("SciPy", "scipy.sparse.linalg", _sparse_paired)),
]


def _scipy_knn(distance, job):
    return search_peers.largest(-test_distances.scipy_cdist(distance, job), job.k)


def _suits_trees(case):
    return case.width <= 12 and case.metric in ("euclidean", "haversine", "cosine")


_BY_SKLEARN = among("euclidean", "manhattan", "cosine", "correlation", "haversine")
_BY_FAISS = among(*PRODUCTS, "manhattan", "chebyshev")
_BY_SCIPY = named(test_distances.CONTESTANTS, "SciPy").takes
NEAREST = [
    Contestant(
        OURS,
        "simkern",
        lambda lib, job: lib.knn(
            *rows_of(lib, job),
            k=job.k,
            metric=job.metric,
            p=job.p,
            w=job.w,
            include_self=job.Y is job.X,
        ),
    ),
    *map(
        expanding,
        [
            peer("pykdtree", "pykdtree.kdtree", search_peers.pykdtree_knn, _suits_trees),
            peer("SciPy's tree", "scipy.spatial", search_peers.scipy_knn, _suits_trees),
            peer("faiss", "faiss", search_peers.faiss_knn, _BY_FAISS),
            peer("NumPy", "numpy", search_peers.numpy_knn, among(*PRODUCTS)),
            peer("usearch", "usearch.index", search_peers.usearch_exact, among(*PRODUCTS)),
            peer("scikit-learn", "sklearn.neighbors", search_peers.sklearn_knn, _BY_SKLEARN),
            peer("intelex", "sklearnex.neighbors", search_peers.sklearn_knn, _BY_SKLEARN),
            peer("SciPy", "scipy.spatial.distance", _scipy_knn, _BY_SCIPY),
        ],
    ),
    as_stored(
        named(test_search.KNN_CONTESTANTS, "faiss"),
        lambda case: case.packed and case.metric == "hamming",
    ),
    as_stored(named(test_search.KNN_CONTESTANTS, "usearch"), lambda case: case.packed),
    *map(on_csr, test_sparse_search.CONTESTANTS[1:]),
]


def as_lists(found):
    return np.split(found.indices, found.offsets[1:-1])


def _scipy_radius(distance, job):
    return list(map(np.flatnonzero, test_distances.scipy_cdist(distance, job) <= job.radius))


def _tree_radius(spatial, job):
    return spatial.KDTree(job.Y).query_ball_point(job.X, job.radius, workers=THREADS)


_SKLEARN_RADIUS = replace(
    named(test_search.RADIUS_CONTESTANTS, "scikit-learn"), takes=among(*SPARSE_METRICS)
)
WITHIN = [
    Contestant(
        OURS,
        "simkern",
        lambda lib, job: lib.radius_neighbors(
            *rows_of(lib, job),
            radius=job.radius,
            metric=job.metric,
            p=job.p,
            w=job.w,
            include_self=job.Y is job.X,
        ),
        read=as_lists,
    ),
    *map(
        expanding,
        [
            Contestant("faiss", "faiss", search_peers.faiss_radius, takes=among(*SPARSE_METRICS)),
            Contestant(
                "NumPy", "numpy", search_peers.numpy_radius, takes=among("euclidean", "cosine")
            ),
            Contestant(
                "SciPy's tree",
                "scipy.spatial",
                _tree_radius,
                takes=lambda case: case.metric == "euclidean" and _suits_trees(case),
            ),
            Contestant("SciPy", "scipy.spatial.distance", _scipy_radius, takes=_BY_SCIPY),
            _SKLEARN_RADIUS,
        ],
    ),
    on_csr(_SKLEARN_RADIUS),
]
