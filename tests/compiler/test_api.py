import copy
import gc
import inspect
import pickle
import sys
import threading
import traceback
import weakref
from dataclasses import dataclass

import numpy as np
import pytest

import tenfold
from support.agreement import assert_agrees, assert_same
from tenfold.dialects import ten

X = np.arange(4.0)


def blend(a, b):
    """Mix two arrays."""
    return a * b + a


@tenfold.compile
def doubled(x):
    return 2 * x


def test_the_decorator_works_with_and_without_parentheses():
    for compiled in (tenfold.compile(blend), tenfold.compile(device="cpu", max_cache=2)(blend)):
        assert_agrees(blend, X, X + 1, compiled=compiled)
        assert (compiled.__name__, compiled.__doc__, compiled.__wrapped__) == ("blend", blend.__doc__, blend)
        assert inspect.signature(compiled) == inspect.signature(blend)


@pytest.mark.parametrize(
    ("options", "message"), [({"device": "tpu"}, "'tpu'"), ({"max_cache": 0}, "at least 1")]
)
def test_bad_options_are_refused(options, message):
    with pytest.raises(ValueError, match=message):
        tenfold.compile(blend, **options)


def test_only_callables_compile():
    with pytest.raises(TypeError, match="not 'str'"):
        tenfold.compile("cpu")


def test_a_library_function_compiles():
    assert_agrees(np.add, X, X)
    assert_agrees(np.cumsum, X)


def test_keywords_and_defaults():
    def f(x, scale=2.0, *rest, shift=X, **more):
        return x * scale + shift + sum(rest) + more.get("extra", 0)

    compiled = tenfold.compile(f)
    calls = [((X,), {}), ((X, 3.0, 1, 2), {}), ((X,), {"scale": 5.0}), ((X,), {"shift": 5.0})]
    calls += [((), {"x": X, "extra": 1.0}), ((), {"extra": X, "x": 1.0}), ((), {})]
    for args, keywords in calls * 2:
        assert_agrees(f, *args, compiled=compiled, **keywords)
    f.__defaults__, f.__kwdefaults__["shift"] = (7.0,), X + 1
    assert_agrees(f, X, compiled=compiled)


def test_the_cache_counts_and_clears():
    compiled = tenfold.compile(blend)
    for array in (X, X + 1, X[:2], X):
        compiled(array, 1.0)
    assert compiled.cache_info() == (2, 2, 128, 2)
    compiled.cache_clear()
    assert compiled.cache_info() == (0, 0, 128, 0)
    compiled(X, 1.0)
    assert compiled.cache_info().misses == 1


def test_the_signature_used_longest_ago_is_dropped():
    compiled = tenfold.compile(blend, max_cache=2, dynamic=False)
    for size in (1, 2, 1, 3, 1):
        compiled(X[:size], 1.0)
    assert compiled.cache_info() == (2, 3, 2, 2)
    compiled(X[:2], 1.0)
    assert compiled.cache_info().misses == 4


def test_lowering_with_specs_primes_the_cache():
    @dataclass
    class Weights:
        w: np.ndarray

    def f(weights, x, scale):
        x *= scale
        return x @ weights.w

    compiled = tenfold.compile(f)
    lowered = compiled.lower(Weights(tenfold.Spec((4, 2), np.float64)), tenfold.Spec(4, "float64"), 1.0)
    assert isinstance(lowered.function, ten.FuncOp)
    assert "f64[4, 2]" in lowered.ir("traced")
    assert len(lowered.kernels) >= 1
    assert_agrees(f, Weights(np.ones((4, 2))), X, 3.0, compiled=lowered.compile())
    assert compiled.cache_info()[:2] == (1, 0)


def test_lowering_writes_nothing():
    def f(x):
        x += 1

    x = np.zeros(3)
    tenfold.compile(f).lower(x).compile()
    assert not x.any()


def test_the_public_attributes_are_the_documented_ones():
    def public(x):
        return {name for name in dir(x) if not name.startswith("_")}

    assert public(doubled) == {"cache_clear", "cache_info", "lower"}
    assert public(doubled.lower(X)) == {
        "compile",
        "explain",
        "function",
        "host_calls",
        "ir",
        "kernels",
        "sizes",
    }
    assert public(tenfold.grad(doubled)) == set()
    # The modules are pinned by the API reference.
    assert {name for name in public(tenfold) if not inspect.ismodule(getattr(tenfold, name))} == {
        *tenfold.__all__
    }


def test_a_spec_cannot_be_run():
    with pytest.raises(tenfold.CompileError, match="lower"):
        doubled(tenfold.Spec((3,), np.float32))


def test_methods_share_code_between_instances():
    class Scaler:
        def __init__(self, w):
            self.w = w

        @tenfold.compile
        def apply(self, x):
            return self.inner(x) + self.static(x) + self.named(x)

        @tenfold.compile
        def inner(self, x):
            return x * self.w

        @tenfold.compile
        @staticmethod
        def static(x):
            return -x

        @classmethod
        @tenfold.compile
        def named(cls, x):
            return x * len(cls.__name__)

    for w in (X, X + 5):
        assert_same(Scaler(w).apply(X), X * w - X + 6 * X)
    assert Scaler.apply.cache_info()[:2] == Scaler(X).apply.cache_info()[:2] == (1, 1)
    assert Scaler.inner.cache_info().misses == 0
    assert "multiply" in Scaler(X).inner.lower(X).ir("traced")
    assert_same(Scaler(X).inner.lower(X).compile()(X), X * X)


def test_a_compiled_function_is_inlined_into_another():
    inner = tenfold.compile(blend)
    assert_same(tenfold.compile(lambda x: inner(x, b=x) + 1)(X), X * X + X + 1)
    assert inner.cache_info()[:2] == (0, 0)


def test_disabling_runs_plain_python(monkeypatch):
    monkeypatch.setenv("TENFOLD_DISABLE", "1")
    seen = []
    compiled = tenfold.compile(lambda x: seen.append(x))
    compiled(X)
    assert seen[0] is X
    assert compiled.cache_info().misses == 0


def test_compiled_functions_pickle_and_copy():
    assert pickle.loads(pickle.dumps(doubled)) is doubled
    assert_same(pickle.loads(pickle.dumps(tenfold.compile(blend)))(X, X), blend(X, X))
    assert_same(copy.deepcopy(tenfold.compile(blend))(X, X), blend(X, X))


def test_racing_threads_compile_once():
    compiled, barrier, results = tenfold.compile(blend), threading.Barrier(4), {}

    def work(k):
        x = np.full(50_000, float(k))
        barrier.wait()
        results[k] = all((compiled(x, x) == k * k + k).all() for _ in range(30))

    threads = [threading.Thread(target=work, args=(k,)) for k in range(4)]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    assert results == dict.fromkeys(range(4), True)
    assert compiled.cache_info()[:2] == (119, 1)


def test_an_error_while_tracing_keeps_its_type_and_the_line():
    with pytest.raises(ValueError, match=r"\(4,\).*\(3,\)") as caught:
        tenfold.compile(blend)(X, X[:3])
    assert "return a * b + a" in [frame.line for frame in traceback.extract_tb(caught.tb)]


def test_an_error_while_running_names_the_line():
    def pick(x, i):
        return x[i]

    with pytest.raises(IndexError, match="9") as caught:
        tenfold.compile(pick)(X, np.array([9]))
    assert __file__ in caught.value.__notes__[0]
    assert "return x[i]" in caught.value.__notes__[0]


def test_writes_before_an_error_are_made():
    def f(x):
        x += 1
        return x + np.ones(7)

    compiled, x = tenfold.compile(f), np.zeros(3)
    for count in (1, 2):
        with pytest.raises(ValueError, match="broadcast"):
            compiled(x)
        assert (x == count).all()


def test_a_hit_runs_no_python_frame():
    class Model:
        def __init__(self):
            self.params, self.steps = {"w": X.copy()}, 0

        @tenfold.compile(device="cpu")
        def step(self, x, *, rate):
            self.steps += 1
            if rate > 0:
                self.params["w"] -= rate * x
            return {"loss": x.sum(), "tail": x[1:]}

    model, frames = Model(), []
    model.step(X, rate=0.5)
    sys.setprofile(lambda frame, event, _: event == "call" and frames.append(frame.f_code))
    try:
        model.step(X, rate=0.25)
    finally:
        sys.setprofile(None)
    assert frames == []
    assert model.steps == 2


def test_calls_leak_no_references():
    def f(tree, i, flag):
        tree["last"] = y = tree["x"][i] * 2
        return y, tree["x"][1:], [flag], y.sum()

    compiled, x, good, bad, flag = tenfold.compile(f), X.copy(), np.array([1]), np.array([9]), "a flag"
    tree = {"x": x, "last": x}

    def exercise():
        for _ in range(20):
            compiled(tree, good, flag)
            compiled(tree, good, flag=flag)
            with pytest.raises(IndexError):
                compiled(tree, bad, flag)
        gc.collect()
        return [sys.getrefcount(each) for each in (x, good, bad, flag, tree, tree["last"])]

    exercise()
    assert exercise() == exercise()


def test_the_cache_keeps_no_argument_alive_and_is_itself_collected():
    compiled, x = tenfold.compile(blend), X.copy()
    compiled(x, x)
    array, function = weakref.ref(x), weakref.ref(compiled)
    del x
    gc.collect()
    assert array() is None
    del compiled
    gc.collect()
    assert function() is None
