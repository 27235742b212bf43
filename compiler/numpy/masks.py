"""Functions whose result's size depends on their operand's contents."""

from typing import Any

import numpy as np

from tenfold.errors import CompileError
from tenfold.frontend import views
from tenfold.frontend.bounded import positions
from tenfold.frontend.registry import implements
from tenfold.frontend.tracer import Tracer, asarray
from tenfold.numpy.addressing import take
from tenfold.numpy.conventions import MOVE_IT_OUT, on_constants, provides
from tenfold.numpy.typing import ArrayLike, Axis, Writable

__all__ = ["argwhere", "compress", "extract", "flatnonzero", "nonzero", "unique"]


@provides(np.nonzero)
def nonzero(a: ArrayLike) -> tuple[Tracer, ...]:
    return positions.nonzero(asarray(a))


@provides(np.flatnonzero)
def flatnonzero(a: ArrayLike) -> Tracer:
    return positions.flatnonzero(asarray(a))


@provides(np.argwhere)
def argwhere(a: ArrayLike) -> Tracer:
    return positions.argwhere(asarray(a))


@provides(np.unique)
def unique(
    ar: ArrayLike,
    return_index: bool = False,
    return_inverse: bool = False,
    return_counts: bool = False,
    axis: Axis | None = None,
    *,
    equal_nan: bool = True,
) -> Any:
    from tenfold.numpy.bounded import ordering

    a, wanted = asarray(ar), (return_index, return_inverse, return_counts)
    if positions.varies(a) and (axis is None or (a.ndim == 1 and axis in (0, -1))):
        return ordering.unique(a, *wanted, equal_nan)
    refusal = CompileError("Tenfold cannot compile np.unique along an axis of array data.", MOVE_IT_OUT)
    return on_constants(np.unique, refusal, a, *wanted, axis, equal_nan=equal_nan)


@provides(np.compress)
def compress(
    condition: ArrayLike, a: ArrayLike, axis: Axis | None = None, out: Writable | None = None
) -> Tracer:
    condition = asarray(condition)
    if condition.ndim != 1:
        raise ValueError("condition must be a 1-d array")
    return take(a, flatnonzero(condition), axis, out)


@implements(np.ndarray.compress)
def _compress_method(
    a: Tracer, condition: ArrayLike, axis: Axis | None = None, out: Writable | None = None
) -> Tracer:
    return compress(condition, a, axis, out)


@provides(np.extract)
def extract(condition: ArrayLike, arr: ArrayLike) -> Tracer:
    return compress(views.reshape(asarray(condition), -1), arr)
