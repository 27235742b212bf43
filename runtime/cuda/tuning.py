"""Finds a kernel's fastest configuration by timing them all, and remembers it on disk."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING

from tenfold.runtime import cache
from tenfold.runtime.cuda.context import Context
from tenfold.runtime.cuda.driver import STREAM, DriverConstant
from tenfold.runtime.cuda.launcher import LoadedKernel, Unfit, promises
from tenfold.runtime.devices.launch_plan import Configuration, Kernel
from tenfold.runtime.devices.memory import Block

if TYPE_CHECKING:
    from tenfold.runtime.cuda.device import CudaDevice

_RUNS = 8


def fastest(device: CudaDevice, kernel: Kernel, addresses: Sequence[int]) -> Configuration:
    def choose() -> bytes:
        times = _time_each(device, kernel, addresses)
        return b"%d" % times.index(min(times))

    candidates = [(x.source, x.grid, x.warps, x.stages, dict(x.constants)) for x in kernel.configurations]
    gpu = device.context.model, device.context.architecture
    key = cache.key_of("tuning", gpu, cache.stamp("triton"), kernel.pointers, candidates)
    return kernel.configurations[int(cache.remember(key, choose))]


def _time_each(device: CudaDevice, kernel: Kernel, addresses: Sequence[int]) -> list[float]:
    """Runs on the call's own data. A kernel may read what it writes, so that is put back after each run."""
    saved = []
    for pointer, address, size in kernel.spans(addresses):
        if pointer.written and size:
            saved.append((address, backup := Block(device, size), size))
            device.copy(backup.address, address, size)

    def restore() -> None:
        for address, backup, size in saved:
            device.copy(address, backup.address, size)

    times = []
    for configuration in kernel.configurations:
        try:
            function = device.launcher.load(kernel, configuration, promises(kernel, addresses))
        except Unfit:
            times.append(math.inf)
        else:
            times.append(min(_time(device.context, function, addresses, restore) for _ in range(_RUNS)))
    return times


def _time(
    context: Context, function: LoadedKernel, addresses: Sequence[int], restore: Callable[[], None]
) -> float:
    driver = context.driver
    with (
        context.event(DriverConstant.EVENT_DEFAULT) as start,
        context.event(DriverConstant.EVENT_DEFAULT) as end,
    ):
        driver.cuEventRecord(start, STREAM)
        function.launch(addresses)
        driver.cuEventRecord(end, STREAM)
        restore()
        driver.cuEventSynchronize(end)
        return driver.get("cuEventElapsedTime", start, end)
