import signal

import numpy as np
import pytest

import tenfold


def product(out, a):
    out[:] = a @ a


def pairs(out, a):
    out[:] = np.exp(a[:, None, :64] - a[None, :, :64]).sum(-1)


def alone(x):
    v = x[-1]
    while v != 0:
        v = v * 0.5 + 1
    return v


def in_the_last_task(x):
    out = np.empty(len(x))
    for i in range(len(x)):
        v = x[i]
        while v != 0:
            v = np.sin(v) + 1
        out[i] = v
    return out


def in_brief_launches(x):
    """No one launch runs for long enough to poll."""
    y = x.copy()
    while y[-1] != 0:
        y = np.abs(y)
        v = y[-1]
        while v < 1e6:
            v += 1
        y[-1] = v - 999_999
    return y


def assert_is_stopped(compiled, *arguments):
    before = signal.signal(signal.SIGVTALRM, signal.default_int_handler)
    try:
        with pytest.raises(KeyboardInterrupt):
            signal.setitimer(signal.ITIMER_VIRTUAL, 0.02)
            compiled(*arguments)
    finally:
        signal.setitimer(signal.ITIMER_VIRTUAL, 0)
        signal.signal(signal.SIGVTALRM, before)


@pytest.mark.parametrize("function", [product, pairs])
def test_a_signal_stops_a_long_kernel(function):
    out, a = np.zeros((4096, 4096), np.float32), np.ones((4096, 4096), np.float32)
    assert_is_stopped(tenfold.compile(function).lower(out, a).compile(), out, a)
    assert not out.all()


@pytest.mark.parametrize("function", [alone, in_the_last_task, in_brief_launches])
def test_a_signal_stops_an_endless_loop(function):
    compiled, x = tenfold.compile(function), np.zeros(5000)
    compiled(x)
    assert_is_stopped(compiled, np.append(x[1:], 1))
    np.testing.assert_array_equal(compiled(x), function(x))


def test_a_kernel_that_polls_runs_to_its_end():
    a = np.ones((2100, 2100), np.float32)
    result = tenfold.compile(lambda a: np.linalg.inv(np.eye(2, dtype=a.dtype) * a[0, 0]).sum() * (a @ a))(a)
    assert (result == 4200).all()
