"""Turns a whole program into a launch plan."""

from collections.abc import Iterator
from functools import cache

from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Block, Operation, Region, SSAValue
from xdsl.utils.exceptions import PassFailedException

from tenfold.codegen.failures import failure_of, layout_of
from tenfold.codegen.triton import binaries, services
from tenfold.codegen.triton.kernels import translate
from tenfold.dialects import gpu, kernel
from tenfold.dialects.binding import size_sources
from tenfold.dialects.data_sizes import binders_in
from tenfold.dialects.kernel import buffer_of
from tenfold.dialects.kernel.program import ExternalOp
from tenfold.passes.manager import require_lowered
from tenfold.runtime.devices.device import BLOCK_ALIGNMENT
from tenfold.runtime.devices.launch_plan import (
    SCALAR_WORDS,
    Acquire,
    BindSize,
    BufferAddress,
    Check,
    Kernel,
    Launch,
    LaunchPlan,
    Library,
    Repeat,
    Reserve,
    Space,
    Step,
    Switch,
    Until,
    While,
    walk,
)
from tenfold.runtime.program import ArrayLayout, Home, LibraryCall, ScratchHeader
from tenfold.runtime.sizes import SizeSource
from tenfold.size_expressions import expression, largest


def launch_plan(module: ModuleOp, fastmath: bool = False) -> LaunchPlan:
    """Takes a module after `schedule-for-gpu`."""
    require_lowered(module, "The Triton back end", ["fuse", "schedule-for-gpu"])
    return _Planner(module, fastmath).plan()


def kernels_of(plan: LaunchPlan) -> list[Kernel]:
    return list(dict.fromkeys(step.kernel for step in walk(plan.steps) if isinstance(step, Launch)))


def triton_text(plan: LaunchPlan) -> str:
    """Each kernel's module, under a line that says how it is launched."""
    texts = []
    for each in kernels_of(plan):
        chosen = each.configurations[0]
        texts.append(f"# {each.name}: grid={chosen.grid[0]}, num_warps={chosen.warps}\n{chosen.source}")
    return "\n\n".join(texts)


def ptx_text(plan: LaunchPlan) -> str:
    return "\n".join(binaries.best_guess(each).ptx for each in kernels_of(plan))


class _Planner:
    def __init__(self, module: ModuleOp, fastmath: bool) -> None:
        (self._program,) = (op for op in module.ops if isinstance(op, kernel.ProgramOp))
        self._functions = {op.symbol: op for op in module.ops if isinstance(op, gpu.TiledKernelOp)}
        self._sizes = tuple(SizeSource(x.name, *place) for x, place in size_sources(self._program).items())
        self._bound = tuple(dict.fromkeys(op.size.name for op in binders_in(self._program)))
        names = *(x.name for x in self._sizes), *self._bound
        self._kernel = cache(
            lambda symbol, stops: translate(self._functions[symbol], fastmath, names, stops=stops)
        )
        ops = list(self._program.body.walk())
        self._arguments = [op for op in ops if isinstance(op, kernel.ArgumentOp)]
        self._results = [op for op in ops if isinstance(op, kernel.ResultOp)]
        self._constants = [op for op in ops if isinstance(op, kernel.DataOp)]
        self._places: dict[SSAValue, BufferAddress] = {
            **{op.result: BufferAddress(Space.ARGUMENT, n) for n, op in enumerate(self._arguments)},
            **{op.result: BufferAddress(Space.RESULT, n) for n, op in enumerate(self._results)},
            **{op.result: BufferAddress(Space.CONSTANT, n) for n, op in enumerate(self._constants)},
        }
        self._slots = {buffer: slot for slot, buffer in enumerate(self._places)}
        reserved = BLOCK_ALIGNMENT * any(isinstance(op, kernel.WhileOp) for op in ops)  # For the stop word.
        self._ends = [reserved]
        for op in ops:
            if isinstance(op, kernel.AllocOp) and op.slot is not None:
                self._places[op.result] = BufferAddress(Space.ARENA, op.slot)
            elif isinstance(op, kernel.AllocOp) and op.result.uses:
                if op.offset is None:
                    raise PassFailedException("The Triton back end needs offsets: run plan-buffers first")
                self._places[op.result] = BufferAddress(Space.SCRATCH, 0, start := reserved + op.offset)
                self._ends.append(start + buffer_of(op.result).nbytes)
        arena = {x for x in self._places.values() if x.space is Space.ARENA}
        self._header, self._stop = ScratchHeader(self._bound, len(arena)), BufferAddress(Space.SCRATCH)

    def plan(self) -> LaunchPlan:
        scalars = sum(not op.shape for op in self._arguments)
        return LaunchPlan(
            tuple(map(_layout, self._arguments)),
            tuple(map(_layout, self._results)),
            tuple(op.value.array for op in self._constants),
            largest(self._ends),
            self._steps(self._program.body),
            self._sizes,
            self._header,
            services.setter(SCALAR_WORDS * scalars) if scalars else None,
        )

    def _place_of(self, buffer: SSAValue) -> tuple[Home, int]:
        match self._places[buffer]:
            case Space.ARENA, slot, _:
                return Home.ARENA, slot
            case Space.SCRATCH, _, offset:
                return Home.SCRATCH, offset
        return Home.SLOT, self._slots[buffer]

    def _place(self, buffer: SSAValue, start: int = 0) -> BufferAddress:
        place = self._places[buffer]
        return place._replace(offset=expression(place.offset + start * buffer_of(buffer).dtype.itemsize))

    def _steps(self, block: Block) -> tuple[Step, ...]:
        return tuple(step for op in block.ops for step in self._steps_of(op))

    def _handler(self, op: kernel.FallibleOp) -> tuple[Step, ...]:
        return () if op.handler is None else self._steps(op.handler)

    def _launch(self, op: kernel.LaunchOp, *, stops: bool = False) -> Launch:
        used = (x.index for x in self._functions[op.kernel].body.args if x.uses)
        places = (self._place(op.operands[n], op.starts[n]) for n in used)
        return Launch(self._kernel(op.kernel, stops), (*[self._stop] * stops, *places))

    def _loop(self, op: kernel.WhileOp) -> Iterator[Step]:
        """The host waits as seldom as it can: never for a known count, and else once for several steps."""
        may_fail = any(isinstance(inner, kernel.CheckOp) for inner in op.walk())
        if not _needs_no_host(op.body) or (op.steps is not None and not may_fail):
            body = self._steps(op.body)
            yield (
                While(self._place(op.operands[0]), body)
                if op.steps is None
                else Repeat(expression(op.steps), body)
            )
            return
        failures: list[tuple[Step, ...]] = [()]
        yield Launch(services.clear(), (self._stop,))
        if op.steps is None:
            yield (test := self._gate(op.operands[0], services.ENDED))
            body = (*self._gated(op.body, failures), test)
            yield Until(self._stop, body, tuple(failures))
        else:
            yield Repeat(expression(op.steps), tuple(self._gated(op.body, failures)))
            yield Switch(self._stop, tuple(failures))

    def _gate(self, value: SSAValue, status: int) -> Launch:
        return Launch(services.gate(buffer_of(value).dtype, status), (self._stop, self._place(value)))

    def _gated(self, block: Block, failures: list[tuple[Step, ...]]) -> Iterator[Step]:
        """A check only stops the loop. Its own step joins the `failures`, and runs afterwards."""
        for op in block.ops:
            if isinstance(op, kernel.LaunchOp):
                yield self._launch(op, stops=True)
            elif isinstance(op, kernel.WhileOp) and op.steps is not None:
                yield Repeat(expression(op.steps), tuple(self._gated(op.body, failures)))
            elif isinstance(op, kernel.CheckOp | kernel.SwitchOp):
                failures.append(tuple(self._steps_of(op)))
                yield self._gate(op.operands[0], len(failures) - 1)

    def _steps_of(self, op: Operation) -> Iterator[Step]:
        match op:
            case kernel.LaunchOp():
                yield self._launch(op)
            case kernel.CheckOp():
                holds, *details = map(self._place, op.operands)
                yield Check(holds, tuple(details), failure_of(op, self._place_of), self._handler(op))
            case kernel.SaveOp():
                pass
            case kernel.BindSizeOp():
                places = tuple(map(self._place, op.operands))
                yield BindSize(op.size.name, places, buffer_of(op.operands[0]).is_endless)
            case kernel.AllocOp() if op.slot is not None and buffer_of(op.result).is_endless:
                yield Reserve(self._place(op.result), 0, 0, keeps=False)
            case kernel.AllocOp() if op.slot is not None:
                yield Acquire(self._place(op.result), expression(buffer_of(op.result).nbytes))
            case kernel.NewResultOp():
                yield Acquire(self._place(op.operands[0]), expression(buffer_of(op.operands[0]).nbytes))
            case kernel.ReserveOp():
                rows, row_bytes = expression(op.rows), expression(buffer_of(op.operands[0]).row_bytes)
                yield Reserve(self._place(op.operands[0]), rows, row_bytes, keeps=op.keeps)
            case kernel.LibraryOp() | kernel.CallbackOp():
                layouts = tuple(map(layout_of, op.operands, op.shapes, op.strides))
                call = LibraryCall(op.run, layouts[: op.inputs], layouts[op.inputs :])
                step = Library(call, tuple(map(self._place, op.operands)))
                if isinstance(op, kernel.CallbackOp):
                    step = step._replace(failure=failure_of(op, self._place_of), handler=self._handler(op))
                yield step
            case kernel.WhileOp():
                yield from self._loop(op)
            case kernel.SwitchOp():
                yield Switch(
                    self._place(op.operands[0]), tuple(self._steps(each.block) for each in op.regions)
                )
            case _ if not op.results:
                raise NotImplementedError(f"{op.name} has no step in a launch plan")


def _needs_no_host(block: Block) -> bool:
    for op in block.ops:
        match op:
            case kernel.WhileOp() if op.steps is not None and _needs_no_host(op.body):
                pass
            case kernel.SwitchOp() if (
                len(op.regions) > 1 and not op.regions[0].block.ops and all(map(_only_fails, op.regions[1:]))
            ):
                pass
            case kernel.AllocOp() if op.slot is None:
                pass
            case kernel.LaunchOp() | kernel.CheckOp() | kernel.DataOp():
                pass
            case _:
                return False
    return True


def _only_fails(branch: Region) -> bool:
    """As each branch does that follows a kernel with checks in it."""
    check = branch.block.last_op
    holds = check.operands[0].owner if isinstance(check, kernel.CheckOp) else None
    return isinstance(holds, kernel.DataOp) and not holds.value.array.any()


def _layout(op: ExternalOp) -> ArrayLayout:
    return layout_of(op.result, op.shape, op.strides)
