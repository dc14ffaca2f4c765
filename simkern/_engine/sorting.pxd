# NumPy's vectorised sorts, which need no GIL.

cimport numpy as cnp

ctypedef int (*Sort)(void* numbers, cnp.npy_intp n, void* unused) noexcept nogil


cdef extern from "numpy/arrayobject.h":
    ctypedef struct PyArray_ArrFuncs:
        Sort* sort
    PyArray_ArrFuncs* PyDataType_GetArrFuncs(cnp.dtype dtype)


cdef inline Sort numpy_sort(cnp.dtype dtype) noexcept:
    return PyDataType_GetArrFuncs(dtype).sort[<int>cnp.NPY_QUICKSORT]
