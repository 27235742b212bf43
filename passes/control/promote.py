"""SSA construction, LLVM's mem2reg: a local of one element becomes the values that are stored in it.

    %s = kernel.local : f64[1]
    kernel.store %zero, %s[0]
    kernel.for %i < 9 {                       %sum = kernel.for %i < 9 iter_args(%old = %zero) {
      %old = kernel.load %s[0] : f64     ->     %new = ten.add %old, %x : f64
      %new = ten.add %old, %x : f64             kernel.yield %new
      kernel.store %new, %s[0]                }
    }

Structured control flow needs no dominance frontiers: each loop and branch that stores a local gets a φ for
it. See Brandis and Mössenböck, "Single-pass generation of static single-assignment form for structured
languages", 1994.
"""

from collections import defaultdict
from itertools import takewhile

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Block, Operation, SSAValue
from xdsl.passes import ModulePass

from tenfold.dialects import kernel
from tenfold.dialects.kernel import buffer_of
from tenfold.dialects.kernel.control import ancestors
from tenfold.dialects.kernel.loops import yielded
from tenfold.dialects.ten.builder import builder_before
from tenfold.passes.control.carries import rebuilt, replace, set_yield, sweep, unscheduled_control_flow


class PromoteScalars(ModulePass):
    name = "promote-scalars"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        for function in unscheduled_control_flow(op):
            _Promoter(function).promote(function.body, {})
            sweep(function)


class _Promoter:
    def __init__(self, function: kernel.KernelOp) -> None:
        self.scalars: set[SSAValue] = set()
        self.stored_in = defaultdict[Operation, list[SSAValue]](list)
        """For each loop and branch, the scalars from outside that it stores."""
        for op in function.walk():
            if isinstance(op, kernel.LocalOp) and buffer_of(op.result).size == 1:
                self._consider(op)

    def _consider(self, local: kernel.LocalOp) -> None:
        users, home = [use.operation for use in local.result.uses], local.parent_op()
        stores = (op for op in users if isinstance(op, kernel.StoreOp))
        between = {x for store in stores for x in takewhile(lambda x: x is not home, ancestors(store))}
        # A parallel loop carries nothing.
        if all(type(op) in (kernel.LoadOp, kernel.StoreOp) for op in users) and all(
            isinstance(op, kernel.ControlOp) for op in between
        ):
            self.scalars.add(local.result)
            for op in between:
                self.stored_in[op].append(local.result)

    def promote(self, block: Block, current: dict[SSAValue, SSAValue]) -> dict[SSAValue, SSAValue]:
        """Takes the value of each scalar where the block starts, and gives that where it ends."""
        for op in list(block.ops):
            match op:
                case kernel.LocalOp() if op.result in self.scalars:
                    # Whatever this is, no path that matters reads it.
                    current[op.result] = builder_before(op).constant(0, buffer_of(op.result).dtype).handle
                case kernel.LoadOp() if op.buffer in self.scalars:
                    replace(op, [current[op.buffer]])
                case kernel.StoreOp() if op.buffer in self.scalars:
                    current[op.buffer] = _stored(op, current[op.buffer])
                    replace(op, [])
                case kernel.ControlOp() if scalars := self.stored_in[op]:
                    current.update(zip(scalars, self._join(op, scalars, current), strict=True))
                case _:
                    for region in op.regions:
                        self.promote(region.block, current)
        return current

    def _join(
        self, op: kernel.ControlOp, scalars: list[SSAValue], current: dict[SSAValue, SSAValue]
    ) -> list[SSAValue]:
        """Give the op a result for each of the scalars."""
        before, is_loop = [current[x] for x in scalars], isinstance(op, kernel.CarryingOp)
        for block in (region.block for region in op.regions):
            start = [block.insert_arg(x.type, len(block.args)) for x in before] if is_loop else before
            end = self.promote(block, current | dict(zip(scalars, start, strict=True)))
            set_yield(block, [*yielded(block), *(end[x] for x in scalars)])
        count = len(op.results)
        made = rebuilt(op, [*op.operands, *before * is_loop], [*op.result_types, *(x.type for x in before)])
        replace(op, made.results[:count])
        return list(made.results[count:])


def _stored(store: kernel.StoreOp, old: SSAValue) -> SSAValue:
    if store.guard is None:
        return store.value
    guard, new, kept = map(builder_before(store).wrap, (store.guard, store.value, old))
    return guard.select(new, kept).handle
