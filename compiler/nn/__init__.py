"""Neural-network functions, with the arguments of Keras's `ops`."""

from tenfold.nn.convolution import conv, conv_transpose, depthwise_conv
from tenfold.nn.pooling import average_pool, concat_pool, max_pool, min_pool, sum_pool
from tenfold.nn.resizing import resize

__all__ = [
    "average_pool",
    "concat_pool",
    "conv",
    "conv_transpose",
    "depthwise_conv",
    "max_pool",
    "min_pool",
    "resize",
    "sum_pool",
]
