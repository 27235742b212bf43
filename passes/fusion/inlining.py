"""Walks a function backwards, asking each value for the elements that later sketches want of it."""

import math
from dataclasses import dataclass

from xdsl.ir import Block, SSAValue
from xdsl.utils.exceptions import DiagnosticException

from tenfold.dialects import ten
from tenfold.dialects.ten.regions import returned
from tenfold.passes.fusion.demands import Demands
from tenfold.passes.fusion.recomputation import INLINABLE, Recomputation
from tenfold.passes.fusion.sketches import (
    Array,
    Call,
    Sketch,
)
from tenfold.passes.fusion.sketching import Sketcher
from tenfold.passes.integer_analysis import IntegerAnalysis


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

    def run(self) -> Inlined:
        for result in returned(self.block):
            self.demands.stored(result, until=math.inf)
        steps: list[Sketch | Call] = []
        for op in reversed(self.block.ops):
            if isinstance(op, ten.Primitive):
                steps += reversed(self.visit(op))
        for argument in self.block.args:
            self.demands.serve_from_memory(argument)
        return Inlined(self.demands.arrays, steps[::-1])

    def visit(self, op: ten.Primitive) -> list[Sketch | Call]:
        """Settle the elements wanted of `op`, and give the steps that store its results, if any."""
        if not op.has_effect and not any(
            r in self.demands.arrays or r in self.demands.wanted for r in op.results
        ):
            return []
        if isinstance(op, ten.LibraryOp | ten.CheckOp):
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
        target = self.demands.serve_from_memory(op.result)
        return list(self.sketcher.sketches(op, target)) if target.type.size else []
