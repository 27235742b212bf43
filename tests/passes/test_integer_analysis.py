"""What the passes and the front end claim about random integer programs, against what those compute."""

import itertools
import random

import numpy as np
import pytest
from xdsl.dialects.builtin import UnknownLoc

from support.tracing import Recording
from tenfold.dialects import ten
from tenfold.dialects.affine import INTERVAL_RULES, Interval
from tenfold.dialects.ten.regions import build_block, primitives
from tenfold.dialects.types import array_type
from tenfold.frontend.affine import linear
from tenfold.frontend.tracer import Tracer
from tenfold.passes.conditions import implied_by
from tenfold.passes.integer_analysis import IntegerAnalysis

UNARY = ("negative", "absolute", "invert")
ORDERINGS = ("less", "less_equal", "greater", "greater_equal")
BINARY = sorted(INTERVAL_RULES.keys() - {"cast", "select", "multiply_high", *UNARY})


def near_the_ends(dtype):
    low, high = Interval.of_dtype(np.dtype(dtype))
    return [low, low + 1, high - 1, high, high // 2, 0, 1, 2, 3, 7, max(-1, low), max(-5, low)]


def random_values(rng, wide, narrow):
    """Integers of the dtype of `wide`, many of which wrap."""
    values = [wide, narrow.cast(wide.dtype), wide & 7, wide % 5 - 2]
    for _ in range(10):
        a, b = rng.choices(values, k=2)
        b = b if rng.random() < 0.5 else a.like(rng.choice(near_the_ends(a.dtype)))
        match rng.randrange(8):
            case 0:
                value = a.apply(rng.choice(UNARY))
            case 1:
                value = a.apply(rng.choice(ORDERINGS), b).select(*rng.choices((a, b), k=2))
            case 2:
                value = a.cast(rng.choice((bool, np.int8, np.uint16, np.uint64)))
            case 3:
                value = a.apply(rng.choice(("add", "subtract")), b)
            case _:
                value = a.apply(rng.choice(BINARY), b)
        values.append(value.cast(a.dtype))
    return values


def assert_described(forms, computed, seed):
    exact = [np.asarray(x).astype(object).ravel() for x in computed]
    for form, values in zip(forms, exact, strict=True):
        assert Interval(min(values), max(values)).within(form.interval), seed
    for (a, of_a), (b, of_b) in itertools.combinations(zip(forms, exact, strict=True), 2):
        assert Interval(min(gaps := of_a - of_b), max(gaps)).within(a.excess(b)), seed


@pytest.mark.parametrize("dtype", ["i1", "u1", "i8", "u8"])
def test_the_forms_of_the_passes_hold(dtype, exhaustive):
    wide, narrow = np.meshgrid(np.array(near_the_ends(dtype), dtype), np.array([-128, -1, 0, 5, 127], "i1"))
    for seed in range(150 if exhaustive else 15):

        def program(x, y, seed=seed):
            return [Tracer.fresh(value) for value in random_values(random.Random(seed), x.read(), y.read())]

        recording = Recording(program, wide, narrow)
        known = IntegerAnalysis(recording.function.body).known
        forms = [known[x] for x in recording.function.body.last_op.operands]
        assert_described(forms, ten.interpret(recording.function, (wide, narrow)), seed)


def test_the_forms_of_the_front_end_hold(exhaustive):
    for seed in range(250 if exhaustive else 25):
        rng, forms = random.Random(seed), []

        def program(x, y, rng=rng, forms=forms):
            values = random_values(rng, x.read(), y.read())
            forms += map(linear, values)
            return [Tracer.fresh(value) for value in (*values, *(form.value() for form in forms))]

        recording = Recording(program, np.array(0), np.array(0, "i1"))
        calls = [(np.array(x), np.array(rng.choice(near_the_ends("i1")), "i1")) for x in near_the_ends("i8")]
        computed = np.array([recording(*call)[0] for call in calls]).T
        np.testing.assert_array_equal(computed[: len(forms)], computed[len(forms) :], err_msg=str(seed))
        assert_described(forms, computed[: len(forms)], seed)


def test_what_a_condition_implies_holds_wherever_it_does():
    arrays, found = np.meshgrid(*[np.arange(3)] * 3, np.array([0, 1, np.nan])), 0
    for seed in range(30):
        rng = random.Random(seed)

        def condition(arguments, depth, rng=rng):
            if not depth:
                a, b = rng.sample(arguments, 2)
                return getattr(np, rng.choice((*ORDERINGS, "equal")))(a, b)
            a, b = (condition(arguments, rng.randrange(depth)) for _ in range(2))
            return rng.choice((a & b, a | b, ~(a & b), ~(a | b)))

        function = Recording(lambda *arguments: condition(arguments, 2), *arrays).function
        values = dict(zip(function.body.args, arrays, strict=True))
        for op in primitives(function.body):
            values[op.result] = op.evaluate(*(values[x] for x in op.operands), **op.parameters)
        for truth in (True, False):
            for smaller, larger, margin in implied_by(result := function.body.last_op.operands[0], truth):
                assert (values[smaller] + margin <= values[larger])[values[result] == truth].all(), seed
                found += 1
    assert found > 10


@pytest.mark.parametrize(
    ("start", "step", "goes_on", "steps"),
    [
        (0, 1, lambda i: i < 10, 10),
        (0, 1, lambda i: i <= 10, 11),
        (0, 3, lambda i: ~(i.like(9) < i), 4),
        (10, -1, lambda i: i > 0, 10),
        (10, -2, lambda i: i.like(0) <= i, 6),
        (10, -1, lambda i: i < 20, None),
        (2**63 - 5, 1, lambda i: i <= 2**63 - 1, None),
    ],
)
def test_a_counter_bounds_the_steps_of_a_loop(start, step, goes_on, steps):
    def body(builder, state):
        following, rest = state[0] + step, state[1] / 2
        return [(rest > 1) & goes_on(following), following, rest]

    def halve(builder, arguments):
        state = [builder.constant(start, np.int64), *arguments]
        block = build_block([x.type for x in state], body, builder.location)
        return ten.WhileOp.emit(builder, [builder.constant(True), *state], [block], carries=2)

    block = build_block([array_type((), np.dtype(float))], halve, UnknownLoc())
    assert IntegerAnalysis(block).most_steps(primitives(block)[-1]) == steps
