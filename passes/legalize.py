"""Rewrites what kernels cannot express into what they can."""

from tenfold.dialects import ten
from tenfold.dialects.affine.sizes import is_exactly
from tenfold.dialects.dtypes import INDEX
from tenfold.dialects.ten import IRBuilder, Primitive, Value
from tenfold.dialects.ten.reductions import accumulator_dtype
from tenfold.dialects.ten.regions import build_block, splice, types_of
from tenfold.passes.contractions import fills_tiles
from tenfold.passes.fusible import INLINABLE
from tenfold.passes.integer_analysis import counter_step
from tenfold.passes.masks import selects_a_range
from tenfold.passes.rewriting import Replacement, RewritePass, made_by, operands_of, scalar_constant


class Legalize(RewritePass):
    """16-bit floats accumulate in float32, a complex matrix product is four real ones, a scan is a loop."""

    name = "legalize"

    def rewrite(self, builder: IRBuilder, op: Primitive, operands: list[Value]) -> Replacement:
        if isinstance(op, ten.BarrierOp):
            return operands[0]
        if isinstance(op, ten.ScanOp):
            return _scan_as_while(builder, op, operands)
        if selects_a_range(op) and _could_be_overwritten(op, old := operands[2]):
            # As an update, it can happen in place, and then only the range needs any work.
            return old.update(builder.emit(ten.SelectOp, operands)[0], [0] * old.ndim)
        if isinstance(op, ten.ElementwiseOp) and len(operands) == 1 and (view := _of_windows(operands[0])):
            # A convolution converts its input once, not once for each window.
            converted = builder.emit(type(op), operands_of(operands[0]), **op.parameters)
            return builder.emit(type(view), converted, **view.parameters)
        if not isinstance(op, ten.ReduceOp | ten.ContractOp):
            return None
        dtype = operands[0].dtype
        if (wide := accumulator_dtype(dtype)) != dtype:
            return builder.emit(type(op), [x.cast(wide) for x in operands], **op.parameters)[0].cast(dtype)
        if isinstance(op, ten.ContractOp) and dtype.kind == "c" and fills_tiles(op):
            (a, b), (c, d) = ((x.apply("real"), x.apply("imag")) for x in operands)
            ac, bd, ad, bc = (x.contract(y, **op.parameters) for x, y in ((a, c), (b, d), (a, d), (b, c)))
            return (ac - bd).apply("complex", ad + bc)
        return None


def _of_windows(x: Value) -> Primitive | None:
    """The view that gives `x`, if that is windows in any order of their axes."""
    transposed = made_by(x, ten.TransposeOp)
    return transposed if transposed and _of_windows(operands_of(x)[0]) else made_by(x, ten.WindowsOp)


def _could_be_overwritten(select: Primitive, old: Value) -> bool:
    is_stored = not isinstance(old.handle.owner, (*INLINABLE, ten.ConstantOp))
    user = select.result.get_user_of_unique_use()
    is_done = isinstance(user, ten.UpdateOp) and user.operands[0] is old.handle
    return is_stored and old.type == select.result.type and not is_done


def _scan_as_while(builder: IRBuilder, op: ten.ScanOp, operands: list[Value]) -> list[Value]:
    """The loop carries the step's number and the outputs too, and writes those in place."""
    outputs = [builder.full(x.shape, 0, x.dtype) for x in types_of(op.results[op.carries :])]
    if is_exactly(op.length, 0):
        return operands[: op.carries] + outputs

    def body(inner: IRBuilder, arguments: list[Value]) -> list[Value]:
        number, *arguments = arguments
        row = op.length - 1 - number if op.reverse else number
        written, arguments = arguments[: len(outputs)], arguments[len(outputs) :]
        for carry in range(op.carries):
            # In terms of the loop's own counter, another one keeps its known range.
            if (step := counter_step(op, carry)) and (start := scalar_constant(operands[carry])) is not None:
                arguments[carry] = number * step + start.item()
        for position in range(op.carries, op.carries + op.sequences):
            x = arguments[position]
            arguments[position] = x.slice([0] * x.ndim, (1, *x.shape[1:]), shifts={0: row}).reshape(
                x.shape[1:]
            )
        results = splice(inner, op.blocks[0], arguments)
        written = [
            whole.update(new.reshape((1, *new.shape)), [0] * whole.ndim, shifts={0: row})
            for whole, new in zip(written, results[op.carries :], strict=True)
        ]
        following = number + 1
        return [following < op.length, following, *written, *results[: op.carries]]

    state = [builder.constant(0, INDEX), *outputs, *operands]
    block = build_block([x.type for x in state], body, op.location)
    carries = 1 + len(outputs) + op.carries
    _, *final = ten.WhileOp.emit(builder, [builder.constant(True), *state], [block], carries=carries)
    return final[len(outputs) :] + final[: len(outputs)]
