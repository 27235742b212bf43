"""Runs each scenario of support/stress in its own process. `make stress` runs them at full size."""

import os
import signal
import subprocess
import sys
from pathlib import Path

import pytest

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="the scenarios read /proc")

SIZES = {
    "concurrency.eight_threads": (2, 60),
    "concurrency.fork_while_busy": (3, 100),
    "concurrency.start_methods": (2, 20),
    "concurrency.interrupt_loops": (1, 10),
    "concurrency.interrupt_compiling": (20, 400),
    "concurrency.share_the_cache": (3, 100),
    "concurrency.exit_while_busy": (1, 4),
    "endurance.many_calls": (20_000, 1_000_000),
    "endurance.many_compilations": (20, 2_000),
    "endurance.beyond_32_bits": (0, 1),
    "endurance.unusual_memory": (2, 8),
    "limits.out_of_memory": (3, 65),
    "limits.too_long": (None, 1),
}
"""For a plain run, and for --stress."""


def pytest_generate_tests(metafunc):
    full = metafunc.config.getoption("--stress")
    cases = [(name, sizes[full]) for name, sizes in SIZES.items() if sizes[full] is not None]
    metafunc.parametrize(("scenario", "size"), cases)


def test_scenario(scenario, size, tmp_path, request):
    settings = {"TENFOLD_CACHE_DIR": str(tmp_path), "TENFOLD_NUM_THREADS": "3", "OPENBLAS_NUM_THREADS": "1"}
    with subprocess.Popen(
        [sys.executable, "-m", "support.stress", scenario, str(size)],
        cwd=Path(__file__).parent,
        env=os.environ | settings | {"PYTHONWARNINGS": "ignore"},
        stderr=subprocess.PIPE,
        text=True,
        start_new_session=True,
    ) as process:
        try:
            _, errors = process.communicate(timeout=3600 if request.config.getoption("--stress") else 300)
        except BaseException:
            os.killpg(process.pid, signal.SIGTERM)
            print(process.communicate()[1])
            raise
    assert (process.returncode, errors) == (0, ""), errors
