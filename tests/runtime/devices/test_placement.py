"""`device=` and `to_device`, from the user's side.

Unless pytest is given `--device cuda`, the GPU is the stub, which interprets the kernels.
"""

import copy
import dataclasses
import pickle

import numpy as np
import pytest

import tenfold
from support.agreement import assert_agrees, assert_same, clone
from support.random_programs import RandomProgram, check_program
from tenfold import placement

X = np.arange(24.0).reshape(4, 6)


@pytest.fixture(params=["triton-interpreter", "cuda:0"])
def device(request):
    if request.param == "cuda:0" and request.config.getoption("--device").startswith("cuda"):
        return placement.DEFAULT_DEVICE
    request.getfixturevalue("stub")
    return request.param


def write_and_view(x, scale):
    x[1:] *= scale
    return x[::-1, 2], x.sum()


def write_through_one_read_another(x, y):
    x += 1
    return y * 2


def write_all(a, b, c):
    a += 1
    b *= 2
    c -= 5


def views_of_a_result(x, start):
    y = x + 1
    return y, y.T, y[start], np.broadcast_to(y[0], (2, 6))


def as_array(leaf):
    """A NumPy scalar comes back as a Tensor without axes."""
    return np.asarray(leaf) if isinstance(leaf, np.generic) else leaf


def unaligned(values):
    array = np.ndarray(values.shape, values.dtype, np.zeros(values.nbytes + 1, np.uint8), 1)
    array[...] = values
    return array


CASES = {
    "writes": (write_and_view, X, 0.5),
    "strided": (write_and_view, X.T[::-2], 3),
    "swapped": (write_through_one_read_another, X.astype(">f8"), unaligned(X)),
    "twice": (write_through_one_read_another, X, X),
    "overlapping": (write_through_one_read_another, X[1:], X[:-1]),
    "interleaved": (write_all, X[1:, 0], X[:-1, 0], X[:, 1]),
    "views": (views_of_a_result, X, 2),
    "empty": (lambda x: (x * 2, x.sum(axis=0)), X[:0]),
    "scalars": (lambda a, b: (a + 1, b * 2), 3, np.float32(1.5)),
    "library": (lambda x: np.sort(-x) + 1, X),
    "failure": (lambda x, ids: x[ids], X, np.array([1, 4])),
}


@pytest.mark.parametrize("case", CASES.values(), ids=CASES)
def test_numpy_arguments_keep_the_contract(device, case):
    assert_agrees(*case, device=device)


@pytest.mark.parametrize("name", ["writes", "twice", "views", "empty", "library"])
def test_arrays_on_a_device_give_the_same_values(device, name):
    function, *arguments = CASES[name]
    there, here = tenfold.to_device(arguments, device), clone(arguments)
    compiled = tenfold.compile(function)
    for _ in range(3):
        actual, expected = compiled(*there), function(*here)
        assert not any(isinstance(leaf, np.ndarray) for leaf in tenfold.tree.leaves(actual))
        assert_same(tenfold.to_device((actual, there), "cpu"), tenfold.tree.map(as_array, (expected, here)))
    assert compiled.cache_info().misses == 1


def test_views_on_a_device_share_memory_and_their_overlap_is_guarded(device):
    x, compiled = tenfold.to_device(X, device), tenfold.compile(write_through_one_read_another)
    first, second, third = tenfold.compile(lambda x: (x[:2], x[1:3], x[2:]))(x)
    expected = X.copy()
    assert_same(
        np.asarray(compiled(first, third)), write_through_one_read_another(expected[:2], expected[2:])
    )
    assert_same(
        np.asarray(compiled(first, second)), write_through_one_read_another(expected[:2], expected[1:3])
    )
    assert_same(np.asarray(x), expected)
    assert tenfold.compile(lambda x: x)(x) is x


@dataclasses.dataclass
class Model:
    weights: object
    steps: int = 0

    @tenfold.compile
    def step(self, batch, rate):
        self.weights = self.weights - rate * batch
        self.steps += 1
        print(self.weights[0, :2])


def test_state_stays_on_the_device_while_batches_come_from_the_host(device, capsys):
    model = tenfold.to_device(Model(X), device)
    for rate in (0.5, 0.25):
        model.step(X, rate)
    assert (model.weights.device, model.steps) == (device, 2)
    assert_same(np.asarray(model.weights), X / 4)
    assert capsys.readouterr().out == "[0.  0.5]\n[0.   0.25]\n"


def test_a_failure_names_the_users_line_and_the_next_call_works(device):
    @tenfold.compile
    def pick(x, ids):
        return x[ids]

    x = tenfold.to_device(X, device)
    for _ in range(2):
        with pytest.raises(IndexError, match="index 9 is out of bounds") as caught:
            pick(x, np.array([0, 9]))
        assert "return x[ids]" in caught.value.__notes__[0]
        assert_same(np.asarray(pick(x, np.array([0, -1]))), X[[0, -1]])


def test_control_flow_is_decided_on_the_host(device):
    def collatz(x):
        def step(x):
            return tenfold.cond(x[0] % 2 == 0, lambda x: x // 2, lambda x: 3 * x + 1, x)

        return tenfold.while_loop(lambda x: x[0] != 1, step, x)

    assert_agrees(collatz, np.array([6, 7]), device=device)


def test_one_function_follows_its_arguments_from_device_to_device(stub):
    compiled = tenfold.compile(lambda x: -x)
    for name in ("cuda:0", "cpu", "cuda:1", "triton-interpreter") * 2:
        result = compiled(tenfold.to_device(X, name))
        assert result.device == name
        assert_same(np.asarray(result), -X)
    assert compiled.cache_info().misses == 4


def test_mixing_devices_is_refused(stub):
    a, b = tenfold.to_device(X, "cuda"), tenfold.to_device(X, "cuda:1")
    with pytest.raises(tenfold.CompileError, match=r"(?s)`y` is on cuda:1 and `x` is on cuda:0.*to_device"):
        tenfold.compile(lambda x, y: x + y)(a, b)
    for name in ("cpu", "cuda:1"):
        with pytest.raises(tenfold.CompileError, match=f"`x` is on cuda:0 and .* compiled for {name}"):
            tenfold.compile(lambda x: x + 1, device=name)(a)


@pytest.mark.parametrize(
    "values",
    [
        X,
        X.T,
        X[::-2, 1::2],
        X.astype(">i4"),
        unaligned(X),
        np.broadcast_to(X[0], (3, 6)),
        X[:0],
        X[1, 1, ...],
    ],
)
def test_any_layout_goes_there_and_back(device, values):
    array = tenfold.to_device(values, device)
    dtype = values.dtype.newbyteorder("=")
    assert (array.shape, array.ndim, array.size) == (values.shape, values.ndim, values.size)
    assert (array.dtype, array.device) == (dtype, device)
    assert tenfold.to_device(array, device) is array
    for twin in (array, copy.deepcopy(array), pickle.loads(pickle.dumps(array))):
        assert twin.device == device
        assert_same(np.asarray(twin), values.astype(dtype))


def test_trees_keep_their_other_leaves_and_tied_arrays(device):
    moved = tenfold.to_device({"a": [X, X], "rate": 0.1, "count": np.int64(3), "name": "x"}, device)
    assert moved["a"][0] is moved["a"][1]
    assert_same({**moved, "a": None}, {"a": None, "rate": 0.1, "count": np.int64(3), "name": "x"})


def test_an_array_on_a_device_computes_nothing_on_the_host_unasked(stub):
    array = tenfold.to_device(X, "cuda")
    for result, expected in [(X + array, X + X), (np.square(array), X * X), (array == 0, X == 0)]:
        assert result.device == "cuda:0"
        assert_same(np.asarray(result), expected)
    with pytest.raises(ValueError, match="without a copy"):
        np.asarray(array, copy=False)
    assert not tenfold.to_device(np.zeros(()), "cuda")


def test_bad_arrays_and_names_are_refused(stub):
    for array in (np.array(["a"]), np.array([None]), np.ma.masked_array([1.0])):
        with pytest.raises(TypeError, match="This array"):
            tenfold.to_device(array, "cuda")
    for name in ("gpu", "cuda:", "cuda:-1", "CUDA"):
        with pytest.raises(ValueError, match="There is no device"):
            tenfold.to_device(X, name)
    with pytest.raises(TypeError, match="named by a string"):
        tenfold.compile(np.sin, device=0)


def test_options_survive_pickling():
    twin = pickle.loads(pickle.dumps(tenfold.compile(write_all, device="cuda", autotune=True)))
    assert (twin._device, twin._autotune) == ("cuda:0", True)


def test_random_programs_compile_to_cubins_and_replay_as_graphs(stub, sample):
    for seed in sample(range(20), 2):
        check_program(RandomProgram(seed, limits=(12,)), device="cuda")


def test_histories_run_on_a_device_and_cross_to_the_host(device):
    def loss(w, scale):
        y = w * w
        y[0] += w[1]
        return (y * X).sum() * scale

    host, scale = tenfold.Tensor(X), tenfold.Tensor(2.0)
    expected = tenfold.grad(loss, (0, 1))(X, 2.0)
    for function in (loss, tenfold.compile(loss)):
        host.grad = scale.grad = None
        function(there := tenfold.to_device(host, device), scale).backward()
        assert (there.grad.device, host.grad.device, scale.grad.device) == (device, "cpu", "cpu")
        assert_same((there.grad.value, host.grad.value, scale.grad.item()), (expected[0], *expected))


def test_a_write_on_a_device_leaves_the_gradient_right(device):
    assert not tenfold.to_device(X, device).requires_grad
    w = tenfold.to_device(X, device, requires_grad=True)
    result = (w * w).sum()
    with tenfold.no_grad():
        w *= 0
    result.backward()
    assert_same((w.value, w.grad.value), (X * 0, X * 2))


def test_tensors_on_different_devices_do_not_mix(stub):
    there = tenfold.numpy.ones(2, device="cuda")
    assert repr(there) == "Tensor([1., 1.], device='cuda:0')"
    assert tenfold.numpy.__array_namespace_info__().devices() == ("cpu", "cuda:0", "cuda:1")
    for other in (tenfold.numpy.ones(2), there.to_device("cuda:1")):
        for attempt in (np.add, lambda a, b: a * b, lambda a, b: np.stack([a, b])):
            with pytest.raises(tenfold.CompileError, match=f"(?s)several devices.*{other.device}.*to_device"):
                attempt(there, other)
