"""Fuzzers. A trial is a function of a seed: it makes odd input and checks what comes of it.

Input that breaks a rule must be refused with a clear error; any other must get the right answer.
The tests run a few seeds, and `make fuzz` runs fresh ones under the sanitizers.
"""

from tests.fuzz import files, matrices, texts

TRIALS = {
    "index": files.try_index,
    "lsh_index": files.try_lsh_index,
    "text_index": files.try_text_index,
    "matrices": matrices.try_matrix,
    "texts": texts.try_texts,
}
