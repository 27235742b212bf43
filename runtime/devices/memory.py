"""Blocks of a device's memory, and where the elements of an array lie in them."""

import ctypes
from typing import Any, NamedTuple, NoReturn, Self

import numpy as np
from numpy.typing import NDArray

from tenfold.runtime.devices.device import Bytes, Device
from tenfold.runtime.program import ArrayLayout

_ADDRESS_SPACE: Any = (ctypes.c_char * 2**62).from_address(1)
"""As a buffer, it lets an ndarray point anywhere. NumPy would take a null buffer for none."""


class Extent(NamedTuple):
    """An array's geometry in bytes. It spans `size` of them, and its first element is `origin` bytes in."""

    shape: tuple[int, ...]
    dtype: np.dtype[Any]
    strides: tuple[int, ...]
    origin: int
    size: int

    @classmethod
    def of(cls, shape: tuple[int, ...], dtype: np.dtype[Any], strides: tuple[int, ...]) -> Self:
        if 0 in shape:
            return cls(shape, dtype, strides, 0, 0)
        reaches = [(count - 1) * stride for count, stride in zip(shape, strides, strict=True)]
        below = -sum(reach for reach in reaches if reach < 0)
        return cls(shape, dtype, strides, below, dtype.itemsize + sum(map(abs, reaches)))

    @classmethod
    def of_layout(cls, layout: ArrayLayout) -> Self:
        return cls.of(layout.shape, layout.dtype, tuple(x * layout.dtype.itemsize for x in layout.strides))

    def over(self, memory: Bytes) -> NDArray[Any]:
        if not self.size:
            return np.empty(self.shape, self.dtype)
        return np.ndarray(self.shape, self.dtype, memory, self.origin, self.strides)

    def download(self, device: Device, lowest: int) -> NDArray[Any]:
        """A new array with this geometry."""
        memory = np.empty(self.size, np.uint8)
        if self.size:
            device.download(memory, lowest)
        return self.over(memory)


def host_bytes(address: int, size: int) -> Bytes:
    """The caller keeps this memory alive."""
    return np.ndarray(size, np.uint8, _ADDRESS_SPACE, address - 1)


class Block:
    """Memory that goes back to its device with the last reference. Make it while the device is current."""

    __slots__ = ("address", "device", "is_shared")

    def __init__(self, device: Device, size: int) -> None:
        self.device = device
        self.is_shared = False
        """Another library can reach it, on a stream that we may not know."""
        self.address = device.allocate(max(size, 1))

    def __del__(self) -> None:
        if hasattr(self, "address"):
            self.device.free(self.address)


class Borrowed:
    """Another library's memory, which lasts as long as `keeper`."""

    __slots__ = ("device", "keeper")
    is_shared = True

    def __init__(self, device: Device, keeper: object) -> None:
        self.device, self.keeper = device, keeper


class DeviceView(np.ndarray[Any, Any]):
    """An ndarray in form only: its data pointer is a device's address, which the host must never follow.

    It lets the tracer, the native guards and NumPy's overlap test treat an array on a device as any other.
    """

    __slots__ = ("address", "device", "owner")
    address: int
    device: Device  # type: ignore[assignment]
    owner: Block | Borrowed

    @classmethod
    def at(
        cls,
        owner: Block | Borrowed,
        address: int,
        shape: tuple[int, ...],
        dtype: np.dtype[Any],
        strides: tuple[int, ...] | None,
        writeable: bool = True,
    ) -> Self:
        view = np.ndarray.__new__(cls, shape, dtype, _ADDRESS_SPACE, address - 1, strides)
        view.address, view.device, view.owner = address, owner.device, owner
        if not writeable:
            view.flags.writeable = False
        return view

    def __repr__(self) -> str:
        return f"<{self.dtype}{list(self.shape)} at {self.address:#x} on {self.device.name}>"

    def _refuse(self, *_: Any, **__: Any) -> NoReturn:
        raise TypeError("The host cannot read a device's memory.")

    __str__ = __repr__
    __array_ufunc__ = None  # type: ignore[assignment]
    __getitem__ = __iter__ = __bool__ = __reduce_ex__ = __copy__ = __deepcopy__ = _refuse
