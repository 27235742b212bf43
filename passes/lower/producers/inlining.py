"""Walks a block backwards, asking each value for the elements that its consumers want of it."""

from collections import defaultdict

from xdsl.ir import Block, Operation, SSAValue
from xdsl.utils.exceptions import DiagnosticException

from tenfold.dialects import ten
from tenfold.dialects.affine import Index
from tenfold.dialects.affine.sizes import symbols_of
from tenfold.dialects.loop import Buffer
from tenfold.dialects.ten.regions import returned
from tenfold.dialects.types import type_of
from tenfold.passes.effects import only_guards
from tenfold.passes.fusible import INLINABLE
from tenfold.passes.lower.producers.consumers import Consumer, Element, OpaqueStep
from tenfold.passes.lower.producers.definitions import Definition, Definitions
from tenfold.passes.lower.producers.demands import Demands
from tenfold.passes.lower.producers.handlers import Handler
from tenfold.passes.lower.producers.recomputation import Recomputation

_LEAST_REMATERIALISED = 256
"""A smaller part of a frame state is stored in passing, which is not worth the time to compile it twice."""


class Inliner:
    def __init__(self, block: Block, demands: Demands) -> None:
        self.block = block
        self.times = {op: time for time, op in enumerate(block.ops)}
        self.recomputation = Recomputation(block, self.times)
        self.demands = demands
        self.definitions = Definitions(self.demands, self.times)
        self.skipped: set[Consumer] = set()
        self.needed_on_failure: dict[SSAValue, dict[Handler, None]] = defaultdict(dict)

    def run(self) -> list[Definition]:
        for result in returned(self.block):
            self.demands.materialize(result)
        steps: list[Definition] = []
        for op in reversed(self.block.ops):
            if isinstance(op, ten.Primitive):
                steps += reversed(self.visit_with_handlers(op))
        for argument in self.block.args:
            self.demands.serve_from_memory(argument)
            self.keep_for_handlers(argument)
        for step in steps:
            if isinstance(step, OpaqueStep) and step.handler:
                step.ins += (self.demands.buffers[value] for value in step.handler.inputs)
        return [step for step in reversed(steps) if step not in self.skipped]

    def visit_with_handlers(self, op: ten.Primitive) -> list[Definition]:
        """A handler runs the op itself if the rest of the program has no need to store it."""
        handlers = [each for result in op.results for each in self.needed_on_failure.get(result, ())]
        if handlers and not self.can_rematerialise(op, handlers):
            for result in op.results:
                self.keep_for_handlers(result)
            handlers = []
        steps = self.visit(op)
        if handlers and op.result in self.demands.buffers:
            self.keep_for_handlers(op.result)
        else:
            for handler in handlers:
                handler.ops.append(op)
                for operand in op.operands:
                    self.needed_on_failure[operand][handler] = None
        return steps

    def can_rematerialise(self, op: ten.Primitive, handlers: list[Handler]) -> bool:
        if not isinstance(op, INLINABLE) or any(each.is_full for each in handlers):
            return False
        return self.recomputation.lasts_until(op, max(each.time for each in handlers))

    def keep_for_handlers(self, value: SSAValue) -> None:
        for handler in self.needed_on_failure.pop(value, ()):
            self.demands.materialize(value)
            handler.inputs.append(value)

    def guard(self, op: ten.StatefulOp | ten.CondOp, own: int) -> OpaqueStep:
        """The operands after the first `own` are needed only on failure."""
        handler = Handler(self.times[op])
        for value in op.operands[own:]:
            self.needed_on_failure[value][handler] = None
            if type_of(value).size_hint < _LEAST_REMATERIALISED:
                self.demands.materialize(value)
        operands = list(map(self.demands.materialize, op.operands[:own]))
        return OpaqueStep(op, operands, [], handler=handler)

    def visit(self, op: ten.Primitive) -> list[Definition]:
        """Settle the elements wanted of `op`, and give the steps that store its results, if any."""
        if isinstance(op, ten.BindSizeOp):
            return [OpaqueStep(op, [self.demands.materialize(op.operands[0])], [])]
        if not op.has_effect and not any(
            r in self.demands.buffers or r in self.demands.wanted for r in op.results
        ):
            return []
        if isinstance(op, ten.CheckOp | ten.CallbackOp):
            return [self.guard(op, len(op.own_operands))]
        if isinstance(op, ten.HostCallOp):
            step = self.guard(op, len(op.own_operands))
            step.outs += map(self.demands.serve_from_memory, op.results)
            return [step]
        if isinstance(op, ten.CondOp) and only_guards(op):
            return [self.guard(op, 1)]
        if isinstance(op, ten.FrameStateOp):
            raise DiagnosticException(f"{op.name} must be attached to its checks before fusion")
        if isinstance(op, ten.LibraryOp):
            operands = list(map(self.demands.materialize, op.operands))
            return [OpaqueStep(op, operands, list(map(self.demands.serve_from_memory, op.results)))]
        if isinstance(op, ten.WhileOp | ten.CondOp):
            return self.definitions.control(op)
        if isinstance(op, ten.RegionOp):
            raise DiagnosticException(f"{op.name} must be expanded or legalized before fusion")
        if isinstance(op, ten.EmptyOp):
            self.demands.serve_from_memory(op.result)
            return []
        if isinstance(op, ten.ConstantOp):
            self.demands.constant(op)
            return []
        inlinable = isinstance(op, INLINABLE) and op.result not in self.demands.buffers
        if inlinable and not self.recomputation.should_materialize(op, self.demands.wanted[op.result]):
            for element in self.demands.wanted.pop(op.result):
                self.demands.expand(op, element)
            return []
        if isinstance(op, ten.ConcatenateOp) and op.result not in self.demands.buffers:
            for element in self.demands.wanted[op.result]:
                copy = element.consumer
                if copy.is_piece and element is copy.root and _has_size_by(copy.target, op):
                    return self.join_in_place(op, copy)
        target = self.demands.serve_from_memory(op.result)
        return list(self.definitions.define(op, target)) if target.type.size else []

    def join_in_place(self, op: ten.ConcatenateOp, copy: Consumer) -> list[Definition]:
        """Build a concatenation where another one would copy it to, as `pad` and `block` nest them."""
        self.skipped.add(copy)
        corner = [index.constant for index in copy.indices]
        for element in self.demands.wanted.pop(op.result):
            if element.consumer is not copy:
                at = tuple(map(Index.__add__, element.indices, corner))
                element.same_as = Element(element.consumer, at, element.dtype, source=copy.target)
        pieces = self.definitions.concatenation(op, copy.target)
        for piece in pieces:
            piece.indices = tuple(map(Index.__add__, piece.indices, corner))
        return list(pieces)


def _has_size_by(buffer: Buffer, op: Operation) -> bool:
    """Whether no size of the buffer is bound after `op`, which can then write to it."""
    wanted = {x for x in symbols_of([buffer.type.shape]) if x.is_from_data}
    later = op.next_op
    while wanted and later is not None:
        if isinstance(later, ten.BindSizeOp) and later.size in wanted:
            return False
        later = later.next_op
    return True
