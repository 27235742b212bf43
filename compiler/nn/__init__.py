"""Neural-network functions, with the arguments of Keras's `ops`."""

from tenfold.nn.activations import elu, gelu, leaky_relu, relu, relu6, selu, sigmoid, softplus, swish
from tenfold.nn.convolution import conv, conv_transpose, depthwise_conv
from tenfold.nn.normalization import (
    batch_norm_training,
    batch_normalization,
    cosine_similarity,
    l2_normalize,
    layer_normalization,
    rms_normalization,
    skewness,
)
from tenfold.nn.pooling import average_pool, concat_pool, max_pool, min_pool, sum_pool
from tenfold.nn.resizing import resize
from tenfold.nn.selection import dropout, one_hot, top_k
from tenfold.nn.softmaxes import attention, log_softmax, softmax

__all__ = [
    "attention",
    "average_pool",
    "batch_norm_training",
    "batch_normalization",
    "concat_pool",
    "conv",
    "conv_transpose",
    "cosine_similarity",
    "depthwise_conv",
    "dropout",
    "elu",
    "gelu",
    "l2_normalize",
    "layer_normalization",
    "leaky_relu",
    "log_softmax",
    "max_pool",
    "min_pool",
    "one_hot",
    "relu",
    "relu6",
    "resize",
    "rms_normalization",
    "selu",
    "sigmoid",
    "skewness",
    "softmax",
    "softplus",
    "sum_pool",
    "swish",
    "top_k",
]
