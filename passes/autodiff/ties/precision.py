"""A block's computation in double precision. Near a tie, single precision has no digits left to divide."""

import numpy as np
from xdsl.ir import Block, SSAValue

from tenfold.dialects import ten
from tenfold.dialects.dtypes import DType, kind
from tenfold.dialects.ten import IRBuilder, Primitive, Value
from tenfold.dialects.ten.matrices import as_row, conjugate, real
from tenfold.dialects.ten.regions import build_block, primitives, returned, types_of
from tenfold.dialects.types import array_type

_ABOUT_THE_FORMAT = tuple(ten.ELEMENTWISE[name] for name in ("bitcast", "nextafter", "spacing"))


def in_double_precision(block: Block) -> Block:
    def body(builder: IRBuilder, arguments: list[Value]) -> list[Value]:
        values: dict[SSAValue, Value] = dict(zip(block.args, arguments, strict=True))
        for op in primitives(block):
            builder.location = op.location
            values.update(zip(op.results, _emit(builder, op, [values[x] for x in op.operands]), strict=True))
        return [values[x] for x in returned(block)]

    assert block.last_op is not None
    types = [array_type(x.shape, _wide(x.dtype)) for x in types_of(block.args)]
    return build_block(types, body, block.last_op.location)


def _wide(dtype: DType) -> DType:
    return np.dtype({"f": np.float64, "c": np.complex128}.get(kind(dtype), dtype))


def _emit(builder: IRBuilder, op: Primitive, operands: list[Value]) -> list[Value]:
    def as_it_was() -> list[Value]:
        narrow = [x.cast(array.dtype) for x, array in zip(operands, types_of(op.operands), strict=True)]
        return [x.cast(_wide(x.dtype)) for x in builder.emit(type(op), narrow, **op.parameters)]

    if isinstance(op, (ten.ConstantOp, *_ABOUT_THE_FORMAT)):
        return as_it_was()
    if isinstance(op, ten.CastOp):
        return [operands[0].cast(_wide(op.dtype))]
    if isinstance(op, ten.RegionOp):
        return op.emit(builder, operands, list(map(in_double_precision, op.blocks)), **op.parameters)
    results = list(builder.emit(type(op), operands, **op.parameters))
    is_narrow = types_of(op.operands) != tuple(x.type for x in operands)
    if isinstance(op, ten.LibraryOp) and op.routine.startswith("eigh_robust") and is_narrow:
        # NumPy always factorises in double precision. SciPy does not, and its signs may depend on that.
        vectors = results[1]
        overlap = real(conjugate(as_it_was()[1]) * vectors).reduce("add", [vectors.ndim - 2])
        results[1] = as_row(overlap < 0).select(-vectors, vectors)
    return results
