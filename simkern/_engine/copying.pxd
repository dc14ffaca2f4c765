from simkern._engine.rows cimport Rows


cdef Rows as_floats(Rows rows)
