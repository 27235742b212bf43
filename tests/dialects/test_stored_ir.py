"""IR that an earlier Tenfold wrote still parses and runs.

`stored/` holds the text that commit 2b24608 gave for each stage. Never write those files anew.
Each function here is NumPy's account of the files of its name.
"""

from pathlib import Path

import numpy as np
import pytest
from numpy.lib.stride_tricks import sliding_window_view

from tenfold.dialects.text import parse
from tenfold.tools import programs

X = np.sin(np.arange(24.0)).reshape(4, 6)
W = np.cos(np.arange(36.0)).reshape(6, 6)
AT = np.array([3, 0, -1])


def arrays(x, w, at):
    product = np.tanh(x @ w.T)
    powers = np.exp(product - product.max(1, keepdims=True))
    joined = np.concatenate([powers / powers.sum(1, keepdims=True), x[::-2]]).reshape(4, 9)
    np.add.at(joined, at, np.arange(9))
    joined[1:3, :2] = 0.5
    smooth = sliding_window_view(joined[at], 3, axis=1).mean(-1)
    bits = x.astype(np.float32).view(np.int32) >> 23
    large = np.tile(x, (12, 8)) @ np.tile(w, (8, 8))
    return (
        large,
        np.sort(smooth).cumsum(1),
        np.where(x > 0, bits, x.argmax(0)),
        x[0] * np.array([1j, 2, 3, 4, 5, 6]),
    )


def control(x, w, at):
    total = x[0].copy()
    for n in range(40):
        total = np.sin(total) + w[n % 6]
    while total.sum() < 20:
        total = abs(total) * 2
    if total[0] > total[1]:
        x += np.sort(total)
    else:
        x -= total
    return (w[at[0]] * total,)


def transforms(x, w, at):
    """The files compute these by `grad`, `jvp`, `vmap`, `checkpoint`, custom rules and `convolve`."""
    slope = (1 - np.tanh(x @ w) ** 2) @ w.T
    return slope, np.cos(x) * x, x @ w, 3 * x + 5 * x**2, sliding_window_view(x[0], 3) @ w[0, :3]


@pytest.mark.parametrize("stage", ["traced", "optimized", "kernels"])
@pytest.mark.parametrize("function", [arrays, control, transforms])
def test_a_stored_file(function, stage):
    *_, entry = parse((Path(__file__).parent / f"stored/{function.__name__}.{stage}.mlir").read_text()).ops
    arguments = [X, W, AT][: len(programs.parameter_types(entry))]
    expected = function(written := X.copy(), W, AT)
    compiled = programs.execute(entry, arguments, fastmath=False, device="cpu")
    for outcome in (compiled, programs.outcome_of(entry, arguments)):
        found = [*outcome.results, outcome.written.get(0, X)]
        for result, wanted in zip(found, [*expected, written], strict=True):
            np.testing.assert_allclose(result, wanted, rtol=1e-11, atol=1e-13, strict=True)


@pytest.mark.parametrize("stage", ["traced", "optimized", "kernels"])
def test_a_stored_check_fails(stage):
    *_, entry = parse((Path(__file__).parent / f"stored/control.{stage}.mlir").read_text()).ops
    with pytest.raises(IndexError, match="index 12 is out of bounds"):
        programs.execute(entry, [X, W, AT + 9], fastmath=False, device="cpu")
    assert isinstance(programs.outcome_of(entry, [X, W, AT + 9]).error, IndexError)
