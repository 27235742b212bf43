"""Functions that are compiled by observation, against the same functions in plain Python."""

import collections
import contextvars
import copy
import dataclasses
import enum
import functools
import itertools
import os
import random
import sys
import threading
import time
import types

import numpy as np
import pytest
import scipy.sparse

import tenfold
from tenfold.diagnostics import RecompilationWarning
from tenfold.extend import Framework, Observed
from tenfold.frontend.capture import Unguarded

X = np.array([1.0, 2.0])
MODULES = [
    collections,
    contextvars,
    copy,
    dataclasses,
    enum,
    functools,
    itertools,
    os,
    random,
    sys,
    threading,
    time,
    types,
]
CLASSES = """
class Box:
    shared = 2.0
    def __init__(self, **values): vars(self).update(values)
    def times(self, x): return x * self.shared
    @property
    def double(self): return 2 * self.a
    def __call__(self, x): return x * self.a
class Child(Box): pass
class Slotted: __slots__ = ("a",)
@dataclasses.dataclass
class Data:
    a: float = 2.0
def make(a):
    def get(): return a
    def put(new):
        nonlocal a
        a = new
    return get, put
"""


def program(setup, body):
    """The namespace in which `f(x)` has this body."""
    namespace = {x.__name__: x for x in (*MODULES, scipy, tenfold)} | {"np": np, "Unguarded": Unguarded}
    namespace["__name__"] = "program"
    *statements, result = body.split("; ")
    lines = "".join(f"    {line}\n" for line in (*statements, f"return {result}"))
    exec(f"{CLASSES}\n{setup}\ndef f(x):\n{lines}", namespace)
    return namespace


def observed(namespace):
    return Observed(namespace["f"], Framework(frozenset()), tenfold.compile)


def traces(function):
    return function.compiled.cache_info().misses


CHANGES = [
    ("a = 2.0", "x * a", "a = 3.0"),
    ("a = 0.0", "np.copysign(x, a)", "a = -0.0"),
    ("a = 'sin'", "getattr(np, a)(x)", "a = 'cos'"),
    ("a = (1, (2.0, 3))", "x * a[1][0]", "a = (1, (4.0, 3))"),
    ("", "x * abs(-2)", "abs = lambda a: a"),
    ("a = [1.0, 2.0]", "x * a[1]", "a[1] = 3.0"),
    ("a = [1.0, 2.0]", "x * a[-1]", "a.append(3.0)"),
    ("a = [1.0, 2.0]", "x * sum(a)", "a.append(3.0)"),
    ("a = list(range(99))", "x * sum(a)", "a[50] = 0"),
    ("a = {'k': [{'j': 2.0}]}", "x * a['k'][0]['j']", "a['k'][0]['j'] = 3.0"),
    ("a = {}", "x * a.get('k', 2)", "a['k'] = 3"),
    ("a = {'k': 2, 'j': 3}", "x * next(iter(a.values()))", "a['k'] = a.pop('k')"),
    ("a = dict.fromkeys(range(99), 1)", "x * next(iter(a))", "a[0] = a.pop(0)"),
    ("a = collections.OrderedDict(k=2, j=3)", "x * next(iter(a.values()))", "a.move_to_end('k')"),
    ("a = collections.UserDict(k=2)", "x * a['k']", "a['k'] = 3"),
    ("b = {'k': 2}; a = types.MappingProxyType(b)", "x * a['k']", "b['k'] = 3"),
    ("a = {1}", "x * len(a)", "a.add(2)"),
    ("a = collections.deque([2], 1)", "x * a[0]", "a.append(3)"),
    ("a = bytearray(b'a')", "x * a[0]", "a[0] = 3"),
    ("a = np.ones(2)", "x * a", "a[1] = 3"),
    ("a = np.ones(2)", "x * float(a[0])", "a[0] = 3"),
    ("a = np.ones(2)", "x if a[0] > 0 else -x", "a[0] = -1"),
    ("b = np.ones((2, 2)); a = b[:, 0]", "x * a", "b[1] = 3"),
    ("a = (np.ones(2),)", "x * a[0]", "a[0][1] = 3"),
    ("a = np.array([Box(a=2)])", "x * a[0].a", "a[0].a = 3"),
    ("a = scipy.sparse.eye(2).tocsr()", "a.toarray() @ x", "a.data[0] = 3"),
    ("b = Box(w0=2); c = Box(); n = 'w0'", "x * getattr(c if not n else b, n)", "b.w0 = 3"),
    ("b = Box(a=Box(a=2.0))", "x * b.a.a", "b.a.a = 3.0"),
    ("b = Box(a=2.0)", "x * b.double", "b.a = 3.0"),
    ("b = Box(a=2.0)", "b(x)", "b.a = 3.0"),
    ("b = Box(a=2.0)", "b(x)", "Box.__call__ = lambda self, x: -x"),
    ("b = Box(a=2.0)", "b(x)", "b.__dict__ = {'a': 3.0}"),
    ("b = Box()", "b.times(x)", "b.shared = 3.0"),
    ("b = Box(shared=3.0)", "b.times(x)", "del b.shared"),
    ("b = Child()", "b.times(x)", "Box.shared = 3.0"),
    ("b = Child()", "b.times(x)", "Child.shared = 3.0"),
    ("b = Box()", "b.times(x)", "b.times = lambda x: -x"),
    ("b = Box(); Child.shared = 3.0", "b.times(x)", "b.__class__ = Child"),
    ("", "Box().times(x)", "Box.shared = 3.0"),
    ("b = Box(); g = b.times", "g(x)", "b.shared = 3.0"),
    ("b = Box()", "x * getattr(b, 'a', 2)", "b.a = 3"),
    ("b = Box(w0=2)", "x * getattr(b, f'w{0}')", "b.w0 = 3"),
    ("b = Box(w0=2)", "x * getattr(b, 'w' + str(0))", "b.w0 = 3"),
    ("b = Box(w0=2); n = 'w0'", "c, m = b, n; x * getattr(c, m)", "b.w0 = 3"),
    ("b = [Box(w0=2)]; n = 'w0'", "x * getattr(b[0], n)", "b[0].w0 = 3"),
    ("b = Box(w0=2)", "x * sum(vars(b).values())", "b.w1 = 3"),
    ("b = Box(w0=2)", "x * sum(b.__dict__.values())", "b.w0 = 3"),
    ("b = Box(w0=2)", "x * int('{0.w0}'.format(b))", "b.w0 = 3"),
    ("b = Data()", "x * dataclasses.astuple(b)[0]", "b.a = 3.0"),
    ("b = Box(a=2)", "x * copy.copy(b).a", "b.a = 3"),
    ("b = Slotted(); b.a = 2.0", "x * b.a", "b.a = 3.0"),
    ("b = types.SimpleNamespace(a=2.0)", "x * b.a", "b.a = 3.0"),
    ("b = threading.local(); b.a = 2.0", "x * b.a", "b.a = 3.0"),
    ("b = enum.Enum('E', 'ON').ON; b.a = 2.0", "x * b.a", "b.a = 3.0"),
    ("m = types.ModuleType('settings'); m.a = 2.0", "x * m.a", "m.a = 3.0"),
    ("m = sys.modules['some_settings'] = Box(a=2)", "from some_settings import a; x * a", "m.a = 3"),
    ("os.environ['SOME_SCALE'] = '2'", "x * int(os.environ['SOME_SCALE'])", "os.environ['SOME_SCALE'] = '3'"),
    ("os.environ['SOME_SCALE'] = '2'", "x * int(os.getenv('SOME_SCALE'))", "os.environ['SOME_SCALE'] = '3'"),
    ("a = 2", "x * globals()['a']", "a = 3"),
    ("get, put = make(2.0)", "x * get()", "put(3.0)"),
    ("g = lambda x, a=2: x * a", "g(x)", "g.__defaults__ = (3,)"),
    ("g = lambda x, *, a=2: x * a", "g(x)", "g.__kwdefaults__['a'] = 3"),
    ("a = np.ones(2); g = lambda x, a=a: x * a", "g(x)", "a[0] = 3"),
    ("g = lambda x: x + 1", "g(x)", "g.__code__ = (lambda x: x + 2).__code__"),
    ("g = lambda x: x + 1", "g(x)", "g = lambda x: x + 2"),
    ("g = lambda: 0; g.a = 2", "x * g.a", "g.a = 3"),
    ("a = [2]; g = functools.partial(lambda a, x: x * a[0], a)", "g(x)", "a[0] = 3"),
    ("get, put = make(2.0); g = functools.singledispatch(lambda _: get()); g(0)", "x * g(0)", "put(3.0)"),
    ("get, put = make(2.0); g = np.vectorize(lambda x: x * get())", "x * g(1.0)", "put(3.0)"),
    ("get, put = make(2.0); g = tenfold.compile(lambda x: x * get())", "g(x)", "put(3.0)"),
    ("get, put = make(2.0); g = tenfold.grad(lambda x: (x * get()).sum())", "g(x)", "put(3.0)"),
    ("a = 2", "x * sum(a for _ in range(2))", "a = 3"),
    ("b = Box(a=2); c = Box()", "c.d = b; x * c.d.a", "b.a = 3"),
    ("b = Box(a=2); c = Box()", "c.a = 1; x * b.a * c.a", "b.a = 3"),
    ("b = Box(a=2, add=lambda x: x + b.a)", "b.add(x)", "b.a = 3"),
    ("a = {'k': 2}", "a['j'] = 1; x * a['k']", "a['k'] = 3"),
    ("a = [1, 2]; n = 0", "a[n] = 5; x * sum(a)", "a[1] = 3"),
    ("a = contextvars.ContextVar('a', default=2)", "x * a.get()", "a.set(3)"),
    ("g = functools.cache(lambda: Box(a=2)); g()", "x * g().a", "g().a = 3"),
    ("g = functools.lru_cache(4)(lambda: Box(a=2)); g()", "x * g().a", "g().a = 3"),
    ("get, put = make(2); g = tenfold.custom_jvp(lambda x: x * get())", "g(x)", "put(3)"),
    ("a = [1, 2]", "a[0] = 1; x * sum(a)", "a[1] = 3"),
]


@pytest.mark.parametrize(("setup", "body", "change"), CHANGES)
def test_a_change_is_followed_and_nothing_else_compiles(setup, body, change, monkeypatch):
    monkeypatch.setenv("SOME_SCALE", "1")
    monkeypatch.setitem(sys.modules, "some_settings", None)
    namespace = program(setup, body)
    compiled = observed(namespace)
    before = [compiled(X).tolist() for _ in range(2)]
    assert before == [namespace["f"](X).tolist()] * 2 and traces(compiled) == 1
    exec(change, namespace)
    assert compiled(X).tolist() == namespace["f"](X).tolist() != before[0]


@pytest.mark.parametrize(
    ("setup", "body", "change"),
    [
        ("b = Box(a=2.0, history=[])", "b(x)", "b.history.append(n); b.step = n"),
        ("a = {'rate': 2.0}", "x * a['rate']", "a['step'] = n"),
        ("a = 2.0", "x * a", "a = float(2)"),
        ("a = (2.0, 'b')", "x * a[0]", "a = tuple([2.0, 'b'])"),
        ("log = []", "log.append(1); -x", "log.append(n)"),
        ("calls = 0", "global calls; calls += 1; -x", "calls = n"),
        ("calls = {'n': 0}", "calls['n'] += 1; -x", "calls['n'] = n"),
        ("b = Box(calls=0)", "b.calls += 1; -x", "b.calls = n"),
        ("b = Box()", "b.kept = 2 * x; b.kept + 1", "b.kept = n"),
        ("b = Box(size=2)", "b.size = len(x); x * b.size", "b.size = n"),
        ("b = Box(kept=[])", "b.kept.clear(); b.kept.append(2 * x); b.kept[0]", "b.kept[0] = n"),
        ("a = {}", "a['kept'] = 2 * x; a['kept'] + 1", "a['kept'] = n"),
        ("b = Box(step=0); n = 'sin'; g = n", "getattr(np, g)(x) * b.shared", "b.step = n"),
        ("", "x * np.random.default_rng(0).normal()", "np.random.normal()"),
        ("", "print(end='', file=sys.stderr); -x", "print(n, file=sys.stderr)"),
    ],
)
def test_a_change_that_cannot_reach_the_result_compiles_nothing(setup, body, change):
    namespace = program(setup, body)
    compiled, expected = observed(namespace), program(setup, body)["f"](X)
    for n in range(3):
        np.testing.assert_allclose(compiled(X), expected, 1e-15)
        namespace["n"] = n
        exec(change, namespace)
    assert traces(compiled) == 1


@pytest.mark.parametrize(
    ("setup", "body", "change", "most"),
    [
        ("b = Box(a=1.0)", "b(x)", "b.a *= 0.5", 2),
        ("b = Box()", "b.times(x)", "Box.shared *= 0.5", 2),
        ("b = Box()", "b.times(x)", "b.shared = np.sqrt(b.shared)", 3),
        ("a = {'k': 1.0}", "x * max(a['k'], 0.1)", "a['k'] *= 0.5", 3),
        ("get, put = make(1.0)", "x * get()", "put(get() + 1)", 2),
        ("step = 0", "x * (step / 8)", "step += 1", 3),
        ("a = np.ones(2)", "x * a[0] + a", "a += 1", 2),
        ("a = np.ones(2)", "x * a", "a = a + 1", 2),
    ],
)
def test_what_keeps_changing_becomes_a_parameter(setup, body, change, most):
    namespace = program(setup, body)
    compiled = observed(namespace)
    for _ in range(7):
        assert compiled(X).tolist() == namespace["f"](X).tolist()
        exec(change, namespace)
    assert traces(compiled) == most


@pytest.mark.parametrize(
    "body",
    [
        "x * a[0] if isinstance(a, np.ndarray) else -x",
        "x * np.array(a)[0]",
        "try: y = float(a[0]); except Exception: y = 0; x * y",
    ],
)
def test_it_stays_a_constant_where_a_tracer_would_not_do(body):
    namespace = program("a = np.ones(2)", body)
    compiled, a = observed(namespace), namespace["a"]
    for n in range(4):
        a[0] = n + 1
        assert compiled(X).tolist() == (X * a[0]).tolist() and namespace["a"] is a


@pytest.mark.parametrize(
    ("setup", "body"),
    [
        ("b = Box(a=0)", "b.a += 1; x * b.a"),
        ("b = Box(a=0)", "c = b; c.a = c.a + 1; x * b.a"),
        ("a = 0", "global a; a += 1; x * a"),
        ("get, put = make(0)", "put(get() + 1); x * get()"),
        ("a = {'k': 0}", "a['j'] = 0; a['k'] += 1; x * a['k']"),
        ("a = []", "a.append(1); x * len(a)"),
        ("a = [1, 2, 3]", "x * a.pop()"),
        ("a = list(range(99))", "b = a; b[0] += 1; x * b[0]"),
        ("a = np.zeros(2)", "a[0] += 1; x * a"),
        ("g = lambda a=[]: a.append(1) or len(a)", "x * g()"),
        ("a = itertools.count()", "x * next(a)"),
        ("a = (n for n in range(9))", "x * next(a)"),
        ("a = np.random.default_rng(0)", "x * a.normal()"),
        ("b = Box(a=np.random.RandomState(0))", "x * b.a.normal()"),
        ("np.random.seed(0)", "x * np.random.normal()"),
        ("np.random.seed(0); from numpy.random import rand", "x * rand()"),
        ("random.seed(0)", "x * random.random()"),
    ],
)
def test_state_that_the_function_moves_on_is_followed(setup, body):
    plain = program(setup, body)["f"]
    expected = [plain(X).tolist() for _ in range(3)]
    compiled = observed(program(setup, body))
    assert [compiled(X).tolist() for _ in range(3)] == expected


@pytest.mark.parametrize("source", ["time.perf_counter()", "np.random.default_rng().normal()"])
def test_the_world_outside_is_asked_on_each_call(source):
    compiled = observed(program("", f"x * {source}"))
    assert compiled(X)[0] != compiled(X)[0]


@pytest.mark.parametrize(
    ("test", "place"), [("'k' not in a", "a['k']"), ("not hasattr(b, 'k')", "b.k"), ("b.a is None", "b.a")]
)
def test_a_cache_that_the_first_call_fills_settles(test, place):
    namespace = program("a, b = {}, Box(a=None)", f"if {test}: {place} = 2.0; x * {place}")
    compiled = observed(namespace)
    assert [compiled(X).tolist() for _ in range(4)] == [[2, 4]] * 4 and traces(compiled) == 2
    exec(f"{place} = 3.0", namespace)
    assert compiled(X).tolist() == [3, 6]


def test_state_that_cannot_be_followed_is_refused():
    body = "tenfold.scan(Unguarded(lambda c, y: (c, y * np.random.rand())), None, x)[1]"
    with pytest.raises(tenfold.CompileError, match="traced only once"):
        observed(program("", body))(X)
    running = observed(program("b = Box(a=np.zeros(2))", "b.a = b.a + x; b.a"))
    assert running(X).tolist() == [1, 2]
    with pytest.raises(tenfold.CompileError, match="escaped"):
        running(X)


def test_the_tenth_trace_names_its_cause():
    compiled = observed(program("b = Box(a=0)", "b.a += 1; x * (b.a > 0)"))
    with pytest.warns(RecompilationWarning, match=r"`b\.a` changed"):
        for _ in range(11):
            compiled(X)


def test_a_debugger_still_sees_the_lines():
    namespace, lines = program("a = 2", "y = x * a; y"), []
    compiled, code, before = observed(namespace), namespace["f"].__code__, sys.gettrace()

    def debugger(frame, event, argument):
        lines.extend([frame.f_lineno - code.co_firstlineno] * (event == "line"))
        return debugger if frame.f_code is code else None

    sys.settrace(debugger)
    try:
        compiled(X)
        assert sys.gettrace() is debugger
    finally:
        sys.settrace(before)
    namespace["a"] = 3
    assert lines == [1, 2] and compiled(X).tolist() == [3, 6]
