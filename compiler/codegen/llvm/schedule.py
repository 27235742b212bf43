"""Chooses, for one kernel, which loops run on vectors, how wide, and how they are cut into tasks."""

import math
from typing import NamedTuple

from xdsl.ir import Block, Operation, SSAValue

from tenfold.codegen.llvm.memory import LONGEST_SHUFFLED_STRIDE
from tenfold.codegen.llvm.tiles import Strip, Tile, row_tiles, strips
from tenfold.codegen.llvm.transposition import Transposition
from tenfold.dialects import kernel, ten
from tenfold.dialects.dtypes import real_dtype
from tenfold.dialects.kernel import Index, LoopOp, Var, buffer_of, extent_of
from tenfold.dialects.kernel.index import Remainder, variables_of
from tenfold.dialects.ten.costs import cost
from tenfold.dialects.types import type_of
from tenfold.runtime.target import Target

LANES_AHEAD = 32
"""How many steps of a sequential loop are prepared at once."""

# Costs count simple instructions.
_LOOP_STEP = 2
_ACCUMULATOR_LATENCY = 6
_GATHER_PER_LANE = 3
_SCATTER_PER_LANE = 5
_MASKED_STORE = 8
_STRIP_LOAD = 4
_TASK_COST = 10_000
_MOST_TASKS = 256
_MOST_REDUCING_TASKS = 64
_MOST_LOCAL_BYTES = 1 << 16
_MOST_TILE_BYTES = 5 << 16
_MOST_LANES = 128


class Tasks(NamedTuple):
    """The outer loops take one iteration per task, and the last of `loops` takes `chunk` steps."""

    loops: list[LoopOp]
    counts: list[int]
    chunk: int


class Schedule:
    def __init__(self, function: kernel.KernelOp, target: Target) -> None:
        self.target = target
        self.lanes: dict[LoopOp, int] = {}
        """The loops that run on vectors. One that lies inside another of them does not."""
        self.costs: dict[LoopOp, float] = {}
        self._wanted_tiles: dict[LoopOp, list[Tile]] = {}
        self.cost = self._scalar_cost(function.body)
        self.tiles: dict[LoopOp, list[Tile]] = {}
        """For each loop, the tiles that its steps fill."""
        # A chain of products leaves little of the stack.
        self._room = _MOST_TILE_BYTES // (16 if _has_product(function) else 1)
        self._grant_tiles(function.body)
        self.streamed = _streamed(function, target)
        """The buffers whose stores bypass the cache."""

    def steps(self, loop: LoopOp) -> int:
        return math.ceil(loop.extent / self.lanes.get(loop, 1))

    def order(self, loop: LoopOp) -> list[Operation]:
        """The ops of one step, with an innermost loop's streamed stores last. Nothing loads what they write.

        On some CPUs a load waits for a streamed store just before it that has the same offset in a page, as
        large arrays often do. On a Zen 3 that triples the loop's time.
        """
        ops = list(loop.body.ops)
        if any(op.regions for op in ops):
            return ops
        return sorted(ops, key=lambda op: isinstance(op, kernel.StoreOp) and op.buffer in self.streamed)

    def tasks(self, loop: LoopOp) -> Tasks | None:
        """How to share out an outermost loop. Like the results, this does not depend on the thread count."""
        wanted = min(
            int(self.costs[loop] // _TASK_COST), _MOST_REDUCING_TASKS if loop.reduce else _MOST_TASKS
        )
        if wanted < 3 or not isinstance(loop, kernel.ParallelOp):
            return None
        loops: list[LoopOp] = [loop]
        counts = []
        while self.steps(loop) * 2 <= wanted and self._is_plain(loop) and (inner := _only_loop(loop)):
            counts.append(loop.extent)
            wanted //= loop.extent
            loops.append(loop := inner)
        chunk = math.ceil(self.steps(loop) / wanted)
        # Tasks that shared a strip would each fill all of it.
        height = max((x.length for x in self.tiles.get(loop, ()) if isinstance(x, Strip)), default=1)
        chunk = math.ceil(chunk / height) * height
        counts.append(math.ceil(self.steps(loop) / chunk))
        return Tasks(loops, counts, chunk) if math.prod(counts) > 1 else None

    def fewest_shared_iterations(self, loop: LoopOp) -> int:
        """A run-time range that is shorter does not wake the threads."""
        return math.ceil(3 * _TASK_COST * loop.extent / self.costs[loop])

    def _is_plain(self, loop: LoopOp) -> bool:
        return loop not in self.lanes and loop not in self.tiles

    def _grant_tiles(self, block: Block) -> None:
        """Give the outermost vector loops their tiles, as far as the stack has room."""
        for loop in (op for op in block.ops if isinstance(op, LoopOp)):
            if loop not in self.lanes:
                self._grant_tiles(loop.body)
            for tile in self._wanted_tiles.get(loop, ()):
                owner, pitch = (
                    (tile.down, tile.pitch) if isinstance(tile, Strip) else (loop, self.lanes[loop])
                )
                if (nbytes := tile.length * pitch * tile.dtype.itemsize) <= self._room:
                    self._room -= nbytes
                    self.tiles.setdefault(owner, []).append(tile)

    def _scalar_cost(self, block: Block) -> float:
        total = 0.0
        for op in block.ops:
            if isinstance(op, LoopOp):
                total += self._choose(op)
            elif isinstance(op, kernel.MatmulOp):
                total += product_cost(*(var.extent for var in op.variables))
            else:
                total += cost_of(op)
        return total

    def _choose(self, loop: LoopOp) -> float:
        step = self._scalar_cost(loop.body)
        if is_sequence(loop) and loop.extent >= LANES_AHEAD:
            step -= sum(map(cost_of, split_sequence(loop)[0])) * (1 - 8 / self.target.vector_bytes)
        best = loop.extent * _step_cost(loop, step)
        if isinstance(loop, kernel.ParallelOp) and loop.extent > 1 and not _has_product(loop):
            vectorised = _VectorCost(loop, self.target).best()
            if vectorised.cost < best:
                best, self.lanes[loop], self._wanted_tiles[loop] = vectorised
        self.costs[loop] = best
        return best


def product_cost(*extents: int) -> float:
    return math.prod(extents) / 8


def _has_product(op: Operation) -> bool:
    return any(isinstance(inner, kernel.MatmulOp) for inner in op.walk())


def _streamed(function: kernel.KernelOp, target: Target) -> set[SSAValue]:
    """Large outputs of a kernel that overflows the cache: reading their old contents would be a waste."""
    if not target.is_x86 or not all(
        isinstance(op, kernel.ParallelOp) for op in function.body.walk() if op.regions
    ):
        return set()
    sizes = {x: buffer_of(x).nbytes for x in function.body.args}
    if sum(sizes.values()) <= target.l3_bytes:
        return set()
    large = (x for x, size in sizes.items() if size > target.l3_bytes // 8)
    return {x for x in large if all(_is_dense_store(use.operation) for use in x.uses)}


def _is_dense_store(op: Operation) -> bool:
    if not isinstance(op, kernel.StoreOp) or not op.index.is_linear:
        return False
    nbytes = math.prod(var.extent for var in op.index.variables) * buffer_of(op.buffer).dtype.itemsize
    return all(isinstance(x.owner, Block) for x in op.variables) and 2 * nbytes > buffer_of(op.buffer).nbytes


def _only_loop(loop: LoopOp) -> LoopOp | None:
    """The parallel loop inside, if all else there is free of effects and so may be repeated."""
    acting = [op for op in loop.body.ops if op.regions or isinstance(op, kernel.StoreOp | kernel.LocalOp)]
    if (
        len(acting) == 1
        and isinstance(acting[0], kernel.ParallelOp)
        and not (loop.reduce or acting[0].reduce)
    ):
        return acting[0]
    return None


def is_sequence(loop: LoopOp) -> bool:
    is_flat = not any(op.regions or isinstance(op, kernel.LocalOp) for op in loop.body.ops)
    return isinstance(loop, kernel.SequentialOp) and is_flat and not (loop.reduce or loop.operands)


def split_sequence(loop: LoopOp) -> tuple[list[Operation], list[Operation]]:
    """The ops that can run ahead on vectors, and those that depend on what earlier steps store."""
    ahead: list[Operation] = []
    ordered: list[Operation] = []
    late = {op.buffer for op in loop.body.ops if isinstance(op, kernel.StoreOp)}
    for op in loop.body.ops:
        if late.isdisjoint(op.operands):
            ahead.append(op)
        else:
            ordered.append(op)
            late.update(op.results)
    return ahead, ordered


def sliding(index: SSAValue) -> tuple[kernel.PositionOp, SSAValue] | None:
    """The position and the shift, if the index is a clamp of their sum."""
    total = index.owner.operands[0].owner if isinstance(index.owner, kernel.ClampOp) else None
    if isinstance(total, ten.ELEMENTWISE["add"]):
        for position, shift in (total.operands, total.operands[::-1]):
            if isinstance(position.owner, kernel.PositionOp):
                return position.owner, shift
    return None


def wrapping(index: Index, lane: Var) -> Remainder | None:
    """The term `(lane + shift) % n`, if the index depends on the lane in no other way."""
    match [atom for atom in index.terms if lane in variables_of(atom)]:
        case [Remainder(numerator, divisor) as cycle] if divisor >= lane.extent:
            return None if lane in (numerator - Index.of(lane)).variables else cycle
    return None


def cost_of(op: Operation) -> int:
    if isinstance(op, ten.ElementwiseOp):
        return cost(op.function, type_of(op.operands[0]).dtype)
    return 0 if isinstance(op, ten.ConstantOp | kernel.LocalOp) else 1


def _step_cost(loop: LoopOp, body: float) -> float:
    return max(body + _LOOP_STEP, _ACCUMULATOR_LATENCY if loop.reduce else 0)


class _Option(NamedTuple):
    cost: float
    lanes: int
    tiles: list[Tile]


class _VectorCost:
    """Estimates a loop with its iterations side by side in vector lanes, and all inner loops as they are."""

    def __init__(self, loop: LoopOp, target: Target) -> None:
        self.loop, self.target = loop, target
        self.ops = list(loop.body.walk())
        self.varying: set[SSAValue] = {loop.variable}
        for op in self.ops:
            if isinstance(op, LoopOp | kernel.LocalOp) or not self.varying.isdisjoint(op.operands):
                self.varying.update(op.results)
        self.candidates = [*strips(loop, target), *row_tiles(loop)] if loop.extent > 4 else []
        self.staged: dict[Operation, float] = {}
        """What an access costs for each register, where it goes through a tile."""

    def best(self) -> _Option:
        dtypes = [type_of(term).dtype for term in self.loop.terms]
        local_bytes = code_size = 0
        for op in self.ops:
            if isinstance(op, kernel.LocalOp):
                local_bytes += buffer_of(op.result).nbytes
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
        if self.loop.extent >= 32 * native and 30 <= code_size <= 800 and not self.candidates:
            # A long chain of dependent operations outgrows the processor's own window.
            registers = 4 if code_size <= 400 else 2
        # A range of unknown length is often short.
        registers = 1 if self.loop.operands else registers
        widest = min(native * registers, _MOST_LANES, 1 << (self.loop.extent - 1).bit_length())
        choices = {widest, *(n for n in (native, 2 * native) if n < widest and self.loop.extent < 4 * widest)}
        allowed = [
            lanes for lanes in sorted(choices, reverse=True) if lanes * local_bytes <= _MOST_LOCAL_BYTES
        ]
        options = [self._option(lanes, math.ceil(lanes / native)) for lanes in allowed]
        return min(options, key=lambda option: option.cost, default=_Option(math.inf, 1, []))

    def _option(self, lanes: int, registers: int) -> _Option:
        self.staged, copying = {}, 0.0
        tiles: list[Tile] = []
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
        steps = math.ceil(self.loop.extent / lanes)
        return _Option(steps * _step_cost(self.loop, step) + across_lanes, lanes, tiles)

    def _copying_cost(self, tile: Tile, lanes: int) -> float:
        itemsize = tile.dtype.itemsize
        if lanes * tile.length * itemsize > self.target.l1_bytes // 2 or tile.accesses[0] in self.staged:
            return math.inf
        one_way = Transposition(itemsize, lanes, tile.length, tile.stride, lanes).cost(self.target)
        return one_way * (tile.is_read + tile.is_written)

    def _saved_by(self, tile: Tile, lanes: int, registers: int) -> float:
        saved = 0.0
        for op in tile.accesses:
            times, around = 1, op.parent_op()
            while isinstance(around, LoopOp) and around is not self.loop:
                times, around = times * around.extent, around.parent_op()
            saved += times * (self._access_cost(op, lanes, registers) - registers)
        return saved

    def _block_cost(self, block: Block, lanes: int, registers: int) -> float:
        total = 0.0
        for op in block.ops:
            if isinstance(op, LoopOp):
                total += op.extent * _step_cost(op, self._block_cost(op.body, lanes, registers))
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
        if stride is not None and abs(stride) * parts <= LONGEST_SHUFFLED_STRIDE:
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
        step, lane = Var(-2, math.ceil(var.extent / lanes)), Var(-1, lanes)
        index = op.index.substitute({var: Index.of(step) * lanes + Index.of(lane)})
        if isinstance(op, kernel.LoadOp) and (cycle := wrapping(index, lane)):
            return index.terms[cycle]
        is_linear = lane not in (index - Index.of(lane) * index.coefficient(lane)).variables
        return index.coefficient(lane) if is_linear else None
