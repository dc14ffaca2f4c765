from simkern._engine.blocks cimport Blocks


cdef enum:
    MOST_TURNED_ROWS = 16  # of Y


cdef Blocks turned_tiles(Blocks blocks)
