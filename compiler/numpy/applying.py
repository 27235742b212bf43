"""Functions that run the user's own Python over parts of an array. They exist only while tracing."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from tenfold.frontend.capture import call
from tenfold.frontend.registry import Function, implements
from tenfold.frontend.trace import current_trace
from tenfold.frontend.tracer import Tracer, asarray
from tenfold.numpy.conventions import axis_index
from tenfold.numpy.shapes import moveaxis
from tenfold.numpy.typing import ArrayLike, Axis

__all__: list[str] = []


@implements(np.apply_along_axis)
def apply_along_axis(func1d: Function, axis: Axis, arr: ArrayLike, *args: Any, **keywords: Any) -> Any:
    from tenfold.transforms import vmap

    a = asarray(arr)
    axis = axis_index(axis, a.ndim)
    lines = moveaxis(a, axis, -1)
    others = lines.shape[:-1]
    if 0 in others:
        raise ValueError("Cannot apply_along_axis when any iteration dimensions are 0")

    def apply(part: Tracer) -> Any:
        if part.ndim == 1:
            return asarray(call(func1d, part, *args, **keywords))
        # Lines that are known while tracing stay known, so that Python may look at them.
        is_known = current_trace().sources(part.read()) is not None
        return asarray([apply(row) for row in part]) if is_known else vmap(apply)(part)

    results = apply(lines).copy()
    return moveaxis(results, range(len(others), results.ndim), range(axis, axis + results.ndim - len(others)))


@implements(np.piecewise)
def piecewise(x: ArrayLike, condlist: ArrayLike, funclist: Any, *args: Any, **keywords: Any) -> Any:
    x, masks = asarray(x), asarray(condlist, bool)
    masks = masks[None] if masks.ndim == x.ndim else masks
    conditions = [masks[n, ...] for n in range(len(masks))]
    if len(funclist) == len(conditions) + 1:
        conditions.append(~masks.any(0))
    if len(funclist) != len(conditions):
        raise ValueError(
            f"with {len(masks)} conditions, {len(masks)} or {len(masks) + 1} functions are expected"
        )
    result = np.zeros_like(x)
    for condition, piece in zip(conditions, funclist, strict=True):
        result[condition] = call(piece, x[condition], *args, **keywords) if callable(piece) else piece
    return result


@implements(np.ndenumerate)
def ndenumerate(arr: ArrayLike) -> Iterator[tuple[tuple[int, ...], Any]]:
    a = asarray(arr)
    return ((index, a[index]) for index in np.ndindex(a.shape))
