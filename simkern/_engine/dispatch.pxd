from simkern._kernels.tables cimport FloatKernels, IntegerKernels


cdef const void* kernel_table(str family) except NULL
cdef const FloatKernels* float_kernels(bint single) except NULL


cdef inline const IntegerKernels* integer_kernels() except NULL:
    return <const IntegerKernels*>kernel_table("integers")
