"""The inverse trigonometric functions: a multiple of pi/4, plus an odd polynomial on [-1/2, 1/2]."""

from collections.abc import Mapping, Sequence

from tenfold.codegen.elements.builder import Values, recipe
from tenfold.codegen.elements.coefficients import ARCSIN, ARCTAN, HALF_PI
from tenfold.codegen.elements.floats import signbit
from tenfold.codegen.elements.toolkit import (
    copysign,
    first_of,
    flip_sign,
    for_width,
    format_of,
    fused,
    is_infinite,
    is_outside,
    multiply_add,
    polynomial,
    shared,
    sqrt,
    when_any,
)
from tenfold.dialects.ten import Value


def _odd_series(x: Value, square: Value, fits: Mapping[int, Sequence[float]]) -> Value:
    return multiply_add(x * square, polynomial(square, fits), x)


def _plus_right_angles(angle: Value, count: Value) -> Value:
    leading, trailing, _ = for_width(angle, HALF_PI)
    return fused(count, leading, multiply_add(count, trailing, angle))


def _folded_arcsin(x: Value) -> tuple[Value, Value]:
    """Whether `abs(x)` exceeds 1/2; and its arccosine if so, its arcsine if not."""
    size = abs(x)
    steep = size > 0.5
    square = steep.select(multiply_add(size, -0.5, 0.5), x * x)
    return steep, _odd_series(steep.select(sqrt(square) * 2, size), square, ARCSIN)


@recipe("arcsin", "f")
@shared
def _arcsin(x: Value) -> Value:
    steep, angle = _folded_arcsin(x)
    return copysign(steep.select(_plus_right_angles(-angle, x.like(1)), angle), x)


@recipe("arccos", "f")
@shared
def _arccos(x: Value) -> Value:
    steep, angle = _folded_arcsin(x)
    angle = flip_sign(angle, x)
    return _plus_right_angles(steep.select(angle, -angle), steep.select(1 - copysign(1, x), 1))


def _first_quadrant(steep: Value, small: Value, large: Value) -> tuple[Value, Value]:
    """The angle of a point as a small one and a count of right angles, given its ordered coordinates."""
    diagonal = small + small > large
    slope = diagonal.select(small - large, small) / diagonal.select(small + large, large)
    angle = _odd_series(slope, slope * slope, ARCTAN)
    return steep.select(-angle, angle), diagonal.select(0.5, steep.select(small.like(1), 0))


@recipe("arctan", "f")
@shared
def _arctan(x: Value) -> Value:
    size = abs(x)
    steep = size > 1
    return copysign(
        _plus_right_angles(*_first_quadrant(steep, steep.select(1, size), steep.select(size, 1))), x
    )


@recipe("arctan2", "f")
@shared
def _arctan2(y: Value, x: Value) -> Value:
    form, rise, run = format_of(x), abs(y), abs(x)
    steep = rise > run
    small, large = steep.select(run, rise), steep.select(rise, run)

    def with_a_quotient() -> Values:
        """Coordinates at the same angle, which can be added and divided."""
        scale, infinite = (large > 1).select(x.like(0.25), 1), is_infinite(small) & is_infinite(large)
        return infinite.select(1, small * scale), first_of(
            (infinite | large.equal(0), 1), otherwise=large * scale
        )

    extreme = is_outside(large, form.smallest_normal, form.largest / 2)
    angle, count = _first_quadrant(steep, *when_any(extreme, with_a_quotient, (small, large)))
    return copysign(_plus_right_angles(flip_sign(angle, x), signbit(x).select(2 - count, count)), y)
