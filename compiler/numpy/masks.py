"""Functions whose result's size depends on their operand's contents, which must therefore be constant."""

from collections.abc import Callable
from functools import wraps
from typing import Any

import numpy as np

from tenfold.errors import CompileError
from tenfold.frontend import views
from tenfold.frontend.registry import implements
from tenfold.frontend.tracer import Tracer, asarray
from tenfold.numpy.addressing import take
from tenfold.numpy.conventions import on_constants, provides

__all__ = ["argwhere", "compress", "extract", "flatnonzero", "nonzero", "unique"]


def _of_constants(original: Callable[..., Any]) -> Callable[..., Any]:
    @provides(original)
    @wraps(original, assigned=("__name__", "__qualname__"), updated=())
    def function(*args: Any, **keywords: Any) -> Any:
        refusal = CompileError(
            f"The size of np.{original.__name__}'s result depends on array data.",
            "Keep the full size and choose with np.where(mask, x, y) or a reduction's where=mask, "
            "or move this step out of the compiled function.",
        )
        return on_constants(original, refusal, *args, **keywords)

    return function


argwhere = _of_constants(np.argwhere)
flatnonzero = _of_constants(np.flatnonzero)
nonzero = _of_constants(np.nonzero)
unique = _of_constants(np.unique)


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
