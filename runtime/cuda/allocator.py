"""Keeps freed blocks of GPU memory, since the driver is slow to give them and waits to take them back."""

import gc
from collections import defaultdict, deque
from ctypes import c_size_t

from tenfold.runtime.cuda.context import Context

_SMALLEST = 512
_CLASSES_PER_DOUBLING = 8


def size_class(size: int) -> int:
    """At most an eighth more than `size`, so that nearby sizes share their blocks."""
    step = max(_SMALLEST, (1 << size.bit_length()) // (2 * _CLASSES_PER_DOUBLING))
    return -(-size // step) * step


class Allocator:
    """A freed block is handed out again at once: on one stream, its next use follows its last."""

    def __init__(self, context: Context) -> None:
        self._context, self._driver = context, context.driver
        self._sizes: dict[int, int] = {}
        self._idle: defaultdict[int, list[int]] = defaultdict(list)
        self._freed: deque[int] = deque()
        self._shared: set[int] = set()
        self.releases = 0
        """How often memory has gone back to the driver."""

    def allocate(self, size: int) -> int:
        self._sort_freed()
        if idle := self._idle.get(rounded := size_class(size)):
            return idle.pop()
        if address := self._request(rounded):
            return address
        gc.collect()  # Arrays in reference cycles hold blocks too.
        self.release()
        if address := self._request(rounded) or self._request(size):
            return address
        free, total = c_size_t(), c_size_t()
        self._driver.cuMemGetInfo(free, total)
        raise MemoryError(
            f"Unable to allocate {_mebibytes(size)} on the GPU. Of its {_mebibytes(total.value)}, "
            f"{_mebibytes(free.value)} are free and Tenfold holds {_mebibytes(sum(self._sizes.values()))}."
        )

    def free(self, address: int) -> None:
        """Needs neither the lock nor the driver."""
        self._freed.append(address)

    def share(self, address: int) -> None:
        """The block may be in use on another stream when it is freed."""
        if address in self._sizes:
            self._shared.add(address)

    def release(self) -> None:
        """Give every idle block back to the driver."""
        self._sort_freed()
        self._context.destroy_retired()
        self.releases += 1
        for blocks in self._idle.values():
            while blocks:
                del self._sizes[address := blocks.pop()]
                self._driver.cuMemFree(address)

    def _sort_freed(self) -> None:
        while self._freed:
            if self._freed[0] in self._shared:
                self._driver.cuCtxSynchronize()
                self._shared.remove(self._freed[0])
            address = self._freed.popleft()
            self._idle[self._sizes[address]].append(address)

    def _request(self, size: int) -> int | None:
        if size >= 1 << 63:
            return None  # ctypes would pass only its low bits.
        try:
            address = self._driver.get("cuMemAlloc", size)
        except MemoryError:
            return None
        self._sizes[address] = size
        return address


def _mebibytes(size: int) -> str:
    return f"{size / 2**20:,.1f} MiB"
