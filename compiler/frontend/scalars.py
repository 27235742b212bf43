"""Run-time scalars, and the way back from a tracer to the object that it stands for."""

from collections.abc import Hashable
from typing import Any

import numpy as np

from tenfold.dialects.affine.sizes import Size
from tenfold.dialects.ten import Value
from tenfold.frontend.trace import current_trace
from tenfold.frontend.tracer import PythonScalar, Scalar, Tracer, WideScalar


def scalar_input(value: Value, example: Any, source: Hashable) -> Scalar:
    """A scalar that the program receives as `value`, and that is `example` on the call being traced.

    If the trace comes to rely on the example, it names `source` to `specialise` or `specialise_value`.
    """
    current_trace().evaluator.add_input(value.handle, np.asarray(example, value.dtype), source)
    return (Scalar if isinstance(example, np.generic) else PythonScalar).holding(value)


def is_known(x: Tracer) -> bool:
    """Whether `x` depends on no array data, so that it has a `concrete` value."""
    values = x._inputs() if isinstance(x, WideScalar) else [x.read()]
    return all(current_trace().sources(value) is not None for value in values)


def concrete(x: Any) -> Any:
    """`x` with each tracer in it replaced by its value: for a shape, an axis or any other setting."""
    if isinstance(x, Tracer):
        return x.concrete()
    if type(x) is Size:
        return int(x)
    if type(x) in (tuple, list):
        return type(x)(map(concrete, x))
    if type(x) is dict:
        return {key: concrete(item) for key, item in x.items()}
    if isinstance(x, slice):
        return slice(concrete(x.start), concrete(x.stop), concrete(x.step))
    return x
