"""From a `kernel.matmul` to a product, the addresses of its operands, and its epilogue."""

from llvmlite import ir

from tenfold.codegen.llvm.closures import Closure
from tenfold.codegen.llvm.loops import LoopEmitter
from tenfold.codegen.llvm.matmul import Corner, define_product
from tenfold.codegen.llvm.memory import Memory
from tenfold.codegen.llvm.polling import run_tasks
from tenfold.codegen.llvm.reducers import State
from tenfold.dialects import kernel
from tenfold.dialects.affine import Index, Var
from tenfold.dialects.kernel import buffer_of, extent_of
from tenfold.dialects.types import type_of
from tenfold.passes.cpu.matmul.plan import Blocking
from tenfold.passes.cpu.matmul.triangles import needed_sums
from tenfold.runtime.scaffold import I8, I64, PTR, advance, i64


def emit_matmul(outer: LoopEmitter, op: kernel.MatmulOp) -> None:
    closure, dtype = Closure(outer, op), buffer_of(op.operands[0]).dtype
    batch = op.variables[0]
    variables = [*op.body.args[:4], *op.outer]
    needed = needed_sums(op, variables)

    def corner(code: ir.IRBuilder, pointer: ir.Value, number: ir.Value) -> Corner:
        inner = closure.open(code, pointer)
        inner.indices[variables[0]] = inner.addresses.variable(number, batch.extent)
        values = {Var(id, extent_of(x)): inner.indices.get(x, Index()) for id, x in enumerate(variables)}
        left, right = (
            advance(
                code,
                inner.buffers[x].pointer,
                inner.addresses.scalar(at.substitute(values) * dtype.itemsize),
                I8,
            )
            for x, at in zip(op.operands, (op.left, op.right), strict=False)
        )
        return Corner(left, right, needed and inner.addresses.scalar(needed.substitute(values)))

    task, count = define_product(outer.sizes, Blocking.of(op), corner, _epilogue(closure, op))
    if count == 1:
        outer.code.call(task, [closure.pointer, i64(0)])
    else:
        run_tasks(outer.sizes, task, closure.pointer, count, op.work or 0)


def _epilogue(closure: Closure, op: kernel.MatmulOp) -> ir.Function:
    inner = closure.function("epilogue", [I64, I64, I64, I64, I64, PTR, I64])
    code = inner.code
    _, batch_number, first_row, rows, first_column, columns, tile, tile_stride = code.function.args
    batch, row, column, _, total = op.body.args
    dtype = type_of(total).dtype
    width = op.lanes

    def for_vector(states: list[State]) -> list[State]:
        below = code.sub(inner.addresses.scalar(inner.indices[row]), first_row)
        start = code.mul(code.sub(code.mul(below, tile_stride), first_column), i64(dtype.itemsize))
        inner.values[total] = inner.load(Memory(advance(code, tile, start, I8), dtype), inner.indices[column])
        for each in op.body.ops:
            inner.emit(each)
        return states

    begin = code.udiv(first_column, i64(width))
    end = code.udiv(code.add(code.add(first_column, columns), i64(width - 1)), i64(width))
    inner.indices[batch] = inner.addresses.variable(batch_number, extent_of(batch))
    inner.sweep(
        row,
        1,
        first_row,
        code.add(first_row, rows),
        lambda _: inner.sweep(column, width, begin, end, for_vector, []),
        [],
    )
    code.ret_void()
    return code.function
