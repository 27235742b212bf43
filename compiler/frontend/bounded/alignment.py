"""Brings the elements that meet in an operation to the same places, with NumPy's checks on their lengths."""

from collections.abc import Sequence
from functools import reduce
from typing import Any, NamedTuple

from tenfold.dialects.ten import Value
from tenfold.frontend.affine import ONE, ZERO, choose
from tenfold.frontend.bounded.array import parts
from tenfold.frontend.bounded.extents import AxisExtent, Extents, Span, padded_shape, take, whole
from tenfold.frontend.layout import replaced
from tenfold.frontend.trace import current_trace
from tenfold.frontend.tracer import Tracer


class Agreement(NamedTuple):
    """How two lengths must agree. The message takes an operand's length, then the one that it should have."""

    error: type[Exception]
    message: str
    stretches: bool = False
    """Whether a length of 1 agrees with any."""
    excuses_empty: bool = False
    """Whether a length of 0 does. The operand then counts as all zeros."""


BROADCAST = Agreement(ValueError, "operands could not be broadcast together with lengths {} and {}", True)
ASSIGNMENT = Agreement(ValueError, "could not broadcast input array from length {} into length {}", True)
SAME = Agreement(ValueError, "the operands' dimensions must match, but they have lengths {} and {}")


def common(extents: Sequence[AxisExtent], agreement: Agreement) -> AxisExtent:
    """Where the elements go when these extents meet along one axis. `fit` checks that they may."""
    if agreement.stretches:
        extents = [extent for extent in extents if extent != whole(1)] or extents
    return reduce(_broadcast if agreement.stretches else _cheaper, dict.fromkeys(extents))


def _cheaper(a: AxisExtent, b: AxisExtent) -> AxisExtent:
    return min(a, b, key=lambda extent: (not extent.is_static, not extent.is_run, extent.size))


def _broadcast(a: AxisExtent, b: AxisExtent) -> AxisExtent:
    if a.is_static or b.is_static or a.length == b.length:
        return _cheaper(a, b)
    # Either may turn out to be a single element, so the result needs the room of the larger.
    a, b = (a, b) if a.size >= b.size else (b, a)
    if not a.length.may_be(1):
        return a
    is_single = a.length.value().equal(1)
    length = choose(is_single, b.length, a.length)
    if not (isinstance(a, Span) and a.is_run):
        return Span(a.size, ZERO, length)
    start = choose(is_single & b.length.value().not_equal(1), ZERO, a.start)
    return Span(a.size, start, length, is_window=a.is_window, home=a.home or a)


def fit(x: Value, axis: int, source: AxisExtent, target: AxisExtent, agreement: Agreement) -> Value:
    """`x` with its elements along `axis` at the places of `target`. A static axis of one stays as it is."""
    if source == target or (agreement.stretches and source == whole(1)):
        return x
    trace, own, wanted = current_trace(), source.length, target.length
    if own == wanted:
        return _moved(x, axis, source, target)
    agrees, is_single = own.value().equal(wanted.value()), own.value().equal(1)
    may_stretch = agreement.stretches and own.may_be(1) and wanted != ONE
    if may_stretch and target.is_static and own.is_known:
        may_stretch = trace.decide(is_single)
    holds = agrees | is_single if may_stretch else agrees
    holds = holds | own.value().equal(0) if agreement.excuses_empty else holds
    trace.require(holds, agreement.error, agreement.message, own.value(), wanted.value())
    moved = _moved(x, axis, source, target)
    if agreement.excuses_empty:
        return agrees.select(moved, 0)
    return is_single.select(_moved(x, axis, source, whole(1)), moved) if may_stretch else moved


def _moved(x: Value, axis: int, source: AxisExtent, target: AxisExtent) -> Value:
    if not (isinstance(source, Span) and isinstance(target, Span) and source.is_run and target.is_run):
        return take(x, source.place(target.rank()), axis)
    shift = ZERO if (source.home or source) == (target.home or target) else source.start - target.start
    room, shape = source.size - target.size, replaced(x.shape, axis, target.size)
    origin = (0,) * x.ndim
    if not shift.terms and 0 <= shift.constant <= room:
        return x.slice(replaced(origin, axis, shift.constant), shape) if room else x
    if target.is_static and room >= 0:
        return x.slice(origin, shape, shifts={axis: shift.value()}) if room else x
    return take(x, target.places() + shift.value(), axis)


def fitted(x: Any, targets: Sequence[AxisExtent], agreement: Agreement = BROADCAST) -> Tracer:
    """The padded array of an operand, lined up with the last of `targets`."""
    padded, extents = parts(x)
    if len(extents) > len(targets):
        raise agreement.error(f"an operand has {len(extents)} dimensions, where {len(targets)} would fit")
    value = original = padded.read()
    for axis, pair in enumerate(zip(extents, targets[len(targets) - len(extents) :], strict=True)):
        value = fit(value, axis, *pair, agreement)
    return padded if value is original else Tracer.fresh(value, (padded,), "K")


def broadcast_extents(operands: Sequence[Any], agreement: Agreement = BROADCAST) -> Extents:
    shapes = [parts(x)[1] for x in operands]
    return tuple(
        common([extents[axis] for extents in shapes if len(extents) >= -axis], agreement)
        for axis in range(-max(map(len, shapes)), 0)
    )


def assigned(new: Tracer, targets: Extents, agreement: Agreement = ASSIGNMENT) -> Value:
    """`new` in the padded shape of `targets`. As in any assignment, it may have more axes, of length 1."""
    extra = max(new.ndim - len(targets), 0)
    value = fitted(new, (*[whole(1)] * extra, *targets), agreement).read()
    return value.reshape(value.shape[extra:]).broadcast(padded_shape(targets))
