"""Functions whose result's size depends on their operand's contents."""

from typing import Any

import numpy as np

from tenfold.dialects.dtypes import INDEX, kind
from tenfold.dialects.ten import Value
from tenfold.errors import CompileError
from tenfold.frontend import views
from tenfold.frontend.bounded import positions
from tenfold.frontend.bounded.array import Bounded, bounded, parts
from tenfold.frontend.bounded.extents import Mask, filled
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
    a, wanted = asarray(ar), (return_index, return_inverse, return_counts)
    if positions.varies(a) and (axis is None or (a.ndim == 1 and axis in (0, -1))):
        return _unique(a, *wanted, equal_nan)
    refusal = CompileError("Tenfold cannot compile np.unique along an axis of array data.", MOVE_IT_OUT)
    return on_constants(np.unique, refusal, a, *wanted, axis, equal_nan=equal_nan)


def _unique(
    a: Tracer, return_index: bool, return_inverse: bool, return_counts: bool, equal_nan: bool
) -> Tracer | tuple[Tracer, ...]:
    """The first of each run of equal elements, left at its place among the sorted ones."""
    flat = a.flatten() if a.ndim else a[None]
    padded, (extent,) = parts(np.sort(flat))
    ordered, places = padded.read(), extent.places()
    previous = ordered.gather(places - 1)
    differs = ordered.not_equal(previous)
    if equal_nan and kind(a.dtype) in "fc":
        differs &= ~previous.apply("isnan")
    firsts = Mask(filled(differs | places.equal(0), [extent], False))

    results = [bounded(Tracer.fresh(ordered), [firsts])]
    if return_index or return_inverse:
        order = parts(np.argsort(flat))[0].read()
        results += [bounded(Tracer.fresh(order), [firsts])] if return_index else []
    zeros = places.builder.full((extent.size,), 0, INDEX)
    if return_inverse:
        results.append(_shaped_like(a, zeros.scatter(firsts.rank(), order)))
    if return_counts:
        counts = zeros.scatter(extent.inside().cast(INDEX), firsts.rank(), combine="add")
        results.append(bounded(Tracer.fresh(counts.gather(firsts.rank())), [firsts]))
    return tuple(results) if len(results) > 1 else results[0]


def _shaped_like(a: Tracer, ranked: Value) -> Tracer:
    """An array of the shape of `a`, from one value for each of its elements in C order."""
    padded, extents = parts(a)
    if not isinstance(a, Bounded):
        return Tracer.fresh(ranked.reshape(padded.shape))
    ranks = parts(a.flatten())[1][0].rank()
    return bounded(Tracer.fresh(ranked.gather(ranks).reshape(padded.shape)), extents)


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
