"""The rule of each primitive, against finite differences and at the points where those say nothing."""

import numpy as np
import pytest

from support.derivatives import check_derivatives, evaluate, grad, jvp, vjp
from tenfold.dialects import ten
from tenfold.passes.autodiff.activity import NO_DERIVATIVE
from tenfold.passes.autodiff.routines import ROUTINE_TANGENTS
from tenfold.passes.autodiff.rules import FORWARD, REVERSE, TANGENT

INF, NAN = np.inf, np.nan


def numbers(shape, letter="f", seed=0):
    rng = np.random.default_rng(seed)
    real = rng.uniform(0.2, 0.9, shape)
    return np.asarray(real + 1j * rng.uniform(-0.9, 0.9, shape) if letter == "c" else real)


def test_every_primitive_has_a_rule_or_is_marked_as_having_none():
    for primitive in ten.PRIMITIVES:
        kinds = (
            primitive in TANGENT,
            primitive in FORWARD and primitive in REVERSE,
            primitive in NO_DERIVATIVE,
            issubclass(primitive, ten.TransformOp),
            primitive in (ten.HostCallOp, ten.OpaqueOp),  # A derivative through these is refused.
        )
        assert sum(kinds) == 1, primitive.name


def test_every_routine_with_an_inexact_result_has_a_rule():
    made_after_autodiff = {"lu", "lu_solve", "lu_solve_transposed", "prod", "cumprod", "cholesky_large"}
    without = {"argsort", "argpartition", "dense_rank", "nonzero", "qr_raw", "schur", *made_after_autodiff}
    # A draw is a constant, and the rules of ufuncs are in a table of their own.
    routines = {x for x in ten.external.ROUTINES if not x.startswith(("draw.", "ufunc."))}
    assert routines - ROUTINE_TANGENTS.keys() == without


UNIFORM = [
    (name, letter)
    for name, op in ten.ELEMENTWISE.items()
    for letter in "fc"
    if op in TANGENT and letter in getattr(op, "kinds", "") and name != "surrogate"
]


@pytest.mark.parametrize(("name", "letter"), UNIFORM)
def test_elementwise(name, letter):
    shapes = [(3, 1), (4,)][: ten.ELEMENTWISE[name].arity]
    operands = [numbers(shape, letter, seed) + (name == "arccosh") for seed, shape in enumerate(shapes)]
    check_derivatives(lambda x, *rest: x.apply(name, *rest), *operands)
    with np.errstate(invalid="ignore"):
        defined = np.isfinite(ten.ELEMENTWISE[name].evaluate(-operands[0], *operands[1:])).all()
    if defined:
        check_derivatives(lambda x, *rest: x.apply(name, *rest), -operands[0], *operands[1:], order=1)


def index(x, values):
    return x.builder.constant(values, np.int64)


def scattered(combine, *places):
    return lambda x, new: x.scatter(new, *(index(x, place) for place in places), combine=combine)


ARRAYS = {
    "select": (lambda a, b: (abs(a) > 0.6).select(a, b), (3, 1), (4,)),
    "select a constant": (lambda a, b: (abs(b) > 0.6).select(2, a), (), (4,)),
    "constant divisor": (lambda x: x / 3, (3,)),
    "constant powers": (lambda x: x.apply("power", 2) + x.apply("power", 3), (3,)),
    "cast to complex": (lambda x: x.cast(np.complex128) * 1j, (3,)),
    "cast to real": (lambda x: x.cast(np.float64), (3,)),
    "broadcast": (lambda x: x.broadcast((2, 3, 4, 5), (1, 3)), (3, 1)),
    "reshape and transpose": (lambda x: x.reshape((2, 3, 4)).transpose((1, 2, 0)), (6, 4)),
    "slice": (lambda x: x.slice((4, 1), (2, 2), (-2, 2)) * x.slice((0, 0), (2, 2)), (5, 4)),
    "slices of a view": (
        lambda x: x.transpose((1, 2, 0)).reshape((12, 2)).slice((3, 0), (2, 2)) * x.reduce("add"),
        (2, 3, 4),
    ),
    "flip": (lambda x: x.slice((2, 0), (3, 2), (-1, 1)) * x, (3, 2)),
    "moving slice": (lambda x: x.slice((1,), (2,), (2,), {0: index(x, 9)}), (7,)),
    "empty slice": (lambda x: x.slice((0,), (0,)).reduce("add") + x, (3,)),
    "update": (lambda x, new: x.update(new, (3,), (-2,), {0: index(x, 1)}), (6,), (2,)),
    "update by a constant": (lambda x: x.update(x.like(7).broadcast((2,)), (1,)), (4,)),
    "concatenate": (
        lambda a, b: a.builder.concatenate([a, a.like(1).broadcast((2, 1)), b, a], 1),
        (2, 3),
        (2, 0),
    ),
    "gather": (lambda x: x.gather(index(x, [[2], [0], [2]]), index(x, [1, 1, 9])), (3, 4, 2)),
    "one write": (scattered(None, 1), (3, 2), (2,)),
    "few writes": (scattered(None, [29, 3, 44]), (30,), (3,)),
    "many writes": (scattered(None, [[1], [0], [1]], [1, 1]), (2, 3, 2), (3, 2, 2)),
    **{
        f"scatter {combine}": (scattered(combine, [2, 0, 2, 2]), (3, 2), (4, 2))
        for combine in ("add", "subtract", "multiply", "divide", "maximum", "fmin")
    },
    **{
        f"reduce {combine}": (lambda x, combine=combine: x.reduce(combine, (0, 2)), (2, 3, 2))
        for combine in ("add", "multiply", "maximum", "minimum", "fmax", "fmin")
    },
    "reduce nothing": (lambda x: x.reduce("multiply", ()), (2,)),
    "empty product": (lambda x: x.reduce("multiply", (1,)), (2, 0)),
    **{
        f"cumulative {combine}": (lambda x, combine=combine: x.cumulative(combine, 1), (2, 4, 2))
        for combine in ("add", "subtract", "multiply", "maximum")
    },
    "matrix product": (lambda a, b: a.contract(b, [(1, 0)]), (2, 3), (3, 4)),
    "transposed product": (lambda a, b: a.contract(b.transpose((1, 0)), [(1, 0)]), (2, 3), (4, 3)),
    "outer product": (lambda a: a.contract(a, []), (3,)),
    "tangled product": (
        lambda a, b: a.contract(b, [(3, 0), (0, 4)], [(4, 1), (1, 3)]),
        *((2, 3, 2, 4, 2), (4, 2, 3, 3, 2)),
    ),
    "sort": (lambda x: x.builder.library("sort", x), (2, 5)),
}
REAL_ARRAYS = {
    "ldexp": (lambda x: x.apply("ldexp", index(x, [[-2], [3]])), (3,)),
    "heaviside at zero": (lambda x: x.like(0).apply("heaviside", x), (3,)),
    "cumulative logaddexp": (lambda x: x.cumulative("logaddexp", 0), (4, 2)),
    **{
        f"reduce {combine}": (lambda x, combine=combine: x.reduce(combine, (1,)), (2, 3))
        for combine in ("logaddexp", "logaddexp2", "hypot")
    },
}


@pytest.mark.parametrize(
    ("name", "letter"), [*((name, "f") for name in ARRAYS | REAL_ARRAYS), *((name, "c") for name in ARRAYS)]
)
def test_arrays(name, letter):
    f, *shapes = (ARRAYS | REAL_ARRAYS)[name]
    check_derivatives(f, *(numbers(shape, letter, seed) for seed, shape in enumerate(shapes)))


@pytest.mark.parametrize("name", ["reduce multiply", "cumulative multiply", "scatter multiply"])
@pytest.mark.parametrize("zeros", [1, 2, 3])
def test_products_with_zeros(name, zeros):
    f, *shapes = ARRAYS[name]
    *others, x = (numbers(shape) for shape in shapes)
    x.flat[[0, 4, 6][:zeros] if "reduce" not in name else [0, 1, 6][:zeros]] = 0
    check_derivatives(f, *others, x, order=3 if zeros == 3 else 2)


POINTS = {
    "abs at zero": (abs, [0.0, -0.0, -2], [0, 0, -1]),
    "tied maxima": (lambda x: x.reduce("maximum"), [3, 1, 3, 3.0], [1 / 3, 0, 1 / 3, 1 / 3]),
    "tied maximum": (lambda x: x.apply("maximum", 1), [0, 1, 2.0], [0, 0.5, 1]),
    "fmax skips NaN": (lambda x: x.apply("fmax", NAN), [1.0], [1]),
    "fmax reduction skips NaN": (lambda x: x.reduce("fmax"), [1, NAN], [1, 0]),
    "tied scatter": (
        lambda x: scattered("maximum", [0, 0])(x.like(1).broadcast((1,)), x),
        [1, 1.0],
        [1 / 3] * 2,
    ),
    "zeroth power": (lambda x: x.apply("power", 0), [0.0, INF], [0, 0]),
    "first power": (lambda x: x.apply("power", 1), [0.0, -3], [1, 1]),
    "powers of zero": (lambda p: p.like(0).apply("power", p), [0.5, 2], [0, 0]),
    "hypot at the origin": (lambda x: x.apply("hypot", 0) + x.reduce("hypot"), [0.0], [0]),
    "logaddexp of infinities": (lambda x: x.apply("logaddexp", -INF), [-INF, 0, INF], [0.5, 1, 1]),
    "huge logaddexp": (lambda x: x.reduce("logaddexp"), [1e300, 1e300, -INF], [0.5, 0.5, 0]),
    "unpicked NaN": (lambda x: (x > 0).select(x.apply("sqrt"), x), [-1, 0, 4.0], [1, 1, 0.25]),
    "steps": (lambda x: x.apply("floor") + x.cast(np.int32).cast(x.dtype), [1.5], [0]),
    "stop_gradient": (lambda x: x * x.builder.emit(ten.StopGradientOp, [x])[0], [3.0], [3]),
    "second, at a zero cotangent": (grad(lambda x: x.apply("sin").apply("power", 2)), [0.0], [2]),
    "second, of a product at zero": (grad(lambda x: x * x), [0.0], [2]),
    "third, of a cube at zero": (grad(grad(lambda x: x.apply("power", 3))), [0.0], [6]),
    "second, of a saturated logaddexp": (
        grad(lambda x: x.apply("logaddexp", 0)),
        [-900, 0, 900.0],
        [0, 0.25, 0],
    ),
    "steepest ascent": (lambda z: abs(z) * abs(z), [3 + 4j], [6 + 8j]),
}


@pytest.mark.parametrize("name", POINTS)
def test_special_points_in_both_modes(name):
    f, x, expected = POINTS[name]
    x, expected = np.array(x), np.array(expected)
    np.testing.assert_allclose(evaluate(grad(f), x)[0], expected, rtol=1e-15)
    for direction, slope in zip(np.eye(len(x), dtype=x.dtype), expected.real, strict=True):
        _, tangent = evaluate(jvp(lambda x: f(x).reduce("add"), 1), x, direction)
        np.testing.assert_allclose(tangent, slope, rtol=1e-15)


@pytest.mark.parametrize("dtype", [np.float16, "bfloat16", np.float32])
def test_a_cotangent_keeps_its_argument_s_dtype(dtype):
    x = np.array([0.5, 2], dtype)
    _, cotangent = evaluate(vjp(lambda x: (x * x).cast(np.float64), 1), x, np.array([1.0, 3.0]))
    assert cotangent.dtype == x.dtype
    assert cotangent.tolist() == [1, 12]
