"""Record and replay, for a function that is differentiated and has draws or host calls that give something.

Reverse mode runs parts of a function again, which must not draw again. So the function becomes two. The
first runs once, with all the effects, and appends each such result to a *tape*. The second is pure: it reads
the tapes, and is the one that is differentiated. Dead code elimination leaves of the first only what the
effects need.

    %z = ten.draw ...                ->      %z = ten.draw ...                    %z = ten.slice %tape
    %y = ten.multiply %z, %x                 %tape1 = ten.update %tape, %z        %y = ten.multiply %z, %x
"""

from collections.abc import Callable, Iterator, Sequence
from typing import TypeAlias

from xdsl.ir import Block

from tenfold.dialects import ten
from tenfold.dialects.affine.sizes import ENDLESS, Symbol, answered_by
from tenfold.dialects.dtypes import INDEX, DType
from tenfold.dialects.ten import IRBuilder, Primitive, Value
from tenfold.dialects.ten.builder import builder_before
from tenfold.dialects.ten.regions import primitives, splice
from tenfold.dialects.ten.transforms import drop_effects, is_inexact
from tenfold.dialects.types import type_of
from tenfold.errors import CompileError, Line
from tenfold.frontend.isolation import duplicate

Visit: TypeAlias = Callable[[Primitive, list[Value], list[Value]], list[Value]]
"""Takes an op, the state before it and the values that never change. Gives the state after it."""


def is_impure(block: Block) -> bool:
    return any(op.results for op in _sources(block))


def record(
    builder: IRBuilder, block: Block, operands: Sequence[Value], new_size: Callable[[], Symbol]
) -> tuple[Block, list[Value]]:
    """Emit a run of `block`. Gives a pure block that computes the same, and its further, last operands."""
    dtypes = list(dict.fromkeys(type_of(x).dtype for op in _sources(block) for x in op.results))
    with answered_by(None):
        tapes = _Tapes(dtypes, new_size)
        first, second = duplicate(builder, block), duplicate(builder, block)

        inner = builder_before(primitives(first)[0])
        start = [*tapes.cursors(inner), *(inner.full((ENDLESS,), 0, dtype) for dtype in dtypes)]
        assert first.last_op is not None
        first.last_op.operands = [x.handle for x in _thread(first, start, [], tapes.write)[len(dtypes) :]]
        written = splice(builder, first, operands)

        inner = builder_before(primitives(second)[0])
        given = [inner.wrap(second.insert_arg(x.type, len(second.args))) for x in written]
        _thread(second, tapes.cursors(inner), given, tapes.read)
        drop_effects(second)
    return second, written


class _Tapes:
    """One for each dtype. The state is a cursor for each, and while recording then the tapes themselves."""

    def __init__(self, dtypes: list[DType], new_size: Callable[[], Symbol]) -> None:
        self._dtypes, self._new_size = dtypes, new_size

    def cursors(self, builder: IRBuilder) -> list[Value]:
        return [builder.constant(0, INDEX) for _ in self._dtypes]

    def _advance(self, builder: IRBuilder, state: list[Value], result: Value) -> tuple[int, int]:
        """Moves a cursor past `result`. Gives its tape's number, and where on that it lies."""
        number = self._dtypes.index(result.dtype)
        cursor = builder.wrap(state[number].handle)
        state[number] = cursor + builder.constant(result.size, INDEX)
        return number, builder.bind_size(cursor, self._new_size())

    def write(self, op: Primitive, state: list[Value], fixed: list[Value]) -> list[Value]:
        assert op.next_op is not None
        builder, state = builder_before(op.next_op), list(state)
        for result in map(builder.wrap, op.results):
            number, start = self._advance(builder, state, result)
            tape = builder.wrap(state[len(self._dtypes) + number].handle)
            state[len(self._dtypes) + number] = tape.update(result.reshape((result.size,)), [start])
        return state

    def read(self, op: Primitive, state: list[Value], tapes: list[Value]) -> list[Value]:
        builder, state = builder_before(op), list(state)
        # A draw is a constant, but a derivative that stopped at a host call would be wrong.
        causes = [
            x for x in map(builder.wrap, op.operands) if is_inexact(x) and isinstance(op, ten.HostCallOp)
        ]
        for result in map(builder.wrap, op.results):
            number, start = self._advance(builder, state, result)
            value = builder.wrap(tapes[number].handle).slice([start], [result.size]).reshape(result.shape)
            if causes and is_inexact(value):
                (value,) = builder.emit(ten.OpaqueOp, [value, *causes], cause=_label(op, result))
            result.handle.replace_all_uses_with(value.handle)
        op.detach()
        op.erase()
        return state


def _label(op: Primitive, result: Value) -> str:
    """That of the call itself, for one that only fetches its result."""
    while (label := op.parameters["target"].label) in ("fetch", "unpack"):
        source = op.operands[1].owner
        if not isinstance(source, ten.OpaqueOp):
            break
        return source.cause
    return label


def _sources(block: Block) -> Iterator[Primitive]:
    """The ops whose results come from outside. A custom rule's host calls are taken to be pure."""
    for op in primitives(block):
        if op.reads_outside:
            yield op
        elif isinstance(op, ten.CustomOp):
            for draw in (x for x in op.walk() if isinstance(x, ten.DrawOp)):
                raise CompileError(
                    "A function with a custom derivative draws random numbers, and would draw them again.",
                    "Draw them outside it, and pass them in.",
                    Line.of(draw.location),
                )
        elif isinstance(op, ten.CondOp | ten.WhileOp | ten.ScanOp | ten.CheckpointOp | ten.VmapOp):
            yield from (x for inner in op.blocks for x in _sources(inner))


def _thread(block: Block, state: list[Value], fixed: list[Value], visit: Visit) -> list[Value]:
    """Passes the state from each source to the next, through all the loops and branches between."""
    for op in primitives(block):
        if op.reads_outside and op.results:
            state = visit(op, state, fixed)
        elif (
            isinstance(op, ten.RegionOp)
            and not isinstance(op, ten.CustomOp)
            and any(map(is_impure, op.blocks))
        ):
            state = _thread_through(_as_loop(op) if isinstance(op, ten.VmapOp) else op, state, fixed, visit)
    return state


def _as_loop(op: ten.VmapOp) -> ten.RegionOp:
    builder = builder_before(op)
    results = op.one_by_one(builder, list(map(builder.wrap, op.operands)))
    loop = op.prev_op
    assert isinstance(loop, ten.ScanOp)
    _replace(op, results)
    return loop


def _thread_through(op: ten.RegionOp, state: list[Value], fixed: list[Value], visit: Visit) -> list[Value]:
    """The state becomes the op's first carries, or the first of its blocks' arguments and results."""
    selectors, flags = int(isinstance(op, ten.CondOp | ten.WhileOp)), int(isinstance(op, ten.WhileOp))
    builder, parameters = builder_before(op), op.parameters
    for block in op.blocks:
        own = [builder.wrap(block.insert_arg(x.type, n)) for n, x in enumerate(state)]
        unchanged = [builder.wrap(block.insert_arg(x.type, len(block.args))) for x in fixed]
        last, following = block.last_op, _thread(block, own, unchanged, visit)
        assert last is not None
        last.operands = [*last.operands[:flags], *(x.handle for x in following), *last.operands[flags:]]
    if "carries" in parameters:
        parameters["carries"] += len(state)
    operands = list(map(builder.wrap, op.operands))
    operands = [*operands[:selectors], *state, *operands[selectors:], *fixed]
    results = op.emit(builder, operands, [region.detach_block(0) for region in op.regions], **parameters)
    _replace(op, results[len(state) :])
    return results[: len(state)]


def _replace(op: Primitive, values: Sequence[Value]) -> None:
    for result, value in zip(op.results, values, strict=True):
        result.replace_all_uses_with(value.handle)
    op.detach()
    op.erase()
