"""SciPy's conventions for the arguments of its linear algebra."""

import inspect
import warnings
from collections.abc import Callable
from functools import wraps
from typing import Any

import numpy as np
import scipy.linalg

from tenfold.dialects.dtypes import DType
from tenfold.frontend.registry import Function, implements, unsupported
from tenfold.frontend.tracer import Tracer, asarray
from tenfold.numpy.conventions import on_constants, require_all

_PERMISSIONS = ("overwrite_a", "overwrite_b", "lwork", "check_finite")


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
            for name, x in present.items():
                values[name] = finite(x, values.get("check_finite")).astype(lapack_dtype(*present.values()))
            return function(**{name: values[name] for name in ours if name in values})

        return implements(original)(stand_in)

    return register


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
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        return function(*(np.eye(2, dtype=x.dtype) for x in arrays)).dtype


def square(a: Any) -> Any:
    if a.ndim < 2 or a.shape[-1] != a.shape[-2]:
        raise ValueError(f"expected a square matrix, but the shape is {a.shape}")
    return a
