"""From raw strings to duplicates, matches and hits: tokenizing is part of every time.

The peers split at their own word boundaries, so answers are checked by how far they agree.
"""

import re
from functools import cache, partial

import numpy as np

from bench import data
from bench.harness import OURS, THREADS, Case, Contestant, Job, races
from simkern import text

WORD = r"[^\W_]+"
BANDS, DEPTH = 9, 4  # the fewest slots that give a pair at 0.8 a recall of 0.99


def texts_of(corpus, field="text", rows=slice(None)):
    return lambda: {"X": data.texts(corpus, field)[rows]}


DUPLICATES = [
    Case("Raw text to duplicates", name, load, 4, 10)
    for name, load in [
        ("verses", texts_of("verses")),
        ("Reuters", texts_of("reuters")),
        ("Reuters, 20 stories a text", lambda: {"X": bundled(data.texts("reuters"), 20)}),
    ]
]


def bundled(texts, size):
    bundles = [" ".join(texts[start : start + size]) for start in range(0, len(texts), size)]
    return bundles + bundles[::20]


def gaoya_keep(gaoya, job):
    index = gaoya.minhash.MinHashStringIndex(
        32, 0.8, BANDS, DEPTH, None, "word", True, (5, 5), "smallvec"
    )
    index.par_bulk_insert_docs(job.rows, job.long)
    return job, index.par_bulk_query(job.long)


def without_short_texts(gaoya, job):
    """gaoya takes all texts shorter than a shingle for copies, and quadratic time over them."""
    rows = [row for row, string in enumerate(job.X) if len(re.findall(WORD, string)) >= 5]
    return Job(n=len(job.X), rows=rows, long=[job.X[row] for row in rows])


def read_gaoya(answer):
    job, similar = answer
    keep = np.ones(job.n, bool)
    keep[job.rows] = [
        min(found, default=row) >= row for row, found in zip(job.rows, similar, strict=True)
    ]
    return keep


def rensa_keep(rensa, job):
    sets = [
        list(map(" ".join, zip(*(words[k:] for k in range(5)), strict=False))) or [string]
        for string in job.X
        for words in [string.lower().split()]
    ]
    sketches = rensa.RMinHash.digest_matrix_from_token_sets(sets, BANDS * DEPTH, 1)
    index = rensa.RMinHashLSH(0.8, BANDS * DEPTH, BANDS)
    return ~np.array(index.query_duplicate_flags_matrix_one_shot(sketches))


DEDUPLICATORS = [
    Contestant(OURS, "simkern.text", lambda lib, job: lib.find_duplicates(job.X).keep),
    Contestant("gaoya", "gaoya", gaoya_keep, prepare=without_short_texts, read=read_gaoya),
    Contestant("rensa", "rensa", rensa_keep),
]


def check_duplicates(job, keep):
    dropped = ~text.find_duplicates(job.X, recall=1).keep
    n_missed = (keep & dropped).sum()
    return (
        f"keeps {n_missed} of {dropped.sum()} duplicates"
        if n_missed > 0.25 * dropped.sum()
        else None
    )


@races(DUPLICATES, DEDUPLICATORS)
def test_duplicates(race, case, contestant):
    race(case, contestant, check_duplicates)


def two_lists(corpus, n_texts, n_choices):
    names = np.random.default_rng(0).permutation(data.texts(corpus)).tolist()
    return {"X": names[:n_texts], "choices": names[-n_choices:]}


MATCHES = [
    Case("Names to matches", name, load, 3, 6, k=k, choices=None)
    for name, load, k in [
        ("companies among themselves, top 1", texts_of("companies"), 1),
        ("companies among themselves, top 10", texts_of("companies"), 10),
        ("45,000 cities among themselves, top 10", texts_of("cities", rows=slice(45_000)), 10),
        ("19,000 cities among themselves, top 5", texts_of("cities", rows=slice(0, None, 9)), 5),
        ("Reuters headlines among themselves, top 10", texts_of("reuters", "title"), 10),
        ("2,000 companies in 5,000, top 1", partial(two_lists, "companies", 2000, 5000), 1),
        ("20,000 cities in 150,000, top 1", partial(two_lists, "cities", 20_000, 150_000), 1),
    ]
]


def vectorizer(**options):
    from sklearn.feature_extraction.text import TfidfVectorizer

    return TfidfVectorizer(dtype=np.float32, **options)


def sp_matmul_match(library, job):
    trigrams = vectorizer(analyzer="char_wb", ngram_range=(3, 3))
    y = trigrams.fit_transform(job.choices or job.X)
    x, k = (trigrams.transform(job.X), job.k) if job.choices else (y, job.k + 1)
    return library.sp_matmul_topn(x, y.T.tocsr(), k, sort=True, n_threads=THREADS)


MATCHERS = [
    Contestant(
        OURS,
        "simkern.text",
        lambda lib, job: lib.match(job.X, job.choices, k=job.k),
        read=lambda pairs: (pairs.left, pairs.right),
    ),
    Contestant(
        "TfidfVectorizer and sp-matmul-rs",
        "sp_matmul_rs",
        sp_matmul_match,
        read=lambda top: top.nonzero(),
    ),
]


def disagreement(found, expected, least):
    share = len(found & expected) / len(expected)
    return f"has only {share:.0%} of the expected answers" if share < least else None


def check_matches(job, answer):
    expected = text.match(job.X, job.choices, threshold=0.8)
    pairs = [set(zip(*sides, strict=True)) for sides in (answer, (expected.left, expected.right))]
    return disagreement(*pairs, least=0.6)


@races(MATCHES, MATCHERS)
def test_match(race, case, contestant):
    race(case, contestant, check_matches)


def searches(corpus, n_words):
    """Queries are runs of words from the middle of texts."""
    texts = data.texts(corpus)
    words = [re.findall(WORD, string) for string in texts[:: len(texts) // 5000][:5000]]
    return {"X": texts, "queries": [" ".join(some[len(some) // 2 :][:n_words]) for some in words]}


def bm25s_tokens(bm25s, texts, **options):
    return bm25s.tokenize(texts, token_pattern=WORD, stopwords=None, show_progress=False, **options)


def bm25s_index(bm25s, job):
    engine = bm25s.BM25(method="lucene", backend="numba")
    engine.index(bm25s_tokens(bm25s, job.X), show_progress=False)
    return bm25s, engine


def bm25s_scores(built, queries):
    bm25s, engine = built
    tokens = bm25s_tokens(bm25s, queries, return_ids=False)
    return engine.retrieve(tokens, k=10, show_progress=False, n_threads=THREADS).scores


def tfidf_index(_, job):
    words = vectorizer(token_pattern=WORD)
    return words, words.fit_transform(job.X)


def tfidf_scores(built, queries):
    words, rows = built
    return -np.sort(-(words.transform(queries) @ rows.T).toarray())[:, :10]


def our_index(lib, job):
    return lib.TextIndex(job.X, scoring=job.scoring)


def our_scores(index, queries):
    return index.search(queries, 10).scores


@cache
def reference_scores(corpus, n_words, scoring):
    """From a peer, for the first queries."""
    job = Job(**searches(corpus, n_words))
    if scoring == "tfidf":
        return tfidf_scores(tfidf_index(None, job), job.queries[:200])
    import bm25s

    return bm25s_scores(bm25s_index(bm25s, job), job.queries[:200])


def check_scores(job, scores):
    scores = scores(job.queries[:200]) if callable(scores) else scores[:200]
    expected = reference_scores(job.corpus, job.n_words, job.scoring)
    return None if np.allclose(scores, expected, rtol=1e-4, atol=1e-6) else "other scores"


def search_case(table, floor, goal, corpus, n_words, scoring, detail):
    name, load = f"{corpus.capitalize()}, {detail}", partial(searches, corpus, n_words)
    return Case(table, name, load, floor, goal, corpus=corpus, n_words=n_words, scoring=scoring)


def builder(name, library, build, scores, scorings):
    return Contestant(
        name,
        library,
        build,
        takes=lambda case: case.scoring in scorings,
        read=lambda built: partial(scores, built),
    )


BUILDS = [
    search_case("Building a TextIndex", 8, 20, corpus, 3, scoring, detail)
    for corpus in ("reuters", "verses")
    for scoring, detail in [("tfidf", "TF-IDF"), ("bm25", "BM25")]
]
BUILDERS = [
    builder(OURS, "simkern.text", our_index, our_scores, ("tfidf", "bm25")),
    builder("TfidfVectorizer", "sklearn", tfidf_index, tfidf_scores, ("tfidf",)),
    builder("bm25s", "bm25s", bm25s_index, bm25s_scores, ("bm25",)),
]


@races(BUILDS, BUILDERS)
def test_build(race, case, contestant):
    race(case, contestant, check_scores)


def searcher(name, library, build, scores):
    def prepare(library, job):
        built = build(library, job)
        scores(built, job.queries[:10])  # numba compiles on the first call
        return partial(scores, built, job.queries)

    return Contestant(name, library, lambda _, search: search(), prepare=prepare)


QUERIES = [
    search_case("5,000 queries, BM25 top 10", 2, 4, corpus, n_words, "bm25", f"{n_words} words")
    for corpus in ("reuters", "verses")
    for n_words in (3, 12)
]
SEARCHERS = [
    searcher(OURS, "simkern.text", our_index, our_scores),
    searcher("bm25s", "bm25s", bm25s_index, bm25s_scores),
]


@races(QUERIES, SEARCHERS)
def test_queries(race, case, contestant):
    race(case, contestant, check_scores)
