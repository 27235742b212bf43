"""`grad` and `vmap` through Python's loops and branches."""

import numpy as np

import tenfold
from support.flow_inputs import INPUTS


def newton_and_filter(x):
    x, total = x.copy(), 0.0
    for i in range(1, len(x)):
        x[i] += 0.5 * np.sin(x[i - 1])
        if x[i] < 0:
            continue
        root = x[i] + 1
        while abs(root * root - x[i]) > 1e-13:
            root = (root + x[i] / root) / 2
        total += root
        if total > 6:
            break
    a, b = x, x * total
    for _ in range(5):
        a[1:] += 0.1 * b[:-1] ** 2 / (1 + b[:-1] ** 2)
        a, b = b, a
    return a.sum() if total > 1 else b.sum()


def test_derivatives_pass_through_loops_and_branches():
    for x in INPUTS:
        tenfold.debug.check_grads(newton_and_filter, (x,))


def test_batching_passes_through_loops_and_branches():
    batch = np.stack(INPUTS)
    expected = [newton_and_filter(x) for x in batch]
    np.testing.assert_allclose(tenfold.vmap(newton_and_filter)(batch), expected, rtol=1e-12)
    gradients = tenfold.vmap(tenfold.grad(newton_and_filter))(batch)
    np.testing.assert_allclose(gradients, list(map(tenfold.grad(newton_and_filter), batch)), rtol=1e-10)
