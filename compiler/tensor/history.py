"""What was computed from what.

A history never holds a Tensor, so it has no cycles, and goes with its last user. It never changes, except
that the history of a gradient expires (see `gradients.py`).
"""

from __future__ import annotations

import itertools
import weakref
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from typing import TYPE_CHECKING, Any, Protocol, TypeAlias

from numpy.typing import NDArray

from tenfold.errors import CompileError
from tenfold.frontend.trace import active_trace
from tenfold.runtime.devices.array import duplicate
from tenfold.runtime.devices.memory import DeviceView

if TYPE_CHECKING:
    from tenfold.tensor.array import Tensor
    from tenfold.tensor.gradients import Derivation
    from tenfold.tensor.programs import NodeProgram

Array: TypeAlias = NDArray[Any]
"""On the host, or the `DeviceView` of one on a device."""
Positions: TypeAlias = tuple[int, ...]


_recording = ContextVar("recording", default=True)
is_recording = _recording.get


@contextmanager
def no_grad() -> Iterator[None]:
    """In this block, or in the function that it decorates, operations on Tensors record no history."""
    if active_trace() is not None:
        raise CompileError(
            "tenfold.no_grad has no meaning inside a compiled function, which is recorded as a whole.",
            "Put it around the call, or use tenfold.stop_gradient.",
        )
    token = _recording.set(False)
    try:
        yield
    finally:
        _recording.reset(token)


class Version:
    """What a Tensor is between two recorded writes: a leaf, or the result at `position` of a node."""

    __slots__ = (
        "array",
        "derivations",
        "is_saved",
        "is_used",
        "name",
        "node",
        "owner",
        "position",
        "records",
    )

    def __init__(self, array: Array, records: bool, node: TapeNode | None = None, position: int = 0) -> None:
        self.array = array
        self.records = records
        self.node = node
        self.position = position
        self.owner: weakref.ref[Tensor] | None = None
        self.name: str | None = None
        self.is_saved = False
        """A node relies on the contents of `array`, so that must be copied before anybody can write it."""
        self.is_used = False
        """A recorded operation has computed with it."""
        self.derivations: list[weakref.ref[Derivation]] | None = None
        """Those that have reached this leaf since it was last updated."""

    @property
    def tensor(self) -> Tensor | None:
        """The Tensor that it is, unless that has gone or has been written since."""
        tensor = None if self.owner is None else self.owner()
        return tensor if tensor is not None and tensor._version is self else None


class Traceable(Protocol):
    def program(
        self, node: TapeNode, active: Positions, results: dict[int, Version]
    ) -> tuple[NodeProgram, Sequence[Array]]:
        """What the node computed, and the operands that follow the node's own.

        `results` has a cotangent for each result that matters, by position.
        """


numbers = itertools.count(0, 1 << 32)
"""The gaps are for the nodes that a `Derivation` records later."""


class TapeNode:
    """One operation. For each operand it has the Tensor's version, if any, and the contents at that time."""

    __slots__ = ("derivation", "inputs", "number", "op", "recipe", "saved")

    def __init__(
        self, op: str, recipe: Traceable, inputs: Sequence[Version | None], saved: Sequence[Version | Array]
    ) -> None:
        latest = None
        for x in inputs:
            if x is not None and x.node is not None and (derivation := x.node.derivation) is not None:
                if derivation.has_expired:
                    # No gradient can pass through here, so nothing need be kept for one.
                    latest, inputs, saved = derivation, (), ()
                    break
                if latest is None or derivation.number > latest.number:
                    latest = derivation
        self.op = op
        self.recipe = recipe
        self.inputs = inputs
        self.saved = saved
        self.number = next(numbers)
        """Greater than that of any node which it depends on."""
        self.derivation: Derivation | None = latest
        """That of the latest gradient which it depends on."""

    @property
    def operands(self) -> list[Array]:
        return [x.array if isinstance(x, Version) else x for x in self.saved]


_LARGEST_ALWAYS_COPIED = 1 << 12
_snapshots: weakref.WeakValueDictionary[tuple[Any, ...], Array] = weakref.WeakValueDictionary()


def snapshot(array: Array) -> Array:
    """A copy that nobody writes. A large array that has not changed, such as a weight, is kept only once."""
    if type(array) is DeviceView:
        return duplicate(array)
    if not array.dtype.isnative:
        return array.astype(array.dtype.newbyteorder())
    if array.nbytes <= _LARGEST_ALWAYS_COPIED:
        return array.copy("K")
    place = array.ctypes.data, array.shape, array.strides, array.dtype
    if (kept := _snapshots.get(place)) is None or not _same_bits(kept, array):
        kept = _snapshots[place] = array.copy("K")
    return kept


def _same_bits(a: Array, b: Array) -> bool:
    if a.dtype.kind == "c":
        return _same_bits(a.real, b.real) and _same_bits(a.imag, b.imag)
    a, b = a.view(f"u{a.itemsize}"), b.view(f"u{a.itemsize}")
    # A weight that has been updated differs at once.
    return a.item(0) == b.item(0) and a.item(-1) == b.item(-1) and bool((a == b).all())
