"""The general convolution."""

import operator
from typing import Any

from tenfold.dialects.ten import Value
from tenfold.dialects.ten.views import window_span
from tenfold.dialects.types import Shape
from tenfold.frontend.eager import eagerly
from tenfold.frontend.promotion import convert, result_type
from tenfold.frontend.registry import interceptable
from tenfold.frontend.scalars import concrete
from tenfold.frontend.tracer import Tracer, asarray
from tenfold.numpy.typing import ArrayLike, Int, Padding, ShapeLike
from tenfold.prims.geometry import WindowGeometry, padding_name, per_axis


def promoted(*arrays: ArrayLike) -> list[Value]:
    tracers = list(map(asarray, arrays))
    return [convert(x, result_type(*tracers)) for x in tracers]


def in_groups(x: Value, groups: int) -> Value:
    return x.reshape((*x.shape[:-1], groups, x.shape[-1] // groups))


def ungrouped(x: Value) -> Value:
    return x.reshape((*x.shape[:-2], x.shape[-2] * x.shape[-1]))


def convolved(x: Value, kernel: Value, geometry: WindowGeometry) -> Value:
    """From `[n, *i, g, c]` and `[*k, c, g, f]` to `[n, *o, g, f]`."""
    shape = (x.shape[0], *geometry.counts, *kernel.shape[-2:])
    return x.convolve(kernel, gives="output", shape=shape, **_placement(geometry))


def spread(y: Value, kernel: Value, geometry: WindowGeometry) -> Value:
    """The transpose of `convolved`: from `[n, *o, g, f]` back to `[n, *i, g, c]`."""
    shape = (y.shape[0], *geometry.extents, kernel.shape[-2], kernel.shape[-3])
    return kernel.convolve(y, gives="input", shape=shape, **_placement(geometry))


def _placement(geometry: WindowGeometry) -> dict[str, Shape]:
    return {"strides": geometry.strides, "dilations": geometry.dilations, "pads": geometry.before}


@interceptable
@eagerly
def conv_general(
    lhs: ArrayLike,
    rhs: ArrayLike,
    window_strides: ShapeLike = 1,
    padding: Padding = "valid",
    lhs_dilation: ShapeLike | None = None,
    rhs_dilation: ShapeLike | None = None,
    dimension_numbers: Any = None,
    feature_group_count: Int = 1,
    batch_group_count: Int = 1,
) -> Any:
    """XLA's convolution of the input `lhs` with the kernel `rhs`, with input dilation and groups.

    `dimension_numbers` names the axes of the input, the kernel and the result, as in
    `("NHWC", "HWIO", "NHWC")`, or lists them as `(batch, feature, *spatial)` and, for the kernel,
    `(out, in, *spatial)`. The default is that order. Negative padding crops.
    """
    x, kernel = promoted(lhs, rhs)
    if x.ndim != kernel.ndim or x.ndim < 2:
        raise ValueError(f"lhs {x.shape} and rhs {kernel.shape} must have one rank, of at least 2")
    rank, (of_x, of_kernel, of_result) = x.ndim - 2, _axes(concrete(dimension_numbers), x.ndim)
    x, kernel = (
        x.transpose((of_x[0], *of_x[2:], of_x[1])),
        kernel.transpose((*of_kernel[2:], *of_kernel[1::-1])),
    )
    x = _grouped_input(
        x, kernel.shape, operator.index(feature_group_count), operator.index(batch_group_count)
    )
    kernel = in_groups(kernel, x.shape[-2])

    spacing = per_axis("lhs_dilation", lhs_dilation, rank)
    if padding_name(padding) == "same" and any(step > 1 for step in spacing):
        raise ValueError("with lhs_dilation, give the padding explicitly")
    geometry = WindowGeometry(
        tuple(map(window_span, x.shape[1:-2], spacing)),
        per_axis("the kernel's size", kernel.shape[:-3], rank),
        per_axis("window_strides", window_strides, rank),
        per_axis("rhs_dilation", rhs_dilation, rank),
    ).with_padding(padding)
    if not rank:
        y = x.contract(kernel, over=((2, 0),), batch=((1, 1),)).transpose((1, 0, 2))
    elif max(spacing) > 1:
        y = _with_dilated_input(x, kernel, geometry, spacing)
    else:
        y = convolved(x, kernel, geometry)
    placed = (of_result[0], *of_result[2:], of_result[1])
    return Tracer.fresh(ungrouped(y).transpose(map(placed.index, range(rank + 2))))


def _axes(given: Any, ndim: int) -> list[Shape]:
    """For the input, the kernel and the result: the two named axes, and then the spatial ones."""
    if given is None:
        return [tuple(range(ndim))] * 3
    malformed = ValueError(f"dimension_numbers must give three orders of {ndim} axes, not {given!r}")
    if not isinstance(given, tuple | list) or len(given) != 3:
        raise malformed
    if all(isinstance(letters, str) for letters in given):
        spatial = "".join(letter for letter in given[1] if letter not in "OI")
        orders = [named + spatial for named in ("NC", "OI", "NC")]
        if any(sorted(order) != sorted(letters) for order, letters in zip(orders, given, strict=True)):
            raise malformed
        given = [map(letters.index, order) for order, letters in zip(orders, given, strict=True)]
    axes = [tuple(map(operator.index, each)) for each in given]
    if any(sorted(each) != list(range(ndim)) for each in axes):
        raise malformed
    return axes


def _grouped_input(x: Value, kernel: Shape, feature_groups: int, batch_groups: int) -> Value:
    (batch, *extents, channels), (inputs, outputs) = x.shape, kernel[-2:]
    if min(feature_groups, batch_groups) != 1:
        raise ValueError("feature_group_count and batch_group_count must be positive, and one of them 1")
    if channels != inputs * feature_groups:
        raise ValueError(f"lhs has {channels} features, but rhs takes {feature_groups} groups of {inputs}")
    if outputs % (groups := feature_groups * batch_groups):
        raise ValueError(f"the {outputs} output features do not divide into {groups} groups")
    if batch % batch_groups:
        raise ValueError(f"a batch of {batch} does not divide into {batch_groups} groups")
    if batch_groups == 1:
        return in_groups(x, feature_groups)
    split = x.reshape((batch_groups, batch // batch_groups, *extents, channels))
    return split.transpose((*range(1, x.ndim), 0, x.ndim))


def _with_dilated_input(x: Value, kernel: Value, geometry: WindowGeometry, spacing: Shape) -> Value:
    """That is the transpose of a strided convolution with the mirrored kernel, which skips the holes."""
    rank = len(spacing)
    mirrored = kernel.slice(
        (*(k - 1 for k in geometry.sizes), 0, 0, 0), kernel.shape, (*[-1] * rank, 1, 1, 1)
    )
    pads = tuple((span - 1 - before, 0) for span, before in zip(geometry.spans, geometry.before, strict=True))
    extents = tuple(map(window_span, geometry.counts, geometry.strides))
    forward = geometry._replace(extents=extents, strides=spacing, pads=pads)
    y = spread(x, mirrored.transpose((*range(rank), rank + 2, rank + 1, rank)), forward)
    return y.slice([0] * y.ndim, (y.shape[0], *geometry.counts, *y.shape[-2:]), (1, *geometry.strides, 1, 1))
