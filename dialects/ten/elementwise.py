"""Elementwise primitives. They broadcast as NumPy does, but never promote: casts are explicit.

A primitive named after a ufunc means exactly what that ufunc's loop for the dtype means.
"""

from collections.abc import Callable
from functools import partial
from typing import Any, ClassVar

import numpy as np
from numpy.typing import NDArray

from tenfold.dialects.base import Parameter, require
from tenfold.dialects.dtypes import BOOL, INDEX, NAMES, DType, complex_dtype, kind, real_dtype
from tenfold.dialects.ten.primitive import Primitive, broadcast_shapes
from tenfold.dialects.types import ArrayType, array_type

ELEMENTWISE: dict[str, type["ElementwiseOp"]] = {}
"""Every elementwise primitive, by its name without the dialect's prefix."""

CHEAP, MODERATE, EXPENSIVE = 1, 6, 30
"""Rough costs, in additions."""


class ElementwiseOp(Primitive):
    function: ClassVar[str]
    cost: ClassVar[int] = CHEAP
    is_approximated: ClassVar[bool] = False
    """Whether generated code may be a few ulp from the true value, where others give NumPy's bits."""

    def __init_subclass__(cls) -> None:
        super().__init_subclass__()
        if "function" in vars(cls):
            cls.name = f"ten.{cls.function}"
            ELEMENTWISE[cls.function] = cls

    @classmethod
    def result_dtype(cls, *dtypes: Any, **parameters: Any) -> DType:
        raise NotImplementedError

    @classmethod
    def infer(cls, *operands: ArrayType, **parameters: Any) -> ArrayType:
        dtype = cls.result_dtype(*(operand.dtype for operand in operands), **parameters)
        return array_type(broadcast_shapes(*(operand.shape for operand in operands)), dtype)


class UniformOp(ElementwiseOp):
    """An elementwise primitive whose operands all have one dtype."""

    arity: ClassVar[int]
    kinds: ClassVar[str]
    gives: ClassVar[Callable[[DType], DType]]
    reference: ClassVar[Callable[..., Any]]

    @classmethod
    def result_dtype(cls, *dtypes: DType) -> DType:
        if len(dtypes) != cls.arity:
            raise TypeError(f"takes {cls.arity} operands, not {len(dtypes)}")
        if any(dtype != dtypes[0] for dtype in dtypes):
            raise TypeError(f"operands differ in dtype: {', '.join(NAMES[dtype] for dtype in dtypes)}")
        if kind(dtypes[0]) not in cls.kinds:
            raise TypeError(f"{cls.function} is not defined on {NAMES[dtypes[0]]}")
        return cls.gives(dtypes[0])

    @classmethod
    def evaluate(cls, *operands: NDArray[Any]) -> Any:
        return np.asarray(cls.reference(*operands)).astype(cls.gives(operands[0].dtype), copy=False)


def _define(
    names: str,
    arity: int,
    kinds: str,
    gives: Callable[[DType], DType] = lambda dtype: dtype,
    reference: Callable[..., Any] | None = None,
    **facts: Any,
) -> None:
    for name in names.split():
        fields = {
            "function": name,
            "arity": arity,
            "kinds": kinds,
            "gives": staticmethod(gives),
            "reference": staticmethod(reference or getattr(np, name)),
        }
        type(f"{name.title().replace('_', '')}Op", (UniformOp,), fields | facts)


_define_approximated = partial(_define, cost=EXPENSIVE, is_approximated=True)


def _power(base: NDArray[Any], exponent: NDArray[Any]) -> Any:
    """Total, unlike NumPy's: a negative integer exponent counts as 0. The front end checks for it."""
    if base.dtype.kind == "i":
        return np.power(base, np.maximum(exponent, 0))
    # Dense operands keep NumPy from its shortcuts for scalar exponents, such as sqrt for 0.5.
    base, exponent = np.broadcast_arrays(base, exponent)
    return np.power(base.flatten(), exponent.flatten()).reshape(base.shape)


def _scale(a: NDArray[Any], b: NDArray[Any]) -> Any:
    """A product that is zero when either factor is, even against inf or NaN. Derivatives multiply so."""
    return np.where((a == 0) | (b == 0), np.zeros((), a.dtype), a * b)


def _complex(real: NDArray[Any], imag: NDArray[Any]) -> Any:
    result = np.empty(broadcast_shapes(real.shape, imag.shape), complex_dtype(real.dtype))
    result.real, result.imag = real, imag
    return result


def _complex_of(part: DType) -> DType:
    require(part.itemsize >= 4, "the parts of a complex number are f32 or f64")
    return complex_dtype(part)


def _special(name: str, x: NDArray[Any]) -> Any:
    import scipy.special

    return getattr(scipy.special, name)(x.astype(np.float64))


def _define_special(names: str) -> None:
    """Each means the function of that name in `scipy.special`."""
    for name in names.split():
        _define_approximated(name, 1, "f", reference=partial(_special, name))


_define("add multiply maximum minimum fmax fmin", 2, "biufc")
_define("subtract", 2, "iufc")
_define_approximated("power", 2, "iufc", reference=_power)
_define("divide", 2, "fc", cost=MODERATE)
_define("scale", 2, "fc", reference=_scale)
_define("floor_divide remainder fmod", 2, "iuf", cost=EXPENSIVE)
_define_approximated("arctan2 hypot logaddexp logaddexp2", 2, "f")
_define("copysign heaviside", 2, "f")
_define("nextafter", 2, "f", cost=MODERATE)
_define("bitwise_and bitwise_or bitwise_xor", 2, "biu")
_define("left_shift right_shift", 2, "iu")
_define("gcd lcm", 2, "iu", cost=EXPENSIVE)
_define("equal not_equal less less_equal greater greater_equal", 2, "biufc", lambda _: BOOL)
_define("complex", 2, "f", _complex_of, _complex)

_define("negative sign", 1, "iufc")
_define("reciprocal", 1, "iufc", cost=MODERATE)
_define("absolute", 1, "biufc", real_dtype)
_define("invert", 1, "biu")
_define("bitwise_count", 1, "iu", lambda _: np.dtype(np.uint8))
_define("rint", 1, "fc")
_define("sqrt", 1, "fc", cost=MODERATE)
_define_approximated("exp exp2 expm1 log log2 log10 log1p", 1, "fc")
_define_approximated("sin cos tan arcsin arccos arctan sinh cosh tanh arcsinh arccosh arctanh", 1, "fc")
_define_approximated("cbrt", 1, "f")
_define_special("erf erfc erfinv gamma gammaln digamma")
_define("floor ceil trunc", 1, "f")
_define("spacing", 1, "f", cost=MODERATE)
_define("isnan isinf isfinite", 1, "fc", lambda _: BOOL)
_define("signbit", 1, "f", lambda _: BOOL)
_define("mantissa", 1, "f", reference=lambda x: np.frexp(x)[0], cost=MODERATE)
_define("exponent", 1, "f", lambda _: np.dtype(np.int32), lambda x: np.frexp(x)[1], cost=MODERATE)
_define("conjugate", 1, "c")
_define("real imag", 1, "c", real_dtype)


class WordOp(UniformOp):
    """A step of arithmetic on integers of several 64-bit words, defined by Python's ints."""

    word: ClassVar[DType]

    @classmethod
    def result_dtype(cls, *dtypes: DType) -> DType:
        require(all(dtype == cls.word for dtype in dtypes), f"takes {NAMES[cls.word]} operands")
        return super().result_dtype(*dtypes)


def _define_on_words(name: str, word: str, gives: str, cost: int, exact: Callable[..., Any]) -> None:
    arity = exact.__code__.co_argcount
    fields = {
        "function": name,
        "arity": arity,
        "cost": cost,
        "word": np.dtype(word),
        "kinds": np.dtype(word).kind,
        "gives": staticmethod(lambda _: np.dtype(gives)),
        "reference": staticmethod(lambda *words: np.array(np.frompyfunc(exact, arity, 1)(*words), gives)),
    }
    type(f"{name.title().replace('_', '')}Op", (WordOp,), fields)


_define_on_words("multiply_high", "u8", "u8", MODERATE, lambda a, b: a * b >> 64)
_define_on_words(
    "divide_wide", "u8", "u8", EXPENSIVE, lambda high, low, d: d and (high << 64 | low) // d % 2**64
)
_define_on_words(
    "power_modulo", "u8", "u8", EXPENSIVE, lambda base, exponent, m: m and pow(base, exponent, m)
)
_define_on_words("round_wide", "i8", "f8", MODERATE, lambda high, low: float(high << 64 | low % 2**64))
_define_on_words("round_ratio", "i8", "f8", MODERATE, lambda a, b: a / (b or 1))


class LdexpOp(ElementwiseOp):
    function = "ldexp"
    cost = MODERATE

    @classmethod
    def result_dtype(cls, x: DType, power: DType) -> DType:
        require(kind(x) == "f" and power == INDEX, "takes a float and an i64")
        return x

    @classmethod
    def evaluate(cls, x: NDArray[Any], power: NDArray[Any]) -> Any:
        return np.ldexp(x, power).astype(x.dtype)


class SelectOp(ElementwiseOp):
    function = "select"

    @classmethod
    def result_dtype(cls, condition: DType, chosen: DType, otherwise: DType) -> DType:
        require(condition == BOOL, "the condition must be bool")
        require(chosen == otherwise, "both choices must have one dtype")
        return chosen

    @classmethod
    def evaluate(cls, condition: NDArray[Any], chosen: NDArray[Any], otherwise: NDArray[Any]) -> Any:
        return np.where(condition, chosen, otherwise)


class CastOp(ElementwiseOp):
    """`astype`: converts each value."""

    function = "cast"
    dtype = Parameter[DType]()

    @classmethod
    def result_dtype(cls, source: DType, *, dtype: DType) -> DType:
        return dtype

    @classmethod
    def evaluate(cls, x: NDArray[Any], *, dtype: DType) -> Any:
        drops_imaginary = x.dtype.kind == "c" and dtype.kind not in "bc"
        return (x.real if drops_imaginary else x).astype(dtype)


class BitcastOp(ElementwiseOp):
    """`view`: reads each value's bits as another dtype of the same size."""

    function = "bitcast"
    dtype = Parameter[DType]()

    @classmethod
    def result_dtype(cls, source: DType, *, dtype: DType) -> DType:
        require(source.itemsize == dtype.itemsize, "both dtypes must have one size")
        require(kind(source) in "iuf" and kind(dtype) in "iuf", "takes integers and floats only")
        return dtype

    @classmethod
    def evaluate(cls, x: NDArray[Any], *, dtype: DType) -> Any:
        return x.view(dtype)
