"""Decides which arrays share a buffer: updates happen in place, and results are built where they belong."""

import math
from collections import defaultdict
from collections.abc import Iterator, Sequence
from copy import copy as shallow_copy

from xdsl.dialects.builtin import LocationAttr
from xdsl.ir import Block

from tenfold.dialects.kernel import Index
from tenfold.dialects.ten.regions import returned
from tenfold.dialects.types import array_type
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
    bound_for = {arrays[x]: to for result, to in results for x in versions(result) if x in arrays}

    steps: list[Sketch | Call] = []
    for step in inlined.steps:
        if isinstance(step, Call):
            steps += [*_seeds(step, bound_for), step]
        else:
            steps += _update(step, bound_for) if step.window else [step]
    deliveries = [(arrays[result], to) for result, to in results if to.type.size]
    assert block.last_op is not None
    return steps + _deliver(deliveries, list(arrays.values()), steps, block.last_op.location)


def _expendable(copy: Sketch, bound_for: dict[Array, Buffer]) -> Array | None:
    """The array that is copied, if nobody needs it afterwards and its memory may be overwritten."""
    old = copy.root.source
    if old is None or old.last_use > copy.time:
        return None
    return old if old.buffer.role is Role.TEMPORARY or bound_for.get(copy.target) is old.buffer else None


def _seeds(call: Call, bound_for: dict[Array, Buffer]) -> Iterator[Sketch]:
    taken = {operand.buffer for operand in call.operands}
    for copy in call.seeds:
        if (old := _expendable(copy, bound_for)) is None or old.buffer in taken:
            yield copy
        else:
            copy.target.buffer = old.buffer
            taken.add(old.buffer)


def _update(copy: Sketch, bound_for: dict[Array, Buffer]) -> list[Sketch]:
    """The steps of an update: without its copy, if the old array is not needed any more."""
    part = copy.window
    assert part is not None
    if (old := _expendable(copy, bound_for)) is None:
        return [copy, part]
    hazards = {read for read in old.reads if read.sketch is part and not _survives(read, part)}
    if hazards and (2 * part.size > copy.size or hazards & _cone(part, _symbols(part, part.indices))):
        return [copy, part]
    copy.target.buffer = old.buffer
    return _staged(part) if hazards else [part]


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


def _staged(write: Sketch) -> list[Sketch]:
    """Compute all the new values into a temporary before writing any of them."""
    first = shallow_copy(write)
    first.axes = [Axis(axis.var, Order.PARALLEL) for axis in write.axes]
    first.target = Array.temporary(array_type([axis.var.extent for axis in write.axes], write.root.dtype))
    first.indices, first.accumulate = indices_of(first.axes), None
    write.root = Element(write, first.indices, write.root.dtype, source=first.target)
    return [first, write]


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
