cimport numpy as cnp


cdef tuple mirrored(cnp.ndarray distances, cnp.ndarray positions, cnp.ndarray offsets, n_threads)
