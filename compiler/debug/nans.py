"""Finds the operation at which a computation, or its derivative, stops being finite."""

import inspect
import os
from collections.abc import Callable, Sequence
from functools import reduce
from operator import or_
from typing import Any

from xdsl.dialects.builtin import FileLineColLoc
from xdsl.ir import Block, Operation, SSAValue

from tenfold.dialects import ten
from tenfold.dialects.affine.sizes import answered_by
from tenfold.dialects.ten import IRBuilder, Primitive, Value
from tenfold.dialects.ten.regions import primitives, splice
from tenfold.dialects.ten.transforms import is_inexact
from tenfold.dialects.types import type_of
from tenfold.frontend.trace import current_trace
from tenfold.frontend.tracer import Tracer
from tenfold.frontend.trees import flatten
from tenfold.transforms.derivatives import trace_as_block
from tenfold.transforms.standalone import Transformed, compiling

_OPAQUE = ten.CustomOp, ten.LinearOp
_MOVES = (ten.ViewOp, ten.ConcatenateOp, ten.GatherOp, ten.UpdateOp, ten.IdentityOp, ten.WatchOp)
_NAMES = {
    "contract": "a product of arrays",
    "cumulative": "accumulate",
    "custom_jvp": "a custom function",
    "custom_vjp": "a custom function",
    "scatter": "at",
    "select": "where",
}


def check_nans(function: Callable[..., Any]) -> Callable[..., Any]:
    """`function`, but it raises FloatingPointError at the first NaN or inf, and names the Python line.

    It checks the arguments, each operation, and each derivative that is taken inside or around `function`.
    A value that `np.where` discards is no error, and neither is an inf that stems from a constant.
    """
    return Transformed("check_nans", _checked, function)


@compiling
def _checked(function: Callable[..., Any], /, *args: Any, **keywords: Any) -> Any:
    for name, argument in _by_name(function, args, keywords).items():
        leaves, structure = flatten(argument)
        for path, leaf in zip(structure.paths(name), leaves, strict=True):
            if isinstance(leaf, Tracer) and is_inexact((value := leaf.read()).type):
                message = f"The argument {path} holds NaN or inf.".replace("{}", "{ }")
                current_trace().builder.check(~_any(~value.apply("isfinite")), FloatingPointError, message)

    def emit(builder: IRBuilder, operands: Sequence[Value], block: Block) -> list[Value]:
        with answered_by(None):
            _instrument(block)
        return splice(builder, block, operands)

    return trace_as_block("check_nans", emit, function, args, keywords)


def _by_name(function: Any, args: Sequence[Any], keywords: dict[str, Any]) -> dict[str, Any]:
    try:
        return dict(inspect.signature(function).bind(*args, **keywords).arguments)
    except (TypeError, ValueError):
        return {"args": args, **keywords}


def _any(flags: Value) -> Value:
    return flags.reduce("bitwise_or")


def _computes(op: Primitive) -> bool:
    is_assignment = isinstance(op, ten.ScatterOp) and op.combine is None
    is_plain = not op.regions or isinstance(op, _OPAQUE)
    return is_plain and not (is_assignment or isinstance(op, _MOVES)) and bool(_inexact(op.operands))


def _inexact(values: Sequence[SSAValue]) -> list[SSAValue]:
    return [x for x in values if is_inexact(type_of(x)) and type_of(x).size]


def _instrument(block: Block) -> None:
    ops = primitives(block)
    discardable = _discardable(ops)
    # For each value that a `select` may yet discard, the ops that would be to blame if it does not.
    suspects: dict[SSAValue, list[Primitive]] = {}
    for op in ops:
        if isinstance(op, ten.RegionOp) and not isinstance(op, _OPAQUE):
            for inner in op.blocks:
                _instrument(inner)
        found = list(dict.fromkeys(each for x in op.operands for each in suspects.get(x, ())))
        found += [op] if _computes(op) else []
        for result in _inexact(op.results):
            if result in discardable:
                suspects[result] = found
            elif found:
                _check(IRBuilder(block, before=op.next_op), result, found)
    for op in filter(_computes, ops):
        # Reverse mode follows an array from update to update, and must find nothing in between.
        if not isinstance(op, ten.ScatterOp):
            _watch(block, op)


def _discardable(ops: Sequence[Primitive]) -> set[SSAValue]:
    """The values that matter only where a `select` chooses them."""
    found: set[SSAValue] = set()

    def passes_on(user: Operation) -> bool:
        is_local = isinstance(user, ten.ElementwiseOp | ten.ViewOp)
        return isinstance(user, ten.SelectOp) or (is_local and user.results[0] in found)

    for op in reversed(ops):
        found.update(x for x in op.results if x.uses and all(passes_on(use.operation) for use in x.uses))
    return found


def _check(builder: IRBuilder, result: SSAValue, suspects: Sequence[Primitive]) -> None:
    def holds(test: str, values: Sequence[SSAValue]) -> Value:
        flags = (_any(builder.wrap(x).apply(test)) for x in _inexact(values))
        return reduce(or_, flags, builder.constant(False))

    for op in suspects:
        builder.location = op.location
        for test, what in (("isnan", "NaN"), ("isinf", "inf")):
            fails = holds(test, [result]) & holds(test, op.results)
            if test == "isinf":
                fails &= ~holds(test, op.operands)
            message = f"The result of {_name(op)} holds {what}{_place(op)}."
            # The frame state in force here may be older than the last write.
            builder.emit(ten.CheckOp, [~fails], error="FloatingPointError", message=message, stateless=True)


def _watch(block: Block, op: Primitive) -> None:
    """On the operands, for the cotangents that `op` gives, and on the results, for its tangents."""
    message = f"The derivative of {_name(op)} holds NaN or inf{_place(op)}."
    before, after = IRBuilder(block, before=op), IRBuilder(block, before=op.next_op)
    before.location = after.location = op.location

    def watched(builder: IRBuilder, x: SSAValue) -> SSAValue:
        return builder.emit(ten.WatchOp, [builder.wrap(x)], message=message)[0].handle

    op.operands = [watched(before, x) if _inexact([x]) else x for x in op.operands]
    for result in _inexact(op.results):
        uses, seen = list(result.uses), watched(after, result)
        for use in uses:
            use.operation.operands[use.index] = seen


def _name(op: Primitive) -> str:
    kind = op.name.removeprefix("ten.")
    if combine := getattr(op, "combine", None):
        return f"{combine}.{_NAMES.get(kind, kind)}"
    return getattr(op, "routine", None) or _NAMES.get(kind, kind)


def _place(op: Primitive) -> str:
    if not isinstance(where := op.location, FileLineColLoc):
        return ""
    return f", at {os.path.basename(where.filename.data)}:{where.line.data}".replace("{}", "{ }")
