import random

import numpy as np
import pytest
from numpy.lib.stride_tricks import as_strided

from support.tracing import Recording, assert_traces
from tenfold import CompileError
from tenfold.dialects import ten
from tenfold.frontend import views
from tenfold.frontend.eager import eagerly
from tenfold.frontend.tracer import Tracer


def random_layout(rng, shape, dtype):
    """Distinct numbers with the axes in any order, perhaps reversed, perhaps with gaps."""
    axes = rng.sample(range(len(shape)), len(shape))
    steps = [rng.choice([1, 1, 1, -1, 2]) for _ in shape]
    whole = [shape[axis] * abs(step) for axis, step in zip(axes, steps, strict=True)]
    x = np.arange(np.prod(whole, dtype=int)).astype(dtype).reshape(whole)
    return x[(*(slice(None, None, step) for step in steps), ...)].transpose(np.argsort(axes))


def random_shape(rng, size):
    shape = []
    while size > 1:
        shape.append(rng.choice([k for k in range(1, size + 1) if size % k == 0]))
        size //= shape[-1]
    return (*shape, 0) if not size else tuple(shape)


def random_step(rng, x, other):
    """A function that derives a view or a copy from an array like `x`, given a second array."""
    axes, order = rng.sample(range(x.ndim), x.ndim), rng.choice("CCFAK")
    shape = random_shape(rng, x.size)
    cuts = [slice(None), slice(None), slice(1, None), slice(None, None, -1), slice(None, None, 2), -1]
    key = [rng.choice(cuts if size else cuts[:-1]) for size in x.shape]
    key.insert(rng.randint(0, x.ndim), rng.choice([None, ...]))
    steps = [
        *[lambda a, b: a[tuple(key)], lambda a, b: a.transpose(axes)] * 3,
        *[lambda a, b: a.reshape(shape, order=order.replace("K", "C"))] * 3,
        lambda a, b: a.ravel(order),
        lambda a, b: a.flatten(order),
        lambda a, b: a.copy(order),
        lambda a, b: a.astype(a.dtype, order, copy=False),
        lambda a, b: a.real,
        lambda a, b: a.imag if a.dtype.kind == "c" else a.T,
    ]
    if x.ndim:
        steps += [lambda a, b: a + 1, lambda a, b: a + (b if x.shape == other.shape else a[:1])]
        steps += [lambda a, b: a[..., [0, -1]]] * bool(x.size)
    return rng.choice(steps)


def significant_strides(x):
    return [stride for size, stride in zip(x.shape, x.strides, strict=True) if size > 1 and x.size]


@pytest.mark.parametrize("seed", range(8))
def test_random_chains_of_views_and_writes(seed, exhaustive):
    rng = random.Random(seed)
    for _ in range(1000 if exhaustive else 40):
        shape = tuple(rng.choice([1, 2, 3, 4, 6]) for _ in range(rng.randint(0, 4)))
        dtype = rng.choice(["f8", "i4", "c16"])
        inputs = [random_layout(rng, shape, dtype) for _ in range(2)]
        plan, arrays = [], list(inputs)
        for _ in range(8):
            picks = rng.choice([-1, -1, rng.randrange(len(arrays))]), rng.randrange(len(arrays))
            step = random_step(rng, *(arrays[k] for k in picks))
            arrays.append(step(*(arrays[k] for k in picks)))
            plan.append((step, picks, rng.randrange(len(arrays))))

        def function(*arrays, plan=plan):
            arrays = list(arrays)
            for step, picks, written in plan:
                arrays.append(step(*(arrays[k] for k in picks)))
                x = arrays[written]
                x += np.arange(x.size, dtype=np.int32).reshape(x.shape)
            return arrays, [(significant_strides(x), x.flags.c_contiguous, x.flags["F"]) for x in arrays]

        assert_traces(function, *inputs)


@pytest.mark.parametrize("seed", range(4))
def test_any_strided_view_of_a_flat_storage(seed):
    rng = random.Random(seed)
    for _ in range(60):
        memory = np.arange(120.0)
        view = memory[rng.randint(0, 3) :][:96].reshape(random_shape(rng, 96))
        view = view[tuple(slice(rng.randint(0, n - 1), None, rng.choice([1, 2, -1])) for n in view.shape)]
        view = view.transpose(rng.sample(range(view.ndim), view.ndim))
        place = view.ctypes.data - memory.ctypes.data, view.shape, view.strides

        def function(a, place=place):
            offset, shape, strides = place
            if isinstance(a, Tracer):
                x = Tracer.strided(a.storage, *place)
                assert x.offset == offset
            else:
                x = as_strided(a[offset // 8 :], shape, strides)
            x *= -2
            return x

        assert_traces(function, memory)


def test_a_block_of_a_matrix_needs_no_gather():
    recording = Recording(lambda a: Tracer.strided(a.storage, 48, (2, 3), (40, 8)), np.zeros(20))
    assert not recording.count(ten.GatherOp)


@pytest.mark.parametrize(
    ("start", "shape", "strides"),
    [(0, (4,), (48,)), (1, (3, 3), (8, 8)), (2, (9,), (8,)), (1, (2, 2), (0, -8))],
)
def test_as_strided(start, shape, strides):
    def function(a):
        view = (views.as_strided if isinstance(a, Tracer) else as_strided)(a[:, start:], shape, strides)
        view[-1, ...] = -1
        return view

    assert_traces(function, np.arange(20.0).reshape(4, 5))


def test_strides_that_leave_the_array_are_refused():
    with pytest.raises(CompileError, match="reach memory"):
        Recording(lambda a: views.as_strided(a, (4,), (16,)), np.zeros(5))


@pytest.mark.parametrize("source", ["u1", "i2", "f4", "i8", "c8", "c16"])
@pytest.mark.parametrize("target", ["i1", "u2", "u4", "f8", "c8", "c16"])
def test_views_as_another_dtype(source, target):
    def function(a):
        view = a[1:].view(target)
        before = view.copy()
        view[0, -1] = 3
        return before, view, view.strides

    assert_traces(function, np.arange(48).reshape(3, 16).astype(source))
    assert_traces(lambda a: a.T.view(target), np.arange(48).reshape(3, 16).astype(source))


def set_parts(a):
    z = a * 1j
    z.real, z.imag[0] = a, 7
    return z, z.conj(), a.imag


def set_flat(a):
    a.T.flat[::4] += 10
    a.flat[[1, 2, 5]] = [-1, -2]
    before = a.copy()
    a.T.flat = [1, 2, 3, 4]
    return before, a.flat[-1], list(a.T.flat)


@pytest.mark.parametrize(
    "function",
    [
        *(set_parts, set_flat),
        lambda a: (a.mT, a.transpose(), a.transpose(1, 0), a.reshape(3, -1), a.reshape([6])),
        lambda a: (len(a), a.ndim, a.size, a.itemsize, a.nbytes, [row[0] for row in a], *reversed(a)),
        lambda a: (a.tolist(), a.item(4), a.item(1, 2), a[:1, :1].item(), a[0, 1].item()),
        lambda a: (a[0, 1].astype(int), a[0, 1].reshape(1), a[0, 1].real, a[0, 1][None], a[0, 1][...]),
        lambda a: a[1].fill(2.5),
        lambda a: (a.sum(0), a.max(), a.clip(1, 4), a.clip(max=2), a.dot(a.T), a @ a[0], a[0, 1].sum()),
        lambda a: (a.swapaxes(0, 1), a[:1].squeeze(), a.cumsum(1), a.take([1, 4]), round(a[0, 1] / 3, 1)),
        lambda a: (np.add.reduce(a, out=a[0]), np.maximum.accumulate(a, 1), np.matmul(a, a.T, out=a[:, :2])),
        lambda a: a[:, ::-1].sort(),
        lambda a: a.__imatmul__(np.ones((3, 3))),
        lambda a: a.__imatmul__(a[0]),
        lambda a: a.__imatmul__(a.T),
        lambda a: a.item(),
        lambda a: a.reshape(4, -1),
        lambda a: a.T.reshape(6, copy=False),
        lambda a: a.transpose(0, 0),
        lambda a: a.astype(int, casting="safe"),
        lambda a: a.imag.fill(1),
        lambda a: len(a[0, 0]),
        lambda a: bool(a),
    ],
)
def test_methods(function):
    assert_traces(function, np.arange(6.0).reshape(2, 3))


def test_eager_calls_give_numpy_s_objects():
    x = np.arange(6.0).reshape(2, 3)
    whole, view, fresh, scalar = eagerly(lambda a: (a, a.T[::-1, 1], a.T * 2, a[1, 1] + 1))(x)
    assert whole is x and type(scalar) is np.float64 and scalar == 5
    assert np.shares_memory(view, x) and view.tolist() == [5, 4, 3]
    assert fresh.flags.writeable and fresh.flags.f_contiguous and not np.shares_memory(fresh, x)


def test_eager_writes_reach_the_caller():
    x, out = np.arange(4.0), np.zeros(4)
    assert eagerly(lambda a, out: np.add(a, a[::-1], out=out) if a[1] else None)(x, out=out) is out
    assert out.tolist() == [3] * 4
