"""The gradient of each example's own loss, with `vmap(grad(f))`, clipped as in private training."""

import numpy as np

import tenfold


def loss(weights, x, y):
    """Logistic regression, for one example whose label is 1 or -1."""
    return np.logaddexp(0, -y * (x @ weights))


per_example = tenfold.vmap(tenfold.grad(loss), in_axes=(None, 0, 0))


@tenfold.compile
def clipped_mean(weights, xs, ys, limit):
    gradients = per_example(weights, xs, ys)
    norms = np.linalg.norm(gradients, axis=1, keepdims=True)
    return np.mean(gradients * np.minimum(1, limit / norms), axis=0)


def main():
    rng = np.random.default_rng(0)
    weights, xs, ys = rng.standard_normal(20), rng.standard_normal((500, 20)), rng.choice([-1.0, 1.0], 500)

    by_hand = (-ys / (1 + np.exp(ys * (xs @ weights))))[:, None] * xs
    np.testing.assert_allclose(per_example(weights, xs, ys), by_hand, rtol=1e-10)
    clipped = [row * min(1, 1.5 / np.linalg.norm(row)) for row in by_hand]
    np.testing.assert_allclose(clipped_mean(weights, xs, ys, 1.5), np.mean(clipped, axis=0), rtol=1e-10)
    print(f"{len(xs)} gradients, and their clipped mean, agree with the formula.")


if __name__ == "__main__":
    main()
