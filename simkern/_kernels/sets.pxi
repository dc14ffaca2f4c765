# The sets family: reading members, MinHash, and the inner loops of the joins. It is integer
# arithmetic throughout, so every instruction set gives the same bits. The plain loops are
# written for the compiler to vectorise.

from cpython.pycapsule cimport PyCapsule_New
from libc.stdint cimport int32_t, int64_t, uint8_t, uint16_t, uint32_t, uint64_t
from libc.string cimport memcpy, memset

from simkern._kernels.hashing cimport mix, mix_round, skip_ahead, splitmix
from simkern._kernels.set_tables cimport *
from simkern._kernels.simd cimport *
from simkern._kernels.tables cimport Span

include "members.pxi"
include "sketch.pxi"
include "compare_sets.pxi"

cdef SetKernels kernels
kernels.within = within
kernels.count_ones = count_ones
kernels.list_ones = list_ones
kernels.sketch = sketch
kernels.fold_bands = fold_bands
kernels.rising = rising
kernels.hash_members = hash_members
kernels.sum_hashes = sum_hashes
kernels.screen = screen
kernels.count_shared = count_shared
table = PyCapsule_New(&kernels, NULL, NULL)
