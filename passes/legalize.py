"""Rewrites what kernels cannot express into what they can."""

from dataclasses import dataclass

from tenfold.dialects import ten
from tenfold.dialects.affine.sizes import endless_axis, is_exactly, provably
from tenfold.dialects.dtypes import INDEX
from tenfold.dialects.ten import IRBuilder, Primitive, Value
from tenfold.dialects.ten.reductions import accumulator_dtype
from tenfold.dialects.ten.regions import build_block, splice, types_of
from tenfold.dialects.types import ArrayType, type_of
from tenfold.passes.contractions import fills_tiles
from tenfold.passes.expand_routines import merge_sort
from tenfold.passes.integer_analysis import counter_step
from tenfold.passes.rewriting import Replacement, RewritePass, made_by, operands_of, scalar_constant

_WORTH_LEAVING_EMPTY = 1 << 12


@dataclass(frozen=True)
class Legalize(RewritePass):
    """16-bit floats accumulate in float32, a complex matrix product is four real ones, a scan is a loop."""

    name = "legalize"
    nonzero: bool = False
    sort: bool = False
    """Whether those routines are written out too, for a device that has no code of its own for them."""

    def rewrite(self, builder: IRBuilder, op: Primitive, operands: list[Value]) -> Replacement:
        if isinstance(op, ten.BarrierOp):
            return operands[0]
        if isinstance(op, ten.ScanOp):
            return _scan_as_while(builder, op, operands)
        if self.nonzero and isinstance(op, ten.LibraryOp) and op.routine == "nonzero":
            return _compacted_positions(operands[0], type_of(op.result).size)
        if self.sort and isinstance(op, ten.LibraryOp) and op.routine in merge_sort.ROUTINES:
            return merge_sort.expand(op.routine, *operands)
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


def _compacted_positions(mask: Value, count: int) -> Value:
    """Stream compaction: a running count tells each position its place. The others land in a spare one."""
    places = mask.select(mask.cast(INDEX).cumulative("add", 0) - 1, count)
    room = mask.builder.full((count + 1,), 0, INDEX)
    positions = mask.select(mask.builder.iota(mask.size), 0)
    return room.scatter(positions, places, combine="add").slice((0,), (count,))


def _room_for(builder: IRBuilder, output: ArrayType) -> Value:
    if output.size_hint < _WORTH_LEAVING_EMPTY or endless_axis(output.shape) is not None:
        return builder.full(output.shape, 0, output.dtype)
    return builder.emit(ten.EmptyOp, (), shape=output.shape, dtype=output.dtype)[0]


def _scan_as_while(builder: IRBuilder, op: ten.ScanOp, operands: list[Value]) -> list[Value]:
    """The loop carries the step's number and the outputs too, and writes those in place."""
    outputs = [_room_for(builder, x) for x in types_of(op.results[op.carries :])]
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
    starts = builder.constant(True) if provably(op.length, ">", 0) else builder.constant(op.length) > 0
    _, *final = ten.WhileOp.emit(builder, [starts, *state], [block], carries=carries, steps=op.length)
    return final[len(outputs) :] + final[: len(outputs)]
