from libc.stdint cimport int32_t, uint32_t

from simkern._engine.basis cimport Basis
from simkern._engine.loader cimport Loader, Row
from simkern._engine.memory cimport Arena
from simkern._engine.metric cimport Metric
from simkern._engine.packer cimport Packer, Packing
from simkern._engine.rows cimport Rows
from simkern._kernels.tables cimport Encoded, FloatKernels, Frame, Grid, IntegerKernels, Span


# A row z, taken in the frame of the codes, and ẑ, its codes times its scale. A *wild* row, one
# whose values are out of range there, has an infinite error.
cdef struct Rounded:
    double scale
    double error  # at least |z - ẑ|; for Manhattan the 1-norm, from where z meets the grid
    double length  # |z|², within the codes' `precision`; for Manhattan, its way there
    double code_length  # |ẑ|², likewise
    double code_sum


# Panels of words, and for each row what its screen needs besides.
cdef class Panels:
    cdef Arena arena
    cdef const FloatKernels* floats
    cdef const IntegerKernels* kernels
    cdef Py_ssize_t n_rows
    cdef Py_ssize_t n_words
    cdef uint32_t* words
    cdef float* terms

    cdef int allocate(self, Py_ssize_t n_rows, Py_ssize_t n_words, Py_ssize_t multiple) except -1
    cdef float* new_column(self, Py_ssize_t n_rows) except NULL


cdef class Codes(Panels):
    cdef Metric metric
    cdef Frame frame
    cdef bint narrow  # whether the frame can be applied in float32
    cdef bint mixed  # whether rows are rotated besides, which changes no length or product
    cdef double typical_length
    cdef double precision
    cdef double blur  # how far that, or normalising, may move a row
    cdef double error_per_scale  # no row that is not wild has a larger error, for its scale
    cdef float* scales
    cdef float* errors
    cdef float* lengths  # for wide rows, else NULL
    # If there are codes of the rows' projections too, `words` holds rows rather than panels.
    cdef Basis basis
    cdef Codes projected


cdef struct EncoderState:
    Packing* packing
    Row loaded
    float* columns
    Encoded encoded
    int32_t* products  # with the basis


cdef class Encoder:
    cdef Codes codes
    cdef Packer packer
    cdef Grid grid
    cdef Loader loader  # to tell a row of zeros from one that underflows float32
    cdef double gain
    cdef const float* origin  # the centre of projections

    cdef EncoderState* new_state(self) except NULL
    cdef void encode(
        self, EncoderState* state, Span rows, uint32_t* words, Rounded* rounded
    ) noexcept nogil
    cdef void project(
        self, EncoderState* state, const uint32_t* whole, Py_ssize_t n, uint32_t* words,
        Rounded* rounded,
    ) noexcept nogil
    cdef Rounded describe(self, const Encoded* encoded, Py_ssize_t i) noexcept nogil


cdef double code_pair_cost(Py_ssize_t n_columns) except -1
cdef double projected_cost(Basis basis) except -1
cdef Encoder make_encoder(Codes codes, Rows rows, bint queries)
