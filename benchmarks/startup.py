#!/usr/bin/env python3
"""Time how long a user waits for the compiler.

    startup.py start [--rounds N] [NAME ...]   a new process, with a cold and a warm disk cache, beside JAX
    startup.py scaling [NAME ...]              a program, and one that is ten times as long

`start` runs the workloads of compare.py. Its clock starts after NumPy is imported and the inputs are made.
"import" lasts until the function is ready to be called, which includes starting JAX's back end and
generating Tenfold's entry. JAX's persistent cache is told to keep every program, however small.
With --cpu-time, the figures are the process's CPU time, which a busy machine disturbs less.
"""

import argparse
import gc
import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import compare
import numpy as np

WORKLOADS = Path(__file__).with_name("workloads.py")
RUNNERS = "jax", "tenfold"
TWO_LAYERS = "two_layer_gradient"


def two_layer_gradient(module, rng):
    """What a training step of a small transformer has to compile. It runs only when it is named."""

    def loss(layers, x):
        for weights in layers:
            x = module._block(weights, x)
        return module.np.mean(x**2)

    layers = tuple(module._block_weights(rng, 128) for _ in range(2))
    return module.Workload(loss, (layers, module._normal(rng, 64, 128)), gradient=True)


def start_once(name, runner, clock):
    module = compare.load(WORKLOADS)
    rng = np.random.default_rng(0)
    work = two_layer_gradient(module, rng) if name == TWO_LAYERS else getattr(module, name)(rng)
    start = clock()
    call, args = compare.RUNNERS[runner](module, work, "cpu")
    ready = clock()
    call(*args)
    return ready - start, clock() - ready


def start_twice(name, runner, flags):
    """Import and first call in a process with an empty cache, then in the next."""
    with tempfile.TemporaryDirectory() as folder:
        env = {key: value for key, value in os.environ.items() if key != "TENFOLD_CACHE_MB"}
        env |= {"TENFOLD_CACHE_DIR": folder, "JAX_COMPILATION_CACHE_DIR": folder}
        env |= {"JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS": "0"}
        command = [sys.executable, __file__, "start", name, "--worker", runner, *flags]
        runs = [subprocess.run(command, env=env, capture_output=True, text=True) for _ in range(2)]
        if failed := [run.stderr for run in runs if run.returncode]:
            sys.exit(failed[0])
        assert os.listdir(folder), f"{runner} has not used its cache"
    return [json.loads(run.stdout.splitlines()[-1]) for run in runs]


def start(names, rounds, flags):
    compare.write_bytecode()
    titles = [f"{runner} {state}" for runner in RUNNERS for state in ("cold", "warm")]
    print(f"{'import + first call, ms':24}" + "".join(f"{title:>16}" for title in titles))
    table = []

    def show(name, row):
        print(f"{name:24}" + "".join(f"{a * 1e3:9.0f} +{b * 1e3:5.0f}" for a, b in row), flush=True)

    for name in names:
        tries = [[x for runner in RUNNERS for x in start_twice(name, runner, flags)] for _ in range(rounds)]
        table.append(np.min(tries, axis=0))
        show(name, table[-1])
    show("geometric mean", np.exp(np.log(table).mean(axis=0)))
    for column, state in enumerate(("cold", "warm")):
        first = statistics.geometric_mean(row[2 + column, 1] / row[column, 1] for row in table)
        whole = statistics.geometric_mean(row[2 + column].sum() / row[column].sum() for row in table)
        print(
            f"{state}: Tenfold's first call takes {first:.2f} of JAX's time, and {whole:.2f} with the import"
        )


# Each of these gives a function of `n` steps and its arguments. A loop over an iterator is unrolled.


def elementwise_chain(n):
    def function(x, y):
        for k in iter(range(5 * n)):
            x = np.maximum(x * y + 1 / (k + 2), -x)
        return x

    return function, np.ones((2, 1000), np.float32)


def run_time_scalars(n):
    def function(x, divisors):
        for k in iter(divisors):
            x = x * x + 1 / (k + 2)
        return x

    return function, [np.ones(1000), list(range(2 * n))]


def transcendental_chain(n):
    def function(x):
        for _ in iter(range(n)):
            x = np.tanh(x) + np.exp(-x)
        return x

    return function, [np.ones(1000, np.float32)]


def small_kernels(n):
    def function(xs):
        return [x / x.sum(axis=0) for x in xs]

    return function, [[np.ones((3, 20 + k)) for k in range(n)]]


def dependent_reductions(n):
    def function(x):
        for k in iter(range(n)):
            x = x - x.mean(axis=k % 2, keepdims=True)
        return x

    return function, [np.ones((64, 64))]


def gradient(n):
    import tenfold

    def loss(weights, x):
        for w in iter(weights):
            x = np.tanh(x @ w) + x
        return x.sum()

    return tenfold.grad(loss), [list(np.ones((n, 16, 16))), np.ones((8, 16))]


def elementwise_gradient(n):
    import tenfold

    function, arguments = elementwise_chain(n // 2)
    return tenfold.grad(lambda x, y: function(x, y).sum()), arguments


def writes(n):
    def function(table, row):
        for k in iter(range(1, 3 * n)):
            table[k] = table[k - 1] * row + table[k]

    return function, [np.ones((3 * n, 50)), np.ones(50)]


def updated_arguments(n):
    def function(weights, gradients):
        for w, g in zip(iter(weights), gradients, strict=True):
            w -= 0.1 * g

    return function, [[np.ones(40 + k % 8) for k in range(3 * n)] for _ in range(2)]


def transformer(n):
    def normalise(x):
        x = x - x.mean(axis=-1, keepdims=True)
        return x / np.sqrt((x * x).mean(axis=-1, keepdims=True) + 1e-5)

    def function(layers, x):
        for attend, project, expand, contract in layers:
            q, k, v = (normalise(x) @ attend).reshape(32, 3, 4, 16).transpose(1, 2, 0, 3)
            scores = q @ k.swapaxes(1, 2) / 4
            weights = np.exp(scores - scores.max(axis=-1, keepdims=True))
            mixed = (weights / weights.sum(axis=-1, keepdims=True)) @ v
            x = x + mixed.transpose(1, 0, 2).reshape(32, 64) @ project
            x = x + np.maximum(normalise(x) @ expand, 0) @ contract
        return x

    shapes = (64, 192), (64, 64), (64, 256), (256, 64)
    layers = [[np.ones(shape, np.float32) for shape in shapes] for _ in range(n * 24 // 100)]
    return function, [layers, np.ones((32, 64), np.float32)]


PROGRAMS = {
    each.__name__: each
    for each in (
        *(elementwise_chain, run_time_scalars, transcendental_chain, small_kernels, dependent_reductions),
        *(gradient, elementwise_gradient, writes, updated_arguments, transformer),
    )
}


def compile_once(program, n, clock):
    import tenfold

    function, arguments = program(n)
    gc.collect()
    start = clock()
    lowered = tenfold.compile(function).lower(*arguments)
    lowered.compile()
    return clock() - start, sum(1 for _ in lowered.function.walk()), lowered.kernels


def scaling(names, rounds, clock):
    os.environ["TENFOLD_CACHE_MB"] = "0"
    print(f"{'':24}{'traced ops':>16}{'seconds':>16}{'ratio':>8}{'launches':>10}{'kernels':>9}")
    for name in names:
        compile_once(PROGRAMS[name], 5, clock)  # The imports would flatter the ratio.
        (short, few, _), (long, many, kernels) = (
            min((compile_once(PROGRAMS[name], n, clock) for _ in range(rounds)), key=lambda x: x[0])
            for n in (20, 200)
        )
        times = f"{short:8.3f}{long:8.3f}{long / short:8.1f}"
        print(f"{name:24}{few:8}{many:8}{times}{len(kernels):10}{len(set(kernels)):9}", flush=True)


def main():
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("measure", choices=["start", "scaling"])
    parser.add_argument("names", nargs="*")
    parser.add_argument("--rounds", type=int, default=3, help="keep the best of this many")
    parser.add_argument("--cpu-time", action="store_true")
    parser.add_argument("--worker", help=argparse.SUPPRESS)
    options = parser.parse_intermixed_args()
    clock = time.process_time if options.cpu_time else time.perf_counter
    if options.worker:
        print(json.dumps(start_once(*options.names, options.worker, clock)))
    elif options.measure == "start":
        every = list(compare.workloads_of(compare.load(WORKLOADS)))
        start(options.names or every, options.rounds, ["--cpu-time"] * options.cpu_time)
    else:
        scaling(options.names or PROGRAMS, options.rounds, clock)


if __name__ == "__main__":
    main()
