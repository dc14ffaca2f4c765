"""Draws the sweep's jobs. Each is a function of its id, and takes simkern some 1 to 50 ms."""

import math
from collections.abc import Callable
from functools import partial

import numpy as np

from bench import data, reference, test_estimators, test_text
from bench import sweep_index as index
from bench import sweep_peers as peers
from bench import sweep_sets as sets
from bench.harness import OURS, THREADS, Contestant, Job
from bench.sweep_rows import (
    DTYPES,
    FLOATS,
    MOST_COLUMNS,
    MOST_ROWS,
    MOST_VALUES,
    Dice,
    Drawn,
    draw_form,
    laid_out,
    plain_rows,
)
from bench.test_distances import KERNELS

METRICS = {"euclidean": 8, "cosine": 5, "manhattan": 3, "negative_dot": 2, "sqeuclidean": 1}
METRICS |= {"chebyshev": 1, "minkowski": 1, "hamming": 1.5, "jaccard": 1.5, "correlation": 1}
METRICS |= {"haversine": 0.5}
WEIGHTED_METRICS = {"euclidean": 4, "manhattan": 2, "sqeuclidean": 1, "minkowski": 1}
STORAGES = {"dense": 7, "sparse": 2, "mixed": 1}
LEAST_COST, MOST_COST = 1e6, 2e7  # roughly, in nanoseconds


def _draw_rows(dice, function, metrics, dtypes, storages, relation, searches):
    """A case with rows of one form, whose `relation` is "two inputs", "one input" or "paired"."""
    while True:
        metric, storage, dtype = dice.pick(metrics), dice.pick(storages), dice.pick(dtypes)
        if metric in ("hamming", "jaccard") and dice.chance(0.4):
            storage = "packed"
        least_width = {"cosine": 2, "correlation": 5}.get(metric, 1)
        width = 2 if metric == "haversine" else dice.size(least_width, MOST_COLUMNS)
        form, n_y = draw_form(dice, storage, dtype, width), dice.size(1, MOST_ROWS)
        n_x = dice.size(1, MOST_ROWS) if relation == "two inputs" else n_y
        if relation == "one input":
            form = form._replace(layouts=(max(form.layouts, key=len),) * 2)  # not "C"
        k = min(n_y, dice.pick([1, 5, 10, dice.size(1, 1000), dice.size(1, n_y), n_y]))
        n_pairs = n_x if relation == "paired" else n_x * n_y
        n_results = n_x * k if searches else n_pairs
        column_cost = 0.3 if metric == "minkowski" else 0.001 if form.packed else 0.015
        cost = 0.3 * form.load(n_x, n_y) + n_results * (40 if searches else 1.5)
        cost += n_pairs * (0.1 + column_cost * math.sqrt(form.n_entries * form.width))
        fits_dense = (n_x + n_y) * form.width <= 2 * MOST_VALUES
        if (
            LEAST_COST < cost < MOST_COST
            and max(form.load(n_x, n_y), n_results) <= MOST_VALUES
            and (fits_dense or form.packed or metric in peers.SPARSE_METRICS)
            and (metric not in ("haversine", *KERNELS) or dtype in FLOATS)
            and (metric not in ("cosine", "correlation") or dtype != "bool")
            and (metric != "negative_dot" or relation != "one input")
        ):
            break
    p = dice.pick([1.5, 3, 4]) if metric == "minkowski" else None
    case = Job(metric=metric, p=p, w=None, k=k, dtype=form.dtype, width=form.width, n_checked=2)
    vars(case).update(packed=form.packed, sparse=form.sparse)
    vars(case).update(fits_dense=fits_dense, searches=searches)

    def load(share):
        counts = [n_x, n_y]
        if relation == "two inputs":
            longer = int(n_x < 64 and n_x < n_y)
            counts[longer] = math.ceil(counts[longer] * share)
        else:
            counts = [math.ceil(n_x * (share if relation == "paired" else share**0.5))] * 2
        X = Y = plain_rows(form, metric, counts[0], 0)
        if relation != "one input":
            Y = plain_rows(form, metric, counts[1], 1)
        job = Job(**vars(case) | {"k": min(k, counts[1])})
        job.plain = Job(**vars(job), X=X, Y=Y)  # for the checks
        job.X = laid_out(X, form.layouts[0])
        job.Y = job.X if Y is X else laid_out(Y, form.layouts[1])
        return job

    shape = f"{n_x:,} × {n_y:,}" if relation == "two inputs" else f"{n_x:,} rows"
    settings = "".join(f" {n}={value}" for n, value in (("p", p), ("k", searches and k)) if value)
    return f"{function}, {metric}{settings}, {shape}, {form}", case, load


def _with_radius(load):
    """A radius that takes in about k rows, and lies between the distances of two."""
    radii = []

    def load_with_radius(share):
        job = load(share)
        if not radii:
            distances = reference.sample(job.plain)[1][0]
            nearest = np.partition(distances, job.k - 1)[job.k - 1]
            beyond = distances[distances > nearest + 1e-4 * abs(nearest)]
            radii.append(float(nearest + beyond.min(initial=nearest + 1)) / 2)
        job.radius = job.plain.radius = radii[0]
        return job

    return load_with_radius


def rows_job(contestants, check, *, metrics=METRICS, relations=None, searches=False, **options):
    def draw(dice, function):
        relation = dice.pick(relations or {"two inputs": 4, "one input": 1})
        dtypes, storages = options.get("dtypes", DTYPES), options.get("storages", STORAGES)
        name, case, load = _draw_rows(dice, function, metrics, dtypes, storages, relation, searches)
        load = partial(options["amend"], load) if "amend" in options else load
        load = _with_radius(load) if options.get("by_radius") else load
        return Drawn(name, case, load, contestants, lambda job, answer: check(job.plain, answer))

    return draw


def weighted_job(contestants, check, metrics=WEIGHTED_METRICS, **options):
    """The same with column weights, some of them 0."""

    def weigh(load, share):
        job = load(share)
        job.w = job.plain.w = np.cos(np.arange(job.width)).clip(-0.9) + 0.9
        return job

    return rows_job(peers.weighing(contestants), check, metrics=metrics, amend=weigh, **options)


def index_job(contestants, share_kept=1.0):
    """The answer is that for the rows of Y that are `kept`, by their positions among those."""

    def keep_some(load, share):
        job = load(share)
        job.kept = np.random.default_rng(0).random(len(job.plain.Y)) < share_kept
        job.kept[0] = True
        job.plain.Y = job.plain.Y[job.kept]
        job.k = job.plain.k = min(job.k, len(job.plain.Y))
        return job

    return rows_job(contestants, _NEAREST, amend=keep_some, **_INDEXED)


def _with_targets(load, function):
    def load_with_targets(share):
        job = load(share)
        targets = np.arange(job.plain.Y.shape[0])
        job.y = np.sin(targets) if "Regressor" in function else targets % 7
        job.estimator, job.settings = function, {"metric": job.metric}
        job.settings |= {"radius": job.radius} if hasattr(job, "radius") else {"n_neighbors": job.k}
        if function == "RadiusNeighborsClassifier":
            job.settings["outlier_label"] = "most_frequent"
        if "Transformer" in function:
            job.settings["mode"] = "connectivity"
        vars(job.plain).update(y=job.y, estimator=function, settings=job.settings)
        return job

    return load_with_targets


def estimator_job(use, check, read=lambda answer: answer, relation="two inputs", **options):
    """`use(library, job, n_jobs=...)` is run with simkern's module and with scikit-learn's."""
    contestants = [
        Contestant(OURS, "simkern.neighbors", use, read=read),
        Contestant("scikit-learn", "sklearn.neighbors", use, read=read),
        Contestant(
            "scikit-learn, n_jobs", "sklearn.neighbors", partial(use, n_jobs=THREADS), read=read
        ),
    ]
    metrics = {"euclidean": 5, "manhattan": 1, "cosine": 1}
    options |= {"metrics": metrics, "relations": [relation], "dtypes": FLOATS, "searches": True}
    draw_rows = rows_job(contestants, check, storages={"dense": 7, "sparse": 3}, **options)

    def draw(dice, function):
        drawn = draw_rows(dice, function)
        return drawn._replace(load=_with_targets(drawn.load, function.partition(".")[0]))

    return draw


def _calling(method):
    return lambda lib, job, **options: getattr(test_estimators.fit(lib, job, **options), method)(
        job.X
    )


def _graph(library, job, **options):
    return getattr(library, job.estimator)(job.X, **job.settings, include_self=True, **options)


def _check_predictions(job, predicted):
    """Not where neighbours tie, since scikit-learn may then choose others."""
    nearest = np.sort(reference.sample(job)[1])[:, job.k - 1 : job.k + 1]
    if not hasattr(job, "radius") and (np.diff(nearest) <= 1e-5 * nearest[:, :1]).any():
        return None
    rows = reference.sample(job)[0]
    return test_estimators.check_predictions(Job(**vars(job) | {"X": job.X[rows]}), predicted[rows])


class _Lists:
    """The columns of each row of a graph."""

    def __init__(self, graph):
        self.graph = graph

    def __getitem__(self, row):
        return self.graph.indices[self.graph.indptr[row] : self.graph.indptr[row + 1]]


def _nearest_in(graph):
    return None, _Lists(graph)


def _choosing_job(dice, function):
    n_rows, width = dice.size(50, 600), dice.size(1, 200)
    rows = data.gaussian(n_rows, width)
    job = Job(Y=rows, y=np.arange(n_rows) % 3, estimator=function.removesuffix("CV"))
    contestants = [
        Contestant(OURS, "simkern.neighbors", test_estimators.choose),
        Contestant("GridSearchCV", "sklearn.model_selection", test_estimators.grid_search),
    ]
    name = f"{function}, {n_rows:,} rows, {width:,} columns"
    return Drawn(name, job, lambda share: job, contestants, test_estimators.check_scores)


_predict = _calling("predict")
_NEAREST, _WITHIN = reference.check_neighbors, reference.check_radius
_ONE = {"relation": "one input"}
_INDEXED = {"searches": True, "relations": ["two inputs"], "storages": ["dense"]}
_INDEXED["metrics"] = ["euclidean", "cosine", "manhattan", "negative_dot"]
# How often each function is drawn, and how its jobs are.
Table = dict[str, tuple[float, Callable[[Dice, str], Drawn]]]
USUAL: Table = {
    "pairwise_distances": (20, rows_job(peers.MATRIX, reference.check_matrix)),
    "pairwise_kernels": (6, rows_job(peers.MATRIX, reference.check_matrix, metrics=KERNELS)),
    "pdist": (6, rows_job(peers.CONDENSED, reference.check_matrix, relations=["one input"])),
    "paired_distances": (6, rows_job(
        peers.PAIRED, reference.check_paired, relations=["paired"],
        metrics=METRICS | {"haversine": 0},
    )),
    "knn": (24, rows_job(peers.NEAREST, _NEAREST, searches=True)),
    "radius_neighbors": (8, rows_job(peers.WITHIN, _WITHIN, searches=True, by_radius=True)),
    "Index.search": (8, rows_job(index.NEAREST, _NEAREST, **_INDEXED)),
    "NearestNeighbors": (1, estimator_job(
        _calling("kneighbors"), _NEAREST, lambda found: (None, found[1])
    )),
    "KNeighborsClassifier": (2, estimator_job(_predict, _check_predictions)),
    "KNeighborsRegressor": (1, estimator_job(_predict, _check_predictions)),
    "KNeighborsTransformer": (1, estimator_job(_calling("transform"), _NEAREST, _nearest_in)),
    "kneighbors_graph": (1, estimator_job(_graph, _NEAREST, _nearest_in, **_ONE)),
    "RadiusNeighborsClassifier": (1, estimator_job(_predict, _check_predictions, by_radius=True)),
    "RadiusNeighborsRegressor": (1, estimator_job(_predict, _check_predictions, by_radius=True)),
    "RadiusNeighborsTransformer": (1, estimator_job(
        _calling("transform"), _WITHIN, _Lists, by_radius=True
    )),
    "radius_neighbors_graph": (1, estimator_job(_graph, _WITHIN, _Lists, by_radius=True, **_ONE)),
    "KNeighborsClassifierCV": (0.1, _choosing_job),
    "KNeighborsRegressorCV": (0.1, _choosing_job),
    "minhash": (2.5, sets.sketch_job),
    "MinHasher": (0.5, sets.sketch_job),
    "similar_pairs": (2, sets.join_job),
    "LSHIndex.query": (1, sets.join_job),
    "find_duplicates": (0.7, sets.text_job(
        test_text.DEDUPLICATORS, test_text.check_duplicates, ["reuters", "verses"], 2_000_000
    )),
    "match": (0.7, sets.text_job(
        test_text.MATCHERS, test_text.check_matches, ["companies", "cities"], 100_000
    )),
    "TextIndex": (0.7, sets.text_job(
        test_text.BUILDERS, sets.check_first_scores, ["reuters", "verses"], 1_000_000
    )),
}  # fmt: skip
OTHERS: Table = {
    "pairwise_distances with w": (3, weighted_job(
        peers.MATRIX, reference.check_matrix, WEIGHTED_METRICS | {"hamming": 1}
    )),
    "pdist with w": (1, weighted_job(
        peers.CONDENSED, reference.check_matrix, relations=["one input"]
    )),
    "paired_distances with w": (1, weighted_job(
        peers.PAIRED, reference.check_paired, relations=["paired"]
    )),
    "knn with w": (3, weighted_job(peers.NEAREST, _NEAREST, searches=True)),
    "radius_neighbors with w": (1, weighted_job(
        peers.WITHIN, _WITHIN, searches=True, by_radius=True
    )),
    "pairwise_kernels": (3, rows_job(
        peers.SIMILARITIES, reference.check_matrix, metrics=["cosine", "jaccard"]
    )),
    "Index.search_radius": (3, rows_job(
        index.WITHIN, _WITHIN, by_radius=True, **_INDEXED | {"metrics": peers.SPARSE_METRICS}
    )),
    "Index.search, 1% allowed": (1.5, index_job(index.ALLOWING, 0.01)),
    "Index.search, 50% allowed": (1.5, index_job(index.ALLOWING, 0.5)),
    "Index.add and search": (2, index_job(index.ADDING)),
    "Index.remove and search": (2, index_job(index.REMOVING, 0.9)),
    "Index.save, load and search": (1, index_job(index.SAVING)),
    "NearestNeighbors.radius_neighbors": (1, estimator_job(
        _calling("radius_neighbors"), _WITHIN, lambda found: found[1], by_radius=True
    )),
    "similar_pairs": (3, sets.cross_join_job),
    "LSHIndex.add": (1, sets.lsh_change_job),
    "LSHIndex.remove": (1, sets.lsh_change_job),
    "shingles": (1, sets.text_job(
        sets.SHINGLERS, sets.check_shingles, ["reuters", "verses", "companies"], 5_000_000,
        size=[1, 3, 5], unit=["word", "char"],
    )),
    "TextIndex.search": (1, sets.text_job(
        sets.SEARCHERS, sets.check_best_scores, ["reuters", "verses"], 4_000_000,
        n_words=[1, 3, 30], texts_per_query=[1, 10],
    )),
    "TextIndex.add and remove": (0.5, sets.text_job(
        sets.CHANGERS, sets.check_first_scores, ["reuters", "verses"], 1_000_000
    )),
    "find_reuse": (0.5, sets.reuse_job),
    "pagerank": (1, sets.pagerank_job),
}  # fmt: skip
N_USUAL, N_OTHERS = 100, 30  # jobs of each seed


def draw(seed: int, number: int) -> Drawn:
    dice = Dice(seed, number)
    table = USUAL if number < N_USUAL else OTHERS
    function = dice.pick({name: weight for name, (weight, _) in table.items()})
    return table[function][1](dice, function)
