"""The sweep's contestants for an `Index`.

Where only the rows that are `job.kept` may be found, an answer holds positions among those.
"""

import tempfile
import zlib
from functools import partial

import numpy as np

from bench import search_peers
from bench.harness import OURS, Contestant, Job
from bench.inputs import squares, unit
from bench.search_peers import PRODUCTS
from bench.sweep_peers import among, as_lists, changed, float_dtype
from bench.sweep_rows import as_array
from bench.test_search import peer
from simkern._storage import replacing

N_BATCHES = 10


def _unscored(indices):
    return None, indices


def _floats(rows, job):
    return as_array(rows, False, float_dtype(job))


def _index_peer(name, library, build, search, **options):
    """Y is converted and indexed before the time starts, and X within it."""

    def prepare(library, job):
        return build(library, changed(job, Y=_floats(job.Y, job))), job

    def run(library, built):
        index, job = built
        return search(library, index, _floats(job.X, job), job)

    return Contestant(name, library, run, prepare=prepare, **{"read": _unscored} | options)


def _faiss_search(faiss, index, X, job):
    return index.search(search_peers.faiss_rows(faiss, X, job.metric), job.k)[1]


def _numpy_search(np, index, X, job):
    return search_peers.numpy_query(index, unit(X, job.metric), job.k)


NEAREST = [
    Contestant(
        OURS,
        "simkern",
        lambda lib, search: search(),
        prepare=lambda lib, job: partial(lib.Index(job.Y, job.metric).search, job.X, job.k),
    ),
    _index_peer("faiss", "faiss", search_peers.faiss_index, _faiss_search),
    _index_peer("NumPy", "numpy", search_peers.numpy_index, _numpy_search, takes=among(*PRODUCTS)),
]


def _faiss_radius(faiss, index, X, job):
    threshold = {"euclidean": job.radius**2, "cosine": 1 - job.radius}.get(job.metric, job.radius)
    return index.range_search(search_peers.faiss_rows(faiss, X, job.metric), threshold)


def _numpy_radius(np, index, X, job):
    least = 1 - job.radius if job.metric == "cosine" else (squares(X)[:, None] - job.radius**2) / 2
    return np.nonzero(search_peers.numpy_scores(index, unit(X, job.metric)) >= least), len(X)


def _split_by_row(found):
    (rows, columns), n_rows = found
    return np.split(columns, rows.searchsorted(np.arange(1, n_rows)))


WITHIN = [
    Contestant(
        OURS,
        "simkern",
        lambda lib, search: search(),
        prepare=lambda lib, job: partial(
            lib.Index(job.Y, job.metric).search_radius, job.X, job.radius
        ),
        read=as_lists,
    ),
    _index_peer(
        "faiss",
        "faiss",
        search_peers.faiss_index,
        _faiss_radius,
        read=lambda found: np.split(found[2], found[0][1:-1].astype(int)),
    ),
    _index_peer(
        "NumPy",
        "numpy",
        search_peers.numpy_index,
        _numpy_radius,
        takes=among(*PRODUCTS),
        read=_split_by_row,
    ),
]


def _among_kept(answer):
    (distances, ids), kept = answer
    return distances, np.where(kept[ids], kept.cumsum()[ids] - 1, -1)


def _faiss_selecting(faiss, index, X, job):
    bits = np.packbits(job.kept, bitorder="little")
    selector = faiss.IDSelectorBitmap(bits)
    X, only = search_peers.faiss_rows(faiss, X, job.metric), faiss.SearchParameters(sel=selector)
    return _unscored(index.search(X, job.k, params=only)[1]), job.kept


def _numpy_selecting(np, index, X, job):
    offsets = None if index.offsets is None else index.offsets[job.kept]
    return _numpy_search(np, Job(Y=index.Y[job.kept], offsets=offsets), X, job)


ALLOWING = [
    Contestant(
        OURS,
        "simkern",
        lambda lib, job: (job.index.search(job.X, job.k, allow=job.kept), job.kept),
        prepare=lambda lib, job: changed(job, index=lib.Index(job.Y, job.metric)),
        read=_among_kept,
    ),
    _index_peer("faiss", "faiss", search_peers.faiss_index, _faiss_selecting, read=_among_kept),
    _index_peer(
        "NumPy", "numpy", search_peers.numpy_index, _numpy_selecting, takes=among(*PRODUCTS)
    ),
]


def _whole_lives(our_index, faiss_index, numpy_rows=None):
    """Contestants whose time covers making an index and searching it once."""

    def ours(simkern, job):
        return our_index(simkern, job).search(job.X, job.k), job.kept

    def by_faiss(faiss, job):
        return _faiss_search(faiss, faiss_index(faiss, job), _floats(job.X, job), job)

    def by_numpy(np, job):
        return search_peers.numpy_knn(np, changed(job, X=_floats(job.X, job), Y=numpy_rows(job)))

    return [
        Contestant(OURS, "simkern", ours, read=_among_kept),
        peer("faiss", "faiss", by_faiss),
        *([peer("NumPy", "numpy", by_numpy, among(*PRODUCTS))] if numpy_rows else []),
    ]


def _batches(rows):
    size = -(-len(rows) // N_BATCHES)
    return [rows[start : start + size] for start in range(0, len(rows), size)]


def _faiss_index(faiss, job, rows=None):
    return search_peers.faiss_index(
        faiss, changed(job, Y=_floats(job.Y if rows is None else rows, job))
    )


def _our_additions(simkern, job):
    index = simkern.Index(metric=job.metric)
    for batch in _batches(job.Y):
        index.add(batch)
    return index


def _faiss_additions(faiss, job):
    first, *later = _batches(job.Y)
    index = _faiss_index(faiss, job, first)
    for batch in later:
        index.add(search_peers.faiss_rows(faiss, _floats(batch, job), job.metric))
    return index


def _our_removal(simkern, job):
    index = simkern.Index(job.Y, job.metric)
    index.remove(np.flatnonzero(~job.kept))
    return index


def _faiss_removal(faiss, job):
    index = _faiss_index(faiss, job)
    index.remove_ids(np.flatnonzero(~job.kept))
    return index


def _our_reloading(simkern, job):
    with tempfile.TemporaryDirectory() as folder:
        simkern.Index(job.Y, job.metric).save(f"{folder}/index")
        return simkern.Index.load(f"{folder}/index")


def _checksum(path):
    return zlib.crc32(np.memmap(path, mode="r"))


def _faiss_reloading(faiss, job):
    """With what faiss leaves to its caller: an atomic, durable write, and a checksum."""
    with tempfile.TemporaryDirectory() as folder:
        with replacing(path := f"{folder}/index") as draft:
            faiss.write_index(_faiss_index(faiss, job), str(draft.name))
            written = _checksum(draft.name)
        assert _checksum(path) == written
        return faiss.read_index(path)


ADDING = _whole_lives(
    _our_additions,
    _faiss_additions,
    lambda job: np.concatenate(_batches(job.Y), dtype=float_dtype(job)),
)
REMOVING = _whole_lives(_our_removal, _faiss_removal, lambda job: _floats(job.Y, job)[job.kept])
SAVING = _whole_lives(_our_reloading, _faiss_reloading)
