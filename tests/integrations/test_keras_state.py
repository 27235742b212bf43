"""A compiled Keras step follows the Python state that it reads, and a failed one changes nothing."""

import types

import numpy as np
import pytest

from support.keras_on_tenfold import keras

layers, ops = keras.layers, keras.ops
X = np.linspace(-1, 2, 12, dtype="float32").reshape(4, 3)
Y = X[:, :1] ** 2
SETTINGS = types.SimpleNamespace(shift=0.0)


@pytest.fixture(autouse=True)
def seeded():
    keras.utils.set_random_seed(0)


def compilations(function):
    return function.compiled.cache_info().misses


def sequential(*stack):
    return keras.Sequential([keras.Input((3,)), *stack])


class Scale(layers.Layer):
    temperature = 1.0

    def __init__(self, **settings):
        super().__init__(**settings)
        self.options, self.factors, self.mask = {"power": 1}, [1.0], np.ones(3, "float32")

    def build(self, shape):
        self.table, self.gain = ops.ones(3), 1.0

    def call(self, x):
        self.size, self.seen = x.shape[0], x + SETTINGS.shift
        scaled = self.seen ** self.options["power"] * sum(self.factors) * self.mask * self.table
        return scaled * self.gain / self.temperature + 0 * self.size


def test_prediction_follows_each_kind_of_change(monkeypatch):
    model = keras.Sequential(
        [scale := Scale(), leaky := layers.LeakyReLU(0.5), last := layers.Activation("relu")]
    )
    changes = [
        lambda: setattr(last, "activation", keras.activations.linear),
        lambda: setattr(leaky, "negative_slope", 0.25),
        lambda: monkeypatch.setattr(Scale, "temperature", 2.0),
        lambda: setattr(scale, "temperature", 4.0),
        lambda: setattr(scale, "gain", 3.0),
        lambda: scale.factors.append(2.0),
        lambda: scale.mask.put(1, 5),
        lambda: scale.table.value.put(0, 7),
        lambda: monkeypatch.setattr(SETTINGS, "shift", 0.5),
        lambda: scale.options.update({"power": 2}),
    ]
    before = model.predict_on_batch(X)
    for change in changes:
        change()
        after = model.predict_on_batch(X)
        np.testing.assert_allclose(after, np.asarray(model(X)), 1e-6)
        assert after.dtype == "float32" and not np.allclose(after, before)
        before = after


@pytest.mark.parametrize("number", [float, np.float64])
def test_an_annealed_temperature_stops_compiling(number):
    model = sequential(scale := Scale(), layers.Dense(1, use_bias=False))
    model.compile(keras.optimizers.SGD(0.0), "mse")
    for step in range(1, 6):
        scale.temperature = number(1 / step)
        expected = np.mean((step * X @ model.get_weights()[0] - Y) ** 2)
        np.testing.assert_allclose(model.train_on_batch(X, Y), expected, 1e-5)
    assert compilations(model.train_function) == 2 and type(scale.temperature) is number


def test_training_follows_the_frameworks_own_attributes():
    model = sequential(dropout := layers.Dropout(0.5), first := layers.Dense(2), second := layers.Dense(1))
    model.compile(keras.optimizers.SGD(0.1), loss := keras.losses.Huber(1.0))

    dropout.rate = 0.0

    def moves():
        before = [x.kernel.numpy() for x in (first, second)]
        model.train_on_batch(X, Y)
        return [abs(x.kernel.numpy() - old).max() for x, old in zip((first, second), before, strict=True)]

    assert all(moves())
    first.trainable = False
    assert [bool(x) for x in moves()] == [False, True]
    first.trainable, model.optimizer.clipvalue = True, 1e-2
    np.testing.assert_allclose(moves(), 1e-3, 1e-3)
    model.optimizer.learning_rate, loss._fn_kwargs["delta"] = 0.0, 0.125
    np.testing.assert_allclose(model.train_on_batch(X, Y), np.asarray(loss(Y, model(X))), 1e-5)
    for rate in (0.5, 0.4, 0.3):
        dropout.rate = rate
        assert len({model.train_on_batch(X, Y) for _ in range(4)}) > 1
    assert compilations(model.train_function) == 5


def test_ordinary_use_compiles_once_for_each_shape(tmp_path):
    model = keras.Sequential([Scale(), layers.Dense(2, activity_regularizer="l2"), layers.Dropout(0.5)])
    model.compile("adam", "mse", metrics=["mae"])
    plateau = keras.callbacks.ReduceLROnPlateau(patience=0)
    for _ in range(2):
        model.fit(X, Y, 3, 2, validation_data=(X, Y), callbacks=[plateau], verbose=0)
        model.predict(X, 3, verbose=0)
        model(X, training=True)
        keras.Model(inputs := keras.Input((3,)), model(inputs))
        model.save(tmp_path / "model.keras")
        model.load_weights(tmp_path / "model.keras")
    steps = model.train_function, model.test_function, model.predict_function
    assert list(map(compilations, steps)) == [2, 2, 2]


def test_a_new_seed_reaches_the_global_generator():
    model = sequential(layers.Lambda(lambda x: x + keras.random.normal((3,)), output_shape=(3,)))
    draws = []
    for _ in range(2):
        keras.utils.set_random_seed(1)
        draws.append([model.predict_on_batch(X).tolist() for _ in range(2)])
    assert draws[0] == draws[1] and draws[0][0] != draws[0][1]


def test_a_counter_or_a_numpy_draw_in_a_layer_is_followed():
    class Warming(layers.Layer):
        steps = 0

        def call(self, x):
            self.steps += 1
            return x * self.steps + np.float32(np.random.rand())

    model = sequential(layer := Warming())
    layer.steps, expected = 0, np.random.RandomState(0).rand(3)
    np.random.seed(0)
    for step in range(3):
        np.testing.assert_allclose(model.predict_on_batch(X), X * (step + 1) + expected[step], 1e-5)


class Checked(keras.metrics.Mean):
    """Fails after the optimizer has had its turn."""

    def update_state(self, y_true, y_pred, sample_weight=None):
        super().update_state(ops.take(ops.arange(3.0), ops.cast(y_true, "int32")))


@pytest.mark.parametrize("culprit", ["embedding", "metric"])
def test_a_step_that_fails_changes_no_variable(culprit):
    numbers, ids = keras.Input((3,)), keras.Input((), dtype="int32")
    hidden = layers.Dropout(0.5)(layers.BatchNormalization()(numbers))
    model = keras.Model([numbers, ids], layers.Dense(1)(hidden + layers.Embedding(5, 3)(ids)))
    model.compile("adam", "mse", metrics=[Checked()])
    good = (X, np.arange(4, dtype="int32")), np.ones((4, 1), "float32")
    bad = ((X, good[0][1] + 3), good[1]) if culprit == "embedding" else (good[0], good[1] + 7)
    model.train_on_batch(*good)
    variables = [*model.variables, *model.optimizer.variables, *model.metrics_variables]
    before = [x.numpy() for x in variables]
    with pytest.raises(IndexError):
        model.train_function(bad)
    for variable, old in zip(variables, before, strict=True):
        np.testing.assert_array_equal(variable.numpy(), old, variable.path)
    assert np.isfinite(model.train_on_batch(*good)).all() and int(model.optimizer.iterations) == 2


def test_batch_sizes_and_lengths_stop_compiling():
    class Centre(layers.Layer):
        def call(self, x):
            return x - ops.sum(x, 1, keepdims=True) / x.shape[1] + ops.ones((ops.shape(x)[0], 1, 1))

    stack = Centre(), layers.Dropout(0.1), layers.LSTM(4), layers.Dense(1)
    model = keras.Sequential([keras.Input((None, 3)), *stack])
    model.compile("sgd", "mse")
    for batch, length in (8, 12), (5, 9), (7, 14), (3, 6):
        x = np.random.default_rng(0).normal(size=(batch, length, 3)).astype("float32")
        model.train_on_batch(x, x[:, 0, :1])
        np.testing.assert_allclose(model.predict_on_batch(x), np.asarray(model(x)), atol=1e-5)
    assert compilations(model.train_function) == compilations(model.predict_function) == 2


def test_a_layer_that_asks_for_types_sees_ints():
    class Asking(layers.Layer):
        def call(self, x):
            return x * (x.shape[0] if isinstance(x.shape[0], int) else -1)

    model = sequential(Asking())
    for rows in 4, 2, 3:
        np.testing.assert_allclose(model.predict_on_batch(X[:rows]), X[:rows] * rows)


@pytest.mark.filterwarnings("ignore::tenfold.RecompilationWarning")
def test_a_counter_advances_once_for_each_batch_of_any_size():
    class Counting(layers.Layer):
        calls = 0

        def call(self, x):
            self.calls += 1
            return x * len(x) + self.calls

    model = sequential(counting := Counting())
    for rows in 4, 2, 3:
        expected = X[:rows] * rows + counting.calls + 1
        np.testing.assert_allclose(model.predict_on_batch(X[:rows]), expected)
