"""Producer-consumer fusion: decides which values are materialized, and computes the rest where they are used.

    %e = ten.exp %x : f32[4, 8]                     %s = loop.alloc : f32[4]
    %t = ten.transpose %e axes=[1, 0]               loop.generic (reduction i0 < 8, i1 < 4) combine="add" {
    %s = ten.reduce %t combine="add" axes=[0]         v0 = load %x[i1][i0] : f32
                                                      v1 = exp v0 : f32
                                                      store v1, %s[i1]
                                                    }

A view only changes an index map. Each materialized value gets a buffer of its own, so an update is a copy and
then a write, and a block ends by copying its results out: `bufferize` removes what it can of those copies.
This is Halide's choice between inlining and `compute_root` (Ragan-Kelley et al., PLDI 2013).
"""

from collections.abc import Sequence
from itertools import count

from xdsl.context import Context
from xdsl.dialects.builtin import LocationAttr, ModuleOp
from xdsl.ir import Block, Region, SSAValue
from xdsl.passes import ModulePass

from tenfold.dialects import loop, ten
from tenfold.dialects.loop import Buffer
from tenfold.dialects.loop.nests import FIRST_SYMBOL
from tenfold.dialects.ten.regions import returned
from tenfold.dialects.types import dense_strides, type_of
from tenfold.passes.integer_analysis import IntegerAnalysis
from tenfold.passes.lower.producers.consumers import Consumer, OpaqueStep
from tenfold.passes.lower.producers.control import ties
from tenfold.passes.lower.producers.demands import Demands
from tenfold.passes.lower.producers.inlining import Inliner
from tenfold.passes.rewriting import functions

_FALLIBLE: dict[type, type[loop.FallibleOp]] = {
    ten.CheckOp: loop.CheckOp,
    ten.CallbackOp: loop.CallbackOp,
    ten.HostCallOp: loop.HostCallOp,
}


class FuseProducers(ModulePass):
    name = "fuse-producers"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        for function in functions(op):
            op.body.block.insert_op_before(_FunctionLowering(function).run(), function)
            op.body.block.erase_op(function)


class _FunctionLowering:
    def __init__(self, function: ten.FuncOp) -> None:
        self.function, self.symbol_ids = function, count(FIRST_SYMBOL)
        self.arguments: list[Buffer] = [
            loop.ArgumentOp.of(
                type_of(x),
                strides=strides or dense_strides(type_of(x).shape),
                written=x.index in function.into,
            )
            for x, strides in zip(function.body.args, function.argument_strides, strict=True)
        ]

    def run(self) -> loop.FuncOp:
        function = self.function
        results = zip(returned(function.body), function.result_strides, function.into, strict=True)
        destinations = [
            loop.ResultOp.of(type_of(x), strides=strides or dense_strides(type_of(x).shape))
            if position is None
            else self.arguments[position]
            for x, strides, position in results
        ]
        body = Block(list(dict.fromkeys(self.arguments + destinations)))
        self._lower(function.body, self.arguments, destinations, IntegerAnalysis(function.body), body)
        lowered = loop.FuncOp.make(regions=[Region(body)], symbol=function.symbol, into=function.into)
        lowered.location = function.location
        return lowered

    def _lower(
        self,
        block: Block,
        arguments: Sequence[Buffer],
        destinations: Sequence[Buffer],
        integers: IntegerAnalysis,
        body: Block,
    ) -> Block:
        """Fill `body` with the block's buffers, and then with its steps."""
        demands = Demands(integers, dict(zip(block.args, arguments, strict=True)), self.symbol_ids)
        steps = [x.nest() if isinstance(x, Consumer) else x for x in Inliner(block, demands).run()]
        results = [demands.buffers[x] for x in returned(block)]
        used = [b for x in steps for b in (x.ins + x.outs if isinstance(x, OpaqueStep) else x.buffers)]
        body.add_ops([b for b in dict.fromkeys(used + results) if b is not None and b.parent is None])
        ops = [
            _located(self._opaque(x, integers, body), x.op.location)
            if isinstance(x, OpaqueStep)
            else loop.GenericOp.of(x)
            for x in steps
        ]
        assert block.last_op is not None
        body.add_ops([*ops, _located(loop.CopyOp.of(results, destinations), block.last_op.location)])
        return body

    def _opaque(self, step: OpaqueStep, integers: IntegerAnalysis, body: Block) -> loop.StepOp:
        op, ins, outs = step.op, step.ins, step.outs
        if isinstance(op, ten.StatefulOp):
            kind = _FALLIBLE[type(op)]
            parameters = {name: getattr(op, name) for name in kind.declared.keys() & op.declared.keys()}
            captures = ins[len(op.own_operands) :]
            handler = [self._handler(step, op, captures, body)] if op.into else []
            return kind.of(ins, outs, handler, captures=len(captures), **parameters)
        if isinstance(op, ten.BindSizeOp):
            return loop.BindSizeOp.of(ins, size=op.size)
        if isinstance(op, ten.WhileOp):
            block = self._lower(op.blocks[0], outs[1:] + ins, outs, integers, Block())
            return loop.WhileOp.of(ins, outs, [block], most_steps=integers.most_steps(op), steps=op.steps)
        if isinstance(op, ten.CondOp) and step.handler:
            blocks = [step.handler.block(op.operands[1:], op.location, then=block) for block in op.blocks]
            branches = [self._lower(x, ins[1:], [], IntegerAnalysis(x), Block()) for x in blocks]
            return loop.SwitchOp.of(ins, (), branches)
        if isinstance(op, ten.CondOp):
            tied, others = {argument: outs[result] for result, argument in ties(op).items()}, iter(ins[1:])
            arguments = [tied.get(position) or next(others) for position in range(len(op.operands) - 1)]
            branches = [self._lower(block, arguments, outs, integers, Block()) for block in op.blocks]
            return loop.SwitchOp.of(ins, outs, branches)
        return loop.LibraryOp.of(ins, outs, **op.parameters)

    def _handler(
        self, step: OpaqueStep, check: ten.StatefulOp, captures: list[Buffer], outer: Block
    ) -> Block:
        """Copies the frame state over the written arguments, and to buffers that it saves for the caller."""
        assert step.handler is not None
        frame = list(zip(check.into, check.frame, strict=True))
        moves: list[tuple[SSAValue, Buffer]] = [(x, self.arguments[n]) for n, x in frame if n is not None]
        saves = [(x, loop.AllocOp.dense(type_of(x).shape, type_of(x).dtype)) for n, x in frame if n is None]
        outer.add_ops(saved := [buffer for _, buffer in saves])
        values, destinations = zip(*moves, *saves, strict=True)
        if step.handler.ops:
            block = step.handler.block(values, check.location)
            body = self._lower(block, captures, destinations, IntegerAnalysis(block), Block())
        else:
            sources = [captures[step.handler.inputs.index(x)] for x in values]
            body = Block([_located(loop.CopyOp.of(sources, destinations), check.location)])
        if saved:
            body.add_op(_located(loop.SaveOp.of(saved), check.location))
        return body


def _located(op: loop.StepOp, location: LocationAttr) -> loop.StepOp:
    op.location = location
    return op
