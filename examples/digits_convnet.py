"""Trains a small convolutional network on scikit-learn's digits, and lets SciPy judge the result."""

import numpy as np
from scipy.signal import correlate
from sklearn.datasets import load_digits

import tenfold
from tenfold import nn


def logits(weights, images, conv=nn.conv, max_pool=nn.max_pool):
    x = np.maximum(conv(images, weights["k1"], padding="same") + weights["b1"], 0)
    x = np.maximum(conv(x, weights["k2"], padding="same") + weights["b2"], 0)
    return max_pool(x, 2).reshape(len(x), -1) @ weights["w"] + weights["b"]


def loss(weights, images, labels):
    chances = tenfold.special.log_softmax(logits(weights, images), axis=1)
    return -chances[np.arange(len(labels)), labels].mean()


@tenfold.compile
def step(weights, velocity, images, labels, rate):
    value, gradient = tenfold.value_and_grad(loss)(weights, images, labels)
    for name in weights:
        velocity[name] *= 0.9
        velocity[name] -= rate * gradient[name]
        weights[name] += velocity[name]
    return value


def logits_by_scipy(weights, images):
    def conv(x, kernel, padding):
        x = np.pad(x, ((0, 0), (1, 1), (1, 1), (0, 0))).astype(np.float64)
        return np.concatenate([correlate(x, each[None], "valid") for each in np.moveaxis(kernel, 3, 0)], 3)

    def max_pool(x, size):
        return x.reshape(len(x), 8 // size, size, 8 // size, size, -1).max(axis=(2, 4))

    return logits(weights, images, conv, max_pool)


def main(epochs=10, batch=50):
    rng = np.random.default_rng(0)
    images, labels = load_digits(return_X_y=True)
    images = (images / 16).astype(np.float32).reshape(-1, 8, 8, 1)
    training, held_out = np.split(rng.permutation(len(labels)), [1400])

    shapes = {"k1": (3, 3, 1, 16), "b1": (16,), "k2": (3, 3, 16, 32), "b2": (32,), "w": (512, 10), "b": (10,)}
    weights = {name: 0.1 * rng.standard_normal(shape, np.float32) for name, shape in shapes.items()}
    velocity = tenfold.tree.map(np.zeros_like, weights)
    for epoch in range(epochs):
        rate = 0.05 * (1 - epoch / epochs)
        batches = rng.permutation(training).reshape(-1, batch)
        losses = [step(weights, velocity, images[rows], labels[rows], rate) for rows in batches]
        if epoch % 3 == 0:
            print(f"epoch {epoch:2}  loss {np.mean(losses):.4f}")

    judged = logits_by_scipy(weights, images[held_out])
    np.testing.assert_allclose(tenfold.compile(logits)(weights, images[held_out]), judged, atol=1e-3)
    accuracy = np.mean(judged.argmax(axis=1) == labels[held_out])
    print(f"Held-out accuracy {accuracy:.1%}, after {step.cache_info().misses} compilation.")
    assert accuracy > 0.97


if __name__ == "__main__":
    main()
