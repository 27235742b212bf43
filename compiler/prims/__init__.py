"""Low-level array operations that NumPy lacks, with XLA's meanings."""

from tenfold.prims.convolution import conv_general
from tenfold.prims.windows import reduce_window

__all__ = ["conv_general", "reduce_window"]
