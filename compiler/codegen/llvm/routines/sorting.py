"""Sorts short rows by a network, with one row in each lane, and others by NumPy's own functions."""

from functools import partial

import numpy as np
from llvmlite import ir

from tenfold.codegen.llvm.routines.batches import Batches, Operand, Part, ProblemGroup
from tenfold.codegen.llvm.routines.writer import RoutineWriter, Vectors
from tenfold.dialects.affine.sizes import hint, is_exactly, is_symbolic
from tenfold.dialects.ten.routines.sorting import LONGEST_NETWORK, SHORT_ROW
from tenfold.runtime import foreign
from tenfold.runtime.scaffold import I16, I32, I64, NULL, VOID, advance, call


def emit(batches: Batches, routine: str, source: Operand, *others: Operand) -> bool:
    """A short row is partitioned by sorting it."""
    (*batch, length), dtype, target = source.shape, source.dtype, others[-1]
    gives_order, work = routine.startswith("arg"), 50 + hint(length) * hint(length).bit_length()
    is_plain = dtype.kind in "iuf" and dtype.itemsize >= 4
    lanes = batches.lanes_for(tuple(batch), dtype.itemsize)
    if is_symbolic(length) or length > LONGEST_NETWORK or gives_order or not is_plain or lanes == 1:
        symbol = foreign.sort_function("argsort" if gives_order else "sort", dtype)
        # Of longer rows, the routine's own way is so much quicker that it is worth the call of Python.
        longest = 2**63 - 1 if routine == "sort" else SHORT_ROW
        is_too_long = not is_symbolic(length) and length > longest
        is_dense = all(is_exactly(x.strides[-1], 1) for x in (source, target))
        if symbol is None or is_too_long or not is_dense:
            return False
        algorithm, lanes = partial(_by_numpy, symbol, longest, gives_order), 1
    else:
        algorithm = partial(_by_network)
    batches.run(algorithm, [source, target], len(batch), lanes=lanes, work=work * (1 + 4 * gives_order))
    return True


def _comparators(length: int) -> list[tuple[int, int]]:
    """Batcher's merge exchange: Knuth, "The Art of Computer Programming", volume 3, 5.2.2M."""
    pairs: list[tuple[int, int]] = []
    powers = [1 << n for n in reversed(range(max(length - 1, 0).bit_length()))]
    for p in powers:
        for distance, wanted in [(p, 0), *((q - p, p) for q in powers if q > p)]:
            pairs += ((i, i + distance) for i in range(length - distance) if i & p == wanted)
    return pairs


def sort_by_network(w: RoutineWriter, x: Vectors, length: int, *, descending: bool = False) -> None:
    pairs = _comparators(length)
    table = w.table(f"network.{length}", lambda: np.array([*pairs, (0, 0)], np.int16))
    for n in w.range(len(pairs)):
        places = (
            advance(w.code, table, (n * 2 + side).value, I16) for side in ((1, 0) if descending else (0, 1))
        )
        i, j = (w.integer(w.code.zext(w.code.load(at, typ=I16, align=1), I64)) for at in places)
        first, second = x[i], x[j]
        x[i], x[j] = (second < first).select(second, first), (second < first).select(first, second)


def _by_network(group: ProblemGroup, source: Part, target: Part) -> None:
    w, (length,), x = group.writer, source.array.shape, source.read()
    if x.dtype.kind == "f":
        group.require(w.fold(0, length, lambda n, ok: [ok & x[n].equal(x[n])], w.builder.constant(True))[0])
    sort_by_network(w, x, length)
    target.write(x)


def _by_numpy(
    symbol: str, longest: int, gives_order: bool, group: ProblemGroup, source: Part, target: Part
) -> None:
    w, code, row = group.writer, group.writer.code, target.array.pointer
    length = w.integer(source.array.shape[0])
    group.give_up_if(length.compare(">", longest))
    if gives_order:
        for n in w.range(length):
            code.store(n.value, advance(code, row, n.value, I64))
    else:
        nbytes = (length * source.array.dtype.itemsize).value
        call(code, "llvm.memmove.p0.p0.i64", VOID, [row, source.array.pointer, nbytes, ir.IntType(1)(0)])
    with code.if_then(length.compare(">", 1)):
        status = call(code, symbol, I32, [*[source.array.pointer] * gives_order, row, length.value, NULL])
        group.give_up_if(code.icmp_signed("<", status, I32(0)))
