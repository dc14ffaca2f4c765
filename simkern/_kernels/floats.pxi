# The float32 and float64 families: everything that computes in one floating-point precision.

from cpython.pycapsule cimport PyCapsule_New

from simkern._kernels.simd cimport *
from simkern._kernels.tables cimport *

include "functions.pxi"
include "pack.pxi"
include "steps.pxi"
include "tile.pxi"
include "sums.pxi"
include "finish.pxi"
include "sift.pxi"
include "overlap.pxi"

cdef FloatKernels kernels = FloatKernels(
    dtype=FLOAT32 if sizeof(real) == 4 else FLOAT64,
    itemsize=sizeof(real),
    n_lanes=LANES,
    tile_rows=TILE_ROWS,
    panel_rows=PANEL_ROWS,
    gather=gather,
    transpose=transpose,
    transform=transform,
    survey=survey,
    tile=tile,
    merge=merge,
    overlap_dense=overlap_dense,
    overlap=overlap,
    reduce=reduce,
    reduce_stored=reduce_stored,
    finish=finish,
    sift=sift,
    reach=reach,
)
table = PyCapsule_New(&kernels, NULL, NULL)
