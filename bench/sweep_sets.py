"""Draws the sweep's jobs on sets, texts and links."""

from dataclasses import replace
from functools import partial

import numpy as np
from scipy import sparse

from bench import data, test_reuse, test_sets, test_text
from bench.harness import OURS, THREADS, Contestant, Job
from bench.set_data import as_lists, near_copies
from bench.sweep_rows import MOST_COLUMNS, MOST_ROWS, Drawn


def _draw_sets(dice, most_members):
    while True:
        n_sets, size = dice.size(2, MOST_ROWS), dice.size(1, MOST_COLUMNS)
        if most_members / 20 < n_sets * (size + 30) < most_members:
            break
    name = f"{n_sets:,} sets of {size:,}"
    return name, lambda share: near_copies(2 + int(n_sets * share), size)


def sketch_job(dice, function):
    tokens = dice.chance(0.3)
    name, sets = _draw_sets(dice, 3e5 if tokens else 2e6)

    def load(share):
        X = sets(share)
        return Job(X=[list(map(str, row)) for row in as_lists(X)] if tokens else X, tokens=tokens)

    contestants = test_sets.SKETCHERS.copy()
    if function == "MinHasher":
        contestants[0] = Contestant(
            OURS, "simkern.preprocessing", lambda lib, job: lib.MinHasher().fit_transform(job.X)
        )
    name = f"{function}, {name}{', strings' * tokens}"
    return Drawn(name, Job(tokens=tokens), load, contestants, test_sets.check_signatures)


def _our_lsh_index(simkern, job):
    index = simkern.LSHIndex(job.threshold, recall=job.recall)
    index.add(job.X)
    return partial(index.query, job.X)


def _fast_sketch_index(library, job):
    sketch = partial(test_sets.fast_sketch, library, test_sets.flat(library, job), 16 * 4)
    index = library.LSH(16 * 4, 16, num_threads=THREADS)
    index.insert(sketch())
    return lambda: index.query(sketch(), format="csr")


_LSH_QUERIES = [
    replace(contestant, prepare=build, run=lambda library, query: query())
    for contestant, build in [
        (test_sets.ours(0.99), _our_lsh_index),
        (test_sets.fast_sketch_candidates(16, 4), _fast_sketch_index),
    ]
]


def join_job(dice, function):
    name, sets = _draw_sets(dice, 5e5)
    is_exact = function == "similar_pairs" and dice.chance(0.3)
    case = Job(threshold=dice.pick([0.5, 0.7, 0.9]), recall=1) if is_exact else None
    case = case or Job(**test_sets.LSH_OPTIONS)
    joiners = test_sets.EXACT_JOINERS if is_exact else test_sets.LSH_JOINERS
    contestants = joiners if function == "similar_pairs" else _LSH_QUERIES
    return Drawn(
        f"{function}, {name}, at {case.threshold}, recall {case.recall}",
        case,
        lambda share: Job(**vars(case), X=sets(share)),
        contestants,
        test_sets.check_pairs,
    )


def _our_additions(simkern, job):
    index = simkern.LSHIndex(job.threshold, recall=job.recall)
    for batch in job.batches:
        index.add(batch)
    if job.removes:
        index.remove(job.removed)
    return index


def _fast_sketch_additions(library, batches):
    index = library.LSH(16 * 4, 16, num_threads=THREADS)
    for batch in batches:
        index.insert(test_sets.fast_sketch(library, batch, 16 * 4))
    return index


def _rensa_additions(rensa, job):
    index, n_added = rensa.RMinHashLSH(job.threshold, 9 * 4, 9), 0
    for batch in job.batches:
        index.insert_matrix(test_sets.rensa_sketch(rensa, batch, 9 * 4), n_added)
        n_added += len(batch.offsets) - 1
    for row in job.removed.tolist() if job.removes else ():
        index.remove(row)
    return index


def _flat_batches(library, job):
    return [test_sets.flat(library, Job(X=batch)) for batch in job.batches]


_LSH_BUILDERS = [
    Contestant(OURS, "simkern", _our_additions),
    Contestant(
        "FastSketchLSH",
        "FastSketchLSH",
        _fast_sketch_additions,
        takes=lambda case: not case.removes,
        prepare=_flat_batches,
        read=lambda index: None,
    ),
    Contestant(
        "rensa",
        "rensa",
        _rensa_additions,
        prepare=lambda lib, job: Job(**vars(job) | {"batches": _flat_batches(lib, job)}),
        read=lambda index: None,
    ),
]


def _check_index(job, index):
    """simkern's alone: each set that it still holds must find itself, and no other set may."""
    if index is None:
        return None
    found, rows = index.query(job.X), np.arange(job.X.shape[0])
    held = np.setdiff1d(rows, job.removed) if job.removes else rows
    return None if np.array_equal(found.left[found.left == found.right], held) else "other sets"


def lsh_change_job(dice, function):
    (name, sets), n_batches = _draw_sets(dice, 1e6), dice.size(1, 100)
    case = Job(**test_sets.LSH_OPTIONS, removes=function == "LSHIndex.remove")

    def load(share):
        X = sets(share)
        size = -(-X.shape[0] // max(1, round(n_batches * share)))
        batches = [X[start : start + size] for start in range(0, X.shape[0], size)]
        return Job(**vars(case), X=X, batches=batches, removed=np.arange(0, X.shape[0], 3))

    name = f"{function}, {name} in {n_batches} batches"
    return Drawn(name, case, load, _LSH_BUILDERS, _check_index)


def _pairs_by_product(sparse, job):
    both = sparse.vstack([job.X, job.Y], format="csr")
    columns = np.unique(both.indices, return_inverse=True)[1]
    both = sparse.csr_array((np.ones(len(columns), np.int32), columns, both.indptr))
    shared = (both[: job.X.shape[0]] @ both[job.X.shape[0] :].T).tocoo()
    (left, right), n = shared.coords, shared.data
    a, b = np.diff(job.X.indptr)[left], np.diff(job.Y.indptr)[right].astype(float)
    scale = {"jaccard": a + b - n, "cosine": np.sqrt(a * b), "containment": a}[job.metric]
    return np.stack([left, right])[:, n / scale >= job.threshold]


def _pairs_by_search(library, job):
    index = library.SearchIndex(job.Y, job.metric, job.threshold)
    found = [(left, right) for left, x in enumerate(job.X) for right, _ in index.query(x)]
    return np.reshape(found, (-1, 2)).T


_CROSS_JOINERS = [
    Contestant(
        OURS,
        "simkern",
        lambda lib, job: lib.similar_pairs(
            job.X, job.Y, threshold=job.threshold, metric=job.metric
        ),
        read=lambda pairs: np.stack([pairs.left, pairs.right]),
    ),
    Contestant("SciPy", "scipy.sparse", _pairs_by_product),
    Contestant(
        "SetSimilaritySearch",
        "SetSimilaritySearch",
        _pairs_by_search,
        prepare=lambda lib, job: Job(**vars(job) | {"X": as_lists(job.X), "Y": as_lists(job.Y)}),
    ),
]


def _check_cross_pairs(job, pairs):
    found, expected = (sorted(map(tuple, p.T)) for p in (pairs, _pairs_by_product(sparse, job)))
    return None if found == expected else f"{len(found)} pairs, not {len(expected)}"


def cross_join_job(dice, function):
    (name, sets), step = _draw_sets(dice, 1e6), 2 * dice.size(1, 100)
    metric = dice.pick(["jaccard", "cosine", "containment"])
    case = Job(metric=metric, threshold=dice.pick([0.3, 0.5, 0.7, 0.9]))

    def load(share):
        X = sets(share)
        return Job(**vars(case), X=X[1::step], Y=X[::2])

    name = f"{function}, {metric} at {case.threshold}, 1/{step} against 1/2 of {name}"
    return Drawn(name, case, load, _CROSS_JOINERS, _check_cross_pairs)


def text_job(contestants, check, corpora, most_characters, **options):
    def draw(dice, function):
        corpus, n_characters = dice.pick(corpora), dice.size(most_characters // 30, most_characters)
        texts = data.texts(corpus)
        n_texts = 2 + int(np.searchsorted(np.cumsum(list(map(len, texts))), n_characters))
        case = Job(k=dice.pick([1, 10]), choices=None, scoring="tfidf")
        settings = {name: dice.pick(choices) for name, choices in options.items()}
        vars(case).update(settings)

        def load(share):
            some = texts[: 20 + int(n_texts * share)]
            return Job(**vars(case), X=some + some[:5])

        name = "".join(f", {name}={value}" for name, value in settings.items())
        return Drawn(f"{function}, {n_texts:,} of {corpus}{name}", case, load, contestants, check)

    return draw


def check_first_scores(job, scores):
    expected = test_text.tfidf_scores(test_text.tfidf_index(None, job), job.X[:3])
    return None if np.allclose(scores(job.X[:3]), expected, atol=1e-5) else "other scores"


def _hashed_ngrams(text, job):
    options = {"token_pattern": test_text.WORD} if job.unit == "word" else {"analyzer": "char"}
    return text.HashingVectorizer(
        ngram_range=(job.size, job.size), binary=True, norm=None, alternate_sign=False, **options
    ).transform(job.X)


SHINGLERS = [
    Contestant(OURS, "simkern.text", lambda lib, job: lib.shingles(job.X, job.size, unit=job.unit)),
    Contestant("HashingVectorizer", "sklearn.feature_extraction.text", _hashed_ngrams),
]


def check_shingles(job, rows):
    """The peer treats punctuation and short texts in its own way, so only sizes are compared."""
    from sklearn.feature_extraction import text

    expected = _hashed_ngrams(text, Job(**vars(job) | {"X": job.X[:20]})).nnz
    return None if abs(rows[:20].nnz - expected) <= 20 + expected / 3 else "other sizes"


def _queries(job):
    return [" ".join(text.split()[3 : 3 + job.n_words]) for text in job.X[:: job.texts_per_query]]


def _sp_matmul_scores(library, built):
    words, columns, queries = built
    return library.sp_matmul_topn(words.transform(queries), columns, 10, n_threads=THREADS)


def _by_columns(library, job):
    words, rows = test_text.tfidf_index(library, job)
    return words, rows.T.tocsr(), _queries(job)


SEARCHERS = [
    Contestant(
        OURS,
        "simkern.text",
        lambda lib, search: search().scores[:, 0],
        prepare=lambda lib, job: partial(lib.TextIndex(job.X).search, _queries(job)),
    ),
    Contestant(
        "TfidfVectorizer and sp-matmul-rs",
        "sp_matmul_rs",
        _sp_matmul_scores,
        prepare=_by_columns,
        read=lambda top: top.max(axis=1).toarray().ravel(),
    ),
]


def check_best_scores(job, scores):
    expected = test_text.tfidf_scores(test_text.tfidf_index(None, job), _queries(job)[:3])
    return None if np.allclose(scores[:3], expected[:, 0], atol=1e-5) else "other scores"


def _changed_index(text, job):
    """It ends with all the texts and no others, which the peer has only to index."""
    index = text.TextIndex(job.X[: len(job.X) // 2])
    index.remove(index.add(job.X[:10]))
    index.add(job.X[len(job.X) // 2 :])
    index.search("")  # which weighs the index anew
    return index


CHANGERS = [replace(test_text.BUILDERS[0], run=_changed_index), *test_text.BUILDERS[1:]]


def reuse_job(dice, function):
    n_texts = dice.size(8, 200)
    peers = [peer for peer in test_reuse.REUSE_CONTESTANTS if peer is not test_reuse.SHINGLES]

    def load(share):
        return Job(**test_reuse.stories(1, 5 + int(n_texts * share)))

    name = f"{function}, {5 + n_texts} of reuters"
    return Drawn(name, Job(peer="text-matcher"), load, peers, test_reuse.check_reuse)


def _power_iteration(sparse, job):
    links, n = job.X, job.X.shape[0]
    sizes = np.diff(links.indptr)
    shares = (job.damping / sizes.clip(1)).repeat(sizes)
    flow = sparse.csr_array((shares, links.indices, links.indptr), links.shape).T
    ranks, previous = np.full(n, 1 / n), 0
    while np.abs(ranks - previous).sum() > 1e-12 * (1 - job.damping):
        previous, ranks = ranks, flow @ ranks
        ranks += (1 - ranks.sum()) / n
    return ranks


_RANKERS = [
    Contestant(OURS, "simkern.text", lambda lib, job: lib.pagerank(job.X, damping=job.damping)),
    Contestant("SciPy", "scipy.sparse", _power_iteration),
    Contestant(
        "NetworkX",
        "networkx",
        lambda nx, job: nx.pagerank(job.graph, job.damping, max_iter=10**4, tol=job.tolerance),
        takes=lambda case: case.n_links < 10**5,  # or making its graph would take too long
        prepare=lambda nx, job: Job(
            graph=nx.DiGraph(job.X), damping=job.damping, tolerance=1e-13 / job.X.shape[0]
        ),
        read=lambda ranks: list(ranks.values()),
    ),
]


def _check_ranks(job, ranks):
    return None if np.abs(ranks - _power_iteration(sparse, job)).sum() < 1e-10 else "other ranks"


def pagerank_job(dice, function):
    case = Job(n_links=dice.size(20_000, 500_000), damping=dice.pick([0.5, 0.85, 0.95]))
    n_rows = case.n_links // dice.size(1, 100)

    def load(share):
        n = 1 + int(n_rows * share)
        sources, targets = np.random.default_rng(0).random((2, int(case.n_links * share)))
        places = (n * sources).astype(np.int32), (n * targets**3).astype(np.int32)
        return Job(**vars(case), X=sparse.csr_array((np.ones(len(sources), bool), places), (n, n)))

    name = f"{function}, {case.n_links:,} links among {n_rows:,}, damping {case.damping}"
    return Drawn(name, case, load, _RANKERS, _check_ranks)
