"""Idioms that look at an object's address, class, cache or protocols, which a stand-in could betray."""

import functools

import numpy as np
import pytest

import tenfold
from support.observing import assert_same_program
from support.scenarios import scenario

SCALE = np.arange(3.0)


@scenario()
def test_state_keyed_by_id(jit, random):
    class Layer:
        def __init__(self):
            self.weights = random.normal(size=3)

    layers, velocities = [Layer(), Layer()], {}
    rates = {id(layers[0]): 0.5, id(layers[1]): 0.25}

    @jit
    def step(layer, slope):
        velocity = velocities.setdefault(id(layer.weights), np.zeros(3))
        velocity += slope
        layer.weights -= rates.get(id(layer), 0.0) * velocity

    for layer in layers * 3:
        step(layer, random.normal(size=3))
        yield layer.weights, len(velocities)


@scenario(compilations=1)
def test_a_cache_is_outside_state(jit, random):
    @functools.cache
    def total(size):
        return random.normal(size=size)

    @jit
    def accumulate(x):
        total(len(x))[...] += x
        return total(len(x)) * 2

    for step in range(4):
        yield accumulate(np.ones(3)), total(3)
        total(3)[0] = 0
        if step == 1:
            total.cache_clear()


@scenario()
def test_cached_functions_of_scalars_objects_and_bad_arguments(jit, random):
    class Grid:
        def __init__(self, spacing):
            self.spacing = spacing

        @functools.cache  # noqa: B019
        def points(self, count):
            if count < 0:
                raise ValueError
            return np.arange(count) * self.spacing

    @jit
    def total(grid, count):
        try:
            return grid.points(count).sum() + Grid(2.0).points(3)
        except ValueError:
            return None

    grids = Grid(0.5), Grid(0.25)
    for count in (3, 4, -1, 3):
        yield [total(grid, count) for grid in grids]


def test_a_cached_array_is_not_written_where_the_cache_cannot_be_asked():
    state, workspace = {"calls": 0}, functools.cache(lambda size: np.zeros(size))

    def accumulate(x):
        state["calls"] += 1
        workspace(3)[...] += x

    with pytest.raises(tenfold.CompileError, match="would not see this write"):
        tenfold.compile(accumulate)(np.ones(3))


@scenario()
def test_dispatch_on_classes(jit, random):
    describe = functools.singledispatch(lambda x: "other")
    describe.register(np.ndarray, lambda x: x * SCALE)
    describe.register(float, lambda x: x + 1)
    function = jit(lambda x: (describe(x), x.__class__.__name__))
    for x in (np.ones(3), 1.5, np.float64(2), 1):
        yield function(x)


@scenario(compilations=1)
def test_a_dictionary_whose_entries_are_attributes(jit, random):
    class Settings(dict):
        __getattr__ = dict.__getitem__
        __setattr__ = dict.__setitem__

    settings = Settings(rate=1.0, weights=np.ones(2))

    @jit
    def step():
        settings.rate /= 2
        return settings.weights * settings.rate

    for _ in range(3):
        yield step(), settings["rate"]


@scenario(compilations=1)
def test_objects_that_convert_to_arrays(jit, random):
    class Column:
        def __init__(self, values):
            self.values = values

        def __array__(self, dtype=None, copy=None):
            return self.values * SCALE

    column = Column(np.ones(3))
    function = jit(lambda x: (np.asarray(column), np.sum(column), x * column, np.add(x, Column(x))))
    for _ in range(2):
        column.values = random.normal(size=3)
        yield function(np.ones(3))


@scenario(compilations=1)
def test_objects_that_override_operators_and_ufuncs(jit, random):
    class Quantity:
        def __init__(self, values):
            self.values = values

        def __add__(self, other):
            return Quantity(self.values + other.values * SCALE)

        def __array_ufunc__(self, ufunc, method, *inputs):
            bare = [x.values if isinstance(x, Quantity) else x for x in inputs]
            return Quantity(getattr(ufunc, method)(*bare))

    outer = Quantity(np.ones(3))

    @jit
    def function(x):
        return np.exp(Quantity(x)).values, (x * outer).values, sum([outer, outer], Quantity(x)).values

    for _ in range(2):
        outer.values += 1
        yield function(random.normal(size=3))


@pytest.mark.parametrize("function", [repr, lambda x: str([x[0]]), lambda x: print("x is " + repr(x))])
def test_text_shows_the_data_of_each_call(function):
    assert_same_program(function, (np.ones(2),), (np.arange(2.0),))


def test_trapping_floating_point_errors_is_refused():
    def reciprocal(x):
        with np.errstate(divide="raise"):
            return 1 / x

    with pytest.raises(tenfold.CompileError, match="does not trap"):
        tenfold.compile(reciprocal)(np.zeros(2))
