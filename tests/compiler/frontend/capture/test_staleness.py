"""Whatever a function reads from outside is read again, or guarded, on each call."""

import enum
import functools
import operator
import sys
import types
from collections import OrderedDict, defaultdict, namedtuple

import numpy as np
import pytest

import tenfold
from support.agreement import assert_agrees, assert_same

X = np.arange(1.0, 5.0)
TABLE = np.arange(4.0)
RATE = 0.5
MODE = "add"
THIS = sys.modules[__name__]


def helper(x):
    return x * TABLE


def follows(function, changes, *args, misses=None):
    """After each change, the compiled function still gives what the plain one gives."""
    compiled = tenfold.compile(function)
    for change in (lambda: None, *changes):
        change()
        assert_same(compiled(*args), function(*args))
    assert misses is None or compiled.cache_info().misses == misses


def test_global_arrays_and_scalars_are_read_on_each_call(monkeypatch):
    monkeypatch.setattr(THIS, "TABLE", TABLE.copy())
    changes = [
        lambda: TABLE.fill(3.0),
        lambda: monkeypatch.setattr(THIS, "TABLE", X + 9),
        lambda: monkeypatch.setattr(THIS, "RATE", 0.125),
    ]
    follows(lambda x: helper(x) + TABLE.sum() * RATE, changes, X, misses=1)


def test_rebinding_a_helper_a_string_or_a_builtin_retraces(monkeypatch):
    changes = [
        lambda: monkeypatch.setattr(THIS, "MODE", "other"),
        lambda: monkeypatch.setattr(THIS, "helper", lambda x: x - 1),
        lambda: monkeypatch.setattr(helper, "__code__", (lambda x: x - 2).__code__),
        lambda: monkeypatch.setattr(THIS, "abs", np.negative, raising=False),
    ]
    follows(lambda x: abs(helper(x) if MODE == "add" else -helper(x)), changes, X, misses=5)


def test_closures_are_read_on_each_call():
    weights, rate = X.copy(), 1.0

    def rebind():
        nonlocal weights, rate
        weights, rate = X * 3, 2.0

    follows(lambda x: x * weights * rate, [lambda: weights.fill(2.0), rebind], X, misses=1)


def test_a_fresh_closure_for_each_call_compiles_once():
    compiled = tenfold.compile(lambda g, x: g(x))
    for k in (1.0, 2.0, 3.0):
        assert_same(compiled(lambda x, k=k: x * k, X), X * k)
    assert compiled.cache_info().misses == 1


def test_attributes_of_modules_classes_and_functions_are_live():
    config = types.ModuleType("config")
    config.w = X.copy()

    class Settings:
        rate = 1.0

    def marked():
        pass

    marked.shift = 1.0
    changes = [
        lambda: config.w.fill(7.0),
        lambda: setattr(config, "w", X * 2),
        lambda: setattr(Settings, "rate", 4.0),
        lambda: setattr(marked, "shift", 9.0),
    ]
    follows(lambda x: x * config.w * Settings.rate + Settings().rate + marked.shift, changes, X, misses=1)


def test_a_name_imported_inside_the_function_is_live(monkeypatch):
    monkeypatch.setitem(sys.modules, "some_settings", settings := types.ModuleType("some_settings"))
    settings.W = X.copy()

    def f(x):
        import numpy
        from some_settings import W

        out = numpy.zeros(4)
        out[:] = x * W
        return out

    follows(f, [lambda: settings.W.fill(2.0)], X, misses=1)


def test_nested_containers_are_live_however_they_are_read():
    Pair = namedtuple("Pair", "w b")
    state = {"layers": [Pair(X.copy(), 1.0), Pair(X + 1, 2.0)], "by_size": OrderedDict({(1, 2): X, 3: X * 2})}

    def f(x):
        for w, b in state["layers"]:
            x = x * w + b
        return x + sum(state["by_size"].values()), next(iter(state["by_size"].values())) * 1

    changes = [
        lambda: state["layers"][0].w.fill(3.0),
        lambda: state["layers"].append(Pair(X, 0.0)),
        lambda: state["layers"].reverse(),
        lambda: state["by_size"].move_to_end((1, 2)),
    ]
    follows(f, changes, X, misses=3)


def test_special_methods_properties_and_super_are_traced():
    class Base:
        def __call__(self, x):
            return x * self.w * gain

        @property
        def twice(self):
            return 2 * self.w * gain

    class Layer(Base):
        __slots__ = ("__private", "w")

        def __init__(self, w):
            self.w, self.__private = w, w + 1

        def __call__(self, x):
            return super().__call__(x) + self.__private + super().twice

        def __rmatmul__(self, other):
            return self.twice * other

        def __getitem__(self, index):
            return self.w[index] * gain

        def __getattr__(self, name):
            return gain * len(name)

    def f(x):
        made = Layer(x)
        return layer(x) + 2.0 @ layer + layer[1] + layer.unknown, made(x) + 3.0 @ made + made[0] + made.other

    def regain():
        nonlocal gain
        gain = 5.0

    gain, layer = 1.0, Layer(X.copy())
    follows(f, [lambda: layer.w.fill(2.0), lambda: setattr(layer, "w", X * 4), regain], X, misses=1)


def test_replacing_a_method_retraces():
    class Model:
        def act(self, x):
            return x + 1

    model = Model()
    changes = [
        lambda: setattr(Model, "act", lambda self, x: x + 2),
        lambda: setattr(model, "act", np.negative),
    ]
    follows(lambda x: model.act(x), changes, X, misses=3)


def test_callbacks_and_wrappers_are_traced():
    weights = X.copy()

    def scale(x, by=1.0):
        out = np.zeros(4)
        out[:] = x * weights * by
        return out

    @functools.cache
    def cached(n):
        return np.arange(n)

    @np.errstate(all="ignore")
    def quiet(x):
        return x * weights

    tripled = functools.partial(scale, by=3.0)

    def f(x):
        buffers = list(map(np.zeros, [4, 4]))
        buffers[0][1:] = x[1:]
        mapped = [*map(scale, [x, x]), *buffers, tripled(x), quiet(x), cached(4)]
        return functools.reduce(np.add, mapped)

    follows(f, [lambda: weights.fill(-1.0)], X, misses=1)


def test_scalars_are_specialised_only_where_python_needs_them():
    def f(x, rate, axis, count):
        return (x * rate).sum(axis), np.zeros(count)

    compiled, x = tenfold.compile(f), np.arange(6.0).reshape(2, 3)
    for rate, axis, count, misses in [
        (1.0, 0, 2, 1),
        (2.0, 0, 2, 1),
        (2.0, 1, 2, 2),
        (3.0, 1, 5, 3),
        (4.0, 0, 2, 3),
    ]:
        assert_agrees(f, x, rate, axis, count, compiled=compiled)
        assert compiled.cache_info().misses == misses


def test_a_condition_on_scalars_is_guarded_by_its_outcome():
    def f(x, step):
        return x * step if step % 3 == 0 else x[step : step + 2]

    compiled, x = tenfold.compile(f), np.arange(40.0)
    for step in range(20):
        assert_agrees(f, x, step, compiled=compiled)
    assert compiled.cache_info().misses == 2


@pytest.mark.parametrize(("is_shown", "misses"), [(True, 7), (False, 10)], ids=["each type", "each value"])
def test_scalars_compare_by_type_and_bits(is_shown, misses):
    def f(x, k):
        return x * k, str(k) if is_shown else len(str(k))

    compiled = tenfold.compile(f)
    values = [1, 1.0, True, 0.0, -0.0, float("nan"), 1j, np.float32(1), np.int8(1), np.True_]
    for k in values * 2:
        assert_agrees(f, np.arange(3, dtype=np.int8), k, compiled=compiled)
    assert compiled.cache_info().misses == misses


def test_an_int_beyond_64_bits_is_a_constant():
    compiled = tenfold.compile(f := lambda x, k: x * k)
    for k in (3, 2**70, 2**71, -(2**63)):
        assert_agrees(f, X, k, compiled=compiled)


def test_enums_flags_and_sets_are_guarded():
    Mode = enum.Enum("Mode", "UP DOWN")

    def f(x, mode, flag, names):
        return x * (mode is Mode.UP) + mode.value + (flag is True) + ("a" in names)

    compiled = tenfold.compile(f)
    for args in [
        (Mode.UP, True, {"a"}),
        (Mode.DOWN, True, {"a"}),
        (Mode.UP, False, {"a"}),
        (Mode.UP, True, set()),
    ]:
        assert_same(compiled(X, *args), f(X, *args))


def test_type_tests_see_the_real_types():
    class Box:
        pass

    def f(x, k, box):
        return [
            isinstance(x, np.ndarray),
            type(k) is float,
            isinstance(box, Box),
            type(box) is Box,
            callable(box),
        ]

    assert tenfold.compile(f)(X, 1.0, Box()) == [True, True, True, True, False]


@pytest.mark.parametrize("first", [True, False])
def test_identity_of_arguments_is_guarded(first):
    compiled = tenfold.compile(lambda a, b: a is b)
    assert [compiled(X, X if same else X.copy()) for same in (first, not first)] == [first, not first]


def test_dictionary_subclasses():
    class Attributes(dict):
        def __getattr__(self, name):
            return self[name]

    def f(counts, named):
        counts["new"] += named.w.sum()
        return named.w * 2

    compiled, counts = tenfold.compile(f), defaultdict(float)
    for _ in range(3):
        assert_same(compiled(counts, Attributes(w=X)), X * 2)
    assert counts == {"new": 30.0}


def test_a_class_defined_inside_sees_the_globals():
    def f(x):
        class Local:
            zero = np.float32(0)

            def apply(self):
                return x * TABLE + self.zero

        return Local().apply()

    assert_agrees(f, X)


def test_matching_by_class_sees_the_real_types():
    def f(k):
        match k:
            case int():
                return "int"
            case float():
                return "float"
        return "other"

    compiled = tenfold.compile(f)
    assert [compiled(k) for k in (1, 1.5, "a")] == ["int", "float", "other"]
    assert compiled(X) == "other"


def test_a_long_table_of_numbers_is_data():
    table = [float(k) for k in range(5000)]
    follows(lambda x: x * table[4321], [lambda: table.__setitem__(4321, -1.0)], X, misses=1)


def test_constructors_and_class_methods_are_traced():
    class Base:
        def __init__(self):
            super().__init__()
            self.gain = gain * 1

        @classmethod
        def make(cls, x):
            return cls(x)

    class Layer(Base):
        def __init__(self, w):
            super().__init__()
            self.w = w * self.gain

    gain = X.copy()
    follows(lambda x: Layer.make(x).make(x).w, [lambda: gain.fill(2.0)], X, misses=1)


def test_code_that_the_trace_cannot_follow_is_refused():
    class Scaled:
        def __init__(self, x):
            self.x = x

        def value(self):
            return self.x * TABLE

        def __lt__(self, other):
            return len(self.value()) < 0

    assert_agrees(lambda x: operator.methodcaller("value")(Scaled(x)), X)
    with pytest.raises(tenfold.CompileError, match=r"Scaled\.value"):
        tenfold.compile(lambda x: (Scaled(x),) < (Scaled(x),))(X)
