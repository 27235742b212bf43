"""The algebra of symbolic sizes, against plain ints."""

import operator
import random
from itertools import product

import pytest
from xdsl.context import Context
from xdsl.parser import Parser

from tenfold.dialects.affine.sizes import (
    Size,
    Symbol,
    UndecidedError,
    divides,
    greatest,
    highest,
    least,
    lowest,
    pieces,
    possibly,
    provably,
    substitute,
    text,
)
from tenfold.dialects.size_syntax import parse_size
from tenfold.runtime.sizes import evaluate
from tenfold.size_expressions import expression

SYMBOLS = Symbol("n"), Symbol("m", low=2), Symbol("k", low=1, high=9)
N, M, K = map(Size.of, SYMBOLS)
POINTS = [dict(zip("nmk", x, strict=True)) for x in product((0, 1, 2, 7, 64), (2, 3, 12), (1, 4, 9))]


def random_size(rng, depth):
    """A size, and its value at each of the points."""
    if not depth:
        leaf = rng.choice([*"nmk", *range(-3, 9)])
        return {"n": N, "m": M, "k": K}.get(leaf, leaf), [point.get(leaf, leaf) for point in POINTS]
    (a, firsts), (b, seconds) = random_size(rng, depth - 1), random_size(rng, rng.randrange(depth))
    function = rng.choice(
        [operator.add, operator.sub, operator.mul, operator.floordiv, operator.mod, max, min]
    )
    if function in (operator.floordiv, operator.mod):
        b, seconds = greatest(b, 1), [max(x, 1) for x in seconds]
    size = {max: greatest, min: least}.get(function, function)(a, b)
    return size, list(map(function, firsts, seconds))


def test_random_sizes_have_their_values_bounds_and_text(sample):
    for seed in sample(range(3000), 200):
        size, values = random_size(random.Random(seed), 3)
        parsed = parse_size(Parser(Context(), text(size)))
        for point, value in zip(POINTS, values, strict=True):
            assert evaluate(expression(size), point) == value, seed
            for each in size, parsed:
                assert substitute(each, lambda symbol, point=point: point[symbol.name]) == value, seed
        assert lowest(size) <= min(values), seed
        assert max(values) <= highest(size), seed


def test_names_cancel():
    assert [(N + 3) - N, N * M // M - N, (4 * N + 3) // 4 - N, N * K % K] == [3, 0, 0, 0]
    assert divides(M, M * N + M)
    assert not divides(2, N)


def test_what_is_proved():
    assert provably(N * M, ">=", N)
    assert provably(N % 4, "<", 4)
    assert provably(pieces(N, 8) * 8, ">=", N)
    assert provably(least(N, M), "<=", N)
    assert possibly(N, "<", M)
    assert possibly(N, ">", M)


@pytest.mark.parametrize("question", [int, range, lambda n: n > 4, lambda n: max(n, M), lambda n: n / 2])
def test_outside_a_trace_no_answer_is_guessed(question):
    with pytest.raises(UndecidedError):
        question(N)


def test_division_binds_as_in_mlir():
    assert text((N + 7) // 8) == "((n + 7) floordiv 8)"
    assert text(parse_size(Parser(Context(), "n + 17 floordiv 8"))) == "n + 2"
