"""Loop vectorization, of outer loops too: picks which loop of each nest runs on vectors, and how wide.

    kernel.parallel %i < 64 {                  kernel.parallel %i < 64 work=1568 {
      kernel.parallel %j < 256 { ... }    ->     kernel.parallel %j < 256 lanes=32 { ... }
    }                                          }

A parallel loop needs no dependence test, so the choice is one of cost alone. A strided access may get a
transposed tile on the stack, where it is contiguous. See Nuzman and Zaks, "Outer-loop vectorization:
revisited for short SIMD architectures", 2008.
"""

import math
from dataclasses import dataclass
from typing import NamedTuple

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Block, BlockArgument, Operation, SSAValue

from tenfold.dialects import kernel, ten
from tenfold.dialects.affine import Index, Var
from tenfold.dialects.affine.sizes import highest, hint, is_symbolic, pieces
from tenfold.dialects.dtypes import kind, real_dtype
from tenfold.dialects.kernel import LoopOp, buffer_of, extent_of
from tenfold.dialects.kernel.loops import MOST_LANES
from tenfold.dialects.types import type_of
from tenfold.passes.cpu.accesses import (
    LONGEST_SHUFFLED_STRIDE,
    accesses_in,
    is_usually_one,
    sliding,
    wrapping,
)
from tenfold.passes.cpu.costs import cost_of, product_cost
from tenfold.passes.cpu.recurrences import Recurrence, is_innermost_sequence
from tenfold.passes.cpu.tiles import StagingTile, Strip, Transposition, row_tiles, strips
from tenfold.passes.manager import TargetPass
from tenfold.runtime.target import Target

# Costs count simple instructions.
_LOOP_STEP = 2
_ACCUMULATOR_LATENCY = 6
_GATHER_PER_LANE = 3
_SCATTER_PER_LANE = 5
_MASKED_STORE = 8
_STRIP_LOAD = 4
_WORTH_COMPUTING_AHEAD = 3

_USUAL_STEPS = 16
"""A guess, for a loop that the data ends."""
_LANES_AHEAD = 32
"""How many iterations of a sequential loop are prepared at once."""
_PLAIN_STEPS = 16
"""A float sum adds this many terms plainly before it compensates, as NumPy does before it goes pairwise."""
_MOST_LOCAL_BYTES = 1 << 16
_MOST_TILE_BYTES = 5 << 16


@dataclass(frozen=True)
class Vectorize(TargetPass):
    name = "vectorize"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        for function in op.ops:
            if isinstance(function, kernel.KernelOp) and function.work is None:
                _Vectorizer(function, self.target).run()


class _Vectorizer:
    """Finds each loop's best option from the inside out. The outermost loops that want vectors get them."""

    def __init__(self, function: kernel.KernelOp, target: Target) -> None:
        self.function, self.target = function, target
        self._options: dict[LoopOp, _Option] = {}
        # A chain of products leaves little of the stack.
        self._room = _MOST_TILE_BYTES // (16 if _has_product(function) else 1)

    def run(self) -> None:
        self.function.work = int(self._scalar_cost(self.function.body))
        self._annotate(self.function.body, is_outermost=True)
        for loop in self._options:
            on_floats = any(kind(type_of(term).dtype) in "fc" for term in loop.terms)
            if on_floats and math.ceil(highest(loop.length) / loop.lanes) >= _PLAIN_STEPS:
                loop.plain_steps = _PLAIN_STEPS

    def _scalar_cost(self, block: Block) -> float:
        total = 0.0
        for op in block.ops:
            if isinstance(op, LoopOp):
                self._options[op] = self._choose(op)
                total += self._options[op].cost
            elif isinstance(op, kernel.MatmulOp):
                op.work = int(product_cost(*(var.extent for var in op.variables)))
                total += op.work
            elif isinstance(op, kernel.ForOp):
                total += hint(op.extent) * (self._scalar_cost(op.body) + _LOOP_STEP)
            elif isinstance(op, kernel.WhileOp):
                steps = min(op.most_steps or _USUAL_STEPS, _USUAL_STEPS)
                total += steps * (self._scalar_cost(op.body) + _LOOP_STEP)
            elif isinstance(op, kernel.IfOp):
                total += max(map(self._scalar_cost, op.blocks))
            else:
                total += cost_of(op)
        return total

    def _choose(self, loop: LoopOp) -> "_Option":
        step = self._scalar_cost(loop.body)
        if is_innermost_sequence(loop) and hint(loop.extent) >= _LANES_AHEAD:
            step -= sum(map(cost_of, Recurrence(loop).ahead)) * (1 - 8 / self.target.vector_bytes)
        options = [_Option(hint(loop.length) * _step_cost(loop, step), 1, [])]
        if isinstance(loop, kernel.ParallelOp) and loop.most_lanes > 1 and _is_straight(loop):
            options.append(_VectorCost(loop, self.target).best())
        return min(options, key=lambda option: option.cost)

    def _annotate(self, block: Block, *, is_outermost: bool) -> None:
        """A loop with control flow in it hides none of those inside."""
        for loop in block.ops:
            for region in loop.regions if isinstance(loop, kernel.ControlOp) else ():
                self._annotate(region.block, is_outermost=True)
            if not isinstance(loop, LoopOp):
                continue
            cost, loop.lanes, tiles = self._options[loop]
            loop.work = int(cost) if is_outermost else None
            if isinstance(loop, kernel.ParallelOp) and loop.lanes > 1:
                self._grant(loop, tiles)
            elif isinstance(loop, kernel.SequentialOp) and is_innermost_sequence(loop):
                self._run_ahead(loop)
            else:
                self._annotate(loop.body, is_outermost=kernel.has_control_flow(loop))

    def _grant(self, loop: kernel.ParallelOp, tiles: list[StagingTile]) -> None:
        """Give a loop its tiles, as far as the stack has room."""
        for tile in tiles:
            pitch = tile.pitch if isinstance(tile, Strip) else loop.lanes
            if (nbytes := tile.room * pitch * tile.dtype.itemsize) <= self._room:
                self._room -= nbytes
                numbers = tuple(map(accesses_in(loop).index, tile.accesses))
                if isinstance(tile, Strip):
                    loop.strips += ((numbers[0], tile.length),)
                else:
                    loop.row_tiles += (numbers,)

    def _run_ahead(self, loop: kernel.SequentialOp) -> None:
        if hint(loop.extent) < _LANES_AHEAD:
            return
        recurrence = Recurrence(loop)
        arithmetic = sum(cost_of(op) for op in recurrence.ahead if not isinstance(op, kernel.IndexedOp))
        if combine := recurrence.associative_combine():
            itemsize = max(4, real_dtype(type_of(combine.result).dtype).itemsize)
            loop.lanes, loop.scan = self.target.vector_bytes // itemsize, True
        elif arithmetic >= _WORTH_COMPUTING_AHEAD:
            # The ordered steps fill the processor's window, so it cannot start the next loads by itself.
            loaded = {op.buffer for op in recurrence.ahead if isinstance(op, kernel.LoadOp)}
            large = (x for x in self.function.body.args if buffer_of(x).bytes_hint > self.target.l2_bytes)
            loop.lanes, loop.prefetch = _LANES_AHEAD, tuple(x.index for x in large if x in loaded)


def _has_product(op: Operation) -> bool:
    return any(isinstance(inner, kernel.MatmulOp) for inner in op.walk())


def _is_straight(loop: LoopOp) -> bool:
    return not any(isinstance(inner, kernel.MatmulOp | kernel.ControlOp) for inner in loop.walk())


def _step_cost(loop: LoopOp, body: float) -> float:
    return max(body + _LOOP_STEP, _ACCUMULATOR_LATENCY if loop.reduce else 0)


class _Option(NamedTuple):
    cost: float
    lanes: int
    tiles: list[StagingTile]


class _VectorCost:
    """Estimates a loop with its iterations side by side in vector lanes, and all inner loops as they are."""

    def __init__(self, loop: LoopOp, target: Target) -> None:
        self.loop, self.target = loop, target
        self.ops = list(loop.body.walk())
        self.varying: set[SSAValue] = {loop.variable}
        for op in self.ops:
            if isinstance(op, LoopOp | kernel.LocalOp) or not self.varying.isdisjoint(op.operands):
                self.varying.update(op.results)
        self.candidates = [*strips(loop, target), *row_tiles(loop)] if hint(loop.extent) > 4 else []
        self.staged: dict[Operation, float] = {}
        """What an access costs for each register, where it goes through a tile."""

    def best(self) -> _Option:
        dtypes = [type_of(term).dtype for term in self.loop.terms]
        local_bytes = code_size = 0
        for op in self.ops:
            if isinstance(op, kernel.LocalOp):
                local_bytes += highest(buffer_of(op.result).nbytes)
            elif not self.varying.isdisjoint(op.operands):
                code_size += cost_of(op)
                if isinstance(op, kernel.LoadOp | kernel.StoreOp):
                    dtypes.append(buffer_of(op.buffer).dtype)
                elif isinstance(op, ten.ElementwiseOp) and type_of(op.result).dtype.kind in "fc":
                    dtypes.append(type_of(op.result).dtype)
        native = self.target.vector_bytes // max((real_dtype(dtype).itemsize for dtype in dtypes), default=8)

        # Several registers a step hide latency, above all an accumulator's, but multiply the code.
        reduces = any(isinstance(op, LoopOp) and op.reduce for op in self.loop.walk())
        registers = 4 if reduces and code_size <= 16 else 2 if code_size <= 120 else 1
        if hint(self.loop.extent) >= 32 * native and 30 <= code_size <= 800 and not self.candidates:
            # A long chain of dependent operations outgrows the processor's own window.
            registers = 4 if code_size <= 400 else 2
            if code_size < 2 * len(self.varying):
                # Among single instructions, a spill costs as much as an op.
                fitting = self.target.vector_registers // self._most_live()
                registers = next(n for n in (registers, 2, 1) if n <= max(fitting, 1))
        widest = min(native * registers, MOST_LANES, self.loop.most_lanes)
        choices = {
            widest,
            *(n for n in (native, 2 * native) if n < widest and hint(self.loop.extent) < 4 * widest),
        }
        allowed = [
            lanes for lanes in sorted(choices, reverse=True) if lanes * local_bytes <= _MOST_LOCAL_BYTES
        ]
        options = [self._option(lanes, math.ceil(lanes / native)) for lanes in allowed]
        return min(options, key=lambda option: option.cost, default=_Option(math.inf, 1, []))

    def _most_live(self) -> int:
        """How many vectors a step holds at once."""
        alive, most = set[SSAValue](), 1
        for op in reversed(self.ops):
            alive.difference_update(op.results)
            alive.update(x for x in op.operands if x in self.varying and not isinstance(x, BlockArgument))
            most = max(most, len(alive))
        return most

    def _option(self, lanes: int, registers: int) -> _Option:
        self.staged, copying = {}, 0.0
        tiles: list[StagingTile] = []
        for tile in self.candidates:
            if isinstance(tile, Strip):
                self.staged[tile.accesses[0]] = _STRIP_LOAD
                tiles.append(tile)
            elif (cost := self._copying_cost(tile, lanes)) < self._saved_by(tile, lanes, registers):
                self.staged |= dict.fromkeys(tile.accesses, 1)
                tiles.append(tile)
                copying += cost
        step = copying + self._block_cost(self.loop.body, lanes, registers)
        across_lanes = len(self.loop.reduce) * (registers + 3 * math.log2(lanes / registers))
        steps = math.ceil(hint(self.loop.length) / lanes)
        return _Option(steps * _step_cost(self.loop, step) + across_lanes, lanes, tiles)

    def _copying_cost(self, tile: StagingTile, lanes: int) -> float:
        itemsize = tile.dtype.itemsize
        if (
            lanes * hint(tile.length) * itemsize > self.target.l1_bytes // 2
            or tile.accesses[0] in self.staged
        ):
            return math.inf
        one_way = Transposition(itemsize, lanes, tile.length, tile.stride, lanes).cost(self.target)
        return one_way * (tile.is_read + tile.is_written)

    def _saved_by(self, tile: StagingTile, lanes: int, registers: int) -> float:
        saved = 0.0
        for op in tile.accesses:
            times, around = 1, op.parent_op()
            while isinstance(around, LoopOp) and around is not self.loop:
                times, around = times * hint(around.length), around.parent_op()
            saved += times * (self._access_cost(op, lanes, registers) - registers)
        return saved

    def _block_cost(self, block: Block, lanes: int, registers: int) -> float:
        total = 0.0
        for op in block.ops:
            if isinstance(op, LoopOp):
                total += hint(op.length) * _step_cost(op, self._block_cost(op.body, lanes, registers))
            elif self.varying.isdisjoint(op.operands):
                total += cost_of(op)
            elif isinstance(op, kernel.LoadOp | kernel.StoreOp):
                total += self._access_cost(op, lanes, registers)
            else:
                total += cost_of(op) * registers
        return total

    def _access_cost(self, op: kernel.LoadOp | kernel.StoreOp, lanes: int, registers: int) -> float:
        if op in self.staged:
            return registers * self.staged[op]
        stride = 1 if op.buffer in self.varying else self._lane_stride(op, lanes)
        parts = 2 if buffer_of(op.buffer).dtype.kind == "c" else 1
        if stride is not None and isinstance(op, kernel.LoadOp) and is_usually_one(stride):
            return 1 + registers * parts
        if stride is not None and not is_symbolic(stride) and abs(stride) * parts <= LONGEST_SHUFFLED_STRIDE:
            has_gaps = isinstance(op, kernel.StoreOp) and abs(stride) > 1
            return registers * ((_MASKED_STORE if has_gaps else 2) * abs(stride) * parts - 1)
        return lanes * parts * (_GATHER_PER_LANE if isinstance(op, kernel.LoadOp) else _SCATTER_PER_LANE)

    def _lane_stride(self, op: kernel.IndexedOp, lanes: int) -> int | None:
        if data := [x for x in op.variables if x in self.varying and x is not self.loop.variable]:
            slide = sliding(data[0]) if isinstance(op, kernel.LoadOp) and len(data) == 1 else None
            if slide is None or slide[1] in self.varying:
                return None
            return op.index.coefficient(Var(list(op.variables).index(data[0]), extent_of(data[0])))
        if self.loop.variable not in op.variables:
            return 1
        var = Var(list(op.variables).index(self.loop.variable), self.loop.extent)
        if op.index.is_linear:
            return op.index.coefficient(var)
        step, lane = Var(-2, pieces(var.extent, lanes)), Var(-1, lanes)
        index = op.index.substitute({var: Index.of(step) * lanes + Index.of(lane)})
        if isinstance(op, kernel.LoadOp) and (cycle := wrapping(index, lane)):
            return index.terms[cycle]
        is_linear = lane not in (index - Index.of(lane) * index.coefficient(lane)).variables
        return index.coefficient(lane) if is_linear else None
