#!/usr/bin/env python3
"""Time reverse mode over the forward run, for each workload that has a derivative.

    gradients.py [--json FILE] [NAME ...]

The loss is the sum of the squares of a workload's real results, and the gradient is with respect to all of
its float arrays. Both functions are compiled, and take turns in one process. The best time of each counts.
"""

import argparse
import copy
import json
import statistics
import time
from pathlib import Path

import numpy as np
from compare import SETS, leaves, load, workloads_of

import tenfold


def loss_of(work):
    """The function of the float arrays alone, and those arrays."""
    places = [n for n, x in enumerate(work.args) if all(_is_float_array(leaf) for leaf in leaves(x))]

    def loss(arrays):
        args = list(work.args)
        for place, array in zip(places, arrays, strict=True):
            args[place] = tenfold.tree.map(lambda x: x.copy(), array)
        results = [np.asarray(x) for x in leaves(work.function(*args)) if x is not None] or args
        return sum(np.sum(np.real(x * np.conj(x))) for x in results if x.dtype.kind in "fc")

    return loss, [work.args[place] for place in places]


def _is_float_array(x):
    return isinstance(x, np.ndarray) and x.dtype.kind in "fc"


def measure(work):
    """The seconds of the forward run and of the gradient, or None if no result depends on a float."""
    loss, arrays = loss_of(work)
    forward, backward = tenfold.compile(loss), tenfold.compile(tenfold.value_and_grad(loss))
    if not arrays or not _is_float_array(np.asarray(forward(arrays))):
        return None
    if not any(np.any(x) for x in leaves(backward(copy.deepcopy(arrays))[1])):
        return None
    best, rounds, deadline = [np.inf, np.inf], 0, time.perf_counter() + 0.4
    while (rounds := rounds + 1) <= 2 or time.perf_counter() < deadline:
        for n, function in enumerate([forward, forward, backward, backward]):
            start = time.perf_counter()
            function(arrays)
            best[n // 2] = min(best[n // 2], time.perf_counter() - start)
    return best


def main():
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("names", nargs="*")
    parser.add_argument("--json", type=Path)
    options, table = parser.parse_args(), {}
    print(f"{'ms':32}{'forward':>10}{'gradient':>10}{'ratio':>8}")
    for path in SETS.values():
        for name, make in workloads_of(load(path)).items():
            if options.names and name not in options.names:
                continue
            try:
                times = measure(make(np.random.default_rng(0)))
            except (tenfold.CompileError, TypeError) as error:
                print(f"{name:32}refused: {str(error).splitlines()[0][:70]}")
                continue
            if times:
                table[name] = forward, backward = times
                print(
                    f"{name:32}{forward * 1e3:10.3f}{backward * 1e3:10.3f}{backward / forward:8.1f}",
                    flush=True,
                )
    ratios = [backward / forward for forward, backward in table.values()]
    print(f"{len(ratios)} workloads: {statistics.geometric_mean(ratios):.2f} times (worst {max(ratios):.1f})")
    if options.json:
        options.json.write_text(json.dumps(table, indent=1))


if __name__ == "__main__":
    main()
