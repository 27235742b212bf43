import random

import pytest


def pytest_addoption(parser):
    parser.addoption("--exhaustive", action="store_true", help="run every combination, not a seeded sample")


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
