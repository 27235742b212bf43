"""NumPy's numeric ufuncs, under all their names, as functions that also work outside a trace."""

from functools import cache
from typing import Any

import numpy as np

from tenfold.frontend.eager import eagerly
from tenfold.frontend.registry import Function, resolve


def _traced(original: Function, path: str) -> Function:
    # Resolved on each call, since the registry imports this module while it resolves.
    def function(*args: Any, **keywords: Any) -> Any:
        return resolve(original)(*args, **keywords)

    # Where `pickle` finds it.
    function.__module__, function.__qualname__, function.__name__ = "tenfold.numpy", path, original.__name__
    function.__wrapped__ = original  # type: ignore[attr-defined]  # For its signature.
    return eagerly(function, original)


@cache
def _with_methods(ufunc: np.ufunc) -> Function:
    function = _traced(ufunc, ufunc.__name__)
    for method in ("reduce", "accumulate", "reduceat", "outer", "at"):
        setattr(function, method, _traced(getattr(ufunc, method), f"{ufunc.__name__}.{method}"))
    return function


UFUNCS = {
    name: _with_methods(found)
    for name, found in vars(np).items()
    if isinstance(found, np.ufunc) and found is not np.isnat
}
