"""Shares arrays on a device with other libraries, without a copy."""

import ctypes
from ctypes import POINTER, c_char_p, c_int32, c_int64, c_uint8, c_uint16, c_uint32, c_uint64, c_void_p
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tenfold.runtime.devices.memory import Block, Borrowed, DeviceView
from tenfold.runtime.devices.registry import open_device

LEGACY_DEFAULT_STREAM = 1
"""How DLPack numbers the stream on which Tenfold works."""

HOST = 1, 0
CUDA, _CUDA_MANAGED = 2, 13
_CUDA_TYPES = CUDA, _CUDA_MANAGED
_VERSION = 1, 0
_READ_ONLY, _IS_COPIED = 1, 2
_BFLOAT_CODE = 4
_DTYPES: dict[tuple[int, int], np.dtype[Any]] = {
    (code, 8 * size): np.dtype(f"{kind}{size}")
    for code, kind, sizes in [
        (0, "i", (1, 2, 4, 8)),
        (1, "u", (1, 2, 4, 8)),
        (2, "f", (2, 4, 8)),
        (5, "c", (8, 16)),
        (6, "b", (1,)),
    ]
    for size in sizes
}


class _Tensor(ctypes.Structure):
    _fields_ = (
        ("data", c_void_p),
        ("device_type", c_int32),
        ("device_id", c_int32),
        ("ndim", c_int32),
        ("code", c_uint8),
        ("bits", c_uint8),
        ("lanes", c_uint16),
        ("shape", POINTER(c_int64)),
        ("strides", POINTER(c_int64)),
        ("byte_offset", c_uint64),
    )


class _Versioned(ctypes.Structure):
    _fields_ = (
        ("major", c_uint32),
        ("minor", c_uint32),
        ("context", c_void_p),
        ("deleter", c_void_p),
        ("flags", c_uint64),
        ("tensor", _Tensor),
    )


_capsule_name = ctypes.PYFUNCTYPE(c_char_p, ctypes.py_object)(("PyCapsule_GetName", ctypes.pythonapi))
_capsule_pointer = ctypes.PYFUNCTYPE(c_void_p, ctypes.py_object, c_char_p)(
    ("PyCapsule_GetPointer", ctypes.pythonapi)
)


def _contents(capsule: object) -> tuple[_Tensor, bool]:
    """The tensor in a capsule, and whether it may be written."""
    name = _capsule_name(capsule)
    if name == b"dltensor":
        return _Tensor.from_address(_capsule_pointer(capsule, name)), True
    if name == b"dltensor_versioned":
        managed = _Versioned.from_address(_capsule_pointer(capsule, name))
        if managed.major == _VERSION[0]:
            return managed.tensor, not managed.flags & _READ_ONLY
    raise BufferError("Tenfold needs an unused capsule of DLPack 0 or 1.")


def _mark_as_copy(capsule: object) -> None:
    """The consumer is then the memory's only user. DLPack 0 has no flags."""
    if (name := _capsule_name(capsule)) == b"dltensor_versioned":
        _Versioned.from_address(_capsule_pointer(capsule, name)).flags |= _IS_COPIED


def is_on_gpu(value: Any) -> bool:
    """Whether `value` is some library's array in a CUDA device's memory."""
    return hasattr(type(value), "__dlpack_device__") and value.__dlpack_device__()[0] in _CUDA_TYPES


def borrow(producer: Any) -> DeviceView | None:
    """The producer's memory, once what it has queued is done. None unless that is on a GPU."""
    kind, number = producer.__dlpack_device__()
    if kind not in _CUDA_TYPES:
        return None
    device = open_device(f"cuda:{number}")
    with device.current():
        try:
            capsule = producer.__dlpack__(stream=LEGACY_DEFAULT_STREAM, max_version=_VERSION)
        except TypeError:
            capsule = producer.__dlpack__(stream=LEGACY_DEFAULT_STREAM)
        tensor, writeable = _contents(capsule)
        dtype = _DTYPES.get((tensor.code, tensor.bits))
        if (tensor.code, tensor.bits) == (_BFLOAT_CODE, 16):
            import ml_dtypes  # It is slow to import.

            dtype = np.dtype(ml_dtypes.bfloat16)
        if dtype is None or tensor.lanes != 1:
            element = f"type {tensor.code} of {tensor.lanes} x {tensor.bits} bits"
            raise BufferError(f"Tenfold cannot compile for DLPack's {element}.")
        shape = tuple(tensor.shape[axis] for axis in range(tensor.ndim))
        if 0 in shape:
            block = Block(device, 0)
            return DeviceView.at(block, block.address, shape, dtype, None, writeable)
    axes = range(tensor.ndim)
    strides = tuple(tensor.strides[axis] * dtype.itemsize for axis in axes) if tensor.strides else None
    # Left unconsumed, the capsule releases the producer's memory when its last reference goes.
    owner = Borrowed(device, capsule)
    return DeviceView.at(owner, tensor.data + tensor.byte_offset, shape, dtype, strides, writeable)


def lend(
    array: NDArray[Any], stream: int | None, max_version: tuple[int, int] | None, *, is_copy: bool = False
) -> Any:
    """A capsule for a consumer that works on `stream`. `is_copy` says that `array` was made for it alone.

    NumPy makes it, and only its labels change here: a deleter must be native code, since it may run on any
    thread, while an exception is in flight, or after the interpreter has ended.
    """
    is_bfloat = array.dtype.name == "bfloat16"
    dtype = np.dtype(np.uint16) if is_bfloat else array.dtype
    if isinstance(array, DeviceView):
        plain = DeviceView.at(
            array.owner, array.address, array.shape, dtype, array.strides, array.flags.writeable
        )
        capsule = plain.__dlpack__(max_version=max_version)
    else:
        capsule = array.view(dtype).__dlpack__(stream=stream, max_version=max_version)
    if is_copy:
        _mark_as_copy(capsule)
    tensor, _ = _contents(capsule)
    if is_bfloat:
        tensor.code = _BFLOAT_CODE
    if not isinstance(array, DeviceView):
        return capsule
    device, owner = array.device, array.owner
    tensor.device_type, tensor.device_id = device.dlpack
    with device.current():
        device.hand_over(owner.address if isinstance(owner, Block) else array.address, stream)
    if isinstance(owner, Block):
        owner.is_shared = True
    return capsule
