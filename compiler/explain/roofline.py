"""The roofline as SVG: each kernel's speed against its arithmetic for each byte, and its limits."""

import math
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple
from xml.etree.ElementTree import Element

from tenfold.explain.markup import Links, element
from tenfold.explain.study import StudiedStep
from tenfold.explain.units import quantity
from tenfold.performance.machine import Roof

_WIDTH, _HEIGHT = 760, 340
_LEFT, _RIGHT, _TOP, _BOTTOM = 84.0, 744.0, 14.0, 296.0
_MOST_LABELS, _LABEL_WIDTH = 12, 50


class _Axis:
    """Logarithmic, over the whole powers of ten that hold `values`."""

    def __init__(self, values: Iterable[float], start: float, end: float) -> None:
        logs = list(map(math.log10, values))
        self.powers = range(math.floor(min(logs) - 0.1), math.ceil(max(logs) + 0.2) + 1)
        self.low, self.high = 10.0 ** self.powers[0], 10.0 ** self.powers[-1]
        self._start, self._step = start, (end - start) / (len(self.powers) - 1)

    def __call__(self, value: float) -> float:
        return self._start + (math.log10(value) - self.powers[0]) * self._step


class _Dot(NamedTuple):
    seconds: float
    intensity: float
    rate: float
    roof: Roof
    step: StudiedStep


def roofline(steps: Sequence[StudiedStep], links: Links) -> Element | None:
    """Kernels that only copy have no place on it."""
    dots = [
        _Dot(x.timing.seconds or 0, x.counts.intensity, x.counts.operations / x.seconds_each, x.roof, x)
        for x in steps
        if x.timing and x.counts and x.counts.operations and x.seconds_each and x.roof
    ]
    if not dots:
        return None
    dots.sort(key=lambda dot: -dot.seconds)
    roofs = list(dict.fromkeys(dot.roof for dot in dots))
    across = _Axis(
        [*(dot.intensity for dot in dots), *(x.operations / x.bytes for x in roofs)], _LEFT, _RIGHT
    )
    rates = [*(dot.rate for dot in dots), *(x.operations for x in roofs), roofs[0].bytes * across.low]
    up = _Axis(rates, _BOTTOM, _TOP)
    return element(
        "svg",
        "roofline",
        _grid(across, up),
        (_roof(roof, across, up, is_main=not number) for number, roof in enumerate(roofs)),
        _dots(dots, across, up, links),
        viewBox=f"0 0 {_WIDTH} {_HEIGHT}",
        role="img",
        aria_label="Roofline: operations a second against operations for each byte",
    )


def _grid(across: _Axis, up: _Axis) -> Iterator[Element]:
    for value in (10.0**power for power in across.powers):
        yield element("line", "grid", x1=across(value), x2=across(value), y1=_TOP, y2=_BOTTOM)
        yield element("text", "middle", f"{value:g}", x=across(value), y=_BOTTOM + 17)
    for value in (10.0**power for power in up.powers):
        yield element("line", "grid", x1=_LEFT, x2=_RIGHT, y1=up(value), y2=up(value))
        yield element("text", "end", quantity(value, "op/s"), x=_LEFT - 8, y=up(value) + 4)
    yield element("text", "middle", "operations for each byte", x=(_LEFT + _RIGHT) / 2, y=_HEIGHT - 6)


def _roof(roof: Roof, across: _Axis, up: _Axis, is_main: bool) -> Iterator[Element]:
    """The main one is that of the slowest kernel."""
    start, ridge = max(across.low, up.low / roof.bytes), roof.operations / roof.bytes
    (x, y), (u, top) = (across(start), up(start * roof.bytes)), (across(ridge), up(roof.operations))
    yield element("path", "roof" + " main" * is_main, d=f"M{x:.1f} {y:.1f} L{u:.1f} {top:.1f} H{_RIGHT}")
    if is_main:
        angle = math.degrees(math.atan2(top - y, u - x))
        turn = f"translate({(x + u) / 2:.1f} {(y + top) / 2:.1f}) rotate({angle:.1f})"
        yield element("text", "middle limit", quantity(roof.bytes, "B/s"), y=-7, transform=turn)
        yield element("text", "end limit", quantity(roof.operations, "op/s"), x=_RIGHT - 6, y=top - 7)


def _dots(dots: list[_Dot], across: _Axis, up: _Axis, links: Links) -> Iterator[Element]:
    """The area of a dot is its time. The slowest get a label, where there is room."""
    taken = [(across(dot.intensity), up(dot.rate)) for dot in dots]
    for number, (seconds, intensity, rate, _, step) in enumerate(dots):
        (x, y), radius = taken[number], 3 + 8 * math.sqrt(seconds / dots[0].seconds)
        label = None
        for shift in (radius + _LABEL_WIDTH / 2, -radius - _LABEL_WIDTH / 2) if number < _MOST_LABELS else ():
            others = taken[:number] + taken[number + 1 :]
            if _LEFT < x + shift < _RIGHT - 10 and all(
                abs(x + shift - u) > 27 or abs(y - v) > 13 for u, v in others
            ):
                label = element("text", "middle", step.name, x=x + shift, y=y + 4)
                taken += [(x + shift + offset, y) for offset in (-18, 18)]
                break
        hint = element("title", "", f"{step.name}: {quantity(rate, 'op/s')} at {intensity:.3g} op/B")
        circle = element("circle", "", hint, cx=x, cy=y, r=radius)
        yield element("g", "dot", circle, label, **links.to_step(step))
