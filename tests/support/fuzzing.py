"""The long mode of the random-program tests: `make fuzz ARGS='--count 20000'`.

Each program runs in a process of its own, with guard pages around every buffer, so a wrong address is a
failure like any other. Its IR is also interpreted after each pass, on the arguments of its own calls.
A failing program is shrunk and printed. The seed decides the family, the back end and the side of the guard
pages, so `--first SEED --count 1` repeats a case.
"""

import argparse
import collections
import copy
import faulthandler
import itertools
import os
import signal
import sys
import time
import traceback
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from multiprocessing import get_context
from typing import NamedTuple

import pytest

from support.data_sized_programs import (
    DataSizedProgram,
    check_data_sized_batch,
    check_data_sized_gradient,
    check_data_sized_program,
)
from support.each_pass import CallRecorder
from support.flow_programs import FlowProgram, check_flow_program
from support.gpu import make_the_gpu_tiny
from support.guard_pages import guard_every_buffer
from support.random_programs import RandomProgram, check_program
from support.shrinking import shrink
from support.sized_programs import SizedProgram, check_sized_gradient, check_sized_program
from support.smooth_programs import RepeatingProgram, SmoothProgram
from support.statement_programs import FailingProgram, ScalarProgram, check_statement_program
from support.transform_checks import check_batching, check_derivatives, check_values
from tenfold import pipeline
from tenfold.runtime.target import host

_MOST_SECONDS = 300
_SMOOTH_TOLERANCE = 1e-9
"""The other programs are written so that no order of operations changes a bit."""
_INTERPRETER = "triton-interpreter"


class Family(NamedTuple):
    name: str
    write: Callable
    check: Callable
    device: str = "cpu"


_SMALL = partial(RandomProgram, limits=(12, 60, 600))
FAMILIES = (
    *[Family("all dtypes and layouts", RandomProgram, check_program)] * 27,
    *[Family("control flow and masks", SmoothProgram, check_values)] * 4,
    *[Family("vmap", SmoothProgram, check_batching)] * 3,
    *[Family("derivatives", SmoothProgram, check_derivatives)] * 2,
    Family("Python's loops", FlowProgram, check_flow_program),
    *[Family("scalar types", ScalarProgram, check_statement_program)] * 4,
    *[Family("state after errors", FailingProgram, check_statement_program)] * 4,
    Family("scalar types", ScalarProgram, check_statement_program, _INTERPRETER),
    Family("state after errors", FailingProgram, check_statement_program, _INTERPRETER),
    *[Family("all dtypes and layouts", _SMALL, check_program, _INTERPRETER)] * 3,
    Family("control flow and masks", SmoothProgram, check_values, _INTERPRETER),
    Family("vmap", SmoothProgram, check_batching, _INTERPRETER),
    Family("derivatives", SmoothProgram, check_derivatives, _INTERPRETER),
    *[Family("repeated calls", RepeatingProgram, check_values)] * 2,
    *[Family("repeated calls under vmap", RepeatingProgram, check_batching)] * 2,
    *[Family("derivatives of repeated calls", RepeatingProgram, check_derivatives)] * 2,
    *[Family("changing sizes", SizedProgram, check_sized_program)] * 3,
    *[Family("changing sizes", SizedProgram, check_sized_program, _INTERPRETER)] * 2,
    Family("derivatives at changing sizes", SizedProgram, check_sized_gradient),
    *[Family("sizes from data", DataSizedProgram, check_data_sized_program)] * 3,
    Family("sizes from data", DataSizedProgram, check_data_sized_program, _INTERPRETER),
    Family("derivatives at sizes from data", DataSizedProgram, check_data_sized_gradient),
    Family("vmap over sizes from data", DataSizedProgram, check_data_sized_batch),
)
"""Their number is prime, so that each family meets every other choice that the seed makes."""


def check(family, program, interpreted=1):
    """`interpreted` is how many of its calls are repeated in the interpreters, after each pass."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("TENFOLD_CACHE_MB", "0")
        recorder = CallRecorder(patch, interpreted)
        if program.seed % 4 == 0 and "avx2" in host().features:
            patch.setattr(pipeline, "host", partial(host().limited_to, "avx2"))
        if program.seed % 2:
            make_the_gpu_tiny(patch)
        try:
            with pytest.MonkeyPatch.context() as guards:
                guard_every_buffer(guards, at_end=program.seed % 3 > 0, observe=recorder.observe)
                family.check(program, device=family.device)
        finally:
            # Also after a wrong result, since this names the pass that is to blame.
            recorder.check_each_pass(
                _SMOOTH_TOLERANCE if isinstance(program, SmoothProgram | SizedProgram) else 0
            )


def failure_of(run):
    """How `run()` fails in a process of its own: a line for the kind, then details. Empty if it passes."""
    reading, writing = os.pipe()
    if not (child := os.fork()):
        try:
            faulthandler.disable()
            signal.alarm(_MOST_SECONDS)
            run()
        except BaseException as error:
            place = traceback.extract_tb(error.__traceback__)[-1].name
            os.write(writing, f"{type(error).__name__} in {place}\n{str(error).strip()[:600]}".encode())
        finally:
            os._exit(0)
    os.close(writing)
    with open(reading, errors="replace") as pipe:
        report = pipe.read()
    status = os.waitpid(child, 0)[1]
    return signal.Signals(os.WTERMSIG(status)).name if os.WIFSIGNALED(status) else report


def report_on(family, program, interpreted=1):
    """Empty if the program passes; else its failure and its smallest form that fails in the same way."""

    def rewritten(source):
        twin = copy.copy(program)
        twin.source = source
        return twin

    def failure(source):
        return failure_of(partial(check, family, rewritten(source), interpreted))

    if not (original := failure(program.source)):
        return ""
    kind, source = original.partition("\n")[0], program.source
    if kind != "SIGALRM":
        source = shrink(source, lambda smaller: failure(smaller).partition("\n")[0] == kind)
    return f"Seed {program.seed}, {family.name}, on {family.device}: {failure(source)}\n{rewritten(source)}"


def _family_of(seed):
    return FAMILIES[seed % len(FAMILIES)]


def _fuzz(interpreted, seed):
    family = _family_of(seed)
    return family, report_on(family, family.write(seed), interpreted)


def main():
    parser = argparse.ArgumentParser(prog="make fuzz", description=__doc__)
    parser.add_argument("--first", type=int, default=0, help="the first seed")
    parser.add_argument("--count", type=int, default=20_000)
    parser.add_argument("--processes", type=int, default=os.cpu_count())
    parser.add_argument("--interpreted", type=int, default=2, help="calls to interpret after each pass")
    names = sorted({family.name for family in FAMILIES})
    parser.add_argument("--family", action="append", choices=names, help="skip the seeds of the others")
    options = parser.parse_args()
    wanted = (x for x in itertools.count(options.first) if _family_of(x).name in (options.family or names))
    seeds = list(itertools.islice(wanted, options.count))

    # What one program of each family imports and sets up, every child inherits.
    for family in dict.fromkeys(map(_family_of, seeds[: options.count // 2])):
        check(family, family.write(7))
    counts, failures, start = collections.Counter(), 0, time.monotonic()
    with ProcessPoolExecutor(options.processes, get_context("fork")) as pool:
        for family, report in pool.map(partial(_fuzz, options.interpreted), seeds):
            counts[family.name, family.device] += 1
            if report:
                failures += 1
                print(report, flush=True)
            if counts.total() % 500 == 0 or counts.total() == options.count:
                minutes = (time.monotonic() - start) / 60
                print(f"{counts.total()} programs, {failures} failures, {minutes:.1f} minutes", flush=True)
    for (name, device), count in sorted(counts.items()):
        print(f"{count:7}  {name}, on {device}")
    return bool(failures)


if __name__ == "__main__":
    sys.exit(main())
