"""Decides which arrays share a buffer: updates happen in place, and results are built where they belong."""

import math
from collections import defaultdict
from collections.abc import Iterator
from copy import copy as shallow_copy

from xdsl.ir import SSAValue

from tenfold.dialects import ten
from tenfold.dialects.kernel import Index
from tenfold.dialects.types import array_type, dense_strides, type_of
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


def place(function: ten.FuncOp, inlined: Inlined) -> tuple[list[Buffer], list[Sketch | Call]]:
    """Give the buffers of the arguments and then the returned results, and the steps that remain."""
    arrays, externals = inlined.arrays, []
    for argument, strides in zip(function.body.args, function.argument_strides, strict=True):
        declared = type_of(argument)
        externals.append(Buffer(declared, Role.ARGUMENT, strides or dense_strides(declared.shape)))
        arrays[argument].buffer = externals[-1]

    destinations, bound_for = [], {}
    results = function.terminator.operands
    for result, strides, position in zip(results, function.result_strides, function.into, strict=True):
        if position is None:
            externals.append(
                Buffer(type_of(result), Role.RESULT, strides or dense_strides(type_of(result).shape))
            )
        else:
            bound_for |= {arrays[x]: externals[position] for x in _versions(result) if x in arrays}
        destinations.append(externals[-1 if position is None else position])

    steps: list[Sketch | Call] = []
    for step in inlined.steps:
        steps += _update(step, bound_for) if isinstance(step, Sketch) and step.window else [step]
    deliveries = [(arrays[x], to) for x, to in zip(results, destinations, strict=True) if type_of(x).size]
    return externals, steps + _deliver(function, deliveries, list(arrays.values()), steps)


def _versions(value: SSAValue) -> Iterator[SSAValue]:
    while isinstance(value.owner, ten.UpdateOp | ten.ScatterOp):
        yield value
        value = value.owner.operands[0]


def _update(copy: Sketch, bound_for: dict[Array, Buffer]) -> list[Sketch]:
    """The steps of an update: without its copy, if the old array is not needed any more."""
    part, old = copy.window, copy.root.source
    assert part is not None
    if old is None or old.last_use > copy.time:
        return [copy, part]
    if old.buffer.role is not Role.TEMPORARY and bound_for.get(copy.target) is not old.buffer:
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
    function: ten.FuncOp,
    deliveries: list[tuple[Array, Buffer]],
    arrays: list[Array],
    steps: list[Sketch | Call],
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

    early, late, location = [], [], function.terminator.location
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
