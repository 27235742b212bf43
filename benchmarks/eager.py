"""Eager operations and training steps on Tensors, beside PyTorch's eager mode.

The runners take turns in one process, and the best time of each counts. PyTorch is left out if it is missing.
Each case first runs until whatever it compiles is compiled. `--cold` times the calls before that instead.
"""

import argparse
import contextlib
import itertools
import time
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

import tenfold
from tenfold import nn

_ROUNDS, _SECONDS, _BATCH_SECONDS = 5, 0.04, 5e-4
_WARM_CALLS, _COLD_CALLS = 1100, 10
_PERCEPTRONS = {
    "small": (32, (16, 64, 4)),
    "medium": (64, (128, 128, 128, 10)),
    "large": (128, (784, 256, 10)),
}


class Library(NamedTuple):
    """What the two spell differently."""

    tensor: Callable[[np.ndarray, bool], Any]
    no_grad: Callable[[], Any]
    softmax: Callable[[Any], Any]
    layer_norm: Callable[[Any, Any, Any], Any]
    gelu: Callable[[Any], Any]
    dropout: Callable[[Any], Any]


def libraries():
    generator = tenfold.random.Generator(0)
    found = {
        "Tenfold": Library(
            lambda x, records: tenfold.Tensor(x.copy(), requires_grad=records),
            tenfold.no_grad,
            lambda x: nn.softmax(x, -1),
            lambda x, gamma, beta: nn.layer_normalization(x, gamma, beta, epsilon=1e-5),
            lambda x: nn.gelu(x),
            lambda x: nn.dropout(x, 0.1, seed=generator),
        )
    }
    with contextlib.suppress(ImportError):
        import torch
        from torch.nn import functional

        found["PyTorch"] = Library(
            lambda x, records: torch.tensor(x, requires_grad=records),
            torch.no_grad,
            lambda x: torch.softmax(x, -1),
            lambda x, gamma, beta: functional.layer_norm(x, (16,), gamma, beta),
            lambda x: functional.gelu(x),
            lambda x: functional.dropout(x, 0.1),
        )
    return found


def operations(library, records):
    rng = np.random.default_rng(0)
    shapes = (16, 16), (16, 16), 16, 16
    a, b, gamma, beta = (library.tensor(rng.standard_normal(x, np.float32), records) for x in shapes)
    return {
        "a + b": lambda: a + b,
        "a * b": lambda: a * b,
        "a / b": lambda: a / b,
        "a * 0.3": lambda: a * 0.3,
        "-a": lambda: -a,
        "a @ b": lambda: a @ b,
        "tanh": lambda: a.tanh(),
        "relu": lambda: a.relu(),
        "sum": lambda: a.sum(),
        "sum(0)": lambda: a.sum(0),
        "mean": lambda: a.mean(),
        "max": lambda: a.max(),
        "a.T": lambda: a.T,
        "a[3]": lambda: a[3],
        "reshape": lambda: a.reshape(4, 64),
        "softmax": lambda: library.softmax(a),
        "layer_norm": lambda: library.layer_norm(a, gamma, beta),
        "gelu": lambda: library.gelu(a),
        "dropout": lambda: library.dropout(a),
    }


def training_step(library, batch, widths):
    """Forward, backward and a step of gradient descent. It gives the loss."""
    rng = np.random.default_rng(0)

    def normal(shape, scale, records):
        return library.tensor(rng.standard_normal(shape, np.float32) * scale, records)

    x, y = normal((batch, widths[0]), 1, False), normal((batch, widths[-1]), 1, False)
    layers = [(normal((m, n), m**-0.5, True), normal(n, 0, True)) for m, n in itertools.pairwise(widths)]

    def step():
        hidden = x
        for w, b in layers[:-1]:
            hidden = (hidden @ w + b).relu()
        w, b = layers[-1]
        loss = ((hidden @ w + b - y) ** 2).mean()
        loss.backward()
        with library.no_grad():
            for parameter in itertools.chain(*layers):
                parameter -= 1e-3 * parameter.grad
                parameter.grad = None
        return loss

    return step


def cases(library):
    found = operations(library, False)
    found |= {f"{name}, recorded": call for name, call in operations(library, True).items()}
    return found | {f"step, {name}": training_step(library, *sizes) for name, sizes in _PERCEPTRONS.items()}


def seconds_each(runner, calls):
    began = time.perf_counter()
    for _ in range(calls):
        runner()
    return (time.perf_counter() - began) / calls


def measure(runners, *, is_random, is_cold):
    """In seconds, by runner."""
    first, *others = (np.array(runner().tolist()) for runner in runners.values())
    for other in () if is_random else others:
        np.testing.assert_allclose(first, other, rtol=1e-4, atol=1e-5)
    if is_cold:
        return {name: min(seconds_each(x, 1) for _ in range(_COLD_CALLS)) for name, x in runners.items()}
    for runner in runners.values():
        seconds_each(runner, _WARM_CALLS)
    best = {name: seconds_each(runner, 1) for name, runner in runners.items()}
    for _ in range(_ROUNDS):
        for name, runner in runners.items():
            deadline, calls = time.perf_counter() + _SECONDS, 1 + int(_BATCH_SECONDS / best[name])
            while time.perf_counter() < deadline:
                best[name] = min(best[name], seconds_each(runner, calls))
    return best


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", help="run only the cases whose names contain one of these")
    parser.add_argument("--cold", action="store_true")
    options = parser.parse_args()
    runners = {name: cases(library) for name, library in libraries().items()}
    key = tenfold.random.key(0)
    runners["Tenfold"]["random.split"] = lambda: tenfold.random.split(key)
    print(f"{'':22}{'Tenfold, us':>12}{'PyTorch, us':>12}{'ratio':>8}")
    for name in runners["Tenfold"]:
        if not options.names or any(part in name for part in options.names):
            present = {library: found[name] for library, found in runners.items() if name in found}
            best = measure(present, is_random="dropout" in name, is_cold=options.cold)
            ours, theirs = (1e6 * best.get(x, np.nan) for x in ("Tenfold", "PyTorch"))
            print(f"{name:22}{ours:12.2f}{theirs:12.2f}{ours / theirs:8.2f}", flush=True)


if __name__ == "__main__":
    main()
