"""Small conveniences over llvmlite's builder: types, constants, functions and counted loops."""

import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cache, lru_cache

from llvmlite import ir

VOID, PTR = ir.VoidType(), ir.PointerType()
I1, I8, I16, I32, I64 = (ir.IntType(bits) for bits in (1, 8, 16, 32, 64))
NULL = ir.Constant(PTR, None)


@lru_cache(maxsize=4096, typed=True)
def integer(bits: int, value: int) -> ir.Constant:
    """Shared, since a constant remembers its text."""
    return ir.Constant(ir.IntType(bits), value)


def i32(value: int) -> ir.Constant:
    return integer(32, value)


def i64(value: int | ir.Value) -> ir.Value:
    return integer(64, value) if isinstance(value, int) else value


def mangled(kind: ir.Type) -> str:
    """A type as the names of intrinsics spell it."""
    if isinstance(kind, ir.VectorType):
        return f"v{kind.count}{mangled(kind.element)}"
    return "p0" if isinstance(kind, ir.PointerType) else kind.intrinsic_name


def call(builder: ir.IRBuilder, name: str, result: ir.Type, arguments: Sequence[ir.Value]) -> ir.Value:
    """Call an intrinsic or external function, declaring it on first use."""
    function = builder.module.globals.get(name)
    if function is None:
        # The address of a function or a variable has a typed pointer, which would fit no other argument.
        kinds = [PTR if isinstance(x.type, ir.PointerType) else x.type for x in arguments]
        function = ir.Function(builder.module, ir.FunctionType(result, kinds), name)
    return builder.call(function, arguments)


def define(module: ir.Module, name: str, result: ir.Type, arguments: Sequence[ir.Type]) -> ir.IRBuilder:
    """Start an internal function under a name not yet taken; `builder.function` is the function."""
    function = ir.Function(module, ir.FunctionType(result, arguments), module.get_unique_name(name))
    function.linkage = "internal"
    function.attributes.add("nounwind")
    return ir.IRBuilder(function.append_basic_block("entry"))


def export(module: ir.Module, name: str, result: ir.Type, arguments: Sequence[ir.Type]) -> ir.IRBuilder:
    """Start a function that can be looked up by `name` after linking."""
    builder = define(module, name, result, arguments)
    builder.function.linkage = ""
    return builder


def call_pointer(
    builder: ir.IRBuilder, pointer: ir.Value, result: ir.Type, arguments: Sequence[ir.Value]
) -> ir.Value:
    """Call the function that an opaque pointer points at."""
    callee = ir.FormattedConstant(PTR, pointer.get_reference())
    callee.function_type = ir.FunctionType(result, [x.type for x in arguments])
    return builder.call(callee, arguments)


def global_bytes(module: ir.Module, name: str, contents: bytes | None = None) -> ir.Value:
    """A pointer to a constant holding `contents`, or without them to a symbol that the linker binds."""
    variable = module.globals.get(name)
    if variable is None:
        variable = ir.GlobalVariable(module, ir.ArrayType(I8, len(contents or b"")), name)
        if contents is not None:
            variable.initializer = ir.Constant(variable.value_type, bytearray(contents))
            variable.linkage, variable.global_constant = "private", True
    return ir.FormattedConstant(PTR, variable.get_reference())


def stack_array(builder: ir.IRBuilder, size: int, align: int = 64) -> ir.Value:
    """`size` bytes in the function's frame, reserved once however often this point runs."""
    current = builder.block
    builder.position_at_start(builder.function.entry_basic_block)
    memory = builder.alloca(ir.ArrayType(I8, size))
    memory.align, memory.type = align, PTR
    builder.position_at_end(current)
    return memory


def advance(builder: ir.IRBuilder, pointer: ir.Value, offset: int | ir.Value, element: ir.Type) -> ir.Value:
    return builder.gep(pointer, [i64(offset)], source_etype=element)


def splat(builder: ir.IRBuilder, scalar: ir.Value, lanes: int) -> ir.Value:
    """A vector of `lanes` copies of a scalar, or of a one-lane vector."""
    if not isinstance(scalar.type, ir.VectorType):
        scalar = builder.insert_element(
            ir.Constant(ir.VectorType(scalar.type, 1), ir.Undefined), scalar, i32(0)
        )
    if lanes == 1:
        return scalar
    return builder.shuffle_vector(scalar, scalar, _first_lane(lanes))


@cache
def _first_lane(times: int) -> ir.Constant:
    return ir.Constant(ir.VectorType(I32, times), [0] * times)


def minimum(builder: ir.IRBuilder, a: int | ir.Value, b: int | ir.Value) -> ir.Value:
    return call(builder, "llvm.smin.i64", I64, [i64(a), i64(b)])


def nanoseconds(builder: ir.IRBuilder) -> ir.Value:
    """The time on a monotonic clock."""
    now = stack_array(builder, 16, align=8)
    call(builder, "clock_gettime", I32, [i32(time.CLOCK_MONOTONIC), now])
    seconds, rest = (builder.load(advance(builder, now, n, I64), typ=I64) for n in range(2))
    return builder.add(builder.mul(seconds, i64(10**9)), rest)


@dataclass
class Loop:
    index: ir.Value
    carried: list[ir.Value]
    """On entry to the body, the values so far. The body assigns the next; after the loop, the last."""


@contextmanager
def counted(
    builder: ir.IRBuilder,
    start: int | ir.Value,
    stop: int | ir.Value,
    step: int = 1,
    carried: Sequence[ir.Value] = (),
) -> Iterator[Loop]:
    """`for index in range(start, stop, step)`, with `step` positive."""
    before = builder.block
    body, after = builder.append_basic_block("loop"), builder.append_basic_block("done")
    builder.cbranch(builder.icmp_signed("<", i64(start), i64(stop)), body, after)

    builder.position_at_end(body)
    phis = [builder.phi(value.type) for value in (i64(start), *carried)]
    loop = Loop(phis[0], phis[1:])
    yield loop
    following = builder.add(phis[0], i64(step), flags=["nsw"])
    last = builder.block
    for phi, first, later in zip(phis, (i64(start), *carried), (following, *loop.carried), strict=True):
        phi.add_incoming(first, before)
        phi.add_incoming(later, last)
    builder.cbranch(builder.icmp_signed("<", following, i64(stop)), body, after)

    builder.position_at_end(after)
    results = [builder.phi(value.type) for value in carried]
    for phi, first, later in zip(results, carried, loop.carried, strict=True):
        phi.add_incoming(first, before)
        phi.add_incoming(later, last)
    loop.carried = results


@contextmanager
def forever(builder: ir.IRBuilder) -> Iterator[Callable[[ir.Value], None]]:
    """`while True`. Yields `leave_if(condition)`, its `break`."""
    body, after = builder.append_basic_block("forever"), builder.append_basic_block("left")

    def leave_if(condition: ir.Value) -> None:
        stay = builder.append_basic_block("stay")
        builder.cbranch(condition, after, stay)
        builder.position_at_end(stay)

    builder.branch(body)
    builder.position_at_end(body)
    yield leave_if
    builder.branch(body)
    builder.position_at_end(after)
