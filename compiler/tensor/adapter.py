"""The Tensor as a foreign array: this module is the `Adapter` of `frontend/foreign.py`."""

from typing import Any

from tenfold.runtime.devices import array as device_arrays
from tenfold.runtime.devices.memory import DeviceView
from tenfold.tensor.array import Tensor, wrap
from tenfold.tensor.calls import apply_and_place
from tenfold.tensor.compiled import Boundary, view

__all__ = ["apply", "array_class", "borrow", "hooks", "sliced", "view", "wrap"]

array_class, apply, hooks = Tensor, apply_and_place, Boundary


def borrow(array: Any) -> Tensor:
    return Tensor(array, requires_grad=False)


def sliced(tensor: Tensor, key: tuple[slice, ...]) -> Tensor | None:
    """On a device, slicing it as any Tensor would compile anew for each size."""
    if not isinstance(tensor._array, DeviceView) or tensor.requires_grad:
        return None
    tensor._share()
    return wrap(device_arrays.sliced(tensor._array, key), is_shared=True)
