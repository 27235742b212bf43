"""Compares derivatives with finite differences."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from tenfold import tree
from tenfold.dialects.dtypes import finfo, kind
from tenfold.transforms import jvp, vjp

Function = Callable[..., Any]


def check_grads(
    f: Function,
    args: Sequence[Any],
    order: int = 1,
    modes: Sequence[str] = ("fwd", "rev"),
    atol: float | None = None,
    rtol: float | None = None,
    eps: float | None = None,
) -> None:
    """Raise AssertionError unless the derivatives of `f` at `args` agree with central differences.

    Each is compared along a random direction, which is the same on every run. `args` are left as they are.

    Args:
        order: Also check the derivatives of the derivatives, up to this order.
        modes: `"fwd"` checks `jvp` and `"rev"` checks `vjp`.
        atol, rtol, eps: The tolerances and the step. By default they suit the coarsest dtype involved.
    """
    if order < 1 or not modes or not set(modes) <= {"fwd", "rev"}:
        raise ValueError(
            f"check_grads needs an order >= 1 and modes 'fwd' or 'rev', not {order} and {modes}."
        )
    rng = np.random.default_rng(0)

    def check(f: Function, args: tuple[Any, ...], order: int, subject: str) -> None:
        direction = _random_like(rng, args)
        result, slope = jvp(f, _copy(args), direction) if "fwd" in modes else (vjp(f, *_copy(args))[0], None)
        precision = max(float(finfo(x.dtype).eps) for x in _inexact((args, result)))
        # This step balances the rounding of the two values against the curvature between them.
        step, tolerance = eps or precision ** (1 / 3), 10 * precision ** (1 / 2)
        ahead, behind = (_inexact(f(*_moved(args, direction, x))) for x in (step, -step))
        estimates = [(_widened(a) - _widened(b)) / (2 * step) for a, b in zip(ahead, behind, strict=True)]

        def compare(found: Any, expected: Any, what: str) -> None:
            np.testing.assert_allclose(
                found,
                expected,
                rtol=tolerance if rtol is None else rtol,
                atol=tolerance if atol is None else atol,
                equal_nan=False,
                err_msg=f"The {what} of {subject} differs from central differences.",
            )

        if "fwd" in modes:
            for found, estimate in zip(_inexact(slope), estimates, strict=True):
                compare(_widened(found), estimate, "jvp")
            if order > 1:
                check(_along(f, direction), args, order - 1, f"the jvp of {subject}")
        if "rev" in modes:
            weights = _random_like(rng, result)
            pulled = _against(f, weights)(*_copy(args))
            compare(_dot(_inexact(pulled), _inexact(direction)), _dot(_inexact(weights), estimates), "vjp")
            if order > 1:
                check(_against(f, weights), args, order - 1, f"the vjp of {subject}")

    check(f, tuple(args), order, getattr(f, "__name__", "the function"))


def _along(f: Function, tangents: Any) -> Function:
    return lambda *args: jvp(f, args, tangents)[1]


def _against(f: Function, cotangent: Any) -> Function:
    return lambda *args: vjp(f, *args)[1](cotangent)


def _inexact(values: Any) -> list[Any]:
    return [x for x in map(np.asarray, tree.leaves(values)) if kind(x.dtype) in "fc"]


def _widened(x: Any) -> Any:
    return x.astype(np.complex128 if x.dtype.kind == "c" else np.float64)


def _dot(these: Sequence[Any], those: Sequence[Any]) -> float:
    return sum(np.vdot(_widened(a), _widened(b)).real for a, b in zip(these, those, strict=True))


def _like(leaf: Any, array: Any) -> Any:
    """`array` with the dtype of `leaf`, and a scalar if that is one."""
    array = np.asarray(array).astype(np.asarray(leaf).dtype)
    return array if isinstance(leaf, np.ndarray) else type(leaf)(array[()])


def _copy(values: Any) -> Any:
    return tree.map(lambda x: _like(x, x), values)


def _moved(values: Any, direction: Any, step: float) -> Any:
    return tree.map(lambda x, t: _like(x, x + step * t), values, direction)


def _random_like(rng: np.random.Generator, values: Any) -> Any:
    def draw(leaf: Any) -> Any:
        real, imag = rng.standard_normal((2, *np.shape(leaf)))
        return _like(leaf, {"f": real, "c": real + 1j * imag}.get(kind(np.asarray(leaf).dtype), leaf))

    return tree.map(draw, values)
