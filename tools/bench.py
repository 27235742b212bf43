"""`tenfold bench`: times a function as plain NumPy and compiled."""

import copy
import math
import os
import statistics
import sys
import time
from collections.abc import Callable, Sequence
from typing import Any
from unittest import mock

import numpy as np

import tenfold
from tenfold.explain.terminal import styled, table
from tenfold.explain.units import counted, duration
from tenfold.runtime.cores import thread_count
from tenfold.runtime.target import host
from tenfold.tools import CommandError, functions, signatures
from tenfold.tools.comparison import difference
from tenfold.tools.user_code import users_errors

_BATCH_SECONDS = 1e-3
"""Quicker calls are timed several at once, or the clock would be much of the time."""
_FEWEST_BATCHES = 3


def main(arguments: Sequence[str]) -> None:
    parser = functions.parser("bench", "Time a function as plain NumPy and compiled.")
    parser.add_argument("--seconds", type=float, default=1.0, help="for each side; default: %(default)s")
    options = parser.parse_intermixed_args(arguments)
    if not 0 < options.seconds < math.inf:
        raise CommandError(f"--seconds must be a positive number, not {options.seconds}")
    values = signatures.with_data(signatures.read_arguments(options.arguments))
    # So that the baseline is NumPy all through, also where it calls other decorated functions.
    with mock.patch.dict(os.environ, TENFOLD_DISABLE="1"):
        function = functions.compiled(signatures.load_function(options.function), options)
    plain, compiled = function.__wrapped__, function._dispatcher.call

    with users_errors():
        theirs, ours = copy.deepcopy(values), copy.deepcopy(values)
        expected, began = plain(*theirs), time.perf_counter()
        found, first_call = compiled(*ours), time.perf_counter() - began
        problem = _problem(found, expected, "result") or _problem(ours, theirs, "arguments")
        writes = _problem(theirs, values, "arguments", 0.0) is not None
        times = {"NumPy": _times(plain, values, writes, options.seconds)}
        times["Tenfold"] = _times(compiled, values, writes, options.seconds)

    rows = [[name, duration(min(x)), duration(statistics.median(x))] for name, x in times.items()]
    print(table([["", "best", "median"], *rows], "<>>", sys.stdout))
    ratio = min(times["NumPy"]) / min(times["Tenfold"])
    verdict = styled(f"{ratio:.3g} times as fast", "green" if ratio >= 1 else "red", sys.stdout)
    where = function._device or f"{counted(thread_count(), 'thread')} of this {host().cpu} CPU"
    print(f"Tenfold is {verdict}, on {where}. Its first call took {duration(first_call)}.")
    if problem:
        print(styled(f"The two first calls disagree: {problem}.", "yellow", sys.stdout))


def _problem(found: Any, expected: Any, root: str, tolerance: float | None = None) -> str | None:
    (these, structure), (those, other) = map(tenfold.tree.flatten, (found, expected))
    if structure != other:
        return f"{root} nests as {structure}, not {other}"
    problems = (difference(x, y, tolerance, tolerance) for x, y in zip(these, those, strict=True))
    return next((f"{path} {x}" for path, x in zip(structure.paths(root), problems, strict=True) if x), None)


def _times(function: Callable[..., Any], values: list[Any], writes: bool, seconds: float) -> list[float]:
    """The time of a call in each batch. A function that `writes` its arguments gets new ones each time."""
    times: list[float] = []
    calls, deadline = 1, time.perf_counter() + seconds
    with np.errstate(all="ignore"):
        while len(times) < _FEWEST_BATCHES or time.perf_counter() < deadline:
            arguments = copy.deepcopy(values) if writes else values
            began = time.perf_counter()
            for _ in range(calls):
                function(*arguments)
            spent = time.perf_counter() - began
            if spent < _BATCH_SECONDS and not writes:
                calls *= 2
            else:
                times.append(spent / calls)
    return times
