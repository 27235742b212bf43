"""Every line of the library's table on Tensors: its values, and `backward` against finite differences."""

import random
import re

import numpy as np
import pytest

import tenfold
from support.agreement import assert_same, clone
from support.library_checks import _DOUBLES, _arrays_of, _assert_is_slope, _attempt, _noise
from support.library_table import PARTS
from tenfold import Tensor

pytestmark = pytest.mark.filterwarnings("ignore")

SAMPLE = random.Random(0).sample(PARTS, 100)


def pytest_generate_tests(metafunc):
    """Each function beyond NumPy once, one eigensolver for all, and a sample of the rest; or every call."""
    parts = PARTS
    if not metafunc.config.getoption("--exhaustive"):
        firsts = {name: part for part in reversed(PARTS) for name in part.beyond_numpy}
        parts = dict.fromkeys([*firsts.values(), *SAMPLE])
        parts = [part for part in parts if not re.search(r"linalg\.eigsh?\(", part.label)]
    metafunc.parametrize("part", parts, ids=lambda part: part.label)


def outcome(function, arguments):
    """The arrays among the results, and the arguments after the call's writes."""
    copies = [x.copy("K") if isinstance(x, Tensor) else x for x in arguments]
    leaves = tenfold.tree.leaves((function(*copies), copies))
    return [x for x in leaves if isinstance(x, Tensor | np.ndarray | np.generic)]


def test_values_and_gradients(part, exhaustive):
    dtype = next((x for x in ("float64", "complex128") if x in part.rows.dtypes), part.rows.dtypes[0])
    rng, given = np.random.default_rng(1), part.arguments(dtype, "fortran")
    varies = [n for n, x in enumerate(given) if isinstance(x, np.ndarray) and x.dtype in _DOUBLES]
    at = [np.asarray(given[n] + 0.01 * _noise(rng, given[n])) for n in varies]
    way = [np.asarray(_noise(rng, x)) for x in at]

    def arguments(at):
        return [at[varies.index(n)] if n in varies else x for n, x in enumerate(given)]

    def run(at):
        inputs = [Tensor(x) if isinstance(x, np.ndarray) else x for x in clone(arguments(at))]
        return [inputs[n] for n in varies], outcome(part.on_tensors(), inputs)

    reference = _arrays_of(part.reference())
    if (expected := _attempt(reference, given)) is not None:
        found = run([given[n] for n in varies])[1]
        assert_same(list(map(np.asarray, found)), list(map(np.asarray, expected)), **part.tolerance(dtype))
    if (expected := _attempt(reference, arguments(at))) is None:
        return

    weights = {n: _noise(rng, x) for n, x in enumerate(expected) if x.dtype in _DOUBLES}
    if not (at and weights and part.rows.derivatives):
        return

    def loss(results):
        return sum(
            np.sum(np.where(np.isfinite(expected[n]), results[n], 0) * weights[n]).real for n in weights
        )

    def slope(leaves, result):
        """Along `way`, with a history of its own."""
        if result.requires_grad:
            result.backward()
        pairs = [(x.grad, along) for x, along in zip(leaves, way, strict=True) if x.grad is not None]
        for x in leaves:
            x.zero_grad()
        return sum((np.vdot(np.nan_to_num(g), along).real for g, along in pairs), Tensor(0.0))

    def first_order(at):
        leaves, results = run(at)
        return leaves, slope(leaves, loss(results))

    leaves, first = first_order(at)
    _assert_is_slope(first.value, lambda at: loss(reference(*arguments(at))), at, way)
    if part.rows.derivatives > 1 and (exhaustive or part in SAMPLE):
        _assert_is_slope(slope(leaves, first).value, lambda at: first_order(at)[1].value, at, way)
