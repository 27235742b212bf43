"""Resampling, one axis at a time. Where each sample falls is worked out while tracing."""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tenfold.dialects.ten import Value
from tenfold.dialects.ten.reductions import accumulator_dtype
from tenfold.frontend.eager import eagerly
from tenfold.frontend.layout import replaced
from tenfold.frontend.registry import interceptable
from tenfold.frontend.scalars import concrete
from tenfold.frontend.tracer import Tracer, asarray
from tenfold.nn.images import is_channels_first
from tenfold.numpy.conventions import axis_tuple, gather_along, require_choice
from tenfold.numpy.typing import ArrayLike, Axes, ShapeLike
from tenfold.prims.geometry import per_axis


@interceptable
@eagerly
def resize(
    images: ArrayLike,
    size: ShapeLike,
    interpolation: str = "bilinear",
    antialias: bool = False,
    *,
    data_format: str | None = None,
    axes: Axes | None = None,
    align_corners: bool = False,
) -> Any:
    """Resample `axes` to `size`, by `nearest` or `linear` interpolation (also `bilinear`, `trilinear`).

    By default those are the last axes other than the channels. Pixels have their centres at the halves,
    unless `align_corners` makes the first and last ones coincide. `antialias` widens the linear filter
    where it shrinks an axis. Linear interpolation of integers gives float64.
    """
    require_choice("interpolation", interpolation, ("nearest", "linear", "bilinear", "trilinear"))
    x, rank = asarray(images).read(), np.size(concrete(size))
    stop = x.ndim - (not is_channels_first(data_format))
    if axes is None and rank > stop:
        raise ValueError(f"images of shape {x.shape} lack {rank} spatial axes; name them with axes")
    axes = range(stop - rank, stop) if axes is None else axis_tuple(axes, x.ndim)
    sizes, dtype = per_axis("size", size, len(axes)), x.dtype
    if any(not x.shape[axis] for axis in axes):
        raise ValueError(f"cannot resize an empty axis of {x.shape}")
    if interpolation != "nearest":
        dtype = dtype if accumulator_dtype(dtype).kind in "fc" else np.dtype(np.float64)
        x = x.cast(accumulator_dtype(dtype))
    # Shrinking first leaves the least for the other axes to do.
    for axis, new in sorted(zip(axes, sizes, strict=True), key=lambda pair: pair[1] / x.shape[pair[0]]):
        if new != x.shape[axis] and interpolation == "nearest":
            x = _nearest(x, axis, new, bool(align_corners))
        elif new != x.shape[axis]:
            x = _linear(x, axis, new, bool(align_corners), bool(antialias))
    return Tracer.fresh(x.cast(dtype))


def _centres(old: int, new: int, align_corners: bool) -> tuple[NDArray[Any], int]:
    """Where the new pixels lie among the old ones' indices: as numerators, and their denominator."""
    if align_corners:
        return np.arange(new) * (old - 1), max(new - 1, 1)
    return (2 * np.arange(new) + 1) * old - new, 2 * new


def _nearest(x: Value, axis: int, new: int, align_corners: bool) -> Value:
    old = x.shape[axis]
    if new % old == 0 and not align_corners:
        # As a broadcast, its derivative is a sum and not a scatter.
        kept = (each + (each > axis) for each in range(x.ndim))
        return x.broadcast(replaced(x.shape, axis, old, new // old), kept).reshape(
            replaced(x.shape, axis, new)
        )
    numerators, denominator = _centres(old, new, align_corners)
    return gather_along(x, x.builder.constant((2 * numerators + denominator) // (2 * denominator)), axis)


def _linear(x: Value, axis: int, new: int, align_corners: bool, antialias: bool) -> Value:
    old = x.shape[axis]
    numerators, denominator = _centres(old, new, align_corners)
    step = (old - 1) / denominator if align_corners else old / new
    radius = max(step, 1) if antialias else 1
    centres = (numerators / denominator)[:, None]
    sources = np.floor(centres - radius).astype(np.int64) + 1 + np.arange(math.ceil(2 * radius))
    weights = np.maximum(1 - abs(sources - centres) / radius, 0) * ((sources >= 0) & (sources < old))
    weights /= weights.sum(axis=1, keepdims=True)

    samples = gather_along(x, x.builder.constant(sources.clip(0, old - 1)), axis)
    shares = x.builder.constant(weights, x.dtype).broadcast(samples.shape, (axis, axis + 1))
    # `scale` keeps an infinite neighbour with no weight out of the result.
    return samples.apply("scale", shares).reduce("add", [axis + 1])
