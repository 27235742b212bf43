import random

import numpy as np
import pytest

from support.tracing import Recording, assert_traces
from tenfold.dialects import ten


def random_key(rng, shape):
    """Items of every kind, now and then invalid. Integers and integer arrays may become arguments."""
    key, axis = [], 0
    for _ in range(rng.randint(0, len(shape) + 1)):
        extent = shape[axis] if axis < len(shape) else 2
        bound = lambda: rng.choice([None, rng.randint(-extent - 1, extent + 1)])  # noqa: B023, E731
        position = lambda: rng.randint(-extent, max(extent - (rng.random() > 0.03), 0))  # noqa: B023, E731
        form = rng.choice(["int", "int", "slice", "slice", "array", "array", "mask", "other"])
        if form == "int":
            key.append(rng.choice([int, np.int32, np.array])(position()))
        elif form == "slice":
            key.append(slice(bound(), bound(), rng.choice([None, 1, 2, -1, -2])))
        elif form == "array":
            size = rng.choice([(2,), (2,), (1,), (3, 1), (3, 2), (0,)])
            key.append(np.array([position() for _ in range(np.prod(size))], np.int16).reshape(size))
        elif form == "mask":
            size = shape[axis : axis + rng.randint(1, 2)]
            key.append(np.array([rng.random() < 0.5 for _ in range(int(np.prod(size)))], bool).reshape(size))
            axis += len(size) - 1
        else:
            key.append(rng.choice([None, None, ..., ..., True, False]))
            continue
        axis += 1
    return key


@pytest.mark.parametrize("seed", range(8))
def test_random_subscripts(seed, exhaustive):
    rng = random.Random(seed)
    for _ in range(2000 if exhaustive else 100):
        shape = tuple(rng.choice([1, 2, 3, 3, 4, 4, 4, 5, 0]) for _ in range(rng.randint(0, 4)))
        x = np.arange(np.prod(shape), dtype=np.float32).reshape(shape)
        key = random_key(rng, shape)
        passed = [
            k for k, item in enumerate(key) if np.asarray(item).dtype.kind == "i" and rng.random() < 0.6
        ]

        def subscript(items, key=key, passed=passed):
            return tuple(items[passed.index(k)] if k in passed else item for k, item in enumerate(key))

        try:
            new = -np.arange(x[tuple(key)].size).reshape(x[tuple(key)].shape) - 1
            new = new[(0,) * rng.randint(0, new.ndim) + (...,)] if new.size else new
        except IndexError:
            new = np.array(-1)

        def write(a, new, *items):
            a[subscript(items)] = new

        def write_result(a, *items):
            picked = a[subscript(items)]
            picked += 100
            return picked

        items = [key[k] for k in passed]
        assert_traces(write_result, x, *items)
        assert_traces(write, x, new, *items)


def assign(key, value):
    def function(a):
        a[key] = value(a) if callable(value) else value

    return function


@pytest.mark.parametrize("dtype", ["?", "u1", "i1", "f4", "c8"])
@pytest.mark.parametrize("key", [(0, 1), 0, ([0, 1], 1), slice(0)], ids=str)
def test_assignment_converts_as_numpy_does(dtype, key):
    x = np.zeros((2, 3), dtype)
    numbers = [300, -1, 2.7, -0.5, 1e30, np.nan, 1j, True, np.int64(300), np.int64(-1), np.float64(2.7)]
    for value in [*numbers, np.ones(1), np.ones(4), np.ones((1, 1, 3))]:
        assert_traces(assign(key, value), x)
    for value in numbers:
        assert_traces(lambda a, v: a.__setitem__(key, v), x, value)


@pytest.mark.parametrize("dtype", ["i1", "f4", "c8"])
@pytest.mark.parametrize("key", [(0, 1), 0, ([0, 1], 1), slice(0)], ids=str)
def test_assignment_of_lists(dtype, key):
    for value in ([1], [1, 2, 300], [[[1, 2, 3]]], [1, 2, 3, 4], lambda a: [a[1, 1], 2.5, a[0, 0] + 1]):
        assert_traces(assign(key, value), np.ones((2, 3), dtype))


@pytest.mark.parametrize(
    "function",
    [
        *(
            lambda a, k=k: a[k]
            for k in [5, (0, -4), (0, 0, 0), (..., ...), 1.5, "x", [0, 2], ([0, 1], [0] * 3)]
        ),
        lambda a: a[a[0] / 2],
        lambda a: a[[True, False, True]],
        lambda a: a[a.astype(int)],
        lambda a: a[::0],
        assign(0, [1, 2]),
        assign([0], [1, 2]),
    ],
)
def test_errors_have_numpy_s_words(function):
    assert_traces(function, np.array([[0.0, 1, 0], [1, 2, 0]]), message=True)


def test_read_only_arrays_refuse_writes():
    x = np.broadcast_to(1.0, (3,))
    for function in (assign(0, 1), assign([0], 1), lambda a: a.__iadd__(1), lambda a: a[1:].fill(0)):
        assert_traces(function, x, message=True)


def test_a_write_through_views_is_one_update_of_its_window():
    def element(a, i):
        a.T[1:][i][::-1][2] = 5.0

    def interior(a, i):
        a[i, 1:-1] += 1

    for function, window in ((element, (1, 1)), (interior, (1, 3))):
        recording = assert_traces(function, np.zeros((4, 5)), 2)
        (update,) = (op for op in recording.function.body.ops if isinstance(op, ten.UpdateOp))
        assert update.operands[1].type.shape == window
        assert recording.count(ten.CheckOp) == 1


def test_a_run_time_index_is_not_specialised():
    def function(a, i, j):
        a[::-2][i][j] = -1
        return a[i, ::-1][j], a[:, j]

    x = np.arange(30.0).reshape(6, 5)
    recording = Recording(function, x, 0, 0)
    assert not recording.specialised and not recording.pins
    for i in range(-4, 5):
        for j in (-6, -5, -1, 0, 4, 5):
            assert_traces(function, x, i, j, recording=recording, message=True)


def test_a_moving_slice_relies_on_its_length_alone():
    def function(a, i):
        a[i : i + 4] += 1
        return a[::-1][i : i + 4 : 2]

    x = np.arange(10.0)
    recording = Recording(function, x, 0)
    assert not recording.specialised
    assert [i for i in range(-12, 12) if recording.pins_hold(x, i)] == [*range(-10, -4), *range(7)]
    for i in range(-12, 12):
        assert_traces(function, x, i, recording=recording if recording.pins_hold(x, i) else None)


def masked_scale(a):
    a[a > 2] *= 10.0


def masked_rows(a):
    a[a[:, 0] > 0] += a[0]


def masked_function(a):
    a[a > 0] = np.sqrt(a[a > 0]) - a[a > 0] ** 2


def masked_power(a):
    k = a.astype(int)
    k[k > 0] = 2 ** k[k > 0]
    return k


@pytest.mark.parametrize(
    "function",
    [
        *(masked_scale, masked_rows, masked_function, masked_power),
        lambda a: a.__setitem__(a < 0, 0),
        lambda a: a.__setitem__(a[0, 0] > 0, 7),
        lambda a: a.__setitem__((a[:, 0] < 0, slice(1, None)), [8, 9]),
        lambda a: a.__setitem__((slice(None), a[0] > 0), [[8], [9]]),
        lambda a: a.__setitem__((1, a[0] > 0), 8),
        lambda a: a.__setitem__(a[:, 0] < 0, [8, 9]),
    ],
)
def test_masks_that_depend_on_data(function):
    assert_traces(function, np.array([[1.0, -4.0, 3.0], [-2.0, 5.0, 0.5]]))


def test_a_mask_of_run_time_scalars_does_not_specialise():
    def below(k):
        return np.less([0, 1, 2, 3], k)

    def update(a, k):
        a[below(k)] *= 2

    def read(a, k):
        picked = alias = a[below(k)]
        picked += 1
        picked[0] = 7
        return alias + a[:2]

    assert not assert_traces(update, np.arange(4.0), 2).specialised
    recording = assert_traces(read, np.arange(4.0), 2)
    assert not recording.specialised
    assert_traces(read, np.arange(4.0), 1, recording=recording if recording.pins_hold(None, 1) else None)
