"""Text reuse and meme tracking: against text-matcher, and as multiples of the time of `shingles`.

In the tables where `shingles` is the peer, a ratio of 0.25 means four times its time.
"""

import io
from contextlib import redirect_stdout
from functools import partial
from itertools import combinations

import numpy as np

from bench import data
from bench.harness import OURS, Case, Contestant, races

PASSAGE = " ".join(f"planted{letter}{other}" for letter in "abcde" for other in "abcdef")


def stories(n_copies=1, n_texts=None):
    """Each copy of Reuters spells its words in its own way, so copies share almost nothing."""
    texts, letters = data.texts("reuters")[:n_texts], "abcdefghijklmnopqrstuvwxyz0123456789"
    ciphers = [str.maketrans(letters, letters[k:] + letters[:k]) for k in range(1, n_copies)]
    texts = texts + [text.lower().translate(cipher) for cipher in ciphers for text in texts]
    texts[3], texts[-1] = f"{texts[3]} {PASSAGE}", f"{PASSAGE} {texts[-1]}"
    return {"texts": texts}


def quoting(n_mentions, n_threads, context):
    """Texts that each quote an excerpt of a saying, after `context` characters of a story."""
    rng = np.random.default_rng(0)
    texts = [text.replace('"', " ").replace("'", " ") for text in data.texts("reuters")]
    sayings = rng.choice(np.array(" ".join(texts).split(), object), (n_threads, 25)).tolist()
    threads = (n_threads ** rng.random(n_mentions)).astype(int) - 1  # Zipf's law
    starts = rng.integers(8, size=n_mentions)
    ends = starts + rng.integers(6, 19, n_mentions)
    return {
        "texts": [
            f'{texts[k % len(texts)][:context]} "{" ".join(sayings[thread][start:end])}," he said'
            for k, (thread, start, end) in enumerate(zip(threads, starts, ends, strict=True))
        ],
        "times": np.datetime64("2024-01-01", "s") + rng.integers(10**7, size=n_mentions),
        "sources": [f"source {k}" for k in rng.integers(1000, size=n_mentions)],
        "n_top": np.bincount(threads).max(),
    }


REUSE, MEMES = "find_reuse, beside shingles", "track_memes, beside shingles"
REUSE_CASES = [
    Case(REUSE, "Reuters", stories, 0.1, 0.25, peer="shingles"),
    Case(REUSE, "Reuters × 10", partial(stories, 10), 0.1, 0.25, peer="shingles"),
    Case("find_reuse", "40 stories", partial(stories, 1, 40), 100, peer="text-matcher"),
]
MEME_CASES = [
    Case(MEMES, f"{n:,} mentions", partial(quoting, n, n // 20, 150), 0.05, peer="shingles")
    for n in (100_000, 1_000_000)
]


def reusing_pairs(text, job):
    found = text.find_reuse(job.texts)
    return found.text, found.source


def text_matcher(matcher, job):
    texts = [matcher.Text(text, "", removeStopwords=False) for text in job.texts]
    with redirect_stdout(io.StringIO()):
        pairs = [
            (later, earlier)
            for earlier, later in combinations(range(len(texts)), 2)
            if matcher.Matcher(texts[later], texts[earlier]).numMatches
        ]
    return np.transpose(pairs)


def check_reuse(job, found):
    if found is not None and not np.any((found[0] == len(job.texts) - 1) & (found[1] == 3)):
        return "missed the planted passage"


def check_memes(job, memes):
    if memes is not None and abs(memes.threads.mentions[0] / job.n_top - 1) > 0.01:
        return f"the top thread has {memes.threads.mentions[0]} mentions, not {job.n_top}"


SHINGLES = Contestant(
    "shingles",
    "simkern.text",
    lambda text, job: text.shingles(job.texts),
    takes=lambda case: case.peer == "shingles",
    read=lambda answer: None,
)
REUSE_CONTESTANTS = [
    Contestant(OURS, "simkern.text", reusing_pairs),
    SHINGLES,
    Contestant(
        "text-matcher",
        "text_matcher.matcher",
        text_matcher,
        takes=lambda case: case.peer == "text-matcher",
    ),
]
MEME_CONTESTANTS = [
    Contestant(
        OURS, "simkern.text", lambda text, job: text.track_memes(job.texts, job.times, job.sources)
    ),
    SHINGLES,
]


@races(REUSE_CASES, REUSE_CONTESTANTS)
def test_reuse(race, case, contestant):
    race(case, contestant, check_reuse)


@races(MEME_CASES, MEME_CONTESTANTS)
def test_memes(race, case, contestant):
    race(case, contestant, check_memes)
