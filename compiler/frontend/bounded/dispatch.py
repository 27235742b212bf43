"""Sends a call with an array of run-time size to its rule. Without one, the arrays must settle."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from tenfold import special
from tenfold.frontend.bounded import elementwise, ordering, products, reductions, samples, shapes
from tenfold.frontend.bounded.array import Bounded
from tenfold.frontend.bounded.rules import RULES, UNHANDLED, as_usual, rule
from tenfold.frontend.protocols import Protocols
from tenfold.frontend.registry import Function, interceptors, name_of

__all__ = ["dispatch", "elementwise", "ordering", "products", "reductions", "samples", "shapes"]

rule(
    *(Protocols._operate, np.ndarray.__getitem__, np.ndarray.__setitem__, np.ndarray.__contains__),
    *(np.ufunc.at, np.ufunc.outer, np.outer, isinstance, type, hasattr, getattr, min, max, np.isscalar),
    *(np.array, np.asarray, np.ascontiguousarray, np.asfortranarray, np.copy, np.astype, np.ndarray.copy),
    *(np.reshape, np.ravel, np.ndarray.reshape, np.expand_dims, np.ndarray.mT),
    *(np.transpose, np.ndarray.transpose, np.swapaxes, np.moveaxis, np.rollaxis, np.matrix_transpose),
    *(np.flip, np.flipud, np.fliplr, np.rot90, np.atleast_1d, np.atleast_2d, np.atleast_3d),
    *(np.real, np.imag, np.angle, np.isreal, np.fix, np.isposinf, np.isneginf, np.isclose, np.allclose),
    *(np.ndarray.conj, np.ndarray.clip, np.ndarray.compress, np.ndarray.device),
    *(np.sum, np.prod, np.max, np.min, np.ptp, np.all, np.any, np.count_nonzero, np.cumsum, np.cumprod),
    *(np.mean, np.var, np.std, np.nansum, np.nanprod, np.nanmax, np.nanmin, np.nancumsum, np.nancumprod),
    *(np.nanargmax, np.nanargmin, np.cov, np.corrcoef, np.trapezoid),
    *(np.linalg.norm, np.linalg.vector_norm, np.linalg.matrix_norm, special.softmax, special.log_softmax),
    *(np.nonzero, np.flatnonzero, np.argwhere, np.unique, np.compress, np.extract),
    *(np.unique_all, np.unique_counts, np.unique_inverse, np.unique_values),
    *(np.ix_, np.append, np.hstack, np.vstack, np.dstack),
)(as_usual)


def dispatch(names: Sequence[Any], function: Function, args: tuple[Any, ...], keywords: Any) -> Any:
    """`names` are the objects under which `function` is known, the most familiar first."""
    if entry := next((RULES[id(name)] for name in names if id(name) in RULES), None):
        result = entry[1](function, *args, **keywords)
    elif isinstance(names[0], np.ufunc) and not names[0].signature:
        result = elementwise.call_ufunc(names[0], function, *args, **keywords)
    else:
        result = UNHANDLED
    if result is not UNHANDLED:
        return result
    name = name_of(names[0])
    for x in list(interceptors(args, keywords)):
        if isinstance(x, Bounded):
            x.settle(f"this {name.rpartition('.')[2]}" if name.startswith("tenfold") else name)
    return function(*args, **keywords)
