"""The part of the CUDA driver API that Tenfold uses. The tests hold all of it against `cuda.h`."""

import ctypes
from ctypes import POINTER, c_char_p, c_float, c_int, c_size_t, c_uint, c_uint64, c_void_p
from enum import IntEnum
from typing import Any

LIBRARY = "libcuda.so.1"
OLDEST_VERSION = 12_000

STREAM = None
"""The legacy default stream. torch and CuPy use it by default, so their work is in order with ours."""


class Status(IntEnum):
    """`CUDA_ERROR_*`"""

    INVALID_VALUE = 1
    OUT_OF_MEMORY = 2
    NOT_INITIALIZED = 3
    STUB_LIBRARY = 34
    NO_DEVICE = 100


class DriverConstant(IntEnum):
    """`CU_*`"""

    DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR = 75
    DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR = 76
    DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK_OPTIN = 97
    FUNC_ATTRIBUTE_MAX_THREADS_PER_BLOCK = 0
    FUNC_ATTRIBUTE_SHARED_SIZE_BYTES = 1
    FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES = 8
    FUNC_CACHE_PREFER_SHARED = 1
    EVENT_DEFAULT = 0
    EVENT_DISABLE_TIMING = 2
    MEMORYTYPE_DEVICE = 2


class KernelNode(ctypes.Structure):
    """`CUDA_KERNEL_NODE_PARAMS_v2`"""

    _fields_ = (
        ("func", c_void_p),
        *((f"{level}Dim{axis}", c_uint) for level in ("grid", "block") for axis in "XYZ"),
        ("sharedMemBytes", c_uint),
        ("kernelParams", c_void_p),
        ("extra", c_void_p),
        ("kern", c_void_p),
        ("ctx", c_void_p),
    )


def _end_of_copy(side: str, reserved: str) -> list[tuple[str, Any]]:
    return [
        *((f"{side}{name}", c_size_t) for name in ("XInBytes", "Y", "Z", "LOD")),
        (f"{side}MemoryType", c_int),
        (f"{side}Host", c_void_p),
        (f"{side}Device", c_uint64),
        (f"{side}Array", c_void_p),
        (reserved, c_void_p),
        (f"{side}Pitch", c_size_t),
        (f"{side}Height", c_size_t),
    ]


class CopyNode(ctypes.Structure):
    """`CUDA_MEMCPY3D_v2`"""

    _fields_ = (
        *_end_of_copy("src", "reserved0"),
        *_end_of_copy("dst", "reserved1"),
        *((name, c_size_t) for name in ("WidthInBytes", "Height", "Depth")),
    )


_HANDLE, _ADDRESS = c_void_p, c_uint64
_NEW_NODE = POINTER(_HANDLE), _HANDLE, POINTER(_HANDLE), c_size_t

# Where cuda.h maps a name to a `_v2` symbol, the plain symbol is an older function with other parameters.
SIGNATURES: dict[str, tuple[Any, ...]] = {
    "cuInit": (c_uint,),
    "cuDriverGetVersion": (POINTER(c_int),),
    "cuGetErrorName": (c_int, POINTER(c_char_p)),
    "cuGetErrorString": (c_int, POINTER(c_char_p)),
    "cuDeviceGetCount": (POINTER(c_int),),
    "cuDeviceGet": (POINTER(c_int), c_int),
    "cuDeviceGetName": (c_void_p, c_int, c_int),
    "cuDeviceGetAttribute": (POINTER(c_int), c_int, c_int),
    "cuDevicePrimaryCtxRetain": (POINTER(_HANDLE), c_int),
    "cuCtxPushCurrent_v2": (_HANDLE,),
    "cuCtxPopCurrent_v2": (POINTER(_HANDLE),),
    "cuCtxSynchronize": (),
    "cuMemAlloc_v2": (POINTER(_ADDRESS), c_size_t),
    "cuMemFree_v2": (_ADDRESS,),
    "cuMemGetInfo_v2": (POINTER(c_size_t), POINTER(c_size_t)),
    "cuMemcpyHtoD_v2": (_ADDRESS, c_void_p, c_size_t),
    "cuMemcpyDtoH_v2": (c_void_p, _ADDRESS, c_size_t),
    "cuMemcpyDtoDAsync_v2": (_ADDRESS, _ADDRESS, c_size_t, _HANDLE),
    "cuModuleLoadData": (POINTER(_HANDLE), c_void_p),
    "cuModuleUnload": (_HANDLE,),
    "cuModuleGetFunction": (POINTER(_HANDLE), _HANDLE, c_char_p),
    "cuFuncGetAttribute": (POINTER(c_int), c_int, _HANDLE),
    "cuFuncSetAttribute": (_HANDLE, c_int, c_int),
    "cuFuncSetCacheConfig": (_HANDLE, c_int),
    "cuLaunchKernel": (_HANDLE, *[c_uint] * 7, _HANDLE, c_void_p, c_void_p),
    "cuStreamSynchronize": (_HANDLE,),
    "cuStreamWaitEvent": (_HANDLE, _HANDLE, c_uint),
    "cuEventCreate": (POINTER(_HANDLE), c_uint),
    "cuEventRecord": (_HANDLE, _HANDLE),
    "cuEventSynchronize": (_HANDLE,),
    "cuEventElapsedTime": (POINTER(c_float), _HANDLE, _HANDLE),
    "cuEventDestroy_v2": (_HANDLE,),
    "cuGraphCreate": (POINTER(_HANDLE), c_uint),
    "cuGraphAddKernelNode_v2": (*_NEW_NODE, POINTER(KernelNode)),
    "cuGraphAddMemcpyNode": (*_NEW_NODE, POINTER(CopyNode), _HANDLE),
    "cuGraphInstantiateWithFlags": (POINTER(_HANDLE), _HANDLE, c_uint64),
    "cuGraphExecKernelNodeSetParams_v2": (_HANDLE, _HANDLE, POINTER(KernelNode)),
    "cuGraphExecMemcpyNodeSetParams": (_HANDLE, _HANDLE, POINTER(CopyNode), _HANDLE),
    "cuGraphLaunch": (_HANDLE, _HANDLE),
    "cuGraphExecDestroy": (_HANDLE,),
    "cuGraphDestroy": (_HANDLE,),
}


class DriverError(RuntimeError):
    status: int


class Driver:
    """Has each function of `SIGNATURES` under its name without a version. One that fails raises."""

    def __init__(self) -> None:
        """Raises `OSError` if there is no driver."""
        self._library = ctypes.CDLL(LIBRARY)

    def __getattr__(self, name: str) -> Any:
        # Bound on first use, so that an old driver can still tell its version.
        symbol = name if name in SIGNATURES else f"{name}_v2"
        if symbol not in SIGNATURES:
            raise AttributeError(name)
        function: Any = self._library[symbol]
        function.argtypes, function.restype = SIGNATURES[symbol], c_int
        if not name.startswith("cuGetError"):
            function.errcheck = self._check
        setattr(self, name, function)
        return function

    def get(self, name: str, *arguments: Any) -> Any:
        """Call a function whose first parameter takes its result, and give that."""
        function = getattr(self, name)
        result = function.argtypes[0]._type_()
        function(result, *arguments)
        return result.value

    def _check(self, status: int, function: Any, _: object) -> int:
        if not status:
            return status
        name, meaning = c_char_p(), c_char_p()
        self.cuGetErrorName(status, name)
        self.cuGetErrorString(status, meaning)
        what = f"{name.value.decode()} ({meaning.value.decode()})" if name.value and meaning.value else status
        message = f"The CUDA driver's {function.__name__} failed with {what}."
        if status == Status.OUT_OF_MEMORY:
            raise MemoryError(message)
        error = DriverError(message)
        error.status = status
        raise error
