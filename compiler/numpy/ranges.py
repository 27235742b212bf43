"""Evenly spaced values and grids. They are arithmetic on `iota`, rounded exactly as NumPy rounds."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from tenfold.dialects.affine.sizes import Size, is_exactly, is_from_data, is_symbolic, possibly
from tenfold.dialects.dtypes import INDEX, kind
from tenfold.dialects.ten import Value
from tenfold.dialects.ten.reductions import accumulator_dtype
from tenfold.frontend import views
from tenfold.frontend.affine import Linear, linear
from tenfold.frontend.layout import replaced
from tenfold.frontend.promotion import as_operand, convert, convert_element, python_type_of, result_type
from tenfold.frontend.registry import resolve, unsupported
from tenfold.frontend.sizes import as_size, form_of_integer, size_for, with_sizes
from tenfold.frontend.trace import current_trace
from tenfold.frontend.tracer import Tracer, asarray, finish, supported_dtype
from tenfold.numpy.conventions import (
    builder,
    join,
    on_constants,
    positions,
    provides,
    require_all,
    require_choice,
    require_plain_array,
)
from tenfold.numpy.creation import array, new_shape
from tenfold.numpy.masks import flatnonzero
from tenfold.numpy.shapes import broadcast_arrays, expand_dims, moveaxis
from tenfold.numpy.typing import ArrayLike, Axis, DTypeLike, Int, ShapeLike
from tenfold.numpy.versions import is_at_least

__all__ = [
    "arange", "fromfunction", "geomspace", "indices", "ix_", "linspace", "logspace", "meshgrid", "mgrid",
    "ogrid",
]  # fmt: skip


def _is_small_integer(x: Any) -> bool:
    return result_type(INDEX, x) == INDEX and not (type(x) is int and abs(x) >= 2**61)


def _is_a_size(number: Linear) -> bool:
    sizes = current_trace().data_sizes
    return sizes is not None and is_from_data(sizes.expressed(number))


def _length(start: Any, stop: Any, step: Any) -> int:
    """The size of a range. The trace depends on this alone, so `arange(i, i + 32)` compiles once."""
    first, last = with_sizes((start, stop))
    if (
        is_symbolic(first, last)
        and not is_from_data(first, last)
        and type(step) is int
        and step
        and {type(first), type(last)} <= {int, Size}
    ):
        return max(-((first - last) // step), 0)
    if type(step) is int and step and all(_is_small_integer(x) for x in (start, stop)):
        first, last = form_of_integer(start), form_of_integer(stop)
        if not (span := last - first if step > 0 else first - last).is_known or _is_a_size(span):
            if (sizes := current_trace().data_sizes) and not _is_a_size(span):
                sizes.prefer_constant(span)
            return size_for((span.maximum(0) + abs(step) - 1) // Linear.of(abs(step)))
    steps, distance = convert((stop - start) / step, np.float64), convert(stop - start, np.float64)
    underflowed = steps.equal(0) & distance.not_equal(0) & ~steps.apply("signbit")
    trace, count = current_trace(), underflowed.select(1, steps.apply("ceil"))
    if trace.sources(count) is None:
        trace.require(abs(count) < 2.0**63, ValueError, "arange: cannot compute length")
        return size_for(linear(count.cast(INDEX)).maximum(0))
    length = trace.decide(count)
    if not abs(length) < 2**63:
        raise ValueError("arange: cannot compute length")
    return max(int(length), 0)


@provides(np.arange)
def arange(
    start: Any = None,
    stop: Any = None,
    step: Any = None,
    dtype: DTypeLike | None = None,
    *,
    device: str | None = None,
    like: ArrayLike | None = None,
) -> Tracer:
    require_plain_array(device, like)
    start, stop = (None, start) if stop is None else (start, stop)
    if stop is None:
        raise TypeError("arange() requires stop to be specified.")
    start, step = 0 if start is None else start, 1 if step is None else step
    natural = result_type(INDEX, *map(asarray, (start, stop, step)))
    dtype = supported_dtype(natural if dtype is None else dtype)
    if natural.kind == "c" or dtype.kind == "b":
        refusal = unsupported("a complex or boolean np.arange of array data")
        return on_constants(np.arange, refusal, start, stop, step, dtype=dtype)

    # NumPy stores the first two values, and continues by their difference in the result's dtype.
    length = _length(start, stop, step)
    first = convert_element(0 if is_exactly(length, 0) else start, dtype)
    second = convert_element(start + step, dtype) if possibly(length, ">", 1) else first
    wide, index = accumulator_dtype(dtype), builder().iota(length)
    values = (first.cast(wide) + index.cast(wide) * (second.cast(wide) - first.cast(wide))).cast(dtype)
    if kind(dtype) in "fc" and not (type(start) is int and start == 0):
        values = index.equal(0).select(first, index.equal(1).select(second, values))
    return Tracer.fresh(values)


def _ending_with(values: Value, index: int, end: Value) -> Value:
    return positions(values.shape[0], 0, values.ndim).equal(index).select(end, values)


def _placed(values: Value, axis: Axis) -> Tracer:
    return moveaxis(Tracer.fresh(values), 0, axis)


@provides(np.linspace)
def linspace(
    start: ArrayLike,
    stop: ArrayLike,
    num: Int = 50,
    endpoint: bool = True,
    retstep: bool = False,
    dtype: DTypeLike | None = None,
    axis: Axis = 0,
    *,
    device: str | None = None,
) -> Any:
    require_plain_array(device)
    if (num := as_size(num)) < 0:
        raise ValueError(f"Number of samples, {num}, must be non-negative.")
    start, stop = as_operand(start), as_operand(stop)
    precision = result_type(start, stop, 1.0)
    first, last = convert(start, precision), convert(stop, precision)
    distance, gaps = last - first, num - 1 if endpoint else num
    index = positions(num, 0, distance.ndim + 1).cast(precision)
    if gaps > 0:
        step = distance / gaps
        underflowed = step.equal(0).reduce("bitwise_or")
        values = underflowed.select(index / gaps * distance, index * step) + first
    else:
        values = index * distance + first
    if endpoint and num > 1:
        values = _ending_with(values, num - 1, last)
    dtype = supported_dtype(precision if dtype is None else dtype)
    if dtype.kind in "iu":
        values = values.apply("floor")
    result = _placed(values.cast(dtype), axis)
    return (result, finish(step) if gaps > 0 else math.nan) if retstep else result


@provides(np.logspace)
def logspace(
    start: ArrayLike,
    stop: ArrayLike,
    num: Int = 50,
    endpoint: bool = True,
    base: ArrayLike = 10.0,
    dtype: DTypeLike | None = None,
    axis: Axis = 0,
) -> Tracer:
    if asarray(base).ndim:
        ndim = max(asarray(x).ndim for x in (start, stop, base))
        start, stop, base = (array(x, ndmin=ndim) for x in (start, stop, base))
        base = expand_dims(base, axis)
    return asarray(resolve(np.power)(base, linspace(start, stop, num, endpoint, axis=axis)), dtype)


@provides(np.geomspace)
def geomspace(
    start: ArrayLike,
    stop: ArrayLike,
    num: Int = 50,
    endpoint: bool = True,
    dtype: DTypeLike | None = None,
    axis: Axis = 0,
) -> Tracer:
    start, stop, num = asarray(start), asarray(stop), as_size(num)
    require_all((start != 0) & (stop != 0), ValueError, "Geometric sequence cannot include zero")
    precision = result_type(start, stop, 1.0, np.dtype(dtype))
    direction = finish(convert(start, precision).apply("sign"))
    first, last = start / direction, stop / direction
    values = _ending_with(logspace(np.log10(first), np.log10(last), num, endpoint).read(), 0, first.read())
    if endpoint and num > 1:
        values = _ending_with(values, num - 1, last.read())
    return _placed((values * direction.read()).cast(supported_dtype(dtype or precision)), axis)


def _grid(lines: list[Value], sparse: bool, dtype: Any) -> Any:
    """Coordinates along each axis: as arrays that broadcast together, or stacked in full."""
    shape = tuple(line.size for line in lines)
    if sparse:
        thin = (1,) * len(shape)
        return tuple(Tracer.fresh(x.reshape(replaced(thin, i, x.size))) for i, x in enumerate(lines))
    planes = [line.broadcast((1, *shape), [axis + 1]) for axis, line in enumerate(lines)]
    return Tracer.fresh(join(planes, 0) if planes else builder().full((0,), 0, dtype))


@provides(np.indices)
def indices(dimensions: ShapeLike, dtype: DTypeLike = int, sparse: bool = False) -> Any:
    dtype = supported_dtype(dtype)
    return _grid([builder().iota(size).cast(dtype) for size in new_shape(dimensions)], sparse, dtype)


@provides(np.fromfunction)
def fromfunction(
    function: Callable[..., Any],
    shape: ShapeLike,
    *,
    dtype: DTypeLike = float,
    like: ArrayLike | None = None,
    **kwargs: Any,
) -> Any:
    require_plain_array(like=like)
    return function(*indices(shape, dtype), **kwargs)


@provides(np.meshgrid)
def meshgrid(*xi: ArrayLike, copy: bool | None = True, sparse: bool = False, indexing: str = "xy") -> Any:
    require_choice("indexing", indexing, ("xy", "ij"))
    axes = [1, 0, *range(2, len(xi))] if indexing == "xy" and len(xi) > 1 else range(len(xi))
    thin = (1,) * len(xi)
    lines = [views.reshape(asarray(x), replaced(thin, i, -1)) for i, x in zip(axes, xi, strict=True)]
    grids = lines if sparse else broadcast_arrays(*lines)
    if copy:
        return tuple(views.copy(grid, "C") for grid in grids)
    return tuple(grids) if is_at_least(np, 2, 5) else grids


@provides(np.ix_)
def ix_(*args: Any) -> tuple[Tracer, ...]:
    def line(given: Any) -> Tracer:
        index = asarray(given)
        if index.ndim != 1:
            raise ValueError("Cross index must be 1 dimensional")
        if isinstance(given, list | tuple) and not given:
            return asarray(index, INDEX)
        return flatnonzero(index) if index.dtype == bool else index

    return tuple(meshgrid(*map(line, args), copy=False, sparse=True, indexing="ij"))


def slice_parts(key: slice) -> tuple[Any, Any, Any, int | None]:
    """A slice's start, stop and step, and its number of points if the step is imaginary."""
    start, step = 0 if key.start is None else key.start, 1 if key.step is None else key.step
    is_count = issubclass(python_type_of(step), complex | np.complexfloating)
    return start, key.stop, abs(step) if is_count else step, int(abs(step)) if is_count else None


class Grid:
    """`mgrid` and `ogrid`."""

    def __init__(self, sparse: bool) -> None:
        self.sparse = sparse

    @provides(type(np.mgrid).__getitem__)
    def __getitem__(self, key: Any) -> Any:
        ranges = [slice_parts(part) for part in (key if isinstance(key, tuple) else (key,))]
        dtype = result_type(0, *(number for parts in ranges for number in parts[:3]))

        def line(start: Any, stop: Any, step: Any, count: int | None) -> Value:
            if count is None and not isinstance(key, tuple):
                return arange(start, stop, step).read()
            if count is None:
                count = _length(start, stop, step)
            else:
                step = (stop - start) / float(count - 1) if count != 1 else 1
            return builder().iota(count).cast(dtype) * convert(step, dtype) + convert(start, dtype)

        lines = [line(*parts) for parts in ranges]
        return _grid(lines, self.sparse, dtype) if isinstance(key, tuple) else Tracer.fresh(lines[0])


mgrid, ogrid = Grid(sparse=False), Grid(sparse=True)
