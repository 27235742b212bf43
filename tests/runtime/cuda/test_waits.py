"""How often whole programs launch kernels, and how often the host waits, on the stub of the driver."""

import numpy as np
import pytest

import tenfold

RNG = np.random.default_rng(0)


def second_call(stub, function, *args):
    """Its result, and what it asked of the driver. Arrays are on the GPU."""
    compiled = tenfold.compile(function)
    moved = [tenfold.to_device(x, "cuda") if isinstance(x, np.ndarray) else x for x in args]
    compiled(*moved)
    stub.take_calls()
    result = compiled(*moved)
    calls = stub.take_calls()
    calls["waits"] = sum(
        n for name, n in calls.items() if "Synchronize" in name or name in ("cuMemcpyDtoH", "cuMemcpyHtoD")
    )
    np.testing.assert_allclose(np.asarray(result), function(*args), rtol=1e-9, atol=1e-12)
    return calls


def test_a_known_count_needs_no_answer_and_replays_as_a_graph(stub):
    def iterate(x, w):
        for _ in range(100):
            x = np.tanh(x @ w)
        return x

    calls = second_call(stub, iterate, RNG.standard_normal((16, 16)), RNG.standard_normal((16, 16)) / 4)
    assert calls["waits"] == 0
    assert 1 <= calls["cuGraphLaunch"] + calls["cuLaunchKernel"] <= 8


@pytest.mark.parametrize("tolerance", [10.0, 0.3, 1e-7])
def test_a_loop_on_data_waits_once_for_several_steps(stub, tolerance):
    def settle(x, w, tolerance):
        steps = 0
        while np.abs(x).max() > tolerance:
            x, steps = 0.5 * np.tanh(x @ w), steps + 1
        return x + steps

    args = RNG.standard_normal((16, 16)), np.linalg.qr(RNG.standard_normal((16, 16)))[0], tolerance
    assert second_call(stub, settle, *args)["waits"] <= 1 + round(settle(*args).mean()) // 8


def test_checks_in_a_loop_cost_one_wait_and_stop_it_where_python_would(stub):
    def walk(x, w, rows):
        for t in range(len(rows)):
            x[:] = np.tanh(x[rows[t]] @ w)
        return x

    x, w, rows = RNG.standard_normal((16, 16)), RNG.standard_normal((16, 16)), RNG.integers(0, 16, (12, 16))
    assert second_call(stub, lambda x, w, rows: walk(x.copy(), w / 4, rows), x, w, rows)["waits"] == 1

    rows[5, 3], rows[8, 0] = 77, 99
    on_gpu = tenfold.to_device(x, "cuda")
    for function, array in (tenfold.compile(walk), on_gpu), (walk, x):
        with pytest.raises(IndexError, match="77"):
            function(array, w, rows)
    np.testing.assert_allclose(np.asarray(on_gpu), x, rtol=1e-9)


def recurrence(x):
    out, state = np.empty_like(x), 0.0
    for i in range(len(x)):
        out[i] = state = np.sin(state + x[i])
    return out


def roots(x):
    out = np.empty_like(x)
    for i in range(len(x)):
        guess = 1.0
        while abs(guess * guess - x[i]) > 1e-12:
            guess = 0.5 * (guess + x[i] / guess)
        out[i] = guess
    return out


@pytest.mark.parametrize("function", [recurrence, roots])
def test_scalar_loops_stay_in_a_kernel(stub, function):
    calls = second_call(stub, function, 1 + RNG.random(40))
    assert calls["waits"] == 0
    assert calls["cuGraphLaunch"] + calls["cuLaunchKernel"] <= 3


def test_python_scalars_travel_as_parameters(stub):
    calls = second_call(stub, lambda x, a, n, z: (x * a + n) * z, RNG.random(40), -0.5, -3, 1 - 2j)
    assert calls["waits"] == 0


@pytest.mark.parametrize(
    "function",
    [
        lambda x: np.sort(x),
        lambda x: np.argsort(x, axis=0, stable=True),
        lambda x: np.median(x, axis=1),
        lambda x: tenfold.nn.top_k(x, 3)[0],
        lambda x: tenfold.nn.top_k(x, 12)[0],
    ],
)
def test_sorts_stay_on_the_device(stub, function):
    assert second_call(stub, function, RNG.integers(0, 9, (5, 37)).astype(float))["waits"] == 0


def test_a_driver_that_is_older_than_the_cubin_is_named(stub):
    from tenfold.runtime.cuda.launcher import _require_driver_for

    _require_driver_for(b"Cuda compilation tools, release 12.8, V12.8.93", 12_000)
    with pytest.raises(RuntimeError, match=r"with CUDA 13, but .* for CUDA 12\.4\. Install .* 580"):
        _require_driver_for(b"Cuda compilation tools, release 13.4, V13.4.59", 12_040)
