"""`keras.ops` and `keras.random`: values against NumPy and SciPy, dtypes against Keras's own inference."""

import importlib
import pathlib
import re

import numpy as np
import pytest
import scipy.stats

import tenfold
from support.keras_on_tenfold import keras
from support.keras_table import HELPERS, OPERANDS, ROWS

ops, tree = keras.ops, keras.tree


def call(row, operands):
    return tree.flatten(eval(row.partition(" -> ")[0], operands | {"ops": ops}))


def check(row, results):
    text, _, reference = row.partition(" -> ")
    with np.errstate(all="ignore"):
        expected = tree.flatten(eval(reference or text, HELPERS | OPERANDS | {"ops": np}))
    tolerance = 4e-3 if re.search(r"\bh\b", text) else 2e-5
    for result, wanted in zip(results, expected, strict=True):
        assert np.shape(result) == np.shape(wanted), row
        result, wanted = np.asarray(result, complex), np.asarray(wanted, complex)
        np.testing.assert_allclose(result, wanted, tolerance, tolerance, err_msg=row)


def compiled(function):
    """`function` as the step of a model."""

    class Step(keras.Model):
        def predict_step(self, data):
            return function(*keras.utils.unpack_x_y_sample_weight(data)[0])

    return lambda *args: Step().predict_on_batch(args)


def test_eager_values_and_dtypes():
    tensors = tree.map_structure(ops.convert_to_tensor, OPERANDS)
    symbols = {name: keras.KerasTensor(x.shape, x.dtype) for name, x in OPERANDS.items()}
    for row in ROWS:
        check(row, results := call(row, tensors))
        # Keras infers a complex dtype even for the real part of a complex tensor.
        if isinstance(results[0], tenfold.Tensor) and "(z)" not in row:
            assert [x.dtype.name for x in results] == [x.dtype for x in call(row, symbols)], row


def test_a_step_may_cut_a_size_from_data_to_a_constant():
    step = compiled(lambda x: ops.unique(x, size=4, fill_value=9))
    assert step(np.array([5, 1, 5, 2])).tolist() == [1, 2, 5, 9]


def test_compiled_values_and_dtypes(sample):
    tensors, rows = tree.map_structure(ops.convert_to_tensor, OPERANDS), sample(ROWS, 25)
    for start in range(0, len(rows), 25):
        some = rows[start : start + 25]
        step = compiled(lambda operands, some=some: [call(row, operands) for row in some])
        for row, results in zip(some, step(OPERANDS), strict=True):
            check(row, results)
            assert [x.dtype for x in results] == [ops.array(x).dtype for x in call(row, tensors)], row


def test_every_function_that_keras_needs_is_there():
    for path in (pathlib.Path(keras.__file__).parent / "src" / "ops").glob("*.py"):
        source = path.read_text()
        optional = set(re.findall(r'hasattr\(\s*backend\.ops\.(\w+),\s*"(\w+)"', source))
        used = set(re.findall(r"backend\.ops\.(core|image|linalg|math|nn|numpy)\.(\w+)", source))
        for module, name in used - optional:
            assert callable(getattr(importlib.import_module(f"keras_tenfold.src.ops.{module}"), name))


@pytest.mark.parametrize(
    ("name", "use"),
    [
        ("keras.ops.i0", lambda x: ops.i0(x)),
        ("keras.ops.lu_factor", lambda x: ops.lu_factor(x)),
        ("keras.ops.sparsemax", lambda x: ops.sparsemax(x)),
        ("keras.ops.stft", lambda x: ops.stft(x, 2, 1, 2)),
        ("keras.ops.image.rgb_to_hsv", lambda x: ops.image.rgb_to_hsv(x[None])),
        ("bicubic", lambda x: ops.image.resize(x[None], (2, 2), "bicubic")),
        ("keras.random.gamma", lambda x: keras.random.gamma((2,), x)),
        ("sparse", lambda x: ops.convert_to_tensor(x, sparse=True)),
        ("gpu:0", lambda x: keras.device("gpu:0")),
    ],
)
def test_the_rest_is_refused_by_name(name, use):
    with pytest.raises(NotImplementedError, match=name):
        use(ops.eye(3))


def test_conversions():
    given = [1, 2.5, [1, 2], [1, 2.5], True, np.ones(2), np.arange(2), [ops.ones(()), 2]]
    names = ["int32", "float32", "int32", "float32", "bool", "float32", "int32", "float32"]
    assert [ops.convert_to_tensor(x).dtype.name for x in given] == names
    assert ops.matmul(ops.ones((2, 300), "bfloat16"), ops.ones(300, "bfloat16")).tolist() == [300, 300]
    assert ops.sum(ops.ones(1000, "bfloat16")).dtype.name == "bfloat16"
    with pytest.raises(OverflowError):
        ops.less(ops.ones(2, "uint8"), 300)


def test_sizes_that_depend_on_data():
    assert ops.nonzero(OPERANDS["b"])[0].tolist() == [0, 2, 3]
    assert ops.unique(OPERANDS["k"]).tolist() == [0, 2]
    assert ops.segment_sum(ops.ones(3), OPERANDS["k"]).tolist() == [1, 0, 2]


@ops.custom_gradient
def halved_slope(x):
    return ops.sin(x), lambda upstream: upstream * ops.cos(x) / 2


def test_derivatives():
    v = OPERANDS["v"]

    def derivatives(x):
        pair = ops.grad(lambda a, b: a["x"] * b * b, argnums=(0, 1))({"x": x}, 2 * x)
        slope = ops.jvp(ops.sin, (x,), (ops.ones_like(x),))[1]
        held = ops.grad(lambda x: x * ops.stop_gradient(x))(x)
        curvature = ops.grad(ops.grad(keras.remat(ops.sin)))(x)
        return [pair[0]["x"], pair[1], slope, held, curvature, ops.grad(halved_slope)(x)]

    expected = [4 * v * v, 4 * v * v, np.cos(v), v, -np.sin(v), np.cos(v) / 2]
    for run in (derivatives, compiled(derivatives)):
        np.testing.assert_allclose(np.array(run(ops.array(v))), expected, rtol=1e-5)


def test_backward_runs_through_ops():
    x = tenfold.Tensor(OPERANDS["v"])
    ops.sum(ops.relu(x) + halved_slope(x)).backward()
    np.testing.assert_allclose(x.grad.value, (x.value > 0) + np.cos(x.value) / 2, rtol=1e-5)


def test_loops_leave_their_operands_alone():
    def step(total, x):
        total += x
        return total, total

    def run(start, xs):
        return [*ops.scan(step, start, xs), start]

    for function in (run, compiled(run)):
        results = function(ops.zeros(1), ops.ones((3, 1)))
        assert [np.ravel(x).tolist() for x in results] == [[3], [1, 2, 3], [0]]


def test_a_constant_tensor_meets_traced_ones():
    table, order = ops.arange(3.0), ops.array([2, 0, 1])
    results = compiled(
        lambda x: [table * x, x * table, x - table[::-1], ops.take(table, ops.cast(x, "int32")), x[order]]
    )
    expected = [[0, 2, 2], [0, 2, 2], [0, 1, 1], [2, 2, 1], [1, 2, 2]]
    np.testing.assert_array_equal(results(np.array([2.0, 2.0, 1.0])), expected)


def draws(seed):
    random, shape = keras.random, (4000,)
    return [
        random.normal(shape, 1.0, 2.0, seed=seed),
        random.uniform(shape, -1.0, 3.0, seed=seed),
        random.truncated_normal(shape, 1.0, 2.0, seed=seed),
        random.randint(shape, 2, 6, seed=seed),
        random.categorical(ops.log([[0.25, 0.75]]), *shape, seed=seed)[0],
        random.dropout(ops.ones(shape), 0.2, seed=seed),
        random.shuffle(ops.arange(*shape), seed=seed),
    ]


def test_random_distributions():
    *continuous, integers, classes, kept, order = map(np.asarray, draws(keras.random.SeedGenerator(0)))
    laws = scipy.stats.norm(1, 2), scipy.stats.uniform(-1, 4), scipy.stats.truncnorm(-2, 2, 1, 2)
    for sample, law in zip(continuous, laws, strict=True):
        assert sample.dtype == "float32" and scipy.stats.kstest(sample, law.cdf).pvalue > 1e-3
    assert integers.dtype == classes.dtype == "int32"
    np.testing.assert_allclose(np.bincount(integers) / 4000, [0, 0, *[0.25] * 4], atol=0.03)
    np.testing.assert_allclose(
        [classes.mean(), (kept == 1.25).mean(), (kept == 0).mean()], [0.75, 0.8, 0.2], atol=0.03
    )
    assert sorted(order) == list(range(4000)) != list(order)


def test_a_compiled_step_continues_the_eager_stream():
    seed, twin = keras.random.SeedGenerator(7), keras.random.SeedGenerator(7)
    for got, expected in zip(compiled(lambda _: draws(seed))(0.0), draws(twin), strict=True):
        np.testing.assert_allclose(got, np.asarray(expected), atol=1e-5)
    assert seed.state.numpy().tolist() == twin.state.numpy().tolist() == [7, 7]
