"""The positions of a mask's true elements."""

from llvmlite import ir

from tenfold.runtime.scaffold import (
    I1,
    I8,
    I64,
    PTR,
    VOID,
    advance,
    call,
    counted,
    define,
    forever,
    i64,
    stack_array,
)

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
