"""State outside variables and attributes: registries, settings, and differences that `==` does not see."""

import abc
import builtins
import dataclasses
import decimal
import enum
import functools
import typing
from collections import Counter, namedtuple
from decimal import Decimal

import numpy as np
import pytest

import tenfold
from support.agreement import assert_same
from support.scenarios import scenario

X = np.ones(2)


@scenario(compilations=1)
def test_attributes_of_an_enumeration(jit, random):
    class Mode(enum.Enum):
        FAST = 1

        @classmethod
        def factor(cls):
            return cls.scale

    Mode.scale, Mode.calls = 2.0, 0

    @jit
    def function(x):
        Mode.calls += 1
        return x * Mode.scale * Mode.factor() * Mode["FAST"].value * len(Mode.__members__)

    for Mode.scale in (2.0, 3.0, 4.0):
        yield function(X), Mode.calls


@scenario(compilations=3)
def test_later_registrations_with_singledispatch(jit, random):
    shift = functools.singledispatch(lambda kind, x: x + 1)
    function = jit(lambda x: shift("a", x) + shift(x, x))
    yield function(X)
    shift.register(str, lambda kind, x: x - 1)
    yield function(X)
    shift.register(np.ndarray, lambda kind, x: x * 7)
    yield function(X), function(X)


@scenario()
def test_abstract_classes_and_protocols_that_change_their_answer(jit, random):
    class Base(abc.ABC):  # noqa: B024
        pass

    @typing.runtime_checkable
    class Shaped(typing.Protocol):
        shape: tuple

    class Thing:
        pass

    def matches(x):
        match x:
            case Base():
                return True
        return False

    thing = Thing()
    asks = jit(lambda x: [isinstance(y, c) for y in (x, thing, 1.0) for c in (int | Base, Shaped)])
    functions = asks, jit(lambda _: issubclass(Thing, Base)), jit(lambda _: matches(thing))
    changes = tuple, lambda: Base.register(Thing), lambda: Base.register(np.ndarray)
    for change in (*changes, lambda: setattr(thing, "shape", ())):
        change()
        yield [function(X) for function in functions]


@scenario()
def test_members_and_subclasses_that_a_class_gains(jit, random):
    class Thing:
        pass

    thing = Thing()
    function = jit(lambda: (bool(thing), getattr(Thing(), "size", 0), len(Thing.__subclasses__())))
    yield function()
    Thing.__bool__ = lambda self: False
    yield function()
    Thing.size = 3
    yield function()
    child = type("Child", (Thing,), {})
    yield function(), child.__name__


def test_names_in_builtins(monkeypatch):
    monkeypatch.setattr(builtins, "SCALE", np.ones(2), raising=False)
    compiled = tenfold.compile(lambda x: x * SCALE + builtins.SCALE)  # noqa: F821
    for value in (2.0, 3.0):
        monkeypatch.setattr(builtins, "SCALE", np.full(2, value))
        assert_same(compiled(X), X * 2 * value)
    assert compiled.cache_info().misses == 1


def sparse_set():
    members = set(range(100))
    members -= set(range(100)) - {3, 17, 64, 99}
    return members


@pytest.mark.parametrize(
    "values",
    [
        [range(0, 5, 2), range(0, 6, 2)],
        [Decimal("1.0"), Decimal("1.00"), Decimal("NaN")],
        [slice(1, 3), slice(True, 3), slice(1.0, 3)],
        [np.datetime64("2020"), np.datetime64("2020-01-01")],
        [frozenset([1]), frozenset([True]), frozenset([0.0]), frozenset([-0.0]), frozenset([(1, 2.0)])],
        [frozenset([0, 8]), frozenset([8, 0]), frozenset([(1, 2)]), frozenset([(1, 2.0)])],
        [set(x) for x in ([0, 8], [8, 0], [0.0, 8], [-0.0, 8], [(1, 2)])] + [sparse_set()],
        [{0.0: 1}, {-0.0: 1}, {(1,): 1}, {(True,): 1}],
    ],
)
def test_equal_values_that_differ(values):
    def describe(value):
        return repr(value), type(value), list(value) if isinstance(value, set | frozenset) else None

    compiled = tenfold.compile(describe)
    for value in values * 2:
        assert repr(compiled(value)) == repr(describe(value))
    assert compiled.cache_info().misses == len(values)


@scenario(compilations=1)
def test_objects_in_sets_and_attributes_of_tuples(jit, random):
    class Part:
        weight = 1.0

    class Pair(namedtuple("Pair", "a b")):
        pass

    part, pair = Part(), Pair(1.0, 2.0)
    parts = frozenset([part])
    function = jit(lambda x: x * sum(each.weight for each in parts) + pair.offset)
    for part.weight, pair.offset in [(2.0, 3.0), (4.0, 5.0)]:
        yield function(X)


@scenario()
def test_the_decimal_context(jit, random):
    @jit
    def sets_it():
        decimal.getcontext().prec = 4
        return str(Decimal(1) / 3)

    third = Decimal(1)
    reads_it = jit(lambda: str(third / 3))
    with decimal.localcontext() as context:
        for context.prec in (3, 9, 3):
            yield reads_it(), sets_it(), context.prec, reads_it()


@scenario()
def test_print_options(jit, random):
    functions = jit(lambda: np.array2string(np.arange(3) / 3)), jit(lambda: f"{np.arange(3) / 3}")
    for precision in (2, 5):
        with np.printoptions(precision=precision):
            yield [function() for function in functions]


def test_print_shows_objects_and_uses_options_as_they_were(capsys):
    @dataclasses.dataclass
    class State:
        steps: int
        weights: np.ndarray

    def step(state, x):
        state.steps += 1
        seen = Counter(a=1)
        with np.printoptions(precision=2):
            print(state, seen)
        seen["a"] += 1
        state.weights += x / 3
        print(state)

    printed = []
    for function in (step, tenfold.compile(step)):
        state = State(0, np.zeros(2))
        for _ in range(3):
            function(state, X)
        printed.append(capsys.readouterr().out)
    assert printed[0] == printed[1]


def test_a_cached_function_with_effects_is_refused_where_its_cache_cannot_be_asked():
    counts = {"calls": 0, "misses": 0}

    @functools.cache
    def table(size):
        counts["misses"] += 1
        return size

    def function(x):
        counts["calls"] += 1
        return x * table(2)

    with pytest.raises(tenfold.CompileError, match="its cache cannot be asked"):
        tenfold.compile(function)(X)


def test_an_override_reaches_callers_that_were_compiled_before_it():
    def helper(x):
        return x + 1

    compiled = tenfold.compile(lambda x: helper(x))
    assert_same(compiled(X), X + 1)
    tenfold.overrides.register(helper)(lambda x: x + 2)
    try:
        assert_same(compiled(X), X + 2)
    finally:
        tenfold.overrides.unregister(helper)
    assert_same(compiled(X), X + 1)
