"""Which outside arrays share memory with one that the trace writes.

A trace first assumes that none do. If that turns out wrong, it is repeated with each group of overlapping
arrays on one storage. Plans guard distances between arrays, never addresses.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from tenfold.dialects.affine.sizes import UndecidedError, is_symbolic
from tenfold.dialects.types import Shape
from tenfold.errors import CompileError
from tenfold.frontend import layout
from tenfold.frontend.capture.recorder import Origin, Recorder
from tenfold.runtime import plan
from tenfold.size_expressions import expressions

_OVERLAP_SEARCH_STEPS: Any = 100_000


def is_awkward(array: NDArray[Any]) -> bool:
    """Whether generated code cannot address the array's elements."""
    odd = any(
        step % array.itemsize for size, step in zip(array.shape, array.strides, strict=True) if size > 1
    )
    return not array.dtype.isnative or (array.size > 0 and (odd or not array.flags.aligned))


def write_back(original: NDArray[Any], copy: NDArray[Any], before: NDArray[Any]) -> None:
    """Store what the program has changed in its copy of an awkward array. Threads may share the rest."""
    bits = np.dtype((np.void, copy.itemsize))
    np.copyto(original, copy, where=copy.view(bits) != before.view(bits))


class Footprint(NamedTuple):
    """The bytes that an array spans, from `address + low` up to `address + high`."""

    origin: Origin
    written: bool
    address: int | None
    """None for a `Spec`, which overlaps nothing."""
    low: int
    high: int
    traced: layout.Strided
    """Its sizes may be symbolic, while `low` and `high` are those of this call."""

    @classmethod
    def of(cls, origin: Origin, traced: layout.Strided, written: bool) -> Self:
        is_actual = isinstance(array := origin.value, np.ndarray)
        address = array.ctypes.data if is_actual else None
        return cls(origin, written, address, *_span(array if is_actual else traced), traced)

    @property
    def is_symbolic(self) -> bool:
        return is_symbolic(*self.traced.shape, *self.traced.strides)

    def distance_if_meeting(self, other: "Footprint") -> int | None:
        if self.address is None or other.address is None:
            return 0 if self is other else None
        distance = other.address - self.address
        return distance if distance + other.low < self.high and self.low < distance + other.high else None


def _span(array: layout.Strided) -> tuple[int, int]:
    axes = list(zip(array.shape, array.strides, strict=True))
    low = sum((size - 1) * step for size, step in axes if step < 0)
    return low, low + sum((size - 1) * abs(step) for size, step in axes) + array.itemsize


class Group(NamedTuple):
    """The storage that overlapping arrays share: flat, unless they are all the very same view."""

    address: int
    shape: Shape
    strides: Shape
    is_flat: bool


@dataclass(frozen=True)
class Elements:
    """Which memory an array shows. A view that each trace takes anew, as of a sparse matrix, is the same."""

    address: int
    dtype: np.dtype[Any]
    shape: Shape
    strides: Shape
    owner: NDArray[Any] = field(compare=False)
    """Keeps another array from getting the address."""

    @classmethod
    def of(cls, array: NDArray[Any]) -> Self:
        return cls(array.ctypes.data, array.dtype, array.shape, array.strides, array)


@dataclass
class Sharing:
    groups: dict[Elements, Group] = field(default_factory=dict)
    """For each member."""
    keeps_identities: bool = False
    """One array that is reached twice is one tracer, because the function could tell."""
    device_views: dict[int, tuple[object, Any]] = field(default_factory=dict, compare=False)
    """Other libraries' arrays, with device views that keep their identities from trace to trace."""
    has_tensors: bool = False
    """The function reaches a Tensor, so `backward` may come to differentiate it."""


def find_groups(footprints: Sequence[Footprint]) -> dict[Elements, Group]:
    actual = {id(x.origin.value): x for x in footprints if x.address is not None}
    reached = [id(x.origin.value) for x in footprints]
    groups: dict[int, Group] = {}
    for start in footprints:
        if not start.written or start.address is None or id(start.origin.value) in groups:
            continue
        members = {id(start.origin.value): actual[id(start.origin.value)]}
        pending = [start]
        while pending:
            member = pending.pop()
            joining = {key: x for key, x in actual.items() if key not in members and _share(member, x)}
            members |= joining
            pending += joining.values()
        if (
            len(members) > 1
            or reached.count(id(start.origin.value)) > 1
            or layout.may_repeat(start.origin.value)
        ):
            groups |= dict.fromkeys(members, _group(list(members.values())))
    return {Elements.of(actual[key].origin.value): group for key, group in groups.items()}


def guard_overlaps(recorder: Recorder, footprints: Sequence[Footprint]) -> None:
    """Written arrays keep their distances from the arrays within their spans, and meet no others."""
    counts = []
    for position, written in enumerate(footprints):
        if written.written and written.is_symbolic and layout.may_repeat(written.traced):
            raise UndecidedError(f"`{written.origin.name}` may overlap itself")
        if written.written and len(footprints) > 1:
            distances = [(x, written.distance_if_meeting(x)) for x in footprints if x is not written]
            meeting = [(other, distance) for other, distance in distances if distance is not None]
            for other, distance in meeting:
                if written.is_symbolic or other.is_symbolic:
                    raise UndecidedError(f"`{written.origin.name}` interleaves with `{other.origin.name}`")
                recorder.guard(plan.Distance(written.origin.operand, other.origin.operand, distance))
            counts.append((position, 1 + len(meeting)))
    if counts:
        ends = (expressions(_span(x.traced)) if x.is_symbolic else (x.low, x.high) for x in footprints)
        spans = tuple((x.origin.operand, low, high) for x, (low, high) in zip(footprints, ends, strict=True))
        recorder.guard(plan.Overlaps(spans, tuple(counts), plan.Constant(np.zeros(len(spans), np.int64))))


def _share(a: Footprint, b: Footprint) -> bool:
    """Interleaved arrays, such as two columns of a matrix, meet without sharing an element."""
    if a.distance_if_meeting(b) is None:
        return False
    try:
        return np.shares_memory(a.origin.value, b.origin.value, max_work=_OVERLAP_SEARCH_STEPS)
    except np.exceptions.TooHardError:
        return True


def _group(members: Sequence[Footprint]) -> Group:
    arrays = [member.origin.value for member in members]
    first, addresses = arrays[0], [array.ctypes.data for array in arrays]
    in_step = all((address - addresses[0]) % first.itemsize == 0 for address in addresses)
    if not in_step or any(array.dtype != first.dtype or is_awkward(array) for array in arrays):
        names = " and ".join(f"`{member.origin.name}`" for member in members)
        raise CompileError(
            f"The function writes memory that is reached more than once, through {names}, "
            "and not as aligned elements of one native dtype.",
            "Pass a copy of the array that is only read, or take the other view inside the function.",
        )
    views = {(array.ctypes.data, array.shape, array.strides) for array in arrays}
    if len(views) == 1 and not layout.may_repeat(first):
        return Group(addresses[0], first.shape, first.strides, is_flat=False)
    low = min(address + member.low for address, member in zip(addresses, members, strict=True))
    high = max(address + member.high for address, member in zip(addresses, members, strict=True))
    return Group(low, ((high - low) // first.itemsize,), (first.itemsize,), is_flat=True)
