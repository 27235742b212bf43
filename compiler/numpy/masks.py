"""Functions that select by a mask."""

import numpy as np

from tenfold.frontend import views
from tenfold.frontend.masks import flat_positions, positions
from tenfold.frontend.registry import implements
from tenfold.frontend.tracer import Tracer, asarray
from tenfold.numpy.addressing import take
from tenfold.numpy.conventions import builder, provides
from tenfold.numpy.typing import ArrayLike, Axis, Writable

__all__ = ["argwhere", "compress", "extract", "flatnonzero", "nonzero"]


@provides(np.nonzero)
def nonzero(a: ArrayLike) -> tuple[Tracer, ...]:
    if not (a := asarray(a)).ndim:
        raise ValueError("Calling nonzero on 0d arrays is not allowed. Use np.atleast_1d(scalar).nonzero()")
    return tuple(map(Tracer.fresh, positions(a.read())))


@provides(np.flatnonzero)
def flatnonzero(a: ArrayLike) -> Tracer:
    return Tracer.fresh(flat_positions(asarray(a).read()))


@provides(np.argwhere)
def argwhere(a: ArrayLike) -> Tracer:
    if not (a := asarray(a)).ndim:
        return argwhere(a[None])[:, :0]
    columns = [found.reshape((found.size, 1)) for found in positions(a.read())]
    return Tracer.fresh(builder().concatenate(columns, 1), order="F")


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
