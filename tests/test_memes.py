import subprocess
import sys
from collections import Counter
from datetime import date, datetime, timedelta, timezone

import numpy as np
import pandas as pd
import pytest
from matplotlib import pyplot
from matplotlib.figure import Figure

from simkern.text import track_memes

START = np.datetime64("2024-03-04T00", "us")  # a Monday
HOUR = np.timedelta64(1, "h")
MOON = "we choose to go to the moon in this decade and do the other things"
FEAR = "the only thing we have to fear is fear itself"


def track(phrases, hours=None, sources=None, min_mentions=1, **options):
    hours = np.arange(len(phrases)) if hours is None else np.array(hours)
    texts = [f'She said: "{phrase}," and left.' for phrase in phrases]
    return track_memes(texts, START + hours * HOUR, sources, min_mentions=min_mentions, **options)


def groups(memes):
    """The threads, as sets of texts."""
    mentions = memes.mentions
    return {frozenset(mentions.text[mentions.thread == k].tolist()) for k in set(mentions.thread)}


def sets(*lists):
    return set(map(frozenset, lists))


def rows(table):
    return list(zip(*(column.tolist() for column in table.to_dict().values()), strict=True))


@pytest.fixture
def two_threads():
    return track([MOON] * 5 + [FEAR] * 3, [0, 2, 4, 6, 10, 20, 21, 30], list("ABCABBAB"))


@pytest.mark.parametrize(
    ("text", "quotations"),
    [
        ('He said "a b c", then "d e f."', ["a b c", "d e f"]),
        ('“a b c” and „d e f“ and ”g h i” and “j k l"', ["a b c", "d e f", "g h i", "j k l"]),
        ("Il dit : « a b c » et «d e f». Er sagt »g h i« dazu.", ["a b c", "d e f", "g h i"]),
        ('Dit-il « a b c », puis (« d e f »). And "...g h i".', ["a b c", "d e f", "...g h i"]),
        ("他说「学而时习」和『有朋自远』了", ["学而时习", "有朋自远"]),
        ('他说“人不知也”和"温故知新"了', ["人不知也", "温故知新"]),
        ("She said 'it isn't so bad' and ‘we don’t mind’.", ["it isn't so bad", "we don’t mind"]),
        ("It's the workers' union of the '90s and the bosses' too", []),
        ('😀 "a b\nc d"', ["a b c d"]),
        ('An "unclosed mark goes on. Then "a b c" follows.', ["a b c"]),
        ("An “unclosed mark goes on. Then “a b c” follows.", ["a b c"]),
        ('An "unclosed mark goes on.\n\nA disk of 5" is small.', []),
        ('A 5" disk and a 3" disk, "a b c" and "too short"', ["a b c"]),
        ("“" + "word " * 300 + "end”", []),
        ("Home » World news today » More", []),
        ('""', []),
    ],
)  # fmt: skip
def test_quotation_marks(text, quotations):
    memes = track_memes([text], [START], min_mentions=1)
    assert sorted(memes.mentions.phrase) == sorted(quotations)


@pytest.mark.parametrize(
    ("variant", "is_linked"),
    [
        ("We choose to GO to the moon!", True),
        ("to the moon", True),
        ("we chose to go to the moon", True),
        ("we choose to go the moon", True),
        ("we choose to go up to the moon", True),
        ("we chose to fly to the moon", False),
        ("go to a moon", False),
        (MOON.replace("decade", "year"), True),
        ("yes indeed we choose to go to the moon in this decade he told a crowd at Rice", True),
        ("yes indeed we choose to go to the moon in this he told a crowd at Rice today", False),
    ],
)
def test_links(variant, is_linked):
    assert groups(track([MOON, variant])) == (sets([0, 1]) if is_linked else sets([0], [1]))


def test_links_against_brute_force(rng):
    def edits_from_a_stretch(part, whole):
        costs = [0] * (len(whole) + 1)
        for n, word in enumerate(part, 1):
            before, costs = costs, [n]
            for k, other in enumerate(whole):
                costs.append(min(before[k] + (word != other), before[k + 1] + 1, costs[k] + 1))
        return min(costs)

    outcomes = Counter()
    for _ in range(400):
        whole = [f"w{k}" for k in rng.integers(rng.choice([3, 30]), size=26)]
        start = rng.integers(12)
        part = whole[start : start + rng.integers(3, 23)]
        for _ in range(rng.integers(4)):
            at = rng.integers(len(part) + 1)
            part[at : at + rng.integers(2)] = ["w0"] * rng.integers(2)
        if not part:
            continue
        shares = any(
            part[i : i + 10] == whole[j : j + 10] for i in range(len(part) - 9) for j in range(17)
        )
        is_linked = shares or edits_from_a_stretch(part, whole) <= (len(part) >= 6)
        memes = track([" ".join(whole), " ".join(part)], min_words=1)
        assert len(memes.threads) == 2 - is_linked, (whole, part)
        outcomes[is_linked] += 1
    assert min(outcomes[True], outcomes[False]) > 50


def test_a_shared_excerpt_follows_most_of_its_links_and_merges_nothing():
    pig = "you can put lipstick on a pig but it is still a pig"
    other = "their whole plan for the banks is lipstick on a pig"
    phrases = [pig, "put lipstick on a pig but", other, other, other, "lipstick on a pig"]
    assert groups(track(phrases)) == sets([0, 1, 5], [2, 3, 4])


def test_a_loose_word_does_not_lead_a_short_phrase_astray():
    phrases = ["what I call the basket of deplorables", "are we all a basket of deplorables now"]
    phrases += [
        phrases[0][5:],
        phrases[0][7:],
        "a basket of deplorables",
        *["basket of deplorables"] * 4,
    ]
    assert groups(track(phrases)) == sets([0, 2, 3, 4, 5, 6, 7, 8], [1])


def test_stock_phrases_are_left_out():
    endings = ["prices will fall", "nobody really won", "she was right", "it rained again"]
    phrases = [f"at the end of the day {ending}" for ending in endings]
    assert groups(track([*phrases, *["at the end of the day"] * 9])) == sets([0], [1], [2], [3])


def test_boilerplate_of_one_source_is_left_out():
    phrases = ["all the news that fits"] * 20 + [FEAR] * 9
    assert track(phrases, sources=["A"] * 19 + list("BABCABCABC")).threads.phrase.tolist() == [FEAR]
    assert len(track(phrases, sources=["A"] * 29).threads) == 2
    assert track(phrases).threads.sources.tolist() == [0, 0]


def test_titles_are_left_out_unless_they_are_news():
    phrases = ["Meet the Press"] * 5 + ["Yes We Can"] * 5 + ["read my lips"] * 5
    hours = [0, 500, 1000, 1500, 2000, 1, 2, 3, 4, 5, 0, 500, 1000, 1500, 2000]
    assert sorted(track(phrases, hours).threads.phrase) == ["Yes We Can", "read my lips"]


def test_spellings_with_the_same_bytes_stay_apart():
    phrases = ["aN", b"aN".decode("utf-16-le"), b"aN".decode("utf-16-be")]
    memes = track(phrases * 1500, min_words=1)
    assert memes.threads.phrase.tolist() == phrases
    assert memes.threads.mentions.tolist() == [1500] * 3


def test_a_text_counts_once():
    memes = track_memes([f'"{FEAR}", yes, "fear is fear itself"'], [START], min_mentions=1)
    assert rows(memes.mentions) == [(0, 0, FEAR, START.item(), None)]


@pytest.mark.parametrize("n_threads", [1, 3])
def test_planted_variants_and_lags(rng, n_threads):
    lags = {"wire": -7, "blog": -2, "daily": 0, "radio": 3, "weekly": 40}
    planted = []
    for thread in range(300):
        whole = [f"w{k}" for k in rng.integers(10**5, size=18)]
        variants = [whole, whole[2:9], [*whole[:5], "x", *whole[6:12]], whole[:4] + whole[5:9]]
        variants.append([*whole[6:], "so", "he", "said"])
        for k, (source, lag) in zip(rng.permutation(5), lags.items(), strict=True):
            planted.append((" ".join(variants[k]), 10 * thread + lag, source, thread))
    phrases, hours, sources, threads = zip(*rng.permutation(np.array(planted, object)), strict=True)
    memes = track(phrases, hours, sources, min_mentions=5, n_threads=n_threads)
    assert groups(memes) == sets(*(np.flatnonzero(np.equal(threads, k)) for k in range(300)))
    assert sorted((memes.threads.peak - START) // HOUR) == list(range(0, 3000, 10))
    assert rows(memes.lag_table()) == [(source, lag, 100) for source, lag in lags.items()]


def test_a_giant_thread():
    memes = track([f"{MOON} w{k}" for k in range(50_000)])
    assert memes.threads.mentions.tolist() == [50_000]


def test_tables(two_threads):
    assert rows(two_threads.threads) == [
        (MOON, 5, 3, datetime(2024, 3, 4, 4)),
        (FEAR, 3, 2, datetime(2024, 3, 4, 21)),
    ]
    assert rows(two_threads.mentions)[5] == (1, 5, FEAR, datetime(2024, 3, 4, 20), "B")
    assert pd.DataFrame(two_threads.mentions.to_dict()).shape == (8, 5)
    assert "8 mentions" in repr(two_threads)
    memes = track([MOON, "Go to the MOON", "go to the moon", "go to the moon"], [9, 0, 1, 2])
    assert rows(memes.threads) == [("go to the moon", 4, 0, datetime(2024, 3, 4, 1, 30))]


def test_lag_table(two_threads):
    assert rows(two_threads.lag_table()) == [("A", -2, 2), ("B", -1.5, 2), ("C", 0, 1)]
    assert two_threads.lag_table(min_reported=2).source.tolist() == ["A", "B"]
    assert rows(two_threads.lag_table(top=1)) == [("A", -4, 1), ("B", -2, 1), ("C", 0, 1)]
    phrases = [f"a{k} b{k} c{k}" for k in range(11)]
    assert track([*phrases, phrases[0]], sources=[7] * 11 + [8]).lag_table().source.tolist() == [7]
    with pytest.raises(ValueError, match="needs the sources"):
        track([MOON]).lag_table()


def test_volume(two_threads):
    monday, tuesday = datetime(2024, 3, 4), datetime(2024, 3, 5)
    assert rows(two_threads.volume()) == [(monday, 0, 5), (monday, 1, 2), (tuesday, 1, 1)]
    assert rows(two_threads.volume(step="1W")) == [(monday, 0, 5), (monday, 1, 3)]
    for step in "6h", "360min", timedelta(hours=6), np.timedelta64(6, "h"), pd.Timedelta("6h"):
        assert two_threads.volume(1, step=step).count.tolist() == [3, 2]
    never, month = np.timedelta64("NaT", "s"), np.timedelta64(1, "M")
    for step in "0D", "1M", "soon", timedelta(-1), never, month:
        with pytest.raises(ValueError, match="step must be"):
            two_threads.volume(step=step)


def test_plot(two_threads):
    ax = Figure().subplots()
    assert two_threads.plot(ax=ax) is ax
    labels = [text.get_text() for text in ax.get_legend().get_texts()]
    assert labels == [f"1  {MOON[:51]}…", f"2  {FEAR}"]
    assert [band.get_paths()[0].vertices[:, 1].max() for band in ax.collections] == [5, 7]
    pyplot.switch_backend("agg")
    figure = track(["from $5 to $_{ a day"]).plot().figure
    figure.canvas.draw()
    pyplot.close(figure)


def test_only_plot_needs_matplotlib():
    code = (
        "import sys; sys.modules['matplotlib'] = None; from simkern.text import track_memes; "
        "track_memes([], []).plot()"
    )
    assert (
        "simkern[plot]"
        in subprocess.run([sys.executable, "-c", code], capture_output=True, text=True).stderr
    )


@pytest.mark.parametrize("texts", [[], ["no quotation"], ['"a b c"'], ['"a"']])
def test_no_threads(texts):
    memes = track_memes(texts, [START] * len(texts), ["A"] * len(texts))
    tables = memes.threads, memes.mentions, memes.volume(), memes.lag_table()
    assert list(map(len, tables)) == [0] * 4
    assert not memes.plot(ax=Figure().subplots()).collections


@pytest.mark.parametrize(
    "times",
    [
        ["2024-03-04"],
        ["2024-03-04T02:00:00+02:00"],
        np.array(["2024-03-04T00:00Z"]),
        [date(2024, 3, 4)],
        [datetime(2024, 3, 3, 19, tzinfo=timezone(timedelta(hours=-5)))],
        np.array(["2024-03-04"], "M8[D]"),
        pd.Series(pd.to_datetime(["2024-03-04"])),
        pd.Series(pd.to_datetime(["2024-03-04T01:00+01:00"])),
    ],
)
def test_forms_of_time(times):
    memes = track_memes(iter(['"a b c"']), times, iter("A"), min_mentions=1)
    assert memes.threads.peak.tolist() == [datetime(2024, 3, 4)]


@pytest.mark.parametrize(
    ("arguments", "error", "message"),
    [
        ({"texts": "a text"}, TypeError, "texts is one string"),
        ({"texts": ["a", None]}, TypeError, "position 1 holds None"),
        ({"times": [START]}, ValueError, "times has 1 values for 2 texts"),
        ({"times": "2024"}, TypeError, "times must hold a value for each text"),
        ({"times": [START, "March"]}, ValueError, "position 1 of times holds 'March'"),
        ({"times": [1, 2]}, TypeError, "position 0 holds 1"),
        ({"times": [START, np.datetime64("NaT", "s")]}, ValueError, "no time at position 1"),
        ({"times": [START, pd.NaT]}, ValueError, "no time at position 1"),
        ({"times": np.array([0, "NaT"], "M8[ns]")}, ValueError, "no time at position 1"),
        ({"times": np.array([0, 17 * 10**14], "M8[s]")}, ValueError, "position 1 .* 1 to 9999"),
        ({"times": [START, np.datetime64("-400000")]}, ValueError, "position 1 .* 1 to 9999"),
        ({"times": {START, START + HOUR}}, TypeError, "times .* in their order"),
        ({"sources": {0: "A", 1: "B"}}, TypeError, "sources .* in their order"),
        ({"sources": ["A"]}, ValueError, "sources has 1 values for 2 texts"),
        ({"sources": ["A", None]}, ValueError, "no source at position 1"),
        ({"sources": ["A", np.nan]}, ValueError, "no source at position 1"),
        ({"sources": ["A", pd.NA]}, ValueError, "no source at position 1"),
        ({"sources": [[], []]}, TypeError, "sources must be names or numbers"),
        ({"min_words": 0}, ValueError, "min_words must be at least 1"),
        ({"min_mentions": 1.5}, TypeError, "min_mentions must be an integer"),
    ],
)
def test_bad_input(arguments, error, message):
    with pytest.raises(error, match=message):
        track_memes(**({"texts": ["a", "b"], "times": [START] * 2} | arguments))
