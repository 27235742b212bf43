"""What Python does without a hook is still right on each call, or refused."""

import cProfile
import enum
import numbers
import operator
import os
import sys
import time
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pytest

import tenfold
from support.agreement import assert_agrees, assert_same
from support.scenarios import scenario
from tenfold.frontend.capture import recorder

X = np.arange(1.0, 5.0)
SIGN = 1
THIS = sys.modules[__name__]


def signed(number):
    return SIGN * number


class Ranked:
    direction = 1

    def __init__(self, rank):
        self.rank = rank

    def __lt__(self, other):
        return signed(self.rank) * self.direction < signed(other.rank) * self.direction

    def __eq__(self, other):
        return self.rank == other.rank * SIGN

    @property
    def score(self):
        return self.rank * SIGN


class Signed:
    def __init__(self, number):
        self.number = [number, -number][int(SIGN < 0)]

    def __lt__(self, other):
        return self.number < other.number


class Failure(Exception):
    def __init__(self):
        self.sign = SIGN


class Pair(NamedTuple):
    first: str
    second: str

    def __str__(self):
        return self[SIGN]


@pytest.mark.parametrize(
    "use",
    [
        lambda: sorted([Ranked(1), Ranked(2)])[0].rank,
        lambda: min(Ranked(1), Ranked(2)).rank,
        lambda: Ranked(1) in [Ranked(-1)],
        lambda: (Ranked(1),) < (Ranked(2),),
        lambda: max([Ranked(1), Ranked(2)], key=operator.attrgetter("score")).rank,
        lambda: len(",".join(map(str, [Pair("a", "bc"), Pair("", "d")]))),
        lambda: sorted([1, 2], key=Signed)[0],
        lambda: operator.attrgetter("direction")(Ranked) + operator.attrgetter("direction")(Ranked(1)),
        lambda: len("{0.direction}".format(Ranked(1))),  # noqa: UP030, UP032
        lambda: Ranked(1).__getattribute__("direction"),
        lambda: Failure().sign,
    ],
)
def test_methods_that_python_calls_by_itself(monkeypatch, use):
    compiled = tenfold.compile(lambda x: x * use())
    for sign, direction in ((1, 1), (-1, 1), (-1, -1), (0, 1), (1, 1)):
        monkeypatch.setattr(THIS, "SIGN", sign)
        monkeypatch.setattr(Ranked, "direction", direction)
        assert_same(compiled(X), X * use())
    assert compiled.cache_info().hits
    assert sys.getprofile() is None


def test_such_a_method_is_refused_if_it_cannot_be_guarded():
    ranks, count = {1: 2, 2: 1}, 0

    class Unequal(Ranked):
        __eq__ = object.__eq__

    class ByTable(Unequal):
        def __lt__(self, other):
            return ranks[self.rank] < ranks[other.rank]

    class ByTime(Unequal):
        def __lt__(self, other):
            return time.time() > 0

    class Counting(Unequal):
        def __lt__(self, other):
            nonlocal count
            count += 1

    for cls, name in ((ByTable, "ranks"), (ByTime, "time"), (Counting, "count")):
        with pytest.raises(tenfold.CompileError, match=f"cannot follow, and it uses `{name}`"):
            tenfold.compile(lambda cls: min([cls(1)], [cls(2)])[0].rank)(cls)


def test_such_a_method_would_miss_the_functions_stores():
    def f():
        global SIGN
        SIGN = -1
        return min([Ranked(1)], [Ranked(2)])[0].rank

    with pytest.raises(tenfold.CompileError, match="cannot follow"):
        tenfold.compile(f)()


def test_the_comparisons_of_a_sort_are_followed(monkeypatch):
    ranks, count = {1: 2, 2: 1}, 0

    class ByTable(Ranked):
        def __lt__(self, other):
            nonlocal count
            count += 1
            return signed(ranks[self.rank]) < signed(ranks[other.rank])

    def f(sign):
        global SIGN
        SIGN = sign
        return sorted([ByTable(1), ByTable(2)])[0].rank

    monkeypatch.setattr(THIS, "SIGN", 1)
    compiled = tenfold.compile(f)
    for sign, ranks[1] in ((-1, 2), (1, 2), (1, 0)):
        count = 0
        expected = f(sign), count
        count = 0
        assert (compiled(sign), count) == expected


@pytest.mark.parametrize(
    "use", [lambda: vars(Ranked)["direction"], lambda: dict(globals())["SIGN"], lambda: [*globals().values()]]
)
def test_namespaces_cannot_be_listed(use):
    with pytest.raises(tenfold.CompileError, match=r"by (its )?name"):
        tenfold.compile(use)()


def test_equal_sets_of_other_types_differ():
    compiled = tenfold.compile(lambda members: np.arange(3) * max(members))
    for members in ({1}, {1.0}, {True}):
        assert_same(compiled(members), compiled.__wrapped__(members))


def test_a_profiler_goes_on():
    with cProfile.Profile() as profile:
        assert tenfold.compile(lambda: sorted([Ranked(2), Ranked(1)])[0].rank)() == 1
        assert sys.getprofile() in (profile, None)
        time.monotonic_ns()
    assert any("monotonic_ns" in str(entry.code) for entry in profile.getstats())


@scenario(compilations=1)
def test_the_state_of_an_enumeration(jit, random):
    rate = 1.0

    class Mode(enum.Enum):
        FAST = 2
        TABLE = (np.ones(4),)

        @property
        def scaled(self):
            return rate * (self.value if self is Mode.FAST else 0)

    Mode.FAST.calls = 0

    @jit
    def f(x, mode):
        mode.calls += 1
        return x * mode.scaled + Mode.TABLE.value[0], mode.name, mode

    for rate in (1.0, 2.0, 3.0):
        Mode.TABLE.value[0][:] = rate
        *results, mode = f(X, Mode.FAST)
        yield results, mode is Mode.FAST, mode.calls


def test_a_number_with_attributes_is_refused():
    class Rate(float):
        pass

    rate = Rate(1)
    rate.decay = 0.5
    with pytest.raises(tenfold.CompileError, match="whose state"):
        tenfold.compile(lambda x: x * rate.decay)(X)


def without_source(text):
    exec(compile(text, "<stdin>", "exec"), namespace := {"__name__": __name__, "np": np, "os": os})
    return namespace["f"]


class Forgiving:
    def __enter__(self):
        pass

    def __exit__(self, *exception):
        return True


def forgiving(x):
    with Forgiving():
        return x + os.getpid()
    return x


def returning_finally(x):
    try:
        x = x + os.getpid()
    finally:
        return x  # noqa: B012


SWALLOWING = "def f(x):\n try: return x + os.getpid()\n except Exception: return x"


@pytest.mark.parametrize("function", [forgiving, returning_finally, without_source(SWALLOWING)])
def test_a_refusal_cannot_be_swallowed(function):
    with pytest.raises(tenfold.CompileError, match="getpid"):
        tenfold.compile(function)(X)


@pytest.mark.parametrize(
    "body",
    [
        "return bool(x.sum()) is True",
        "match x:\n  case np.ndarray(): return 1",
        "match x[0] > 0:\n  case True: return 1",
    ],
)
def test_questions_that_need_hooks_are_refused_without_source(body):
    with pytest.raises(tenfold.CompileError, match="source"):
        tenfold.compile(without_source(f"def f(x):\n {body}"))(X)


def test_a_bool_of_array_data_has_no_identity():
    with pytest.raises(tenfold.CompileError, match="array data"):
        tenfold.compile(lambda x: bool(x.sum()) is True)(X)


@dataclass
class Setting:
    value: object


def test_patterns_see_the_types_that_tracers_stand_for():
    array = np.ndarray

    def f(value):
        match Setting(value), {"sign": type(value) is float and value > 0}:
            case Setting(array(ndim=1)), _:
                return "vector"
            case Setting(float(number)), {"sign": True}:
                return number
            case Setting(True), _:
                return "true"
            case Setting(numbers.Integral()), {"sign": False}:
                return "integer"
        return "other"

    compiled = tenfold.compile(f)
    for value in (X, X[None], 1.5, 2.5, -1.5, True, 1, np.int8(1), np.float32(1)):
        assert_agrees(f, value, compiled=compiled)


def test_more_objects_than_a_call_has_room_for(monkeypatch):
    monkeypatch.setattr(recorder, "MOST_REGISTERS", 100)
    with pytest.raises(tenfold.CompileError, match="Python objects"):
        tenfold.compile(lambda names: names[0])(["a"] * 100)
