"""Questions that could tell a stand-in from the object that it stands for."""

import math
import sys
import types

import numpy as np
import pytest

import tenfold
from support.agreement import assert_same

UP, DOWN = np.ones(2), -np.ones(2)
NAN = float("nan")


def agrees(function, *calls):
    compiled = tenfold.compile(function)
    for args in calls:
        assert compiled(*args) == function(*args)
    return compiled


def test_identity_of_numbers():
    def function(fill):
        return fill is np.nan, fill is not math.inf, fill is NAN, fill in (np.nan, None), fill * 2 is np.nan

    compiled = agrees(function, [np.nan], [NAN], [math.inf], [np.float64("nan")], [1.0])
    misses = compiled.cache_info().misses
    compiled(2.0)
    assert compiled.cache_info().misses == misses


def test_identity_of_nan_without_source():
    agrees(eval("lambda fill: fill is np.nan"), [1.0], [np.nan], [NAN])


OLD, NEW, DEFAULT = [1.0], [2.0], (0.0, 0.0)


@pytest.mark.parametrize(
    "function",
    [
        lambda x: (OLD if x[0] > 0 else NEW) is OLD,
        lambda x: (DEFAULT if x[0] > 0 else (1.0, 2.0)) is DEFAULT,
        lambda x: (math.inf if x[0] > 0 else 1.0) is math.inf,
    ],
)
def test_an_identity_that_data_decides_is_refused(function):
    with pytest.raises(tenfold.CompileError, match="one object"):
        tenfold.compile(function)(UP)


def test_a_joined_container_comes_back_as_the_outer_object_that_it_is():
    @tenfold.compile
    def update(parameters, x):
        for i in range(9):
            if x[0] > i:
                parameters = {"w": parameters["w"] + x}
        return parameters

    parameters = {"w": np.zeros(2)}
    assert update(parameters, DOWN) is parameters
    assert_same(update(parameters, UP), {"w": UP})
    assert_same(parameters, {"w": np.zeros(2)})


def test_vars_and_locals_are_as_in_python():
    def function():
        a = 1
        first, second = vars(), locals()
        a = 2
        return first["a"], second["a"], type(first), a

    agrees(function, [])


def test_address_hash_and_class_of_objects():
    class Thing:
        pass

    name = "__class__"
    agrees(lambda x: (repr(x), f"{x}", hash(x), id(x)), [Thing()], [Thing()])
    agrees(lambda x: getattr(x, name), [UP], [1.0], [np.float32(1)])


@pytest.fixture(params=["swapped", "unaligned", "memmap"])
def unusual(request, tmp_path):
    if request.param == "memmap":
        return np.memmap(tmp_path / "array", float, "w+", shape=(3,))
    return np.arange(3.0).astype(">f8") if request.param == "swapped" else np.zeros(3, "i1,f8")["f1"]


def test_layout_and_type_of_unusual_arguments(unusual):
    def function(x):
        layout = x.dtype.str, x[1:].dtype.isnative, x.strides, x.flags.aligned, x.flags.c_contiguous
        classes = type(x), x.__class__, isinstance(x, np.memmap), type(np.asarray(x))
        return layout, classes, float((np.zeros(3, x.dtype) + (x * 2).astype(x.dtype)).sum())

    agrees(function, [unusual])


@pytest.mark.parametrize(
    "function", [lambda x: x.view("i8"), lambda x: x.copy().view("i8"), lambda x: np.arange(2).view(x.dtype)]
)
def test_the_bytes_of_a_swapped_argument_are_refused(function):
    with pytest.raises(tenfold.CompileError):
        tenfold.compile(function)(UP.astype(">f8"))


def test_a_compiled_function_shares_the_plain_ones_attributes():
    @tenfold.compile
    def counted(x):
        counted.calls += 1
        return x

    counted.calls, counted.__wrapped__.terminal = 0, True
    counted(UP), counted(UP)
    assert (counted.calls, counted.__wrapped__.calls, counted.terminal) == (2, 2, True)
    del counted.terminal
    assert not hasattr(counted.__wrapped__, "terminal")


def test_bound_methods_have_their_functions_attributes_and_compare_equal():
    class Model:
        def event(self, y):
            return y

        event.terminal = True
        compiled = tenfold.compile(event)

    model = Model()
    assert model.compiled.terminal and tenfold.compile(model.event).terminal
    assert model.compiled == model.compiled != Model().compiled
    marked = tenfold.compile(model.event)
    marked.direction = 1
    assert marked.direction == 1


def test_autoreload_updates_what_was_imported(monkeypatch):
    """IPython runs the module again, and gives each old and new definition to the first rule that fits."""
    extension = types.SimpleNamespace(UPDATE_RULES=[])
    monkeypatch.setitem(sys.modules, "IPython.extensions.autoreload", extension)
    old = tenfold.compile(lambda x: x + 1), tenfold.grad(lambda x: x.sum())
    caller = tenfold.compile(lambda x: old[0](x) + old[1](x))
    assert_same([old[0](UP), caller(UP)], [UP * 2, UP * 3])

    new = tenfold.compile(lambda x: x + 2), tenfold.grad(lambda x: 5 * x.sum())
    for pair in zip(old, new, strict=True):
        next(update for fits, update in extension.UPDATE_RULES if fits(*pair))(*pair)
    assert_same([old[0](UP), old[1](UP), caller(UP)], [UP * 3, UP * 5, UP * 8])


def test_a_tracers_own_attributes_do_not_show():
    def function(x):
        try:
            return x.offset
        except AttributeError:
            return None

    agrees(function, [UP], [1.0], [np.float32(1)], [types.SimpleNamespace(offset=3)])
    with pytest.raises(tenfold.CompileError, match="__array_interface__"):
        tenfold.compile(lambda x: x.__array_interface__["data"])(UP)
