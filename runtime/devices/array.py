"""Copies whole arrays to, from and within a device."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from tenfold.runtime.devices.memory import Block, Extent, Outline, host_bytes
from tenfold.runtime.devices.registry import CPU, open_device

__all__ = ["device_of", "download", "duplicate", "sliced", "upload"]


def device_of(array: NDArray[Any]) -> str:
    return array.device.name if isinstance(array, Outline) else CPU


def sliced(whole: Outline, key: tuple[slice, ...]) -> Outline:
    """The view that a slice for each axis selects."""
    axes = [(range(size)[cut], step) for size, cut, step in zip(whole.shape, key, whole.strides, strict=True)]
    shape = tuple(len(places) for places, _ in axes)
    address = whole.address + (sum(places.start * step for places, step in axes) if all(shape) else 0)
    strides = tuple(places.step * step for places, step in axes)
    return Outline.at(whole.owner, address, shape, whole.dtype, strides, whole.flags.writeable)


def upload(array: NDArray[Any], name: str) -> Outline:
    """A dense, native copy, whose axes lie in the order of `array`'s."""
    dense = np.array(array, array.dtype.newbyteorder("="), copy=None if array.flags.forc else True, order="K")
    device = open_device(name)
    with device.current():
        block = Block(device, dense.nbytes)
        if dense.size:
            device.upload(block.address, host_bytes(dense.ctypes.data, dense.nbytes))
    return Outline.at(block, block.address, dense.shape, dense.dtype, dense.strides)


def download(outline: Outline) -> NDArray[Any]:
    extent = Extent.of(outline.shape, outline.dtype, outline.strides)
    with outline.device.current():
        array = extent.download(outline.device, outline.address - extent.origin)
    return array if array.flags.forc else array.copy("K")


def duplicate(outline: Outline) -> Outline:
    """A copy on the same device, with the same strides."""
    extent = Extent.of(outline.shape, outline.dtype, outline.strides)
    with outline.device.current():
        block = Block(outline.device, extent.size)
        if extent.size:
            outline.device.copy(block.address, outline.address - extent.origin, extent.size)
    return Outline.at(block, block.address + extent.origin, outline.shape, outline.dtype, outline.strides)
