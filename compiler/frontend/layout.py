"""The strides that NumPy would give an array. They decide which operations are views."""

import math
import operator
from collections.abc import Callable, Sequence
from typing import Protocol, TypeAlias, TypeVar

from tenfold.dialects.affine.sizes import (
    example,
    generically,
    is_empty,
    is_exactly,
    is_symbolic,
    provably,
    same_shape,
)
from tenfold.dialects.types import Shape

MemoryOrder: TypeAlias = str | Shape | None
"""One of NumPy's letters, or the axes from outermost to innermost, or None for a ufunc's choice."""


T = TypeVar("T")


class Strided(Protocol):
    @property
    def shape(self) -> Shape: ...
    @property
    def strides(self) -> Shape: ...
    @property
    def itemsize(self) -> int: ...


def dense(shape: Shape, itemsize: int, axes: Sequence[int]) -> Shape:
    """The strides of an array without gaps whose `axes` go from outermost to innermost."""
    strides = [0] * len(shape)
    if not is_empty(shape):
        for axis in reversed(axes):
            strides[axis] = itemsize
            itemsize *= shape[axis]
    return tuple(strides)


def is_dense(x: Strided, axes: Sequence[int]) -> bool:
    expected = dense(x.shape, x.itemsize, axes)
    unlike = [axis for axis in axes if not provably(x.strides[axis], "==", expected[axis])]
    return all(x.shape[axis] == 1 or x.strides[axis] == expected[axis] for axis in unlike) or 0 in x.shape


def is_c_contiguous(x: Strided) -> bool:
    return is_dense(x, range(len(x.shape)))


def is_f_contiguous(x: Strided) -> bool:
    return is_dense(x, range(len(x.shape))[::-1])


def by_stride(strides: Shape) -> Shape:
    """The axes from the longest stride to the shortest."""
    return tuple(sorted(range(len(strides)), key=lambda axis: -_magnitude(strides[axis])))


def _magnitude(stride: int) -> int:
    """To put axes in order. Those that span several elements have one order, whatever the sizes are."""
    return abs(example(stride))


def may_repeat(x: Strided) -> bool:
    """Whether two indices may lead to the same memory. Errs towards True."""
    span = x.itemsize
    for axis in reversed(by_stride(x.strides)):
        stride, size = abs(x.strides[axis]), x.shape[axis]
        if provably(size, "<=", 1):
            continue
        if stride < span:
            return 0 not in x.shape
        span += stride * (size - 1)
    return False


def order_letter(order: str | None, default: str) -> str:
    if order is None:
        return default
    if not isinstance(order, str):
        raise TypeError(f"order must be str, not {type(order).__name__}")
    if order.upper() not in ("C", "F", "A", "K"):
        raise ValueError(f"order must be one of 'C', 'F', 'A', or 'K' (got {order!r})")
    return order.upper()


def axis_order(ndim: int, order: MemoryOrder, like: Sequence[Strided] = ()) -> Shape:
    """The axes of a new array, from outermost to innermost."""
    if isinstance(order, tuple):
        return order
    c_order = tuple(range(ndim))
    if order is None:
        return _agreed_order(ndim, like) if ndim > 1 else c_order
    letter = order_letter(order, "K")
    with generically():
        if letter in "AK" and not all(map(is_c_contiguous, like)):
            if all(map(is_f_contiguous, like)):
                letter = "F"
            elif letter == "K" and len(like[0].shape) == ndim:
                return by_stride(like[0].strides)
    return c_order[::-1] if letter == "F" else c_order


def _agreed_order(ndim: int, operands: Sequence[Strided]) -> Shape:
    """C order, with an axis moved inwards past another only if all operands that span both want that."""
    spans = [
        [0] * (ndim - len(x.shape))
        + [_magnitude(s) * (not is_exactly(n, 1)) for n, s in zip(x.shape, x.strides, strict=True)]
        for x in operands
        if 1 < len(x.shape) <= ndim
    ]
    axes: list[int] = []
    for axis in reversed(range(ndim)):
        place = 0
        for position, other in enumerate(axes):
            votes = [span[axis] < span[other] for span in spans if span[axis] and span[other]]
            if not all(votes):
                break
            if votes:
                place = position + 1
        axes.insert(place, axis)
    return tuple(axes)


def reshaped_strides(x: Strided, shape: Shape) -> Shape | None:
    """The strides with which `x`'s memory reads as `shape` in C order, if there are any.

    For sizes from data, they are those that serve every such size.
    """
    with generically():
        return _reshaped_strides(x, shape)


def _reshaped_strides(x: Strided, shape: Shape) -> Shape | None:
    if is_symbolic(*shape, *x.shape) and same_shape(
        x.strides, dense(x.shape, x.itemsize, range(len(x.shape)))
    ):
        return dense(shape, x.itemsize, range(len(shape)))
    if 0 in shape:
        return dense(tuple(max(size, 1) for size in shape), x.itemsize, range(len(shape)))
    # A run is a group of neighbouring axes that steps through memory evenly: (size, innermost stride).
    runs: list[tuple[int, int]] = []
    for size, stride in zip(x.shape, x.strides, strict=True):
        if size != 1:
            joins = runs and runs[-1][1] == size * stride
            runs.append((size * runs.pop()[0] if joins else size, stride))
    strides = []
    left, stride = runs.pop() if runs else (1, x.itemsize)
    for size in reversed(shape):
        if left == 1 and size != 1:
            if not runs:
                return None
            left, stride = runs.pop()
        if left % size:
            return None
        strides.append(stride)
        left, stride = left // size, stride * size
    return tuple(reversed(strides))


def complete_shape(shape: Shape, size: int, are_equal: Callable[[int, int], bool] = operator.eq) -> Shape:
    """`shape` with its unknown dimension filled in, so that it holds `size` elements."""
    unknown = sum(extent < 0 for extent in shape)
    if unknown > 1:
        raise ValueError("can only specify one unknown dimension")
    rest = math.prod(extent for extent in shape if extent >= 0)
    if not unknown or rest:
        completed = tuple(size // rest if extent < 0 else extent for extent in shape)
        if are_equal(math.prod(completed), size):
            return completed
    raise ValueError(f"cannot reshape array of size {size} into shape {shape_text(shape)}")


def replaced(items: Sequence[T], axis: int, *new: T) -> tuple[T, ...]:
    """A shape, or the like, with `new` in the place of one axis."""
    return (*items[:axis], *new, *items[axis + 1 :])


def shape_text(shape: Shape) -> str:
    """A shape as NumPy's messages write it."""
    return str(shape).replace(" ", "")
