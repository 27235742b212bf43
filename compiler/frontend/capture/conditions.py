"""Guards on what a trace concluded from run-time scalars, such as `lr > 0`, rather than on the scalars.

The conditions become a small program of their own, which runs among the guards.
"""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray
from xdsl.ir import Block, BlockArgument, Operation, SSAValue

from tenfold.dialects.affine.sizes import Size, symbols_of
from tenfold.dialects.binding import bind_by_argument
from tenfold.dialects.dtypes import BOOL
from tenfold.dialects.ten import FuncOp, IRBuilder, ReturnOp
from tenfold.dialects.types import type_of
from tenfold.frontend.capture.inputs import Inputs, scalar_slot
from tenfold.frontend.capture.recorder import Origin
from tenfold.runtime import plan
from tenfold.runtime.loader import LoadedProgram
from tenfold.runtime.plan import Constant, Passing, Slot
from tenfold.runtime.sizes import NamedSize
from tenfold.size_expressions import expressions

EMPTY_SLOT = Slot(Passing.SIZE, Constant(None))
"""For an argument that has no elements, and only binds a size."""


def run_step(loaded: LoadedProgram, slots: Sequence[Slot]) -> plan.Run:
    """`slots` are those of the arguments and the results."""
    constants = [Slot(Passing.DATA, Constant(array)) for array in loaded.program.constants]
    sizes = [Slot(Passing.SIZE, Constant(None), NamedSize(name)) for name in loaded.program.sizes]
    return plan.Run(loaded, (*slots, *constants, *sizes))


class Conditions:
    def __init__(
        self, body: Block, outcomes: Mapping[SSAValue, NDArray[Any]], scalars: Mapping[Origin, BlockArgument]
    ) -> None:
        """Each scalar value in `outcomes` is computed in `body`, and must come out as it did."""
        needed: set[SSAValue] = set(outcomes)
        ops: list[Operation] = []
        for op in reversed(list(body.ops)):
            if needed.intersection(op.results):
                ops.append(op)
                needed.update(op.operands)
        self.sources = {origin: parameter for origin, parameter in scalars.items() if parameter in needed}

        builder = IRBuilder(Block(arg_types=[parameter.type for parameter in self.sources.values()]))
        copies: dict[SSAValue, SSAValue] = dict(zip(self.sources.values(), builder.block.args, strict=True))
        self._symbols = symbols_of(value for op in ops for value in getattr(op, "parameters", {}).values())
        for symbol in self._symbols:
            bind_by_argument(builder.block, symbol)
        builder.block.add_ops([op.clone(copies) for op in reversed(ops)])
        holds = builder.constant(True)
        for value, outcome in outcomes.items():
            holds &= builder.wrap(copies[value]).equal(builder.constant(outcome)).reshape(())
        builder.insert(ReturnOp.make([holds.handle]))
        self.function = FuncOp.around("conditions", builder.block)

    def guard(self, inputs: Inputs, load: Callable[[FuncOp], LoadedProgram]) -> None:
        loaded, recorder = load(self.function), inputs.recorder
        examples = [np.asarray(origin.value, type_of(x).dtype) for origin, x in self.sources.items()]
        sizes = {symbol.name: inputs.sizes.examples[symbol] for symbol in self._symbols}
        if not loaded.run(examples + [np.empty((0, size), bool) for size in sizes.values()], sizes)[0]:
            # Our own exp or log may round the other way, just at the edge of a condition.
            for origin in self.sources:
                inputs.guard_value(origin)
            for excess in (Size.of(symbol) - sizes[symbol.name] for symbol in self._symbols):
                recorder.steps += map(plan.IsNonnegative, expressions([excess, -excess]))
            return
        holds = recorder.register()
        recorder.steps.append(plan.Allocate(holds, Constant(BOOL), (), ()))
        recorder.steps.append(
            run_step(
                loaded,
                [*map(scalar_slot, self.sources), *[EMPTY_SLOT] * len(sizes), Slot(Passing.DATA, holds)],
            )
        )
        recorder.steps.append(plan.Is(recorder.call(bool, holds), Constant(True)))
