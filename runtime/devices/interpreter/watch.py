"""Checks each load and store of a launch for what a GPU would get wrong in silence.

The interpreter runs programs one after another, and all lanes in step. A GPU does neither.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tenfold.runtime.devices.launch_plan import Kernel, Pointer
from tenfold.runtime.devices.memory import host_bytes

_NEVER = -1


class KernelFault(RuntimeError):
    """A kernel left its buffers or raced with itself. That is a bug in Tenfold."""


class _Buffer:
    """Time passes at each barrier, and with each new program."""

    def __init__(self, pointer: Pointer, address: int, size: int) -> None:
        self.address, self.size = address, size
        self.is_writable = pointer.written
        part = pointer.dtype.itemsize // (2 if pointer.dtype.kind == "c" else 1)
        self.bits = host_bytes(address, self.size).view(f"u{part}")
        # For each element, the first and the last time of each kind of access.
        kinds = ("loads", "stores", "updates") if pointer.written else ()
        self.times = {kind: np.full((2, len(self.bits)), _NEVER, np.int32) for kind in kinds}


class Watch:
    def __init__(self, kernel: Kernel, addresses: Sequence[int]) -> None:
        self._name, self._buffers = kernel.name, [_Buffer(*x) for x in kernel.spans(addresses)]
        self.dtypes = [_part(pointer.dtype) for pointer in kernel.pointers]
        self._now = self._program_began = 0

    def enter_program(self) -> None:
        self._now = self._program_began = self._now + 1

    def barrier(self) -> None:
        self._now += 1

    def access(
        self, kind: str, number: int, addresses: NDArray[np.uint64], values: NDArray[Any] | None = None
    ) -> None:
        """Before a kernel `loads`, `stores` or atomically `updates` through its pointer `number`."""
        buffer = self._buffers[number]
        # An address below the buffer wraps around to a huge offset.
        offsets = addresses - np.uint64(buffer.address)
        if not offsets.size:
            return
        if offsets.max() >= buffer.size:
            element = int(offsets.view(np.int64)[offsets.argmax()]) // buffer.bits.itemsize
            raise KernelFault(
                f"{self._name} {kind} element {element} of pointer {number}, which has {len(buffer.bits)}"
            )
        if kind != "loads" and not buffer.is_writable:
            raise KernelFault(f"{self._name} writes through pointer {number}, which it declares read-only")
        if buffer.is_writable:
            elements = offsets.view(np.int64) // buffer.bits.itemsize
            self._check_order(kind, number, elements, values)
            first, last = buffer.times[kind]
            first[elements[first[elements] == _NEVER]] = last[elements] = self._now

    def _check_order(
        self, kind: str, number: int, elements: NDArray[np.int64], values: NDArray[Any] | None
    ) -> None:
        buffer = self._buffers[number]
        for other, (first, last) in buffer.times.items():
            if other == kind and values is None:
                continue
            earliest = first[elements]
            races = (last[elements] == self._now) | ((earliest != _NEVER) & (earliest < self._program_began))
            if other == kind and values is not None:
                # Stores may race if they all store the same.
                bits, held = values.view(buffer.bits.dtype), buffer.bits[elements]
                buffer.bits[elements] = bits
                races = (races & (held != bits)) | (buffer.bits[elements] != bits)
            if races.any():
                raise KernelFault(
                    f"{self._name} {kind} element {elements[races.argmax()]} of pointer {number}, "
                    f"which it also {other} in another program or with no barrier between"
                )


def _part(dtype: np.dtype[Any]) -> np.dtype[Any]:
    """A kernel sees a bool as a byte, and a complex number as two floats."""
    return np.dtype({"b": "u1", "c": f"f{dtype.itemsize // 2}"}.get(dtype.kind, dtype))
