"""Sums of overlapping windows, element by element, so that the transpose of a stencil is a stencil too.

    total[1:] += a; total[:-1] += b      ->      concatenate([b[:1], a[:-1] + b[1:], a[-1:]])

The writes take a pass over the array each. The sum takes one, and needs masks only on its thin borders.
"""

import operator
from collections.abc import Sequence
from functools import reduce
from typing import NamedTuple, TypeAlias

from tenfold.dialects import ten
from tenfold.dialects.affine.sizes import endless_axis, hint, is_exactly, is_symbolic, provably, same_shape
from tenfold.dialects.ten import Value
from tenfold.dialects.ten.packing import is_zeros
from tenfold.dialects.types import Shape, type_of
from tenfold.passes.rewriting import made_by, operands_of

_FEWEST_ELEMENTS = 256

Window: TypeAlias = tuple[Value, dict[str, Shape]]
"""What is added, and the parameters of the slice that it is added to."""


class Margins(NamedTuple):
    """How many elements lie before and after a window, along one axis."""

    low: int
    high: int


class Contribution(NamedTuple):
    value: Value
    margins: tuple[Margins, ...]


class _Span(NamedTuple):
    """A part of an axis. Its margins are at least these."""

    start: int
    size: int
    margins: Margins


def margins_of(
    part: Shape, whole: Shape, starts: Shape, steps: Shape, moving: Shape
) -> tuple[Margins, ...] | None:
    """Those of a fixed, dense window."""
    if moving or endless_axis(whole) is not None or not all(is_exactly(step, 1) for step in steps):
        return None
    margins = tuple(Margins(x, n - x - size) for x, size, n in zip(starts, part, whole, strict=True))
    return None if is_symbolic(*(x for pair in margins for x in pair)) else margins


def joined(first: Window, second: Window, whole: Shape) -> Value | None:
    """Two windows that make up the array between them, as the parts of a `roll` do."""
    if any(x["moving"] or not all(is_exactly(step, 1) for step in x["steps"]) for _, x in (first, second)):
        return None
    for (head, at), (tail, after) in (first, second), (second, first):
        cuts = [axis for axis, start in enumerate(after["starts"]) if not is_exactly(start, 0)]
        if len(cuts) == 1 and all(is_exactly(start, 0) for start in at["starts"]):
            (axis,), cut = cuts, after["starts"][cuts[0]]
            shapes = ((*whole[:axis], size, *whole[axis + 1 :]) for size in (cut, whole[axis] - cut))
            if all(map(same_shape, (head.shape, tail.shape), shapes)) and endless_axis(whole) is None:
                return head.builder.concatenate([head, tail], axis)
    return None


def summed(start: Value | None, terms: Sequence[Contribution], whole: Shape) -> Value | None:
    """`start` plus the terms, if together they all cover most of the array."""
    start, hole = (None, None) if start is None else _without_hole(start)
    windows = [term.margins for term in terms] + ([hole] if hole else [])
    widest = [Margins(*map(max, zip(*axis, strict=True))) for axis in zip(*windows, strict=True)]
    inner = [_Span(x.low, size - x.low - x.high, x) for x, size in zip(widest, whole, strict=True)]
    covered, count = (hint(reduce(operator.mul, x, 1)) for x in ([span.size for span in inner], whole))
    if not all(provably(x.size, ">", 0) for x in inner) or not _FEWEST_ELEMENTS <= count <= 2 * covered:
        return None

    def on(box: Sequence[_Span]) -> Value:
        parts = [x for term in terms if (x := _read(term, box)) is not None]
        if start is not None and not (hole and _lies_within(box, hole)):
            kept = start.slice((x.start for x in box), (x.size for x in box))
            parts.insert(0, _is_inside(kept, box, hole, whole).select(0, kept) if hole else kept)
        return (
            reduce(operator.add, parts) if parts else terms[0].value.like(0).broadcast([x.size for x in box])
        )

    def from_axis(axis: int) -> Value:
        if axis == len(whole):
            return on(inner)
        (low, high), rest = widest[axis], [_Span(0, size, Margins(0, 0)) for size in whole[axis + 1 :]]
        before, after = _Span(0, low, Margins(0, high)), _Span(whole[axis] - high, high, Margins(low, 0))
        ends = [[on([*inner[:axis], x, *rest])] if x.size else [] for x in (before, after)]
        middle = from_axis(axis + 1)
        return middle.builder.concatenate([*ends[0], middle, *ends[1]], axis) if low or high else middle

    return from_axis(0)


def _without_hole(total: Value) -> tuple[Value, tuple[Margins, ...] | None]:
    """An array in which a window has been cleared, as the array before and that window."""
    write = made_by(total, ten.UpdateOp)
    if write is None or not is_zeros(write.operands[1]):
        return total, None
    hole = margins_of(type_of(write.operands[1]).shape, total.shape, **write.parameters)
    return (operands_of(total)[0], hole) if hole else (total, None)


def _lies_within(box: Sequence[_Span], window: Sequence[Margins]) -> bool:
    return all(
        x.margins.low >= low and x.margins.high >= high for x, (low, high) in zip(box, window, strict=True)
    )


def _read(term: Contribution, box: Sequence[_Span]) -> Value | None:
    """The term on a part of the array, or None if it has nothing there."""
    value, shape = term.value, tuple(x.size for x in box)
    starts = [x.start - margins.low for x, margins in zip(box, term.margins, strict=True)]
    if _lies_within(box, term.margins):
        return value.slice(starts, shape)
    for start, size, own in zip(starts, shape, value.shape, strict=True):
        if provably(start + size, "<=", 0) or provably(start, ">=", own):
            return None
    whole = tuple(size + low + high for size, (low, high) in zip(value.shape, term.margins, strict=True))
    places = ((value.builder.iota(shape[axis]) + x).broadcast(shape, [axis]) for axis, x in enumerate(starts))
    return _is_inside(value, box, term.margins, whole).select(value.gather(*places), 0)


def _is_inside(like: Value, box: Sequence[_Span], window: Sequence[Margins], whole: Shape) -> Value:
    tests, shape = [like.builder.constant(True)], [x.size for x in box]
    for axis, (span, (low, high)) in enumerate(zip(box, window, strict=True)):
        places = like.builder.iota(span.size)
        if span.margins.low < low:
            tests.append((places >= low - span.start).broadcast(shape, [axis]))
        if span.margins.high < high:
            tests.append((places < whole[axis] - high - span.start).broadcast(shape, [axis]))
    return reduce(operator.and_, tests)
