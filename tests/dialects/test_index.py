"""Index expressions against plain integer arithmetic."""

import itertools
import random

from tenfold.dialects.affine import Index, Var


def random_expression(rng, variables, depth):
    """An expression, and a function that computes it without any simplification."""
    if depth == 0:
        var = rng.choice(variables)
        return Index.of(var), lambda at: at[var]
    index, plain = random_expression(rng, variables, depth - 1)
    number = rng.choice((1, 2, 3, 4, 6, 8, 12))
    match rng.randrange(6):
        case 0:
            return index // number, lambda at: plain(at) // number
        case 1:
            return index % number, lambda at: plain(at) % number
        case 2:
            return index * -number + 5, lambda at: plain(at) * -number + 5
        case 3:
            return Index.dot([index // number, index % number], [number, 1]), plain
    other, other_plain = random_expression(rng, variables, rng.randrange(depth))
    return Index.dot([index, other], [number, 1]), lambda at: plain(at) * number + other_plain(at)


def test_simplification_keeps_values_and_bounds(exhaustive):
    for seed in range(20_000 if exhaustive else 1_500):
        rng = random.Random(seed)
        variables = [Var(id, rng.choice((1, 2, 3, 4, 6, 8))) for id in range(3)]
        index, plain = random_expression(rng, variables, rng.randint(1, 6))
        split = index.substitute({variables[0]: Index.of(variables[0]) * -1 + variables[0].extent - 1})
        for point in itertools.product(*(range(var.extent) for var in variables)):
            at = dict(zip(variables, point, strict=True))
            assert index.low <= index.evaluate(at.get) == plain(at) <= index.high, seed
            mirrored = at | {variables[0]: variables[0].extent - 1 - point[0]}
            assert split.evaluate(mirrored.get) == plain(at), seed


def test_a_reshape_and_its_inverse_cancel():
    flat = Index.of(Var(0, 360))
    assert Index.dot(flat.digits((3, 4, 5, 6)), (120, 30, 6, 1)) == flat
    row, column = Index.of(Var(0, 7)), Index.of(Var(1, 12))
    assert (row * 12 + column).digits((7, 3, 4)) == (row, column // 4, column % 4)
