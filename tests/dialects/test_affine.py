"""The transfer functions against brute force: a description holds every value that can occur."""

import itertools
import math
import operator
import random

import numpy as np
import pytest

from tenfold.dialects.affine import (
    I64,
    INTERVAL_RULES,
    U64,
    Index,
    Interval,
    Var,
    form_of,
    inequality,
    interval_of,
    truth_of,
)
from tenfold.dialects.dtypes import BOOL
from tenfold.dialects.ten import ELEMENTWISE

ORDERINGS = {
    "less": operator.lt, "less_equal": operator.le, "greater": operator.gt, "greater_equal": operator.ge,
}  # fmt: skip
COMPARISONS = ORDERINGS | {"equal": operator.eq, "not_equal": operator.ne}
UNARY = {"cast": int, "negative": operator.neg, "absolute": abs}
BINARY = COMPARISONS | {
    "add": operator.add, "subtract": operator.sub, "multiply": operator.mul, "power": operator.pow,
    "floor_divide": operator.floordiv, "remainder": operator.mod, "minimum": min, "maximum": max,
    "left_shift": operator.lshift, "right_shift": operator.rshift,
    "bitwise_and": operator.and_, "bitwise_or": operator.or_, "bitwise_xor": operator.xor,
}  # fmt: skip
IN_PYTHON = UNARY | BINARY | {"select": lambda condition, a, b: a if condition else b}


def arity(function):
    return 1 if function in UNARY else 3 if function == "select" else 2


def members(interval):
    return range(interval.low, interval.high + 1)


def short_interval(rng, room):
    """Most lie at zero or at an end of the room, where the rules have their cases."""
    low = rng.choice((0, 0, room.low, room.high, rng.randint(*room))) + rng.randint(-4, 8)
    return Interval(low, low + rng.choice((0, 1, 2, 7))).clipped(room)


def test_every_rule_is_tested_here():
    assert INTERVAL_RULES.keys() == {*IN_PYTHON, "multiply_high"} <= ELEMENTWISE.keys()


@pytest.mark.parametrize("function", sorted(INTERVAL_RULES.keys() - {"cast"}))
def test_an_interval_holds_what_the_machine_gives(function, exhaustive):
    rng, op = random.Random(function), ELEMENTWISE[function]
    dtypes = [BOOL, *map(np.dtype, ("i1", "u1", "i8", "u8"))]
    dtypes = [x for x in dtypes if x.kind in getattr(op, "kinds", "biu") and x == getattr(op, "word", x)]
    for dtype in dtypes * (400 if exhaustive else 40):
        kinds = [BOOL, dtype, dtype] if function == "select" else [dtype] * arity(function)
        operands = [short_interval(rng, Interval.of_dtype(x)) for x in kinds]
        grid = np.meshgrid(
            *(np.array(list(members(x)), kind) for x, kind in zip(operands, kinds, strict=True))
        )
        with np.errstate(all="ignore"):
            results = op.evaluate(*grid)
        room = Interval.of_dtype(results.dtype)
        claimed = (interval_of(function, *operands) or room).wrapped(room)
        assert Interval(int(results.min()), int(results.max())).within(claimed), (dtype, operands)


@pytest.mark.parametrize("function", IN_PYTHON)
def test_an_interval_holds_what_python_gives(function, exhaustive):
    rng = random.Random(function)
    for _ in range(1000 if exhaustive else 100):
        samples = [short_interval(rng, Interval(-40, 40)) for _ in range(arity(function))]
        operands = samples
        if function not in ("floor_divide", "right_shift"):
            ends = (((x.low, x.low, -math.inf), (x.high, x.high, math.inf)) for x in samples)
            operands = [Interval(rng.choice(lows), rng.choice(highs)) for lows, highs in ends]
        if function in ("left_shift", "right_shift", "power") and operands[1].is_signed:
            continue
        claimed = INTERVAL_RULES[function](*operands)
        for point in itertools.product(*map(members, samples)):
            if function not in ("floor_divide", "remainder") or point[1]:
                assert claimed.low <= IN_PYTHON[function](*point) <= claimed.high, (operands, point)


@pytest.mark.parametrize("function", sorted(IN_PYTHON))
def test_a_form_equals_the_result(function, exhaustive):
    rng, variables = random.Random(function), [Var(0, 3), Var(1, 4)]
    points = [dict(zip(variables, at, strict=True)) for at in itertools.product(range(3), range(4))]
    for _ in range(1000 if exhaustive else 100):
        operands = [
            Index([(var, rng.choice((0, 0, 0, 1, 1, -2))) for var in variables], rng.randint(-3, 5))
            for _ in range(arity(function))
        ]
        if (form := form_of(function, *operands)) is not None:
            values = [IN_PYTHON[function](*(x.evaluate(at.get) for x in operands)) for at in points]
            assert [form.evaluate(at.get) for at in points] == values, operands
            assert form.interval == (min(values), max(values))


def test_a_form_knows_more_than_its_interval():
    i = Index.of(Var(0, 10))
    assert form_of("minimum", i, i + 1) == form_of("remainder", i, i + 1) == i
    assert form_of("less", i, i + 1) == Index.of(1)
    assert interval_of("less", i.interval, (i + 1).interval) == (0, 1)
    assert form_of("multiply", i, i) is None and interval_of("multiply", i.interval, i.interval) == (0, 81)


@pytest.mark.parametrize("function", COMPARISONS)
def test_intervals_settle_a_comparison_whenever_they_can(function):
    intervals = [Interval(*ends) for ends in itertools.combinations_with_replacement(range(4), 2)]
    for a, b in itertools.product(intervals, repeat=2):
        first, *others = {COMPARISONS[function](x, y) for x in members(a) for y in members(b)}
        assert truth_of(function, a, b) == (None if others else first)


@pytest.mark.parametrize("function", ORDERINGS)
def test_the_normal_form_means_what_the_comparison_does(function):
    for a, b in itertools.product(range(3), repeat=2):
        asked, truth = inequality(function, a, b), ORDERINGS[function](a, b)
        assert [x.smaller + x.margin <= x.larger for x in (asked, asked.negated())] == [truth, not truth]


def test_the_interval_of_a_dtype():
    for dtype in map(np.dtype, "bBhHiIqQ"):
        assert Interval.of_dtype(dtype) == (np.iinfo(dtype).min, np.iinfo(dtype).max)
    assert (Interval.of_dtype(BOOL), I64.low, U64.high) == ((0, 1), -(2**63), 2**64 - 1)
