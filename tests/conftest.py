import gc
import os
import random
import sys
import tempfile

import pytest


def pytest_addoption(parser):
    parser.addoption("--exhaustive", action="store_true", help="run every combination, not a seeded sample")
    parser.addoption("--stress", action="store_true", help="run the stress tests at full size")
    parser.addoption("--device", default="cpu", help="where compiled functions that name no device run")


def pytest_configure(config):
    # Tests observe and patch the compiler, so they compile afresh unless they ask for `disk_cache`.
    folder = tempfile.TemporaryDirectory(prefix="tenfold-tests-")
    config.add_cleanup(folder.cleanup)
    os.environ.update(TENFOLD_CACHE_DIR=folder.name, TENFOLD_CACHE_MB="0")
    if config.getoption("--device") != "cpu":
        from tenfold import placement
        from tenfold.runtime.devices import registry

        try:
            placement.DEFAULT_DEVICE = registry.canonical(config.getoption("--device"))
            registry.open_device(placement.DEFAULT_DEVICE)
        except (RuntimeError, ValueError) as error:
            raise pytest.UsageError(str(error)) from None


def pytest_collection_modifyitems(config, items):
    """Of the cases of a test that is marked `sampled(count)`, keeps so many, seeded by its name."""
    if config.getoption("--exhaustive") or config.getoption("keyword"):
        return
    cases, left_out = {}, set()
    for item in items:
        if marker := item.get_closest_marker("sampled"):
            cases.setdefault((item.nodeid.partition("[")[0], *marker.args), []).append(item)
    for (name, count), group in cases.items():
        left_out.update(random.Random(name).sample(group, max(len(group) - count, 0)))
    config.hook.pytest_deselected(items=list(left_out))
    items[:] = [item for item in items if item not in left_out]


def pytest_collection_finish():
    # Every full collection would otherwise walk all the imported packages and all the test items.
    gc.freeze()


@pytest.fixture(params=[None, *(["triton-interpreter"] if sys.platform == "linux" else [])], ids=str)
def device(request):
    """The default device, and the GPU's kernels under the interpreter wherever Triton exists."""
    return request.param


@pytest.fixture
def disk_cache(monkeypatch, tmp_path):
    """The folder of a cache that is empty and switched on, for this test and the processes that it starts."""
    monkeypatch.setenv("TENFOLD_CACHE_DIR", str(tmp_path / "cache"))
    monkeypatch.delenv("TENFOLD_CACHE_MB")
    return tmp_path / "cache"


@pytest.fixture
def exhaustive(request):
    return request.config.getoption("--exhaustive")


@pytest.fixture
def sample(request, exhaustive):
    """`sample(combinations, count)`: all of them under --exhaustive, else `count`, seeded by the test."""

    def choose(combinations, count):
        combinations = list(combinations)
        if exhaustive or len(combinations) <= count:
            return combinations
        return random.Random(request.node.name).sample(combinations, count)

    return choose
