"""Makes sequential loops parallel where they are scans or scatters. Any other runs one step at a time."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from xdsl.ir import Block, Operation, SSAValue

from tenfold.codegen.triton import nests
from tenfold.codegen.triton.nests import AtomicOp, RunningOp, offset_of, var_of
from tenfold.dialects import kernel, ten
from tenfold.dialects.dtypes import INDEX, DType, real_dtype
from tenfold.dialects.kernel import Index, LoopOp, buffer_of, extent_of
from tenfold.dialects.ten.reductions import REORDERABLE
from tenfold.dialects.types import array_type

ATOMICS = {
    "add": "add", "maximum": "max", "minimum": "min",
    "bitwise_and": "and", "bitwise_or": "or", "bitwise_xor": "xor",
}  # fmt: skip
COMBINES_ACROSS_LANES = frozenset(REORDERABLE) - {"gcd"}
"""Triton allows no loop in the function that combines two lanes."""


def parallelise(block: Block) -> None:
    for loop in nests.loops_in(block):
        if isinstance(loop, kernel.ParallelOp):
            parallelise(loop.body)
        elif (nest := _Nest.under(loop)) and any(attempt(nest) for attempt in _ATTEMPTS):
            nests.erase(loop)
    nests.erase_unused(block)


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
            made = nests.parallel(Block(arg_types=[loop.variable.type]))
            self.loops.append(self.add(made) if self.loops else nests.insert_before(self.anchor, made))
            self.values[loop.variable] = made.variable
        missing = {loop.variable for loop in nest.loops if loop not in loops}
        for op in nest.ops:
            if missing.isdisjoint(op.operands):
                self.loops[-1].body.add_op(op.clone(self.values))
            else:
                missing.update(op.results)

    def __call__(self, value: SSAValue) -> SSAValue:
        return self.values.get(value, value)

    def add(self, op: nests.OpT) -> nests.OpT:
        op.location = self.anchor.location
        self.loops[-1].body.add_op(op)
        return op

    def write(
        self, kind: type[kernel.StoreOp], like: kernel.StoreOp, *leading: SSAValue, **parameters: str | bool
    ) -> None:
        """Write where `like` does."""
        operands = [like.buffer, *leading, *map(self, like.variables)]
        self.add(kind.make(operands, (), (), index=like.index, **parameters))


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
    index, variables = nests.bound(offset_of(previous).substitute({step: Index()}), previous.variables)
    seed = kernel.LoadOp.make([previous.buffer, *map(copy, variables)], [term.type], index=index)
    nests.insert_before(copy.loops[-1], seed)
    running = copy.add(RunningOp.make([copy(term), seed.result], [term.type], combine=combine))
    copy.write(kernel.StoreOp, nest.store, running.result)
    return True


def _has_atomic(combine: str, dtype: DType) -> bool:
    return real_dtype(dtype).itemsize >= 4 and combine in ATOMICS and (combine == "add" or dtype.kind in "iu")


def _as_atomics(nest: _Nest) -> bool:
    """Each step combines a term with the element that it picks."""
    if not (parts := nest.accumulation()):
        return False
    combine, previous, term = parts
    if offset_of(previous) != offset_of(nest.store) or not _has_atomic(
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
    picking = [x for x in dict.fromkeys([*around, *nest.store.variables]) if x not in within_slice]
    for op in nest.ops:
        if not within_slice.isdisjoint(op.operands):
            within_slice.update(op.results)
    if nest.reads_of_target or not offset.is_one_to_one() or not within_slice.isdisjoint(picking):
        return False
    steps = [loop.variable for loop in nest.sequential]
    dtype = np.dtype(np.int32) if math.prod(map(extent_of, steps)) < 2**31 else INDEX
    winners = nests.add_scratch(nest.store, dtype, math.prod(map(extent_of, picking)))

    def ballot(loops: Sequence[LoopOp]) -> tuple[_Copy, ten.Value, Index, list[SSAValue]]:
        copy = _Copy(nest, loops)
        index, variables = nests.bound(nests.flattened(steps), steps)
        position = kernel.PositionOp.make(list(map(copy, variables)), [array_type((), INDEX)], index=index)
        number = ten.IRBuilder(copy.loops[-1].body).wrap(copy.add(position).result).cast(dtype)
        slot, variables = nests.bound(nests.flattened(picking), picking)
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
