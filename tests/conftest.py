import random
import sys

import pytest


def pytest_addoption(parser):
    parser.addoption("--exhaustive", action="store_true", help="run every combination, not a seeded sample")
    parser.addoption("--device", default="cpu", help="where compiled functions that name no device run")


def pytest_configure(config):
    if config.getoption("--device") != "cpu":
        from tenfold import placement
        from tenfold.runtime.devices import registry

        try:
            placement.DEFAULT_DEVICE = registry.canonical(config.getoption("--device"))
            registry.open_device(placement.DEFAULT_DEVICE)
        except (RuntimeError, ValueError) as error:
            raise pytest.UsageError(str(error)) from None


@pytest.fixture(params=[None, *(["triton-interpreter"] if sys.platform == "linux" else [])], ids=str)
def device(request):
    """The default device, and the GPU's kernels under the interpreter wherever Triton exists."""
    return request.param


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
