"""The directions in which rows vary most. No distance is shorter than its projection on them.

They come from a sample, by one step of subspace iteration. How good they are affects only speed:
the bound rests on the norm of the rounded basis alone, which is computed afterwards.
"""

cimport numpy as cnp
from libc.math cimport sqrt
from libc.stdint cimport uint32_t

from simkern._engine.dispatch cimport count_starts, float_kernels, integer_kernels
from simkern._engine.memory cimport round_up
from simkern._engine.sample cimport sample_rows
from simkern._kernels.tables cimport PRODUCT, FloatKernels, IntegerKernels, Terms

from simkern._engine.matrix import fill_matrix

import numpy as np

cnp.import_array()

cdef enum:
    SAMPLE_ROWS = 1088
    PROBES = 64  # rows of the sample that test the basis instead of shaping it
    SQUARINGS = 9  # after which a Frobenius norm overstates a largest eigenvalue by under 1%

cdef Terms PRODUCTS = Terms(PRODUCT, 1, NULL)


cdef class Basis:
    pass


cdef Py_ssize_t count_directions(Py_ssize_t n_columns) noexcept:
    """A power of two, up to a quarter of the columns; 0 if a projection could save little."""
    return 0 if not 256 <= n_columns <= 4096 else 64 if n_columns < 512 else 128


cdef bint has_few_directions(Sample sample) noexcept:
    """Among rows that fill d dimensions evenly, the mean squared cosine is 1 / d."""
    cdef double total = 0, lengths, product
    cdef Py_ssize_t i, j, n_pairs = 0
    for i in range(sample.n_rows):
        for j in range(max(i - 4, 0), i):
            lengths = sample.squared_radii[i] + sample.squared_radii[j]
            product = 0.5 * (lengths - sample.squared_distance(
                sample.rows + i * sample.stride, sample.rows + j * sample.stride
            ))
            total += min(product / sample.squared_radii[i] * product / sample.squared_radii[j], 1)
            n_pairs += 1
    return total * count_directions(sample.n_columns) > 3 * n_pairs


cdef Basis learn_basis(Metric metric, Rows y, n_threads):
    """None if the sample is too small, or has no spread."""
    cdef Py_ssize_t n_directions = count_directions(metric.n_columns)
    cdef Sample sample = sample_rows(metric, y, SAMPLE_ROWS)
    if sample is None or sample.n_rows < PROBES + n_directions or not sample.typical_radius:
        return None
    rows = centred_rows(sample)
    probes, rows = rows[:PROBES], rows[PROBES:]
    weights = compare("product", rows[:n_directions], rows, n_threads)
    directions = compare("product", weights, rows.T, n_threads).astype(np.float64)
    orthonormalise(directions)
    # Mixing gives every projected column the same spread, which suits rounding to bytes.
    mixer = np.ones((1, 1))
    while len(mixer) < n_directions:
        mixer = np.block([[mixer, mixer], [mixer, -mixer]]) / sqrt(2)
    directions = compare("product", mixer, directions.T, n_threads).astype(np.float32)
    if not directions.any():
        return None

    cdef Basis basis = round_directions(directions, n_threads)
    nearest = compare("squared_difference", probes, rows, n_threads).min(axis=1, keepdims=True)
    probes, rows = [compare("product", part, directions, n_threads) for part in (probes, rows)]
    basis.share_passed = np.mean(
        compare("squared_difference", probes, rows, n_threads) <= 1.1 * nearest
    )
    return basis


cdef cnp.ndarray centred_rows(Sample sample):
    """In float32 and about 1 long, outliers too; dealt out so that any run is spread over Y."""
    cdef cnp.ndarray rows = np.zeros((sample.n_rows, sample.n_columns), np.float32)
    cdef float* row = <float*>cnp.PyArray_DATA(rows)
    cdef Py_ssize_t first, i, k
    cdef double gain
    for first in range(17):
        for i in range(first, sample.n_rows, 17):
            gain = 1 / max(sample.typical_radius, 0.5 * sqrt(sample.squared_radii[i]))
            for k in range(sample.n_columns if 0 < gain < 1e300 else 0):
                row[k] = (sample.rows[i * sample.stride + k] - sample.centre[k]) * gain
            row += sample.n_columns
    return rows


cdef cnp.ndarray compare(str step, cnp.ndarray x, cnp.ndarray y, n_threads):
    """The sums of a step between all rows of two arrays of moderate numbers."""
    cdef Metric metric = Metric("plain", step, "identity", 2, 1, x.shape[1], None)
    cdef cnp.ndarray sums = np.empty((len(x), len(y)), x.dtype)
    fill_matrix(
        metric, Rows.dense(x), Rows.dense(y), sums, symmetric=False, n_threads=n_threads,
        progress=False,
    )
    return sums


cdef void orthonormalise(cnp.ndarray rows) noexcept:
    """By Gram and Schmidt. A row that adds only noise to the earlier ones becomes zero."""
    cdef const FloatKernels* kernels = float_kernels(False)
    cdef Py_ssize_t i, j, k, width = rows.shape[1]
    cdef double* first = <double*>cnp.PyArray_DATA(rows)
    cdef double* row
    cdef double length, factor
    for i in range(rows.shape[0]):
        row = first + i * width
        length = kernels.reduce(&PRODUCTS, row, row, width, False)
        for j in range(i):
            factor = kernels.reduce(&PRODUCTS, row, first + j * width, width, False)
            for k in range(width):
                row[k] -= factor * first[j * width + k]
        factor = kernels.reduce(&PRODUCTS, row, row, width, False)
        factor = 1 / sqrt(factor) if factor > 1e-10 * length + 1e-200 else 0
        for k in range(width):
            row[k] *= factor


cdef Basis round_directions(cnp.ndarray directions, n_threads):
    cdef Basis basis = Basis.__new__(Basis)
    cdef const IntegerKernels* kernels = integer_kernels()
    cdef Py_ssize_t i, width = directions.shape[1], n_words = round_up(width, 4) // 4
    cdef Py_ssize_t n_starts = count_starts(kernels, n_words), stride = n_starts + n_words
    codes = np.zeros((len(directions), 4 * stride), np.int8)[:, 4 * n_starts:]
    codes[:, :width] = np.rint(
        directions * (kernels.largest_signed_byte / np.abs(directions).max())
    )
    sums = codes.sum(axis=1, dtype=np.int32)
    basis.arrays, basis.sums = (codes, sums), <const int32_t*>cnp.PyArray_DATA(sums)
    basis.words = Block(cnp.PyArray_DATA(codes), stride, len(codes), n_words)
    for i in range(len(codes)):
        kernels.write_starts(<uint32_t*>basis.words.values + i * stride, n_words)
    basis.gain = (1 - 1e-6) / spectral_norm(codes.astype(np.float64), n_threads)
    return basis


cdef double spectral_norm(cnp.ndarray rows, n_threads) except -1:
    """An upper bound, rounding aside: no eigenvalue of G exceeds the n-th root of |Gⁿ|."""
    cdef double norm = 1, size
    cdef int squaring
    for squaring in range(1, SQUARINGS + 1):
        rows = compare("product", rows, rows, n_threads)
        size = sqrt(np.square(rows).sum())
        rows /= size
        norm *= size ** (0.5 ** squaring)
    return norm
