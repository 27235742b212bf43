"""Activations, convolutions, normalisation, losses and attention."""

from typing import Any

from keras.src.backend import config
from keras.src.backend.common import dtypes, standardize_data_format

import tenfold.numpy as tnp
from keras_tenfold.src.ops import adapting
from keras_tenfold.src.ops.adapting import Op, computing, floating
from keras_tenfold.src.tensors import convert_to_tensor
from tenfold import nn


def _on_floats(function: Op, count: int = 1) -> Op:
    return computing(function, count, floating)


def _optional(x: Any) -> Any:
    return None if x is None else convert_to_tensor(x)


# Activations

relu, relu6 = computing(nn.relu), computing(nn.relu6)
elu, leaky_relu, selu = map(_on_floats, (nn.elu, nn.leaky_relu, nn.selu))
sigmoid, silu, softplus, tanh = map(_on_floats, (nn.sigmoid, nn.swish, nn.softplus, tnp.tanh))
softmax, log_softmax = map(_on_floats, (nn.softmax, nn.log_softmax))
gelu = _on_floats(lambda x, approximate=True: nn.gelu(x, approximate))
celu = _on_floats(lambda x, alpha=1.0: tnp.where(x > 0, x, alpha * tnp.expm1(tnp.where(x > 0, 0, x) / alpha)))
hard_shrink = _on_floats(lambda x, threshold=0.5: tnp.where(abs(x) <= threshold, 0, x))
hard_sigmoid = _on_floats(lambda x: nn.relu6(x + 3) / 6)
hard_silu = _on_floats(lambda x: x * nn.relu6(x + 3) / 6)
hard_tanh = _on_floats(lambda x: tnp.clip(x, -1, 1))
log_sigmoid = _on_floats(lambda x: -nn.softplus(-x))
soft_shrink = _on_floats(lambda x, threshold=0.5: x - tnp.clip(x, -threshold, threshold))
softsign = _on_floats(lambda x: x / (1 + abs(x)))
sparse_plus = _on_floats(lambda x: tnp.where(x >= 1, x, tnp.square(nn.relu(x + 1)) / 4))
sparse_sigmoid = _on_floats(lambda x: tnp.clip((x + 1) / 2, 0, 1))
tanh_shrink = _on_floats(lambda x: x - tnp.tanh(x))
threshold = _on_floats(lambda x, threshold, default_value: tnp.where(x > threshold, x, default_value))


@_on_floats
def glu(x: Any, axis: int = -1) -> Any:
    value, gate = tnp.split(x, 2, axis)
    return value * nn.sigmoid(gate)


# Convolution and pooling


def _pooling(function: Op, rule: adapting.Rule) -> Op:
    def pool(
        inputs: Any, pool_size: Any, strides: Any = None, padding: str = "valid", data_format: Any = None
    ) -> Any:
        return computing(function, 1, rule)(
            inputs, pool_size, strides, padding, standardize_data_format(data_format)
        )

    return pool


def _convolving(function: Op) -> Op:
    def convolve(
        inputs: Any,
        kernel: Any,
        strides: Any = 1,
        padding: str = "valid",
        data_format: Any = None,
        dilation_rate: Any = 1,
    ) -> Any:
        layout = standardize_data_format(data_format)
        return computing(function, 2)(inputs, kernel, strides, padding, layout, dilation_rate)

    return convolve


max_pool, average_pool = _pooling(nn.max_pool, adapting.same), _pooling(nn.average_pool, floating)
conv, depthwise_conv = _convolving(nn.conv), _convolving(nn.depthwise_conv)


def separable_conv(
    inputs: Any,
    depthwise_kernel: Any,
    pointwise_kernel: Any,
    strides: Any = 1,
    padding: str = "valid",
    data_format: Any = None,
    dilation_rate: Any = 1,
) -> Any:
    filtered = depthwise_conv(inputs, depthwise_kernel, strides, padding, data_format, dilation_rate)
    return conv(filtered, pointwise_kernel, data_format=data_format)


def conv_transpose(
    inputs: Any,
    kernel: Any,
    strides: Any = 1,
    padding: str = "valid",
    output_padding: Any = None,
    data_format: Any = None,
    dilation_rate: Any = 1,
) -> Any:
    layout = standardize_data_format(data_format)
    return computing(nn.conv_transpose, 2)(
        inputs, kernel, strides, padding, output_padding, layout, dilation_rate
    )


# Normalisation


def moments(x: Any, axes: Any, keepdims: bool = False, synchronized: bool = False) -> Any:
    """On one device, `synchronized` changes nothing."""
    return _on_floats(lambda x, **how: (tnp.mean(x, **how), tnp.var(x, **how)))(
        x, axis=axes, keepdims=keepdims
    )


def batch_normalization(
    x: Any, mean: Any, variance: Any, axis: int, offset: Any = None, scale: Any = None, epsilon: float = 1e-3
) -> Any:
    mean, variance, offset, scale = map(_optional, (mean, variance, offset, scale))
    return _on_floats(nn.batch_normalization)(x, mean, variance, axis, offset, scale, epsilon)


# Classes and losses


def one_hot(x: Any, num_classes: int, axis: int = -1, dtype: Any = None, sparse: bool = False) -> Any:
    classes = convert_to_tensor(x, sparse=sparse)
    if classes.dtype.kind not in "iu":
        classes = classes.astype("int32")
    return nn.one_hot(classes, num_classes, axis, dtypes.standardize_dtype(dtype))


def multi_hot(x: Any, num_classes: int, axis: int = -1, dtype: Any = None, sparse: bool = False) -> Any:
    rows = one_hot(x, num_classes, axis, dtype, sparse)
    return tnp.max(rows, axis=1 if rows.ndim > 2 else 0)


def _require_same_shape(target: tuple[int, ...], output: tuple[int, ...]) -> None:
    if target != output:
        raise ValueError(f"`target` must have the shape {output} to go with `output`, but it has {target}.")


def _clipped(probabilities: Any) -> Any:
    return tnp.clip(probabilities, config.epsilon(), 1 - config.epsilon())


def _log_probabilities(output: Any, from_logits: bool, axis: int) -> Any:
    if not output.ndim:
        raise ValueError("`output` must have at least one axis.")
    if from_logits:
        return nn.log_softmax(output, axis)
    return tnp.log(_clipped(output / tnp.sum(output, axis, keepdims=True)))


def categorical_crossentropy(target: Any, output: Any, from_logits: bool = False, axis: int = -1) -> Any:
    def entropy(target: Any, output: Any) -> Any:
        _require_same_shape(target.shape, output.shape)
        return -tnp.sum(target * _log_probabilities(output, from_logits, axis), axis)

    return _on_floats(entropy, 2)(target, output)


def sparse_categorical_crossentropy(
    target: Any, output: Any, from_logits: bool = False, axis: int = -1
) -> Any:
    def entropy(output: Any, classes: Any) -> Any:
        logarithms = tnp.moveaxis(_log_probabilities(output, from_logits, axis), axis, -1)
        if classes.ndim == output.ndim and classes.shape[axis] == 1:
            classes = tnp.squeeze(classes, axis)
        _require_same_shape(classes.shape, logarithms.shape[:-1])
        return -tnp.sum(tnp.where(one_hot(classes, logarithms.shape[-1], dtype="bool"), logarithms, 0), -1)

    return _on_floats(entropy)(output, convert_to_tensor(target))


def binary_crossentropy(target: Any, output: Any, from_logits: bool = False) -> Any:
    def entropy(output: Any, target: Any) -> Any:
        target = target.astype(output.dtype)
        _require_same_shape(target.shape, output.shape)
        if from_logits:
            return target * nn.softplus(-output) + (1 - target) * nn.softplus(output)
        return -target * tnp.log(_clipped(output)) - (1 - target) * tnp.log(1 - _clipped(output))

    return _on_floats(entropy)(output, convert_to_tensor(target))


def psnr(x1: Any, x2: Any, max_val: float) -> Any:
    def ratio(x1: Any, x2: Any) -> Any:
        if x1.shape != x2.shape:
            raise ValueError(f"The two signals must have one shape, not {x1.shape} and {x2.shape}.")
        return 10 * tnp.log10(max_val**2 / tnp.mean(tnp.square(x1 - x2)))

    return _on_floats(ratio, 2)(x1, x2)


def dot_product_attention(
    query: Any, key: Any, value: Any, bias: Any = None, mask: Any = None, **options: Any
) -> Any:
    if options.get("flash_attention"):
        raise adapting.refusal("`keras.ops.dot_product_attention` with `flash_attention=True`")
    mask = None if mask is None else convert_to_tensor(mask, "bool")
    return _on_floats(nn.attention, 3)(query, key, value, _optional(bias), mask, **options)


_MISSING = """adaptive_average_pool adaptive_max_pool ctc_decode ctc_loss depth_to_space fold space_to_depth
sparsemax unfold"""
globals().update(adapting.unsupported("keras.ops", _MISSING))
