"""Finds a kernel's fastest configuration by timing them all, and remembers it on disk."""

from __future__ import annotations

import contextlib
import hashlib
import math
import os
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from tenfold.runtime.cuda.context import Context
from tenfold.runtime.cuda.driver import STREAM, Constant
from tenfold.runtime.cuda.launcher import Function, Unfit, promises
from tenfold.runtime.devices.launch_plan import Configuration, Kernel
from tenfold.runtime.devices.memory import Block

if TYPE_CHECKING:
    from tenfold.runtime.cuda.device import CudaDevice

_RUNS = 8


def fastest(device: CudaDevice, kernel: Kernel, addresses: Sequence[int]) -> Configuration:
    record = _record(device.context, kernel)
    with contextlib.suppress(OSError, ValueError, IndexError):
        return kernel.configurations[int(record.read_text())]
    times = _time_each(device, kernel, addresses)
    best = times.index(min(times))
    with contextlib.suppress(OSError):
        record.parent.mkdir(parents=True, exist_ok=True)
        draft = record.with_suffix(f".{os.getpid()}")
        draft.write_text(str(best))
        draft.replace(record)
    return kernel.configurations[best]


def _record(context: Context, kernel: Kernel) -> Path:
    import triton

    candidates = [(x.source, x.grid, x.warps, x.stages, dict(x.constants)) for x in kernel.configurations]
    key = repr((context.model, context.architecture, triton.__version__, kernel.pointers, candidates))
    caches = os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache")
    root = os.environ.get("TENFOLD_CACHE_DIR") or os.path.join(caches, "tenfold")
    return Path(root, "tuning", hashlib.sha256(key.encode()).hexdigest())


def _time_each(device: CudaDevice, kernel: Kernel, addresses: Sequence[int]) -> list[float]:
    """Runs on the call's own data. A kernel may read what it writes, so that is put back after each run."""
    saved = []
    for pointer, address in zip(kernel.pointers, addresses, strict=True):
        if pointer.written and (size := pointer.size * pointer.dtype.itemsize):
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
    context: Context, function: Function, addresses: Sequence[int], restore: Callable[[], None]
) -> float:
    driver = context.driver
    with context.event(Constant.EVENT_DEFAULT) as start, context.event(Constant.EVENT_DEFAULT) as end:
        driver.cuEventRecord(start, STREAM)
        function.launch(addresses)
        driver.cuEventRecord(end, STREAM)
        restore()
        driver.cuEventSynchronize(end)
        return driver.get("cuEventElapsedTime", start, end)
