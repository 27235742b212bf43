"""Whole programs with Python's own loops and branches, against plain Python."""

import runpy
from pathlib import Path

import numpy as np
import pytest

import tenfold
from support.agreement import assert_agrees
from support.course_programs import PROGRAMS
from support.flow_programs import check_flow_program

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
    seeds = sample(range(400), 30)
    assert sum(map(check_flow_program, seeds)) >= 0.8 * len(seeds), "too many programs were refused"


def test_a_recurrence_keeps_its_last_element_in_a_register():
    def smooth(x):
        for i in range(1, len(x)):
            x[i] = 0.5 * (x[i] + x[i - 1])

    llvm = tenfold.compile(smooth, device="cpu").lower(np.ones(1000)).ir("llvm")
    assert "phi double" in llvm
