"""NumPy's functions, with Keras's arguments and dtypes. Most are rows of a table."""

import builtins
import functools
from collections.abc import Callable
from typing import Any

import numpy as np
from keras.src.backend.common import dtypes

import tenfold.numpy as tnp
from keras_tenfold.src.ops import adapting
from keras_tenfold.src.ops.adapting import Op, computing, floating, joining, moving, numeric, summed
from keras_tenfold.src.tensors import common_dtype, convert_to_tensor, type_of


def _table(adapt: Callable[..., Op], names: str, *args: Any, **keywords: Any) -> None:
    globals().update({name: adapt(getattr(tnp, name), *args, **keywords) for name in names.split()})


def _real_float(dtype: str) -> str:
    return floating(adapting.real(dtype))


# Elementwise

_table(computing, "conj conjugate negative sign")
_table(computing, "abs absolute imag real", gives=adapting.real)
_table(computing, "angle", rule=floating, gives=_real_float)
_table(computing, "square", rule=numeric)
_table(
    computing, "arccos arccosh arcsin arcsinh arctan arctanh cos cosh sin sinc sinh tan tanh", rule=floating
)
_table(computing, "cbrt ceil deg2rad exp exp2 expm1 fabs floor log log10 log1p log2", rule=floating)
_table(computing, "rad2deg reciprocal sqrt", rule=floating)
_table(computing, "isfinite isinf isnan isneginf isposinf isreal logical_not signbit", gives="bool")
_table(computing, "fmax fmin gcd lcm maximum minimum multiply subtract", 2)
_table(computing, "bitwise_and bitwise_or bitwise_xor", 2)
_table(computing, "bitwise_left_shift bitwise_right_shift left_shift right_shift", 2)
_table(computing, "floor_divide fmod mod power", 2, numeric)
_table(computing, "arctan2 copysign divide float_power heaviside hypot logaddexp logaddexp2", 2, floating)
_table(computing, "true_divide", 2, floating)
_table(computing, "equal greater greater_equal less less_equal not_equal", 2, gives="bool")
_table(computing, "logical_and logical_or logical_xor isin", 2, gives="bool")
_table(computing, "allclose isclose", 2, floating, "bool")
_table(moving, "bitwise_invert bitwise_not")
add = computing(tnp.add, 2)
trunc = computing(lambda x: tnp.trunc(x) if x.dtype.kind == "f" else x.copy())
round = computing(tnp.round)
nan_to_num = moving(tnp.nan_to_num)


def nextafter(x1: Any, x2: Any) -> Any:
    dtype = floating(common_dtype(x1, x2))
    return tnp.nextafter(convert_to_tensor(x1, dtype), convert_to_tensor(x2, dtype))


def ldexp(x1: Any, x2: Any) -> Any:
    return computing(tnp.ldexp, 1, floating)(x1, convert_to_tensor(x2))


def clip(x: Any, x_min: Any, x_max: Any) -> Any:
    bounds = [
        bound if isinstance(bound, int | float | None) else convert_to_tensor(bound)
        for bound in (x_min, x_max)
    ]
    return computing(tnp.clip, 1, numeric)(x, *bounds)


def _divide_no_nan(x1: Any, x2: Any) -> Any:
    # The inner choice keeps the gradient finite too.
    return tnp.where(x2 == 0, 0, x1 / tnp.where(x2 == 0, 1, x2))


divide_no_nan = computing(_divide_no_nan, 2, floating)


def where(condition: Any, x1: Any = None, x2: Any = None) -> Any:
    if x1 is None and x2 is None:
        return nonzero(condition)
    if x1 is None or x2 is None:
        raise ValueError("`where` takes both `x1` and `x2`, or neither.")
    return computing(functools.partial(tnp.where, convert_to_tensor(condition, "bool")), 2)(x1, x2)


def select(condlist: Any, choicelist: Any, default: Any = 0) -> Any:
    for condition, choice in reversed(list(zip(condlist, choicelist, strict=True))):
        default = where(condition, convert_to_tensor(choice, common_dtype(*choicelist, default)), default)
    return default


# Reductions and statistics

_table(computing, "nanmax nanmin ptp")
_table(computing, "all any", gives="bool")
_table(computing, "argmax argmin argpartition argsort count_nonzero nanargmax nanargmin", gives="int32")
_table(computing, "nanprod nansum sum trace", rule=summed)
_table(computing, "corrcoef cov mean median nanmean nanmedian", rule=floating)
_table(computing, "nanstd nanvar std var", rule=floating, gives=_real_float)
_table(computing, "diff sort")
_table(computing, "correlate", 2, floating)
_table(computing, "digitize searchsorted", 2, gives="int32")
nonzero = computing(tnp.nonzero, gives="int32")


def _extreme(function: Op) -> Op:
    def op(x: Any, axis: Any = None, keepdims: bool = False, initial: Any = None) -> Any:
        start = {} if initial is None else {"initial": initial}
        return computing(function)(x, axis=axis, keepdims=keepdims, **start)

    return op


def _accumulating(function: Op, rule: adapting.Rule) -> Op:
    def op(x: Any, dtype: Any = None, **options: Any) -> Any:
        return computing(function, 1, rule if dtype is None else lambda _: dtypes.standardize_dtype(dtype))(
            x, **options
        )

    return op


def _ranking(function: Op) -> Op:
    return lambda x, q, **options: computing(function, 1, floating)(x, _as_given(q), **options)


def _as_given(x: Any) -> Any:
    """A tensor, unless `x` is a Python number or None."""
    return x if isinstance(x, int | float | None) else convert_to_tensor(x)


_table(_extreme, "max min")
_table(_accumulating, "prod", summed)
_table(_accumulating, "cumprod cumsum nancumprod nancumsum", numeric)
_table(_ranking, "nanpercentile nanquantile percentile quantile")


def average(x: Any, axis: Any = None, weights: Any = None) -> Any:
    if weights is None:
        return computing(tnp.mean, 1, floating)(x, axis)
    return computing(lambda x, weights, axis: tnp.average(x, axis, weights), 2, floating)(x, weights, axis)


def trapezoid(y: Any, x: Any = None, dx: Any = 1.0, axis: int = -1) -> Any:
    return computing(tnp.trapezoid, 1, floating)(y, _as_given(x), _as_given(dx), axis)


def bincount(x: Any, weights: Any = None, minlength: int = 0, sparse: bool = False) -> Any:
    x = convert_to_tensor(x, sparse=sparse)
    dtype = "int32" if weights is None else common_dtype(x, weights)
    if weights is not None:
        (weights,) = adapting.operands([weights], dtype)
    if x.ndim != 2:
        return convert_to_tensor(tnp.bincount(x, weights, minlength=minlength), dtype)
    length = tnp.bincount(x.ravel(), minlength=minlength).size
    places = (x + length * tnp.arange(len(x))[:, None]).ravel()
    counts = tnp.bincount(places, None if weights is None else weights.ravel(), minlength=length * len(x))
    return convert_to_tensor(counts.reshape(len(x), length), dtype)


def histogram(x: Any, bins: Any = 10, range: Any = None) -> Any:
    dtype = floating(common_dtype(x))
    counts, edges = tnp.histogram(convert_to_tensor(x, adapting.widened(dtype)), _as_given(bins), range)
    return convert_to_tensor(counts, dtypes.standardize_dtype(None)), convert_to_tensor(edges, dtype)


def unique(
    x: Any,
    sorted: bool = True,
    return_index: bool = False,
    return_inverse: bool = False,
    return_counts: bool = False,
    axis: int | None = None,
    size: int | None = None,
    fill_value: Any = None,
) -> Any:
    def fitted(found: Any, fill: Any, along: int = 0) -> Any:
        if size is None:
            return found
        rows = tnp.moveaxis(found, along, 0)
        result = tnp.full((size, *rows.shape[1:]), fill, rows.dtype)
        kept = rows[:size]
        result[: kept.shape[0]] = kept
        return tnp.moveaxis(result, 0, along)

    wanted = return_index, return_inverse, return_counts
    found = tnp.unique(convert_to_tensor(x), *wanted, axis=axis, equal_nan=False)
    values, *extras = found if builtins.any(wanted) else [found]
    fills = [fill for fill, is_wanted in zip((1, None, 0), wanted, strict=True) if is_wanted]
    extras = [
        extra if fill is None else fitted(extra, fill) for extra, fill in zip(extras, fills, strict=True)
    ]
    values = fitted(values, 0 if fill_value is None else fill_value, axis or 0)
    return (values, *(extra.astype("int32") for extra in extras)) if extras else values


# Products


def _accumulator(dtype: str) -> str:
    return "int32" if dtype == "int8" else dtype


_table(computing, "cross dot inner kron outer tensordot vdot", 2)
matmul = computing(tnp.matmul, 2, _accumulator)


def einsum(subscripts: str, *operands: Any, **kwargs: Any) -> Any:
    contract = functools.partial(tnp.einsum, subscripts, optimize=True)
    return computing(contract, len(operands), _accumulator)(*operands, **kwargs)


def slogdet(x: Any) -> Any:
    sign, logarithm = computing(tnp.linalg.slogdet, 1, floating)(x)
    return sign, tnp.real(logarithm)


# Shapes and indexing

_table(moving, "broadcast_to copy diag diagflat diagonal expand_dims flip fliplr flipud moveaxis ravel")
_table(moving, "reshape roll rot90 squeeze swapaxes tile transpose tril triu")
_table(moving, "dsplit hsplit split vsplit array_split")
_table(joining, "column_stack concatenate dstack hstack stack vstack")
vander = computing(tnp.vander)


def append(x1: Any, x2: Any, axis: int | None = None) -> Any:
    return computing(tnp.append, 2)(x1, x2, axis)


def meshgrid(*x: Any, indexing: str = "xy") -> list[Any]:
    return list(tnp.meshgrid(*map(convert_to_tensor, x), indexing=indexing))


def ndim(x: Any) -> int:
    return convert_to_tensor(x).ndim


def size(x: Any) -> int:
    return convert_to_tensor(x).size


def pad(x: Any, pad_width: Any, mode: str = "constant", constant_values: Any = None) -> Any:
    values = {} if constant_values is None else {"constant_values": _as_given(constant_values)}
    return tnp.pad(convert_to_tensor(x), np.asarray(pad_width).tolist(), mode, **values)


def repeat(x: Any, repeats: Any, axis: int | None = None) -> Any:
    return tnp.repeat(convert_to_tensor(x), _as_given(repeats), axis)


def take(x: Any, indices: Any, axis: int | None = None) -> Any:
    return tnp.take(convert_to_tensor(x), convert_to_tensor(indices), axis)


def take_along_axis(x: Any, indices: Any, axis: int | None = None) -> Any:
    return tnp.take_along_axis(convert_to_tensor(x), convert_to_tensor(indices), axis)


def unravel_index(indices: Any, shape: Any) -> Any:
    return computing(tnp.unravel_index)(indices, shape)


def view(x: Any, dtype: Any = None) -> Any:
    x = convert_to_tensor(x)
    return x.copy().view(x.dtype if dtype is None else dtypes.standardize_dtype(dtype))


# Creation


def array(x: Any, dtype: Any = None) -> Any:
    return convert_to_tensor(x, dtype).copy()


def _creating(function: Op) -> Op:
    def op(*args: Any, dtype: Any = None, **keywords: Any) -> Any:
        return function(*map(adapting.option, args), dtype=dtypes.standardize_dtype(dtype), **keywords)

    return op


def full(shape: Any, fill_value: Any, dtype: Any = None) -> Any:
    value = convert_to_tensor(fill_value, dtypes.standardize_dtype(dtype))
    return tnp.broadcast_to(value, adapting.option(shape)).copy()


def full_like(x: Any, fill_value: Any, dtype: Any = None) -> Any:
    x = convert_to_tensor(x)
    return full(x.shape, fill_value, dtype or x.dtype)


def zeros(shape: Any, dtype: Any = None) -> Any:
    return tnp.zeros(adapting.option(shape), dtypes.standardize_dtype(dtype))


def ones(shape: Any, dtype: Any = None) -> Any:
    return tnp.ones(adapting.option(shape), dtypes.standardize_dtype(dtype))


def zeros_like(x: Any, dtype: Any = None) -> Any:
    return full_like(x, 0, dtype)


def ones_like(x: Any, dtype: Any = None) -> Any:
    return full_like(x, 1, dtype)


empty, empty_like = zeros, zeros_like
_table(_creating, "eye identity tri")


def arange(start: Any, stop: Any = None, step: Any = None, dtype: Any = None) -> Any:
    dtype = dtype or dtypes.result_type(*(type_of(x) for x in (start, stop, step) if x is not None))
    bounds = (0, start) if stop is None else (start, stop)
    numbers = (np.asarray(_as_given(x)).item() for x in (*bounds, 1 if step is None else step))
    return convert_to_tensor(tnp.arange(*numbers), dtype)


def _spacing(function: Op) -> Op:
    def op(start: Any, stop: Any, dtype: Any = None, **options: Any) -> Any:
        default = dtypes.result_type(type_of(start), type_of(stop), float)
        result = function(*(convert_to_tensor(x, "float64") for x in (start, stop)), **options)
        if options.get("retstep"):
            return convert_to_tensor(result[0], dtype or default), convert_to_tensor(result[1], default)
        if function is tnp.linspace and dtype is not None and dtypes.is_int_dtype(dtype):
            result = tnp.floor(result)
        return convert_to_tensor(result, dtype or default)

    return op


def _window(name: str) -> Op:
    return lambda x, *args: convert_to_tensor(
        getattr(np, name)(int(x), *args), dtypes.standardize_dtype(None)
    )


_table(_spacing, "geomspace linspace logspace")
globals().update({name: _window(name) for name in ("bartlett", "blackman", "hamming", "hanning", "kaiser")})
globals().update(adapting.unsupported("keras.ops", "i0 vectorize"))
