"""Times a training step of Keras models on Tenfold and on JAX, each back end in a process of its own.

    python benchmarks/keras_step.py [--models mlp,lstm] [--backends tenfold,jax] [--steps 50] [--epochs 5]

A step's time is that of an epoch of `fit`, divided by its steps, so it includes Keras's own Python.
"""

import argparse
import json
import os
import statistics
import subprocess
import sys
import time
from typing import Any

import numpy as np

BATCH_SIZE, CLASSES, WORDS = 64, 10, 1000


def mlp(layers: Any) -> tuple[Any, Any]:
    inputs = layers.Input((784,))
    x = layers.Dropout(0.1)(layers.Dense(256, activation="relu")(inputs))
    return inputs, layers.Dense(128, activation="relu")(x)


def convnet(layers: Any) -> tuple[Any, Any]:
    x = inputs = layers.Input((28, 28, 1))
    for channels in (32, 64):
        x = layers.BatchNormalization()(layers.Conv2D(channels, 3, padding="same")(x))
        x = layers.MaxPooling2D()(layers.ReLU()(x))
    return inputs, layers.Flatten()(x)


def lstm(layers: Any) -> tuple[Any, Any]:
    inputs = layers.Input((50,), dtype="int32")
    return inputs, layers.LSTM(128)(layers.Embedding(WORDS, 64)(inputs))


def attention(layers: Any) -> tuple[Any, Any]:
    inputs = layers.Input((64,), dtype="int32")
    x = layers.Embedding(WORDS, 64)(inputs)
    x = layers.LayerNormalization()(x + layers.MultiHeadAttention(4, 16)(x, x))
    x = layers.LayerNormalization()(x + layers.Dense(64)(layers.Dense(256, activation="gelu")(x)))
    return inputs, layers.GlobalAveragePooling1D()(x)


MODELS = {build.__name__: build for build in (mlp, convnet, lstm, attention)}


def prepare(name: str, steps: int) -> tuple[Any, Any, Any]:
    """A model that is ready for `fit`, and the inputs and labels of an epoch."""
    import keras

    keras.utils.set_random_seed(0)
    inputs, features = MODELS[name](keras.layers)
    model = keras.Model(inputs, keras.layers.Dense(CLASSES)(features))
    model.compile("adam", keras.losses.SparseCategoricalCrossentropy(from_logits=True), metrics=["accuracy"])
    rng, shape = np.random.default_rng(0), (steps * BATCH_SIZE, *inputs.shape[1:])
    x = rng.integers(WORDS, size=shape) if inputs.dtype == "int32" else rng.normal(size=shape)
    return model, x.astype(inputs.dtype), rng.integers(CLASSES, size=len(x)).astype("int32")


def measure(name: str, steps: int, epochs: int) -> dict[str, float]:
    model, x, y = prepare(name, steps)

    def seconds(x: Any, y: Any) -> float:
        # `fit` ends by reading the metrics, so it waits for JAX.
        start = time.perf_counter()
        model.fit(x, y, batch_size=BATCH_SIZE, shuffle=False, verbose=0)
        return time.perf_counter() - start

    first = seconds(x[:BATCH_SIZE], y[:BATCH_SIZE])
    return {"first": first, "step": statistics.median(seconds(x, y) for _ in range(epochs)) / steps}


def measure_apart(backend: str, name: str, steps: int, epochs: int) -> dict[str, float]:
    settings = {"KERAS_BACKEND": backend, "KERAS_ALLOW_UNOFFICIAL_BACKEND": "1", "JAX_PLATFORMS": "cpu"}
    command = [sys.executable, __file__, f"--worker={name}", f"--steps={steps}", f"--epochs={epochs}"]
    environment = os.environ | settings | {"TENFOLD_CACHE_MB": "0"}
    finished = subprocess.run(command, env=environment, stdout=subprocess.PIPE, text=True, check=True)
    return json.loads(finished.stdout.splitlines()[-1])


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--models", default=",".join(MODELS))
    parser.add_argument("--backends", default="tenfold,jax")
    parser.add_argument("--steps", type=int, default=50, help="in an epoch")
    parser.add_argument("--epochs", type=int, default=5, help="the median counts")
    parser.add_argument("--worker", help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.worker:
        print(json.dumps(measure(options.worker, options.steps, options.epochs)))
        return
    if unknown := set(options.models.split(",")) - MODELS.keys():
        parser.error(f"there is no model {unknown.pop()!r}; choose from {', '.join(MODELS)}")
    print(f"{'model':<10} {'back end':<8} {'step, ms':>9} {'first step, s':>14}")
    for name in options.models.split(","):
        for backend in options.backends.split(","):
            found = measure_apart(backend, name, options.steps, options.epochs)
            print(f"{name:<10} {backend:<8} {found['step'] * 1e3:9.2f} {found['first']:14.1f}", flush=True)


if __name__ == "__main__":
    main()
