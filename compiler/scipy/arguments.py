"""SciPy's conventions for the arguments of its linear algebra."""

import contextlib
import inspect
import warnings
from collections.abc import Callable
from functools import wraps
from typing import Any

import numpy as np
import scipy.linalg

from tenfold.dialects.dtypes import DType
from tenfold.exclusion import exclusively
from tenfold.frontend import layout
from tenfold.frontend.registry import Function, implements, unsupported
from tenfold.frontend.scalars import concrete
from tenfold.frontend.tracer import Scalar, Tracer, asarray
from tenfold.numpy.conventions import is_known, on_constants, require_all

_PERMISSIONS = ("overwrite_a", "overwrite_b", "lwork", "check_finite")
_NUMBERS = ("cond", "atol", "rtol", "subset_by_index", "lwork")
"""Options that have no say in a layout, and whose values may not suit a smaller matrix."""
_ARRAYS = (Tracer, np.ndarray)


def stands_in(*arrays: str) -> Callable[[Function], Function]:
    """Give a function the signature and the defaults of SciPy's of the same name.

    The arguments named in `arrays` arrive checked and in LAPACK's dtype. An option that the function does not
    name must be left at its default, unless it only permits something.
    """

    def register(function: Function) -> Function:
        original = getattr(scipy.linalg, function.__name__)
        theirs, ours = inspect.signature(original), inspect.signature(function).parameters

        @wraps(original)
        def stand_in(*args: Any, **keywords: Any) -> Any:
            given = theirs.bind(*args, **keywords)
            for name, value in given.arguments.items():
                if name not in (*ours, *_PERMISSIONS) and not _is_default(
                    value, theirs.parameters[name].default
                ):
                    refusal = unsupported(f"scipy.linalg.{function.__name__} with the argument {name!r}")
                    return on_constants(original, refusal, *args, **keywords)
            given.apply_defaults()
            values = given.arguments
            present = {name: asarray(values[name]) for name in arrays if values[name] is not None}
            example = _example(original, values)
            for name, x in present.items():
                values[name] = finite(x, values.get("check_finite")).astype(lapack_dtype(*present.values()))
            return _modelled_on(example, function(**{name: values[name] for name in ours if name in values}))

        return implements(original)(stand_in)

    return register


def _example(original: Function, arguments: dict[str, Any]) -> Any:
    """What SciPy gives for small regular matrices that are laid out like the given ones, or else None.

    Whether a result is in C or Fortran order, and in a list or a tuple, varies with the function, the
    operands and the release.
    """
    given = [y for x in arguments.values() for y in (x if isinstance(x, tuple | list) else [x])]
    sizes = sorted({0, 1, *(n for x in given if isinstance(x, _ARRAYS) for n in x.shape)})

    def miniature(x: Any) -> Any:
        if isinstance(x, tuple | list):
            return type(x)(map(miniature, x))
        if not isinstance(x, _ARRAYS):
            return x
        if isinstance(x, Scalar):
            return concrete(x) if is_known(x) else x.python_type(1)
        shape = tuple(map(sizes.index, x.shape))
        axes = layout.axis_order(x.ndim, "K", [x])
        small = np.ones([shape[axis] for axis in axes], x.dtype).transpose(np.argsort(axes).tolist())
        if x.ndim > 1 and x.dtype != bool:
            small += np.eye(*shape[-2:], dtype=x.dtype)
        return small

    with (
        exclusively(),
        warnings.catch_warnings(action="ignore"),
        contextlib.suppress(ValueError, TypeError, NotImplementedError),
    ):
        return original(**{name: miniature(x) for name, x in arguments.items() if name not in _NUMBERS})
    return None


def _modelled_on(example: Any, result: Any) -> Any:
    """`result` in the container and the memory order of `example`."""
    if isinstance(example, tuple | list) and isinstance(result, tuple | list) and len(example) == len(result):
        return type(example)(map(_modelled_on, example, result))
    if isinstance(example, np.ndarray) and isinstance(result, tuple):
        (result,) = result
    if type(result) is Tracer and isinstance(example, np.ndarray) and example.ndim == result.ndim > 1:
        return Tracer.fresh(result.read(), [example], "K")
    return result


def _is_default(value: Any, default: Any) -> bool:
    return value is None if default is None else bool(value == default)


def finite(x: Any, is_checked: Any) -> Tracer:
    if is_checked:
        require_all(np.isfinite(x), ValueError, "array must not contain infs or NaNs")
    return x


def lapack_dtype(*arrays: Tracer) -> DType:
    return scipy.linalg.find_best_blas_type([np.empty(0, x.dtype) for x in arrays])[1]


def result_dtype(function: Function, *arrays: Tracer) -> DType:
    """For the functions whose rules have changed between SciPy's versions."""
    with exclusively(), warnings.catch_warnings(action="ignore"):
        return function(*(np.eye(2, dtype=x.dtype) for x in arrays)).dtype


def square(a: Any) -> Any:
    if a.ndim < 2 or a.shape[-1] != a.shape[-2]:
        raise ValueError(f"expected a square matrix, but the shape is {a.shape}")
    return a
