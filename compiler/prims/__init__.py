"""Low-level array operations that NumPy lacks, with XLA's meanings."""

from tenfold.prims.arrays import dot_general, iota, pad, shift
from tenfold.prims.convolution import conv_general
from tenfold.prims.elementwise import (
    bitcast,
    complex,
    count_leading_zeros,
    rsqrt,
    shift_right_logical,
    total_order_compare,
)
from tenfold.prims.slicing import (
    dynamic_slice,
    dynamic_update_slice,
    gather_slices,
    scatter_add,
    scatter_max,
    scatter_min,
)
from tenfold.prims.windows import reduce_window

__all__ = [
    "bitcast",
    "complex",
    "conv_general",
    "count_leading_zeros",
    "dot_general",
    "dynamic_slice",
    "dynamic_update_slice",
    "gather_slices",
    "iota",
    "pad",
    "reduce_window",
    "rsqrt",
    "scatter_add",
    "scatter_max",
    "scatter_min",
    "shift",
    "shift_right_logical",
    "total_order_compare",
]
