"""What symbolic sizes cost: each workload compiled with `dynamic=True`, beside its specialised code.

The two take turns in one process, and the best time of each counts.
"""

import argparse
import copy
import statistics
import time
from pathlib import Path

import numpy as np
from compare import check, functions_of, load

import tenfold

_SECONDS, _FEWEST_CALLS = 0.5, 4


def measure(work):
    """The seconds of a call with constant sizes and with symbolic ones, and the names of those."""
    function = tenfold.grad(work.function) if work.gradient else work.function
    pair = [tenfold.compile(function, dynamic=dynamic) for dynamic in (False, True)]
    arguments = [copy.deepcopy(work.args) for _ in pair]
    constant, symbolic = (tenfold.tree.leaves(f(*x)) for f, x in zip(pair, arguments, strict=True))
    check(symbolic, list(map(np.asarray, constant)))
    best, calls, deadline = [np.inf, np.inf], 0, time.perf_counter() + _SECONDS
    while calls < _FEWEST_CALLS or time.perf_counter() < deadline:
        for side, compiled in enumerate(pair):
            began = time.perf_counter()
            compiled(*arguments[side])
            best[side] = min(best[side], time.perf_counter() - began)
        calls += 1
    return *best, pair[1].lower(*work.args).sizes


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*")
    options, speeds = parser.parse_args(), []
    print(f"{'':24}{'constant, ms':>14}{'symbolic, ms':>14}{'speed':>8}  sizes")
    for file in ("workloads.py", "loop_workloads.py"):
        module = load(Path(__file__).with_name(file))
        for name in functions_of(module):
            if not name.startswith("_") and name in (options.names or [name]):
                constant, symbolic, sizes = measure(getattr(module, name)(np.random.default_rng(0)))
                speeds += [constant / symbolic] if sizes else []
                times = f"{1e3 * constant:14.4f}{1e3 * symbolic:14.4f}{constant / symbolic:8.2f}"
                print(f"{name:24}{times}  {', '.join(sizes) or 'none'}", flush=True)
    print(f"Of the {len(speeds)} with symbolic sizes: geometric mean {statistics.geometric_mean(speeds):.2f}")


if __name__ == "__main__":
    main()
