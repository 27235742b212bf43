"""Derivatives of `while`.

The number of steps has no bound, so reverse mode cannot record them all. It counts them, and divides them
into segments that are short enough to record. The state at the start of each segment is found again from a
fixed stack of checkpoints, placed by Griewank's binomial schedule: with `c` checkpoints and no segment
repeated more than `r` times, that reverses `(c + r)! / (c! r!)` segments.
"""

from collections.abc import Callable, Iterable

from xdsl.ir import Block

from tenfold.dialects import ten
from tenfold.dialects.dtypes import INDEX
from tenfold.dialects.ten import Value
from tenfold.dialects.ten.regions import splice, types_of
from tenfold.dialects.types import ArrayType
from tenfold.passes.autodiff.forward import push_forward
from tenfold.passes.autodiff.history import History
from tenfold.passes.autodiff.rules import FORWARD, REVERSE, Pullback, Site, Sparse
from tenfold.passes.autodiff.tape import Accumulator, Tape
from tenfold.passes.autodiff.undo import Rewind
from tenfold.passes.autodiff.writer import split, without_effects
from tenfold.passes.integer_analysis import IntegerAnalysis

_STACK_BYTES = 32 << 20
_FEWEST_CHECKPOINTS, _MOST_CHECKPOINTS = 8, 128


@FORWARD.define(ten.WhileOp)
def _forward(site: Site[ten.WhileOp], tangents: Sparse) -> tuple[list[Value], Sparse]:
    writer, op, carried = site.writer, site.op, site.activity.carries(site.op)
    (start,), carries, invariants = split(site.operands, 1, op.carries)
    tangents = {n - 1: t for n, t in tangents.items()}

    def step(arguments: list[Value]) -> list[Value]:
        state, t_state = split(arguments, op.carries)
        given = tangents | dict(zip(carried, t_state, strict=True))
        results, found = push_forward(
            writer, op.blocks[0], state + invariants, given, [1 + n for n in carried]
        )
        return [*results, *found.values()]

    carries += [writer.or_zeros(tangents.get(n), carries[n]) for n in carried]
    results, found = split(writer.loop(start, carries, step), op.carries)
    return results, dict(zip(carried, found, strict=True))


def bound_short_loops(block: Block) -> None:
    """Turn each `while` that provably ends within one segment into a scan, whose surplus steps do nothing.

    That needs no checkpoints, and its writes have a log of fixed size, as for `for j in range(i)` in a nest.
    """
    if not (loops := [op for op in block.walk(region_first=True) if isinstance(op, ten.WhileOp)]):
        return
    analysis = IntegerAnalysis(block)
    for op, steps in [(op, analysis.most_steps(op)) for op in loops]:
        assert op.parent is not None
        writer = Tape(op.parent, before=op)
        writer.location = op.location
        if steps is not None and steps <= _plan(op, History(writer, op.blocks[0], op.carries, flags=1))[1]:
            for result, value in zip(op.results, _as_scan(writer, op, steps), strict=True):
                result.replace_all_uses_with(value.handle)
            op.parent.erase_op(op)


def _as_scan(writer: Tape, op: ten.WhileOp, steps: int) -> list[Value]:
    start, invariants = split(map(writer.wrap, op.operands), 1 + op.carries)

    def step(state: list[Value]) -> list[Value]:
        branches = [lambda: state, lambda: splice(writer, op.blocks[0], state[1:] + invariants)]
        return writer.cond(state[0].cast(INDEX), branches)

    return writer.scan(steps, start, [], step, reverse=False)[1:]


@REVERSE.define(ten.WhileOp)
def _reverse(site: Site[ten.WhileOp], rewind: Rewind) -> tuple[list[Value], Pullback]:
    writer, op = site.writer, site.op
    (start,), carries, invariants = split(site.operands, 1, op.carries)

    def counting(state: list[Value]) -> list[Value]:
        return [*splice(writer, op.blocks[0], state[:-1] + invariants), state[-1] + 1]

    *results, steps = writer.loop(start, [*carries, writer.constant(0, INDEX)], counting)

    def pullback(cotangents: Sparse, totals: dict[int, Accumulator]) -> None:
        carried, shared = site.activity.carries(op), [n - 1 for n in totals if n > op.carries]
        sums = [writer.or_zeros(cotangents.get(n), results[n]) for n in carried]
        sums += [totals[1 + n].take_array() for n in shared]
        _, first, fixed = split(map(rewind.current, op.operands), 1, op.carries)
        sums = _Reversal(writer, op, fixed, carried, shared, steps).run(first, sums)
        for position, cotangent in zip(carried + shared, sums, strict=True):
            if 1 + position in totals:
                totals[1 + position].add(cotangent)

    return results, pullback


class _Reversal:
    """The backward loop. Its `sums` are cotangents of the body's arguments `carried` and then `shared`."""

    def __init__(
        self,
        writer: Tape,
        op: ten.WhileOp,
        invariants: list[Value],
        carried: list[int],
        shared: list[int],
        steps: Value,
    ) -> None:
        self._writer, self._body = writer, without_effects(op.blocks[0])
        self._invariants, self._carried, self._shared, self._steps = invariants, carried, shared, steps
        self._history = History(writer, self._body, op.carries, flags=1)
        self._capacity, self._segment = _plan(op, self._history)

    def run(self, first: list[Value], sums: list[Value]) -> list[Value]:
        """Each round goes on from the top checkpoint. It reverses the last segment left, or else pushes."""
        writer, zero, count = self._writer, self._steps.like(0), len(sums)

        def visit(carries: list[Value]) -> list[Value]:
            (left, top), sums, stacks = split(carries, 2, count)
            position, *state = (_row(stack, top) for stack in stacks)
            stride = _stride(writer, left - position, self._capacity - top)
            state = _repeat(writer, stride * self._segment, state, lambda _, x: self._advance(x))
            position += stride
            arrived = position.equal(left - 1)
            # A spare slot lets the state be stored above the top always. Moving the top is what pushes it.
            stacks = _with_rows(stacks, top + 1, [position, *state])
            length = (self._steps - position * self._segment).apply("minimum", self._segment)
            sums = writer.cond(
                arrived.cast(INDEX), [lambda: sums, lambda: self._retreat(length, state, sums)]
            )
            top = arrived.select(top - stride.equal(0).cast(INDEX), top + 1)
            left -= arrived.cast(INDEX)
            return [left > 0, left, top, *sums, *stacks]

        segments = (self._steps + (self._segment - 1)) // self._segment
        stacks = [x.like(0).broadcast((self._capacity + 1, *x.shape)) for x in (zero, *first)]
        stacks = _with_rows(stacks, zero, [zero, *first])
        return writer.loop(segments > 0, [segments, zero, *sums, *stacks], visit)[2 : 2 + count]

    def _advance(self, state: list[Value]) -> list[Value]:
        return splice(self._writer, self._body, state + self._invariants)[1:]

    def _retreat(self, length: Value, state: list[Value], sums: list[Value]) -> list[Value]:
        """Record `length` steps from this state, and take them back."""
        writer, history = self._writer, self._history

        def record(step: Value, carries: list[Value]) -> list[Value]:
            before, records = split(carries, len(state))
            _, after, rows = split(history.step(before + self._invariants), 1, len(state))
            return after + _with_rows(records, step, rows)

        empty = [writer.full((self._segment, *x.shape), 0, x.dtype) for x in history.record_types]
        final, records = split(_repeat(writer, length, state + empty, record), len(state))

        def take_back(step: Value, carries: list[Value]) -> list[Value]:
            g_state, g_shared, after = split(carries, len(self._carried), len(self._shared))
            rows = [_row(stack, length - 1 - step) for stack in records]
            given = {1 + n: cotangent for n, cotangent in zip(self._carried, g_state, strict=True)}
            running = dict.fromkeys(self._carried) | dict(zip(self._shared, g_shared, strict=True))
            before, found = history.step_back(after, rows, self._invariants, given, running)
            return found + before

        return _repeat(writer, length, sums + [final[n] for n in history.undone], take_back)[: len(sums)]


def _plan(op: ten.WhileOp, history: History) -> tuple[int, int]:
    """How many checkpoints to keep, and how many steps a segment has."""
    state, record = _bytes(types_of(op.results)), _bytes(history.record_types)
    capacity = min(max(_STACK_BYTES // state, _FEWEST_CHECKPOINTS), _MOST_CHECKPOINTS)
    # A segment's records take as much memory as the stack, so that they pay for copying the state.
    return capacity, max(capacity * state // record, 1)


def _bytes(types: Iterable[ArrayType]) -> int:
    """With room for a counter, and so never zero."""
    return INDEX.itemsize + sum(x.size_hint * x.dtype.itemsize for x in types)


def _repeat(
    writer: Tape, times: Value, carries: list[Value], body: Callable[[Value, list[Value]], list[Value]]
) -> list[Value]:
    def step(state: list[Value]) -> list[Value]:
        results, done = body(state[0], state[1:]), state[0] + 1
        return [done < times, done, *results]

    return writer.loop(times > 0, [times.like(0), *carries], step)[1:]


def _stride(writer: Tape, segments: Value, checkpoints: Value) -> Value:
    """How far to go from the top checkpoint, given the segments to reverse and the slots from it up."""

    def repeat_more(state: list[Value]) -> list[Value]:
        repeats = state[0] + 1
        reach = state[1] * (checkpoints + repeats) // repeats
        return [reach < segments, repeats, reach]

    repeats, _ = writer.loop(segments > 1, [segments.like(0), segments.like(1)], repeat_more)
    return (segments * repeats + checkpoints + repeats - 1) // (checkpoints + repeats)


def _row(stack: Value, slot: Value) -> Value:
    return stack.slice([0] * stack.ndim, (1, *stack.shape[1:]), shifts={0: slot}).reshape(stack.shape[1:])


def _with_rows(stacks: list[Value], slot: Value, rows: list[Value]) -> list[Value]:
    return [
        stack.update(row.reshape((1, *row.shape)), [0] * stack.ndim, shifts={0: slot})
        for stack, row in zip(stacks, rows, strict=True)
    ]
