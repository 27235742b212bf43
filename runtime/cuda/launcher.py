"""Loads the cubins that Triton makes, and launches them as Triton would."""

import ctypes
import re
from collections.abc import Sequence
from typing import Any
from weakref import WeakKeyDictionary

from tenfold.runtime.cuda.context import Context
from tenfold.runtime.cuda.driver import STREAM, DriverConstant, KernelNode
from tenfold.runtime.devices.launch_plan import ALIGNMENT, Binary, Configuration, Kernel

_WARP = 32
_FIRST_DRIVERS = {13: 580}
_SHARED_BYTES_UNASKED = 48 * 1024
_HIDDEN_POINTERS = 2
"""Triton's global and profile scratch follow a kernel's own parameters. Both are null."""


class Unfit(RuntimeError):
    """This GPU, or this launcher, cannot run a configuration."""


class LoadedKernel:
    """A cubin on a GPU, with the shape of its launch."""

    def __init__(
        self, context: Context, binary: Binary, kernel: Kernel, configuration: Configuration
    ) -> None:
        if binary.scratch_bytes or binary.ctas != 1 or binary.cooperative:
            raise Unfit("it needs Triton's scratch memory, clusters or a cooperative launch")
        if binary.shared_bytes > context.shared_bytes:
            raise Unfit(f"it needs {binary.shared_bytes} bytes of shared memory, of {context.shared_bytes}")
        self._driver = driver = context.driver
        _require_driver_for(binary.cubin, driver.get("cuDriverGetVersion"))
        module = driver.get("cuModuleLoadData", binary.cubin)
        context.destroy_with(self, driver.cuModuleUnload, module)
        handle = driver.get("cuModuleGetFunction", module, binary.symbol.encode())

        threads = _WARP * binary.warps
        if threads > driver.get(
            "cuFuncGetAttribute", DriverConstant.FUNC_ATTRIBUTE_MAX_THREADS_PER_BLOCK, handle
        ):
            raise Unfit(f"it needs too many registers for {threads} threads")
        static = driver.get("cuFuncGetAttribute", DriverConstant.FUNC_ATTRIBUTE_SHARED_SIZE_BYTES, handle)
        if static + binary.shared_bytes > _SHARED_BYTES_UNASKED:
            room = context.shared_bytes - static
            if binary.shared_bytes > room:
                raise Unfit(f"it needs {binary.shared_bytes} bytes of shared memory, of {room}")
            driver.cuFuncSetCacheConfig(handle, DriverConstant.FUNC_CACHE_PREFER_SHARED)
            driver.cuFuncSetAttribute(
                handle, DriverConstant.FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES, room
            )

        # The driver takes a pointer to each parameter, and copies the values before it returns.
        self._names, self._configuration = kernel.sizes, configuration
        self._count = len(kernel.pointers) + len(kernel.sizes)
        count = self._count + _HIDDEN_POINTERS
        self._values: Any = (ctypes.c_uint64 * count)()
        self._table = (ctypes.c_void_p * count)(
            *(ctypes.addressof(self._values) + 8 * n for n in range(count))
        )
        self._handle, self._block = handle, (threads, 1, 1, binary.shared_bytes)

    def _set(self, parameters: Sequence[int]) -> tuple[int, ...]:
        """Gives the function and the shape of its launch."""
        self._values[: self._count] = parameters
        sizes = dict(zip(self._names, parameters[self._count - len(self._names) :], strict=True))
        return self._handle, *self._configuration.grid_at(sizes), *self._block

    def launch(self, parameters: Sequence[int]) -> None:
        self._driver.cuLaunchKernel(*self._set(parameters), STREAM, self._table, None)

    def node(self, parameters: Sequence[int]) -> KernelNode:
        """This launch for a graph. It is valid until this function's next use."""
        self._node = KernelNode(*self._set(parameters), ctypes.addressof(self._table))
        return self._node


def _require_driver_for(cubin: bytes, version: int) -> None:
    """A driver loads what any toolkit of its own major version, or of an earlier one, has assembled."""
    release = re.search(rb"Cuda compilation tools, release (\d+)\.", cubin)
    if release and (needed := int(release[1])) > version // 1000:
        driver = f" (version {_FIRST_DRIVERS[needed]} or later)" if needed in _FIRST_DRIVERS else ""
        raise RuntimeError(
            f"This Triton builds kernels with CUDA {needed}, but the NVIDIA driver is for CUDA "
            f"{version // 1000}.{version % 1000 // 10}. Install a driver for CUDA {needed}{driver}, "
            "or a Triton that builds with CUDA 12: pip install 'triton==3.6.*'."
        )


def promises(kernel: Kernel, addresses: Sequence[int]) -> tuple[bool, ...]:
    """Which pointers may be declared aligned. A broken promise would fault, and take the context with it."""
    return tuple(
        [x.aligned and not at % ALIGNMENT for x, at in zip(kernel.pointers, addresses, strict=False)]
    )


class Launcher:
    """Has a function for each kernel and each set of promises that real addresses have kept."""

    def __init__(self, context: Context) -> None:
        self._context = context
        self._functions: WeakKeyDictionary[Kernel, dict[tuple[bool, ...], LoadedKernel]] = WeakKeyDictionary()
        self.choices: WeakKeyDictionary[Kernel, Configuration] = WeakKeyDictionary()

    def choose(self, kernel: Kernel, configuration: Configuration) -> None:
        """Comes before the kernel's first launch: a graph relies on its functions staying loaded."""
        self.choices[kernel] = configuration
        self._functions.pop(kernel, None)

    def function(self, kernel: Kernel, addresses: Sequence[int]) -> LoadedKernel:
        known, aligned = self._functions.setdefault(kernel, {}), promises(kernel, addresses)
        if aligned not in known:
            known[aligned] = self._first_that_fits(kernel, aligned)
        return known[aligned]

    def load(self, kernel: Kernel, configuration: Configuration, aligned: tuple[bool, ...]) -> LoadedKernel:
        binary = kernel.build(configuration, self._context.architecture, aligned)
        return LoadedKernel(self._context, binary, kernel, configuration)

    def _first_that_fits(self, kernel: Kernel, aligned: tuple[bool, ...]) -> LoadedKernel:
        reasons = []
        for configuration in sorted(kernel.configurations, key=lambda x: x is not self.choices.get(kernel)):
            try:
                return self.load(kernel, configuration, aligned)
            except Unfit as error:
                reasons.append(str(error))
        raise RuntimeError(
            f"The kernel {kernel.name} cannot run on the {self._context.model}: {reasons[-1]}."
        )
