"""The eager Tensor, from the user's side."""

import copy
import dataclasses
import gc
import pickle
import threading
import weakref

import ml_dtypes
import numpy as np
import pytest

import tenfold
import tenfold.numpy as tnp
from support.agreement import assert_same
from tenfold import Tensor, no_grad
from tenfold.runtime import loader
from tenfold.tensor import programs

X = np.arange(1.0, 7.0).reshape(2, 3) / 4


def gradient(function, *arrays):
    leaves = [Tensor(x.copy("K")) for x in arrays]
    function(*leaves).backward()
    return [x.grad.value for x in leaves]


def assert_close(actual, expected):
    np.testing.assert_allclose(np.asarray(actual), expected, rtol=1e-12, atol=1e-14)


# Histories


def test_gradients_have_histories_of_their_own():
    x = Tensor(4.0)
    result = x**4 + 3.0 * x
    for expected in (4 * 64 + 3, 12 * 16, 24 * 4, 24, 0):
        x.zero_grad()
        result.backward()
        assert x.grad.value == expected
        result = x.grad


def test_gradients_accumulate_over_diamonds_broadcasts_and_calls():
    a, b = Tensor(X), Tensor(np.float32([1, 2, 3]))
    middle = a * b
    result = (middle * middle + middle).sum()
    for times in (1, 2):
        result.backward()
        assert_close(middle.grad, times * (2 * X * [1, 2, 3] + 1))
        assert_close(a.grad, times * (2 * X * [1, 2, 3] + 1) * [1, 2, 3])
        assert_same(b.grad.value, np.float32(times * ((2 * X * [1, 2, 3] + 1) * X).sum(0)))


def test_each_of_many_diamonds_is_visited_once():
    x = y = Tensor(1.0)
    for _ in range(200):
        y = y + y
    y.backward()
    assert x.grad.value == 2.0**200


def test_gradients_share_no_memory():
    a, b = Tensor(X), Tensor(X)
    (a + b).sum().backward()
    a.grad.value[...] = 7
    assert_same(b.grad.value, np.ones_like(X))


def test_a_deep_history_is_differentiated_pickled_and_freed():
    x = y = Tensor(1.0)
    for _ in range(100_000):
        y = -y
    with no_grad():
        y.backward()
    assert x.grad.value == 1
    assert pickle.loads(pickle.dumps(y)).is_leaf
    del y


def test_the_gradient_of_a_deep_history_has_a_gradient(exhaustive):
    depth, x = 100_000 if exhaustive else 3000, Tensor(1.0)
    y = x * 1
    for _ in range(depth):
        y *= 1.00001
    (y * y).backward()
    slope = x.grad
    x.zero_grad()
    slope.backward()
    assert x.grad.item() == pytest.approx(2 * 1.00001 ** (2 * depth))


def test_a_history_goes_without_the_collector():
    x, weights = Tensor(X), X.copy()
    (x * weights).exp().sum().backward()
    gone = weakref.ref(weights), weakref.ref(x.grad)
    gc.disable()
    try:
        del weights
        x.zero_grad()
        assert [reference() for reference in gone] == [None, None]
    finally:
        gc.enable()


def test_the_history_can_be_read():
    x, c = Tensor(X, name="x"), tnp.asarray(X)
    y = np.tanh(x * c) + 1
    (hidden,) = y.parents
    (product,) = hidden.parents
    assert (y.op, hidden.op, product.op, x.op) == ("add", "tanh", "multiply", None)
    assert [id(parent) for parent in product.parents] == [id(x), id(c)]
    assert (x.is_leaf, y.is_leaf, x.name, x.parents) == (True, False, "x", ())
    assert y.parents[0] is hidden
    assert_same(product.value, X * X)
    assert len({x, Tensor(X), x}) == 2


def test_seeds():
    x = Tensor(X)
    with pytest.raises(RuntimeError, match="needs a seed"):
        (x * 2).backward()
    with pytest.raises(RuntimeError, match="needs a seed"):
        (x.sum() * 1j).backward()
    with pytest.raises(ValueError, match="seed has shape"):
        (x * 2).backward(np.ones(3))
    (x * 2).backward(X.tolist())
    (x * 2).backward(1)
    assert_close(x.grad, 2 * X + 2)

    seed = Tensor(X)
    x.zero_grad()
    (x * x).backward(seed)
    x.grad.sum().backward()
    assert_close(seed.grad, 2 * X)


def test_what_records_nothing():
    x = Tensor(X)
    with no_grad():
        inside = x * 2
        other_thread = []
        (thread := threading.Thread(target=lambda: other_thread.append(x * 2))).start()
        thread.join()
    quiet = [inside, no_grad()(np.sin)(x), x.detach(), x > 1, tnp.asarray(X) * 2, tnp.zeros_like(x)]
    for tensor in (*quiet, Tensor(4) ** 2, tenfold.stop_gradient(x), Tensor(X, requires_grad=False)):
        assert tensor.is_leaf and not tensor.requires_grad
        with pytest.raises(RuntimeError, match="has no gradient"):
            tensor.sum().backward()
    assert other_thread[0].requires_grad and tnp.asarray(X, requires_grad=True).requires_grad
    with pytest.raises(TypeError, match="has no gradient"):
        Tensor([1], requires_grad=True)
    with pytest.raises(RuntimeError, match="only on a leaf"):
        (x * 2).requires_grad = False


def test_nothing_is_compiled_and_a_signature_is_traced_once(monkeypatch):
    traced, trace_call = [], programs.trace_call
    monkeypatch.setattr(loader, "object_files", None)
    monkeypatch.setattr(programs, "trace_call", lambda *args: traced.append(1) or trace_call(*args))
    x = Tensor(np.ones((13, 11)))
    for step in range(5, 13):
        x.zero_grad()
        (np.exp(x[step] * (step / 13)) * step).sum().backward()
        assert_close(x.grad[step], np.exp(step / 13) * step**2 / 13)
    assert len(traced) <= 5


def test_values_that_steer_a_call_are_not_mixed_up():
    for limit, count in [(0.6, 4), (1.1, 2)]:
        assert gradient(lambda x, limit=limit: x[x > limit].sum(), X)[0].sum() == count
    for flip in ([True, False], [False, True]):
        assert_same(gradient(lambda x, flip=flip: x[np.array(flip)].sum(), X)[0][:, 0], np.float64(flip))
    for shift in (5, 7):
        assert_same(gradient(lambda x, n=shift: np.roll(x, n)[0, 0], X)[0].ravel(), np.eye(6)[-shift % 6])


EXTRAS = {"relu": lambda x: x.clip(0), "sigmoid": lambda x: 1 / (1 + np.exp(-x))}
EXTRAS |= {name: getattr(np, name) for name in ("abs", "sign", "exp", "log", "sin", "cos", "cosh", "tanh")}


@pytest.mark.parametrize("name", EXTRAS)
def test_methods_beyond_numpy(name):
    at = X if name == "log" else X - 0.6
    assert_close(getattr(Tensor(at), name)(), EXTRAS[name](at))
    slopes = (EXTRAS[name](at + 1e-6) - EXTRAS[name](at - 1e-6)) / 2e-6
    np.testing.assert_allclose(gradient(lambda x: getattr(x, name)().sum(), at)[0], slopes, atol=1e-8)


def test_a_random_mask_is_the_same_backwards(monkeypatch):
    monkeypatch.setattr(loader, "object_files", None)
    x, generator = Tensor(np.ones(50)), tenfold.random.Generator(0)
    first, second = (tenfold.nn.dropout(x, 0.5, seed=generator) for _ in range(2))
    first.sum().backward()
    assert_same(x.grad.value, first.value)
    assert (first != second).any()


def test_a_result_that_starts_where_the_data_says():
    x = Tensor(np.diag([4.0, 3.0, 2.0, 1.0]))
    _, kept, _, discarded = tenfold.linalg.truncated_svd(x, max_truncation_error=2.5)
    (kept.sum() + discarded @ [10, 100]).backward()
    np.testing.assert_allclose(x.grad.value, np.diag([1, 1, 10, 100]), atol=1e-12)


def test_a_median_leaves_its_input_alone():
    y = -Tensor(X)
    assert np.median(y, None, None, True) == np.median(y, overwrite_input=True) == -np.median(X)
    assert_same(y.value, -X)


def test_numpy_functions_without_a_derivative_compute_and_then_say_so():
    x = Tensor(X)
    assert_same(np.i0(x).value, np.i0(X))
    with pytest.raises(tenfold.CompileError, match="i0"):
        (np.i0(x) + x).sum().backward()
    assert x.grad is None


# Writes and views


def through_a_view(x):
    y = x * 2
    row, column = y[1], y[:, 0]
    row *= x[0]
    y[0][0] = x[1, 1] ** 2
    return (y * y).sum() + (column * [3, 5]).sum()


def over_what_was_saved(x):
    y = np.exp(x)
    z = y * y
    y += z
    y.T[1:] /= y[:, 0]
    np.multiply(y, y, out=y)
    return (y + z).sum()


def into_a_constant(x):
    out = np.zeros_like(x, shape=(3, 3))
    backwards = out[::-1].T
    for i in range(2):
        out[i] += x[i] * out[i - 1].sum() + x[i]
    np.fill_diagonal(out, x[0] ** 3)
    np.add.at(out, ([0, 0], [1, 1]), x[1, :2])
    out.flat[::5] = x[0, :2]
    out[out > 3] = 0
    return (backwards * np.arange(3)).sum()


def into_parts(x):
    z = x * (1 + 2j)
    real = z.real
    z.imag[0] *= x[1]
    z *= z
    return (real * z.imag).sum()


def by_methods(x):
    y, z = -x, x * x
    y.sort()
    z.sum(0, None, y[0])
    z.reshape(6)[2:4].fill(x[0, 0])
    np.nan_to_num(z, copy=False)
    return (y * z).sum()


@pytest.mark.parametrize(
    "function", [through_a_view, over_what_was_saved, into_a_constant, into_parts, by_methods]
)
def test_writes_are_differentiated_as_the_compiler_does(function):
    x = Tensor(X.copy())
    (result := function(x)).backward()
    first, x.grad = x.grad, None
    (first * X).sum().backward()
    slope, curvature = tenfold.jvp(tenfold.grad(function), (X,), (X,))
    for actual, expected in [(result, function(X)), (first, slope), (x.grad, curvature)]:
        assert_close(actual, expected)


@pytest.mark.parametrize("clear", [lambda x: x.fill(0), tenfold.compile(lambda x: x.fill(0))])
def test_a_write_through_a_view_that_records_nothing_is_recorded(clear):
    def function(x):
        y = x * 2
        with no_grad():
            row = y[0]
        clear(row)
        return y.sum()

    assert gradient(function, X)[0].tolist() == [[0, 0, 0], [2, 2, 2]]


def quietly(tensor):
    with no_grad():
        tensor *= 0


WRITES = {
    "value": lambda tensor: tensor.value.fill(0),
    "asarray": lambda tensor: np.asarray(tensor).fill(0),
    "dlpack": lambda tensor: np.from_dlpack(tensor).fill(0),
    "view": lambda tensor: tensor[:].value.fill(0),
    "detach": lambda tensor: tensor.detach().fill(0),
    "no_grad": quietly,
    "rebinding": lambda tensor: setattr(tensor, "value", tensor.value * 0),
    "compiled": no_grad()(tenfold.compile(lambda tensor: tensor.fill(0))),
}


@pytest.mark.parametrize("write", WRITES.values(), ids=WRITES)
def test_a_write_to_what_the_history_needs_leaves_the_gradient_right(write):
    x = Tensor(X.copy())
    y = x * 3
    result = (x * y * y).sum()
    write(x), write(y)
    result.backward()
    assert not x.value.any() and not y.value.any()
    assert_close(x.grad, 27 * X**2)


@pytest.mark.parametrize("size", [3, 3000])
def test_numpy_operands_may_be_reused(size):
    x, buffer, where, total = Tensor(np.ones(size)), np.empty(size), [0], 0
    for fill in (1, 1, 2):
        buffer[:], where[0] = fill, fill
        total = total + (x * buffer).sum() + x[where].sum()
    buffer[:], where[0] = 9, 0
    total.backward()
    assert x.grad[:3].tolist() == [4, 6, 5]


def test_writes_to_leaves():
    x = Tensor(X.copy())
    x[0] = 1
    assert x.is_leaf and x.requires_grad
    total = Tensor(0.0)
    total += (x * x).sum()
    total.backward()
    with pytest.raises(RuntimeError, match="no_grad"):
        x -= x.grad
    with pytest.raises(RuntimeError, match="no_grad"):
        x[1][0] = 0
    with no_grad():
        x -= x.grad
    x.value -= 1
    assert x.is_leaf
    assert_close(x, -np.array([[1, 1, 1], X[1]]) - 1)


def test_writes_that_would_lose_a_history_are_refused():
    total = np.zeros_like(X)
    with pytest.raises(RuntimeError, match="into a NumPy array"):
        total += Tensor(X)
    total += tnp.asarray(X)
    assert_same(total, X)
    with pytest.raises(RuntimeError, match="its view as int64"):
        (Tensor(X) * 2).view(np.int64)[0] = 1


# Conversions


def test_printing():
    x = Tensor([[1.5, 2], [3, 4]], name="x")
    assert repr(x) == "Tensor([[1.5, 2. ],\n        [3. , 4. ]], name='x', requires_grad=True)"
    assert repr(x.sum()) == "Tensor(10.5, op='sum')"
    assert repr(tnp.ones(2, tnp.int8)) == "Tensor([1, 1], dtype=int8)"
    assert repr(tnp.ones((0, 2))) == "Tensor([], shape=(0, 2), dtype=float64)"
    assert (str(x[0]), f"{x.sum():.2f}", round(x.sum() + 1)) == ("[1.5 2. ]", "10.50", 12)


def test_conversions_share_memory():
    source = X.copy()
    for tensor in (Tensor(source), tnp.asarray(source), tnp.from_dlpack(source), Tensor(source).T):
        for array in (tensor.value, np.asarray(tensor), np.from_dlpack(tensor)):
            assert np.shares_memory(array, source)
    assert not np.shares_memory(np.array(Tensor(source)), source)
    assert not np.shares_memory(np.from_dlpack(Tensor(source), copy=True), source)


class Parameter(Tensor):
    def __init__(self, value, decays):
        super().__init__(value, "w")
        self.decays = decays


def test_pickles_and_deep_copies_are_leaves_with_their_gradients():
    w = Parameter(X.astype(ml_dtypes.bfloat16), decays=True)
    (w * w).sum().backward()
    for twin in (pickle.loads(pickle.dumps(w)), copy.deepcopy(w)):
        assert (type(twin), twin.name, twin.decays, twin.requires_grad) == (Parameter, "w", True, True)
        assert_same((twin.value, twin.grad.value), (w.value, w.value + w.value))
        assert not np.shares_memory(twin.value, w.value)


@pytest.mark.parametrize("bad", [np.array([None]), "text", np.ma.masked_array([1.0]), np.array(["a"]), None])
def test_other_dtypes_are_refused(bad):
    for make in (Tensor, tnp.asarray, lambda bad: np.add(Tensor(X), bad)):
        with pytest.raises(TypeError):
            make(bad)
    with pytest.raises(TypeError, match="cannot hold the dtype object"):
        Tensor(X).astype(object)


def test_no_mask_is_dropped_in_silence():
    masked = np.ma.masked_array([1.0, 2.0], [False, True])
    for function in (tnp.sum, tenfold.nn.relu, lambda x: tnp.add(1, x), lambda x: tnp.stack([x, x])):
        with pytest.raises(tenfold.CompileError, match="is a MaskedArray"):
            function(masked)
    for make in (Tensor, tnp.asarray):
        with pytest.raises(TypeError, match="MaskedArray"):
            make([[masked], [masked]])


def test_functions_give_the_kind_that_they_were_given():
    for made in (tnp.zeros(2), tnp.arange(3), tnp.eye(2), tnp.asarray(X), tnp.fft.fftfreq(4)):
        assert type(made) is Tensor and not made.requires_grad
    for function in (tnp.sin, tnp.ones_like, tenfold.nn.gelu, lambda x: tnp.stack([X, x])):
        assert (type(function(X)), type(function(Tensor(X)))) == (np.ndarray, Tensor)
    assert type(tenfold.random.normal(tnp.asarray(tenfold.random.key(0)), (2,))) is Tensor
    assert type(np.linalg.qr(Tensor(X)).R) is type(X + Tensor(X)) is type(np.float64(2) * Tensor(X)) is Tensor


# Compiled functions


@dataclasses.dataclass
class Layer:
    weights: Tensor
    calls: int = 0

    @tenfold.compile
    def __call__(self, x):
        self.calls += 1
        hidden = (x @ self.weights).tanh()
        return {"loss": (hidden * hidden).sum(), "rows": hidden[::-1], "signs": hidden > 0, "input": x + 1}


def test_a_compiled_call_is_one_node_for_the_tensors_that_it_is_given_or_reaches():
    layer, x = Layer(Tensor(X.T.copy())), tnp.asarray(X)
    for _ in range(2):
        found = layer(x)
        (found["loss"] + found["rows"][0, 1]).backward()
    assert (layer.calls, Layer.__call__.cache_info().misses) == (2, 1)
    assert {id(parent) for parent in found["loss"].parents} == {id(x), id(layer.weights)}
    assert not found["signs"].requires_grad and not found["input"].requires_grad
    (expected,) = gradient(lambda w: (np.tanh(X @ w) ** 2).sum() + np.tanh(X @ w)[1, 1], X.T)
    assert_close(layer.weights.grad, 2 * expected)
    with no_grad():
        assert layer(X)["loss"].is_leaf


@pytest.mark.parametrize("function", [through_a_view, lambda x: (x[x > 0.6] ** 3).sum()])
def test_compiled_calls_have_higher_orders(function):
    def second(function):
        x = Tensor(X)
        function(x).backward()
        first, x.grad = x.grad, None
        (first * X).sum().backward()
        return x.grad

    assert_close(second(tenfold.compile(function)), second(function))


def test_compiled_writes_views_and_selections_are_recorded():
    def update(y, x):
        y[1:] *= x[:1]
        return y.T, x[x > 0.6]

    def run(update, x):
        y = x * x
        before = (y * y).sum()
        view, chosen = update(y, x)
        view[0] *= 3
        return before + (y * X).sum() + (chosen**2).sum()

    assert_close(*(gradient(lambda x, f=f: run(f, x), X)[0] for f in (tenfold.compile(update), update)))


def test_compiled_writes_that_a_history_cannot_follow_are_refused_before_they_happen():
    @tenfold.compile
    def step(w):
        w -= tenfold.grad(lambda w: (w * w).sum())(w) / 4

    w = Tensor(X.copy())
    with pytest.raises(RuntimeError, match="no_grad"):
        step(w)
    with no_grad():
        step(w)
    assert_same(w.value, X / 2)
    y = w * 2
    with pytest.raises(RuntimeError, match="several Tensors"):
        tenfold.compile(np.copyto)(y[:, 1:], y[:, :-1])
    assert_same(y.value, X)


def test_transforms_and_custom_rules_are_recorded():
    @tenfold.custom_vjp
    def reversed_slope(x):
        return x

    reversed_slope.defvjp(lambda x: (x, None), lambda _, g: (-g,))
    x, scale = Tensor(X), Tensor(2.0)
    result = tenfold.vmap(tenfold.grad(lambda row: (scale * row**3).sum()))(x)
    assert type(result) is Tensor
    reversed_slope(result).sum().backward()
    assert_close(x.grad, -12 * X)
    assert_close(scale.grad, -3 * (X**2).sum())

    scale.zero_grad()
    np.apply_along_axis(lambda row: (row * scale).sum(), 1, tnp.asarray(X)).sum().backward()
    tenfold.compile(lambda x: reversed_slope(x * scale).sum() + (x * scale).detach().sum())(X * 3).backward()
    assert_close(scale.grad, -2 * X.sum())


def test_what_has_no_meaning_in_a_compiled_function_is_refused():
    def quiet(x):
        with no_grad():
            return x * 2

    for function in (quiet, lambda x: x.grad, lambda x: x.value):
        with pytest.raises(tenfold.CompileError, match="recorded as a whole"):
            tenfold.compile(function)(Tensor(X))
    with pytest.raises(tenfold.CompileError, match="history of its own"):
        tenfold.grad(lambda x: Tensor(x).sum())(X)
    assert tenfold.compile(lambda *given: [isinstance(x, Tensor) for x in given])(X, Tensor(X), 1.0) == [
        0,
        1,
        0,
    ]
    with pytest.raises(AttributeError, match="relu"):
        tenfold.compile(lambda x: x.relu())(X)
    assert_same(tenfold.compile(lambda x: x.clip_min(1).relu())(Tensor(X)).value, X.clip(1))
