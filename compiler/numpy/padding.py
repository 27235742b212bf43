"""`np.pad`: one axis after another gains a margin at each end."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from tenfold.dialects.affine.sizes import Size, is_exactly
from tenfold.dialects.ten import Value
from tenfold.frontend import views
from tenfold.frontend.layout import replaced
from tenfold.frontend.promotion import convert_element
from tenfold.frontend.registry import unsupported
from tenfold.frontend.scalars import concrete
from tenfold.frontend.sizes import as_size
from tenfold.frontend.tracer import Tracer, asarray
from tenfold.numpy import reductions
from tenfold.numpy.conventions import axis_index, builder, gather_along, join, provides, require_choice, span
from tenfold.numpy.moments import mean
from tenfold.numpy.quantiles import median
from tenfold.numpy.ranges import linspace
from tenfold.numpy.typing import ArrayLike

__all__ = ["pad"]


class _Margin(NamedTuple):
    """The `width` elements to add before or after `inner` along `axis`."""

    inner: Value
    axis: int
    width: int
    is_after: bool

    @property
    def size(self) -> int:
        return self.inner.shape[self.axis]

    def nearest(self, count: int) -> Value:
        return span(self.inner, self.axis, self.size - count if self.is_after else 0, count)

    def phase(self, period: int) -> Value:
        """The margin's positions, counted from the first inner element, modulo `period`."""
        return (builder().iota(self.width) + (self.size if self.is_after else -self.width) % period) % period


def _wrap(margin: _Margin, _: None) -> Value:
    return gather_along(margin.inner, margin.phase(margin.size), margin.axis)


def _mirror(repeats_edge: bool) -> Callable[[_Margin, Any], Value]:
    def fill(margin: _Margin, reflect_type: Any) -> Value:
        if margin.size == 1:
            return margin.inner
        reach = margin.size if repeats_edge else margin.size - 1
        phase = margin.phase(2 * reach)
        mirrored = gather_along(
            margin.inner, phase.apply("minimum", 2 * reach - repeats_edge - phase), margin.axis
        )
        if reflect_type != "odd":
            return mirrored
        if margin.width > reach:
            raise unsupported("np.pad with reflect_type='odd' and a margin wider than the array")
        return (2 * Tracer.fresh(margin.nearest(1)) - Tracer.fresh(mirrored)).read()

    return fill


def _ramp(margin: _Margin, end: Any) -> Value:
    edge = Tracer.fresh(margin.nearest(1).reshape(replaced(margin.inner.shape, margin.axis)))
    ramp = linspace(end, edge, margin.width, endpoint=False, dtype=edge.dtype, axis=margin.axis)
    return (views.flip(ramp, [margin.axis]) if margin.is_after else ramp).read()


def _statistic(function: Callable[..., Any]) -> Callable[[_Margin, Any], Value]:
    def fill(margin: _Margin, length: Any) -> Value:
        count = margin.size if length is None else min(round(concrete(length)), margin.size)
        if count < 0:
            raise ValueError("stat_length can't contain negative values")
        found = function(Tracer.fresh(margin.nearest(count)), margin.axis, keepdims=True)
        return (found.round() if margin.inner.dtype.kind in "iu" else found).read()

    return fill


class _Mode(NamedTuple):
    fill: Callable[[_Margin, Any], Value]
    option: str | None = None
    default: Any = None


_MODES = {
    "constant": _Mode(lambda margin, fill: convert_element(fill, margin.inner.dtype), "constant_values", 0),
    "empty": _Mode(lambda margin, _: margin.inner.like(0)),
    "edge": _Mode(lambda margin, _: margin.nearest(1)),
    "wrap": _Mode(_wrap),
    "reflect": _Mode(_mirror(repeats_edge=False), "reflect_type"),
    "symmetric": _Mode(_mirror(repeats_edge=True), "reflect_type"),
    "linear_ramp": _Mode(_ramp, "end_values", 0),
    "maximum": _Mode(_statistic(reductions.max), "stat_length"),
    "minimum": _Mode(_statistic(reductions.min), "stat_length"),
    "mean": _Mode(_statistic(mean), "stat_length"),
    "median": _Mode(_statistic(median), "stat_length"),
}


def _widths(pad_width: Any, ndim: int) -> list[list[int]]:
    if isinstance(pad_width, dict):
        by_axis = {axis_index(axis, ndim): width for axis, width in pad_width.items()}
        pad_width = [_widths(by_axis.get(axis, 0), 1)[0] for axis in range(ndim)]
    given: list[Any] = []

    def numbered(x: Any) -> Any:
        """NumPy is to broadcast the widths' numbers, since a width may be symbolic."""
        if x.ndim if isinstance(x, Tracer) else np.iterable(x):
            return [numbered(item) for item in x]
        if not (type(x) is Size or asarray(x).dtype.kind == "i"):
            raise TypeError("`pad_width` must be of integral type.")
        given.append(as_size(x))
        return len(given) - 1

    places = np.broadcast_to(numbered(pad_width), (ndim, 2)).tolist()
    if any(width < 0 for width in given):
        raise ValueError("`pad_width` can't contain negative values")
    return [[given[n] for n in pair] for pair in places]


@provides(np.pad)
def pad(
    array: ArrayLike, pad_width: Any, mode: str | Callable[..., Any] = "constant", **kwargs: Any
) -> Tracer:
    a = asarray(array)
    widths = _widths(pad_width, a.ndim)
    if callable(mode):
        raise unsupported("np.pad with a function as its 'mode'")
    require_choice("mode", mode, tuple(_MODES))
    fill, option, default = _MODES[mode]
    if unknown := set(kwargs) - {option}:
        raise ValueError(f"unsupported keyword arguments for mode {mode!r}: {unknown}")
    setting = kwargs.get(option or "", default)
    is_shared = setting is None or isinstance(setting, str)
    settings = None if is_shared else views.broadcast_to(asarray(setting), (a.ndim, 2))

    def filled(margin: _Margin) -> Value:
        if mode not in ("constant", "empty") and not margin.size:
            raise ValueError(f"can't extend empty axis {margin.axis} using the mode {mode!r}")
        own = setting if settings is None else settings[margin.axis, int(margin.is_after)]
        shape = replaced(margin.inner.shape, margin.axis, margin.width)
        return fill(margin, own).cast(a.dtype).broadcast(shape)

    def is_wanted(width: int) -> bool:
        return not is_exactly(width, 0) if mode == "constant" else bool(width)

    padded = a.read()
    for axis, (before, after) in enumerate(widths):
        head = [filled(_Margin(padded, axis, before, is_after=False))] if is_wanted(before) else []
        tail = [filled(_Margin(padded, axis, after, is_after=True))] if is_wanted(after) else []
        padded = join([*head, padded, *tail], axis)
    return Tracer.fresh(padded, [a], "A")
