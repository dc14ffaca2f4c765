"""The tokenizer: batches of texts in, the hashes of their words or shingles out.

A task is a *piece*: a run of texts so short that every pass over it stays in the cache. Its
worker folds them, finds and hashes their words, and appends the result to buffers of its own. A
second run of the job copies the pieces into arrays.
"""

cimport cython
cimport numpy as cnp
from cpython.list cimport PyList_GET_ITEM
from cpython.object cimport PyObject
from libc.stdint cimport int32_t, int64_t, uint8_t, uint64_t
from libc.stdlib cimport calloc, free
from libc.string cimport memcpy

from simkern._engine.dispatch cimport kernel_table
from simkern._engine.folding cimport (
    Folder, Text, end_in_text, fold_text, folded_bytes, free_folder
)
from simkern._engine.memory cimport Buffer, prefetch_line, reserve
from simkern._engine.set_sorting cimport copy_sorted
from simkern._engine.shingling cimport hash_shingles
from simkern._engine.sorting cimport Sort, numpy_sort
from simkern._engine.tasks cimport OK, OUT_OF_MEMORY, Job, Status, count_workers
from simkern._kernels.text_tables cimport TEXT_PADDING, TextKernels

import reprlib

import numpy as np

cnp.import_array()

cdef extern from "Python.h":
    Py_ssize_t PyUnicode_GET_LENGTH(PyObject* text)
    int PyUnicode_KIND(PyObject* text)
    void* PyUnicode_DATA(PyObject* text)

cdef enum:
    LOOKAHEAD = 24  # texts
    COST_OF_TEXT = 16  # in characters
    PIECE_COST = 1 << 14
    LONGEST_TEXT = 0x7fffffff

cdef uint64_t ALL_COLUMNS = 0x7fffffffffffffffULL


cdef struct Piece:
    Py_ssize_t first_text
    int worker
    Py_ssize_t start  # in the worker's buffers


cdef struct Worker:
    Folder folder
    Buffer edges, words, units  # scratch for one piece
    Buffer hashes, starts, ends
    Py_ssize_t n_hashes
    char padding[128]


cdef class Tokenizer(Job):
    """Reads an iterable of texts once, a batch at a time. Errors call it `name`.

    It gives each text's words, or with `size` its shingles, modulo `n_columns`. Shingles come in
    the order of the text or, if `distinct`, in rising order. Only words have `spans`.
    """

    cdef object source, n_threads
    cdef list listed  # the texts, if they are a list
    cdef str name
    cdef Py_ssize_t n_read, size
    cdef bint of_characters, distinct, spans, copying
    cdef uint64_t n_columns
    cdef const TextKernels* kernels
    cdef Sort sort
    cdef Buffer texts, pieces
    cdef Worker* workers
    cdef int most_workers
    cdef int64_t* offsets
    cdef uint64_t* hashes
    cdef int32_t* starts
    cdef int32_t* ends

    def __init__(
        self, texts, str name, n_threads, *, bint spans=False, Py_ssize_t size=0,
        bint of_characters=False, uint64_t n_columns=ALL_COLUMNS, bint distinct=False,
    ):
        self.source, self.name, self.n_threads, self.spans = iter(texts), name, n_threads, spans
        self.listed = texts if type(texts) is list else None
        self.size, self.of_characters = size, of_characters
        self.n_columns, self.distinct = n_columns, distinct
        self.kernels = <const TextKernels*>kernel_table("text")
        self.sort = numpy_sort(np.dtype(np.uint64))
        self.most_workers = count_workers(n_threads, 1e12)
        self.workers = <Worker*>calloc(self.most_workers, sizeof(Worker))
        if not self.workers:
            raise MemoryError

    def __dealloc__(self):
        cdef Worker* worker
        for k in range(self.most_workers if self.workers else 0):
            worker = &self.workers[k]
            free_folder(&worker.folder)
            free(worker.edges.data)
            free(worker.words.data)
            free(worker.units.data)
            free(worker.hashes.data)
            free(worker.starts.data)
            free(worker.ends.data)
        free(self.workers)
        free(self.texts.data)
        free(self.pieces.data)

    def read(self, Py_ssize_t n_characters):
        """Tokenize about this much more: return (texts, offsets, hashes, starts, ends)."""
        cdef list texts = []
        cdef Py_ssize_t cost = self.take_texts(texts, n_characters), k
        cdef cnp.ndarray offsets = np.zeros(len(texts) + 1, np.int64)
        self.offsets = <int64_t*>cnp.PyArray_DATA(offsets)
        self.n_workers = min(count_workers(self.n_threads, 1.5 * cost), self.most_workers)
        for k in range(self.n_workers):
            self.workers[k].n_hashes, self.workers[k].folder.keeps_origins = 0, self.spans
        self.copying = False
        self.run()

        for k in range(len(texts)):
            self.offsets[k + 1] += self.offsets[k]
        cdef Py_ssize_t n = self.offsets[len(texts)]
        cdef cnp.ndarray hashes = np.empty(n, np.uint64)
        cdef cnp.ndarray starts = np.empty(n * self.spans, np.int32), ends = np.empty_like(starts)
        self.hashes = <uint64_t*>cnp.PyArray_DATA(hashes)
        self.starts = <int32_t*>cnp.PyArray_DATA(starts)
        self.ends = <int32_t*>cnp.PyArray_DATA(ends)
        self.copying = True
        self.run()
        return texts, offsets, hashes, starts, ends

    cdef Py_ssize_t take_texts(self, list texts, Py_ssize_t most_cost) except -1:
        """Fill `texts`, cut them into pieces, and return their cost."""
        cdef Py_ssize_t n = 0, cost = 0, end_of_piece = 0, length
        self.n_tasks = 0
        for text in self.source:
            if self.listed is not None:
                prefetch_item(self.listed, self.n_read + n + LOOKAHEAD)
            if not isinstance(text, str):
                raise TypeError(
                    f"{self.name} must all be strings, but position {self.n_read + n} holds "
                    f"{reprlib.repr(text)}; fill or drop missing values, and decode bytes"
                )
            length = PyUnicode_GET_LENGTH(<PyObject*>text)
            if length > LONGEST_TEXT:
                raise ValueError(
                    f"position {self.n_read + n} of {self.name} holds more than "
                    f"{LONGEST_TEXT:,} characters, the most for one text"
                )
            if not reserve(&self.texts, (n + 1) * sizeof(Text)):
                raise MemoryError
            texts.append(text)
            (<Text*>self.texts.data)[n] = Text(
                PyUnicode_DATA(<PyObject*>text), length, PyUnicode_KIND(<PyObject*>text)
            )
            if cost >= end_of_piece:
                self.start_piece(n)
                self.n_tasks, end_of_piece = self.n_tasks + 1, cost + PIECE_COST
            n, cost = n + 1, cost + length + COST_OF_TEXT
            if cost >= most_cost:
                break
        self.start_piece(n)
        self.n_read += n
        return cost

    cdef int start_piece(self, Py_ssize_t first_text) except -1:
        if not reserve(&self.pieces, (self.n_tasks + 1) * sizeof(Piece)):
            raise MemoryError
        (<Piece*>self.pieces.data)[self.n_tasks].first_text = first_text
        return 0

    cdef Status step(self, int worker, Py_ssize_t task, Py_ssize_t step) noexcept nogil:
        cdef Piece* piece = <Piece*>self.pieces.data + task
        if self.copying:
            copy_piece(self, piece)
            return OK
        piece.worker, piece.start = worker, self.workers[worker].n_hashes
        return OK if tokenize(self, &self.workers[worker], piece) else OUT_OF_MEMORY


cdef inline void prefetch_item(list items, Py_ssize_t position) noexcept:
    """Waiting for the strings' headers is most of the time that one thread spends alone."""
    with cython.critical_section(items):
        if position < len(items):
            prefetch_line(PyList_GET_ITEM(items, position))
            prefetch_line(<char*>PyList_GET_ITEM(items, position) + 32)


cdef bint tokenize(Tokenizer job, Worker* worker, const Piece* piece) noexcept nogil:
    """Append the piece's hashes, and leave each text's number of them in `offsets`."""
    cdef const Text* texts = <const Text*>job.texts.data
    cdef Py_ssize_t first = piece.first_text, last = piece[1].first_text - 1, row, start, end = 0
    cdef int64_t* counts = job.offsets + 1
    cdef Folder* folder = &worker.folder
    folder.n_bytes = 0
    for row in range(first, last + 1):
        prefetch_line(texts[min(row + 2, last)].codes)
        if not fold_text(folder, job.kernels, texts[row]):
            return False
        counts[row] = folder.n_bytes  # for now

    if not reserve(&worker.edges, 8 * (folder.n_bytes + TEXT_PADDING)):
        return False
    cdef int64_t* edges = <int64_t*>worker.edges.data
    cdef Py_ssize_t n_words = job.kernels.find_words(folded_bytes(folder), folder.n_bytes, edges)
    edges[2 * n_words] = folder.n_bytes
    cdef Py_ssize_t most = 1 + (folder.n_bytes + last - first if job.of_characters else n_words)
    if not (
        reserve(&worker.hashes, 8 * (worker.n_hashes + most))
        and reserve(&worker.words, 8 * most) and reserve(&worker.units, 8 * most)
    ):
        return False
    cdef uint64_t* words = <uint64_t*>worker.words.data
    if not job.size:
        words = <uint64_t*>worker.hashes.data + worker.n_hashes
    if not job.of_characters:
        job.kernels.hash_words(folded_bytes(folder), edges, n_words, words)
    if job.spans and not add_spans(worker, edges, n_words):
        return False

    for row in range(first, last + 1):
        start = end
        while edges[2 * end] < counts[row]:
            end += 1
        if job.of_characters:
            counts[row] = spell_out(folded_bytes(folder), edges + 2 * start, end - start, words)
            counts[row] = add_shingles(job, worker, words, counts[row])
        elif job.size:
            counts[row] = add_shingles(job, worker, words + start, end - start)
        else:
            counts[row] = end - start
        worker.n_hashes += counts[row]
    return True


cdef bint add_spans(Worker* worker, const int64_t* edges, Py_ssize_t n) noexcept nogil:
    cdef const int32_t* origins = <const int32_t*>worker.folder.origins.data
    cdef Py_ssize_t at = worker.n_hashes, k
    if not (reserve(&worker.starts, 4 * (at + n)) and reserve(&worker.ends, 4 * (at + n))):
        return False
    for k in range(n):
        (<int32_t*>worker.starts.data)[at + k] = origins[edges[2 * k]]
        (<int32_t*>worker.ends.data)[at + k] = end_in_text(&worker.folder, edges[2 * k + 1])
    return True


cdef Py_ssize_t spell_out(
    const uint8_t* folded, const int64_t* edges, Py_ssize_t n_words, uint64_t* out
) noexcept nogil:
    """Write the code points of words, joined and surrounded by spaces; return how many."""
    cdef Py_ssize_t n = 0, k
    cdef uint8_t byte, previous = 0
    if n_words == 0:
        return 0
    out[0] = c" "
    for k in range(edges[0], edges[2 * n_words - 1] + 1):
        byte = folded[k]
        if byte < 0x80:
            out[n + 1] = byte if byte else c" "
            n += (byte | previous) != 0
        elif byte < 0xc0:
            out[n] = out[n] << 6 | (byte & 0x3f)
        else:
            n += 1
            out[n] = byte & (0x1f if byte < 0xe0 else 0x0f if byte < 0xf0 else 0x07)
        previous = byte
    return n + 1


cdef Py_ssize_t add_shingles(
    Tokenizer job, Worker* worker, const uint64_t* units, Py_ssize_t n
) noexcept nogil:
    cdef uint64_t* out = <uint64_t*>worker.hashes.data + worker.n_hashes
    cdef uint64_t* shingles = <uint64_t*>worker.units.data if job.distinct else out
    cdef uint64_t n_columns = job.n_columns, rest
    cdef Py_ssize_t k
    n = hash_shingles(units, n, job.size, shingles)
    if n_columns == ALL_COLUMNS:  # the same remainder, without a division
        for k in range(n):
            rest = (shingles[k] >> 63) + (shingles[k] & n_columns)
            shingles[k] = (rest + ((rest + 1) >> 63)) & n_columns
    else:
        for k in range(n):
            shingles[k] %= n_columns
    return copy_sorted(<const uint64_t*>shingles, n, out, job.sort) if job.distinct else n


cdef void copy_piece(Tokenizer job, const Piece* piece) noexcept nogil:
    cdef Worker* worker = &job.workers[piece.worker]
    cdef Py_ssize_t at = job.offsets[piece.first_text], n = job.offsets[piece[1].first_text] - at
    memcpy(job.hashes + at, <uint64_t*>worker.hashes.data + piece.start, 8 * n)
    if job.spans and n:
        memcpy(job.starts + at, <int32_t*>worker.starts.data + piece.start, 4 * n)
        memcpy(job.ends + at, <int32_t*>worker.ends.data + piece.start, 4 * n)
