"""Whole programs with Python's own loops and branches, against plain Python."""

import runpy
from pathlib import Path

import numpy as np
import pytest

import tenfold
from support.agreement import assert_agrees
from support.course_programs import PROGRAMS
from support.flow_programs import FlowProgram, check_flow_program

BENCHMARKS = Path(__file__).parents[4] / "benchmarks"
WORKLOADS = (
    *("relax_in_order", "string_vibration", "eliminate", "edit_distance"),
    *("conjugate_gradients", "kepler", "group_maxima", "clip_outliers"),
)
UNROLLED = ("taylor_series",)


@pytest.mark.parametrize("name", PROGRAMS)
def test_course_program(name):
    function, arguments = PROGRAMS[name]
    compiled = tenfold.compile(function)
    for seed in range(2):
        args = arguments(np.random.default_rng(seed))
        result = assert_agrees(function, *args, compiled=compiled, rtol=1e-10, atol=1e-12)
        assert not isinstance(result, Exception)
    assert compiled.cache_info().misses == 1
    traced = compiled.lower(*args).ir("traced")
    assert ("ten.scan" in traced or "ten.while" in traced) == (name not in UNROLLED)


@pytest.mark.parametrize("name", WORKLOADS)
def test_loop_workload(name, monkeypatch):
    monkeypatch.syspath_prepend(BENCHMARKS)
    workload = runpy.run_path(str(BENCHMARKS / "loop_workloads.py"))[name](np.random.default_rng(0))
    assert not isinstance(assert_agrees(workload.function, *workload.args, rtol=1e-9, atol=1e-12), Exception)


def test_random_programs(sample):
    seeds = sample(range(400), 15)
    compiled = sum(check_flow_program(FlowProgram(seed)) for seed in seeds)
    assert compiled >= 0.8 * len(seeds), "too many programs were refused"
