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

__all__ = ["argwhere", "compress", "extract", "flatnonzero", "nonzero", "unique"]


@provides(np.nonzero)
def nonzero(a: Any) -> tuple[Tracer, ...]:
    return positions.nonzero(asarray(a))


@provides(np.flatnonzero)
def flatnonzero(a: Any) -> Tracer:
    return positions.flatnonzero(asarray(a))


@provides(np.argwhere)
def argwhere(a: Any) -> Tracer:
    return positions.argwhere(asarray(a))


@provides(np.unique)
def unique(
    ar: Any,
    return_index: Any = False,
    return_inverse: Any = False,
    return_counts: Any = False,
    axis: Any = None,
    *,
    equal_nan: Any = True,
) -> Any:
    from tenfold.numpy.bounded import ordering

    a, wanted = asarray(ar), (return_index, return_inverse, return_counts)
    if positions.varies(a) and (axis is None or (a.ndim == 1 and axis in (0, -1))):
        return ordering.unique(a, *wanted, equal_nan)
    refusal = CompileError("Tenfold cannot compile np.unique along an axis of array data.", MOVE_IT_OUT)
    return on_constants(np.unique, refusal, a, *wanted, axis, equal_nan=equal_nan)


@provides(np.compress)
def compress(condition: Any, a: Any, axis: Any = None, out: Any = None) -> Tracer:
    condition = asarray(condition)
    if condition.ndim != 1:
        raise ValueError("condition must be a 1-d array")
    return take(a, flatnonzero(condition), axis, out)


@implements(np.ndarray.compress)
def _compress_method(a: Tracer, condition: Any, axis: Any = None, out: Any = None) -> Tracer:
    return compress(condition, a, axis, out)


@provides(np.extract)
def extract(condition: Any, arr: Any) -> Tracer:
    return compress(views.reshape(asarray(condition), -1), arr)
