"""Walks a function backwards, asking each value for the elements that later sketches want of it."""

import math
from collections import defaultdict
from dataclasses import dataclass

from xdsl.ir import Block, SSAValue
from xdsl.utils.exceptions import DiagnosticException

from tenfold.dialects import ten
from tenfold.dialects.kernel import Index
from tenfold.dialects.ten.regions import returned
from tenfold.dialects.types import type_of
from tenfold.passes.effects import only_guards
from tenfold.passes.fusion.demands import Demands
from tenfold.passes.fusion.handlers import Handler
from tenfold.passes.fusion.recomputation import INLINABLE, Recomputation
from tenfold.passes.fusion.sketches import (
    Array,
    Call,
    Element,
    Sketch,
)
from tenfold.passes.fusion.sketching import Sketcher
from tenfold.passes.integer_analysis import IntegerAnalysis

_LEAST_REMATERIALISED = 256
"""A smaller part of a frame state is stored in passing, which is not worth the time to compile it twice."""


@dataclass
class Inlined:
    arrays: dict[SSAValue, Array]
    steps: list[Sketch | Call]


def inline(block: Block, integers: IntegerAnalysis) -> Inlined:
    return _Inliner(block, integers).run()


class _Inliner:
    def __init__(self, block: Block, integers: IntegerAnalysis) -> None:
        self.block = block
        self.times = {op: time for time, op in enumerate(block.ops)}
        self.recomputation = Recomputation(block, self.times)
        self.demands = Demands(integers)
        self.sketcher = Sketcher(self.demands, self.times)
        self.skipped: set[Sketch] = set()
        self.needed_on_failure: dict[SSAValue, dict[Handler, None]] = defaultdict(dict)

    def run(self) -> Inlined:
        for result in returned(self.block):
            self.demands.stored(result, until=math.inf)
        steps: list[Sketch | Call] = []
        for op in reversed(self.block.ops):
            if isinstance(op, ten.Primitive):
                steps += reversed(self.visit_with_handlers(op))
        for argument in self.block.args:
            self.demands.serve_from_memory(argument)
            self.keep_for_handlers(argument)
        for step in steps:
            if isinstance(step, Call) and step.handler:
                step.operands += (self.demands.arrays[value] for value in step.handler.inputs)
        return Inlined(self.demands.arrays, [step for step in reversed(steps) if step not in self.skipped])

    def visit_with_handlers(self, op: ten.Primitive) -> list[Sketch | Call]:
        """A handler runs the op itself if the rest of the program has no need to store it."""
        handlers = [each for result in op.results for each in self.needed_on_failure.get(result, ())]
        if handlers and not self.can_rematerialise(op, handlers):
            for result in op.results:
                self.keep_for_handlers(result)
            handlers = []
        steps = self.visit(op)
        if handlers and op.result in self.demands.arrays:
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
            self.demands.stored(value, until=handler.time)
            handler.inputs.append(value)

    def guard(self, op: ten.StatefulOp | ten.CondOp, own: int) -> Call:
        """The operands after the first `own` are needed only on failure."""
        handler = Handler(time := self.times[op])
        for value in op.operands[own:]:
            self.needed_on_failure[value][handler] = None
            if type_of(value).size < _LEAST_REMATERIALISED:
                self.demands.stored(value)
        operands = [self.demands.stored(operand, until=time) for operand in op.operands[:own]]
        return Call(time, op, operands, [], handler=handler)

    def visit(self, op: ten.Primitive) -> list[Sketch | Call]:
        """Settle the elements wanted of `op`, and give the steps that store its results, if any."""
        if not op.has_effect and not any(
            r in self.demands.arrays or r in self.demands.wanted for r in op.results
        ):
            return []
        if isinstance(op, ten.CheckOp | ten.CallbackOp):
            return [self.guard(op, len(op.own_operands))]
        if isinstance(op, ten.CondOp) and only_guards(op):
            return [self.guard(op, 1)]
        if isinstance(op, ten.FrameStateOp):
            raise DiagnosticException(f"{op.name} must be attached to its checks before fusion")
        if isinstance(op, ten.LibraryOp):
            operands = [self.demands.stored(operand, until=self.times[op]) for operand in op.operands]
            return [Call(self.times[op], op, operands, list(map(self.demands.serve_from_memory, op.results)))]
        if isinstance(op, ten.WhileOp | ten.CondOp):
            return [self.sketcher.control(op)]
        if isinstance(op, ten.RegionOp):
            raise DiagnosticException(f"{op.name} must be expanded or legalized before fusion")
        if isinstance(op, ten.ConstantOp):
            self.demands.constant(op)
            return []
        inlinable = isinstance(op, INLINABLE) and op.result not in self.demands.arrays
        if inlinable and not self.recomputation.should_store(op, self.demands.wanted[op.result]):
            for element in self.demands.wanted.pop(op.result):
                self.demands.expand(op, element)
            return []
        if isinstance(op, ten.ConcatenateOp) and op.result not in self.demands.arrays:
            for element in self.demands.wanted[op.result]:
                if element.sketch.is_piece and element is element.sketch.root:
                    return self.join_in_place(op, element.sketch)
        target = self.demands.serve_from_memory(op.result)
        return list(self.sketcher.sketches(op, target)) if target.type.size else []

    def join_in_place(self, op: ten.ConcatenateOp, copy: Sketch) -> list[Sketch | Call]:
        """Build a concatenation where another one would copy it to, as `pad` and `block` nest them."""
        self.skipped.add(copy)
        corner = [index.constant for index in copy.indices]
        for element in self.demands.wanted.pop(op.result):
            if element.sketch is not copy:
                at = tuple(map(Index.__add__, element.indices, corner))
                element.same_as = Element(element.sketch, at, element.dtype)
                element.same_as.read(copy.target)
        pieces = self.sketcher.concatenation(op, copy.target)
        for piece in pieces:
            piece.indices = tuple(map(Index.__add__, piece.indices, corner))
        return list(pieces)
