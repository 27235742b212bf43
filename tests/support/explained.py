"""Functions for the tests of `explain` and the commands."""

import numpy as np

import tenfold


def softmax(x):
    e = np.exp(x - x.max(axis=-1, keepdims=True))
    return e / e.sum(axis=-1, keepdims=True)


def attention(q, k, v):
    """One head, with its output centred over the sequence."""
    scores = q @ k.T / q.shape[-1] ** 0.5
    out = softmax(scores) @ v
    centred = out - out.mean(axis=0)
    return np.tanh(centred), np.sort(centred[:, 0])


def newton(x):
    y = x.copy()
    while np.abs(y * y - x).max() > 1e-9:
        y = (y + x / y) / 2
    return y


def marked_up(tree):
    # </div></script><img src=x onerror="document.title = 'changed'"> &amp; café
    return tenfold.debug.named(tree["<b>key</b>"] + 1, "</style><i>name</i>")
