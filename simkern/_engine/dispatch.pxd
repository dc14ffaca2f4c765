from simkern._kernels.tables cimport FloatKernels, IntegerKernels


cdef const void* kernel_table(str family) except NULL
cdef const FloatKernels* float_kernels(bint single) except NULL


cdef inline const IntegerKernels* integer_kernels() except NULL:
    return <const IntegerKernels*>kernel_table("integers")


cdef inline int tile_bias(const IntegerKernels* kernels) noexcept nogil:
    """What each code of Y carries in the tile's byte products."""
    return 0 if kernels.run_words else kernels.byte_bias


cdef inline Py_ssize_t count_starts(const IntegerKernels* kernels, Py_ssize_t n) noexcept nogil:
    """The room that `write_starts` needs before a row of n words."""
    return (n + kernels.run_words - 1) // kernels.run_words if kernels.run_words else 0
