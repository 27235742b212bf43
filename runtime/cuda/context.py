"""A GPU's primary context, which other libraries in the process share."""

import ctypes
import os
import threading
import weakref
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

from tenfold.runtime.cuda import driver
from tenfold.runtime.cuda.driver import OLDEST_VERSION, Driver, DriverConstant, DriverError, Status
from tenfold.runtime.devices.registry import triton_problem

_AFTER_FORK = (
    "CUDA cannot be used in a process that was forked after its parent had used it. "
    "Start processes with multiprocessing's 'spawn' or 'forkserver' method."
)


class Context:
    """Entering it reserves the GPU for this thread, and leaving it restores the thread's former context."""

    def __init__(self, number: int) -> None:
        self.driver, self._process = _start(number), os.getpid()
        self._device = self.driver.get("cuDeviceGet", number)
        self.handle = self.driver.get("cuDevicePrimaryCtxRetain", self._device)
        self._lock = threading.RLock()
        self._retired: deque[tuple[Callable[[int], Any], int]] = deque()

        major = self._attribute(DriverConstant.DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR)
        self.architecture = 10 * major + self._attribute(
            DriverConstant.DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR
        )
        self.shared_bytes = self._attribute(DriverConstant.DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK_OPTIN)
        model = ctypes.create_string_buffer(256)
        self.driver.cuDeviceGetName(model, len(model), self._device)
        self.model = model.value.decode()

    def _attribute(self, attribute: DriverConstant) -> int:
        return self.driver.get("cuDeviceGetAttribute", attribute, self._device)

    def __enter__(self) -> None:
        if os.getpid() != self._process:
            raise RuntimeError(_AFTER_FORK)
        self._lock.acquire()
        try:
            self.driver.cuCtxPushCurrent(self.handle)
        except BaseException:
            self._lock.release()
            raise

    def __exit__(self, failure: type[BaseException] | None, *_: object) -> None:
        try:
            if self._retired and failure is None:
                self.destroy_retired()
        finally:
            try:
                self.driver.get("cuCtxPopCurrent")
            finally:
                self._lock.release()

    def destroy_with(self, owner: object, destroy: Callable[[int], Any], handle: int) -> None:
        """A finaliser runs on any thread, perhaps in a forked child, so it only leaves a note."""
        weakref.finalize(owner, self._retired.append, (destroy, handle)).atexit = False

    def destroy_retired(self) -> None:
        self.driver.cuStreamSynchronize(driver.STREAM)  # Queued work may still need them.
        while self._retired:
            destroy, handle = self._retired.popleft()
            destroy(handle)

    @contextmanager
    def event(self, flags: DriverConstant) -> Iterator[int]:
        handle = self.driver.get("cuEventCreate", flags)
        try:
            yield handle
        finally:
            self.driver.cuEventDestroy(handle)


def count_gpus() -> int:
    try:
        return _start(0).get("cuDeviceGetCount")
    except RuntimeError:
        return 0


def _start(number: int) -> Driver:
    """Raises `RuntimeError` with everything that is missing."""
    problems = [triton_problem()]
    try:
        started = Driver()
    except OSError:
        problems.append(f"There is no NVIDIA driver: {driver.LIBRARY} cannot be loaded.")
    else:
        problems.append(_gpu_problem(started, number))
    if any(problems):
        raise RuntimeError(" ".join([f"The device 'cuda:{number}' cannot be used.", *filter(None, problems)]))
    return started


def _gpu_problem(started: Driver, number: int) -> str | None:
    try:
        started.cuInit(0)
        version, count = started.get("cuDriverGetVersion"), started.get("cuDeviceGetCount")
    except DriverError as error:
        if error.status == Status.STUB_LIBRARY:
            return f"There is no NVIDIA driver: {driver.LIBRARY} is the CUDA toolkit's stub."
        if error.status == Status.NOT_INITIALIZED:
            return f"{error} {_AFTER_FORK}"
        if error.status != Status.NO_DEVICE:
            return str(error)
        version, count = OLDEST_VERSION, 0
    if version < OLDEST_VERSION:
        return f"The NVIDIA driver is for CUDA {version // 1000}.{version % 1000 // 10}; 12.0 is the oldest."
    if number < count:
        return None
    visible = os.environ.get("CUDA_VISIBLE_DEVICES")
    found = {0: "no GPU", 1: "only one GPU"}.get(count, f"only {count} GPUs")
    return f"The NVIDIA driver finds {found}" + (
        "." if visible is None else f" (CUDA_VISIBLE_DEVICES is {visible!r})."
    )
