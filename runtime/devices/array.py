"""Copies whole arrays to, from and within a device."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from tenfold.runtime.devices.memory import Block, DeviceView, Extent, host_bytes
from tenfold.runtime.devices.registry import CPU, open_device

__all__ = ["device_of", "download", "duplicate", "sliced", "upload"]


def device_of(array: NDArray[Any]) -> str:
    return array.device.name if isinstance(array, DeviceView) else CPU


def sliced(whole: DeviceView, key: tuple[slice, ...]) -> DeviceView:
    """The view that a slice for each axis selects."""
    axes = [(range(size)[cut], step) for size, cut, step in zip(whole.shape, key, whole.strides, strict=True)]
    shape = tuple(len(places) for places, _ in axes)
    address = whole.address + (sum(places.start * step for places, step in axes) if all(shape) else 0)
    strides = tuple(places.step * step for places, step in axes)
    return DeviceView.at(whole.owner, address, shape, whole.dtype, strides, whole.flags.writeable)


def upload(array: NDArray[Any], name: str) -> DeviceView:
    """A dense, native copy, whose axes lie in the order of `array`'s."""
    dense = np.array(array, array.dtype.newbyteorder("="), copy=None if array.flags.forc else True, order="K")
    device = open_device(name)
    with device.current():
        block = Block(device, dense.nbytes)
        if dense.size:
            device.upload(block.address, host_bytes(dense.ctypes.data, dense.nbytes))
    return DeviceView.at(block, block.address, dense.shape, dense.dtype, dense.strides)


def download(view: DeviceView) -> NDArray[Any]:
    extent = Extent.of(view.shape, view.dtype, view.strides)
    with view.device.current():
        array = extent.download(view.device, view.address - extent.origin)
    return array if array.flags.forc else array.copy("K")


def duplicate(view: DeviceView) -> DeviceView:
    """A copy on the same device, with the same strides."""
    extent = Extent.of(view.shape, view.dtype, view.strides)
    with view.device.current():
        block = Block(view.device, extent.size)
        if extent.size:
            view.device.copy(block.address, view.address - extent.origin, extent.size)
    return DeviceView.at(block, block.address + extent.origin, view.shape, view.dtype, view.strides)
