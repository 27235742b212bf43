"""Idiom recognition: makes a sequential loop parallel where it is a scan or a scatter.

    kernel.sequential %i < 9 {                    kernel.parallel %i < 9 {
      ...                                           ...
      %old = kernel.load %sums[%bin] : f32   ->     gpu.atomic %v, %sums[%bin] combine="add"
      %new = ten.add %old, %v : f32               }
      kernel.store %new, %sums[%bin]
    }

`_ATTEMPTS` lists the idioms. Any other loop stays as it is, and runs one step at a time.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Block, Operation, SSAValue
from xdsl.passes import ModulePass

from tenfold.dialects import kernel, ten
from tenfold.dialects.affine import Index
from tenfold.dialects.affine.sizes import highest, lowest
from tenfold.dialects.dtypes import INDEX, kind
from tenfold.dialects.gpu import AtomicOp, InclusiveScanOp, nests
from tenfold.dialects.gpu.ops import COMBINES_ACROSS_LANES, has_atomic
from tenfold.dialects.kernel import LoopOp, buffer_of, extent_of
from tenfold.dialects.kernel.memory import bound, offset_of, var_of
from tenfold.dialects.ten.reductions import identity
from tenfold.dialects.types import type_of
from tenfold.passes.gpu import building
from tenfold.passes.gpu.building import insert_before
from tenfold.passes.gpu.launches import unmapped_kernels


@dataclass(frozen=True)
class ParallelizeForGPU(ModulePass):
    name = "gpu-parallelize"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        for each in unmapped_kernels(op):
            _parallelize(each.function.body)
            each.allocate_scratch()


def _parallelize(block: Block) -> None:
    for loop in nests.loops_in(block):
        if isinstance(loop, kernel.ParallelOp):
            _parallelize(loop.body)
        elif (nest := _Nest.under(loop)) and any(attempt(nest) for attempt in _ATTEMPTS):
            building.erase(loop)
    building.erase_unused(block)


@dataclass
class _Nest:
    """Loops with nothing between them but arithmetic and loads, around one store."""

    loops: list[LoopOp]
    ops: list[Operation]
    store: kernel.StoreOp

    @staticmethod
    def under(loop: LoopOp) -> "_Nest | None":
        loops, ops = [loop], []
        while True:
            *leading, last = loops[-1].body.ops
            if not all(isinstance(op, kernel.LoadOp) or nests.is_repeatable(op) for op in leading):
                return None
            ops += leading
            if not isinstance(last, LoopOp) or last.reduce:
                return (
                    _Nest(loops, ops, last) if isinstance(last, kernel.StoreOp) and not last.guarded else None
                )
            loops.append(last)

    @property
    def sequential(self) -> list[LoopOp]:
        return [loop for loop in self.loops if isinstance(loop, kernel.SequentialOp)]

    @property
    def parallel(self) -> list[LoopOp]:
        return [loop for loop in self.loops if isinstance(loop, kernel.ParallelOp)]

    @property
    def reads_of_target(self) -> list[kernel.LoadOp]:
        return [op for op in self.ops if isinstance(op, kernel.LoadOp) and op.buffer is self.store.buffer]

    def accumulation(self) -> tuple[str, kernel.LoadOp, SSAValue] | None:
        """The parts of `store(combine(load(target), term))`, if nothing else reads the target."""
        combine = self.store.value.owner
        match self.reads_of_target:
            case [read] if (
                isinstance(combine, ten.ElementwiseOp) and combine.function in COMBINES_ACROSS_LANES
            ):
                is_private = read.result.has_one_use() and combine.result.has_one_use()
                if is_private and read.result in combine.operands:
                    return combine.function, read, combine.operands[combine.operands[0] is read.result]
        return None


class _Copy:
    """Parallel loops in front of a nest, around those of its ops that need no other loop."""

    def __init__(self, nest: _Nest, loops: Sequence[LoopOp]) -> None:
        self.anchor: Operation = nest.loops[0]
        self.loops: list[LoopOp] = []
        self.values: dict[SSAValue, SSAValue] = {}
        for loop in loops:
            made = building.parallel(Block(arg_types=[loop.variable.type]))
            self.loops.append(self.add(made) if self.loops else insert_before(self.anchor, made))
            self.values[loop.variable] = made.variable
        missing = {loop.variable for loop in nest.loops if loop not in loops}
        for op in nest.ops:
            if missing.isdisjoint(op.operands):
                self.loops[-1].body.add_op(op.clone(self.values))
            else:
                missing.update(op.results)

    def __call__(self, value: SSAValue) -> SSAValue:
        return self.values.get(value, value)

    def add(self, op: building.OpT) -> building.OpT:
        op.location = self.anchor.location
        self.loops[-1].body.add_op(op)
        return op

    def write(
        self, store: type[kernel.StoreOp], like: kernel.StoreOp, *leading: SSAValue, **parameters: str | bool
    ) -> None:
        """Write where `like` does."""
        operands = [like.buffer, *leading, *map(self, like.variables)]
        self.add(store.make(operands, (), (), index=like.index, **parameters))


def _as_independent(nest: _Nest) -> bool:
    """No two iterations touch one element."""
    offset = offset_of(nest.store)
    is_apart = offset.is_one_to_one() and {var_of(x.variable) for x in nest.loops} <= offset.variables
    if not is_apart or any(offset_of(read) != offset for read in nest.reads_of_target):
        return False
    copy = _Copy(nest, nest.loops)
    copy.write(kernel.StoreOp, nest.store, copy(nest.store.value))
    return True


def _as_scan(nest: _Nest) -> bool:
    """Each step combines a term with what the step before it stored."""
    if len(nest.sequential) > 1 or not (parts := nest.accumulation()):
        return False
    (combine, previous, term), step, offset = parts, var_of(nest.loops[0].variable), offset_of(nest.store)
    follows = step in offset.variables and offset - offset_of(previous) == Index.of(offset.coefficient(step))
    is_gathered = any(x.owner in nest.ops for x in nest.store.variables)
    if not follows or is_gathered or not offset.is_one_to_one({step: step.extent + 1}):
        return False
    copy = _Copy(nest, [*nest.parallel, *nest.sequential])
    index, variables = bound(offset_of(previous).substitute({step: Index()}), previous.variables)
    seed = kernel.LoadOp.make([previous.buffer, *map(copy, variables)], [term.type], index=index)
    if lowest(step.extent) > 0:
        operands = [copy(term), insert_before(copy.loops[-1], seed).result]
    else:
        # Without a step there may be no seed to load, so it joins the first term instead.
        operands = _with_seed_inside(copy.loops[-1], combine, copy(term), copy.add(seed).result)
    running = copy.add(InclusiveScanOp.make(operands, [term.type], combine=combine))
    copy.write(kernel.StoreOp, nest.store, running.result)
    return True


def _with_seed_inside(loop: LoopOp, combine: str, term: SSAValue, seed: SSAValue) -> list[SSAValue]:
    """The term and the seed of the same scan, given a seed that is loaded in the loop."""
    assert loop.parent is not None
    builder, dtype = ten.IRBuilder(loop.body), type_of(term).dtype
    is_first, plain = building.position(builder, loop.variable).equal(0), builder.wrap(term)
    seeded = is_first.select(builder.wrap(seed).apply(combine, plain), plain)
    nothing = identity(combine, dtype)
    if combine == "add" and kind(dtype) in "fc":
        nothing = np.asarray(-nothing)  # Adding +0 would lose the sign of -0.
    return [seeded.handle, ten.IRBuilder(loop.parent, loop).constant(nothing).handle]


def _as_atomics(nest: _Nest) -> bool:
    """Each step combines a term with the element that it picks."""
    if not (parts := nest.accumulation()):
        return False
    combine, previous, term = parts
    if offset_of(previous) != offset_of(nest.store) or not has_atomic(
        combine, buffer_of(previous.buffer).dtype
    ):
        return False
    copy = _Copy(nest, nest.loops)
    copy.write(AtomicOp, nest.store, copy(term), combine=combine)
    return True


def _as_election(nest: _Nest) -> bool:
    """Each step overwrites the slice that it picks. The steps first agree on who is the last to pick each."""
    offset, within_slice = offset_of(nest.store), {loop.variable for loop in nest.parallel}
    # Each run of the nest holds its own election, also where the target is a local.
    around = [loop.variable for loop in nests.loops_around(nest.loops[0])]
    # The ballots lie as the target does. The order of the operands is no part of the IR's text.
    by_stride = sorted(nest.store.variables, key=lambda x: -abs(offset.stride(var_of(x))))
    picking = [x for x in dict.fromkeys([*around, *by_stride]) if x not in within_slice]
    for op in nest.ops:
        if not within_slice.isdisjoint(op.operands):
            within_slice.update(op.results)
    if nest.reads_of_target or not offset.is_one_to_one() or not within_slice.isdisjoint(picking):
        return False
    steps = [loop.variable for loop in nest.sequential]
    dtype = np.dtype(np.int32) if highest(math.prod(map(extent_of, steps))) < 2**31 else INDEX
    winners = building.add_scratch(nest.store, dtype, math.prod(map(extent_of, picking)))

    def ballot(loops: Sequence[LoopOp]) -> tuple[_Copy, ten.Value, Index, list[SSAValue]]:
        copy = _Copy(nest, loops)
        number = building.position(ten.IRBuilder(copy.loops[-1].body), *map(copy, steps)).cast(dtype)
        slot, variables = bound(building.flattened(picking), picking)
        return copy, number, slot, list(map(copy, variables))

    copy, number, slot, variables = ballot(nest.sequential)
    copy.add(kernel.StoreOp.make([winners, number.like(0).handle, *variables], index=slot))
    copy, number, slot, variables = ballot(nest.sequential)
    copy.add(AtomicOp.make([winners, number.handle, *variables], index=slot, combine="maximum"))
    copy, number, slot, variables = ballot(nest.loops)
    winner = copy.add(kernel.LoadOp.make([winners, *variables], [number.type], index=slot))
    is_last = number.equal(ten.Value(number.builder, winner.result, number.type))
    copy.write(kernel.StoreOp, nest.store, copy(nest.store.value), is_last.handle, guarded=True)
    return True


_ATTEMPTS = _as_independent, _as_scan, _as_atomics, _as_election
