"""Stand-ins for torch and CuPy. They spell DLPack's structures out for themselves, as dlpack.h has them."""

import ctypes
import struct
from types import SimpleNamespace

import numpy as np

TENSOR = struct.Struct("@PiiiBBHPPQ")
HEADER = struct.Struct("@IIPPQ")
CODES = {"i": 0, "u": 1, "f": 2, "V": 4, "c": 5, "b": 6}
LEGACY, VERSIONED, USED = b"dltensor", b"dltensor_versioned", b"used_dltensor_versioned"

_Callback = ctypes.CFUNCTYPE(None, ctypes.c_void_p)
_IMMORTAL = []


def _api(name, result, *parameters):
    return ctypes.PYFUNCTYPE(result, *parameters)((name, ctypes.pythonapi))


class Producer:
    """An array in the stub's memory. `lent` counts the capsules that have not been released."""

    def __init__(self, stub, values, *, gpu=0, offset=0, writeable=True, code=None):
        self.stub, self.gpu, self.offset, self.writeable = stub, gpu, offset, writeable
        self.shape, self.dtype, self.strides = values.shape, values.dtype, values.strides
        self.code = CODES[values.dtype.kind] if code is None else code
        self.address = stub.reserve(values.nbytes + offset + 1, 1 + gpu)
        self.device_type, self.streams, self.lent = 2, [], 0
        self.values[...] = values

    @property
    def values(self):
        """Does not wait for the queue."""
        return np.ndarray(
            self.shape, self.dtype, self.stub.blocks[self.address][0], self.offset, self.strides
        )

    def __dlpack_device__(self):
        return self.device_type, self.gpu

    def __dlpack__(self, *, stream=None, max_version=None):
        self.streams.append(stream)
        self.lent += 1
        shape, strides = np.array(self.shape, "i8"), np.array(self.strides, "i8") // self.dtype.itemsize
        element = self.code, 8 * self.dtype.itemsize, 1
        geometry = shape.ctypes.data, strides.ctypes.data, self.offset
        tensor = TENSOR.pack(self.address, self.device_type, self.gpu, len(shape), *element, *geometry)
        if max_version is None:
            name, contents = LEGACY, tensor + bytes(16)
        else:
            name, contents = VERSIONED, HEADER.pack(1, 0, 0, 0, not self.writeable) + tensor

        @_Callback
        def release(_):
            self.lent -= 1

        memory = ctypes.create_string_buffer(contents)
        _IMMORTAL.append((shape, strides, memory, release))
        new = _api("PyCapsule_New", ctypes.py_object, ctypes.c_void_p, ctypes.c_char_p, _Callback)
        return new(memory, name, release)


class OldProducer(Producer):
    def __dlpack__(self, stream=None):
        return super().__dlpack__(stream=stream)


def consume(array, **options):
    """What a consumer finds. It must call `.release()` when it is done."""
    capsule = array.__dlpack__(max_version=(1, 0), **options)
    address = _api("PyCapsule_GetPointer", ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)(
        capsule, VERSIONED
    )
    _api("PyCapsule_SetName", ctypes.c_int, ctypes.py_object, ctypes.c_char_p)(capsule, USED)
    *_, deleter, flags = HEADER.unpack(ctypes.string_at(address, HEADER.size))
    data, kind, gpu, ndim, *element, shape, strides, offset = TENSOR.unpack(
        ctypes.string_at(address + HEADER.size, TENSOR.size)
    )
    shape, strides = (tuple((ctypes.c_int64 * ndim).from_address(x)) for x in (shape, strides))
    return SimpleNamespace(
        address=data + offset,
        device=(kind, gpu),
        element=tuple(element),
        shape=shape,
        strides=strides,
        read_only=bool(flags & 1),
        is_copied=bool(flags & 2),
        release=lambda: _Callback(deleter)(address),
    )
