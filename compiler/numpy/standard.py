"""What the Python Array API standard asks of a namespace, beyond the rest of this package."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from tenfold.dialects import dtypes
from tenfold.frontend.foreign import ForeignArray, adapter
from tenfold.frontend.kinds import Immutable
from tenfold.frontend.registry import implements
from tenfold.frontend.trace import active_trace
from tenfold.frontend.tracer import Tracer
from tenfold.numpy import elementwise
from tenfold.numpy.conventions import provides
from tenfold.numpy.creation import asarray
from tenfold.numpy.sets import unique
from tenfold.numpy.typing import ArrayLike, DTypeLike, Writable
from tenfold.runtime.devices import dlpack
from tenfold.runtime.devices.registry import CPU, canonical, usable_devices

__all__ = [
    "clip", "finfo", "from_dlpack", "iinfo", "isdtype", "unique_all", "unique_counts", "unique_inverse",
    "unique_values",
]  # fmt: skip

isdtype = np.isdtype


def clip(
    a: ArrayLike,
    min: ArrayLike | None = None,
    max: ArrayLike | None = None,
    out: Writable | None = None,
    **keywords: Any,
) -> Any:
    """`np.clip`, whose bounds are also called `a_min` and `a_max`. Either may be left out."""
    if ("a_min" in keywords and min is not None) or ("a_max" in keywords and max is not None):
        raise ValueError("`min` and `max` cannot be passed together with `a_min` and `a_max`")
    return elementwise.clip(a, keywords.pop("a_min", min), keywords.pop("a_max", max), out, **keywords)


def _dtype_of(x: Any) -> Any:
    return x.dtype if isinstance(x, ForeignArray | Tracer | np.ndarray) else np.result_type(x)


@dataclass(frozen=True)
class FloatLimits(Immutable):
    """The attributes of `np.finfo`, with Python's floats for its scalars."""

    dtype: dtypes.DType

    def __getattr__(self, name: str) -> Any:
        found = getattr(dtypes.finfo(self.dtype), name) if name[0] != "_" else self.__getattribute__(name)
        return float(found) if isinstance(found, self.dtype.type) else found


def finfo(dtype: DTypeLike | None) -> FloatLimits:
    """`np.finfo`, also of an array."""
    return FloatLimits(dtypes.finfo(_dtype_of(dtype)).dtype)


def iinfo(dtype: DTypeLike | None) -> Any:
    """`np.iinfo`, also of an array."""
    return np.iinfo(_dtype_of(dtype))


@implements(np.from_dlpack)
def from_dlpack(x: Any, /, *, device: str | None = None, copy: bool | None = None) -> Any:
    """A Tensor over another library's array, on the device where that is unless `device` names another."""
    if active_trace() is None and not isinstance(x, ForeignArray):
        if not hasattr(x, "__dlpack__"):
            raise AttributeError(f"{type(x).__name__!r} object has no attribute '__dlpack__'")
        is_shared_as_it_is = isinstance(x, np.ndarray) or dlpack.is_on_gpu(x)
        x = adapter().borrow(x if is_shared_as_it_is else np.from_dlpack(x, copy=copy))
    return asarray(x, device=device, copy=copy)


def _unique(original: Any, **wanted: bool) -> Any:
    # `np.unique_values` gives a plain array, and calling it would import `numpy.ma`.
    named: Any = type(original(np.zeros(0))) if wanted else None

    def function(x: ArrayLike, /) -> Any:
        found = unique(x, equal_nan=False, **wanted)
        return named(*found) if wanted else found

    function.__name__ = function.__qualname__ = original.__name__
    return provides(original)(function)


unique_all = _unique(np.unique_all, return_index=True, return_inverse=True, return_counts=True)
unique_counts = _unique(np.unique_counts, return_counts=True)
unique_inverse = _unique(np.unique_inverse, return_inverse=True)
unique_values = _unique(np.unique_values)


class Info:
    """What `__array_namespace_info__()` gives. Every device has the dtypes of NumPy."""

    _numpys = np.__array_namespace_info__()

    def capabilities(self) -> dict[str, Any]:
        return dict(self._numpys.capabilities())

    def default_device(self) -> str:
        return CPU

    def devices(self) -> tuple[str, ...]:
        return usable_devices()

    def default_dtypes(self, *, device: str | None = None) -> dict[str, Any]:
        canonical(device or CPU)
        return dict(self._numpys.default_dtypes())

    def dtypes(self, *, device: str | None = None, kind: Any = None) -> dict[str, Any]:
        canonical(device or CPU)
        return dict(self._numpys.dtypes(kind=kind))
