"""Whether two results agree, as far as a different order of rounding lets them."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tenfold.dialects.dtypes import NAMES, finfo, kind
from tenfold.dialects.ten.interpreter import Outcome


def type_text(array: NDArray[Any]) -> str:
    return f"{NAMES.get(array.dtype, array.dtype)}{list(array.shape) if array.ndim else ''}"


def difference(found: Any, expected: Any, rtol: float | None = None, atol: float | None = None) -> str | None:
    """What is wrong with `found`, or None. By default two thirds of the digits must agree."""
    found, expected = np.asarray(found), np.asarray(expected)
    if (found.shape, found.dtype) != (expected.shape, expected.dtype):
        return f"is {type_text(found)}, not {type_text(expected)}"
    if expected.dtype in NAMES and kind(expected.dtype) in "fc":
        rtol = float(finfo(expected.dtype).eps) ** (2 / 3) if rtol is None else rtol
        ours, theirs = (x.astype(np.promote_types(x.dtype, np.float64)) for x in (found, expected))
        sizes = np.abs(theirs[np.isfinite(theirs)])
        # A sum that cancels has the error of its terms, for which a typical result stands in.
        atol = rtol * float(np.median(sizes) if sizes.size else 0) if atol is None else atol
        with np.errstate(all="ignore"):
            wrong = ~np.isclose(ours, theirs, rtol, atol, equal_nan=True)
    else:
        wrong = np.asarray(found != expected)
    if not wrong.any():
        return None
    first = tuple(np.argwhere(wrong)[0].tolist())
    place = f"in {wrong.sum()} of {wrong.size} elements, first at {list(first)}" if first else "in value"
    return f"differs {place}: {found[first]!s}, not {expected[first]!s}"


def differences(
    found: Outcome,
    expected: Outcome,
    arguments: Sequence[NDArray[Any]],
    rtol: float | None = None,
    atol: float | None = None,
) -> list[str]:
    """All that is wrong with how a call on `arguments` ended."""
    if (ending := _ending(found)) != _ending(expected):
        return [f"it {ending}, but should have: {_ending(expected)}"]
    pairs = {
        **{f"result {n}": pair for n, pair in enumerate(zip(found.results, expected.results, strict=True))},
        **{f"saved value {n}": pair for n, pair in enumerate(zip(found.saved, expected.saved, strict=True))},
        **{
            f"argument {n}": (found.written.get(n, arguments[n]), expected.written.get(n, arguments[n]))
            for n in sorted({*found.written, *expected.written})
        },
    }
    return [f"{name} {problem}" for name, pair in pairs.items() if (problem := difference(*pair, rtol, atol))]


def _ending(outcome: Outcome) -> str:
    if outcome.error is None:
        return "returned"
    return f"raised {outcome.error!r}" + ("" if outcome.state is None else f" in state {outcome.state}")
