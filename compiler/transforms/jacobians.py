"""Whole Jacobians: a derivative in one direction, batched over a basis."""

from collections.abc import Sequence
from itertools import accumulate
from typing import Any

from tenfold.dialects.ten import IRBuilder, JvpOp, Value, VjpOp, VmapOp
from tenfold.dialects.ten.regions import build_block
from tenfold.dialects.ten.transforms import DerivativeOp, is_inexact
from tenfold.dialects.types import ArrayType
from tenfold.frontend.tracer import finish
from tenfold.transforms.derivatives import Argnums, Function, TracedCall, require_kind
from tenfold.transforms.leaves import INDEX_TYPE, TransformTypeError
from tenfold.transforms.standalone import Transformed, compiling


def jacfwd(fun: Function, argnums: Argnums = 0, has_aux: bool = False, holomorphic: bool = False) -> Function:
    """The Jacobian of `fun` in forward mode, which suits more results than arguments.

    It has the tree of the result, with the tree of the argument at each leaf. Each array there has the
    result's axes and then the argument's. The options are those of `grad`.
    """
    return Transformed("jacfwd", _jacobian, fun, "jacfwd", argnums, has_aux, holomorphic)


def jacrev(fun: Function, argnums: Argnums = 0, has_aux: bool = False, holomorphic: bool = False) -> Function:
    """Like `jacfwd`, in reverse mode, which suits more arguments than results."""
    return Transformed("jacrev", _jacobian, fun, "jacrev", argnums, has_aux, holomorphic)


def hessian(
    fun: Function, argnums: Argnums = 0, has_aux: bool = False, holomorphic: bool = False
) -> Function:
    """The second derivatives of `fun`: `jacfwd` of `jacrev`."""
    return jacfwd(jacrev(fun, argnums, has_aux, holomorphic), argnums, has_aux, holomorphic)


@compiling
def _jacobian(
    function: Function,
    name: str,
    argnums: Argnums,
    has_aux: bool,
    holomorphic: bool,
    /,
    *args: Any,
    **keywords: Any,
) -> Any:
    call = TracedCall(name, function, args, keywords, argnums, has_aux=has_aux)
    inputs, outputs, is_forward = call.function.inputs, call.function.outputs, name == "jacfwd"
    if any(inputs.structure.patterns() + outputs.structure.patterns()):
        raise TransformTypeError(
            f"{name} cannot lay out the derivatives of a sparse or ragged array.",
            "Let the function take and return its values instead.",
        )
    if is_forward or holomorphic:
        require_kind(name, inputs, "arguments", holomorphic)
    if not is_forward or holomorphic:
        require_kind(name, outputs, "results", holomorphic)
    _, aux = call.conclude()

    seeded = [form.type for form in (inputs if is_forward else outputs).forms]
    starts = [0, *accumulate(x.size for x in seeded)]
    batches = iter(_along_basis(call, JvpOp if is_forward else VjpOp, seeded, starts))

    def pieces(batch: Value) -> list[Value]:
        """A batch of derivatives, cut by the leaf that was seeded."""
        cuts = []
        for leaf, start in zip(seeded, starts, strict=False):
            rest = batch.shape[1:]
            cut = batch.slice((start, *(0 for _ in rest)), (leaf.size, *rest))
            if is_forward:
                cuts.append(cut.transpose((*range(1, cut.ndim), 0)).reshape(rest + leaf.shape))
            else:
                cuts.append((cut.apply("conjugate") if holomorphic else cut).reshape(leaf.shape + rest))
        return cuts

    table = [
        pieces(
            next(batches) if is_inexact(form.type) else form.zeros().broadcast((starts[-1], *form.type.shape))
        )
        for form in (outputs if is_forward else inputs).forms
    ]
    rows = table if is_forward else [[column[k] for column in table] for k in range(len(seeded))]
    jacobian = outputs.fill(inputs.fill(map(finish, row)) for row in rows)
    return (jacobian, aux) if has_aux else jacobian


def _along_basis(
    call: TracedCall, op: type[DerivativeOp], seeded: Sequence[ArrayType], starts: Sequence[int]
) -> list[Value]:
    """The derivatives for a seed of 1 in each element of `seeded` in turn, stacked."""

    def along_one(builder: IRBuilder, arguments: list[Value]) -> list[Value]:
        chosen, *operands = arguments
        seeds = [
            builder.iota(leaf.size).equal(chosen - start).cast(leaf.dtype).reshape(leaf.shape)
            for leaf, start in zip(seeded, starts, strict=False)
        ]
        return call.function.again(builder).emit(op, builder, operands, seeds)[1]

    builder, size = call.builder, starts[-1]
    block = build_block([INDEX_TYPE, *(x.type for x in call.operands)], along_one, builder.locate())
    axes = (0, *(None for _ in call.operands))
    return VmapOp.emit(builder, [builder.iota(size), *call.operands], [block], axes=axes, size=size)
