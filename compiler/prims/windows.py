"""The general window reduction."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from tenfold.dialects.ten import Value
from tenfold.dialects.ten.reductions import REORDERABLE
from tenfold.dialects.ten.views import window_span
from tenfold.frontend.eager import eagerly
from tenfold.frontend.promotion import as_operand, convert
from tenfold.frontend.registry import interceptable
from tenfold.frontend.tracer import Tracer, asarray, finish
from tenfold.numpy.typing import ArrayLike, Padding, ShapeLike
from tenfold.prims.geometry import WindowGeometry, per_axis


@interceptable
@eagerly
def reduce_window(
    operand: ArrayLike,
    init_value: ArrayLike,
    computation: Callable[[Any, Any], Any],
    window_dimensions: ShapeLike,
    window_strides: ShapeLike | None = None,
    padding: Padding = "valid",
    base_dilation: ShapeLike | None = None,
    window_dilation: ShapeLike | None = None,
) -> Any:
    """Reduce each window with `computation`, a ufunc or any associative elementwise function.

    The window has a size along every axis. `init_value` starts each reduction, and fills the padding and the
    holes of `base_dilation`. The result keeps the operand's dtype.
    """
    x = asarray(operand).read()
    start, rank = convert(as_operand(init_value), x.dtype), x.ndim
    if start.ndim:
        raise ValueError(f"init_value must be a scalar, not an array of shape {start.shape}")
    if not callable(computation):
        raise TypeError(f"computation must be a function of two arrays, such as np.add, not {computation!r}")
    spacing = per_axis("base_dilation", base_dilation, rank)
    if (extents := tuple(map(window_span, x.shape, spacing))) != x.shape:
        x = start.broadcast(extents).update(x, [0] * rank, spacing)
    geometry = WindowGeometry(
        extents,
        per_axis("window_dimensions", window_dimensions, rank),
        per_axis("window_strides", window_strides, rank),
        per_axis("window_dilation", window_dilation, rank),
    ).with_padding(padding)
    windows = geometry.windows(x, 0, start) if rank else x
    if isinstance(computation, np.ufunc) and (name := computation.__name__) in REORDERABLE:
        return finish(start.apply(name, windows.reduce(name, range(rank, 2 * rank))))

    def combine(a: Value, b: Value) -> Value:
        combined = asarray(computation(Tracer.fresh(a), Tracer.fresh(b))).read()
        if combined.type != a.type:
            raise TypeError(f"computation must give what it takes, {a.type}, not {combined.type}")
        return combined

    total = _in_pairs(windows.reshape((*geometry.counts, math.prod(geometry.sizes))), combine)
    return finish(combine(start.broadcast(geometry.counts), total.reshape(geometry.counts)))


def _in_pairs(x: Value, combine: Callable[[Value, Value], Value]) -> Value:
    """Reduce the last axis to one element, in order, with a number of calls that grows as its logarithm."""
    *outer, size = x.shape
    if size == 1:
        return x

    def every_other(first: int, count: int) -> Value:
        return x.slice((*[0] * len(outer), first), (*outer, count), (*[1] * len(outer), 2))

    total = _in_pairs(combine(every_other(0, size // 2), every_other(1, size // 2)), combine)
    return combine(total, every_other(size - 1, 1)) if size % 2 else total
