"""What the Python Array API standard asks of a namespace, beyond the rest of this package."""

from typing import Any

import numpy as np

from tenfold.frontend.registry import implements
from tenfold.frontend.trace import active_trace
from tenfold.numpy.conventions import provides
from tenfold.numpy.creation import asarray
from tenfold.numpy.masks import unique
from tenfold.runtime.devices import dlpack
from tenfold.runtime.devices.registry import CPU, canonical, usable_devices
from tenfold.tensor import Tensor

__all__ = ["from_dlpack", "isdtype", "unique_all", "unique_counts", "unique_inverse", "unique_values"]

isdtype = np.isdtype


@implements(np.from_dlpack)
def from_dlpack(x: Any, /, *, device: Any = None, copy: Any = None) -> Any:
    """A Tensor over another library's array, on the device where that is unless `device` names another."""
    if active_trace() is None and not isinstance(x, Tensor):
        if not hasattr(x, "__dlpack__"):
            raise AttributeError(f"{type(x).__name__!r} object has no attribute '__dlpack__'")
        is_shared_as_it_is = isinstance(x, np.ndarray) or dlpack.is_on_gpu(x)
        x = Tensor(x if is_shared_as_it_is else np.from_dlpack(x, copy=copy), requires_grad=False)
    return asarray(x, device=device, copy=copy)


def _unique(original: Any, **wanted: bool) -> Any:
    named = type(original(np.zeros(0)))

    def function(x: Any, /) -> Any:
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
