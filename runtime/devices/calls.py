"""Brings a program on a device its arguments, and takes its results back."""

from collections.abc import Iterator, Sequence
from functools import lru_cache, partial
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from tenfold.runtime.devices.device import BLOCK_ALIGNMENT, Device
from tenfold.runtime.devices.executor import Executor
from tenfold.runtime.devices.launch_plan import (
    SCALAR_WORDS,
    BufferAddress,
    Kernel,
    Launch,
    LaunchPlan,
    Library,
    Space,
    walk,
)
from tenfold.runtime.devices.memory import Block, Bytes, DeviceView, Extent, host_bytes

_MOST_PACKED_BYTES = 1 << 14
"""Arguments up to this size travel together, since a copy costs microseconds however small it is."""
_MOST_GEOMETRIES = 16


class _Visitor(NamedTuple):
    """An argument whose home is the host."""

    number: int
    home: int
    extent: Extent
    """`home` is its lowest address."""


class _Geometry(NamedTuple):
    """Where a call's elements lie, for one value of each symbolic size."""

    sizes: dict[str, int]
    arguments: list[Extent]
    results: list[Extent]
    lowest: list[int]
    """For each argument, the bytes from its data to its lowest address."""

    @classmethod
    def of(cls, plan: LaunchPlan, offsets: Sequence[int], *values: int) -> Self:
        sizes = {source.name: value for source, value in zip(plan.sizes, values, strict=True)}
        unbound = sizes | dict.fromkeys(plan.header.sizes, 0)
        arguments, results = (
            [Extent.of_layout(x.at(unbound)) for x in xs] for xs in (plan.arguments, plan.results)
        )
        return cls(
            sizes, arguments, results, [at - x.origin for at, x in zip(offsets, arguments, strict=True)]
        )


class DeviceProgram:
    """A launch plan, ready on a device.

    Args:
        offsets: For each argument, the bytes from the data of the array that is passed to its first element.
        resident: For each result, whether it stays on the device, as a `DeviceView`. By default none does.
    """

    def __init__(
        self,
        plan: LaunchPlan,
        device: Device,
        *,
        offsets: Sequence[int] | None = None,
        resident: Sequence[bool] | None = None,
        autotune: bool = False,
    ) -> None:
        with device.current():
            self._device, self._executor = device, Executor(plan, device, autotune=autotune)
        self._sources, self._layouts, self._set_scalars = plan.sizes, plan.results, plan.set_scalars
        self._geometry = lru_cache(_MOST_GEOMETRIES)(
            partial(_Geometry.of, plan, offsets or [0] * len(plan.arguments))
        )
        self._resident = resident or [False] * len(plan.results)
        self._written = {place.number for place in _written(plan) if place.space is Space.ARGUMENT}

    def __call__(self, *arguments: Any) -> tuple[NDArray[Any], ...]:
        """Each argument has the plan's layout, and is a scalar, a NumPy array or a `DeviceView`."""
        device, addresses, visitors, is_shared = self._device, [], [], False
        arrays = []  # Holds the arrays that scalars become.
        sizes, extents, results, lowest = self._geometry(*[x.read(arguments) for x in self._sources])
        for number, (argument, extent) in enumerate(zip(arguments, extents, strict=True)):
            if type(argument) is DeviceView:
                addresses.append(argument.address + lowest[number])
                is_shared |= argument.owner.is_shared
            else:
                is_array = isinstance(argument, np.ndarray)
                arrays.append(argument if is_array else np.array(argument, extent.dtype))
                visitors.append(_Visitor(number, arrays[-1].ctypes.data + lowest[number], extent))
                addresses.append(0)

        with device.current():
            try:
                written = [x for x in visitors if x.number in self._written and x.extent.size]
                originals = {x.number: host_bytes(x.home, x.extent.size).copy() for x in written}
                # Another thread may write meanwhile, so it is these copies that travel.
                copies = {number: memory.ctypes.data for number, memory in originals.items()}
                visitors = [x._replace(home=copies.get(x.number, x.home)) for x in visitors]
                lodging = self._bring(visitors, addresses) if visitors else None
                blocks = [Block(device, extent.size) for extent in results]
                try:
                    made, sizes = self._executor.execute([*addresses, *(x.address for x in blocks)], sizes)
                finally:
                    # The writes in front of a failure count too.
                    for visitor in written if lodging else ():
                        self._write_back(visitor, originals[visitor.number], addresses[visitor.number])
                results = list(results)
                for number, block in made.items():
                    blocks[number], results[number] = block, Extent.of_layout(self._layouts[number].at(sizes))
                return tuple(map(self._result, blocks, results, self._resident))
            finally:
                if is_shared:
                    # DLPack has no way to make the other library's stream wait for ours.
                    device.synchronize()

    def _bring(self, visitors: Sequence[_Visitor], addresses: list[int]) -> Block:
        """Copy the visitors into one block, and put their new places into `addresses`."""
        if self._set_scalars and not any(x.extent.shape for x in visitors):
            return self._bring_scalars(self._set_scalars, visitors, addresses)
        placed, end, packed_bytes = [], 0, 0
        for visitor in sorted(visitors, key=lambda x: x.extent.size):
            placed.append((visitor, end))
            end += -(-visitor.extent.size // BLOCK_ALIGNMENT) * BLOCK_ALIGNMENT
            if visitor.extent.size <= _MOST_PACKED_BYTES:
                packed_bytes = end
        block, packed = Block(self._device, end), np.zeros(packed_bytes, np.uint8)
        for (number, home, extent), start in placed:
            addresses[number] = block.address + start
            if extent.size > _MOST_PACKED_BYTES:
                self._device.upload(addresses[number], host_bytes(home, extent.size))
            elif extent.size:
                packed[start : start + extent.size] = host_bytes(home, extent.size)
        if packed_bytes:
            self._device.upload(block.address, packed)
        return block

    def _bring_scalars(self, setter: Kernel, visitors: Sequence[_Visitor], addresses: list[int]) -> Block:
        words = np.zeros(len(setter.sizes), np.uint64)
        block, slots = Block(self._device, words.nbytes), words.reshape(-1, SCALAR_WORDS).view(np.uint8)
        for position, (number, home, extent) in enumerate(visitors):
            slots[position, : extent.size] = host_bytes(home, extent.size)
            addresses[number] = block.address + position * slots.shape[1]
        self._device.launch(setter, [block.address, *words.tolist()])
        return block

    def _write_back(self, visitor: _Visitor, original: Bytes, address: int) -> None:
        """Stores only the elements that changed. Other arrays, or other threads, may own the rest."""
        _, home, extent = visitor
        self._device.download(final := np.empty_like(original), address)
        arrays = [extent.over(memory) for memory in (host_bytes(home, extent.size), original, final)]
        is_complex = extent.dtype.kind == "c"
        for parts in ([x.real for x in arrays], [x.imag for x in arrays]) if is_complex else (arrays,):
            target, before, after = (x.view(f"u{x.itemsize}") for x in parts)
            np.copyto(target, after, where=before != after)

    def _result(self, block: Block, extent: Extent, is_resident: bool) -> NDArray[Any]:
        if is_resident:
            return DeviceView.at(block, block.address, extent.shape, extent.dtype, extent.strides)
        if not extent.size:
            return np.empty(extent.shape, extent.dtype)
        array = np.ndarray(extent.shape, extent.dtype, strides=extent.strides)
        self._device.download(host_bytes(array.ctypes.data, extent.size), block.address)
        return array


def _written(plan: LaunchPlan) -> Iterator[BufferAddress]:
    for step in walk(plan.steps):
        if isinstance(step, Launch):
            yield from step.written
        elif isinstance(step, Library):
            yield from step.places[len(step.call.operands) :]
