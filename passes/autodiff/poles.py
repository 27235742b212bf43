"""Keeps an infinite slope from vanishing where a later function is flat.

`exp(log(x))` has the slope 1 at 0, but the chain rule meets `0 * inf` there, and `ten.scale` makes that 0. It
must, for the zero that masks a branch of `np.where`, and in reverse mode the two zeros look alike. So a
taint analysis finds the ops that can flatten a pole. At that point they get a tiny slope in place of none,
and the pole gets NaN. The tiny slope is lost in the rounding of all other derivatives, but lets the NaN pass.
"""

import math
import operator
from collections.abc import Callable, Collection, Iterable, Sequence
from functools import partial, reduce
from typing import NamedTuple

from xdsl.ir import Block, SSAValue

from tenfold.dialects import ten
from tenfold.dialects.dtypes import finfo, kind
from tenfold.dialects.ten import IRBuilder, Primitive, Value
from tenfold.dialects.ten.regions import RegionOp, primitives, returned
from tenfold.dialects.types import type_of
from tenfold.passes.autodiff.activity import sources
from tenfold.passes.autodiff.elementwise import scale
from tenfold.passes.autodiff.roots import LINEAR, is_never_zero, number_in, root_of
from tenfold.passes.autodiff.squares import function_of

_LOGARITHMS = ("log", "log2", "log10", "log1p", "arctanh")
_EXPONENTIALS = ("exp", "exp2", "expm1", "logaddexp", "logaddexp2")
_SIGMOIDS = ("arctan", "tanh", "erf", "erfc")
_PASSING = (*LINEAR, "multiply", "scale", "divide", "absolute", "logaddexp", "logaddexp2")


class Taint(NamedTuple):
    """The ops whose infinite slopes reach a differentiated value."""

    logarithms: frozenset[Primitive] = frozenset()
    """They grow so slowly that an exponential of them may have a slope."""
    quotients: frozenset[Primitive] = frozenset()
    roots: frozenset[Primitive] = frozenset()
    is_rearranged: bool = False
    """It is no elementwise function of its roots."""

    def join(self, other: "Taint") -> "Taint":
        return Taint(*map(operator.or_, self, other))


class Poles:
    """Those of a block as a function of its arguments `wrt`, and the ops that can flatten them."""

    def __init__(self, block: Block, wrt: Collection[int]) -> None:
        self._taints: dict[SSAValue, Taint] = {block.args[position]: Taint() for position in wrt}
        self._flat: dict[Primitive, dict[SSAValue, frozenset[Primitive]]] = {}
        self._visit(block)

    def _visit(self, block: Block) -> None:
        for op in primitives(block):
            if isinstance(op, ten.CondOp | ten.WhileOp | ten.ScanOp | ten.CheckpointOp):
                self._visit_blocks(op)
                continue
            for result, positions in zip(op.results, sources(op), strict=True):
                varied = {n: self._taints[x] for n in positions if (x := op.operands[n]) in self._taints}
                if varied and (op.regions or len(op.results) > 1 or kind(type_of(result).dtype) != "f"):
                    self._taints[result] = Taint()
                elif varied:
                    self._taints[result] = _taint_of(op, varied)
                    flattened = {op.operands[n]: poles for n, poles in _flattened(op, varied).items()}
                    if (z := _logistic_of(op)) is not None and z in self._taints:
                        flattened[z] = self._taints[z].logarithms
                    self._flat[op] = {x: poles for x, poles in flattened.items() if poles}

    def _visit_blocks(self, op: RegionOp) -> None:
        carries = op.carries if isinstance(op, ten.WhileOp | ten.ScanOp) else 0
        for block in op.blocks:
            operands = op.operands[len(op.operands) - len(block.args) :]
            results = returned(block)[int(isinstance(op, ten.WhileOp)) :]
            self._flow(operands, block.args)
            self._visit(block)
            while self._flow(results, block.args[:carries]):
                self._visit(block)
            self._flow(results, op.results)
            self._flow(operands, op.results[:carries])

    def _flow(self, values: Iterable[SSAValue], targets: Iterable[SSAValue]) -> bool:
        """Whether any target's taint grew."""
        has_grown = False
        for value, target in zip(values, targets, strict=False):
            if (taint := self._taints.get(value)) is not None:
                old = self._taints.get(target)
                new = self._taints[target] = taint.join(old or Taint(is_rearranged=True))
                has_grown |= new != old
        return has_grown

    def expose(self) -> None:
        """Give the flat ops their tiny slopes, and the poles before them NaN."""
        for op, values in self._flat.items():
            if values:
                _give_proxy(op, partial(_tilted, op, values))
        for pole in frozenset().union(*(x for values in self._flat.values() for x in values.values())):
            _give_proxy(pole, partial(_undefined, pole))


# The analysis


def _divisor(op: Primitive) -> int | None:
    function = function_of(op)
    is_negative_power = function == "power" and (number_in(op.operands[1]) or 0) < 0
    return 1 if function == "divide" else 0 if function == "reciprocal" or is_negative_power else None


def _logistic_of(op: Primitive) -> SSAValue | None:
    """The `z` of `a / (b + exp(z))`. That divisor is infinite after an overflow too, which is no pole."""
    total = None if (divisor := _divisor(op)) is None else op.operands[divisor].owner
    terms = total.operands if isinstance(total, Primitive) and function_of(total) == "add" else ()
    powers = (x.owner for x in terms if function_of(x.owner) == "exp")
    return next((x.operands[0] for x in powers if isinstance(x, Primitive)), None)


def _is_product(op: Primitive) -> bool:
    is_multiplication = function_of(op) in ("multiply", "power") and _divisor(op) is None
    return is_multiplication or isinstance(op, ten.ContractOp) or getattr(op, "combine", None) == "multiply"


def _factors(op: Primitive) -> Sequence[SSAValue]:
    return op.operands[:1] if function_of(op) == "power" else op.operands


def _taint_of(op: Primitive, varied: dict[int, Taint]) -> Taint:
    function, divisor, itself = function_of(op), _divisor(op), frozenset([op])
    taint = reduce(Taint.join, varied.values())
    if function and (root := root_of(op.results[0])) is not None and not root.is_flat:
        return Taint(roots=itself)
    if function in _LOGARITHMS:
        return Taint() if function != "arctanh" and is_never_zero(op.operands[0]) else Taint(itself)
    if divisor is not None and divisor in varied:
        numerator = varied.get(0, Taint()) if divisor else Taint()
        return numerator if is_never_zero(op.operands[divisor]) else numerator.join(Taint(quotients=itself))
    if isinstance(op, ten.ContractOp):
        # Otherwise each normalised layer of a network would taint the next one's activation.
        return Taint(taint.logarithms)
    if function is None:
        return taint._replace(is_rearranged=True)
    return taint if function in _PASSING else Taint()


def _flattened(op: Primitive, varied: dict[int, Taint]) -> dict[int, frozenset[Primitive]]:
    """For each operand, the poles at which the op's slope by it is zero."""
    function, divisor = function_of(op), _divisor(op)
    if function in _EXPONENTIALS:
        return {n: x.logarithms for n, x in varied.items()}
    if function in _SIGMOIDS or divisor is not None:
        return {n: x.logarithms | x.quotients for n, x in varied.items() if n == (divisor or 0)}
    factors = [varied.get(n, Taint()) for n in range(len(_factors(op)))]
    if not _is_product(op) or not all(x.roots for x in factors):
        return {}
    # A function of one root has its exact derivative from `expand_at_roots`.
    every = reduce(Taint.join, factors)
    is_square = function == "power" or len(set(op.operands)) == 1
    is_elementwise = not every.is_rearranged or (is_square and root_of(op.operands[0]))
    if function and len(every.roots) == 1 and is_elementwise:
        return {}
    return {n: x.roots for n, x in enumerate(factors)}


# The rewrite


def _give_proxy(op: Primitive, proxy: Callable[[IRBuilder, Value], Value]) -> None:
    """The op's result keeps its value, and takes its derivatives from `proxy(builder, result)`."""
    assert op.parent is not None
    builder, uses = IRBuilder(op.parent, before=op.next_op), list(op.results[0].uses)
    builder.location = op.location
    y = builder.wrap(op.results[0])
    replacement = y.apply("surrogate", proxy(builder, y))
    for use in uses:
        use.operation.operands[use.index] = replacement.handle


def _tilted(op: Primitive, values: Collection[SSAValue], builder: IRBuilder, y: Value) -> Value:
    operands = list(map(builder.wrap, op.operands))
    least = finfo(y.dtype)
    # It must outlast a few products without underflow. 16-bit floats have no room for that.
    tiny = math.sqrt(least.tiny) if y.dtype != "float16" else float(least.smallest_subnormal)
    if _is_product(op):
        moved = [x + x.equal(0).select(x.like(tiny), 0) for x in operands[: len(_factors(op))]]
        return builder.emit(type(op), [*moved, *operands[len(moved) :]], **op.parameters)[0]
    flat = map(builder.wrap, values)
    return sum((scale(x, x.apply("isinf").select(x.like(tiny), 0)) for x in flat), y)


def _undefined(op: Primitive, builder: IRBuilder, y: Value) -> Value:
    x = builder.wrap(op.operands[_divisor(op) or 0])
    is_at_pole = y.equal(0) if root_of(op.results[0]) else y.apply("isinf")
    return y + scale(x, is_at_pole.select(y.like(math.nan), 0))
