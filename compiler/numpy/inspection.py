"""Questions about an operand's shape and type. NumPy answers them, about stand-ins without contents."""

import math
from collections.abc import Callable
from functools import wraps
from typing import Any

import numpy as np

from tenfold.dialects.affine.sizes import Size
from tenfold.frontend.foreign import ForeignArray
from tenfold.frontend.registry import implements
from tenfold.frontend.scalars import concrete
from tenfold.frontend.sizes import shown
from tenfold.frontend.tracer import Scalar, Tracer

__all__ = [
    "broadcast_shapes", "can_cast", "iscomplexobj", "isrealobj", "isscalar", "iterable",
    "ndim", "result_type", "shape", "size",
]  # fmt: skip


def _stand_in(x: Any) -> Any:
    if isinstance(x, Scalar):
        return x.python_type(0)
    if isinstance(x, Tracer | ForeignArray):
        return np.broadcast_to(np.zeros((), x.dtype), tuple(2 if type(n) is Size else n for n in x.shape))
    return type(x)(map(_stand_in, x)) if type(x) in (list, tuple) else x


def _asks(original: Callable[..., Any], operands: int | None = None) -> Callable[..., Any]:
    """`original`, for which only the types of the first `operands` arguments matter; by default, of all."""

    @implements(original)
    @wraps(original, assigned=("__name__", "__qualname__"), updated=())
    def function(*args: Any, **keywords: Any) -> Any:
        described = args[:operands]
        named = {name: concrete(x) if name == "axis" else _stand_in(x) for name, x in keywords.items()}
        return original(*_stand_in(described), *concrete(args[len(described) :]), **named)

    return function


broadcast_shapes = _asks(np.broadcast_shapes, operands=0)
can_cast = _asks(np.can_cast)
finfo = _asks(np.finfo)
iinfo = _asks(np.iinfo)
iscomplexobj = _asks(np.iscomplexobj)
isrealobj = _asks(np.isrealobj)
isscalar = _asks(np.isscalar)
iterable = _asks(np.iterable)
ndim = _asks(np.ndim)
result_type = _asks(np.result_type)


@implements(np.shape)
def shape(a: Any) -> Any:
    return shown(a.shape) if type(a) is Tracer else np.shape(_stand_in(_with_constant_sizes(a)))


@implements(np.size)
def size(a: Any, axis: Any = None) -> Any:
    if type(a) is not Tracer:
        return np.size(_stand_in(_with_constant_sizes(a)), concrete(axis))
    np.size(_stand_in(a), axis := concrete(axis))  # For its errors.
    return shown(a.size if axis is None else math.prod(a.shape[x] for x in np.ravel(axis)))


def _with_constant_sizes(x: Any) -> Any:
    for item in x if type(x) in (list, tuple) else ():
        concrete(item.shape) if isinstance(item, Tracer) else _with_constant_sizes(item)
    return x
