"""Kernel fusion across control flow: a loop or a branch of small kernels becomes one kernel.

    kernel.launch %i, %go kernel="start"
    kernel.while %go {                          kernel.launch %x, %status kernel="all_of_it"
      kernel.launch %i, %ok kernel="test"  ->   kernel.switch %status { } {
      kernel.check %ok { <handler> }              kernel.check %false { <handler> }
      kernel.launch %x, %i, %go kernel="step"   }
    }

A GPU then needs no launch and no answer from the device for each step. This pass picks what moves, and
`merging.py` moves it.
"""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Block, Operation, SSAValue
from xdsl.passes import ModulePass

from tenfold.dialects import kernel, ten
from tenfold.dialects.affine.sizes import highest, possibly
from tenfold.dialects.kernel import buffer_of
from tenfold.passes.control.carries import replace
from tenfold.passes.control.merging import Kernels, Merger, steps_under

_MOST_LOCAL_BYTES = 1 << 17
_SEQUENTIAL_PENALTY = 32
"""A sequential loop leaves the other lanes idle."""

_Declaration = kernel.AllocOp | kernel.DataOp


@dataclass(frozen=True)
class SinkControlFlow(ModulePass):
    """Scalar kernels always move. The options limit the scalar ops that any other runs in one launch."""

    name = "sink-control-flow"

    work: int = 0
    map_work: int = 100_000
    """The same, in a loop whose steps may prove independent."""

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        kernels = Kernels(op)
        for program in [each for each in op.ops if isinstance(each, kernel.ProgramOp)]:
            self._sink_in(program.body, kernels)
            if kernels.have_changed:
                _tidy(program, kernels)

    def _sink_in(self, block: Block, kernels: Kernels) -> None:
        steps = list(block.ops)
        runs = {run.start: run for run in self._runs(steps, kernels)}
        last_use = {x: n for n, step in enumerate(steps) for op in step.walk() for x in op.operands}
        constants: dict[SSAValue, ten.Literal] = {}
        position = 0
        while position < len(steps):
            span = runs.get(position, range(position, position + 1))
            group, on_entry = steps[position : span.stop], dict(constants) if position in runs else {}
            for step in group:
                _follow_constants(step, constants, kernels)
            if position in runs:
                used = {x for step in group for op in step.walk() for x in op.operands}
                dead = {x for x in used if x.owner.parent is block and last_use[x] < span.stop}
                Merger(group, kernels, on_entry, dead).merge()
            elif isinstance(group[0], kernel.WhileOp | kernel.SwitchOp):
                for region in group[0].regions:
                    self._sink_in(region.block, kernels)
            position = span.stop

    def _runs(self, steps: Sequence[Operation], kernels: Kernels) -> Iterator[range]:
        """Each loop or branch that moves takes along the scalar launches next to it."""

        def is_neighbour(position: int) -> bool:
            step = steps[position]
            return isinstance(step, _Declaration) or _work(step, kernels) == 0

        anchors = [n for n, step in enumerate(steps) if self._moves(step, kernels)]
        starts = []
        for start in anchors:
            while start > 0 and is_neighbour(start - 1):
                start -= 1
            starts.append(start)
        for start, last, limit in zip(starts, anchors, [*starts[1:], len(steps)], strict=False):
            while last + 1 < limit and is_neighbour(last + 1):
                last += 1
            yield range(start, last + 1)

    def _moves(self, step: Operation, kernels: Kernels) -> bool:
        if not isinstance(step, kernel.WhileOp | kernel.SwitchOp):
            return False
        others = kernel.WhileOp | kernel.SwitchOp | kernel.CheckOp | _Declaration
        launches = [op for op in steps_under([step]) if not isinstance(op, others)]
        heaviest = max((_work(op, kernels) for op in launches), default=math.inf)
        fits = heaviest <= self.work or (heaviest <= self.map_work and _may_be_a_map(step, kernels))
        return fits and _local_bytes(step, kernels) <= _MOST_LOCAL_BYTES


def _tidy(program: kernel.ProgramOp, kernels: Kernels) -> None:
    """A launch may have done nothing but set a scalar whose value is now a constant in a kernel."""
    for op in reversed(list(program.walk())):
        if isinstance(op, kernel.LaunchOp) and _work(op, kernels) == 0:
            if all(isinstance(x.owner, kernel.AllocOp) and x.has_one_use() for x in kernels.written_by(op)):
                kernels.take_body(op)
                replace(op, [])
        elif isinstance(op, _Declaration) and not op.result.uses:
            op.detach()
        elif isinstance(op, kernel.AllocOp):
            # Its life may have changed.
            op.offset = op.slot = None


def _work(step: Operation, kernels: Kernels) -> float:
    """Of a launch: 0 for a scalar kernel, and infinite for what cannot move."""
    function = kernels.of(step) if isinstance(step, kernel.LaunchOp) else None
    if type(function) is not kernel.KernelOp or function.work is not None:
        return math.inf
    if any(buffer_of(x).is_endless for x in step.operands):
        return math.inf  # A merged kernel takes whole buffers.
    return sum(_ops_run(op) for op in function.body.ops if op.regions or isinstance(op, kernel.LocalOp))


def _ops_run(op: Operation) -> float:
    if type(op) is kernel.ParallelOp or type(op) is kernel.SequentialOp:
        penalty = _SEQUENTIAL_PENALTY if isinstance(op, kernel.SequentialOp) else 1
        return penalty * highest(op.extent) * sum(map(_ops_run, op.body.ops))
    return math.inf if op.regions else 1


def _local_bytes(step: Operation, kernels: Kernels) -> int:
    ops = list(steps_under([step]))
    ops += [inner for op in ops if isinstance(op, kernel.LaunchOp) for inner in kernels.of(op).body.ops]
    return sum(
        highest(buffer_of(op.result).nbytes) for op in ops if isinstance(op, kernel.AllocOp | kernel.LocalOp)
    )


def _may_be_a_map(loop: Operation, kernels: Kernels) -> bool:
    """Whether it cannot fail, and writes arrays that it never reads. `parallelize-kernels` has the proof."""
    steps = list(steps_under([loop]))
    if not isinstance(loop, kernel.WhileOp) or loop.most_steps is None:
        return False
    read, written = set[SSAValue](), set[SSAValue]()
    for launch in (op for op in steps if isinstance(op, kernel.LaunchOp)):
        for buffer, parameter in zip(launch.operands, kernels.of(launch).body.args, strict=True):
            if possibly(buffer_of(buffer).size, ">", 1) and not loop.is_ancestor(buffer.owner):
                for use in parameter.uses:
                    (written if isinstance(use.operation, kernel.StoreOp) else read).add(buffer)
    return bool(written) and written.isdisjoint(read) and not any(type(op) is kernel.CheckOp for op in steps)


def _follow_constants(step: Operation, constants: dict[SSAValue, ten.Literal], kernels: Kernels) -> None:
    """Keep track of the scalars that are known to hold a constant, as a loop's counter does at first."""
    if not isinstance(step, kernel.LaunchOp):
        for buffer in (x for op in step.walk() for x in op.operands):
            constants.pop(buffer, None)
        return
    function = kernels.of(step)
    for buffer, parameter in zip(step.operands, function.body.args, strict=True):
        stores = [use.operation for use in parameter.uses if isinstance(use.operation, kernel.StoreOp)]
        if stores:
            constants.pop(buffer, None)
        if len(stores) == 1 and buffer_of(buffer).size == 1 and stores[0].parent is function.body:
            value = stores[0].value.owner
            if (
                isinstance(value, ten.ConstantOp)
                and not stores[0].guarded
                and not kernel.may_return(function)
            ):
                constants[buffer] = value.value
