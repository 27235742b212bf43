"""Questions about an operand's shape and type. NumPy answers them, about stand-ins without contents."""

from collections.abc import Callable
from functools import wraps
from typing import Any

import numpy as np

from tenfold.frontend.foreign import ForeignArray
from tenfold.frontend.registry import implements
from tenfold.frontend.scalars import concrete
from tenfold.frontend.tracer import Scalar, Tracer

__all__ = [
    "broadcast_shapes", "can_cast", "iscomplexobj", "isrealobj", "isscalar", "iterable",
    "ndim", "result_type", "shape", "size",
]  # fmt: skip


def _stand_in(x: Any) -> Any:
    if isinstance(x, Scalar):
        return x.python_type(0)
    if isinstance(x, Tracer | ForeignArray):
        return np.broadcast_to(np.zeros((), x.dtype), x.shape)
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
shape = _asks(np.shape)
size = _asks(np.size, operands=1)
