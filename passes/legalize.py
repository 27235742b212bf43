"""Rewrites reductions and contractions into the dtypes that kernels accumulate in."""

from dataclasses import dataclass

from tenfold.dialects import ten
from tenfold.dialects.ten import IRBuilder, Primitive, Value
from tenfold.dialects.ten.reductions import accumulator_dtype
from tenfold.passes.fusion.products import fills_tiles
from tenfold.passes.rewriting import Replacement, RewritePass


@dataclass(frozen=True)
class Legalize(RewritePass):
    """16-bit floats accumulate in float32, and a complex matrix product becomes four real ones."""

    name = "legalize"

    def rewrite(self, builder: IRBuilder, op: Primitive, operands: list[Value]) -> Replacement:
        if not isinstance(op, ten.ReduceOp | ten.ContractOp):
            return None
        dtype = operands[0].dtype
        if (wide := accumulator_dtype(dtype)) != dtype:
            return builder.emit(type(op), [x.cast(wide) for x in operands], **op.parameters)[0].cast(dtype)
        if isinstance(op, ten.ContractOp) and dtype.kind == "c" and fills_tiles(op):
            (a, b), (c, d) = ((x.apply("real"), x.apply("imag")) for x in operands)
            ac, bd, ad, bc = (x.contract(y, op.over, op.batch) for x, y in ((a, c), (b, d), (a, d), (b, c)))
            return (ac - bd).apply("complex", ad + bc)
        return None
