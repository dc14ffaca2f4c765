"""Plots the news cycle: ``python examples/news_cycle.py ARTICLES.jsonl.gz PICTURE.png``.

Each line of the file is a JSON object with a "text", a "date" and a "source".
"""

import gzip
import json
import sys

from simkern.text import track_memes

path, picture = sys.argv[1:]
with gzip.open(path, "rt", encoding="utf-8") as lines:
    articles = [json.loads(line) for line in lines]

memes = track_memes(*([row[key] for row in articles] for key in ("text", "date", "source")))
print(memes.threads)
print(memes.lag_table())
memes.plot(step="1W").figure.savefig(picture)
