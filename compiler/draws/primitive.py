"""One `ten.draw`, for parameters and a size as NumPy's methods take them."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from tenfold.dialects.dtypes import BOOL
from tenfold.dialects.ten import DrawOp, Value
from tenfold.dialects.ten.primitive import broadcast_shapes
from tenfold.dialects.ten.routines.sampling import PREFIX
from tenfold.dialects.types import Shape
from tenfold.frontend import views
from tenfold.frontend.capture.host_forms import draws_natively
from tenfold.frontend.capture.host_objects import HostObject
from tenfold.frontend.promotion import convert, result_type
from tenfold.frontend.registry import unsupported
from tenfold.frontend.trace import current_trace
from tenfold.frontend.tracer import PythonScalar, Tracer, asarray

_FAMILIES = {np.random.Generator: "generator", np.random.RandomState: "legacy"}


def family_of(generator: HostObject) -> str:
    if not draws_natively(type(generator.target)):
        raise unsupported("a draw with this build of NumPy")
    return _FAMILIES.get(type(generator.target), "python")


def parameter(x: Any, dtype: Any = np.float64) -> Value:
    if not np.can_cast(result_type(x if isinstance(x, Tracer) else asarray(x)), dtype):
        raise unsupported("a distribution with such a parameter")
    return convert(x, dtype)


def shape_for(size: Any, parameters: Sequence[Value]) -> Shape:
    """Of the result.

    It may ask about sizes from data, which the draw itself cannot, as it is not repeatable.
    """
    found: list[Shape] = []

    def settle() -> None:
        common = broadcast_shapes(*(x.shape for x in parameters))
        found[:] = [shape := common if size is None else views.as_shape(size)]
        if any(length < 0 for length in shape):
            raise ValueError("negative dimensions are not allowed")
        if broadcast_shapes(common, shape) != shape:
            raise ValueError(
                f"Output size {shape} is not compatible with broadcast dimensions of inputs {common}."
            )

    current_trace().library_call(settle, (), {})
    return found[0]


def draw(generator: HostObject, sampler: str, shape: Shape, *parameters: Value) -> Value:
    builder, count = current_trace().builder, math.prod(shape)
    vectors = [x.broadcast(shape).reshape((count,)) if x.ndim else x for x in parameters]
    operands = [generator.address.read(), builder.full((0, count), False, BOOL), *vectors]
    (drawn,) = builder.emit(DrawOp, operands, routine=f"{PREFIX}{family_of(generator)}.{sampler}")
    return drawn.reshape(shape)


def require(holds: Value, message: str, error: type[Exception] = ValueError) -> None:
    """Of every element. NumPy checks all the parameters before it draws."""
    current_trace().require(holds.reduce("bitwise_and") if holds.ndim else holds, error, message)


def result(value: Value, size: Any) -> Tracer:
    """Without a size, scalar parameters give a Python number."""
    if size is not None or value.ndim:
        return Tracer.fresh(value)
    return PythonScalar.holding(value.cast(np.float64) if value.dtype.kind == "f" else value)
