"""Reads the arguments that place a sliding window: its size, strides, dilation and padding."""

import operator
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from tenfold.dialects.ten import Value
from tenfold.dialects.ten.builder import Operand
from tenfold.dialects.ten.views import window_count, window_span
from tenfold.dialects.types import Shape
from tenfold.frontend.scalars import concrete
from tenfold.numpy.typing import Padding

Pads: TypeAlias = tuple[tuple[int, int], ...]


def _repeated(name: str, given: Any, count: int) -> list[Any]:
    given = concrete(given)
    if not (isinstance(given, tuple | list) or np.ndim(given)):
        return [given] * count
    if len(given) != count:
        raise ValueError(f"{name} must be one integer or {count} of them, not {given!r}")
    return list(given)


def per_axis(name: str, given: Any, rank: int, least: int = 1) -> Shape:
    """An integer for all the axes, or one for each. None is the least."""
    sizes = tuple(map(operator.index, _repeated(name, least if given is None else given, rank)))
    if any(size < least for size in sizes):
        raise ValueError(f"{name} must be at least {least}, not {concrete(given)!r}")
    return sizes


def padding_name(padding: Padding) -> str | None:
    """`valid` or `same`, or None for explicit padding."""
    if isinstance(padding, str) and padding.lower() not in ("valid", "same"):
        raise ValueError(f"padding must be 'valid', 'same' or a size for each side, not {padding!r}")
    return padding.lower() if isinstance(padding, str) else None


def explicit_pads(padding: Any, rank: int) -> Pads:
    sides = (_repeated("an axis's padding", each, 2) for each in _repeated("padding", padding, rank))
    return tuple((operator.index(before), operator.index(after)) for before, after in sides)


class WindowGeometry(NamedTuple):
    """Windows of `sizes` elements that slide over axes of `extents`."""

    extents: Shape
    sizes: Shape
    strides: Shape
    dilations: Shape
    pads: Pads = ()

    @property
    def spans(self) -> Shape:
        return tuple(map(window_span, self.sizes, self.dilations))

    @property
    def before(self) -> Shape:
        return tuple(before for before, _ in self.pads)

    @property
    def padded_extents(self) -> Shape:
        return tuple(extent + sum(pad) for extent, pad in zip(self.extents, self.pads, strict=True))

    @property
    def counts(self) -> Shape:
        return tuple(map(window_count, self.padded_extents, self.sizes, self.strides, self.dilations))

    def with_padding(self, padding: Padding) -> "WindowGeometry":
        """`same` gives `ceil(extent / stride)` windows, and puts the odd element of padding at the end."""
        if (name := padding_name(padding)) != "same":
            return self._replace(pads=explicit_pads(0 if name else padding, len(self.extents)))
        axes = zip(self.extents, self.spans, self.strides, strict=True)
        totals = (max((extent - 1) // stride * stride + span - extent, 0) for extent, span, stride in axes)
        return self._replace(pads=tuple((total // 2, total - total // 2) for total in totals))

    def windows(self, x: Value, first_axis: int, fill: Operand) -> Value:
        """The windows over the axes of `x` from `first_axis` on. Their contents are new last axes."""
        axes, before, shape = range(first_axis, first_axis + len(self.sizes)), [0] * x.ndim, list(x.shape)
        for axis, pad, count, stride, span in zip(
            axes, self.before, self.counts, self.strides, self.spans, strict=True
        ):
            before[axis], shape[axis] = pad, (count - 1) * stride + span if count else 0
        return x.padded(before, shape, fill).windows(axes, self.sizes, self.strides, self.dilations)
