"""The state of the kernel interpreter: values, memory, and the iterations that it runs at once.

The iterations of a parallel loop run together as *lanes*, as on a GPU. A scalar of the IR is then a NumPy
array with an axis for each such loop around it. The innermost loop has the first axis, so that values from
outside it simply broadcast.
"""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any, Self, TypeAlias

import numpy as np
from numpy.lib.stride_tricks import as_strided
from numpy.typing import NDArray
from xdsl.ir import SSAValue
from xdsl.utils.exceptions import InterpretationError

from tenfold.dialects.affine import Index
from tenfold.dialects.data_sizes import Rebinder
from tenfold.dialects.dtypes import INDEX
from tenfold.dialects.kernel.loops import KernelOp
from tenfold.dialects.kernel.program import span
from tenfold.dialects.kernel.types import BufferType
from tenfold.dialects.types import Shape

Array: TypeAlias = NDArray[Any]

MOST_LANES = 1 << 20
"""A longer loop runs in pieces, which bounds the interpreter's memory."""


def poison(nbytes: int) -> Array:
    """Memory that nothing has stored to. It reads as NaN or -1, and so shows in a result."""
    return np.full(nbytes, 0xFF, np.uint8)


@dataclass(frozen=True)
class Memory:
    """A buffer's value: `size` elements of `data`, from `base` on. A local has a base for each lane."""

    data: Array
    size: int
    base: Array | int = 0

    @classmethod
    def allocate(cls, buffer: BufferType, lanes: Shape = ()) -> Self:
        count = math.prod(lanes)
        base = np.arange(count).reshape(lanes) * buffer.size if lanes else 0
        return cls(poison(count * buffer.nbytes).view(buffer.dtype), buffer.size, base)

    def window(self, start: int, size: int) -> Self:
        return replace(self, size=size, base=self.base + start)

    def array(self, shape: Shape, strides: Shape) -> Array:
        """A view of the array that lies here from its lowest address on."""
        first = self.data[self.base + span(shape, strides)[0] :]
        steps = [stride * first.itemsize for stride in strides]
        # `as_strided` does not keep a dtype that NumPy itself lacks.
        return as_strided(first.view(f"V{first.itemsize}"), shape, steps).view(first.dtype)

    def load(self, offsets: Array, mask: Array | None = None) -> Array:
        return np.asarray(self.data[self._addresses(offsets, mask)])

    def store(self, offsets: Array, values: Array, mask: Array | None = None) -> None:
        addresses = self._addresses(offsets, mask)
        if mask is not None:
            addresses, values, mask = np.broadcast_arrays(addresses, values, mask)
            addresses, values = addresses[mask], values[mask]
        elif addresses.shape != values.shape:
            addresses, values = np.broadcast_arrays(addresses, values)
        self.data[addresses] = values

    def _addresses(self, offsets: Array, mask: Array | None) -> Array:
        offsets = offsets if mask is None else np.where(mask, offsets, 0)
        require_within(offsets, self.size, "offset")
        return np.asarray(self.base + offsets)


def require_within(indices: Array, extent: int, what: str) -> None:
    for index in (indices.min(), indices.max()) if indices.ndim else (indices[()],):
        if not 0 <= index < extent:
            raise InterpretationError(f"the {what} {index} is not in 0 to {extent - 1}")


@dataclass(frozen=True)
class Frame:
    """Where an op runs. The frames of one call share `values`, which each run of a block overwrites."""

    kernels: dict[str, KernelOp]
    scratch: Array
    sizes: Rebinder
    values: dict[SSAValue, Any]
    """An array for each scalar or index, and a `Memory` for each buffer."""
    lanes: Shape = ()
    active: Array | None = None
    """The lanes whose loads, stores and terms count. None means all."""

    def __getitem__(self, value: SSAValue) -> Any:
        return self.values[value]

    def __setitem__(self, value: SSAValue, content: Array | Memory) -> None:
        self.values[value] = content

    def offsets(self, index: Index, variables: Sequence[Any]) -> Array:
        """The value of an index in each lane, from that of each of its variables."""
        return np.asarray(index.evaluate(lambda var: variables[var.id]), INDEX)

    def where(self, mask: Array) -> Self:
        return replace(self, active=mask if self.active is None else self.active & mask)

    def branch(self, is_taken: Array) -> Self | None:
        """The frame of the lanes that take a branch, unless none does."""
        inner = self.where(is_taken) if is_taken.ndim else self
        return inner if is_taken.any() and (inner.active is None or inner.active.any()) else None

    def spread(self, steps: range) -> tuple[Self, Array]:
        """A frame with a lane for each step, and the step of each lane."""
        positions = np.arange(steps.start, steps.stop, steps.step, dtype=INDEX)
        return replace(self, lanes=(len(steps), *self.lanes)), positions.reshape(-1, *[1] * len(self.lanes))

    def iterations(self, steps: range, *, at_once: bool) -> Iterator[tuple[Self, Array]]:
        """The frames that run a loop's steps, each with its positions. A single step adds no axis."""
        width = max(MOST_LANES // math.prod(self.lanes), 1) if at_once else 1
        for start in range(0, len(steps), width):
            piece = steps[start : start + width]
            yield self.spread(piece) if len(piece) > 1 else (self, np.array(piece.start, INDEX))
