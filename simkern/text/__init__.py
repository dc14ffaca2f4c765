"""From raw text to duplicates, fuzzy matches and ranked search."""

from simkern.text._duplicates import find_duplicates
from simkern.text._match import match
from simkern.text._pagerank import pagerank
from simkern.text._shingles import shingles

__all__ = [
    "find_duplicates",
    "match",
    "pagerank",
    "shingles",
]
