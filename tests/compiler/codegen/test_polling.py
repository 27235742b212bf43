import signal

import numpy as np
import pytest

import tenfold


def product(out, a):
    out[:] = a @ a


def pairs(out, a):
    out[:] = np.exp(a[:, None, :64] - a[None, :, :64]).sum(-1)


@pytest.mark.parametrize("function", [product, pairs])
def test_a_signal_stops_a_long_kernel(function):
    out, a = np.zeros((4096, 4096), np.float32), np.ones((4096, 4096), np.float32)
    compiled = tenfold.compile(function).lower(out, a).compile()
    before = signal.signal(signal.SIGVTALRM, signal.default_int_handler)
    try:
        with pytest.raises(KeyboardInterrupt):
            signal.setitimer(signal.ITIMER_VIRTUAL, 0.02)
            compiled(out, a)
    finally:
        signal.setitimer(signal.ITIMER_VIRTUAL, 0)
        signal.signal(signal.SIGVTALRM, before)
    assert not out.all()


def test_a_kernel_that_polls_runs_to_its_end():
    a = np.ones((2100, 2100), np.float32)
    result = tenfold.compile(lambda a: np.linalg.inv(np.eye(2, dtype=a.dtype) * a[0, 0]).sum() * (a @ a))(a)
    assert (result == 4200).all()
