"""A gradient has a history until its Tensors are updated."""

import gc

import numpy as np
import pytest

import tenfold
import tenfold.numpy as tnp
from tenfold import Tensor, no_grad
from tenfold.tensor.history import TapeNode, Version

X = np.arange(1.0, 7.0).reshape(2, 3) / 4


@no_grad()
def in_place(w, step):
    w -= step


@no_grad()
def through_a_view(w, step):
    np.subtract(w.T, step.T, out=w.T)


def through_value(w, step):
    w.value -= step.value


def by_rebinding(w, step):
    w.value = w.value - step.value


@no_grad()
@tenfold.compile
def compiled(w, step):
    w -= step


def anew(m, gradient):
    return 0.9 * m + gradient


def overwriting(m, gradient):
    m *= 0.9
    m[...] += gradient
    return m


def live_history():
    return sum(isinstance(x, TapeNode | Version) for x in gc.get_objects())


@pytest.mark.parametrize("average", [anew, overwriting])
@pytest.mark.parametrize("update", [in_place, through_a_view, through_value, by_rebinding, compiled])
def test_training_with_momentum_runs_in_constant_memory(average, update):
    # The data records too, and nobody clears its `grad`.
    data, w, m = Tensor(X), Tensor(X.copy()), tnp.zeros(X.shape)
    plain_w, plain_m, counts = X.copy(), 0, []
    for step in range(12):
        (np.sin(w * data)).sum().backward()
        m = average(m, w.grad)
        update(w, 0.1 * m)
        w.zero_grad()
        plain_m = 0.9 * plain_m + X * np.cos(plain_w * X)
        plain_w -= 0.1 * plain_m
        if step in (3, 11):
            counts.append(live_history())
    assert counts[1] <= counts[0]
    np.testing.assert_allclose(w.value, plain_w, rtol=1e-12)


def test_an_expired_gradient_is_never_taken_for_a_constant():
    w = Tensor(X.copy())
    (w**3).sum().backward()
    slope, w.grad = w.grad, None
    before = (slope * w).sum()
    in_place(w, 1.0)
    for result in (slope.sum(), before, (slope * w).sum()):
        with pytest.raises(RuntimeError, match="has expired"):
            result.backward()
    assert w.grad is None and slope.parents == ()
    (slope.detach() * w).sum().backward()
    np.testing.assert_allclose(w.grad.value, 3 * X**2)


def test_steps_that_make_new_tensors_are_differentiated():
    w = start = Tensor(2.0)
    m, rate = 0.0, Tensor(0.1)
    for _ in range(3):
        w.zero_grad()
        (w**2).backward()
        m = 0.9 * m + w.grad
        w = w - rate * m
    start.grad = rate.grad = None
    w.backward()

    def plain(w, rate, m=0.0):
        for _ in range(3):
            m = 0.9 * m + 2 * w
            w = w - rate * m
        return w

    expected = tenfold.grad(plain, (0, 1))(2.0, 0.1)
    np.testing.assert_allclose([start.grad.item(), rate.grad.item()], expected, rtol=1e-12)


def test_other_writes_leave_a_gradients_history_as_it_is():
    w, scale, other = Tensor(X.copy()), X.copy(), Tensor(X.copy())
    hidden = w * scale
    (hidden**3).sum().backward()
    slope, w.grad = w.grad, None
    scale[:] = 0
    for tensor in (hidden, other, slope):
        in_place(tensor, 1.0)
    assert (slope.op, slope.parents[0].op) == ("grad", "grad(multiply)")
    slope.sum().backward()
    np.testing.assert_allclose(w.grad.value, 6 * X**4)


@pytest.mark.parametrize("product", [np.multiply, lambda w, c: c * w, lambda w, c: w @ c])
def test_a_product_keeps_what_its_derivative_needs(product):
    square = X[:, :2]
    w, c = Tensor(square.copy()), tnp.asarray(square + 1)
    result = product(w, c).sum()
    w.value[...] = c.value[...] = np.nan
    result.backward()
    np.testing.assert_allclose(w.grad.value, tenfold.grad(lambda w: product(w, square + 1).sum())(square))
