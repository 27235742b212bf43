"""Safepoint placement: picks the loops that look for Ctrl-C, and says how much work each of their steps does.

    kernel.while %go {                            kernel.while %go poll=901 {
      kernel.for %i < 100 { <8 ops> }      ->       kernel.for %i < 100 { <8 ops> }
    }                                             }

Generated code adds up that work, and polls when it has enough. A loop that is known to end sooner has no
poll, which would keep LLVM from holding memory in registers: it counts towards the loop around it.
"""

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Block, Operation
from xdsl.passes import ModulePass
from xdsl.utils.exceptions import PassFailedException

from tenfold.dialects import kernel
from tenfold.dialects.affine.sizes import highest, hint
from tenfold.dialects.kernel.control import WORK_BETWEEN_POLLS
from tenfold.dialects.ten.routines import ROUTINES
from tenfold.passes.cpu.costs import cost_of

_LIBRARY_CALL_WORK, _WORTH_CHARGING = 1_000, 1 << 16


class PlacePolls(ModulePass):
    name = "place-polls"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        kernels: dict[str, int] = {}
        for function in (each for each in op.ops if isinstance(each, kernel.KernelOp)):
            if function.work is None:
                raise PassFailedException(f"{self.name} needs the work of each loop: run vectorize first")
            has_loops = kernel.has_control_flow(function)
            kernels[function.symbol] = _place(function.body, kernels) if has_loops else function.work
        for program in (each for each in op.ops if isinstance(each, kernel.ProgramOp)):
            program.work = _place(program.body, kernels)
            if any(getattr(each, "poll", None) for each in op.walk()):
                program.work += WORK_BETWEEN_POLLS


def _place(block: Block, kernels: dict[str, int]) -> int:
    """Gives the most work that the block does besides that of its polling loops."""
    return sum(_work(op, kernels) for op in block.ops)


def _charge(op: Operation, kernels: dict[str, int]) -> int:
    """A long `while` inside counts its own steps, since it may take far fewer than its most. Gives those."""
    spared = 0
    for inner in (x for region in op.regions for x in region.block.ops):
        if isinstance(inner, kernel.IfOp):
            spared += _charge(inner, kernels)
        elif isinstance(inner, kernel.WhileOp) and not (inner.poll or inner.is_in_program):
            most = _work(inner, kernels)
            if most > _WORTH_CHARGING:
                inner.charge = max(most // (inner.most_steps or 1) - _charge(inner, kernels), 1)
                spared += most
    return spared


def _work(op: Operation, kernels: dict[str, int]) -> int:
    match op:
        case kernel.LoopOp() if not kernel.has_control_flow(op):
            return op.work or 0
        case kernel.LoopOp() | kernel.ForOp() | kernel.WhileOp():
            steps = op.most_steps if isinstance(op, kernel.WhileOp) else highest(op.extent)
            step = 1 + min(_place(op.body, kernels), WORK_BETWEEN_POLLS)
            if steps is not None and steps * step < WORK_BETWEEN_POLLS:
                op.poll = None
                return steps * step
            op.poll = max(step - _charge(op, kernels), min(step, _LIBRARY_CALL_WORK))
            return step
        case kernel.LaunchOp():
            return kernels[op.kernel]
        case kernel.IfOp() | kernel.SwitchOp():
            return max(_place(region.block, kernels) for region in op.regions)
        case kernel.LibraryOp():
            shapes = (tuple(map(hint, shape)) for shape in op.shapes[: op.inputs])
            return max(ROUTINES[op.routine].effort(*shapes).work, _LIBRARY_CALL_WORK)
        case kernel.FallibleOp():
            for handler in op.regions:
                _place(handler.block, kernels)
            return 0 if isinstance(op, kernel.CheckOp) else _LIBRARY_CALL_WORK
    return 0 if isinstance(op.parent_op(), kernel.ProgramOp) else cost_of(op)
