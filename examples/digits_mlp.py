"""Trains a small MLP on scikit-learn's digits. One compiled step does the whole update, in place."""

import numpy as np
from sklearn.datasets import load_digits

import tenfold


def logits(weights, images):
    hidden = np.maximum(images @ weights["w1"] + weights["b1"], 0)
    return hidden @ weights["w2"] + weights["b2"]


def loss(weights, images, labels):
    z = logits(weights, images)
    z -= z.max(axis=1, keepdims=True)
    return np.mean(np.log(np.exp(z).sum(axis=1)) - z[np.arange(len(labels)), labels])


@tenfold.compile
def step(weights, velocity, images, labels, rate):
    value, gradient = tenfold.value_and_grad(loss)(weights, images, labels)
    for name in weights:
        velocity[name] *= 0.9
        velocity[name] -= rate * gradient[name]
        weights[name] += velocity[name]
    return value


def main(epochs=30, batch=50):
    rng = np.random.default_rng(0)
    images, labels = load_digits(return_X_y=True)
    images = (images / 16).astype(np.float32)
    training, held_out = np.split(rng.permutation(len(labels)), [1400])

    shapes = {"w1": (64, 128), "b1": (128,), "w2": (128, 10), "b2": (10,)}
    weights = {name: 0.1 * rng.standard_normal(shape, np.float32) for name, shape in shapes.items()}
    velocity = tenfold.tree.map(np.zeros_like, weights)
    for epoch in range(epochs):
        rate = 0.1 * (1 - epoch / epochs)
        batches = rng.permutation(training).reshape(-1, batch)
        losses = [step(weights, velocity, images[rows], labels[rows], rate) for rows in batches]
        if epoch % 10 == 0:
            print(f"epoch {epoch:2}  loss {np.mean(losses):.4f}")

    # Plain NumPy judges the weights that the compiled step wrote.
    accuracy = np.mean(logits(weights, images[held_out]).argmax(axis=1) == labels[held_out])
    print(f"Held-out accuracy {accuracy:.1%}, after {step.cache_info().misses} compilation.")
    assert accuracy > 0.95


if __name__ == "__main__":
    main()
