"""The fastest way to search with each library. Answers are indices; `k` of them, or by radius."""

import numpy as np

from bench.harness import THREADS, Job
from bench.inputs import squares, unit

ANGULAR = ("cosine", "correlation")
PRODUCTS = ("euclidean", "negative_dot", *ANGULAR)


def _floats(rows):
    return rows if rows.dtype.kind == "f" else rows.astype(np.float32)


def _on_sphere(points):
    (cos_lat, cos_lon), (sin_lat, sin_lon) = np.cos(points.T), np.sin(points.T)
    return np.column_stack([cos_lat * cos_lon, cos_lat * sin_lon, sin_lat])


def as_euclidean(job):
    """X and Y, on the unit sphere where that turns the metric into a Euclidean one."""
    if job.metric == "haversine":
        return _on_sphere(job.X), _on_sphere(job.Y)
    return unit(_floats(job.X), job.metric), unit(_floats(job.Y), job.metric)


def faiss_rows(faiss, rows, metric):
    if metric != "cosine":
        return unit(np.ascontiguousarray(rows, dtype=np.float32), metric)
    rows = rows.astype(np.float32, order="C")
    faiss.normalize_L2(rows)
    return rows


def _faiss_metric(faiss, metric):
    kinds = {"euclidean": faiss.METRIC_L2, "manhattan": faiss.METRIC_L1}
    kinds["chebyshev"] = faiss.METRIC_Linf
    return kinds.get(metric, faiss.METRIC_INNER_PRODUCT)


def faiss_knn(faiss, job):
    if job.packed:
        return faiss.knn_hamming(job.X, job.Y, job.k)[1]
    X, Y = (faiss_rows(faiss, rows, job.metric) for rows in (job.X, job.Y))
    return faiss.knn(X, Y, job.k, _faiss_metric(faiss, job.metric))[1]


def faiss_index(faiss, job):
    index = faiss.IndexFlat(job.Y.shape[1], _faiss_metric(faiss, job.metric))
    index.add(faiss_rows(faiss, job.Y, job.metric))
    return index


def faiss_query(index, query, k):
    return index.search(query[None], k)[1][0]


def faiss_shards(faiss, job):
    """A flat index answers one query on one thread; this has a part for each thread."""
    shards = faiss.IndexShards(job.Y.shape[1], True, True)
    for part in np.array_split(job.Y, THREADS):
        shards.add_shard(faiss_index(faiss, Job(Y=part, metric=job.metric)))
    return shards


def faiss_radius(faiss, job):
    """Through the functions under `range_search`, which spare it a copy of Y."""
    X, Y = (faiss_rows(faiss, rows, job.metric) for rows in (job.X, job.Y))
    if job.metric == "manhattan":
        offsets, _, indices = faiss_index(faiss, job).range_search(X, job.radius)
        return np.split(indices, offsets[1:-1].astype(int))
    search, threshold = {
        "euclidean": (faiss.range_search_L2sqr, job.radius**2),
        "cosine": (faiss.range_search_inner_product, 1 - job.radius),
    }[job.metric]
    result = faiss.RangeSearchResult(len(X))
    search(faiss.swig_ptr(X), faiss.swig_ptr(Y), X.shape[1], len(X), len(Y), threshold, result)
    offsets = faiss.rev_swig_ptr(result.lims, len(X) + 1).astype(int)
    return np.split(faiss.rev_swig_ptr(result.labels, int(offsets[-1])).copy(), offsets[1:-1])


def _fitted(neighbors, job, algorithm):
    X, Y = (job.X, job.Y) if job.sparse else as_euclidean(job)
    metric = "manhattan" if job.metric == "manhattan" else "euclidean"
    return X, neighbors.NearestNeighbors(algorithm=algorithm, metric=metric, n_jobs=THREADS).fit(Y)


def sklearn_knn(neighbors, job):
    """Also for scikit-learn-intelex. Its Euclidean search is far faster than its cosine."""
    X, model = _fitted(
        neighbors, job, "kd_tree" if job.X.shape[1] <= 8 and not job.sparse else "brute"
    )
    return model.kneighbors(X, job.k)[1]


def sklearn_radius(neighbors, job):
    X, model = _fitted(neighbors, job, "brute")
    radius = (2 * job.radius) ** 0.5 if job.metric == "cosine" else job.radius
    return model.radius_neighbors(X, radius)[1]


def usearch_exact(usearch, job):
    kinds = {"euclidean": "L2sq", "negative_dot": "IP", "cosine": "Cos", "correlation": "Pearson"}
    kinds |= {"hamming": "Hamming", "jaccard": "Tanimoto"}
    options = {"exact": True, "threads": THREADS, "dtype": "b1" if job.packed else None}
    if job.X.dtype == np.uint8 and not job.packed:
        options["dtype"] = "u8"
    kind = getattr(usearch.MetricKind, kinds[job.metric])
    return usearch.search(job.Y, job.X, job.k, kind, **options).keys.astype(np.int64)


def usearch_query(library_and_job, query, k):
    usearch, job = library_and_job
    return usearch_exact(usearch, Job(**vars(job) | {"X": query, "k": k}))


def numpy_index(np, job):
    """Y, and what to take from a row's dot product so that the nearest has the largest."""
    Y = unit(_floats(job.Y), job.metric)
    return Job(Y=Y, offsets=squares(Y) / 2 if job.metric == "euclidean" else None)


def numpy_scores(index, X):
    scores = X @ index.Y.T
    if index.offsets is not None:
        scores -= index.offsets
    return scores


def _blocks(X, Y):
    return np.array_split(X, -(-len(X) // max(64, 2**24 // len(Y))))


def largest(scores, k):
    """In order, as every other contestant gives them."""
    top = np.argpartition(scores, -k)[..., -k:]
    return np.take_along_axis(top, np.argsort(-np.take_along_axis(scores, top, -1)), -1)


def numpy_query(index, query, k):
    return largest(numpy_scores(index, query), k)


def numpy_knn(np, job):
    index, X = numpy_index(np, job), unit(_floats(job.X), job.metric)
    return np.vstack([largest(numpy_scores(index, block), job.k) for block in _blocks(X, job.Y)])


def numpy_jaccard(np, job):
    X, Y = (np.unpackbits(rows, axis=1).astype(np.float32) for rows in (job.X, job.Y))
    sizes, found = Y.sum(axis=1), []
    for block in _blocks(X, Y):
        # The intersection over the sum of the sizes ranks rows as Jaccard's ratio does.
        scores = block @ Y.T
        scores /= block.sum(axis=1)[:, None] + sizes
        found.append(largest(scores, job.k))
    return np.vstack(found)


def numpy_radius(np, job):
    index, found = numpy_index(np, job), []
    for X in _blocks(unit(_floats(job.X), job.metric), job.Y):
        least = 1 - job.radius if job.metric == "cosine" else (squares(X) - job.radius**2) / 2
        within = numpy_scores(index, X) >= np.asarray(least, X.dtype).reshape(-1, 1)
        found += map(np.flatnonzero, within)
    return found


def pykdtree_knn(kdtree, job):
    X, Y = as_euclidean(job)
    return kdtree.KDTree(Y).query(X, job.k)[1]


def scipy_knn(spatial, job):
    X, Y = as_euclidean(job)
    tree = spatial.KDTree(Y, leafsize=16, balanced_tree=False, compact_nodes=False)
    return tree.query(X, job.k, workers=THREADS)[1]


def pynndescent_graph(pynndescent, job):
    options = {"n_neighbors": job.k, "n_jobs": THREADS, "low_memory": False, "random_state": 0}
    return pynndescent.NNDescent(job.Y, **options).neighbor_graph[0]


def pynndescent_compiled(pynndescent, job):
    pynndescent_graph(pynndescent, Job(Y=job.Y[:2000], k=job.k))
    return job
