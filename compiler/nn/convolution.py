"""Convolutions over any number of spatial axes. As in every network library, the kernel is not mirrored."""

import operator
from typing import Any

from tenfold.dialects.ten import Value
from tenfold.dialects.ten.views import window_span
from tenfold.dialects.types import Shape
from tenfold.frontend.eager import eagerly
from tenfold.frontend.registry import interceptable
from tenfold.nn.images import channels_last, geometry_over, in_format
from tenfold.numpy.typing import ArrayLike, Int, Padding, ShapeLike
from tenfold.prims.convolution import convolved, in_groups, promoted, spread, ungrouped
from tenfold.prims.geometry import WindowGeometry, explicit_pads, padding_name, per_axis


def _operands(inputs: Any, kernel: Any, data_format: str | None) -> tuple[Value, Value, Shape]:
    x, w = promoted(inputs, kernel)
    if w.ndim != x.ndim:
        raise ValueError(f"the inputs {x.shape} and the kernel {w.shape} must have the same number of axes")
    return channels_last(x, data_format), w, per_axis("the kernel's size", w.shape[:-2], w.ndim - 2)


@interceptable
@eagerly
def conv(
    inputs: ArrayLike,
    kernel: ArrayLike,
    strides: ShapeLike = 1,
    padding: Padding = "valid",
    data_format: str | None = None,
    dilation_rate: ShapeLike = 1,
) -> Any:
    """Convolve with a kernel of shape `(*window, in_channels // groups, out_channels)`.

    The number of groups follows from the two shapes.
    """
    x, w, taps = _operands(inputs, kernel, data_format)
    channels, (taken, given) = x.shape[-1], w.shape[-2:]
    groups = max(channels // taken, 1) if taken else 1
    if channels != groups * taken:
        raise ValueError(f"the inputs have {channels} channels, which is no multiple of the kernel's {taken}")
    if given % groups:
        raise ValueError(f"the kernel's {given} output channels do not divide into {groups} groups")
    geometry = geometry_over(x, taps, strides, padding, dilation_rate)
    return in_format(ungrouped(convolved(in_groups(x, groups), in_groups(w, groups), geometry)), data_format)


@interceptable
@eagerly
def depthwise_conv(
    inputs: ArrayLike,
    kernel: ArrayLike,
    strides: ShapeLike = 1,
    padding: Padding = "valid",
    data_format: str | None = None,
    dilation_rate: ShapeLike = 1,
) -> Any:
    """Convolve each channel by itself, with a kernel of shape `(*window, channels, multiplier)`."""
    x, w, taps = _operands(inputs, kernel, data_format)
    if x.shape[-1] != w.shape[-2]:
        raise ValueError(f"the inputs have {x.shape[-1]} channels, but the kernel takes {w.shape[-2]}")
    geometry = geometry_over(x, taps, strides, padding, dilation_rate)
    y = convolved(x.reshape((*x.shape, 1)), w.reshape((*taps, 1, *w.shape[-2:])), geometry)
    return in_format(ungrouped(y), data_format)


@interceptable
@eagerly
def conv_transpose(
    inputs: ArrayLike,
    kernel: ArrayLike,
    strides: ShapeLike = 1,
    padding: Padding = "valid",
    output_padding: ShapeLike | None = None,
    data_format: str | None = None,
    dilation_rate: ShapeLike = 1,
    *,
    groups: Int = 1,
) -> Any:
    """The transpose of `conv`, with a kernel of shape `(*window, out_channels // groups, in_channels)`.

    Explicit `padding` is that of the `conv`, so it crops the result. `output_padding` lengthens the result.
    """
    y, w, taps = _operands(inputs, kernel, data_format)
    rank, groups = len(taps), operator.index(groups)
    if y.shape[-1] != w.shape[-1]:
        raise ValueError(f"the inputs have {y.shape[-1]} channels, but the kernel takes {w.shape[-1]}")
    if groups < 1 or y.shape[-1] % groups:
        raise ValueError(f"the {y.shape[-1]} input channels do not divide into {groups} groups")
    strides, dilations = per_axis("strides", strides, rank), per_axis("dilation_rate", dilation_rate, rank)
    spans = tuple(map(window_span, taps, dilations))
    extras = [None] * rank if output_padding is None else per_axis("output_padding", output_padding, rank, 0)
    if name := padding_name(padding):
        pads = tuple(map(_named_pads, [name] * rank, spans, strides, extras))
    else:
        pads = tuple(
            (a, b - (n or 0)) for (a, b), n in zip(explicit_pads(padding, rank), extras, strict=True)
        )
    axes = zip(y.shape[1:-1], strides, spans, pads, strict=True)
    extents = tuple(
        (count - 1) * stride + span - sum(pad) if count else 0 for count, stride, span, pad in axes
    )
    if y.size and min(extents) < 1:
        raise ValueError(f"the padding leaves nothing of the result, whose size would be {extents}")
    x = spread(
        in_groups(y, groups), in_groups(w, groups), WindowGeometry(extents, taps, strides, dilations, pads)
    )
    return in_format(ungrouped(x), data_format)


def _named_pads(name: str, span: int, stride: int, extra: int | None) -> tuple[int, int]:
    """What Keras crops from each end of a transposed convolution."""
    if name == "valid":
        return 0, min(span - stride, 0) if extra is None else -extra
    total = span - (stride if extra is None else span % 2 + extra)
    before = max(total // 2, 0)
    return before, total - before
