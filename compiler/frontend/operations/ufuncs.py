"""Calls of NumPy's elementwise ufuncs: promotion, broadcasting, `out` and `where`."""

import math
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np

from tenfold.dialects.affine.sizes import is_empty
from tenfold.dialects.dtypes import BOOL, NAMES, DType, kind
from tenfold.dialects.ten import ELEMENTWISE, Value
from tenfold.dialects.ten.primitive import as_tuple, broadcast_shapes
from tenfold.dialects.ten.routines.ufuncs import routine_for
from tenfold.errors import CompileError
from tenfold.frontend import layout, views
from tenfold.frontend.choices.alternatives import is_number
from tenfold.frontend.foreign import ForeignArray
from tenfold.frontend.operations.indexing import combine_at
from tenfold.frontend.promotion import as_operand, convert, for_comparison, in_range, is_weak, python_type_of
from tenfold.frontend.protocols import COMPARISONS
from tenfold.frontend.registry import (
    implements,
    implements_method,
    interceptable,
    name_of,
    resolve,
    unsupported,
)
from tenfold.frontend.trace import current_trace
from tenfold.frontend.tracer import Tracer, as_mask, asarray, destination, finish, store_result
from tenfold.frontend.ufunc_loops import UFUNCS, apply_loop
from tenfold.runtime.foreign import loop_address

__all__ = ["apply_loop", "call"]


def call(
    ufunc: np.ufunc,
    *arguments: Any,
    out: Any = None,
    where: Any = True,
    casting: Any = "same_kind",
    order: str | None = "K",
    dtype: Any = None,
    subok: bool = True,
    signature: Any = None,
) -> Any:
    inputs, outs = split_arguments(ufunc, arguments, out)
    operands = [as_operand(x) for x in inputs]
    outs = [None if out is None else destination(out) for out in outs]
    if dtype is not None:
        if signature is not None:
            raise TypeError("cannot specify both 'signature' and 'dtype'")
        signature = (None,) * ufunc.nin + (np.dtype(dtype),) * ufunc.nout
    elif all(map(is_weak, operands)) and ufunc in COMPARISONS.values():
        operands = [asarray(x) for x in operands]
    dtypes = _loop_dtypes(ufunc, operands, outs, casting, signature)
    arrays = [x for x in (*operands, *outs) if isinstance(x, Tracer)]
    shape = broadcast_shapes(*(x.shape for x in arrays))

    results: Any
    if ufunc in COMPARISONS.values() and all(dtype.kind in "iu" for dtype in dtypes[:2]):
        results = _compare_integers(ufunc, operands, dtypes)
    else:
        values = [convert(x, dtype) for x, dtype in zip(operands, dtypes, strict=False)]
        if ufunc is np.power and dtypes[1].kind == "i" and not is_empty(shape):
            require_natural_exponent(values[1], where)
        results = apply_loop(ufunc, *values) if ufunc in UFUNCS else _native_loop(ufunc, values, dtypes)

    letter = layout.order_letter(order, "K")
    if where is not True:
        # The first result may be stored over the mask.
        where = Tracer.fresh(as_mask(where), (where,), "K")
        shape, arrays = broadcast_shapes(shape, where.shape), [*arrays, where]
    stored = tuple(
        finish(value.broadcast(shape), arrays, None if letter == "K" else letter)
        if out is None
        else store_result(value, out, where, "unsafe")
        for value, out in zip(as_tuple(results), outs, strict=True)
    )
    return stored if ufunc.nout > 1 else stored[0]


def _native_loop(ufunc: np.ufunc, values: Sequence[Value], dtypes: Sequence[DType]) -> tuple[Value, ...]:
    """The ufunc's own inner loop, which takes scalars, and vectors of one length."""
    if not all(dtype in NAMES for dtype in dtypes):
        raise unsupported(f"{ufunc.__name__} for these dtypes")
    routine, shape = routine_for(ufunc, tuple(dtypes)), broadcast_shapes(*(x.shape for x in values))
    loop_address(routine, ufunc, "".join(dtype.char for dtype in dtypes))
    vectors = (x.broadcast(shape).reshape((math.prod(shape),)) if x.ndim else x for x in values)
    return tuple(x.reshape(shape) for x in current_trace().builder.library(routine, *vectors))


@implements_method(np.ufunc, "__call__")
def _any_ufunc(ufunc: np.ufunc, /, *arguments: Any, **keywords: Any) -> Any:
    is_numerical = all(isinstance(x, Tracer | list | tuple) or is_number(x) for x in arguments)
    if ufunc.signature or not is_numerical or "O->O" in "".join(ufunc.types[:1]):
        raise unsupported(name_of(ufunc))
    return interceptable(partial(call, ufunc), ufunc)(*arguments, **keywords)


def split_arguments(ufunc: np.ufunc, arguments: Sequence[Any], out: Any) -> tuple[list[Any], list[Any]]:
    if not ufunc.nin <= len(arguments) <= ufunc.nargs:
        raise TypeError(
            f"{ufunc.__name__}() takes from {ufunc.nin} to {ufunc.nargs} positional arguments "
            f"but {len(arguments)} were given"
        )
    inputs, outs = list(arguments[: ufunc.nin]), list(arguments[ufunc.nin :])
    if out is None:
        return inputs, outs + [None] * (ufunc.nout - len(outs))
    if out is ...:
        raise unsupported(f"numpy.{ufunc.__name__} with out=...")
    if outs:
        raise TypeError("cannot specify 'out' as both a positional and keyword argument")
    if len(as_tuple(out)) != ufunc.nout:
        raise ValueError("The 'out' tuple must have exactly one entry per ufunc output")
    return inputs, list(as_tuple(out))


def _loop_dtypes(
    ufunc: np.ufunc, operands: Sequence[Any], outs: Sequence[Any], casting: Any, signature: Any
) -> tuple[DType, ...]:
    given = [python_type_of(x) if is_weak(x) else x.dtype for x in operands]
    given += [None if out is None else out.dtype for out in outs]
    fixed: dict[str, Any] = {} if signature is None else {"signature": signature}
    return ufunc.resolve_dtypes(tuple(given), casting=casting, **fixed)


def _compare_integers(ufunc: np.ufunc, operands: Sequence[Any], dtypes: Sequence[DType]) -> Value:
    """Exact, also when one side does not fit the other's dtype: then it compares with all as with 0."""
    if dtypes[0] != dtypes[1]:
        side = 0 if dtypes[0].kind == "i" else 1
    elif any(map(is_weak, operands)) and all(is_weak(x) or x.dtype != BOOL for x in operands):
        side = 0 if is_weak(operands[0]) else 1
    else:
        return apply_loop(ufunc, *(convert(x, dtypes[0]) for x in operands))

    def in_order(wide: Any, other: Any) -> tuple[Any, Any]:
        return (other, wide) if side else (wide, other)

    wide, other = operands[side], convert(operands[1 - side], dtypes[1 - side])
    if isinstance(wide, int):
        if np.iinfo(other.dtype).min <= wide <= np.iinfo(other.dtype).max:
            return apply_loop(ufunc, *in_order(other.like(wide), other))
        return other.builder.full(other.shape, ufunc(*in_order(1 if wide > 0 else -1, 0)), BOOL)
    cut, fits, sign = for_comparison(wide, other.dtype)
    result = apply_loop(ufunc, *in_order(cut, other))
    return result if fits is None else fits.select(result, apply_loop(ufunc, *in_order(sign, sign.like(0))))


def require_natural_exponent(exponent: Value, where: Any = True) -> None:
    negative = exponent < 0 if where is True else (exponent < 0) & as_mask(where)
    found = negative.reduce("bitwise_or") if negative.ndim else negative
    current_trace().require(~found, ValueError, "Integers to negative integer powers are not allowed.")


@implements(np.ufunc.outer)
def outer(ufunc: np.ufunc, a: Any, b: Any, /, **keywords: Any) -> Any:
    if ufunc.nin != 2 or ufunc.signature:
        raise ValueError("outer product only supported for binary functions")
    a, b = asarray(a), asarray(b)
    return resolve(ufunc)(views.reshape(a, a.shape + (1,) * b.ndim), b, **keywords)


# For these, narrowing the second operand first changes nothing, or only a float's last bit.
_WRAPPING = ("add", "subtract", "multiply", "bitwise_and", "bitwise_or", "bitwise_xor")
_ORDERING = ("maximum", "minimum", "fmax", "fmin")


@implements(np.ufunc.at)
def at(ufunc: np.ufunc, a: Any, indices: Any, b: Any = None, /) -> None:
    name = ufunc.__name__
    if ufunc.nin != 2 or ufunc not in UFUNCS:
        raise unsupported(f"numpy.{name}.at")
    if b is None:
        raise ValueError("second operand needed for ufunc")
    a, b = destination(a), asarray(b)
    loop = ufunc.resolve_dtypes((a.dtype, b.dtype, None), casting="unsafe")
    combine = name.replace("logical", "bitwise") if a.dtype == BOOL else name
    kinds = {kind(dtype) for dtype in (a.dtype, *loop)}
    narrows = (kinds <= set("iu") and name in _WRAPPING + _ORDERING) or (
        kinds in ({"f"}, {"c"}) and name in (*_WRAPPING, *_ORDERING, "divide")
    )
    if combine not in ELEMENTWISE or not (narrows or all(dtype == a.dtype for dtype in loop)):
        raise CompileError(
            f"Tenfold cannot compile numpy.{name}.at of {b.dtype} values into an array of {a.dtype}.",
            "Give the values the array's dtype, and use a ufunc whose result has that dtype too.",
        )
    if name in _ORDERING and b.dtype.kind in "iu" and kinds <= set("iu"):
        # A value beyond the end that never wins changes nothing, as that end itself does.
        limits, own = np.iinfo(a.dtype), np.iinfo(b.dtype)
        b = asarray(
            b.clip(max=min(limits.max, own.max)) if "min" in name else b.clip(max(limits.min, own.min))
        )
        fits = in_range(b.read(), a.dtype)
        if fits is not None:
            current_trace().require(fits.reduce("bitwise_and"), OverflowError, f"a value overflows {a.dtype}")
    values = asarray(b, a.dtype)
    if ufunc is np.power and a.dtype.kind == "i":
        require_natural_exponent(values.read())
    combine_at(a, indices, values, combine)


def _implementation(ufunc: np.ufunc) -> Callable[..., Any]:
    def implementation(*arguments: Any, **keywords: Any) -> Any:
        overriding = [x for x in arguments if _overrides_ufuncs(x)]
        if not overriding:
            return call(ufunc, *arguments, **keywords)
        if "out" in keywords:
            keywords["out"] = as_tuple(keywords["out"])
        for x in overriding:
            result = current_trace().call_method(
                x, "__array_ufunc__", ufunc, "__call__", *arguments, **keywords
            )
            if result is not NotImplemented:
                return result
        raise TypeError(f"no operand's __array_ufunc__ implements {ufunc.__name__} for these arguments")

    return implementation


def _overrides_ufuncs(x: Any) -> bool:
    return not isinstance(x, Tracer | np.ndarray | ForeignArray) and hasattr(x.__class__, "__array_ufunc__")


for _ufunc in UFUNCS:
    implements(_ufunc)(_implementation(_ufunc))
