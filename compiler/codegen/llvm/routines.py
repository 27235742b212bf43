"""Native code for the routines that loops call often, and that the way through Python would slow."""

from llvmlite import ir

from tenfold.codegen.llvm.lanes.vectors import memory_type
from tenfold.codegen.llvm.samplers import Vector
from tenfold.dialects import kernel
from tenfold.dialects.affine.sizes import is_exactly, is_from_data
from tenfold.dialects.dtypes import DType
from tenfold.dialects.ten.routines import ROUTINES
from tenfold.dialects.ten.routines.ufuncs import UfuncLoop
from tenfold.runtime.foreign import loop_address
from tenfold.runtime.native import WORTH_OPTIMIZING
from tenfold.runtime.scaffold import (
    I1,
    I8,
    I32,
    I64,
    PTR,
    VOID,
    advance,
    call,
    call_pointer,
    counted,
    define,
    forever,
    global_bytes,
    i64,
    stack_array,
)

LONGEST_INSERTION_SORT = 96
"""A longer vector is worth the call of NumPy's sort."""
LONGEST_ON_ONE_THREAD = 1 << 13
"""A ufunc of a longer vector goes through Python, which shares it among the cores."""
_WORD = 64


def nonzero_function(module: ir.Module) -> ir.Function:
    """`void (ptr mask, i64 length, ptr positions, i64 count)`. It stores no more than `count` positions.

    One comparison makes a word of 64 truths, whose set bits are counted off.
    """
    if "nonzero" in module.globals:
        return module.globals["nonzero"]
    code = define(module, "nonzero", VOID, [PTR, I64, PTR, I64])
    code.function.attributes.add("noinline")
    mask, length, positions, count = code.function.args
    found, bits = stack_array(code, 8, align=8), stack_array(code, 8, align=8)
    code.store(i64(0), found)

    def append(position: ir.Value) -> None:
        so_far = code.load(found, typ=I64)
        with code.if_then(code.icmp_signed(">=", so_far, count), likely=False):
            code.ret_void()
        code.store(position, advance(code, positions, so_far, I64))
        code.store(code.add(so_far, i64(1)), found)

    words, chunk = code.udiv(length, i64(_WORD)), ir.VectorType(I8, _WORD)
    with counted(code, 0, words) as loop:
        first = code.mul(loop.index, i64(_WORD))
        truths = code.load(advance(code, mask, first, I8), typ=chunk, align=1)
        code.store(code.bitcast(code.icmp_unsigned("!=", truths, ir.Constant(chunk, None)), I64), bits)
        with forever(code) as leave_if:
            leave_if(code.icmp_unsigned("==", left := code.load(bits, typ=I64), i64(0)))
            append(code.add(first, call(code, "llvm.cttz.i64", I64, [left, I1(1)])))
            code.store(code.and_(left, code.sub(left, i64(1))), bits)
    with counted(code, code.mul(words, i64(_WORD)), length) as loop:
        is_true = code.icmp_unsigned("!=", code.load(advance(code, mask, loop.index, I8), typ=I8), I8(0))
        with code.if_then(is_true):
            append(loop.index)
    code.ret_void()
    return code.function


def sort_function(module: ir.Module, dtype: DType) -> ir.Function:
    """`void (ptr vector, ptr sorted, i64 length)`: an insertion sort, in which NaN comes last."""
    if (name := f"sort.{dtype.name}") in module.globals:
        return module.globals[name]
    code, element = define(module, name, VOID, [PTR, PTR, I64]), memory_type(dtype)
    code.function.attributes.add("noinline")
    code.function.attributes.add(WORTH_OPTIMIZING)
    source, target, length = code.function.args
    gap = stack_array(code, 8, align=8)

    def stays_behind(item: ir.Value, earlier: ir.Value) -> ir.Value:
        if dtype.kind == "f":
            return code.or_(code.fcmp_ordered(">=", item, earlier), code.fcmp_unordered("uno", item, item))
        return (code.icmp_signed if dtype.kind == "i" else code.icmp_unsigned)(">=", item, earlier)

    with counted(code, 0, length) as loop:
        item = code.load(advance(code, source, loop.index, element), typ=element)
        code.store(loop.index, gap)
        with forever(code) as leave_if:
            leave_if(code.icmp_signed("==", place := code.load(gap, typ=I64), i64(0)))
            earlier = code.load(
                advance(code, target, before := code.sub(place, i64(1)), element), typ=element
            )
            leave_if(stays_behind(item, earlier))
            code.store(earlier, advance(code, target, place, element))
            code.store(before, gap)
        code.store(item, advance(code, target, code.load(gap, typ=I64), element))
    code.ret_void()
    return code.function


def is_sort_of_a_vector(op: kernel.LibraryOp) -> bool:
    """Of plain numbers that lie side by side, and whose count is from data."""
    dtype, (*others, length) = kernel.buffer_of(op.operands[0]).dtype, op.shapes[0] or (1,)
    is_plain = dtype.kind in "iu" or (dtype.kind == "f" and dtype.itemsize >= 4)
    is_vector = all(is_exactly(x, 1) for x in others) and all(x[-1:] == (1,) for x in op.strides)
    return op.routine == "sort" and is_plain and is_vector and is_from_data(length)


def has_native_loop(routine: str) -> bool:
    loop = ROUTINES[routine]
    return (
        isinstance(loop, UfuncLoop) and loop_address(routine, loop.ufunc, loop.takes + loop.gives) is not None
    )


def call_loop(code: ir.IRBuilder, op: kernel.LibraryOp, length: ir.Value, vectors: list[Vector]) -> None:
    """Calls a ufunc's strided loop. The routine's name is the symbol of what `loop_address` finds."""
    info, count = global_bytes(code.module, op.routine), len(vectors)
    words = stack_array(code, 8 * (2 * count + 1), align=8)
    sizes = (i64(kernel.buffer_of(x).dtype.itemsize) for x in op.operands)
    steps = [code.mul(stride, size) for (_, stride), size in zip(vectors, sizes, strict=True)]
    for number, word in enumerate([*(first for first, _ in vectors), length, *steps]):
        code.store(word, advance(code, words, number, I64))
    loop, context, auxiliary = (code.load(advance(code, info, n, PTR), typ=PTR) for n in range(3))
    arrays = (advance(code, words, number, I64) for number in (0, count, count + 1))
    call_pointer(code, loop, I32, [context, *arrays, auxiliary])
