"""`find_reuse` and `track_memes` on real data, which SIMKERN_DATA must name."""

import numpy as np
import pytest

from bench import reuse_quality as quality

pytestmark = pytest.mark.skipif(not quality.FOLDER, reason="the real texts need SIMKERN_DATA")


def test_parallels_in_the_bible():
    for pair, (share, is_main_source) in quality.bible_parallels().items():
        assert is_main_source, pair
        # Only the first three verses of Micah 4 are in Isaiah.
        assert share > (0.2 if pair[0] == "Mic 4" else 0.6), pair


def test_plagiarised_answers():
    flagged, _ = quality.flagged_answers()
    assert flagged["non"] == 0
    assert flagged.total() >= 48


@pytest.mark.parametrize(("damage", "rate"), [(quality.edit_words, 0.1), (quality.misread, 0.02)])
def test_planted_passages(damage, rate):
    f1, pieces = quality.reuters_in_news(damage, rate)
    assert f1 >= 0.95
    assert pieces <= 1.2


def test_basket_of_deplorables():
    memes = quality.news_memes()
    rows = ["basket of deplorables" in phrase.lower() for phrase in memes.mentions.phrase]
    (thread,) = set(memes.mentions.thread[rows])
    assert len(set(memes.mentions.phrase[rows])) > 3
    assert np.datetime64("2016-09") <= memes.threads.peak[thread] < np.datetime64("2016-11")
