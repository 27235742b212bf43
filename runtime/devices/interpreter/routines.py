"""NumPy in place of NVIDIA's math library, which runs only on a GPU. The last bits may differ from it."""

import ctypes
import math
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

Routine = Callable[..., NDArray[Any]]


def _rounded_once(function: Routine) -> Routine:
    def routine(*operands: NDArray[Any]) -> NDArray[Any]:
        # Dense operands keep NumPy from its shortcuts for scalar exponents.
        wide = (x.astype(np.longdouble) for x in np.broadcast_arrays(*operands))
        return function(*wide).astype(operands[0].dtype)

    return routine


_NUMPY_NAMES = (
    *("exp", "exp2", "expm1", "log", "log2", "log10", "log1p", "cbrt", "hypot", "fmod", "rint", "trunc"),
    *("sin", "cos", "tan", "arcsin", "arccos", "arctan", "arctan2"),
    *("sinh", "cosh", "tanh", "arcsinh", "arccosh", "arctanh"),
)
LIBDEVICE: dict[str, Routine] = {
    **{name.replace("arc", "a"): _rounded_once(getattr(np, name)) for name in _NUMPY_NAMES},
    "pow": _rounded_once(np.power),
    "erf": _rounded_once(np.vectorize(math.erf, otypes=[float])),
    "copysign": np.copysign,
    "popc": lambda x: np.bitwise_count(x.view(f"u{x.itemsize}")).astype(np.int32),
}


def fma(a: NDArray[Any], b: NDArray[Any], c: NDArray[Any]) -> NDArray[Any]:
    """Rounds once, which the interpreter of Triton 3.6 does not."""
    name, real = ("fmaf", ctypes.c_float) if c.dtype == np.float32 else ("fma", ctypes.c_double)
    function = ctypes.CFUNCTYPE(real, real, real, real)((name, ctypes.CDLL("libm.so.6")))
    return np.frompyfunc(function, 3, 1)(a, b, c).astype(c.dtype)
