"""Which values have a derivative that matters: those on a differentiable path from an input to an output."""

from collections.abc import Collection, Iterable, Sequence
from typing import TypeAlias

from xdsl.ir import Block, SSAValue

from tenfold.dialects import ten
from tenfold.dialects.ten import Primitive
from tenfold.dialects.ten.regions import primitives, returned
from tenfold.dialects.ten.transforms import SurrogateOp, is_inexact
from tenfold.dialects.types import type_of
from tenfold.passes.expansion_errors import TransformError

Sources: TypeAlias = list[frozenset[int]]
"""For each result, the positions of the operands that it has a derivative by."""

NO_DERIVATIVE: frozenset[type[Primitive]] = frozenset(
    {
        *(ten.ConstantOp, ten.EmptyOp, ten.IotaOp, ten.SizeOp),
        *(ten.ArgReduceOp, ten.CheckOp, ten.StopGradientOp),
        *(ten.CallbackOp, ten.FrameStateOp, ten.LabelOp, ten.BindSizeOp, ten.DrawOp),
        *(
            ten.ELEMENTWISE[name]
            for names in (
                "floor ceil trunc rint floor_divide spacing exponent bitcast",
                "equal not_equal less less_equal greater greater_equal isnan isinf isfinite signbit",
                "bitwise_and bitwise_or bitwise_xor bitwise_count invert left_shift right_shift gcd lcm",
                "multiply_high divide_wide power_modulo round_wide round_ratio",
            )
            for name in names.split()
        ),
    }
)
"""Primitives whose results are constant, at least piecewise, or are declared so."""

_NOTHING = frozenset[int]()
_BITS = (
    "a float that is made from the bits of a differentiated one has no derivative "
    "(if it is meant to count as constant, apply stop_gradient)"
)


def sources(op: Primitive) -> Sources:
    match op:
        case ten.CondOp():
            branches = [_block_sources(block) for block in op.blocks]
            return _after_selector(_union(each) for each in zip(*branches, strict=True))
        case ten.WhileOp():
            return _after_selector(_through_carries(op, _block_sources(op.blocks[0])[1:]))
        case ten.ScanOp():
            return _through_carries(op, _block_sources(op.blocks[0]))
        case ten.CustomOp():
            plain = zip(op.results, _block_sources(op.blocks[0]), strict=True)
            return [found.union(op.wrt) if _is_inexact(x) else found for x, found in plain]
        case ten.CheckpointOp():
            return _block_sources(op.blocks[0])
        case ten.CallOp():
            return _block_sources(op.callee.body)
        case ten.LinearOp():
            return [frozenset([0])]
        case SurrogateOp():
            return [frozenset([1])]
        case ten.BitcastOp():
            return [frozenset([0])]
    inexact = frozenset(position for position, x in enumerate(op.operands) if _is_inexact(x))
    # Integers may hold a float's bits. They have no derivative, which is an error only if a float needs it.
    integers = frozenset(position for position, x in enumerate(op.operands) if _is_integer(x))
    if type(op) in NO_DERIVATIVE:
        inexact = _NOTHING
    if isinstance(op, ten.StopGradientOp | ten.ArgReduceOp):
        integers = _NOTHING
    elif isinstance(op, ten.GatherOp):
        integers &= {0}
    return [inexact if _is_inexact(x) else integers if _is_integer(x) else _NOTHING for x in op.results]


def _is_integer(value: SSAValue) -> bool:
    return type_of(value).dtype.kind in "iu"


def _is_inexact(value: SSAValue) -> bool:
    return is_inexact(type_of(value))


def _union(sets: Iterable[frozenset[int]]) -> frozenset[int]:
    return _NOTHING.union(*sets)


def _after_selector(found: Iterable[frozenset[int]]) -> Sources:
    return [frozenset(position + 1 for position in each) for each in found]


def _block_sources(block: Block) -> Sources:
    found: dict[SSAValue, frozenset[int]] = {x: frozenset({x.index}) for x in block.args}
    for op in primitives(block):
        for result, positions in zip(op.results, sources(op), strict=True):
            found[result] = _union(found[op.operands[position]] for position in positions)
    return [found[result] for result in returned(block)]


def _through_carries(op: ten.WhileOp | ten.ScanOp, step: Sources) -> Sources:
    """From the sources of one step to those of any number of steps, none included."""

    def closure(found: frozenset[int]) -> frozenset[int]:
        while (more := found | _union(step[n] for n in found if n < op.carries)) != found:
            found = more
        return found

    return [
        closure(found | {x.index} if x.index < op.carries else found)
        for x, found in zip(op.results, step, strict=True)
    ]


class Activity:
    """The active operands and results of each op, when a block's results `of` are differentiated by `wrt`."""

    def __init__(self, block: Block, wrt: Collection[int], of: Collection[int]) -> None:
        ops, results = primitives(block), returned(block)
        samples = {op.symbol: op for op in ops if isinstance(op, ten.CallOp)}
        shared = {symbol: sources(op) for symbol, op in samples.items()}
        self.sources = {op: shared[op.symbol] if isinstance(op, ten.CallOp) else sources(op) for op in ops}
        self.varied: set[SSAValue] = {block.args[position] for position in wrt}
        for op in ops:
            self.varied.update(op.results[n] for n in self.reached(op, self.varied_operands(op)))

        self._active = self.varied.intersection(results[position] for position in of)
        for op in reversed(ops):
            if isinstance(op, ten.BitcastOp) and op.result in self._active:
                raise TransformError(_BITS, op)
            self._active.update(op.operands[position] for position in self.operands(op))

    def varied_operands(self, op: Primitive) -> list[int]:
        return [position for position, x in enumerate(op.operands) if x in self.varied]

    def reached(self, op: Primitive, operands: Sequence[int]) -> list[int]:
        return [n for n, found in enumerate(self.sources[op]) if not found.isdisjoint(operands)]

    def results(self, op: Primitive) -> list[int]:
        return [result.index for result in op.results if result in self._active]

    def operands(self, op: Primitive) -> list[int]:
        useful = self._useful(op)
        return [position for position in self.varied_operands(op) if position in useful]

    def carries(self, op: ten.WhileOp | ten.ScanOp) -> list[int]:
        """The carries that are active at some step, even if not before the first or after the last."""
        useful, first = self._useful(op), int(isinstance(op, ten.WhileOp))
        return [n for n in self.reached(op, self.operands(op)) if n < op.carries and first + n in useful]

    def _useful(self, op: Primitive) -> frozenset[int]:
        return _union(self.sources[op][position] for position in self.results(op))
