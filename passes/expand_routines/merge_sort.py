"""Sorting as array operations, for a device that has no code of its own for it.

Each pass merges neighbouring sorted runs. Each place of the output finds by binary search how many elements
before it come from the left run, and so which element is its own: the merge path of Odeh et al., 2012. Places
do not depend on each other, so a pass is one parallel kernel. The sort is stable, and NaN goes last.
"""

from tenfold.dialects import ten
from tenfold.dialects.affine.sizes import highest, is_symbolic
from tenfold.dialects.dtypes import BOOL, INDEX, kind
from tenfold.dialects.ten import IRBuilder, Value
from tenfold.dialects.ten.regions import build_block

ROUTINES = "sort", "argsort", "partition", "argpartition", "select", "dense_rank"


def expand(routine: str, rows: Value, *others: Value) -> Value:
    builder, last = rows.builder, rows.ndim - 1
    assert isinstance(builder, IRBuilder)
    if routine in ("sort", "partition", "select"):
        (ascending,) = _sorted(builder, rows)
        return _taken(ascending, *others) if routine == "select" else ascending
    ascending, order = _sorted(builder, rows, _places(rows))
    if routine != "dense_rank":
        return order
    ranks = ascending.not_equal(_taken(ascending, _places(rows) - 1)).cast(INDEX).cumulative("add", last)
    return ranks.like(0).broadcast(rows.shape).scatter(ranks, *_row_numbers(ranks), order, combine="add")


def _places(rows: Value) -> Value:
    return rows.builder.iota(rows.shape[-1]).broadcast(rows.shape, [rows.ndim - 1])


def _row_numbers(x: Value) -> list[Value]:
    return [x.builder.iota(size).broadcast(x.shape, [axis]) for axis, size in enumerate(x.shape[:-1])]


def _taken(rows: Value, places: Value) -> Value:
    """The places are clamped."""
    return rows.gather(*_row_numbers(places), places)


def _sorted(builder: IRBuilder, keys: Value, *companions: Value) -> list[Value]:
    length, most_passes = keys.shape[-1], max(highest(keys.shape[-1]) - 1, 0).bit_length()

    def merge(inner: IRBuilder, state: list[Value]) -> list[Value]:
        run, *arrays = state
        origins = _origins(arrays[0], run, most_passes)
        return [run * 2 < length, run * 2, *(_taken(x, origins) for x in arrays)]

    state = [builder.constant(1, INDEX), keys, *companions]
    body = build_block([x.type for x in state], merge, builder.location)
    steps = None if is_symbolic(length) else most_passes
    return ten.WhileOp.emit(builder, [state[0] < length, *state], [body], carries=len(state), steps=steps)[1:]


def _origins(keys: Value, run: Value, halvings: int) -> Value:
    """Where each element of the merged runs comes from. The length of a `run` is a power of two."""
    places, length = _places(keys), keys.builder.constant(keys.shape[-1], INDEX)
    left = places & -(run * 2)
    right, end = (left + run).apply("minimum", length), (left + run * 2).apply("minimum", length)
    # Where the left run has reached `a`, the right one has reached `total - a`.
    total = places + right
    low, high = left.apply("maximum", total - end), right.apply("minimum", places)
    for _ in range(halvings):
        middle = (low + high) >> 1
        is_taken = (low < high) & ~_precedes(_taken(keys, total - middle - 1), _taken(keys, middle))
        low, high = is_taken.select(middle + 1, low), is_taken.select(high, middle)
    other = total - low
    is_right = (low >= right) | ((other < end) & _precedes(_taken(keys, other), _taken(keys, low)))
    return is_right.select(other, low)


def _precedes(a: Value, b: Value) -> Value:
    """NumPy's order. Complex numbers go by where they have NaN, and then by their parts."""
    if a.dtype == BOOL:
        return b & ~a
    if kind(a.dtype) == "f":
        return (a < b) | (b.apply("isnan") & ~a.apply("isnan"))
    if kind(a.dtype) != "c":
        return a < b
    (a_real, a_imag), (b_real, b_imag) = ((z.apply("real"), z.apply("imag")) for z in (a, b))
    keys = (
        (a_imag, b_imag),
        (a_real, b_real),
        *((x.apply("isnan"), y.apply("isnan")) for x, y in ((a_imag, b_imag), (a_real, b_real))),
    )
    result = _precedes(*keys[0])
    for x, y in keys[1:]:
        result = _precedes(x, y) | (~_precedes(y, x) & result)
    return result
