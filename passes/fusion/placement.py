"""Decides which arrays share a buffer: updates happen in place, and results are built where they belong.

If an updated array is still needed, one of the two has to move. Usually the update does, into a copy. In an
argument's memory it is the old array that moves, since copying the whole back would store elements that the
function never wrote, over what other threads may have put there.
"""

import math
from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence
from copy import copy as shallow_copy
from dataclasses import dataclass, replace

from xdsl.dialects.builtin import LocationAttr
from xdsl.ir import Block, BlockArgument, SSAValue

from tenfold.dialects import ten
from tenfold.dialects.kernel import Index
from tenfold.dialects.ten.regions import returned
from tenfold.dialects.types import array_type
from tenfold.passes.effects import always_fails
from tenfold.passes.fusion.control import versions
from tenfold.passes.fusion.inlining import Inlined
from tenfold.passes.fusion.sketches import (
    FIRST_SYMBOL,
    Array,
    Axis,
    Buffer,
    Call,
    Element,
    Order,
    Role,
    Sketch,
    copy_sketch,
    indices_of,
)


def place(
    block: Block, inlined: Inlined, arguments: Sequence[Buffer], destinations: Sequence[Buffer]
) -> list[Sketch | Call]:
    """Give the steps that remain. The destination of a result may be one of the arguments."""
    arrays = inlined.arrays
    for argument, buffer in zip(block.args, arguments, strict=True):
        arrays[argument].buffer = buffer
    results = list(zip(returned(block), destinations, strict=True))
    returns = not always_fails(block)
    bound_for = _bound_for(arrays, results if returns else None)
    placer = _Placer(
        inlined.steps, bound_for, list(arrays.values()), [arrays[x] for x, _ in results], returns
    )
    steps: list[Sketch | Call] = []
    for step in inlined.steps:
        if isinstance(step, Call):
            steps += [*placer.seeds(step), step]
        else:
            steps += placer.update(step) if step.window else [step]
    deliveries = [(array, to) for array, to in zip(placer.results, destinations, strict=True) if to.type.size]
    assert block.last_op is not None
    return steps + _deliver(deliveries, placer.arrays, steps, block.last_op.location)


def _bound_for(
    arrays: dict[SSAValue, Array], results: list[tuple[SSAValue, Buffer]] | None
) -> dict[Array, Buffer]:
    """Where each array's last version will end. A block that always fails has no results."""

    def home(value: SSAValue) -> Buffer | None:
        *_, origin = versions(value)
        is_home = isinstance(origin, BlockArgument) and arrays[origin].buffer.home_of is not None
        return arrays[origin].buffer if is_home else None

    if results is None:
        # Nothing comes after, so a written argument may be overwritten for as long as no state needs it.
        return {array: buffer for value, array in arrays.items() if (buffer := home(value))}
    # Where results share a version, the one that stays at home has it.
    results = sorted(results, key=lambda result: home(result[0]) is result[1])
    return {arrays[x]: to for result, to in results for x in versions(result) if x in arrays}


@dataclass
class _Placer:
    steps: list[Sketch | Call]
    bound_for: dict[Array, Buffer]
    arrays: list[Array]
    results: list[Array]
    returns: bool

    def seeds(self, call: Call) -> Iterator[Sketch]:
        taken: set[Buffer] = set()
        for copy in call.seeds:
            old = copy.root.source
            if old is None or old.buffer in taken:
                yield copy
                continue
            is_operand = any(operand.buffer is old.buffer for operand in call.operands)
            if self.must_stay(copy, old):
                yield from self.set_aside(old, copy) if is_operand or old.last_use > copy.time else ()
            elif is_operand or not self.is_expendable(copy, old):
                yield copy
                continue
            copy.target.buffer = old.buffer
            taken.add(old.buffer)

    def update(self, copy: Sketch) -> list[Sketch]:
        """The steps of an update: without its copy, if it can be done in place."""
        part, old = copy.window, copy.root.source
        assert part is not None
        if old is None or not ((must_stay := self.must_stay(copy, old)) or self.is_expendable(copy, old)):
            return [copy, part]
        hazards = {read for read in old.reads if read.sketch is part and not _survives(read, part)}
        moves_its_target = bool(hazards & _cone(part, _symbols(part, part.indices)))
        if not must_stay and hazards and (2 * part.size > copy.size or moves_its_target):
            return [copy, part]
        copy.target.buffer = old.buffer
        if old.last_use > copy.time or moves_its_target:
            return [*self.set_aside(old, copy, hazards), part]
        return _staged(part, old) if hazards else [part]

    def must_stay(self, copy: Sketch, old: Array) -> bool:
        """Whether the copy would take a version of an argument out of its memory, only to return."""
        is_home = old.buffer.home_of is not None and self.returns
        return is_home and self.bound_for.get(copy.target) is old.buffer

    def is_expendable(self, copy: Sketch, old: Array) -> bool:
        """Whether nobody needs the old array afterwards, and its memory may be overwritten."""
        is_ours = old.buffer.role is Role.TEMPORARY or self.bound_for.get(copy.target) is old.buffer
        return is_ours and old.last_use <= copy.time

    def set_aside(self, old: Array, at: Sketch, hazards: Collection[Element] = ()) -> list[Sketch]:
        """Copy the old array for its later readers, and for `hazards`."""
        self.arrays.append(snapshot := Array.temporary(old.type))
        for read in old.reads:
            if read.sketch.time > at.time or read in hazards:
                read.read(snapshot)
        old.reads = [read for read in old.reads if read.source is old]
        snapshot.last_use, old.last_use = max(old.last_use, at.time), at.time
        calls = (step for step in self.steps if isinstance(step, Call) and step.time >= at.time)
        for users in (self.results, *(call.operands for call in calls)):
            users[:] = [snapshot if array is old else array for array in users]
        return [copy_sketch(at.time, old, snapshot, at.location)]


def _survives(read: Element, write: Sketch) -> bool:
    """Whether the element is read before `write` overwrites it, in whatever order the loops run."""
    if read.indices == write.indices and all(axis.order is Order.PARALLEL for axis in write.axes):
        return True
    return any(_never_meet(a, b) for a, b in zip(read.indices, write.indices, strict=True))


def _never_meet(a: Index, b: Index) -> bool:
    return a.high < b.low or b.high < a.low


def _symbols(sketch: Sketch, indices: tuple[Index, ...]) -> list[Element]:
    return [sketch.symbols[var] for index in indices for var in index.variables if var.id >= FIRST_SYMBOL]


def _cone(sketch: Sketch, roots: list[Element]) -> set[Element]:
    """The elements that computing `roots` needs."""
    seen: set[Element] = set()
    while roots:
        if (element := roots.pop().resolved()) not in seen:
            seen.add(element)
            roots += element.operands + _symbols(sketch, element.indices)
    return seen


def _staged(write: Sketch, old: Array) -> list[Sketch]:
    """Compute all the new values into temporaries before writing any of them."""
    steps = []

    def staged(element: Element) -> Element:
        steps.append(first := shallow_copy(write))
        first.axes = [Axis(axis.var, Order.PARALLEL) for axis in write.axes]
        first.target = Array.temporary(array_type([axis.var.extent for axis in write.axes], element.dtype))
        first.indices, first.accumulate, first.root = indices_of(first.axes), None, element
        return Element(write, first.indices, element.dtype, source=first.target)

    def is_kept(element: Element) -> bool:
        read = element.resolved()
        return read.source is old and read.indices == write.indices and _survives(read, write)

    root = write.root.resolved()
    if old.buffer.home_of is not None and root.op is ten.SelectOp and any(map(is_kept, root.operands[1:])):
        # The selection stays with the store, which it guards.
        write.root = replace(root, operands=[x if is_kept(x) else staged(x) for x in root.operands])
    else:
        write.root = staged(write.root)
    return [*steps, write]


def _deliver(
    deliveries: list[tuple[Array, Buffer]],
    arrays: list[Array],
    steps: list[Sketch | Call],
    location: LocationAttr,
) -> list[Sketch]:
    """Move each result's temporary into its destination, or else give the copies that take it there."""
    tenants: dict[Buffer, list[Array]] = defaultdict(list)
    for array in arrays:
        tenants[array.buffer].append(array)
    writers: dict[Buffer, list[Sketch | Call]] = defaultdict(list)
    for step in steps:
        for array in step.results if isinstance(step, Call) else [step.target]:
            writers[array.buffer].append(step)

    for array, destination in deliveries:
        source = array.buffer
        if source.role is Role.TEMPORARY and _is_vacant(tenants[destination], writers[source]):
            for tenant in tenants[source]:
                tenant.buffer = destination

    early: list[Sketch] = []
    late: list[Sketch] = []
    for array, destination in deliveries:
        if array.buffer is destination:
            continue
        if array.buffer.role is Role.ARGUMENT and destination.role is Role.ARGUMENT:
            # Another copy may be about to overwrite this source, as in a swap.
            early.append(copy_sketch(math.inf, array, Array.temporary(array.type), location))
            array = early[-1].target
        copy = copy_sketch(math.inf, array, Array(array.type, destination), location)
        (late if destination.role is Role.ARGUMENT else early).append(copy)
    return early + late


def _is_vacant(tenants: list[Array], writers: list[Sketch | Call]) -> bool:
    """Whether the arrays in a buffer are done with by the time that `writers` start on it."""
    first = writers[0]
    last_use = max((tenant.last_use for tenant in tenants), default=-1)
    if last_use != first.time:
        return last_use < first.time
    if isinstance(first, Call) or any(other.time == first.time for other in writers[1:]):
        return False
    reads = [read for tenant in tenants for read in tenant.reads if read.sketch.time == first.time]
    elementwise = all(axis.order is Order.PARALLEL for axis in first.axes)
    return elementwise and all(read.sketch is first and read.indices == first.indices for read in reads)
