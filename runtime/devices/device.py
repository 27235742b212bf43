"""What the executor needs of a device."""

from __future__ import annotations

import ctypes
from abc import ABC, abstractmethod
from collections.abc import Sequence
from contextlib import AbstractContextManager
from threading import RLock
from typing import TYPE_CHECKING, Any, NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray

if TYPE_CHECKING:
    from tenfold.runtime.devices.launch_plan import Kernel

Bytes: TypeAlias = NDArray[np.uint8]
"""Contiguous."""

BLOCK_ALIGNMENT = 256


class Command(NamedTuple):
    """Launches a kernel, or copies this many bytes from the second operand to the first."""

    action: Kernel | int
    operands: tuple[tuple[int, int], ...]
    """Each is a position among a call's bases, and an offset in bytes. A kernel's sizes are bases too."""

    def addresses(self, bases: Sequence[int]) -> list[int]:
        return [bases[base] + offset for base, offset in self.operands]


class Device(ABC):
    """Memory at integer addresses, and one queue of work. All takes effect in the order of the calls."""

    name: str
    dlpack: tuple[int, int]
    """DLPack's device type and number."""

    @abstractmethod
    def current(self) -> AbstractContextManager[Any]:
        """Reserves the device for this thread. Every other method but `free` is called inside it."""

    @abstractmethod
    def allocate(self, size: int) -> int:
        """A block of at least one byte, aligned to `BLOCK_ALIGNMENT`, or `MemoryError`."""

    @abstractmethod
    def free(self, address: int) -> None:
        """Work that is queued may still use the block. A finaliser may call this at any moment."""

    @abstractmethod
    def upload(self, address: int, source: Bytes) -> None:
        """`source` may change as soon as this returns."""

    @abstractmethod
    def download(self, target: Bytes, address: int) -> None:
        """Waits for the queue."""

    @abstractmethod
    def copy(self, target: int, source: int, size: int) -> None: ...

    @abstractmethod
    def launch(self, kernel: Kernel, addresses: Sequence[int]) -> None:
        """The values of the kernel's sizes follow the addresses. Its grid is not empty."""

    def prepare(self, kernel: Kernel) -> None:  # noqa: B027
        """Do now what the first launch would, so that a kernel that cannot run fails before any has."""

    def synchronize(self) -> None:  # noqa: B027
        """Wait for the queue."""

    def tune(self, kernel: Kernel, addresses: Sequence[int]) -> None:  # noqa: B027
        """Choose the kernel's fastest configuration, unless that is done. Memory stays as it was."""

    def batch(self, commands: Sequence[Command]) -> CommandList:
        return CommandList(self, commands)

    def hand_over(self, address: int, stream: int | None) -> None:  # noqa: B027
        """Another library is about to use this block on `stream`, which is numbered as in DLPack."""

    def __repr__(self) -> str:
        return f"<device {self.name}>"


class CommandList:
    """Commands with no step on the host between them. A device may know a faster way to repeat them."""

    def __init__(self, device: Device, commands: Sequence[Command]) -> None:
        self.device, self.commands = device, commands

    def run(self, bases: Sequence[int], *, tune: bool = False) -> None:
        for command in self.commands:
            addresses = command.addresses(bases)
            if isinstance(command.action, int):
                self.device.copy(addresses[0], addresses[1], command.action)
                continue
            if command.action.is_idle(addresses):
                continue
            if tune:
                self.device.tune(command.action, addresses)
            self.device.launch(command.action, addresses)


class HostDevice(Device):
    """A device whose memory is the host's, and whose work is done at once. It lacks only `launch`."""

    dlpack = 1, 0

    def __init__(self) -> None:
        self._blocks: dict[int, Bytes] = {}
        self._lock = RLock()

    def current(self) -> AbstractContextManager[Any]:
        return self._lock

    def allocate(self, size: int) -> int:
        # Not zeros, which would hide a kernel that reads what nothing has written.
        block = np.full(size + BLOCK_ALIGNMENT, 0xA5, np.uint8)
        address = block.ctypes.data + -block.ctypes.data % BLOCK_ALIGNMENT
        self._blocks[address] = block
        return address

    def free(self, address: int) -> None:
        del self._blocks[address]

    def upload(self, address: int, source: Bytes) -> None:
        ctypes.memmove(address, source.ctypes.data, source.size)

    def download(self, target: Bytes, address: int) -> None:
        ctypes.memmove(target.ctypes.data, address, target.size)

    def copy(self, target: int, source: int, size: int) -> None:
        ctypes.memmove(target, source, size)
