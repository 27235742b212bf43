"""Counting, padding, shifting and contracting whole arrays."""

import operator
from typing import Any

from tenfold.dialects.ten import Value
from tenfold.dialects.ten.reductions import AxisPairs
from tenfold.frontend.eager import eagerly
from tenfold.frontend.layout import replaced
from tenfold.frontend.promotion import result_type
from tenfold.frontend.tracer import Tracer, asarray, finish, supported_dtype
from tenfold.frontend.views import as_shape
from tenfold.numpy.conventions import (
    axis_index,
    axis_tuple,
    builder,
    gather_along,
    join,
    positions,
    require_castable,
    require_choice,
    span,
)
from tenfold.numpy.typing import ArrayLike, Axis, DTypeLike, ShapeLike
from tenfold.prims.elementwise import promoted
from tenfold.prims.slicing import as_indices, stored_in


@eagerly
def iota(dtype: DTypeLike, shape: ShapeLike, dimension: Axis = 0) -> Tracer:
    """An array of `shape` that counts 0, 1, 2, ... along the axis `dimension`."""
    shape = as_shape(shape)
    axis = axis_index(dimension, len(shape))
    if any(size < 0 for size in shape):
        raise ValueError(f"negative dimensions are not allowed, but the shape is {shape}")
    return finish(builder().iota(shape[axis]).cast(supported_dtype(dtype)).broadcast(shape, [axis]))


def _filler(name: str, x: Value, given: Any) -> Value:
    if (value := stored_in(x, given)).ndim:
        raise ValueError(f"{name} must be a scalar, not of shape {value.shape}")
    return value


def _padded(x: Value, fill: Value, axis: int, low: int, high: int, interior: int) -> Value:
    step, count = interior + 1, x.shape[axis]
    size = low + max(0, (count - 1) * step + 1) + high
    if interior < 0 or size < 0:
        raise ValueError(f"an axis of size {count} cannot take the padding {(low, high, interior)}")
    # Element `n` lands at `low + n * step`, if that is inside.
    first, end = max(0, -(low // step)), min(count, -((low - size) // step))
    background = fill.broadcast(replaced(x.shape, axis, size))
    if first >= end or not background.size:
        return background
    kept = span(x, axis, first, end - first)
    if kept.shape == background.shape:
        return kept
    starts, steps = replaced((0,) * x.ndim, axis, low + first * step), replaced((1,) * x.ndim, axis, step)
    return background.update(kept, starts, steps)


@eagerly
def pad(operand: ArrayLike, padding_value: ArrayLike, padding_config: Any) -> Tracer:
    """Put `padding_value` before, after and between the elements: `(low, high, interior)` for each axis.

    A negative `low` or `high` cuts that many from its end, after the interior padding.
    """
    x = asarray(operand).read()
    fill = _filler("padding_value", x, padding_value)
    config = [tuple(map(operator.index, amounts)) for amounts in padding_config]
    if len(config) != x.ndim or any(len(amounts) != 3 for amounts in config):
        raise ValueError(f"padding_config must hold a (low, high, interior) for each of {x.ndim} axes")
    for axis, amounts in enumerate(config):
        x = _padded(x, fill, axis, *amounts)
    return finish(x)


@eagerly
def shift(x: ArrayLike, offset: ArrayLike, axis: Axis = -1, fill: ArrayLike = 0) -> Tracer:
    """Move the elements `offset` places towards the end of `axis`, as `np.roll` does, but without wrapping.

    The places that fall empty get the scalar `fill`, or for `"edge"` the element that was at that end.
    """
    value, distance = asarray(x).read(), as_indices("offset", offset)
    axis = axis_index(axis, value.ndim)
    size = value.shape[axis]
    if distance.ndim:
        raise ValueError(f"offset must be a scalar, not of shape {distance.shape}")
    if isinstance(fill, str):
        require_choice("a fill that is no number", fill, ("edge",))
        filler = None
    else:
        filler = _filler("fill", value, asarray(fill, bool) if value.dtype == bool else fill)
    if not size:
        return finish(value)
    if isinstance(offset, int):
        count = min(abs(offset), size)
        edge = span(value, axis, 0 if offset > 0 else size - 1, 1) if filler is None else filler
        pieces = [edge.broadcast(replaced(value.shape, axis, count))]
        pieces.insert(offset > 0, span(value, axis, 0 if offset > 0 else count, size - count))
        return finish(join(pieces, axis))
    distance = distance.apply("maximum", -size).apply("minimum", size)
    moved = gather_along(value, builder().iota(size) - distance, axis)
    source = positions(size, axis, value.ndim) - distance
    return finish(moved if filler is None else ((source >= 0) & (source < size)).select(moved, filler))


def _paired(axes: Any, left: Value, right: Value) -> AxisPairs:
    first, second = (axis_tuple(tuple(own), x.ndim) for own, x in zip(axes, (left, right), strict=True))
    if len(first) != len(second):
        raise ValueError(f"dimension_numbers pairs the axes {first} with {second}")
    return tuple(zip(first, second, strict=True))


@eagerly
def dot_general(
    lhs: ArrayLike, rhs: ArrayLike, dimension_numbers: Any, preferred_element_type: DTypeLike | None = None
) -> Tracer:
    """Sum products over some pairs of axes, separately for each index of others.

    `dimension_numbers` is `((lhs_summed, rhs_summed), (lhs_batch, rhs_batch))`. The result has the batch
    axes, then the others of `lhs`, then those of `rhs`. It is computed in `preferred_element_type`, if given.
    """
    left, right = promoted(asarray(lhs), asarray(rhs))
    dtype = left.dtype if preferred_element_type is None else supported_dtype(preferred_element_type)
    require_castable(left.dtype, dtype, "same_kind")
    over, batch = (_paired(axes, left, right) for axes in dimension_numbers)
    if any(len({pair[side] for pair in over + batch}) < len(over + batch) for side in (0, 1)):
        raise ValueError("dimension_numbers names an axis both as summed and as a batch axis")
    working = dtype if dtype.itemsize >= left.dtype.itemsize else result_type(left, dtype)
    return finish(left.cast(working).contract(right.cast(working), over, batch).cast(dtype))
