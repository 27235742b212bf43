#!/usr/bin/env python3
"""Measure each workload's peak memory beside NumPy's, and its speed on two threads beside one.

    resources.py [--workloads FILE] [--only memory|threads] [--rounds N] [NAME ...]

Memory is the most that three calls add to the resident size of a process that holds the arguments, results
included. Tenfold compiles first: what that leaves resident is its fixed share. Needs Linux, and autograd for
NumPy's gradients.
"""

import argparse
import json
import os
import re
import subprocess
import sys
import timeit
from pathlib import Path

import compare
import numpy as np

# glibc then returns large blocks at once, so that no call can hide in memory that was freed earlier.
EXACT_MALLOC = {"MALLOC_MMAP_THRESHOLD_": "65536", "MALLOC_TRIM_THRESHOLD_": "65536"}


def megabytes(field):
    return int(re.search(rf"{field}:\s+(\d+)", Path("/proc/self/status").read_text())[1]) / 1024


def memory(module, work, runner):
    empty = megabytes("VmRSS")
    call, args = compare.RUNNERS[runner](module, work, "cpu")
    if runner == "tenfold":
        call = call.lower(*args).compile()
    Path("/proc/self/clear_refs").write_text("5")  # Resets the high-water mark.
    before = megabytes("VmRSS")
    for _ in range(3):
        call(*args)
    return {"peak": megabytes("VmHWM") - before, "fixed": before - empty}


def seconds(module, work, runner):
    call, args = compare.RUNNERS[runner](module, work, "cpu")
    timer = timeit.Timer(lambda: call(*args))
    calls = max(1, int(0.01 / min(timer.repeat(3, 1))))
    return min(timer.repeat(20, calls)) / calls


MEASURES = {"memory": memory, "seconds": seconds}


def in_subprocess(path, name, measure, runner, **settings):
    command = [sys.executable, __file__, "--workloads", str(path), "--worker", measure, runner, name]
    env = {**os.environ, "TENFOLD_CACHE_MB": "0", **settings}
    return json.loads(subprocess.run(command, env=env, stdout=subprocess.PIPE, check=True).stdout)


def memory_columns(path, name, rounds):
    theirs, ours = (in_subprocess(path, name, "memory", x, **EXACT_MALLOC) for x in ("numpy", "tenfold"))
    return theirs["peak"], ours["peak"], ours["fixed"]


def thread_columns(path, name, rounds):
    times = [
        [in_subprocess(path, name, "seconds", "tenfold", TENFOLD_NUM_THREADS=count) for count in "12"]
        for _ in range(rounds)
    ]
    one, two = np.min(times, axis=0)
    return 1e3 * one, 1e3 * two, one / two


COLUMNS = {
    "memory": (memory_columns, ["NumPy, MiB", "Tenfold, MiB", "fixed, MiB"]),
    "threads": (thread_columns, ["1 thread, ms", "2 threads, ms", "speed-up"]),
}


def main():
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("names", nargs="*")
    parser.add_argument("--workloads", type=Path, default=Path(__file__).with_name("workloads.py"))
    parser.add_argument("--only", choices=COLUMNS)
    parser.add_argument("--rounds", type=int, default=2)
    parser.add_argument("--worker", nargs=2, help=argparse.SUPPRESS)
    options = parser.parse_args()
    module = compare.load(options.workloads)
    if options.worker:
        (measure, runner), (name,) = options.worker, options.names
        print(json.dumps(MEASURES[measure](module, getattr(module, name)(np.random.default_rng(0)), runner)))
        return

    compare.write_bytecode()
    chosen = [COLUMNS[options.only]] if options.only else list(COLUMNS.values())
    print(" " * 24 + "".join(f"{title:>15}" for _, titles in chosen for title in titles))
    for name in options.names or [n for n in compare.functions_of(module) if not n.startswith("_")]:
        row = (x for columns, _ in chosen for x in columns(options.workloads, name, options.rounds))
        print(f"{name:24}" + "".join(f"{x:15.2f}" for x in row), flush=True)


if __name__ == "__main__":
    main()
