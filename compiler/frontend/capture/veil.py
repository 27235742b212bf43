"""The attributes by which a tracer differs from an array or a number, which the user's code must not see."""

from functools import cache
from typing import Any

import numpy as np

from tenfold.frontend.choices.choice import Choice
from tenfold.frontend.foreign import adapter
from tenfold.frontend.integers.tracer import Integer
from tenfold.frontend.registry import unsupported
from tenfold.frontend.tracer import Tracer

_OF_MEMORY = frozenset(
    ("__array_interface__", "__array_struct__", "__dlpack__", "__reduce__", "__reduce_ex__", "__sizeof__")
)
"""The real object's answers would be about its own memory."""


@cache
def veiled_names() -> frozenset[str]:
    own = {name for cls in (Choice, Integer) for name in dir(cls) if not name.startswith("_")}
    # A library function that is written on `ten.Value` starts from this, wherever it is defined.
    own.remove("read")
    real = (np.ndarray, np.float64, int, complex, adapter().array_class)
    return _OF_MEMORY.union(own.difference(*map(dir, real)), ["__module__"])


def require_visible(value: Any, name: str) -> None:
    """For one of `veiled_names`."""
    if isinstance(value, Tracer):
        if name in _OF_MEMORY:
            raise unsupported(f"`{name}` of an array or a number")
        raise AttributeError(f"an array or a number has no attribute {name!r}")
