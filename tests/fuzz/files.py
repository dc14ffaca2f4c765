"""Files with true checksums and false contents. What loads must be an index in working order."""

import gc

import numpy as np
from scipy import sparse

from simkern import Index, LSHIndex
from simkern._storage import read_file
from simkern.text import TextIndex
from tests.forms import DTYPES, METRICS, WEIGHTED, packed, random_rows
from tests.fuzz.damage import EDGES, damaged, pick
from tests.oracle import assert_identical
from tests.test_storage import documented_bytes
from tests.text_oracle import random_texts

JSON_VALUES = [
    *(*EDGES, 2**63, 2**64, 10**400, 0.5, 1e-300, 1 - 1e-16, 1e308, np.nan, np.inf),
    *(None, True, "", "inf", "nan", "1e-9", "bm25", "haversine", *METRICS, *DTYPES),
    *([], [0], [[1]], [2**62, 0], [0] * 70, {}, {"text": 0}, {"history": -1e100}),
]


def try_index(rng, folder):
    name, width = pick(rng, METRICS), pick(rng, [2, 7, 70])
    w = rng.random(width) if name in WEIGHTED and rng.random() < 0.3 else None
    index = Index(w=w, **METRICS[name])
    for n_rows in (pick(rng, [0, 5, 70, 1500]), pick(rng, [0, 9])):
        rows = random_rows(rng, n_rows, width, pick(rng, DTYPES), pick(rng, [0.05, 0.7]))
        rows = rows.astype(np.float32) if rows.dtype == np.float16 else rows  # SciPy has none
        index.add(pick(rng, [np.asarray, sparse.csr_array, packed])(rows), _ids(rng, index, n_rows))

    def use(index):
        space = index._snapshot.space
        queries = sparse.csr_array(random_rows(np.random.default_rng(0), 3, width))
        queries.resize(3, width if space is None else space.n_columns)
        found = index.search(queries, 4)
        assert (found.indices >= 0).sum() == 3 * min(4, len(index))
        assert np.isin(found.indices, [-1, *index.ids]).all()
        assert (found.distances[:, 1:] >= found.distances[:, :-1]).all()
        index.add(queries, ids=np.setdiff1d(np.arange(len(index) + 3), index.ids)[:3])
        index.remove(index.ids[::2])
        return *found, *index.search_radius(queries, 1)

    _try_files(rng, folder, index, use, mmap=rng.random() < 0.5)


def try_lsh_index(rng, folder):
    sets = [set(rng.integers(40, size=rng.integers(12)).tolist()) for _ in range(40)]
    index = LSHIndex(pick(rng, [0.01, 0.5, 1]), recall=pick(rng, [0.9, 1]))
    n_sets = pick(rng, [0, 3, 40])
    matrix = sparse.csr_array(random_rows(rng, n_sets, 40, density=0.2))
    index.add(pick(rng, [sets[:n_sets], sets[:1] * n_sets, matrix]), _ids(rng, index, n_sets))

    def use(index):
        found = index.query(sets)
        assert ((found.similarity > 0) & (found.similarity <= 1)).all()
        index.remove(found.right[:1])
        assert not np.isin(index.query(sets).right, found.right[:1]).any()
        return tuple(found.to_dict().values())

    _try_files(rng, folder, index, use)


def try_text_index(rng, folder):
    n_texts = pick(rng, [0, 3, 200])
    signals = {"prominence": rng.random(n_texts), "locations": rng.uniform(-90, 90, (n_texts, 2))}
    index = TextIndex(
        random_texts(rng, n_texts, 12, 40),
        scoring=pick(rng, ["tfidf", "bm25"]),
        **{name: values for name, values in signals.items() if rng.random() < 0.7},
    )
    queries = random_texts(rng, 4, 5, 40)

    def use(index):
        near = None if index._parts[0].locations is None else (10, 20)
        found = index.search(queries, 3, near=near, history=[queries] * 4)
        assert np.isfinite(found.scores).all()
        removed = found.indices[found.indices >= 0][:2]
        index.remove(removed)
        rest = index.search(queries, 3)
        assert not np.isin(rest.indices, removed).any()
        return *found, *rest

    _try_files(rng, folder, index, use)


def _ids(rng, index, n):
    """Counted, or scattered in a range that no earlier call has used."""
    return pick(rng, [None, 10**6 * len(index) + rng.permutation(3 * n)[:n]])


def _try_files(rng, folder, index, use, **options):
    kind, path, copy = type(index), folder / "damaged", folder / "copy"
    index.save(folder / "whole")
    with read_file(folder / "whole", kind.__name__) as (metadata, arrays):
        pass
    for _ in range(8):
        gc.collect()  # Windows cannot write to a file that is still mapped
        path.write_bytes(_damaged_file(rng, kind.__name__, dict(metadata), dict(arrays)))
        try:
            loaded = kind.load(path, **options)
        except ValueError as error:
            refusal = str(error)
        else:
            loaded.save(copy)
            assert_identical(use(loaded), use(kind.load(copy)))
            del loaded  # or the next write would change its mapping
            continue
        assert f"damaged' is not a valid {kind.__name__} file" in refusal


def _damaged_file(rng, kind, metadata, arrays):
    for name in rng.permutation(list(arrays))[: pick(rng, [0, 1, 1, 1, 2])].tolist():
        if rng.random() < 0.9:
            arrays[name] = damaged(rng, arrays[name])
        else:
            new_name = pick(rng, ["w", "0/bits", "0/offsets", "locations", *arrays])
            arrays[new_name] = arrays.pop(name)
    entries = [{"name": n, "dtype": a.dtype.name, "shape": a.shape} for n, a in arrays.items()]
    header = {"kind": kind, "metadata": metadata, "arrays": entries}
    if rng.random() < 0.4:
        part = pick(rng, [metadata, metadata, metadata, header, pick(rng, entries or [header])])
        key = pick(rng, part)
        del part[key]
        if rng.random() < 0.9:
            part[key] = pick(rng, JSON_VALUES)
    return documented_bytes(header, arrays.values())
