"""From raw text to duplicates, fuzzy matches and ranked search."""

from simkern.text._shingles import shingles

__all__ = [
    "shingles",
]
