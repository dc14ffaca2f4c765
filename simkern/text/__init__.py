"""From raw text to duplicates, fuzzy matches, ranked search, reused passages and memes."""

from simkern.text._duplicates import find_duplicates
from simkern.text._match import match
from simkern.text._memes import track_memes
from simkern.text._pagerank import pagerank
from simkern.text._reuse import find_reuse
from simkern.text._shingles import shingles
from simkern.text._text_index import TextIndex

__all__ = [
    "TextIndex",
    "find_duplicates",
    "find_reuse",
    "match",
    "pagerank",
    "shingles",
    "track_memes",
]
