"""Times each step of a program where it runs: a copy of the program reads the clock around each."""

import time
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
from llvmlite import ir
from numpy.typing import NDArray
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Operation

from tenfold.codegen.llvm.program import ProgramEmitter, is_scalar
from tenfold.dialects import kernel
from tenfold.dialects.affine.sizes import Size
from tenfold.dialects.data_sizes import binders_in
from tenfold.passes import manager
from tenfold.performance.samples import Sampler, laid_out
from tenfold.runtime import loader
from tenfold.runtime.scaffold import I64, PTR, i64, nanoseconds
from tenfold.runtime.target import Target

_BUDGET_SECONDS, _MOST_RUNS = 0.2, 200


class Timing(NamedTuple):
    launches: int
    seconds: float | None
    """Of all its launches in one call. None for scalar code in a loop, which takes less than the clock."""


class Profile(NamedTuple):
    steps: dict[Operation, Timing]
    seconds: float
    sizes: dict[str, int]
    """The mean of each size from data."""


def profile(
    module: ModuleOp, target: Target, arguments: Sequence[NDArray[Any] | None], sizes: Mapping[str, int] = {}
) -> Profile:
    """The best times of several runs of a fused module, on copies. Data is made up for a None argument.

    Debugging callbacks are left out. A check that fails raises.
    """
    manager.run(module, ["schedule-for-cpu"], target)
    emitter = _TimedEmitter(module, target)
    program = emitter.program(loader.object_files(emitter.module, target))
    layouts = [layout.at(sizes) for layout in program.arguments]
    sampler = Sampler(layout.shape for layout in layouts)
    given = [
        sampler.array(layout.shape, layout.dtype) if x is None else x
        for x, layout in zip(arguments, layouts, strict=True)
    ]
    copies = list(map(laid_out, layouts))
    run, _ = loader.load(program).bind(copies, sizes)

    runs: list[NDArray[np.int64]] = []
    deadline = time.perf_counter() + _BUDGET_SECONDS
    # The first run also pays for mapping its memory, so a second follows unless that would be tedious.
    while len(runs) < _MOST_RUNS and time.perf_counter() < deadline + (len(runs) < 2) * 5 * _BUDGET_SECONDS:
        for copy, original in zip(copies, given, strict=True):
            copy[...] = original
        emitter.counters[:] = 0
        run()
        runs.append(emitter.counters.copy())
    (_, total), *best = np.min(runs, axis=0).tolist()
    timings = (
        Timing(launches, elapsed / 1e9 if op in emitter.timed else None)
        for op, (launches, elapsed) in zip(emitter.steps, best[: len(emitter.steps)], strict=True)
    )
    bound = zip(emitter.binders, best[len(emitter.steps) :], strict=True)
    means = {op.size.name: int(values // times) for op, (times, values) in bound if times}
    return Profile(dict(zip(emitter.steps, timings, strict=True)), total / 1e9, means)


class _TimedEmitter(ProgramEmitter):
    """Row 0 of `counters` is the whole program. Each further row has a step's launches and nanoseconds.

    The last rows have how often each size from data was bound, and the sum of its values.
    """

    def __init__(self, source: ModuleOp, target: Target) -> None:
        kinds = kernel.LaunchOp, kernel.LibraryOp, kernel.HostCallOp
        self.steps = [op for op in source.walk() if isinstance(op, kinds)]
        self.binders = list(binders_in(source))
        self._rows: dict[Operation, int] = {op: row for row, op in enumerate([*self.steps, *self.binders], 1)}
        self.counters = np.zeros((1 + len(self._rows), 2), np.int64)
        scalar = {op.symbol for op in source.ops if isinstance(op, kernel.KernelOp) and is_scalar(op)}
        self.timed = {
            op for op in self.steps if not (getattr(op, "kernel", "") in scalar and _is_in_loop(op))
        }
        super().__init__(source, target)

    def _emit_block(self, block: Any) -> None:
        began = nanoseconds(self._code) if isinstance(block.parent_op(), kernel.ProgramOp) else None
        super()._emit_block(block)
        if began is not None:
            self._add(0, 1, self._code.sub(nanoseconds(self._code), began))

    def _emit(self, op: Operation) -> None:
        began = nanoseconds(self._code) if op in self.timed else None
        if type(op) is not kernel.CallbackOp:
            super()._emit(op)
        if began is not None:
            self._add(self._rows[op], 1, self._code.sub(nanoseconds(self._code), began))
        if isinstance(op, kernel.BindSizeOp):
            self._add(self._rows[op], 1, self._sizes(Size.of(op.size)))
        if op in self._rows:
            self._add(self._rows[op], 0, i64(1))

    def _add(self, row: int, column: int, amount: ir.Value) -> None:
        code = self._code
        place = code.inttoptr(i64(self.counters[row, column:].ctypes.data), PTR)
        code.store(code.add(code.load(place, typ=I64), amount), place)


def _is_in_loop(op: Operation) -> bool:
    parent = op.parent_op()
    return parent is not None and (isinstance(parent, kernel.WhileOp) or _is_in_loop(parent))
