from simkern._engine.loader cimport Loader, Row
from simkern._engine.memory cimport Arena
from simkern._engine.rows cimport Rows
from simkern._kernels.tables cimport *


cdef enum:
    STAGE_ROWS = 16  # rows on their way into a panel
    MOST_SUMMED_COLUMNS = 1 << 18  # whose squares need no compensation when summed in segments


# What one worker holds of a packer's rows.
cdef struct Packing:
    Span rows
    void* storage
    Affine* affines
    double* lengths  # squared, of the converted rows; NULL unless they are centred
    Py_ssize_t n_measured  # columns; rows that are centred are converted all together
    double* wide_rows
    Row loaded


cdef class Packer:
    cdef Rows rows
    cdef const FloatKernels* lanes
    cdef const FloatKernels* wide
    cdef const IntegerKernels* integers  # for fixed point, else NULL
    cdef int side
    cdef Loader loader
    cdef Frame frame
    cdef char* centre  # in the precision of the lanes, if rows are centred in that
    cdef bint at_origin
    cdef Arena arena
    cdef bint transforms
    cdef bint in_place
    cdef Py_ssize_t depth
    cdef Py_ssize_t stride
    cdef Py_ssize_t n_widened  # rows at a time

    cdef void normalise(self, Loader loader) noexcept
    cdef void reframe(self, Frame frame) noexcept
    cdef int recentre(self, const double* centre) except -1
    cdef int fix_point(self, double gain, int side) except -1
    cdef bint copies_nothing(self) noexcept
    cdef Packing* new_packing(self, Py_ssize_t n_taken, Py_ssize_t n_converted) except NULL
    cdef bint take(self, Packing* packing, Span rows) noexcept nogil
    cdef Block convert(self, Packing* packing, Span rows, Span columns) noexcept nogil
    cdef void fill_panels(self, Packing* packing, Span columns, void* panels) noexcept nogil


cdef Packer make_packer(Rows rows, const FloatKernels* lanes, Py_ssize_t most_columns)
