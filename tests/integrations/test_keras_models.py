"""Keras models on Tenfold, against NumPy programs and finite differences."""

import pickle

import numpy as np
import pytest
from scipy.special import expit

from support.keras_on_tenfold import keras

layers, ops = keras.layers, keras.ops
# Keras says this of its recurrent layers on every back end.
pytestmark = pytest.mark.filterwarnings("ignore:.*does not support masking")


@pytest.fixture(autouse=True)
def seeded():
    keras.utils.set_random_seed(0)


def floats(*shape):
    return np.random.default_rng(shape).normal(size=shape).astype("float32")


def linear(optimizer, **settings):
    model = keras.Sequential([keras.Input((3,)), layers.Dense(1, use_bias=False)])
    model.compile(optimizer, "mse", **settings)
    return model


def slope(w, x, y):
    return 2 * x.T @ (x @ w - y) / len(x)


def compilations(function):
    return function.compiled.cache_info().misses


@pytest.mark.parametrize("settings", [{}, {"run_eagerly": True}, {"steps_per_execution": 2}], ids=str)
def test_fit_is_adam(settings):
    x, y, model = floats(12, 3), floats(12, 1), linear(keras.optimizers.Adam(0.1), **settings)
    (w,), first, second, losses = model.get_weights(), 0, 0, []
    for step, (rows, targets) in enumerate(zip(np.split(x, 3), np.split(y, 3), strict=True), 1):
        losses.append(np.mean((rows @ w - targets) ** 2))
        g = slope(w, rows, targets)
        first, second = 0.9 * first + 0.1 * g, 0.999 * second + 0.001 * g * g
        w = w - 0.1 * first / (1 - 0.9**step) / np.sqrt(second / (1 - 0.999**step))
    history = model.fit(x, y, 4, shuffle=False, validation_data=(x, y), verbose=0).history
    np.testing.assert_allclose(model.get_weights()[0], w, atol=1e-4)
    np.testing.assert_allclose(history["loss"], [np.mean(losses)], 1e-4)
    np.testing.assert_allclose(history["val_loss"], [np.mean((x @ w - y) ** 2)], 1e-4)
    np.testing.assert_allclose(model.predict(x, 4, verbose=0), x @ w, atol=1e-4)


def test_changes_between_steps_compile_nothing():
    x, y, model = floats(4, 3), floats(4, 1), linear("sgd")
    for rate in (0.1, 0.5, 0.01):
        model.optimizer.learning_rate = rate
        model.set_weights([w := rate * floats(3, 1)])
        before = model.weights[0].value
        loss = model.train_on_batch(x.astype("float64"), y)
        np.testing.assert_allclose(loss, np.mean((x @ w - y) ** 2), 1e-5)
        np.testing.assert_allclose(model.get_weights()[0], w - rate * slope(w, x, y), atol=1e-6)
        np.testing.assert_array_equal(before.value, w)
    assert compilations(model.train_function) == 1


def test_variables_are_assigned_only_in_the_branch_that_runs():
    x, y, model = floats(4, 3), floats(4, 1), linear(keras.optimizers.SGD(0.1, gradient_accumulation_steps=2))
    (w,) = model.get_weights()
    model.train_on_batch(x[:2], y[:2])
    np.testing.assert_array_equal(model.get_weights()[0], w)
    model.train_on_batch(x[2:], y[2:])
    np.testing.assert_allclose(model.get_weights()[0], w - 0.1 * slope(w, x, y), atol=1e-6)


def convnet():
    return floats(8, 6, 6, 2), [
        layers.Conv2D(4, 3, padding="same", kernel_regularizer="l2"),
        layers.BatchNormalization(),
        layers.MaxPooling2D(),
        layers.AveragePooling2D(2, 1),
        layers.Flatten(),
    ]


def words():
    ids = np.random.default_rng(0).integers(1, 9, (8, 5))
    ids[::2, 3:] = 0
    return ids


def recurrent():
    return words(), [layers.Embedding(9, 4), layers.LSTM(4)]


def masked_recurrent():
    return words(), [layers.Embedding(9, 4, mask_zero=True), layers.Bidirectional(layers.GRU(3))]


def attention():
    x = keras.Input((5, 4))
    block = keras.Model(x, layers.MultiHeadAttention(2, 3)(x, x, use_causal_mask=True) + x)
    return words(), [
        layers.Embedding(9, 4),
        block,
        layers.LayerNormalization(),
        layers.GlobalAveragePooling1D(),
    ]


@pytest.mark.parametrize("make", [convnet, recurrent, attention, masked_recurrent])
def test_training_and_saving(make, tmp_path, exhaustive):
    x, stack = make()
    y = np.arange(8) % 3
    model = keras.Sequential([*stack, layers.Dense(3, activation="softmax")])
    model.compile(keras.optimizers.SGD(0.5), "sparse_categorical_crossentropy", metrics=["accuracy"])
    model(x)
    model.set_weights([w + 0.3 * abs(floats(*w.shape)) for w in model.get_weights()])
    start = [w.numpy() for w in model.trainable_weights]

    def eager_loss(weights):
        predicted, _, extra = model.stateless_call(
            weights, model.non_trainable_variables, x, training=True, return_losses=True
        )
        return -np.log(np.asarray(predicted, float)[range(8), y]).mean() + float(sum(extra))

    np.testing.assert_allclose(model.train_on_batch(x, y)[0], eager_loss(start), 1e-5)
    for index, weight in enumerate(model.trainable_weights):
        gradient = (start[index] - weight.numpy()) / 0.5
        nudge = 2e-3 * gradient / max(np.linalg.norm(gradient), 1e-30) if gradient.any() else 1e-3
        above, below = (
            eager_loss([*start[:index], start[index] + sign * nudge, *start[index + 1 :]]) for sign in (1, -1)
        )
        np.testing.assert_allclose(
            2 * np.sum(gradient * nudge), above - below, 0.02, 1e-6, err_msg=weight.path
        )

    model.optimizer.learning_rate = 0.05
    losses = model.fit(x, y, epochs=10, verbose=0).history["loss"]
    assert losses[-1] < losses[0] and compilations(model.train_function) == 1

    model.save(tmp_path / "model.keras")
    loaded = keras.saving.load_model(tmp_path / "model.keras")
    assert int(loaded.optimizer.iterations) == 11
    np.testing.assert_allclose(loaded.predict(x, verbose=0), np.asarray(model(x)), atol=1e-5)
    if exhaustive:
        np.testing.assert_allclose(loaded.evaluate(x, y, verbose=0), model.test_on_batch(x, y), 1e-5)


def test_weights_files_and_pickles(tmp_path):
    model, other = linear("sgd"), linear("sgd")
    model.save_weights(tmp_path / "model.weights.h5")
    other.load_weights(tmp_path / "model.weights.h5")
    for copy in (other, pickle.loads(pickle.dumps(model))):
        np.testing.assert_array_equal(copy.get_weights(), model.get_weights())


def numpy_lstm(x, present, kernel, recurrent_kernel, bias):
    h = c = np.zeros((len(x), len(recurrent_kernel)))
    outputs = []
    for row, is_present in zip(x.swapaxes(0, 1), present.T[..., None], strict=True):
        i, f, g, o = np.split(row @ kernel + h @ recurrent_kernel + bias, 4, 1)
        c = np.where(is_present, expit(f) * c + expit(i) * np.tanh(g), c)
        outputs.append(h := np.where(is_present, expit(o) * np.tanh(c), h))
    return np.stack(outputs, 1), h, c


@pytest.mark.parametrize("backwards", [False, True])
@pytest.mark.parametrize("masked", [False, True])
def test_lstm(backwards, masked):
    x, present = floats(8, 5, 2), (words() != 0) | (not masked)
    lstm = layers.LSTM(3, return_sequences=True, return_state=True, go_backwards=backwards)
    inputs = keras.Input((None, 2))
    model = keras.Model(inputs, lstm(layers.Masking()(inputs) if masked else inputs))
    x, order = x * present[..., None], slice(None, None, -1 if backwards else 1)
    expected = numpy_lstm(x[:, order], present[:, order], *lstm.get_weights())
    for results in (model(x), model.predict_on_batch(x)):
        for result, wanted in zip(results, expected, strict=True):
            np.testing.assert_allclose(np.asarray(result), wanted, atol=1e-5)
    short, long = (model.predict_function.compiled.lower((floats(8, n, 2),)).ir("traced") for n in (9, 90))
    assert short.count("\n") == long.count("\n")


def test_masked_steps_at_the_start_give_the_initial_state():
    x, start = floats(2, 3, 2), floats(2, 4)
    x[0, :2] = x[1] = 0
    inputs, state = keras.Input((3, 2)), keras.Input((4,))
    gru = layers.GRU(4, return_sequences=True)
    model = keras.Model(
        [inputs, state], gru(inputs, initial_state=state, mask=ops.any(ops.not_equal(inputs, 0), -1))
    )
    expected = np.repeat(start[:, None], 3, 1)
    expected[0, 2] = np.asarray(gru(x[:1, 2:], initial_state=start[:1]))[0, 0]
    for outputs in (model([x, start]), model.predict_on_batch([x, start])):
        np.testing.assert_allclose(np.asarray(outputs), expected, atol=1e-6)


def test_a_stateful_lstm_goes_on_where_it_stopped():
    x = floats(2, 3, 2)
    model = keras.Sequential([keras.Input(batch_shape=(2, 1, 2)), layers.LSTM(3, stateful=True)])
    expected, _, _ = numpy_lstm(x, np.ones((2, 3), bool), *model.get_weights())
    steps = [model.predict_on_batch(x[:, [step]]) for step in range(3)]
    np.testing.assert_allclose(np.stack(steps, 1), expected, atol=1e-5)


def test_a_weight_that_the_forward_pass_assigns():
    x, y, dense = floats(4, 3), floats(4, 1), layers.Dense(1, use_bias=False)
    model = keras.Sequential([keras.Input((3,)), layers.SpectralNormalization(dense)])
    model.compile(keras.optimizers.SGD(0.1), "mse")
    w = dense.kernel.numpy() / np.linalg.norm(dense.kernel)
    model.train_on_batch(x, y)
    np.testing.assert_allclose(dense.kernel.numpy(), w - 0.1 * slope(w, x, y), atol=1e-5)


def test_state_moves_on_in_training_only():
    x = floats(64, 3) + 2
    model = keras.Sequential([layers.BatchNormalization(momentum=0.5), layers.Dropout(0.5)])
    model.compile(keras.optimizers.SGD(0.0), "mse")
    assert len({model.train_on_batch(x, x) for _ in range(3)}) == 3
    assert len({model.test_on_batch(x, x) for _ in range(3)}) == 1
    np.testing.assert_allclose(model.layers[0].moving_mean.numpy(), 0.875 * x.mean(0), 1e-5)


def test_masks_and_weights_reach_the_metrics():
    ids, y, weights = words(), floats(8, 5, 1), abs(floats(8, 5))
    model = keras.Sequential([layers.Embedding(9, 1, mask_zero=True)])
    model.compile(keras.optimizers.SGD(0.0), "mse", weighted_metrics=["mae"])
    logs = model.train_on_batch(ids, y, weights, return_dict=True)
    errors = abs(model.get_weights()[0][ids] - y)[..., 0]
    np.testing.assert_allclose(logs["mae"], np.average(errors, weights=weights * (ids != 0)), 1e-5)


def test_a_step_of_the_users_own():
    calls = keras.Variable(0, dtype="int32")

    class Shrinking(keras.Model):
        def build(self, shape):
            self.w = self.add_weight((3,), "ones")

        def call(self, x):
            return x * self.w

        def train_step(self, data):
            data *= 2
            calls.assign_add(1)
            gradients = ops.grad(lambda weights: self.stateless_call(weights, [], data)[0])(self.weights)
            self.optimizer.apply(gradients, self.weights)
            return {"total": ops.sum(self.w)}

    model, x = Shrinking(), np.ones((2, 3), "float32")
    model(x)
    model.compile(keras.optimizers.SGD(0.125), "mse")
    history = model.fit(x, epochs=3, shuffle=False, verbose=0).history
    assert history == {"total": [1.5, 0, -1.5]} and int(calls) == 3 and (x == 1).all()


def test_callbacks_stop_a_generator_of_batches():
    x, y, model, seen = floats(4, 3), floats(4, 1), linear("sgd"), []

    def after_batch(step, logs):
        seen.append(logs["loss"])
        model.stop_training = step == 2

    model.fit(
        ((x, y) for _ in range(99)),
        callbacks=keras.callbacks.LambdaCallback(on_train_batch_end=after_batch),
        shuffle=False,
        verbose=0,
    )
    assert len(seen) == int(model.optimizer.iterations) == 3 and all(type(x) is float for x in seen)


def test_unknown_sizes_are_inferred():
    class Doubling(layers.Layer):
        def call(self, x):
            return {"both": ops.concatenate([x, x], -1), "count": ops.sum(x > 0, axis=1)}

    outputs = Doubling()(keras.Input((None, 3)))
    assert (outputs["both"].shape, outputs["count"].shape) == ((None, None, 6), (None, 3))
    assert outputs["count"].dtype == "int32"


def test_a_table_that_is_built_inside_a_trace_outlasts_it():
    class Positions(layers.Layer):
        def build(self, shape):
            self.table = ops.arange(shape[-1], dtype="float32")

        def call(self, x):
            return x + self.table

    class Outer(keras.Model):
        def __init__(self):
            super().__init__()
            self.positions = Positions()

        def call(self, x):
            return self.positions(x)

    assert Outer().predict(np.ones((1, 3)), verbose=0).tolist() == [[1, 2, 3]]


def test_bad_input():
    model = keras.Sequential([layers.Embedding(9, 2)])
    with pytest.raises(IndexError):
        model.predict(np.array([[9]]), verbose=0)
    with pytest.raises(ValueError, match="incompatible"):
        linear("sgd").fit(floats(4, 2), floats(4, 1), verbose=0)
    branching = keras.Sequential([layers.Lambda(lambda x: x if ops.sum(x) > 0 else -x, output_shape=(3,))])
    with pytest.raises(Exception, match="depends on array data"):
        branching.predict(floats(4, 3), verbose=0)
