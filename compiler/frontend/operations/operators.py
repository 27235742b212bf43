"""Python's operators on tracers. Mostly they are ufuncs; here are the places where they are not."""

import operator
from numbers import Number
from typing import Any

import numpy as np

from tenfold.dialects.affine.sizes import Size
from tenfold.dialects.dtypes import BOOL, is_bfloat16
from tenfold.frontend.capture.host_objects import HostObject
from tenfold.frontend.containers import builtins
from tenfold.frontend.flow.sequences import is_integer
from tenfold.frontend.operations import python_numbers
from tenfold.frontend.promotion import as_operand, convert, is_python_number, python_type_of, result_type
from tenfold.frontend.protocols import ARITHMETIC, COMPARISONS, Protocols
from tenfold.frontend.registry import implements, resolve, unsupported
from tenfold.frontend.scalars import concrete
from tenfold.frontend.stand_ins import stand_in_of
from tenfold.frontend.trace import current_trace
from tenfold.frontend.tracer import PythonScalar, Scalar, Tracer, finish

_NUMBERS = (Scalar, np.generic, int, float, complex, Size)
_OPERATORS = {x: getattr(operator, f"__{name}__", divmod) for name, x in (ARITHMETIC | COMPARISONS).items()}
_IN_PLACE = {x: getattr(operator, f"__i{name}__", divmod) for name, x in ARITHMETIC.items()}
_ARRAY_LIKE = (Tracer, np.ndarray, list, tuple, range, *_NUMBERS)


@implements(Protocols._operate)
def operate(ufunc: np.ufunc, *operands: Any, **out: Any) -> Any:
    for found in map(stand_in_of, operands):
        if isinstance(found, HostObject):
            return found.apply(_IN_PLACE[ufunc] if out else _OPERATORS[ufunc], *operands)
    if tuple(map(python_type_of, operands)) == (complex, np.float64):
        # A float64 is a Python float too, so the complex number on the left never asks NumPy.
        operands = operands[0], resolve(float)(operands[1])
    if all(map(is_python_number, operands)):
        return python_numbers.operate(ufunc, *operands)
    if ufunc is np.multiply and list in map(type, operands) and any(map(is_integer, operands)):
        items, times = operands if type(operands[0]) is list else operands[::-1]
        if (repeated := builtins.repeated(items, times)) is not NotImplemented:
            return repeated
    if _is_left_to_python(ufunc, operands):
        return python_numbers.OPERATORS[ufunc](*(concrete(x) if _is_scalar(x) else x for x in operands))
    if not all(isinstance(x, _ARRAY_LIKE) or _is_left_to_numpy(x) for x in operands):
        return _with_stranger(ufunc, *operands)
    if ufunc is np.power:
        return _power(*operands, **out)
    if ufunc is np.matmul and out and np.ndim(operands[1]) < 2:
        raise ValueError("inplace matrix multiplication requires the second operand to have two dimensions")
    return resolve(ufunc)(*operands, **out)


def _is_scalar(x: Any) -> bool:
    return isinstance(x, Scalar)


def _is_left_to_python(ufunc: np.ufunc, operands: tuple[Any, ...]) -> bool:
    """Whether a scalar meets an object that NumPy leaves alone, as in `[0] * n` and `n == "auto"`."""
    if not any(map(_is_scalar, operands)):
        return False
    if any(isinstance(x, list | tuple | str) for x in operands):
        return ufunc is np.multiply or any(isinstance(x, PythonScalar) for x in operands)
    return any(type(x).__module__ in ("fractions", "decimal") for x in operands)


def _is_left_to_numpy(x: Any) -> bool:
    """Whether an array's operator calls its ufunc on this object, rather than the object's own operator."""
    cls = x.__class__
    if hasattr(cls, "__array_ufunc__"):
        return cls.__array_ufunc__ is not None
    return hasattr(cls, "__array__") and getattr(cls, "__array_priority__", 0) <= 0


def _with_stranger(ufunc: np.ufunc, left: Any, right: Any) -> Any:
    x, stranger = (left, right) if isinstance(left, Tracer) else (right, left)
    if isinstance(stranger, Number) and not isinstance(x, Scalar):
        raise unsupported(f"an array with a {type(stranger).__name__}, which makes an array of objects")
    if ufunc not in (np.equal, np.not_equal) or isinstance(x, Scalar):
        return NotImplemented
    if stranger is None or isinstance(stranger, str):
        return finish(x.read().builder.full(x.shape, ufunc is np.not_equal, BOOL), (x,))
    return resolve(ufunc)(left, right)


def _power(base: Any, exponent: Any, modulus: Any = None, /, **out: Any) -> Any:
    if modulus is not None:
        return NotImplemented
    if isinstance(base, _NUMBERS) and isinstance(exponent, _NUMBERS):
        # Scalars call `pow` itself, without the shortcuts that arrays take.
        dtype = result_type(base, exponent)
        if dtype.kind == "f":
            return finish(convert(base, dtype).apply("power", convert(exponent, dtype)))
    elif python_type_of(base) is np.ndarray and python_type_of(exponent) in (int, float):
        base = as_operand(base)
        for special, ufunc in _shortcuts(base):
            if python_type_of(exponent) is type(special) and _equals(exponent, special):
                return resolve(ufunc)(base, **out)
    return resolve(np.power)(base, exponent, **out)


def _shortcuts(base: Tracer) -> list[tuple[float, np.ufunc]]:
    """The exponents for which `ndarray.__pow__` calls another ufunc, unless `np.power` does the same."""
    if base.dtype.kind == "c" or base.dtype == np.float16:
        return [(2, np.square), (-1, np.reciprocal), (0.5, np.sqrt)]
    return [(2, np.square)] if base.dtype == BOOL or is_bfloat16(base.dtype) else []


def _equals(exponent: Any, special: float) -> bool:
    if not isinstance(exponent, Tracer):
        return exponent == special
    same = exponent.read().equal(special)
    return current_trace().sources(same) is not None and current_trace().decide(same)
