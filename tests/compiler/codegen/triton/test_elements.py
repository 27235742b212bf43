"""Every elementwise primitive has a Triton form that means what NumPy's does, and that compiles."""

import itertools

import numpy as np
import pytest

from support.elements import assert_nowhere, differs, edge_values, operands_for
from support.gpu import compile_kernels, interpret, plan_of
from support.ir_programs import function_of
from support.primitives import assert_right, lowered, signatures
from tenfold.dialects.dtypes import DTYPES, NAMES, kind
from tenfold.dialects.ten import ELEMENTWISE


@pytest.mark.parametrize("name", ELEMENTWISE)
def test_agrees_with_numpy(name, sample, exhaustive):
    # Each block of this one runs a long loop in the interpreter.
    count = 128 if name == "power_modulo" and not exhaustive else 2048
    for dtypes, parameters in sample(signatures(name), 30 if name == "cast" else 3):
        operands = operands_for(dtypes, 200)
        chosen = np.random.default_rng(0).permutation(len(operands[0]))[:count]
        operands = [x[chosen] for x in operands]
        (actual,) = interpret(function_of(lowered(name, parameters), *operands), operands)
        assert_right(name, operands, parameters, actual, "triton")


@pytest.mark.parametrize("name", ELEMENTWISE)
def test_has_a_form_for_every_dtype(name):
    for dtypes, parameters in signatures(name):
        plan_of(function_of(lowered(name, parameters), *(np.zeros(2, dtype) for dtype in dtypes)))


def test_compiles(sample):
    """A dozen primitives to a kernel, because most of Triton's time goes to the kernel as such."""
    cases = [(name, *each) for name in ELEMENTWISE for each in signatures(name)]
    cases = [
        case for case in cases if NAMES[case[1][-1]] in ("bool", "u8", "i64", "bf16", "f32", "f64", "c64")
    ]
    cases.sort(key=lambda case: NAMES[case[1][-1]])
    for first in sample(range(0, len(cases), 12), 2):
        dozen = cases[first : first + 12]

        def body(*operands, dozen=dozen):
            rest = iter(operands)
            return tuple(lowered(name, p)(*(next(rest) for _ in dtypes))[0] for name, dtypes, p in dozen)

        # Scalars and tiles take different ways through Triton.
        operands = [np.zeros(20 if first % 36 else (), dtype) for _, dtypes, _ in dozen for dtype in dtypes]
        assert compile_kernels(plan_of(function_of(body, *operands))), dozen


@pytest.mark.parametrize("dtype", DTYPES.values(), ids=DTYPES)
def test_literals_keep_their_type_and_bits(dtype, sample):
    x = edge_values(dtype)[:40]
    numbers = [*sample(edge_values(dtype)[:40], 5), *np.array([0.1, -0.0]).astype(dtype)]
    names = ["less", "add", *(["multiply"] if kind(dtype) != "c" else [])]

    def body(x):
        for number in numbers:
            literal = x.builder.constant(number)
            yield x.equal(x.like(1)).select(x, literal)
            for name in names:
                yield from (x.apply(name, literal), literal.apply(name, x))

    function = function_of(lambda x: tuple(body(x)), x)
    results = iter(interpret(function, [x]))
    for number in numbers:
        literal = np.full_like(x, number)
        with np.errstate(all="ignore"):
            pairs = itertools.product(names, ((x, literal), (literal, x)))
            expected = [np.where(x == 1, x, literal), *(ELEMENTWISE[n].evaluate(*pair) for n, pair in pairs)]
        for wanted in expected:
            actual = next(results)
            assert_nowhere(differs(actual, wanted), [x], actual, wanted, f"beside {number!r}")


def test_a_recipe_branches_on_operands_of_different_shapes():
    column, row = np.array([[2**60], [-7], [0]]), np.array([3, -(2**55), 0, 1, 12])
    function = function_of(lambda a, b: (a // b, a.apply("gcd", b), a.apply("power", b & 7)), column, row)
    with np.errstate(all="ignore"):
        expected = column // row, np.gcd(column, row), column ** (row & 7)
    np.testing.assert_array_equal(interpret(function, [column, row]), expected)
    compile_kernels(plan_of(function))
