"""Counting by bins."""

import math
import operator
from typing import Any

import numpy as np

from tenfold.dialects.dtypes import INDEX, IS_NUMPY_2_6
from tenfold.dialects.ten import Value
from tenfold.errors import CompileError
from tenfold.frontend import views
from tenfold.frontend.affine import linear
from tenfold.frontend.layout import replaced
from tenfold.frontend.operations.indexing import scatter
from tenfold.frontend.promotion import convert, result_type
from tenfold.frontend.sizes import as_size, size_for
from tenfold.frontend.trace import current_trace
from tenfold.frontend.tracer import Tracer, asarray, finish
from tenfold.numpy.addressing import as_indices
from tenfold.numpy.conventions import (
    builder,
    on_constants,
    provides,
    require_all,
    require_castable,
    span,
)
from tenfold.numpy.ranges import linspace
from tenfold.numpy.sorting import insertion_points
from tenfold.numpy.typing import ArrayLike, Int

__all__ = ["bincount", "histogram", "histogram2d", "histogram_bin_edges", "histogramdd"]


def _tally(bins: Value, weights: Value | None, length: int) -> Value:
    weights = builder().full(bins.shape, 1, INDEX) if weights is None else weights
    zeros = builder().full((length,), 0, weights.dtype)
    return scatter(zeros, weights, bins, combine="add")


@provides(np.bincount)
def bincount(x: ArrayLike, /, weights: ArrayLike | None = None, minlength: Int = 0) -> Tracer:
    items, length = as_indices(x), as_size(minlength)
    if items.ndim != 1:
        raise ValueError(f"x must have 1 dimension, not {items.ndim}")
    if length < 0:
        raise ValueError("'minlength' must not be negative")
    if weights is not None:
        weights = asarray(weights)
        require_castable(weights.dtype, np.dtype(np.float64), "safe")
        if weights.shape != items.shape:
            raise ValueError("The weights and list don't have the same length.")
    require_all(items >= 0, ValueError, "'list' argument must have no negative elements")
    largest = items.max(initial=-1).read().apply("minimum", 2**62)
    needed, sizes = linear(largest + 1).maximum(length), current_trace().data_sizes
    if needed.is_known:
        length = needed.decided()
    elif sizes is not None and type(length) is int and length:
        complaint = f"Tenfold compiled this for the minlength={length} of np.bincount, but it has {{}} bins"
        length = sizes.nearly_fixed(needed, length, complaint)
    else:
        length = size_for(needed)
    has_weights = weights is not None and items.size
    return Tracer.fresh(_tally(items.read(), convert(weights, float) if has_weights else None, length))


def _samples(a: Any, weights: Any) -> Tracer:
    a = asarray(a)
    if weights is not None and asarray(weights).shape != a.shape:
        raise ValueError("weights should have the same shape as a.")
    return views.reshape(asarray(a, np.uint8) if a.dtype == bool else a, -1)


def _even_edges(a: Tracer, count: int, ends: Any, *, follows_samples: bool = True) -> Tracer:
    if count < 1:
        raise ValueError("`bins` must be positive, when an integer")
    if ends is None:
        ends = (a.min(), a.max()) if a.size else (0, 1)
    first, last = (convert(end, result_type(*ends, 1.0)) for end in ends)
    require_all(~(first > last), ValueError, "max must be larger than min in range parameter.")
    require_all(first.apply("isfinite") & last.apply("isfinite"), ValueError, "the range is not finite")
    same = first.equal(last)
    first, last = same.select(first - 0.5, first), same.select(last + 0.5, last)
    if not follows_samples:
        return linspace(finish(first), finish(last), count + 1)
    edges = linspace(finish(first), finish(last), count + 1, dtype=result_type(*ends, a, 1.0))
    message = f"Too many bins for data range. Cannot create {count} finite-sized bins."
    require_all(edges[:-1] < edges[1:], ValueError, message)
    return edges


@provides(np.histogram_bin_edges)
def histogram_bin_edges(
    a: ArrayLike, bins: Any = 10, range: Any = None, weights: ArrayLike | None = None
) -> Tracer:
    if isinstance(bins, str):
        refusal = CompileError(
            f"With bins={bins!r} the number of bins depends on array data.", "Pass a number."
        )
        return on_constants(np.histogram_bin_edges, refusal, a, bins, range, weights)
    samples, edges = _samples(a, weights), asarray(bins)
    if not edges.ndim:
        return _even_edges(samples, as_size(bins), range)
    if edges.ndim != 1:
        raise ValueError("`bins` must be 1d, when an array")
    require_all(~(edges[:-1] > edges[1:]), ValueError, "`bins` must increase monotonically, when an array")
    return edges


def _even_slots(edges: Value, keys: Value) -> Value:
    """How many of the evenly spaced `edges` each key has reached: an estimate that two lookups correct."""
    count = edges.size - 1
    first, last = (span(edges, 0, end, 1).cast(np.float64) for end in (0, count))
    estimate = (keys.cast(np.float64) - first) / (last - first) * count
    guess = estimate.apply("fmax", 0).apply("fmin", count - 1).cast(INDEX)
    return guess + (keys >= edges.gather(guess)).cast(INDEX) + (keys >= edges.gather(guess + 1)).cast(INDEX)


@provides(np.histogram)
def histogram(
    a: ArrayLike,
    bins: ArrayLike = 10,
    range: Any = None,
    density: bool | None = None,
    weights: ArrayLike | None = None,
) -> tuple[Tracer, Tracer]:
    samples, edges = _samples(a, weights), histogram_bin_edges(a, bins, range, weights)
    dtype, count = result_type(samples, edges), edges.size - 1
    keys, table = convert(samples, dtype), convert(edges, dtype)
    # The first and last slots catch what is out of range. The last bin includes its right edge.
    is_even = isinstance(bins, str) or not asarray(bins).ndim
    slots = _even_slots(table, keys) if is_even else insertion_points(table, keys, "right")
    slots = keys.equal(span(table, 0, count, 1)).select(count, slots)
    if weights is None:
        totals = _tally(slots, None, count + 2)
    else:
        amounts = asarray(weights).read().reshape(slots.shape)
        wide = amounts.dtype if amounts.dtype.kind in "biu" else result_type(amounts, np.float64)
        totals = _tally(slots, amounts.cast(wide), count + 2).cast(amounts.dtype)
    counts = Tracer.fresh(span(totals, 0, 1, count))
    if density:
        counts = counts / asarray(edges[1:] - edges[:-1], float) / counts.sum()
    return counts, edges


def _per_axis(name: str, given: Any, count: int) -> list[Any]:
    """An entry for each coordinate, from as many or from a single number."""
    if not (isinstance(given, list | tuple) or np.ndim(given)):
        return [given] * count
    if len(given) != count:
        raise ValueError(f"{name} must have one entry for each of the {count} dimensions of the sample")
    return list(given)


@provides(np.histogramdd)
def histogramdd(
    sample: ArrayLike,
    bins: Any = 10,
    range: Any = None,
    density: bool | None = None,
    weights: ArrayLike | None = None,
) -> tuple[Tracer, list[Tracer]]:
    is_table = isinstance(sample, Tracer | np.ndarray) and sample.ndim == 2
    columns = asarray(sample).T if is_table else np.atleast_2d(asarray(sample))
    count, place, edges = len(columns), builder().constant(0, INDEX), []
    for column, own, ends in zip(
        columns, _per_axis("bins", bins, count), _per_axis("range", range, count), strict=True
    ):
        if asarray(own).ndim:
            edges.append(histogram_bin_edges(column, own))
        else:
            edges.append(_even_edges(asarray(column), operator.index(own), ends, follows_samples=False))
        dtype = result_type(column, edges[-1])
        keys, table = convert(column, dtype), convert(edges[-1], dtype)
        slots = keys.equal(span(table, 0, table.size - 1, 1)).select(
            table.size - 1, insertion_points(table, keys, "right")
        )
        place = place * (table.size + 1) + slots
    # As in `histogram`, the first and last slots along each axis catch what is out of range.
    shape = tuple(each.size + 1 for each in edges)
    if weights is not None and asarray(weights).shape != place.shape:
        raise ValueError("The weights and list don't have the same length.")
    amounts = None if weights is None else asarray(weights).astype(float, casting="safe").read()
    totals = Tracer.fresh(_tally(place, amounts, math.prod(shape)).cast(float).reshape(shape))
    counts = totals[(slice(1, -1),) * count]
    if density:
        total = counts.sum()
        for axis, each in enumerate(edges):
            counts = counts / np.diff(each).reshape(replaced((1,) * count, axis, -1))
        counts = counts / total
    return counts, edges


@provides(np.histogram2d)
def histogram2d(
    x: Any,
    y: Any,
    bins: Any = 10,
    range: Any = None,
    density: bool | None = None,
    weights: ArrayLike | None = None,
) -> tuple[Tracer, Tracer, Tracer]:
    if asarray(x).shape[:1] != asarray(y).shape[:1]:
        raise ValueError("x and y must have the same length.")
    is_shared = (isinstance(bins, list | tuple) or np.ndim(bins)) and len(bins) > 2
    counts, (first, second) = histogramdd(
        [x, y], [bins if IS_NUMPY_2_6 else asarray(bins)] * 2 if is_shared else bins, range, density, weights
    )
    return counts, first, second
