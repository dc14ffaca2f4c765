import pickle
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
from scipy import sparse
from sklearn.feature_extraction.text import CountVectorizer, TfidfVectorizer
from sklearn.metrics.pairwise import haversine_distances

from simkern._storage import Contents, write_file
from simkern.text import TextIndex, _tokens
from tests import text_oracle as oracle

both_scorings = pytest.mark.parametrize("scoring", ["tfidf", "bm25"])


def text_scores(texts, queries, scoring):
    if scoring == "tfidf":
        vectorizer = TfidfVectorizer(analyzer=oracle.words)
        documents = vectorizer.fit_transform(texts)
    else:
        vectorizer = CountVectorizer(analyzer=oracle.words)
        tf = vectorizer.fit_transform(texts).toarray()
        df, lengths = (tf > 0).sum(axis=0), tf.sum(axis=1, keepdims=True)
        idf = np.log(1 + (len(texts) - df + 0.5) / (df + 0.5))
        documents = sparse.csr_array(
            idf * tf / (tf + 1.5 * (0.25 + 0.75 * lengths / lengths.mean()))
        )
    return (vectorizer.transform(queries) @ documents.T).toarray()


def check_hits(hits, scores, eligible, k):
    scale = max(np.abs(scores).max(), 1e-300)
    best = -np.sort(np.where(eligible, -scores, np.inf))[:, :k]
    best = np.pad(best, [(0, 0), (0, k - best.shape[1])], constant_values=-np.inf)
    found = hits.indices >= 0
    assert np.array_equal(found, best > -np.inf)
    np.testing.assert_allclose(hits.scores, np.where(found, best, 0), rtol=0, atol=1e-11 * scale)
    pairs = found.nonzero()[0], hits.indices[found]
    assert eligible[pairs].all()
    assert len(set(zip(*pairs, strict=True))) == found.sum()
    np.testing.assert_allclose(hits.scores[found], scores[pairs], rtol=0, atol=1e-11 * scale)
    tied = (np.diff(hits.scores) == 0) & found[:, 1:]
    assert (np.diff(hits.indices)[tied] > 0).all()


def points(rng, n):
    degrees = rng.normal((48, 179), 10.0 ** rng.integers(-2, 2, (n, 1)), (n, 2)).clip(
        -90, (90, 360)
    )
    degrees[rng.random(n) < 0.1, rng.integers(2)] = np.nan
    return degrees


class World:
    """Texts and queries with every signal, and the signals' values by brute force."""

    def __init__(self, rng, n_texts, scoring, n_words=300):
        self.texts = oracle.random_texts(rng, n_texts, 12, n_words)
        self.queries = [*oracle.random_texts(rng, 30, 4, 2 * n_words), "unheard of"]
        self.prominence, self.locations = rng.poisson(2, n_texts), points(rng, n_texts)
        self.near = points(rng, len(self.queries))
        self.history = [oracle.random_texts(rng, rng.integers(3), 3) for _ in self.queries]
        self.index = TextIndex(
            iter(self.texts), scoring=scoring, prominence=self.prominence, locations=self.locations
        )
        ends = self.near, self.locations
        km = 6371 * haversine_distances(*(np.radians(np.nan_to_num(end)) for end in ends))
        known = np.outer(*(~np.isnan(end).any(axis=1) for end in ends))
        self.values = {
            "text": text_scores(self.texts, self.queries, scoring),
            "prominence": self.prominence / (self.prominence + np.median(self.prominence)),
            "location": known / (1 + km / 50),
            "history": text_scores(self.texts, map(" ".join, self.history), scoring),
        }

    def check(self, k, weights, allow=None, mask=True, **options):
        hits = self.index.search(
            self.queries, k, near=self.near, history=self.history, weights=weights, allow=allow,
            **options,
        )  # fmt: skip
        weights = self.index.weights_ | weights
        scores = sum(weights[name] * values for name, values in self.values.items())
        check_hits(hits, scores, (self.values["text"] > 0) & mask, k)
        return hits


TEXT_ALONE = {"prominence": 0, "location": 0, "history": 0}


@both_scorings
@pytest.mark.parametrize(("n_texts", "n_words"), [(1, 300), (200, 5), (3000, 300)])
def test_text_scores(rng, each_isa, monkeypatch, scoring, n_texts, n_words):
    monkeypatch.setattr(_tokens, "_BATCH", 20_000)
    texts = ["w0 w1", *oracle.random_texts(rng, n_texts - 1, 20, n_words)]
    queries = oracle.random_texts(rng, 40, 5, 600)
    scores = text_scores(texts, queries, scoring)
    for _ in each_isa():
        index = TextIndex(texts, scoring=scoring)
        for k in (1, 10, 100):
            check_hits(index.search(iter(queries), k), scores, scores > 0, k)


@both_scorings
@pytest.mark.parametrize(("n_texts", "n_words"), [(70, 4), (9000, 300)])
def test_signals_rank_exactly(rng, each_isa, scoring, n_texts, n_words):
    for _ in each_isa():
        world = World(rng, n_texts, scoring, n_words)
        world.check(10, {})
        world.check(100, {"location": 50})
        world.check(3, {"text": 0, "history": 0, "location": 0})
        world.check(3, dict.fromkeys(world.values, 0))
        for size in (1e-60, 1, 1e60):
            world.check(5, dict(zip(world.values, size * rng.normal(size=4), strict=True)))


def test_threads_and_batches_change_nothing(rng):
    world = World(rng, 9000, "bm25")
    hits = world.check(10, {}, n_threads=1)

    def alone(row):
        options = {"near": world.near[row], "history": world.history[row], "n_threads": 3}
        return world.index.search(world.queries[row], **options)

    with ThreadPoolExecutor(4) as pool:
        singles = list(pool.map(alone, range(len(world.queries))))
    assert np.array_equal([single.scores for single in singles], hits.scores)
    assert np.array_equal([single.indices for single in singles], hits.indices)


@pytest.mark.parametrize("weights", [{}, TEXT_ALONE])
@pytest.mark.parametrize("share", [0, 0.01, 0.6])
def test_filters(rng, weights, share):
    world = World(rng, 1000, "tfidf")
    mask = rng.random((len(world.queries), 1000)) < share
    for allow in (mask[0], np.flatnonzero(mask[0])):
        world.check(10, weights, allow, mask[0])
    for allow in (mask, sparse.csr_array(mask)):
        world.check(10, weights, allow, mask)


@both_scorings
def test_changes_equal_one_build(rng, scoring):
    world = World(rng, 600, scoring)

    def fields(rows):
        return {"prominence": world.prominence[rows], "locations": world.locations[rows]}

    def search(index):
        return index.search(world.queries, near=world.near, history=world.history)

    index = TextIndex([], scoring=scoring)
    for rows in np.split(np.arange(600), [1, 1, 50, 400]):
        assert index.add([world.texts[i] for i in rows], **fields(rows)).tolist() == rows.tolist()
        index.search("w1")
    assert all(map(np.array_equal, search(index), search(world.index)))

    rest = np.flatnonzero(rng.random(600) < 0.1)
    index.remove(np.setdiff1d(np.arange(600), rest))
    fresh = search(TextIndex([world.texts[i] for i in rest], scoring=scoring, **fields(rest)))
    assert len(index) == len(rest)
    assert np.array_equal(search(index).indices, np.append(rest, -1)[fresh.indices])
    np.testing.assert_allclose(search(index).scores, fresh.scores, rtol=1e-13)
    assert index.add(["new"], prominence=[1]).tolist() == [600]
    assert index.search("new", near=(0, 0)).indices[0] == 600


@both_scorings
def test_a_sliding_window_forgets_its_old_words(scoring):
    texts = [f"all {k % 3} " + " ".join(f"w{k}x{j}" for j in range(50)) for k in range(60)]
    index = TextIndex(texts[:5], scoring=scoring, prominence=range(5))
    for k in range(5, 60):
        index.remove(k - 5)
        assert index.add([texts[k]], prominence=[k]).tolist() == [k]
        query, window = f"all 1 w{k - 2}x7 w{k - 5}x7", range(k - 4, k + 1)
        fresh = TextIndex([texts[j] for j in window], scoring=scoring, prominence=window)
        found, expected = index.search(query, 5), fresh.search(query, 5)
        assert np.array_equal(found.indices, expected.indices + window[0])
        np.testing.assert_allclose(found.scores, expected.scores, rtol=1e-12)
        assert len(index._vocabulary) < 3 * len(fresh._vocabulary)


def test_a_refused_change_leaves_no_trace():
    index = TextIndex(["oak elm", "elm"])
    before = pickle.dumps(index), index.search("oak ash").scores.tolist()
    with pytest.raises(TypeError, match="position 1"):
        index.add(["ash", None])
    with pytest.raises(ValueError, match="all of an index's texts or none"):
        index.add(["ash"], prominence=[1])
    with pytest.raises(ValueError, match="7, which is not in the index"):
        index.remove([0, 7])
    index.add([])
    assert (pickle.dumps(index), index.search("oak ash").scores.tolist()) == before


@both_scorings
def test_saving_and_pickling(rng, tmp_path, scoring):
    world = World(rng, 300, scoring)
    index = world.index
    index.remove(range(0, 300, 2))
    index.weights_["location"] = 3
    index.save(tmp_path / "index")
    expected = index.search(world.queries, near=world.near)
    for copy in (TextIndex.load(tmp_path / "index"), pickle.loads(pickle.dumps(index))):
        found = copy.search(world.queries, near=world.near)
        assert np.array_equal(found.indices, expected.indices)
        np.testing.assert_allclose(found.scores, expected.scores, rtol=1e-13)
        assert copy.add(["w1"], prominence=[0]).tolist() == [300]


def test_a_file_of_the_first_version_still_loads():
    index = TextIndex.load(Path(__file__).parent / "files/text-index-v1.simkern")
    assert index.search("THÉ", 3, near=(48, 2)).indices.tolist() == [2, 0, -1]


@pytest.mark.parametrize(
    ("name", "array"),
    [
        ("columns", np.int32([0, 5, 1])),
        ("columns", np.int32([1, 0, 1])),
        ("columns", np.int32([1, 1, 1])),
        ("columns", np.float32([0, 1, 1])),
        ("offsets", np.int64([0, 2, 9])),
        ("words", np.uint64([4, 4])),
        ("values", np.float32([1, 1, 1])),
        ("ids", np.int64([0, 9])),
        ("locations", np.zeros((1, 2))),
    ],
)
def test_an_inconsistent_file_is_refused(tmp_path, name, array):
    metadata, arrays = TextIndex(["oak elm", "elm"]).__getstate__()
    write_file(tmp_path / "index", "TextIndex", Contents(metadata, arrays | {name: array}))
    with pytest.raises(ValueError, match="not a valid TextIndex file"):
        TextIndex.load(tmp_path / "index")


def test_scripts_without_spaces():
    assert TextIndex(["北京今天下雨", "上海明天晴朗"]).search("下雨", 2).indices.tolist() == [0, -1]


@both_scorings
@pytest.mark.parametrize("texts", [[], ["", ""]])
@pytest.mark.parametrize("signals", [False, True])
def test_empty_corpus(scoring, texts, signals):
    index = TextIndex(texts, scoring=scoring, prominence=np.zeros(len(texts)) if signals else None)
    for copy in (index, pickle.loads(pickle.dumps(index))):
        hits = copy.search("a", 2)
        assert (hits.scores.tolist(), hits.indices.tolist()) == ([0, 0], [-1, -1])
        assert copy.search([]).indices.shape == (0, 10)


def test_prominence_at_the_extremes():
    weights = {"text": 0, "prominence": 1}
    for prominence, expected in [([0, 0, 5], [1, 0, 0]), ([1.7e308] * 4, [0.5] * 3)]:
        index = TextIndex(["a"] * len(prominence), prominence=prominence)
        assert index.search("a", 3, weights=weights).scores.tolist() == expected


@both_scorings
@pytest.mark.parametrize(
    ("useful", "useless"), [("prominence", "location"), ("location", "history")]
)
def test_learning_finds_the_useful_signal(rng, scoring, useful, useless):
    texts = oracle.random_texts(rng, 1500, 30)
    queries = oracle.random_texts(rng, 300, 4)
    prominence, locations = rng.lognormal(size=1500), rng.normal(0, 1, (1500, 2))
    near, history = rng.normal(0, 1, (300, 2)), [oracle.random_texts(rng, 2, 3) for _ in queries]
    text = text_scores(texts, queries, scoring)
    planted = {
        "prominence": prominence / (prominence + np.median(prominence)),
        "location": 1 / (1 + 6371 / 50 * haversine_distances(*map(np.radians, (near, locations)))),
    }[useful]
    truth = 8 * text.std()
    merit = np.where(text > 0, text + truth * (planted + rng.gumbel(0, 0.05, text.shape)), -np.inf)
    relevant = np.argsort(-merit)[:, :5]
    index = TextIndex(texts, scoring=scoring, prominence=prominence, locations=locations)

    def held_out_precision(weights):
        options = {"near": near[150:], "history": history[150:], "weights": weights}
        hits = index.search(queries[150:], 5, **options).indices
        return (hits[:, :, None] == relevant[150:, None]).any(axis=2).mean()

    before = held_out_precision({})
    fitted = index.fit_weights(
        queries[:150], relevant[:150], near=near[:150], history=history[:150]
    )
    assert fitted is index
    assert index.weights_["text"] == 1
    assert index.weights_[useful] == pytest.approx(truth, rel=0.15)
    assert abs(index.weights_[useless]) < 0.1 * (1 if useless == "history" else truth)
    assert held_out_precision({}) > max(before, held_out_precision(TEXT_ALONE))
    assert held_out_precision({}) > 0.95 * held_out_precision(TEXT_ALONE | {useful: truth})


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda _: TextIndex("oak"), "texts is one string"),
        (lambda _: TextIndex([], scoring="dfr"), "scoring"),
        (lambda _: TextIndex(["a"], prominence=[1, 2]), "each of 1 texts"),
        (lambda _: TextIndex(["a", "b"], prominence=[1, np.nan]), "prominence .* row 1"),
        (lambda _: TextIndex(["a"], locations=[[120, 40]]), "locations .* row 0"),
        (lambda _: TextIndex(["a"]).search("a", near=(0, 0)), "no locations"),
        (lambda index: index.search("a", 0), "k must"),
        (lambda index: index.search(["a", None]), "queries .* position 1"),
        (lambda index: index.search("a", near=(0, np.inf)), "near .* row 0"),
        (lambda index: index.search(["a"], near=np.zeros((3, 2))), "near .* shape"),
        (lambda index: index.search(["a"], history=["b"]), "history of query 0 is one string"),
        (lambda index: index.search("a", history=[None]), "history of query 0"),
        (lambda index: index.search(["a"], history=[]), "history .* each of 1"),
        (lambda index: index.search("a", weights={"age": 1}), "'age'"),
        (lambda index: index.search("a", weights={"text": np.nan}), "weights"),
        (lambda index: index.fit_weights(["a"], []), "each of 1"),
        (lambda index: index.fit_weights(["a b"], {0: [1]}), "relevant .* not be a dict"),
        (lambda index: index.fit_weights(["a"], [[5]]), "5, which is not"),
        (lambda index: index.fit_weights(["a"], [[0]]), "no query has both"),
    ],
)
def test_bad_input(call, message):
    with pytest.raises((TypeError, ValueError), match=message):
        call(TextIndex(["a", "b"], locations=np.zeros((2, 2))))
