"""A returned view of a temporary has NumPy's order, directions and gaps."""

import numpy as np
import pytest

import tenfold
from support.agreement import assert_agrees
from support.library_checks import memory_layout

VIEWS = {
    "interior": lambda x: (x + 1)[1:-1, 1:-1],
    "column": lambda x: (x + 1)[:, 2, 1],
    "every other": lambda x: (x + 1)[..., ::2],
    "backwards": lambda x: np.sort(x, None)[::-1],
    "backwards with gaps": lambda x: (x + 1).T[::-2, 1:, ::-1],
    "real part": lambda x: (x * 1j + 2).real,
    "one row": lambda x: (x + 1)[1:2, :, None],
}


@pytest.mark.parametrize("name", VIEWS)
def test_layout(name, device):
    x = np.arange(120.0).reshape(4, 5, 6)
    actual, expected = assert_agrees(VIEWS[name], x, device=device), VIEWS[name](x)
    assert memory_layout(actual) == memory_layout(expected)
    assert np.shares_memory(actual, actual.reshape(-1)) == np.shares_memory(expected, expected.reshape(-1))


def test_a_thin_view_does_not_keep_its_temporary():
    column = tenfold.compile(lambda x: (x + 1)[:, 0])(np.ones((100, 100)))
    assert column.base.size == 2 * column.size
