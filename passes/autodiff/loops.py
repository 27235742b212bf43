"""Derivatives of `while`.

The number of steps has no bound, so reverse mode cannot record them all. It counts them, and then finds
each step's state again from a fixed stack of checkpoints, placed by Griewank's binomial schedule: with `c`
checkpoints and no step repeated more than `r` times, that reverses `(c + r)! / (c! r!)` steps.
"""

from collections.abc import Callable

from tenfold.dialects import ten
from tenfold.dialects.dtypes import INDEX
from tenfold.dialects.ten import Value
from tenfold.dialects.ten.regions import splice
from tenfold.passes.autodiff.forward import push_forward
from tenfold.passes.autodiff.reverse import pull_back
from tenfold.passes.autodiff.rules import FORWARD, REVERSE, Pullback, Site, Sparse
from tenfold.passes.autodiff.tape import Tape, Total
from tenfold.passes.autodiff.writer import split, without_effects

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


@REVERSE.define(ten.WhileOp)
def _reverse(site: Site[ten.WhileOp]) -> tuple[list[Value], Pullback]:
    writer, op = site.writer, site.op
    (start,), carries, invariants = split(site.operands, 1, op.carries)

    def counting(state: list[Value]) -> list[Value]:
        return [*splice(writer, op.blocks[0], state[:-1] + invariants), state[-1] + 1]

    *results, steps = writer.loop(start, [*carries, writer.constant(0, INDEX)], counting)

    def pullback(cotangents: Sparse, totals: dict[int, Total]) -> None:
        carried, shared = site.activity.carries(op), [n - 1 for n in totals if n > op.carries]

        def advance(state: list[Value]) -> list[Value]:
            return splice(writer, without_effects(op.blocks[0]), state + invariants)[1:]

        def retreat(state: list[Value], sums: list[Value]) -> list[Value]:
            given = {1 + n: cotangent for n, cotangent in zip(carried, sums, strict=False)}
            running = dict.fromkeys(carried) | dict(zip(shared, sums[len(carried) :], strict=True))
            return pull_back(writer, op.blocks[0], state + invariants, given, running)

        sums = [writer.or_zeros(cotangents.get(n), results[n]) for n in carried]
        sums += [totals[1 + n].take_array() for n in shared]
        sums = _unwind(writer, steps, carries, sums, advance, retreat)
        for position, cotangent in zip(carried + shared, sums, strict=True):
            if 1 + position in totals:
                totals[1 + position].add(cotangent)

    return results, pullback


def _unwind(
    writer: Tape,
    steps: Value,
    first: list[Value],
    sums: list[Value],
    advance: Callable[[list[Value]], list[Value]],
    retreat: Callable[[list[Value], list[Value]], list[Value]],
) -> list[Value]:
    """Do `sums = retreat(state, sums)` for the state before each of `steps` steps, the last one first."""
    size = sum(x.size * x.dtype.itemsize for x in first)
    capacity = min(max(_STACK_BYTES // max(size, 1), _FEWEST_CHECKPOINTS), _MOST_CHECKPOINTS)
    zero, count = writer.constant(0, INDEX), len(sums)

    def visit(carries: list[Value]) -> list[Value]:
        (left, top), sums, stacks = split(carries, 2, count)
        position, *state = (_row(stack, top) for stack in stacks)
        stride = _stride(writer, left - position, capacity - top)
        _, *state = writer.loop(stride > 0, [stride, *state], lambda x: [x[0] > 1, x[0] - 1, *advance(x[1:])])
        position += stride
        arrived = position.equal(left - 1)
        sums = writer.cond(arrived.cast(INDEX), [lambda: sums, lambda: retreat(state, sums)])
        # A spare slot lets the state be stored above the top always. Moving the top is what pushes it.
        stacks = [_with_row(stack, top + 1, x) for stack, x in zip(stacks, [position, *state], strict=True)]
        top = arrived.select(top - stride.equal(0).cast(INDEX), top + 1)
        left -= arrived.cast(INDEX)
        return [left > 0, left, top, *sums, *stacks]

    stacks = [_with_row(x.like(0).broadcast((capacity + 1, *x.shape)), zero, x) for x in (zero, *first)]
    return writer.loop(steps > 0, [steps, zero, *sums, *stacks], visit)[2 : 2 + count]


def _stride(writer: Tape, steps: Value, checkpoints: Value) -> Value:
    """How far to go from the top checkpoint, with `steps` to reverse from there and `checkpoints` to use."""

    def repeat_more(state: list[Value]) -> list[Value]:
        repeats = state[0] + 1
        reach = state[1] * (checkpoints + repeats) // repeats
        return [reach < steps, repeats, reach]

    repeats, _ = writer.loop(steps > 1, [steps.like(0), steps.like(1)], repeat_more)
    return (steps * repeats + checkpoints + repeats - 1) // (checkpoints + repeats)


def _row(stack: Value, slot: Value) -> Value:
    return stack.slice([0] * stack.ndim, (1, *stack.shape[1:]), shifts={0: slot}).reshape(stack.shape[1:])


def _with_row(stack: Value, slot: Value, row: Value) -> Value:
    return stack.update(row.reshape((1, *row.shape)), [0] * stack.ndim, shifts={0: slot})
