"""Answers `is` for numbers, whose tracers are not the objects that they stand for.

A number that came from outside has an origin, so the question is put to the real objects on each call. One
that an operator has computed is a new object. Of any other, such as the outcome of a branch, only a
difference in type or value settles it.
"""

from __future__ import annotations

import operator
from collections.abc import Collection
from numbers import Number
from typing import TYPE_CHECKING, Any

import numpy as np
from xdsl.ir import Block

from tenfold.dialects.ten import RegionOp
from tenfold.errors import user_line
from tenfold.frontend.capture.recorder import Origin
from tenfold.frontend.flow.retries import Obstacle
from tenfold.frontend.promotion import python_type_of
from tenfold.frontend.tracer import Scalar

if TYPE_CHECKING:
    from tenfold.frontend.capture.tracing import CapturingTrace


def are_one_number(trace: CapturingTrace, left: Any, right: Any) -> bool:
    """`left is right`, where at least one is a traced scalar."""
    if not all(isinstance(x, Scalar | Number | np.generic) for x in (left, right)):
        return False
    if left is right or (kind := python_type_of(left)) is not python_type_of(right):
        return left is right
    if kind in (bool, np.bool_):
        return bool(left == right)
    origins = [
        trace.outside.origin_of(x) if isinstance(x, Scalar) else Origin.pinned(x, repr(x))
        for x in (left, right)
    ]
    if None not in origins:
        return trace.recorder.outcome(operator.is_, *filter(None, origins))
    traced = [x for x, origin in zip((left, right), origins, strict=True) if origin is None]
    # Python keeps one object for each small int, however it was computed.
    if kind is not int and any(map(_is_new, traced)):
        return False
    values = [x.read() for x in traced]
    if None not in map(trace.peek, values) and (left != right) & ((left == left) | (right == right)):
        return False
    raise Obstacle(
        "Tenfold cannot tell whether these two numbers are one object.",
        "Compare them with == or math.isnan.",
        user_line(),
        *values,
    )


def _is_new(x: Scalar) -> bool:
    maker = x.read().handle.owner
    return not isinstance(maker, Block | RegionOp) and maker.name not in ("ten.select", "ten.constant")


def real_if_nan(trace: CapturingTrace, x: Scalar) -> Any:
    """For code without hooks, which may ask whether `x` is `np.nan`."""
    if (origin := trace.outside.origin_of(x)) and type(origin.value) is float and x != x:
        trace.recorder.guard_identity(origin)
        return origin.value
    return x


class Members:
    """Stands for a container to the right of `in`, which finds a NaN by its identity alone."""

    def __init__(self, trace: CapturingTrace, container: Collection[Any]) -> None:
        self._trace, self._container = trace, container

    def __contains__(self, item: Any) -> bool:
        origin = self._trace.outside.origin_of(item)
        if origin and type(origin.value) is float and item != item:
            return any(are_one_number(self._trace, item, member) for member in self._container)
        return item in self._container
