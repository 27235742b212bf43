"""The operations that LLVM has on vectors of one real dtype."""

from collections.abc import Sequence

from llvmlite import ir

from tenfold.codegen.llvm.lanes.vectors import Splat, intrinsic, register_type
from tenfold.dialects.dtypes import DType, kind
from tenfold.runtime.scaffold import I1, I32, I64, call, mangled
from tenfold.runtime.target import Target

_COMPARISONS = {
    "equal": "==", "not_equal": "!=", "less": "<", "less_equal": "<=", "greater": ">", "greater_equal": ">=",
}  # fmt: skip

# By kind: a method of llvmlite's builder or, after an @, an intrinsic.
_BITWISE = {"bitwise_and": "and_", "bitwise_or": "or_", "bitwise_xor": "xor", "invert": "not_"}
_INTEGER = _BITWISE | {
    "add": "add", "subtract": "sub", "multiply": "mul", "negative": "neg", "left_shift": "shl",
    "bitwise_count": "@ctpop",
}  # fmt: skip
_OPCODES = {
    "b": _BITWISE | {"add": "or_", "multiply": "and_"}
    | {"maximum": "or_", "fmax": "or_", "minimum": "and_", "fmin": "and_"},
    "i": _INTEGER | {"right_shift": "ashr", "absolute": "@abs"}
    | {"maximum": "@smax", "fmax": "@smax", "minimum": "@smin", "fmin": "@smin"},
    "u": _INTEGER | {"divide": "udiv", "right_shift": "lshr"}
    | {"maximum": "@umax", "fmax": "@umax", "minimum": "@umin", "fmin": "@umin"},
    "f": {"add": "fadd", "subtract": "fsub", "multiply": "fmul", "divide": "fdiv", "negative": "fneg"}
    | {name: f"@{name}" for name in ("ceil", "copysign", "floor", "fma", "rint", "sqrt", "trunc")}
    | {"absolute": "@fabs"},
}  # fmt: skip

# Not `nnan` or `ninf`: they would turn such values into poison, even in lanes that nobody reads.
_FASTMATH = ("reassoc", "contract", "arcp", "nsz")


def operate(code: ir.IRBuilder, name: str, letter: str, operands: Sequence[ir.Value], fast: bool) -> ir.Value:
    """Apply the instruction `name` to vectors whose dtype has the kind `letter`."""
    if name in _COMPARISONS:
        if letter == "f":
            compare = code.fcmp_unordered if name == "not_equal" else code.fcmp_ordered
        else:
            compare = code.icmp_signed if letter == "i" else code.icmp_unsigned
        return compare(_COMPARISONS[name], *operands)
    match _OPCODES[letter][name]:
        case "not_":
            return code.xor(operands[0], Splat(operands[0].type, 1 if letter == "b" else -1))
        case "neg":
            return code.sub(Splat(operands[0].type, 0), operands[0])
        case "@abs":
            return intrinsic(code, "abs", operands[0], ir.Constant(I1, 0))
        case opcode if opcode.startswith("@"):
            return intrinsic(code, opcode[1:], *operands)
        case opcode if fast and letter == "f":
            return getattr(code, opcode)(*operands, flags=_FASTMATH)
        case opcode:
            return getattr(code, opcode)(*operands)


def multiply_high(code: ir.IRBuilder, a: ir.Value, b: ir.Value) -> ir.Value:
    """The upper halves of unsigned 128-bit products. Hardware does them one lane at a time."""
    wide = ir.VectorType(ir.IntType(128), a.type.count)
    product = code.mul(code.zext(a, wide), code.zext(b, wide))
    return code.trunc(code.lshr(product, ir.Constant(wide, [64] * wide.count)), a.type)


def convert(code: ir.IRBuilder, target: Target, x: ir.Value, source: DType, dtype: DType) -> ir.Value:
    """Convert a vector as C does on the target. The result is neither bool nor a narrow float."""
    result = ir.VectorType(register_type(dtype), x.type.count)
    if x.type == result:
        return x
    if kind(source) == "f" and kind(dtype) == "f":
        return (code.fpext if dtype.itemsize == 8 else code.fptrunc)(x, result)
    if (source.name, dtype.name) == ("int64", "float64") and converts_lane_by_lane(target, x.type.count):
        return _float_from_halves(code, x, result)
    if kind(dtype) == "f":
        return (code.sitofp if source.kind == "i" else code.uitofp)(x, result)
    if kind(source) == "f":
        x = (_truncate_as_x86 if target.is_x86 else _truncate_saturating)(code, x, dtype)
    if x.type.element.width >= result.element.width:
        return x if x.type == result else code.trunc(x, result)
    return (code.sext if source.kind == "i" else code.zext)(x, result)


def converts_lane_by_lane(target: Target, lanes: int) -> bool:
    """Between float64 and int64, x86 has vector instructions only with AVX-512."""
    return target.is_x86 and not target.has_avx512 and lanes > 2


def _float_from_halves(code: ir.IRBuilder, x: ir.Value, result: ir.Type) -> ir.Value:
    """Each half becomes the low bits of a float. Taking off the offsets is exact: only the sum rounds."""
    high = code.xor(code.lshr(x, Splat(x.type, 32)), Splat(x.type, 0x4530_0000_8000_0000))
    low = code.or_(code.and_(x, Splat(x.type, 2**32 - 1)), Splat(x.type, 0x4330_0000_0000_0000))
    offsets = Splat(result, float(2**84 + 2**63 + 2**52))
    return code.fadd(code.fsub(code.bitcast(high, result), offsets), code.bitcast(low, result))


def _truncate_as_x86(code: ir.IRBuilder, x: ir.Value, dtype: DType) -> ir.Value:
    """x86 converts to signed integers of 32 or 64 bits, and gives the lowest for what does not fit."""
    element = I64 if dtype.itemsize == 8 or dtype.name == "uint32" else I32
    result, limit = ir.VectorType(element, x.type.count), 2 ** (element.width - 1)
    lowest, bound = Splat(result, -limit), Splat(x.type, limit)

    def signed(x: ir.Value) -> ir.Value:
        fits = code.fcmp_ordered("<", intrinsic(code, "fabs", x), bound)
        return code.select(fits, code.fptosi(x, result), lowest)

    if dtype.name != "uint64":
        return signed(x)
    upper_half = code.xor(signed(code.fsub(x, bound)), lowest)
    return code.select(code.fcmp_ordered(">=", x, bound), upper_half, signed(x))


def _truncate_saturating(code: ir.IRBuilder, x: ir.Value, dtype: DType) -> ir.Value:
    result = ir.VectorType(I64 if dtype.itemsize == 8 else I32, x.type.count)
    opcode = "fptoui" if dtype.kind == "u" and dtype.itemsize >= 4 else "fptosi"
    return call(code, f"llvm.{opcode}.sat.{mangled(result)}.{mangled(x.type)}", result, [x])
