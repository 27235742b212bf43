"""An array that stays on a device between calls."""

import math
from typing import Any, NoReturn

import numpy as np
from numpy.typing import DTypeLike, NDArray

from tenfold.runtime.devices import dlpack
from tenfold.runtime.devices.memory import Block, Extent, Outline, host_bytes
from tenfold.runtime.devices.registry import open_device

__all__ = ["DeviceArray", "sliced", "upload"]


class DeviceArray:
    """What `to_device` gives. Compiled functions compute with it, and `np.asarray` copies it to the host."""

    __slots__ = ("__weakref__", "_outline")

    # An operator or a ufunc would quietly copy the array and compute on the host.
    __array_ufunc__ = None
    __hash__ = None  # type: ignore[assignment]

    def __init__(self, outline: Outline) -> None:
        self._outline = outline

    @property
    def shape(self) -> tuple[int, ...]:
        return self._outline.shape

    @property
    def dtype(self) -> np.dtype[Any]:
        return self._outline.dtype

    @property
    def ndim(self) -> int:
        return len(self.shape)

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def device(self) -> str:
        return self._outline.device.name

    def __array__(self, dtype: DTypeLike | None = None, copy: bool | None = None) -> NDArray[Any]:
        if copy is False:
            raise ValueError(f"An array on {self.device} cannot become a NumPy array without a copy.")
        outline = self._outline
        extent = Extent.of(outline.shape, outline.dtype, outline.strides)
        with outline.device.current():
            array = extent.download(outline.device, outline.address - extent.origin)
        is_dense = array.flags.c_contiguous or array.flags.f_contiguous
        return np.array(array, dtype, copy=None if is_dense else True)

    def __dlpack_device__(self) -> tuple[int, int]:
        return self._outline.device.dlpack

    def __dlpack__(
        self,
        *,
        stream: int | None = None,
        max_version: tuple[int, int] | None = None,
        dl_device: tuple[int, int] | None = None,
        copy: bool | None = None,
    ) -> Any:
        if dl_device is not None and tuple(dl_device) != self.__dlpack_device__():
            if copy is False or tuple(dl_device) != (1, 0):
                raise BufferError(f"An array on {self.device} cannot be shared with the device {dl_device}.")
            return np.asarray(self).__dlpack__(max_version=max_version)
        array = upload(np.asarray(self), self.device) if copy else self
        return dlpack.lend(array._outline, stream, max_version)

    def __bool__(self) -> bool:
        return bool(np.asarray(self))

    def __eq__(self, other: object) -> NoReturn:
        raise TypeError(f"Compare an array on {self.device} in a compiled function, or after np.asarray.")

    def __reduce__(self) -> Any:
        return upload, (np.asarray(self), self.device)

    def __repr__(self) -> str:
        return f"DeviceArray(shape={self.shape}, dtype={self.dtype}, device={self.device!r})"


def sliced(array: DeviceArray, key: tuple[slice, ...]) -> DeviceArray:
    """The view that a slice for each axis selects."""
    whole = array._outline
    axes = [(range(size)[cut], step) for size, cut, step in zip(whole.shape, key, whole.strides, strict=True)]
    shape = tuple(len(places) for places, _ in axes)
    address = whole.address + (sum(places.start * step for places, step in axes) if all(shape) else 0)
    strides = tuple(places.step * step for places, step in axes)
    return DeviceArray(Outline.at(whole.owner, address, shape, whole.dtype, strides, whole.flags.writeable))


def upload(array: NDArray[Any], name: str) -> DeviceArray:
    """A dense, native copy, whose axes lie in the order of `array`'s."""
    is_dense = array.flags.c_contiguous or array.flags.f_contiguous
    dense = np.array(array, array.dtype.newbyteorder("="), copy=None if is_dense else True, order="K")
    device = open_device(name)
    with device.current():
        block = Block(device, dense.nbytes)
        if dense.size:
            device.upload(block.address, host_bytes(dense.ctypes.data, dense.nbytes))
    return DeviceArray(Outline.at(block, block.address, dense.shape, dense.dtype, dense.strides))
