from simkern._engine.blocks cimport Blocks
from simkern._engine.screen cimport Screen


cdef Screen block_screen(Blocks blocks)
