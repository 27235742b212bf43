"""Complex arithmetic and ordering, operation for operation as NumPy's loops do them."""

from collections.abc import Callable

from tenfold.codegen.elements.builder import recipe
from tenfold.codegen.elements.toolkit import (
    copysign,
    first_of,
    is_finite,
    is_infinite,
    is_nan,
    multiply_add,
    shared,
)
from tenfold.dialects.dtypes import IS_NUMPY_2_6
from tenfold.dialects.ten.builder import Operand, Value


def parts(z: Value) -> tuple[Value, Value]:
    return z.apply("real"), z.apply("imag")


def join(real: Value, imag: Operand) -> Value:
    return real.apply("complex", imag)


@recipe("conjugate", "c")
def _conjugate(z: Value) -> Value:
    x, y = parts(z)
    return join(x, -y)


@recipe("multiply", "c")
def _multiply(z: Value, w: Value) -> Value:
    (a, b), (c, d) = parts(z), parts(w)
    # NumPy's own loop fuses these products wherever the CPU can.
    return join(multiply_add(a, c, -(b * d)), multiply_add(a, d, b * c))


def _by_magnitude(z: Value) -> tuple[Value, Value, Value]:
    """For Smith's division: whether the real part is the larger, the parts' ratio, and |z|^2 / larger."""
    x, y = parts(z)
    wide = abs(x) >= abs(y)
    large, small = wide.select(x, y), wide.select(y, x)
    ratio = small / large
    return wide, ratio, large + small * ratio


@recipe("divide", "c")
@shared
def _divide(z: Value, w: Value) -> Value:
    (a, b), (wide, ratio, denominator) = parts(z), _by_magnitude(w)
    scale = 1 / denominator
    x, y = parts(wide.select(join(a + b * ratio, b - a * ratio), join(a * ratio + b, b * ratio - a)))
    return w.equal(0).select(join(a * float("inf"), b * float("inf")), join(x * scale, y * scale))


@recipe("reciprocal", "c")
def _reciprocal(z: Value) -> Value:
    wide, ratio, denominator = _by_magnitude(z)
    real = wide.select(1, ratio) / denominator
    if IS_NUMPY_2_6:
        x, y = parts(z)
        real = (x.equal(0) & y.equal(0)).select(float("inf"), real)
    return join(real, -wide.select(ratio, 1) / denominator)


@recipe("absolute", "c")
def _absolute(z: Value) -> Value:
    x, y = parts(z)
    return x.apply("hypot", y)


@recipe("sign", "c")
def _sign(z: Value) -> Value:
    (x, y), length = parts(z), abs(z)
    nan = z.like(complex("nan+nanj"))
    along_axis = first_of(
        (is_infinite(x) & is_infinite(y), nan),
        (is_infinite(x), join(copysign(1, x), 0)),
        otherwise=join(x.like(0), copysign(1, y)),
    )
    return first_of(
        (is_infinite(length), along_axis), (length.equal(0), 0), otherwise=join(x / length, y / length)
    )


@recipe("rint", "c")
def _rint(z: Value) -> Value:
    x, y = parts(z)
    return join(x.apply("rint"), y.apply("rint"))


@recipe("isnan", "c")
def _has_nan(z: Value) -> Value:
    x, y = parts(z)
    return is_nan(x) | is_nan(y)


@recipe("isinf", "c")
def _isinf(z: Value) -> Value:
    x, y = parts(z)
    return is_infinite(x) | is_infinite(y)


@recipe("isfinite", "c")
def _isfinite(z: Value) -> Value:
    x, y = parts(z)
    return is_finite(x) & is_finite(y)


@recipe("equal", "c")
def _equal(z: Value, w: Value) -> Value:
    (a, b), (c, d) = parts(z), parts(w)
    return a.equal(c) & b.equal(d)


@recipe("not_equal", "c")
def _not_equal(z: Value, w: Value) -> Value:
    return ~z.equal(w)


def _lexicographic(comparison: str) -> Callable[[Value, Value], Value]:
    def compare(z: Value, w: Value) -> Value:
        (a, b), (c, d) = parts(z), parts(w)
        by_real = a.apply(comparison, c) & ~(is_nan(b) | is_nan(d))
        return a.equal(c).select(b.apply(comparison, d), by_real)

    return compare


for _name in ("less", "less_equal", "greater", "greater_equal"):
    recipe(_name, "c")(_lexicographic(_name))

recipe("maximum", "c")(lambda z, w: (_has_nan(z) | (z >= w)).select(z, w))
recipe("minimum", "c")(lambda z, w: (_has_nan(z) | (z <= w)).select(z, w))
recipe("fmax", "c")(lambda z, w: (_has_nan(w) | (z >= w)).select(z, w))
recipe("fmin", "c")(lambda z, w: (_has_nan(w) | (z <= w)).select(z, w))
