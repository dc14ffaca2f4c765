from simkern._engine.rows cimport Rows


cdef Rows flag_first_copies(Rows rows, Py_ssize_t n_kept)
