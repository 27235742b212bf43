"""Passes an outside int of 64 to 128 unsigned bits, such as a generator's state, as run-time limbs."""

from __future__ import annotations

from functools import partial
from typing import TYPE_CHECKING

import numpy as np

from tenfold.dialects.affine import I64, Interval
from tenfold.frontend.capture.recorder import Origin
from tenfold.frontend.flow.retries import Culprit, Obstacle
from tenfold.frontend.integers.expressions import FALLBACKS, Expression
from tenfold.frontend.integers.limbs import ONES
from tenfold.frontend.integers.tracer import Integer, as_tracer
from tenfold.frontend.integers.widths import limb_count, limb_range

if TYPE_CHECKING:
    from tenfold.frontend.capture.tracing import CapturingTrace

_END = 2**128
_BY_VALUE = Culprit("wide inputs")
"""Blamed as a loop would be, if such an input meets code that needs an i64. The next trace has constants."""


def is_wide_input(trace: CapturingTrace, value: object) -> bool:
    if type(value) is not int or not I64.high < value < _END:
        return False
    # Masks and moduli seldom change, and as constants they make division free.
    is_round = 1 in (value.bit_count(), (value + 1).bit_count())
    return not is_round and not trace.flow.retries.treatment(_BY_VALUE.loop).unrolled_for


def wide_input(trace: CapturingTrace, origin: Origin) -> Integer:
    recorder, count = trace.recorder, limb_count(Interval(0, origin.value))
    recorder.guard_type(origin)
    has_limbs = recorder.computed(partial(_has_limbs, count), origin, name=f"the size of {origin.name}")
    recorder.guard_identity(has_limbs)
    origins = [recorder.computed(partial(_limb, k), origin, name=origin.name) for k in range(count)]
    parts = [trace.inputs.scalar(x).read() for x in origins]
    FALLBACKS[trace] = partial(
        Obstacle, "This int is too large here.", "Keep it within 64 bits.", None, _BY_VALUE
    )
    return as_tracer(Expression.of_limbs(parts, limb_range(count, is_signed=False), is_wide=True))


def _has_limbs(count: int, number: int) -> bool:
    return not number >> 64 * count


def _limb(k: int, number: int) -> np.uint64:
    return np.uint64(number >> 64 * k & ONES)
