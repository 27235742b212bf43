"""In-place bufferization: lets values share a buffer, where that removes a copy and nobody can tell.

    %new = loop.alloc : f32[8]
    loop.generic (i0 < 8) purpose="init" { %new[i0] = %x[i0] }
    loop.generic (i0 < 2) { %new[i0] = %y[i0] }                   loop.generic (i0 < 2) { %x[i0] = %y[i0] }
    loop.copy ins(%new) outs(%x)

An update overwrites its operand when nobody needs that later, a loop's carries do the same, and a result is
built where it is to end. What remains of each `loop.copy` becomes ordinary nests. MLIR's One-Shot Bufferize
decides the same questions, by the same test: is there a read after the write?

If an updated array is still needed, one of the two has to move. Usually the update does, into a copy. In an
argument's memory it is the old array that moves, since copying the whole back would store elements that the
function never wrote, over what other threads may have put there.
"""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple

from xdsl.context import Context
from xdsl.dialects.builtin import LocationAttr, ModuleOp
from xdsl.ir import Block, Operation
from xdsl.passes import ModulePass

from tenfold.dialects import kernel, loop, ten
from tenfold.dialects.affine.sizes import hint
from tenfold.dialects.loop import Buffer
from tenfold.dialects.loop.nests import (
    Axis,
    GenericNest,
    Indices,
    IteratorType,
    Node,
    axes_over,
    indices_of,
    symbols_in,
)
from tenfold.dialects.loop.program import blocks_of_steps
from tenfold.dialects.types import ArrayType, array_type
from tenfold.passes.lower.steps import drop_unused_buffers, has, loop_functions, replace_steps, steps_in

_THIN = 4
"""An update that writes so many times more than it reads from under itself saves only what it reads."""


class Bufferize(ModulePass):
    name = "bufferize"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        for function in loop_functions(op):
            if has(function.body, loop.CopyOp):
                _BlockBufferizer(function.body, {}, set(function.arguments)).run()
                for block in blocks_of_steps(function.body):
                    drop_unused_buffers(block)


@dataclass(eq=False)
class _Array:
    """The value that a buffer held while it had only one, and the buffer that now holds it."""

    buffer: Buffer
    reads: list[_Read] = field(default_factory=list)
    last_use: float = -1
    previous: _Array | None = None
    """The version that it starts as a copy of."""

    def versions(self) -> list[_Array]:
        """Itself, and then each earlier one that it could overwrite."""
        versions = [self]
        while versions[-1].previous is not None:
            versions.append(versions[-1].previous)
        return versions


@dataclass(eq=False)
class _Write:
    """A nest, with the array in each slot. The nests and the step that make one value have one time."""

    time: float
    nest: GenericNest
    arrays: dict[int, _Array] = field(default_factory=dict)
    op: Operation | None = None

    @property
    def target(self) -> _Array:
        return self.arrays[0]

    @property
    def copied(self) -> _Array | None:
        """The array of which it makes an exact copy, if it does."""
        nest = self.nest
        root = nest.nodes[nest.root]
        if root.op is not kernel.LoadOp or nest.indices[root.slot] != nest.indices[0]:
            return None
        source = self.arrays[root.slot]
        return source if source.buffer.type == self.target.buffer.type else None

    def read(self, slot: int, array: _Array) -> None:
        self.arrays[slot] = array
        array.reads.append(_Read(self, slot))
        array.last_use = max(array.last_use, self.time)

    def written(self) -> Operation:
        buffers = tuple(b and self.arrays[slot].buffer for slot, b in enumerate(self.nest.buffers))
        if self.op is not None and buffers == self.nest.buffers:
            return self.op
        return loop.GenericOp.of(replace(self.nest, buffers=buffers))


class _Read(NamedTuple):
    by: _Write
    slot: int

    @property
    def indices(self) -> Indices:
        return self.by.nest.indices[self.slot]


@dataclass(eq=False)
class _Opaque:
    time: float
    op: loop.StepOp
    ins: list[_Array]
    outs: list[_Array]
    seeds: list[_Write] = field(default_factory=list)
    """The copies that fill those of its outs which it then changes in place, such as a loop's carries."""


class _BlockBufferizer:
    def __init__(self, block: Block, outer: Mapping[Buffer, Buffer], arguments: set[Buffer]) -> None:
        """`outer` tells where the outer block has put its values. `arguments` hold values on entry."""
        self.block, self.outer, self.arguments = block, outer, arguments
        self.named: dict[Buffer, _Array] = {}
        self.arrays: list[_Array] = []
        self.temporaries: set[Buffer] = {op for op in block.ops if isinstance(op, loop.AllocOp)}
        self.returns = not any(map(_always_fails, block.ops))
        ops = steps_in(block)
        self.save = ops.pop() if isinstance(ops[-1], loop.SaveOp) else None
        self.copy = ops.pop()
        self.steps = self._read_steps(ops)
        self.saved = self.save.ins if self.save else []
        results = self._results()
        self.results, self.destinations = [x for x, _ in results], [to for _, to in results]
        for array in self.results:
            array.last_use = math.inf
        self.bound_for = self._bound_for(results)

    def run(self) -> None:
        steps: list[_Write | _Opaque] = []
        pending = self.steps[::-1]
        while pending:
            step = pending.pop()
            if isinstance(step, _Opaque):
                steps += [*self._seed(step), step]
            elif pending and isinstance(part := pending[-1], _Write) and _is_update(step, part):
                steps += self._update(step, part)
                pending.pop()
            else:
                steps.append(step)
        steps += self._deliver(steps)

        inner = [(step, step.op.buffers) for step in steps if isinstance(step, _Opaque)]
        for step, _ in inner:
            step.op.operands = [array.buffer.result for array in step.ins + step.outs]
        ops = [step.op if isinstance(step, _Opaque) else step.written() for step in steps]
        replace_steps(self.block, ops + ([loop.SaveOp.of(self.saved)] if self.save else []))
        if self.save and self.block.last_op:
            self.block.last_op.location = self.save.location
        for step, before in inner:
            _bufferize_blocks(step, dict(zip(before, step.op.buffers, strict=True)))

    # Liveness

    def _array(self, buffer: Buffer) -> _Array:
        if buffer not in self.named:
            self.named[buffer] = _Array(self.outer.get(buffer, buffer))
            self.arrays.append(self.named[buffer])
        return self.named[buffer]

    def _temporary(self, type: ArrayType) -> _Array:
        self.temporaries.add(buffer := loop.AllocOp.of(type))
        return self._array(buffer)

    def _read_steps(self, ops: Sequence[loop.GenericOp | loop.StepOp]) -> list[_Write | _Opaque]:
        steps: list[_Write | _Opaque] = []
        time = 0
        for position, op in reversed(list(enumerate(ops))):
            if isinstance(op, loop.StepOp):
                time, ins = position, list(map(self._array, op.ins))
                steps.append(_Opaque(time, op, ins, list(map(self._array, op.outs))))
                for array in ins:
                    array.last_use = max(array.last_use, time)
                continue
            nest, following = op.nest, steps[-1] if steps else None
            target = self._array(nest.target)
            if nest.purpose != "pack" and not (following and target in _targets(following)):
                time = position
            write = _Write(time, nest, {0: target}, op)
            for slot, buffer in enumerate(nest.buffers):
                if slot and buffer is not None:
                    write.read(slot, self._array(buffer))
            if nest.purpose == "init":
                target.previous = write.copied
            if nest.purpose == "init" and isinstance(following, _Opaque) and target in following.outs:
                following.seeds.insert(0, write)
            else:
                steps.append(write)
        return steps[::-1]

    def _results(self) -> list[tuple[_Array, Buffer]]:
        """Each result with its destination. A handler need not copy what lies in a safe place already."""
        pairs = list(zip(map(self._array, self.copy.ins), self.copy.outs, strict=True))
        if not isinstance(self.block.parent_op(), loop.FallibleOp):
            return [(array, self.outer.get(to, to)) for array, to in pairs]
        results = [(array, to) for array, to in pairs if array.buffer is not to and to not in self.saved]
        safe = self.arguments - {to for _, to in results}
        in_place = {to: array.buffer for array, to in pairs if to in self.saved and array.buffer in safe}
        results += [(array, to) for array, to in pairs if to in self.saved and to not in in_place]
        self.saved = [in_place.get(buffer, buffer) for buffer in self.saved]
        return results

    def _bound_for(self, results: list[tuple[_Array, Buffer]]) -> dict[_Array, Buffer]:
        """Where each array's last version will end."""

        def home(array: _Array) -> Buffer | None:
            origin = array.versions()[-1].buffer
            return origin if origin.is_written_argument and origin in self.arguments else None

        if not self.returns:
            # Nothing comes after, so a written argument may be overwritten for as long as no state needs it.
            return {array: buffer for array in self.arrays if (buffer := home(array))}
        # Where results share a version, the one that stays at home has it.
        results = sorted(results, key=lambda result: home(result[0]) is result[1])
        return {array: to for result, to in results for array in result.versions()}

    # Updates in place

    def _seed(self, step: _Opaque) -> Iterator[_Write]:
        taken: set[Buffer] = set()
        for copy in step.seeds:
            old = copy.copied
            if old is None or old.buffer in taken:
                yield copy
                continue
            is_operand = any(operand.buffer is old.buffer for operand in step.ins)
            if self._must_stay(copy, old):
                if is_operand or old.last_use > copy.time:
                    yield self._set_aside(old, copy)
            elif is_operand or not self._is_expendable(copy, old):
                yield copy
                continue
            copy.target.buffer = old.buffer
            taken.add(old.buffer)

    def _update(self, copy: _Write, part: _Write) -> list[_Write]:
        """The steps of an update: without its copy, if it can be done in place."""
        old = copy.copied
        if old is None or not ((must_stay := self._must_stay(copy, old)) or self._is_expendable(copy, old)):
            return [copy, part]
        hazards = {read for read in old.reads if read.by is part and not _survives(read.indices, part.nest)}
        address = (part.nest.nodes[n].slot for n in _cone(part.nest, []))
        moves_its_target = bool(hazards) and any(_Read(part, slot) in hazards for slot in address)
        are_thin = _THIN * sum(_reach(part.nest, read.slot) for read in hazards) <= part.nest.size_hint
        is_large = 2 * part.nest.size_hint > copy.nest.size_hint and not are_thin
        if not must_stay and hazards and (is_large or moves_its_target):
            return [copy, part]
        copy.target.buffer = old.buffer
        if old.last_use > copy.time or moves_its_target:
            return [self._set_aside(old, copy, hazards), part]
        if not hazards:
            return [part]
        return self._staged(part, _loads_of(part.nest, hazards) if are_thin else _new_values(part, old))

    def _must_stay(self, copy: _Write, old: _Array) -> bool:
        """Whether the copy would take a version of an argument out of its memory, only to return."""
        is_home = old.buffer.is_written_argument and self.returns
        return is_home and self.bound_for.get(copy.target) is old.buffer

    def _is_expendable(self, copy: _Write, old: _Array) -> bool:
        """Whether nobody needs the old array afterwards, and its memory may be overwritten."""
        is_ours = old.buffer in self.temporaries or self.bound_for.get(copy.target) is old.buffer
        return is_ours and old.last_use <= copy.time

    def _set_aside(self, old: _Array, at: _Write, hazards: Collection[_Read] = ()) -> _Write:
        """Copy the old array for its later readers, and for `hazards`."""
        snapshot = self._temporary(old.buffer.type)
        for read in old.reads:
            if read.by.time > at.time or read in hazards:
                read.by.read(read.slot, snapshot)
        old.reads = [read for read in old.reads if read.by.arrays[read.slot] is old]
        snapshot.last_use, old.last_use = max(old.last_use, at.time), at.time
        later = (step.ins for step in self.steps if isinstance(step, _Opaque) and step.time >= at.time)
        for users in (self.results, *later):
            users[:] = [snapshot if array is old else array for array in users]
        return _copy(at.time, old, snapshot, at.nest.location)

    def _staged(self, write: _Write, early: Collection[int]) -> list[_Write]:
        """Compute the `early` nodes into temporaries, each over the axes that it follows, and then write."""
        nest, arrays, steps = write.nest, dict(write.arrays), []
        nodes, indices = list(nest.nodes), list(nest.indices)
        for number in early:
            axes, dtype = _axes_of(nest, number), nodes[number].dtype
            temporary = self._temporary(array_type([axis.var.extent for axis in axes], dtype))
            at = indices_of(axes)
            first = replace(nest, axes=axes, root=number, indices=(at, *nest.indices[1:]), accumulate=None)
            steps.append(_pruned(write.time, first, write.arrays | {0: temporary}))
            nodes[number] = Node(kernel.LoadOp, dtype, nest.location, slot=len(indices))
            arrays[len(indices)] = temporary
            indices.append(at)
        return [
            *steps,
            _pruned(write.time, replace(nest, nodes=tuple(nodes), indices=tuple(indices)), arrays),
        ]

    # Results

    def _deliver(self, steps: list[_Write | _Opaque]) -> list[_Write]:
        """Move each result's temporary into its destination, or else give the copies that take it there."""
        deliveries = [(x, to) for x, to in zip(self.results, self.destinations, strict=True) if to.type.size]
        tenants: dict[Buffer, list[_Array]] = defaultdict(list)
        for array in self.arrays:
            tenants[array.buffer].append(array)
        writers: dict[Buffer, list[_Write | _Opaque]] = defaultdict(list)
        for step in steps:
            for array in _targets(step):
                writers[array.buffer].append(step)

        opaque = [step for step in steps if isinstance(step, _Opaque)]
        for array, destination in deliveries:
            source = array.buffer
            if source in self.temporaries and _is_vacant(tenants[destination], writers[source], opaque):
                for tenant in tenants[source]:
                    tenant.buffer = destination

        early: list[_Write] = []
        late: list[_Write] = []
        for array, destination in deliveries:
            if array.buffer is destination:
                continue
            if array.buffer in self.arguments and destination in self.arguments:
                # Another copy may be about to overwrite this source, as in a swap.
                early.append(_copy(math.inf, array, self._temporary(destination.type), self.copy.location))
                array = early[-1].target
            copy = _copy(math.inf, array, _Array(destination), self.copy.location)
            (late if destination in self.arguments else early).append(copy)
        return early + late


def _bufferize_blocks(step: _Opaque, outer: Mapping[Buffer, Buffer]) -> None:
    op = step.op
    own = len(op.own) if isinstance(op, loop.FallibleOp) else isinstance(op, loop.SwitchOp)
    # A loop's flag is seeded too, but its block only writes it.
    carries = [
        seed.target
        for seed in step.seeds
        if not isinstance(op, loop.WhileOp) or seed.target is not step.outs[0]
    ]
    arguments = {array.buffer for array in step.ins[own:] + carries}
    for region in op.regions:
        _BlockBufferizer(region.block, outer, arguments).run()
        if isinstance(op, loop.FallibleOp) and not steps_in(region.block):
            op.detach_region(region).erase()


def _always_fails(op: Operation) -> bool:
    return isinstance(op, loop.CheckOp) and isinstance(x := op.ins[0], loop.ConstantOp) and not x.value.array


def _targets(step: _Write | _Opaque) -> list[_Array]:
    return step.outs if isinstance(step, _Opaque) else [step.target]


def _is_update(copy: _Write, part: _Write) -> bool:
    return copy.nest.purpose == "init" and part.target is copy.target


def _copy(time: float, source: _Array, target: _Array, location: LocationAttr) -> _Write:
    axes, load = (
        axes_over(source.buffer.type.shape),
        Node(kernel.LoadOp, source.buffer.type.dtype, location, slot=1),
    )
    nest = GenericNest(
        tuple(axes), (load,), 0, (indices_of(axes),) * 2, (target.buffer, source.buffer), location
    )
    write = _Write(time, nest, {0: target})
    write.read(1, source)
    return write


def _survives(read: Indices, write: GenericNest) -> bool:
    """Whether an element is read before `write` overwrites it, in whatever order the loops run."""
    if read == write.indices[0] and write.is_elementwise:
        return True
    return any(not a.interval.overlaps(b.interval) for a, b in zip(read, write.indices[0], strict=True))


def _new_values(write: _Write, old: _Array) -> list[int]:
    """The nodes that give what an update stores. A selection stays with the store that it guards."""
    nest = write.nest

    def is_kept(number: int) -> bool:
        slot = nest.nodes[number].slot
        is_own = write.arrays.get(slot) is old and nest.indices[slot] == nest.indices[0]
        return is_own and _survives(nest.indices[slot], nest)

    root = nest.nodes[nest.root]
    if old.buffer.is_written_argument and root.op is ten.SelectOp and any(map(is_kept, root.operands[1:])):
        return [x for x in dict.fromkeys(root.operands) if not is_kept(x)]
    return [nest.root]


def _loads_of(nest: GenericNest, reads: Collection[_Read]) -> list[int]:
    slots = {read.slot for read in reads}
    return [number for number, node in enumerate(nest.nodes) if node.slot in slots]


def _axes_of(nest: GenericNest, number: int) -> tuple[Axis, ...]:
    """The loops along which a node varies."""
    slots = (nest.nodes[n].slot for n in _cone(nest, [number], with_the_store=False))
    variables = {var for slot in slots if slot > 0 for index in nest.indices[slot] for var in index.variables}
    return tuple(Axis(axis.var, IteratorType.PARALLEL) for axis in nest.axes if axis.var in variables)


def _reach(nest: GenericNest, slot: int) -> int:
    """How many elements a load reads."""
    (number,) = (n for n, node in enumerate(nest.nodes) if node.slot == slot)
    return hint(math.prod(axis.var.extent for axis in _axes_of(nest, number)))


def _cone(nest: GenericNest, roots: list[int], *, with_the_store: bool = True) -> list[int]:
    """The nodes that the roots and the store's indices need, in order."""
    clamps = {node.symbol: number for number, node in enumerate(nest.nodes) if node.symbol}
    pending, seen = (
        roots + [clamps[symbol] for symbol in symbols_in(nest.indices[0]) if with_the_store],
        set(),
    )
    while pending:
        if (number := pending.pop()) not in seen:
            seen.add(number)
            node = nest.nodes[number]
            pending += node.operands
            pending += (clamps[x] for x in symbols_in(nest.indices[node.slot] if node.slot > 0 else ()))
    return sorted(seen)


def _pruned(time: float, nest: GenericNest, arrays: Mapping[int, _Array]) -> _Write:
    """Without the nodes and the slots that it does not need."""
    numbers = {old: new for new, old in enumerate(_cone(nest, [nest.root]))}
    slots, nodes = [0], []
    for node in map(nest.nodes.__getitem__, numbers):
        if node.slot > 0:
            slots.append(node.slot)
            node = node._replace(slot=len(slots) - 1)
        nodes.append(node._replace(operands=tuple(numbers[x] for x in node.operands)))
    nest = replace(
        nest,
        nodes=tuple(nodes),
        root=numbers[nest.root],
        indices=tuple(nest.indices[slot] for slot in slots),
        buffers=tuple(arrays[slot].buffer if slot in arrays else None for slot in slots),
    )
    return _Write(time, nest, {new: arrays[old] for new, old in enumerate(slots) if old in arrays})


def _is_vacant(tenants: list[_Array], writers: list[_Write | _Opaque], opaque: list[_Opaque]) -> bool:
    """Whether the arrays in a buffer are done with by the time that `writers` start on it."""
    first = writers[0]
    last_use = max((tenant.last_use for tenant in tenants), default=-1)
    if last_use != first.time:
        return last_use < first.time
    if isinstance(first, _Opaque) or any(other.time == first.time for other in writers[1:]):
        return False
    # What is set aside for a loop or a branch has its time, but is written before that reads its operands.
    if any(step.time == first.time and not set(tenants).isdisjoint(step.ins) for step in opaque):
        return False
    reads = [read for tenant in tenants for read in tenant.reads if read.by.time == first.time]
    nest = first.nest
    return nest.is_elementwise and all(read.by is first and read.indices == nest.indices[0] for read in reads)
