"""Joins Python ints: one interval must hold those of all paths.

After a branch that is their hull. For a loop it is a fixpoint, found by widening: an int starts as an i64,
and gets more limbs if a step gives it a range that is meant to be wider, as a 64-bit mask does. One that
keeps growing gets a fixed number of limbs, and each step checks that it still fits.
"""

from collections.abc import Sequence
from functools import partial
from typing import Any, NamedTuple

from tenfold.dialects.affine import I64, Interval, hull
from tenfold.dialects.dtypes import INDEX
from tenfold.dialects.ten import Value
from tenfold.dialects.types import array_type
from tenfold.frontend.flow.merges import KeyPath, Merges, Mismatch, living
from tenfold.frontend.flow.paths import DEAD, BlockPath
from tenfold.frontend.flow.retries import Culprit, Obstacle
from tenfold.frontend.integers import limbs
from tenfold.frontend.integers.expressions import (
    TOO_LARGE,
    TOO_WIDE,
    Expression,
    bounded,
    inputs_of,
    lies_in,
    limbs_of,
    narrowed,
    room_for,
)
from tenfold.frontend.integers.tracer import Integer, as_tracer, expression_of
from tenfold.frontend.integers.widths import limb_count, limb_range, saturated
from tenfold.frontend.trace import current_trace

_TWO_LIMBS = limb_range(2, True)
_SLIGHTLY_OVER = Interval(-(2**66), 2**66)
"""Where `total + x` and `3 * n + 1` lie. In a loop such an int stays an i64, which passes can analyse."""
_PRODUCTS = Interval(-(2**128), 2**128)
_NATURAL = Interval(0, I64.high)
_SIGNS = Culprit("the signs of ints")
_MOST_WIDENINGS = 3
_TOO_LARGE = "is an int that int64 cannot hold, or another number"


class Width(NamedTuple):
    interval: Interval = I64
    is_wide: bool = False
    widenings: int = 0
    may_tighten: bool = True


def ask_for_signs(condition: Value) -> None:
    """Trace again, once, if `condition` might be settled by knowing which of a loop's ints stay natural.

    That is not the rule, since each int that turns negative costs its loop another round.
    """
    trace: Any = current_trace()
    if trace.is_hidden_by_loops(condition) and not _follows_signs(trace):
        raise Obstacle("The sign of this int is not known.", "Take its absolute value.", None, _SIGNS)


def _follows_signs(trace: Any) -> bool:
    return trace.flow.retries.treatment(_SIGNS.loop).unrolled_for is not None


def join_integers(merges: Merges, place: KeyPath, values: Sequence[Any]) -> Integer:
    """One int that stands for those of the paths. A path that has none gives `DEAD`."""
    sources = [x if x is DEAD else _expression(merges, side, x) for side, x in enumerate(values)]
    present, entry = living(sources), merges.paths[0]
    if any(x.number is not None and not saturated(x.interval).is_bounded for x in present):
        raise Mismatch(_TOO_LARGE, may_settle=True)
    is_branch = isinstance(entry, BlockPath)
    may_repeat = not (is_branch and entry.trace.scope.certain)
    if is_branch:
        width = Width(hull(_room(x, may_repeat) for x in present), any(x.is_wide for x in present))
    else:
        start, end = (None if x is DEAD else x for x in sources)
        # The first join of a loop is of its entry with itself.
        end = None if merges.paths[1] is entry else end
        width = entry.widths[place] = _carried(entry.widths.get(place), start, end)
    interval = merges.signature["interval", place] = width.interval

    def limb(k: int, x: Expression) -> Value:
        if not x.interval.within(interval):
            room = _whole_limbs(_room(x, may_repeat) if is_branch else interval)
            x = narrowed(x, room, TOO_LARGE if room == I64 else TOO_WIDE)
        if not k and x.word_wraps:
            return x.low_word()
        return (limbs.as_value if k else limbs.as_signed)(limbs_of(x, k + 1)[k])

    word = merges.add(place, array_type((), INDEX), sources, partial(limb, 0))
    upper = tuple(
        merges.add((*place, ("limb", k)), array_type((), limbs.WORD), sources, partial(limb, k))
        for k in range(1, limb_count(interval))
    )
    is_wide = width.is_wide and not interval.within(I64)
    is_reduced = is_branch and any(x.is_reduced for x in present)
    return as_tracer(Expression(interval, word, upper, is_wide=is_wide, is_reduced=is_reduced))


def _expression(merges: Merges, side: int, x: Any) -> Expression:
    if isinstance(x, int):
        return Expression.constant(x)
    with merges.paths[side].entered():
        return expression_of(x)


def _room(x: Expression, may_repeat: bool) -> Interval:
    """Its interval, or the part of that to which a check will hold it."""
    is_ordinary = not x.is_wide and (x.is_modest or x.interval.within(_SLIGHTLY_OVER))
    return x.interval.clipped(I64) if is_ordinary and may_repeat else room_for(x)


def _whole_limbs(interval: Interval) -> Interval:
    return I64 if interval.within(I64) else limb_range(limb_count(interval), interval.is_signed)


def _room_at_entry(start: Expression, end: Expression | None) -> Interval:
    """An offset such as `i * n`, if the loop only adds to it, is a counter."""
    room, trace = _room(start, may_repeat=True), current_trace()
    is_counter = end is None or not (end.fits or end.is_wide or not end.interval.within(_SLIGHTLY_OVER))
    if start.fits or start.is_wide or not (room.within(I64) or (is_counter and room.within(_PRODUCTS))):
        return room
    if all(trace.sources(x) is not None for x in inputs_of(start)):
        if not trace.decide(lies_in(bounded(start), I64)):
            return room_for(start)
    elif trace.scope.certain:
        return room
    return room.clipped(I64)


def _carried(before: Width | None, start: Expression | None, end: Expression | None) -> Width:
    """The next guess for a loop's int, which the body took as `before` and left as `end`."""
    first = [] if start is None else [_room_at_entry(start, end)]
    needed = hull(first if end is None else [*first, _room(end, may_repeat=True)])
    is_wide = any(x.is_wide for x in (start, end) if x is not None)
    if before is None:
        is_natural = needed.within(_NATURAL) and _follows_signs(current_trace())
        before = Width(_NATURAL if is_natural else _whole_limbs(needed), is_wide)
    if end is None or before.widenings == _MOST_WIDENINGS:
        return before
    if needed.within(before.interval):
        # A residue's range spares the next step its long arithmetic.
        tightens = before.may_tighten and end.is_reduced and needed != before.interval and needed.within(I64)
        return Width(needed, may_tighten=False) if tightens else before
    has_grown = limb_count(before.interval) > 1 and needed.magnitude > before.interval.magnitude + 1
    if (has_grown and before.widenings) or not end.interval.is_bounded:
        if start is not None and start.number is not None and not start.fits:
            raise Mismatch(_TOO_LARGE, may_settle=True)
        last = _whole_limbs(hull([_TWO_LIMBS, *first]))
        has_signs = before.interval.is_signed or not needed.is_signed
        is_kept = has_signs and limb_count(before.interval) == limb_count(last)
        return Width(before.interval if is_kept else last, is_wide, _MOST_WIDENINGS, False)
    if (
        is_wide
        and before.interval.within(I64)
        and not any(x.is_signed for x in first)
        and not before.widenings
    ):
        # Its negative values may come only from the guess that it was an i64.
        wanted = limb_range(limb_count(Interval(0, needed.high)), is_signed=False)
    else:
        wanted = _whole_limbs(hull([needed, before.interval]))
    return Width(wanted, is_wide, before.widenings + (not wanted.within(I64)), False)
