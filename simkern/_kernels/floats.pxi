# The float32 and float64 families: everything that computes in one floating-point precision.

from cpython.pycapsule cimport PyCapsule_New

from simkern._kernels.simd cimport *
from simkern._kernels.tables cimport *

include "functions.pxi"
include "pack.pxi"
include "values.pxi"
include "steps.pxi"
include "tile.pxi"
include "sums.pxi"
include "lanes.pxi"
include "least.pxi"
include "stretch.pxi"
include "finish.pxi"
include "sift.pxi"
include "overlap.pxi"
include "expanded.pxi"

cdef FloatKernels kernels = FloatKernels(
    dtype=FLOAT32 if sizeof(real) == 4 else FLOAT64,
    itemsize=sizeof(real),
    n_lanes=LANES,
    tile_rows=TILE_ROWS,
    panel_rows=PANEL_ROWS,
    gather=gather,
    gather_columns=gather_columns,
    transpose=transpose,
    recentre=recentre,
    recentre_panel=recentre_panel,
    transform=transform,
    moments=moments,
    flag_nonzero=flag_nonzero,
    survey=survey,
    tile=tile,
    merge=merge,
    overlap_dense=overlap_dense,
    overlap=overlap,
    overlap_expanded=overlap_expanded,
    reduce=reduce,
    reduce_stored=reduce_stored,
    reduce_rows=reduce_rows,
    reduce_lanes=reduce_lanes,
    reduce_stretch=reduce_stretch,
    keep_least=keep_least,
    finish=finish,
    sift=sift,
    bound_rank=bound_rank,
    reach=reach,
)
table = PyCapsule_New(&kernels, NULL, NULL)
