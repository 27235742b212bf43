"""Keeps the derivatives of a smooth function of a root, where the root is zero.

`cos(sqrt(s))` has the slope -1/2 at 0, but the chain rule meets `-sin(0) * inf` there. Taylor's theorem shows
what is lost: `f(r) = f(0) + f'(0) r + f''(0) s / 2 + ...` for `r = sqrt(s)`. So where `r` is zero, each
elementwise function of it gets a surrogate with the term in `s`. One more term stands for the rest of the
series, and makes the derivatives that would need it infinite rather than wrong.
"""

import math
from collections.abc import Callable, Iterator
from typing import NamedTuple

from xdsl.ir import Block, Operation, SSAValue

from tenfold.dialects import ten
from tenfold.dialects.dtypes import kind
from tenfold.dialects.ten import IRBuilder, Primitive, Value
from tenfold.dialects.ten.regions import primitives
from tenfold.dialects.ten.transforms import is_inexact
from tenfold.dialects.types import type_of
from tenfold.passes.autodiff.elementwise import scale
from tenfold.passes.autodiff.rules import TANGENT
from tenfold.passes.autodiff.squares import Squares, function_of
from tenfold.passes.rewriting import scalar_constant

_MOST_OPS = {2: 32, 3: 12, 4: 6}
"""How far a root of each degree is followed. The code for its Taylor coefficients grows quickly."""
LINEAR = ("add", "subtract", "negative", "cast", "select", "surrogate", "maximum", "minimum", "complex")


class Root(NamedTuple):
    degree: int
    radicand: Callable[[IRBuilder], Value]
    is_flat: bool
    """Whether the radicand has no slope where it is zero, so that only higher derivatives lose anything."""


def root_of(value: SSAValue) -> Root | None:
    op = value.owner
    if not isinstance(op, Primitive) or kind(type_of(value).dtype) != "f":
        return None
    if isinstance(op, ten.ViewOp | ten.GatherOp):
        whole = root_of(op.operands[0])

        def rearranged(builder: IRBuilder) -> Value:
            assert whole is not None
            others = map(builder.wrap, op.operands[1:])
            return builder.emit(type(op), [whole.radicand(builder), *others], **op.parameters)[0]

        return whole and whole._replace(radicand=rearranged)
    function = op.combine if isinstance(op, ten.ReduceOp) else function_of(op)
    if function in ("absolute", "hypot"):
        return Root(2, lambda builder: Squares(builder).of(value), is_flat=True)
    if function in ("arccos", "arccosh"):
        sign = 2 if function == "arccosh" else -2
        return Root(2, lambda builder: (builder.wrap(op.operands[0]) - 1) * sign, is_flat=False)
    degree = {"sqrt": 2, "cbrt": 3}.get(function or "")
    if function == "power" and (power := number_in(op.operands[1])):
        degree = next((n for n in _MOST_OPS if math.isclose(n * power, 1, rel_tol=1e-6)), None)
    if degree is None or (least := _least_of_smooth(op.operands[0])):
        return None
    return Root(
        degree, lambda builder: builder.wrap(op.operands[0]).broadcast(type_of(value).shape), least == 0
    )


def number_in(value: SSAValue) -> float | None:
    number = scalar_constant(IRBuilder(Block()).wrap(value))
    return None if number is None or number.dtype.kind == "c" else float(number)


def is_never_zero(value: SSAValue) -> bool:
    return _least_of_smooth(value) == 1


def _least_of_smooth(value: SSAValue, depth: int = 8) -> int | None:
    """For a sum of squares and positive numbers, 1 if it is never zero and else 0. Otherwise None."""
    if (number := number_in(value)) is not None:
        return int(number > 0) if number >= 0 else None
    if not depth or not isinstance(op := value.owner, Primitive) or not op.operands:
        return None
    function, (first, *others) = function_of(op), op.operands
    if (function == "multiply" or isinstance(op, ten.ContractOp)) and others == [first]:
        is_square = not isinstance(op, ten.ContractOp) or not type_of(value).ndim
        return 0 if is_square else None
    if function == "power":
        return 0 if (power := number_in(others[0])) and power > 0 and not power % 2 else None
    if function in ("exp", "exp2"):
        return 0
    if function == "sqrt" and _least_of_smooth(first, depth - 1):
        return 1
    if function == "maximum" and any((number_in(x) or 0) > 0 for x in op.operands):
        return 1
    if isinstance(op, ten.ViewOp | ten.CastOp) or (isinstance(op, ten.ReduceOp) and op.combine == "add"):
        return _least_of_smooth(first, depth - 1)
    if function in ("add", "multiply", "divide"):
        a, b = (_least_of_smooth(x, depth - 1) for x in op.operands)
        return None if a is None or b is None else (max if function == "add" else min)(a, b)
    return None


def expand_at_roots(block: Block, *, is_last: bool) -> None:
    """`is_last` says that no derivative will be taken of the one that is being prepared."""
    ops = primitives(block)
    for inner in (region.block for op in ops for region in op.regions):
        expand_at_roots(inner, is_last=is_last)
    roots = {
        x: root for op in ops for x in op.results if (root := root_of(x)) and not (is_last and root.is_flat)
    }
    places = {op: place for place, op in enumerate(ops)}
    # All is planned first, so that no root is followed through the terms of another.
    plans = [(x, root, *end) for x, root in roots.items() for end in _ends(x, _MOST_OPS[root.degree], places)]
    terms: dict[tuple[Operation, int], list[Value]] = {}
    for x, root, chain, uses in plans:
        builder = IRBuilder(block, before=chain[-1].next_op)
        builder.location = chain[-1].location
        term = _lost_terms(builder, builder.wrap(x), root, chain, is_last=is_last)
        for use in uses if term is not None else ():
            terms.setdefault(use, []).append(term)  # type: ignore[arg-type]
    for (user, position), lost in terms.items():
        builder = IRBuilder(block, before=user)
        builder.location = user.location
        plain = builder.wrap(user.operands[position])
        user.operands[position] = plain.apply("surrogate", sum(lost, plain)).handle
    for x in dict.fromkeys(x for x, *_ in plans):
        _hide(block, x)


def _hide(block: Block, root: SSAValue) -> None:
    """An enclosing derivative must not add the same terms again, nor follow a view of this root."""
    assert isinstance(root.owner, Operation)
    builder, uses = IRBuilder(block, before=root.owner.next_op), list(root.uses)
    builder.location = root.owner.location
    hidden = builder.wrap(root).apply("surrogate", builder.wrap(root))
    for use in uses:
        use.operation.operands[use.index] = hidden.handle


def is_hidden(op: Primitive) -> bool:
    """Whether it stands for a root whose lost terms have been added."""
    return function_of(op) == "surrogate" and op.operands[0] is op.operands[1]


def _ends(
    root: SSAValue, most: int, places: dict[Primitive, int]
) -> Iterator[tuple[list[Primitive], list[tuple[Operation, int]]]]:
    """Each nonlinear elementwise function of a root that something else uses: its ops, and those uses."""
    is_curved: dict[SSAValue, bool] = {root: False}
    chain: list[Primitive] = []
    waiting = {use.operation for use in root.uses}
    while len(chain) < most and (ready := [op for op in waiting if op in places]):
        waiting.remove(op := min(ready, key=places.__getitem__))
        if (
            not isinstance(op, ten.ElementwiseOp)
            or type(op) not in TANGENT
            or not is_inexact(type_of(op.result))
        ):
            continue
        # A function with a pole at the root loses nothing. One that is guarded by a select has its own value.
        if op.function in ("divide", "reciprocal", "log") and op.operands[-1] is root:
            continue
        if op.function == "surrogate" and (op.operands[1] not in is_curved or is_hidden(op)):
            continue
        varied = [x in is_curved for x in op.operands]
        is_scaling = varied == [True, False] and op.function == "divide"
        is_scaling |= sum(varied) == 1 and op.function in ("multiply", "scale")
        is_linear = is_scaling or op.function in LINEAR
        is_curved[op.result] = not is_linear or any(is_curved.get(x) for x in op.operands)
        chain.append(op)
        waiting.update(use.operation for use in op.result.uses)
    for count, op in enumerate(chain, 1):
        uses = [(use.operation, use.index) for use in op.result.uses if use.operation not in chain]
        if is_curved[op.result] and uses:
            yield chain[:count], uses


def _lost_terms(
    builder: IRBuilder, r: Value, root: Root, chain: list[Primitive], *, is_last: bool
) -> Value | None:
    """The terms of the series of the chain's last result, from the second on, where `r` is zero."""
    end = builder.wrap(chain[-1].result)
    higher = list(derivatives(builder, r, chain, root.degree))[1:]
    if not higher:
        return None
    s, total = root.radicand(builder), end.like(0)
    for order, derivative in enumerate(higher, 2):
        coefficient = (r.equal(0) & derivative.apply("isfinite")).select(derivative, 0) / math.factorial(
            order
        )
        if is_last:
            (coefficient,) = builder.emit(ten.StopGradientOp, [coefficient])
        # Any lower power of the root has an infinite slope, as the root itself does.
        power = r if order < root.degree else s if is_last else s + s.apply("power", 1 + 1 / root.degree)
        total += scale(coefficient, power.cast(end.dtype))
    return total


def derivatives(builder: IRBuilder, x: Value, chain: list[Primitive], count: int) -> Iterator[Value]:
    """Those of the chain's last result by `x`, until one is zero: forward mode on its own output."""
    assert builder.before is not None
    ops, end, one = list(chain), chain[-1].results[0], x.like(1).broadcast(x.shape)
    known: dict[SSAValue, Value] = {x.handle: one}
    for _ in range(count):
        last = builder.before.prev_op
        for op in ops:
            tangents = [known.get(operand) for operand in op.operands]
            if (
                type(op) in TANGENT
                and is_inexact(type_of(op.results[0]))
                and any(t is not None for t in tangents)
            ):
                operands = list(map(builder.wrap, op.operands))
                if (t := TANGENT.of(op)(op, operands, builder.wrap(op.results[0]), tangents)) is not None:
                    known[op.results[0]] = t
        if end not in known:
            return
        yield known[end]
        end, ops = known[end].handle, []
        while last is not None and (last := last.next_op) is not builder.before:
            assert isinstance(last, Primitive)
            ops.append(last)
