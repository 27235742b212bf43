"""Slices whose direction depends on array data."""

import numpy as np
import pytest

import tenfold
from support.agreement import assert_agrees


def cleared(x, step, start):
    x[start::step] = 0


def counted(x, step, start):
    x[start::step] += 1


def written_through_a_view(x, step, start):
    view = x[start::step]
    view *= 2
    return len(view), view @ view, np.cumsum(view)


def halved(x, step, start):
    y = x[::step] + 1
    while y.sum() > start:
        y = y / 2
    return y


def folded(x, step, start):
    total = 0.0
    for item in x[::step]:
        total = total / 2 + item
    return total


PROGRAMS = {
    **{f.__name__: f for f in (cleared, counted, written_through_a_view, halved, folded)},
    "view": lambda x, step, start: x[start::step],
    "two axes": lambda x, step, start: x.reshape(3, 4)[::step, :: start - 4].sum(0),
    "of a selection": lambda x, step, start: np.sort(x[x > start][::step]),
    "two slices": lambda x, step, start: np.arange(12)[::step] + x[::step],
}


@pytest.mark.parametrize("name", PROGRAMS)
def test_one_compilation_serves_both_directions(name, device):
    function, x = PROGRAMS[name], np.arange(12.0) ** 2
    compiled = tenfold.compile(lambda x, key: function(x, key[0], key[1]), device=device)
    for key in ([2, 1], [-1, 8], [-3, 3], [0, 1], [-(2**63), 5]):
        assert_agrees(compiled.__wrapped__, x, np.array(key), compiled=compiled)
    assert compiled.cache_info().misses == 1


def test_under_transforms():
    x, steps = np.arange(6.0), np.array([2, -2])
    gradients = tenfold.vmap(lambda step: tenfold.grad(lambda x: x[::step].sum())(x))(steps)
    np.testing.assert_array_equal(gradients, [[1, 0, 1, 0, 1, 0], [0, 1, 0, 1, 0, 1]])
