"""Derivatives of control flow, checkpoints and custom rules."""

import numpy as np
import pytest

from support.derivatives import (
    block_of,
    check_derivatives,
    checkpoint,
    cond,
    evaluate,
    expanded,
    grad,
    jvp,
    scan,
    traced,
    vjp,
    while_loop,
)
from support.ir_programs import run_compiled
from tenfold import CompileError
from tenfold.dialects import ten
from tenfold.dialects.types import type_of
from tenfold.passes.autodiff import loops
from tenfold.pipeline import compile_function
from tenfold.runtime.loader import load


def normal(*shape):
    return np.asarray(np.random.default_rng(shape).standard_normal(shape))


def sin(x):
    return x.apply("sin")


def count(x, start=0):
    return x.builder.constant(start, np.int64)


def at(x, i):
    return x.slice([0], [1], shifts={0: i})


def branching(i, x, y):
    return cond(i, [lambda x, y: (sin(x) * y, y), lambda x, y: (x, y.like(1)), lambda x, y: (x * x, y)], x, y)


def recurrent(h, xs, w, reverse=False):
    def step(h, n, x, w):
        h = (h.contract(w, [(0, 0)]) + x).apply("tanh")
        return h, n + 1, h * x, n

    return scan(step, [h, count(h)], [xs], w, reverse=reverse)


def relay(x):
    """The derivative takes two steps to reach the result."""
    one = x.like(1)
    return scan(lambda a, b, c: (sin(b), c * b, c * c), [one, one, x], [], length=3)[0]


def recurrence(x, w):
    def step(x, i, w):
        x = x.update(sin(at(x, i - 1)) * at(w, i) + at(x, i), [0], shifts={0: i})
        return x.scatter(at(x, i) * at(x, i), i.reshape([1]) - 1, combine="add"), i + 1

    return scan(step, [x, count(x, 1)], [], w, length=x.size - 1)[0]


def repeat(x, w, n):
    return while_loop(n > 0, lambda x, n, w: (n > 1, x + 0.01 * sin(x * w), n - 1), [x, n], w)[0]


def until_large(x):
    return while_loop(x < 20, lambda x: (x * 1.5 < 20, x * 1.5 + 0.1 * sin(x)), [x])[0]


def rewriting(x, n):
    def step(x, total, i, n):
        x = x.update(sin(at(x, (i + 1) % 5)), [0], shifts={0: i % 5})
        return i + 1 < n, x, total + at(x, i // 2 % 5) * at(x, i % 3), i + 1

    return while_loop(n > 0, step, [x, at(x, n), count(x)], n)[:2]


def nested(x, ws):
    def step(x, w):
        return cond(
            (w > 0).cast(np.int64), [lambda x, w: repeat(x, w, count(x, 2)), lambda x, w: x * w], x, w
        )

    return scan(step, [x], [ws])


def batched(x, w):
    return ten.VmapOp.emit(
        x.builder, [x, w], [block_of(grad(lambda x, w: sin(x * w)), [w, w])], axes=(1, None), size=2
    )


PROGRAMS = {
    **{f"cond {i}": (branching, np.int64(i), normal(3), normal()) for i in (-1, 1, 2)},
    "scan": (recurrent, normal(2), normal(3, 2), normal(2, 2)),
    "reversed scan": (lambda *x: recurrent(*x, reverse=True), normal(2), normal(3, 2), normal(2, 2)),
    "empty scan": (recurrent, normal(2), normal(0, 2), normal(2, 2)),
    "relay": (relay, np.float64(0.9)),
    "recurrence": (recurrence, normal(5) / 2, normal(5) / 3),
    **{f"while {n}": (repeat, normal(2), normal(), np.int64(n)) for n in (0, 1, 4)},
    "while with writes": (rewriting, normal(40), np.int64(4)),
    "while on a float": (until_large, np.float64(7.0)),
    "nested": (nested, normal(2), np.array([-0.5, 0.7])),
    "checkpoints": (checkpoint(lambda x, y: checkpoint(sin)(x * y) * x), normal(3), normal()),
    "vmap": (batched, normal(3, 2), normal(3)),
}


@pytest.mark.parametrize("name", PROGRAMS)
def test_against_finite_differences(name):
    check_derivatives(*PROGRAMS[name])


@pytest.mark.parametrize("name", PROGRAMS)
def test_compiled_reverse_mode(name):
    f, *arrays = PROGRAMS[name]
    seeds = [normal(*y.shape) for y in evaluate(f, *arrays) if y.dtype.kind == "f"]
    derived, arrays = vjp(f, len(arrays)), [*map(np.asarray, arrays), *seeds]
    results = run_compiled(traced(derived, *arrays), arrays)
    for actual, expected in zip(results, evaluate(derived, *arrays), strict=True):
        np.testing.assert_allclose(actual, expected, rtol=1e-12, atol=1e-14)


@pytest.mark.parametrize("checkpoints", [1, 2, 3, 128])
def test_a_while_loop_is_reversed_whatever_its_length(monkeypatch, checkpoints):
    monkeypatch.setattr(loops, "_MOST_CHECKPOINTS", checkpoints)
    x, w = np.array(0.3), np.array(0.5)
    reverse = compile_function(traced(grad(repeat), x, w, np.int64(0))).program
    forward = compile_function(traced(jvp(repeat, 3), x, w, np.int64(0), x, w)).program
    reverse, forward = load(reverse), load(forward)
    for n in (*range(40), 128, 129, 1000):
        expected = forward.run([x, w, np.array(n), np.array(1.0), np.array(0.0)])[1]
        np.testing.assert_allclose(reverse.run([x, w, np.array(n)])[0], expected, rtol=1e-12)


def test_while_loops_of_different_lengths_are_reversed_in_one_batch(monkeypatch):
    monkeypatch.setattr(loops, "_MOST_CHECKPOINTS", 3)

    def gradients(xs, w, ns):
        block = block_of(grad(repeat), [w, w, count(w)])
        return ten.VmapOp.emit(w.builder, [xs, w, ns], [block], axes=(0, None, 0), size=5)

    arrays = xs, w, ns = normal(5), np.array(0.5), np.array([7, 0, 50, 1, 3])
    expected = [evaluate(jvp(repeat, 3), x, w, n, 1.0, 0.0)[1] for x, n in zip(xs, ns, strict=True)]
    np.testing.assert_allclose(run_compiled(traced(gradients, *arrays), arrays)[0], expected, rtol=1e-12)


def stacked_types(function):
    first = next(op for op in function.walk() if isinstance(op, ten.ScanOp))
    return sorted(str(type_of(x)) for x in first.results[first.carries :])


def test_a_scan_stores_only_the_carries_that_are_read_backwards():
    def f(w, x):
        return scan(lambda x, total, w: (sin(x * w), total + x), [x, x], [], w, length=7)[1]

    assert stacked_types(expanded(grad(f), normal(3), normal(3))) == ["f64[7, 3]"]


def test_a_scan_stores_only_the_overwritten_part_of_a_carry():
    function = expanded(grad(recurrence), normal(100), normal(100))
    assert {"f64[99, 1]", "i64[99]", "i64[99, 1]"} >= set(stacked_types(function))


def test_a_loop_adds_to_a_rearranged_invariant_s_cotangent_in_place():
    def column(total, i, w):
        return sin(total + w.transpose((1, 0)).reshape([200]).gather(i)), i + 1

    def f(w):
        return scan(column, [w.like(0), count(w)], [], w, length=3)[0]

    check_derivatives(f, normal(2, 100))
    loop_ops = [
        op for op in expanded(grad(f), normal(2, 100)).walk() if isinstance(op.parent_op(), ten.ScanOp)
    ]
    assert [op.name for op in loop_ops if op.results and type_of(op.results[0]).size == 200] == [
        "ten.scatter"
    ]


def test_a_check_runs_once():
    def checked(x):
        x.builder.check(x > 0, ValueError, "not positive")
        return sin(x)

    def f(x):
        return scan(lambda x: cond(count(x), [checkpoint(checked)], x), [x], [], length=2)[0]

    function = expanded(grad(grad(f)), normal())
    assert sum(isinstance(op, ten.CheckOp) for op in function.walk()) == 1
    with pytest.raises(ValueError, match="not positive"):
        ten.interpret(function, [-1.0])


def test_checkpoints_lower_scratch_memory():
    def layers(x, w):
        for _ in range(4):
            x = sin(x.contract(w, [(1, 0)]))
        return x

    def scratch(block):
        def f(w, x):
            for _ in range(4):
                x = block(x, w)
            return x

        return compile_function(traced(grad(f), normal(32, 32), normal(512, 32))).program.scratch_bytes

    assert scratch(checkpoint(layers)) < 0.7 * scratch(layers)


def with_jvp(primal, rule, depth=3):
    """`rule(f, x, t)` may call the function itself."""

    def f(x, *others):
        inner = with_jvp(primal, rule, depth - 1)
        blocks = [block_of(primal, [x, *others])]
        if depth:
            blocks.append(block_of(lambda *a: rule(inner, *a), [x, *others, x]))
        return ten.CustomJvpOp.emit(x.builder, [x, *others], blocks, wrt=(0,))[0]

    return f


def with_vjp(primal, backward):
    def f(x):
        blocks = [
            block_of(primal, [x]),
            block_of(lambda x: (primal(x), sin(x)), [x]),
            block_of(backward, [x] * 3),
        ]
        return ten.CustomVjpOp.emit(x.builder, [x], blocks, wrt=(0,))[0]

    return f


def slope(f):
    return lambda x: jvp(f, 1)(x, x.like(1))[1]


@pytest.mark.parametrize("outer", [grad, slope])
@pytest.mark.parametrize("inner", [grad, slope])
def test_custom_rules_hold_in_both_modes_and_at_higher_orders(outer, inner):
    x = np.array(0.5)
    tripling = with_jvp(sin, lambda f, x, t: (f(x), 3 * f(x) * t))
    assert evaluate(inner(tripling), x)[0] == pytest.approx(3 * np.sin(x))
    assert evaluate(outer(inner(tripling)), x)[0] == pytest.approx(9 * np.sin(x))
    residual = with_vjp(abs, lambda x, kept, g: kept * g)
    assert evaluate(inner(residual), x)[0] == pytest.approx(np.sin(x))
    assert evaluate(outer(inner(residual)), x)[0] == pytest.approx(np.cos(x))


def test_a_rule_may_apply_its_function_to_the_tangent():
    linear = with_jvp(lambda x: x.cumulative("add", 0), lambda f, x, t: (f(x), f(t)))
    check_derivatives(lambda x: sin(linear(x)), normal(3))


def test_operands_outside_a_rule_are_differentiated_as_usual():
    f = with_jvp(lambda x, c: sin(x) * c, lambda f, x, c, t: (f(x, c), t * x.apply("cos") * c))
    check_derivatives(f, normal(3), normal())


def test_a_rule_gives_a_derivative_to_a_step_function():
    straight_through = with_jvp(lambda x: x.apply("rint"), lambda f, x, t: (f(x), t))
    loop = grad(lambda x: scan(lambda x: straight_through(x) * 2, [x], [], length=3)[0])
    assert evaluate(loop, np.array(1.2))[0] == 8


@pytest.mark.parametrize(
    ("f", "complaint"),
    [
        (
            grad(with_jvp(sin, lambda f, x, t: (f(x), t * t))),
            "linear in the derivatives, but it applies multiply",
        ),
        (grad(with_jvp(sin, lambda f, x, t: (f(x), until_large(t)))), "applies less"),
        (slope(with_vjp(sin, lambda x, kept, g: g.apply("minimum", 1))), "applies minimum"),
        (
            grad(grad(with_jvp(sin, lambda f, x, t: (f(x), f(x) * t), depth=1))),
            "more often than it was traced",
        ),
    ],
)
def test_refusals(f, complaint):
    with pytest.raises(CompileError, match=complaint):
        compile_function(traced(f, normal())).ir("optimized")
