#!/usr/bin/env python3
"""Measure this machine's peak rates, and each workload's share of whichever bounds it.

    roofline.py [--workloads SET|FILE ...] [--json FILE] [NAME ...]

A kernel needs at least the time of its arithmetic at the peak rate, and that of moving each element once at
the bandwidth of the smallest cache that holds them all. The larger of the two, summed over all launches and
divided by the program's best time, is the share. Library calls and scalar code add time, but no work.

Arithmetic is counted as written: a multiply-add is two operations, a division or an `exp` is a rough number
of additions, and work that a mask lets the code skip counts in full. So a share can exceed 100%.
"""

import argparse
import json
from collections import Counter
from pathlib import Path

import numpy as np
from compare import SETS, load, path_of, workloads_of

import tenfold
from tenfold.performance import machine
from tenfold.runtime.cores import thread_count
from tenfold.runtime.target import host

FOOTPRINTS = {"32 KiB": 32 << 10, "512 KiB": 512 << 10, "8 MiB": 8 << 20, "512 MiB": 512 << 20}


def peaks():
    rates = {f"{name} GFLOP/s": machine.peak_arithmetic(np.dtype(name)) for name in ("float32", "float64")}
    rates |= {f"GB/s over {name}": machine.peak_bandwidth(size) for name, size in FOOTPRINTS.items()}
    return {name: rate / 1e9 for name, rate in rates.items()}


def place(work):
    function = tenfold.grad(work.function) if work.gradient else work.function
    study = tenfold.compile(function).lower(*work.args)._study(measure=True)
    if study.seconds is None:
        raise RuntimeError(study.remark)
    study.place_on_roofline()
    least, operations, moved = Counter(), 0, 0
    for step in (step for step in study.calls if step.roof):
        bound = "memory" if step.roof.is_bound_by_memory(step.counts) else "arithmetic"
        least[bound] += step.timing.launches * step.roof.least_seconds(step.counts)
        operations += step.timing.launches * step.counts.operations
        moved += step.timing.launches * step.counts.bytes
    return {
        "ms": study.seconds * 1e3,
        "GFLOP/s": operations / study.seconds / 1e9,
        "GB/s": moved / study.seconds / 1e9,
        "share": least.total() / study.seconds,
        "bound": max(least, key=least.get, default="latency"),
    }


def main():
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("names", nargs="*")
    parser.add_argument("--workloads", type=path_of, action="append")
    parser.add_argument("--json", type=Path)
    options = parser.parse_args()
    paths = options.workloads or SETS.values()
    workloads = {name: make for path in paths for name, make in workloads_of(load(path)).items()}
    if unknown := [name for name in options.names if name not in workloads]:
        parser.error(f"There is no workload {', '.join(unknown)}")

    print(f"Peaks of {host().cpu} with {host().vector_bytes * 8}-bit vectors, threads: {thread_count()}")
    for name, rate in (rates := peaks()).items():
        print(f"{rate:10.1f} {name}")
    print(f"\n{'':32}{'ms':>10}{'GFLOP/s':>10}{'GB/s':>8}{'share':>7}  mostly bound by")
    table = {}
    for name in options.names or workloads:
        table[name] = place(workloads[name](np.random.default_rng(0)))
        print("{:32}{:10.4f}{:10.1f}{:8.1f}{:7.0%}  {}".format(name, *table[name].values()), flush=True)
    if options.json:
        options.json.write_text(json.dumps({"peaks": rates, "workloads": table}, indent=1))


if __name__ == "__main__":
    main()
