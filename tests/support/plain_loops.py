"""What the control-flow functions and `vmap` mean, in plain Python, and a comparison with that."""

from functools import partial
from types import SimpleNamespace

import numpy as np

import tenfold
from support.agreement import assert_same, clone
from tenfold import tree


def cond(pred, true_fun, false_fun, *operands):
    return true_fun(*operands) if pred else false_fun(*operands)


def switch(index, branches, *operands, default=None):
    if default is not None and not 0 <= index < len(branches):
        return default(*operands)
    return branches[min(max(index, 0), len(branches) - 1)](*operands)


def while_loop(cond_fun, body_fun, carry, maximum_iterations=np.inf):
    count = 0
    while cond_fun(carry) and count < maximum_iterations:
        carry, count = body_fun(carry), count + 1
    return carry


def fori_loop(lower, upper, body_fun, carry):
    for i in range(lower, upper):
        carry = body_fun(i, carry)
    return carry


def scan(f, carry, xs=None, length=None, reverse=False):
    ys = [None] * (len(tree.leaves(xs)[0]) if length is None else length)
    for i in range(len(ys))[:: -1 if reverse else 1]:
        carry, y = f(carry, tree.map(lambda x, i=i: x[i], xs))
        ys[i] = tree.map(np.array, y)
    return carry, tree.map(lambda *rows: np.stack(rows), *ys)


def vmap(f):
    return lambda *args: scan(lambda _, row: (None, f(*row)), None, args)[1]


PLAIN = SimpleNamespace(
    **{f.__name__: f for f in (cond, switch, while_loop, fori_loop, scan, vmap)}, checkpoint=lambda f: f
)


def assert_as_in_python(program, *calls):
    """`program(flow, *args)` gives and writes the same with `tenfold` for `flow` as with plain loops."""
    compiled = tenfold.compile(partial(program, tenfold))
    for args in calls:
        expected, actual = clone(args), clone(args)
        assert_same((compiled(*actual), actual), (program(PLAIN, *expected), expected), rtol=1e-6)
    return compiled
