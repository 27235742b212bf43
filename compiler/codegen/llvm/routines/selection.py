"""Order statistics by Hoare's quickselect, on a copy of each row.

The partition is Lomuto's, without a branch: half of those on the data would be mispredicted.
"""

from collections.abc import Callable

from llvmlite import ir

from tenfold.codegen.llvm.lanes import memory_type
from tenfold.codegen.llvm.routines.batches import Batches, Operand, Part, ProblemGroup
from tenfold.codegen.llvm.routines.writer import Int, RoutineWriter, Vectors
from tenfold.dialects.affine.sizes import hint
from tenfold.dialects.dtypes import INDEX
from tenfold.dialects.ten import Value
from tenfold.runtime.scaffold import NULL, PTR, VOID, advance, call, forever, i32

_MOST_PASSES = 24
"""Over the row, for each position. Then the data is against the pivots, and the library takes over."""
_SAMPLES = 0.19, 0.5, 0.83
"""Where the pivot's three candidates lie. The ends would be poor ones in data that rises and falls."""


def emit(batches: Batches, rows: Operand, positions: Operand, found: Operand) -> bool:
    if rows.dtype.kind not in "iuf" or (rows.dtype.kind == "f" and rows.dtype.itemsize < 4):
        return False
    work = 100 + 10 * hint(rows.shape[-1])
    batches.run(_select, [rows, positions, found], len(rows.shape) - 1, lanes=1, work=work)
    return True


def _element(w: RoutineWriter, part: Part, index: Int) -> Vectors:
    pointer, dtype, _, (stride,) = part.array
    return w.vectors(advance(w.code, pointer, (index * stride).value, memory_type(dtype)), dtype)


def _scalar(w: RoutineWriter, value: Value) -> ir.Value:
    return w.code.extract_element(value.handle[0], i32(0))


def _partition(
    w: RoutineWriter, row: Vectors, start: Int, stop: Int, goes_first: Callable[[Value], Value]
) -> Int:
    """Gives the position of the first that does not go first."""

    def step(index: Int, edge: Value) -> list[Value]:
        item, at = row[index], w.integer(_scalar(w, edge))
        row[index] = row[at]
        row[at] = item
        return [edge + goes_first(item).cast(INDEX)]

    return w.integer(_scalar(w, w.fold(start, stop, step, w.position(start))[0]))


def _select(group: ProblemGroup, source: Part, positions: Part, target: Part) -> None:
    w, code, dtype = group.writer, group.writer.code, source.array.dtype
    length = w.integer(source.array.shape[0])
    group.give_up_if(length.compare("<", 1))
    memory = call(code, "malloc", PTR, [(length * dtype.itemsize).value])
    group.give_up_if(code.icmp_unsigned("==", memory, NULL))
    row = w.vectors(memory, dtype)

    def copy(index: Int, has_nan: Value) -> list[Value]:
        row[index] = item = _element(w, source, index)[0]
        return [has_nan | item.not_equal(item)]

    state = w.local(4, INDEX)
    start, stop, numbers, passes = range(4)

    def get(field: int) -> Int:
        return w.integer(_scalar(w, state[field]))

    state[numbers] = w.position(length)
    with w.if_any(w.fold(0, length, copy, w.builder.constant(False))[0]):
        state[numbers] = w.position(_partition(w, row, w.integer(0), length, lambda x: x.equal(x)))
    state[start] = w.position(0)
    for number in w.range(positions.array.shape[0]):
        wanted = (
            _element(w, positions, number)[0].apply("minimum", w.position(length - 1)).apply("maximum", 0)
        )
        # All before `start` is still less than the rest, so rising positions have ever less to search.
        state[start] = (wanted < state[start]).select(wanted.like(0), state[start])
        state[stop], state[passes] = state[numbers], w.position(length * _MOST_PASSES)
        with forever(code) as leave_if:
            leave_if(w.any((wanted >= state[stop]) | (state[passes] < 0)))
            low, high = get(start), get(stop)
            a, b, c = (row[low + (high - low) * int(256 * x) // 256] for x in _SAMPLES)
            pivot = ((a < b) ^ (a < c)).select(a, ((b < a) ^ (b < c)).select(b, c))
            state[passes] -= w.position(high - low)
            edge = _partition(w, row, low, high, pivot.__gt__)
            with code.if_else(w.any(wanted < w.position(edge))) as (is_less, is_not):
                with is_less:
                    state[stop] = w.position(edge)
                with is_not:
                    state[start] = w.position(edge)
                    with code.if_then(edge.compare("==", low)):
                        # The pivot is the least. Its equals are set aside, or nothing would change.
                        equals = w.position(_partition(w, row, low, high, pivot.equal))
                        state[start] = (wanted < equals).select(state[start], equals)
                        state[stop] = (wanted < equals).select(wanted, state[stop])
        with w.if_any(is_stuck := state[passes] < 0):
            call(code, "free", VOID, [memory])
            group.require(~is_stuck)
        _element(w, target, number)[0] = row[w.integer(_scalar(w, wanted))]
    call(code, "free", VOID, [memory])
