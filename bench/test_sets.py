"""MinHash, and joins of sets."""

from functools import partial
from itertools import chain, pairwise

import numpy as np
from scipy import sparse

from bench.harness import OURS, THREADS, Case, Contestant, Job, races
from bench.set_data import as_lists, molecules, near_copies, ngrams, words

N_HASHES = 128
CHECKED_ROWS = 500


def cases(table, floor, goal, rows, **options):
    return [
        Case(table, name, lambda load=load: {"X": load()}, floor, goal, **options)
        for name, load in rows.items()
    ]


def random_sets(*shapes):
    return {f"{n:,} sets of {size:,}": partial(near_copies, n, size) for n, size in shapes}


def flat(library, job):
    """The peers' own input: 64-bit hashes, made beforehand, and offsets."""
    hashes = job.X.indices.astype(np.uint64) * np.uint64(0x9E3779B97F4A7C15)
    hashes = (hashes ^ hashes >> np.uint64(32)) * np.uint64(0xD1342543DE82EF95)
    return Job(hashes=hashes ^ hashes >> np.uint64(32), offsets=job.X.indptr.astype(np.uint64))


def rensa_sketch(rensa, job, n_hashes=N_HASHES):
    return rensa.RMinHash.digest_matrix_from_flat_token_hashes(job.hashes, job.offsets, n_hashes, 1)


def fast_sketch(library, job, n_hashes=N_HASHES):
    sketcher = library.FastSimilaritySketch(n_hashes, 1)
    return sketcher.batch_csr(job.hashes, job.offsets, prehashed=True, num_threads=THREADS)


SKETCHES = [
    *cases(
        "MinHash, CSR", 2, 4,
        random_sets((100_000, 100), (30_000, 300), (10_000, 1000), (1000, 10_000))
        | {"Reuters 5-grams": partial(ngrams, "reuters", 5)},
        tokens=False,
    ),
    *cases("MinHash, small sets and strings", 1.3, 2, random_sets((200_000, 10)), tokens=False),
    *cases(
        "MinHash, small sets and strings", 1.3, 2,
        {f"words of {name}": partial(words, name.lower()) for name in ("Reuters", "verses")}
        | {"words of companies": partial(words, "companies")}
        | {"first 10 words of Reuters": lambda: [row[:10] for row in words("reuters")]},
        tokens=True,
    ),
]  # fmt: skip
ON_CSR = {"takes": lambda case: not case.tokens, "prepare": flat}
ON_TOKENS = {"takes": lambda case: case.tokens}
SKETCHERS = [
    Contestant(OURS, "simkern", lambda simkern, job: simkern.minhash(job.X, N_HASHES)),
    Contestant("rensa", "rensa", rensa_sketch, read=lambda m: m.to_rows(), **ON_CSR),
    Contestant(
        "rensa",
        "rensa",
        lambda rensa, job: rensa.RMinHash.digest_matrix_from_token_sets(job.X, N_HASHES, 1),
        read=lambda m: m.to_rows(),
        **ON_TOKENS,
    ),
    Contestant("FastSketchLSH", "FastSketchLSH", fast_sketch, **ON_CSR),
    Contestant(
        "FastSketchLSH",
        "FastSketchLSH",
        lambda lib, job: lib.FastSimilaritySketch(N_HASHES, 1).batch(job.X, num_threads=THREADS),
        **ON_TOKENS,
    ),
]


def check_signatures(job, signatures):
    """Neighbouring rows must agree in about the share of slots that their Jaccard index says."""
    sets = list(map(set, job.X[:1000] if job.tokens else as_lists(job.X[:1000])))
    exact = np.array([len(a & b) / len(a | b) for a, b in pairwise(sets)])
    head = np.array(signatures[: len(sets)])
    error = np.abs((head[1:] == head[:-1]).mean(axis=1) - exact).max()
    return None if error < 0.25 else f"estimates off by {error:.2f}"


@races(SKETCHES, SKETCHERS)
def test_minhash(race, case, contestant):
    race(case, contestant, check_signatures)


def exact_pairs(job):
    """By SciPy's sparse product, for the first rows against all."""
    if not hasattr(job, "expected"):
        columns = np.unique(job.X.indices, return_inverse=True)[1]
        X = sparse.csr_array((np.ones(len(columns), np.int32), columns, job.X.indptr))
        shared, sizes = (X[:CHECKED_ROWS] @ X.T).tocoo(), np.diff(X.indptr)
        left, right = shared.coords
        similar = shared.data / (sizes[left] + sizes[right] - shared.data) >= job.threshold
        job.expected = as_checked(left[similar], right[similar])
    return job.expected


def as_checked(a, b):
    """The pairs that hold one of the first rows."""
    left, right = np.minimum(a, b), np.maximum(a, b)
    checked = (left < CHECKED_ROWS) & (left < right)
    return set(zip(left[checked].tolist(), right[checked].tolist(), strict=True))


def ours(recall):
    return Contestant(
        OURS,
        "simkern",
        lambda simkern, job: simkern.similar_pairs(job.X, threshold=job.threshold, recall=recall),
        read=lambda pairs: Job(pairs=as_checked(pairs.left, pairs.right), verified=True),
    )


def rensa_candidates(n_bands, depth):
    """It lists candidates only for sketch objects, which it makes only from strings or bytes."""

    def prepare(rensa, job):
        return [[b"%d" % member for member in row] for row in as_lists(job.X)]

    def run(rensa, sets):
        sketches = rensa.RMinHash.from_token_sets(sets, n_bands * depth, 1)
        index = rensa.RMinHashLSH(0.8, n_bands * depth, n_bands)
        index.insert_many(sketches)
        return index.query_all(sketches)

    def read(lists):
        left = np.arange(len(lists)).repeat(list(map(len, lists)))
        return Job(pairs=as_checked(left, np.fromiter(chain(*lists), int)), verified=False)

    return Contestant(f"rensa, {n_bands} × {depth}", "rensa", run, prepare=prepare, read=read)


def rensa_flags(rensa, job):
    index = rensa.RMinHashLSH(0.8, 9 * 4, 9)
    return index.query_duplicate_flags_matrix_one_shot(rensa_sketch(rensa, job, 9 * 4))


def fast_sketch_candidates(n_bands, depth):
    def run(library, job):
        signatures = fast_sketch(library, job, n_bands * depth)
        index = library.LSH(n_bands * depth, n_bands, num_threads=THREADS)
        index.insert(signatures)
        return index.query(signatures, format="csr")

    def read(answer):
        right, offsets = (array.astype(np.int64) for array in answer)
        left = np.arange(len(offsets) - 1).repeat(np.diff(offsets))
        return Job(pairs=as_checked(left, right), verified=False)

    name = f"FastSketchLSH, {n_bands} × {depth}"
    return Contestant(name, "FastSketchLSH", run, prepare=flat, read=read)


LSH_INPUTS = random_sets((100_000, 20), (30_000, 100), (3000, 1000), (600, 4000), (4000, 4000)) | {
    "Reuters 5-grams": partial(ngrams, "reuters", 5),
    "verse 3-grams": partial(ngrams, "verses", 3),
    "company trigrams": partial(ngrams, "companies", 3, "char"),
}
LSH_OPTIONS = {"threshold": 0.8, "recall": 0.99}
LSH_JOINS = cases("Sets to verified pairs at 0.8, recall 0.99", 2, 4, LSH_INPUTS, **LSH_OPTIONS)
# The fewest bands that give independent slots this recall. FastSketchLSH needs a power of two.
LSH_JOINERS = [
    ours(0.99),
    rensa_candidates(9, 4),
    rensa_candidates(16, 6),
    fast_sketch_candidates(16, 4),
    fast_sketch_candidates(32, 8),
]
# rensa's quickest call does less: it says which rows have a candidate, but not which or how good.
FLAGS = cases("Verified pairs beside unverified flags", None, None, LSH_INPUTS, **LSH_OPTIONS)
FLAGGERS = [
    ours(0.99),
    Contestant("rensa", "rensa", rensa_flags, prepare=flat, read=lambda flags: Job(flags=flags)),
]


def check_pairs(job, answer):
    expected = exact_pairs(job)
    if hasattr(answer, "flags"):
        found = {pair for pair in expected if answer.flags[pair[1]]}
    else:
        found = answer.pairs & expected
        if answer.verified and found != answer.pairs:
            return "pairs below the threshold"
    n_missed, allowed = len(expected - found), (1 - job.recall) * len(expected)
    return (
        f"misses {n_missed} of {len(expected)}" if n_missed > allowed + 4 * allowed**0.5 else None
    )


@races(LSH_JOINS, LSH_JOINERS)
def test_lsh_join(race, case, contestant):
    race(case, contestant, check_pairs)


@races(FLAGS, FLAGGERS)
def test_flags(race, case, contestant):
    race(case, contestant, check_pairs)


EXACT_JOINS = [
    case
    for name, load, threshold in [
        ("Reuters 5-grams", partial(ngrams, "reuters", 5), 0.8),
        ("Reuters words", partial(ngrams, "reuters", 1), 0.8),
        ("10,000 verses' words", lambda: ngrams("verses", 1)[:10_000], 0.7),
        ("10,000 companies' trigrams", lambda: ngrams("companies", 3, "char")[:10_000], 0.7),
        ("5,000 molecules", lambda: molecules()[::3], 0.7),
        ("20,000 sets of 100", partial(near_copies, 20_000, 100), 0.8),
    ]
    for case in cases(
        "Exact Jaccard join",
        50,
        200,
        {f"{name} at {threshold}": load},
        threshold=threshold,
        recall=1,
    )
]
EXACT_JOINERS = [
    ours(1.0),
    Contestant(
        "SetSimilaritySearch",
        "SetSimilaritySearch",
        lambda lib, job: list(lib.all_pairs(job.sets, "jaccard", job.threshold)),
        prepare=lambda lib, job: Job(sets=as_lists(job.X), threshold=job.threshold),
        read=lambda found: Job(
            pairs=as_checked(*np.array(found, int).reshape(-1, 3).T[:2]), verified=True
        ),
    ),
]


@races(EXACT_JOINS, EXACT_JOINERS)
def test_exact_join(race, case, contestant):
    race(case, contestant, check_pairs)
