"""Comparing sequences, sorting, heaps and bisection, where the program decides each comparison.

The heap's steps are those of Python's own `heapq`, so that the list is the same after each.
"""

from __future__ import annotations

import bisect
import heapq
import operator
from collections.abc import Callable, Iterator, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from tenfold.dialects.dtypes import BOOL, INDEX
from tenfold.dialects.ten import Value
from tenfold.frontend.choices.alternatives import first_true, is_number
from tenfold.frontend.containers.decoding import Decoder
from tenfold.frontend.containers.encoding import TAG, NumberKind, RecordKind, tag_of
from tenfold.frontend.containers.rows import ITEM, Field, Fields, Rows, index, repeat
from tenfold.frontend.flow import heap
from tenfold.frontend.flow.paths import Exit, Jump
from tenfold.frontend.flow.trace import flow_trace
from tenfold.frontend.promotion import convert
from tenfold.frontend.registry import Function, resolve
from tenfold.frontend.tracer import PythonScalar, Tracer
from tenfold.frontend.wrappers import unwrapped

if TYPE_CHECKING:
    from tenfold.frontend.containers.lists import ListView


# Comparisons


def compare(test: Function, a: Any, b: Any, *, for_truth: bool = False) -> Any:
    """`test(a, b)`, for one of the six comparisons. Sequences compare by their first items that differ."""
    if is_number(a) and is_number(b):
        return test(a, b)
    trace, a, b = flow_trace(), unwrapped(a), unwrapped(b)
    is_marked = any(type(x) is not tuple and heap.marker_of(x) for x in (a, b))
    if not any(isinstance(a, cls) and isinstance(b, cls) for cls in (tuple, list)):
        if is_marked and isinstance(a, list) and not isinstance(b, Tracer):
            return test([], b)
        return test(trace.operand(a), trace.operand(b))
    if is_marked:
        return _compare_in_a_loop(test, a, b)
    if len(a) != len(b) and test in (operator.eq, operator.ne):
        return test is operator.ne
    pairs, if_equal = list(zip(a, b, strict=False)), test(len(a), len(b))
    # An order gives what the deciding items give, which may be NumPy's bool.
    is_plain = for_truth or test in (operator.eq, operator.ne)
    if is_plain and pairs and all(is_number(x) for pair in pairs for x in pair):
        # No comparison of real numbers can fail, so none needs a branch.
        outcome = convert(if_equal, BOOL)
        for x, y in reversed(pairs):
            outcome = convert(equal(x, y), BOOL).select(outcome, convert(_deciding(test, x, y), BOOL))
        return trace.flow.truth(PythonScalar.holding(outcome))
    return _lexicographic(test, pairs, if_equal)


def equal(a: Any, b: Any) -> Any:
    """As a container asks it of its items."""
    return a is b or compare(operator.eq, a, b)


def _deciding(test: Function, a: Any, b: Any) -> Any:
    """For the first items that differ."""
    return test is operator.ne if test in (operator.eq, operator.ne) else compare(test, a, b)


def _lexicographic(test: Function, pairs: Sequence[tuple[Any, Any]], if_equal: bool) -> Any:
    flow = flow_trace().flow
    for position, (a, b) in enumerate(pairs):
        if (is_equal := flow.truth(equal(a, b))) is not True:
            rest = pairs[position + 1 :]
            return flow.choose(
                is_equal,
                lambda rest=rest: _lexicographic(test, rest, if_equal),
                lambda a=a, b=b: _deciding(test, a, b),
            )
    return if_equal


def _compare_in_a_loop(test: Function, a: list[Any], b: list[Any]) -> Any:
    trace, flow = flow_trace(), flow_trace().flow
    outcome: Any = flow.truth(test(trace.call(len, a), trace.call(len, b)))

    def step(pair: tuple[Any, Any]) -> Exit:
        def decide() -> Exit:
            nonlocal outcome
            outcome = _deciding(test, *pair)
            return Exit.by(Jump.BREAK)

        return flow.branch((), flow.negation(equal(*pair)), decide)

    both = (trace.containers.converted(trace.call(list, x)).target for x in (a, b))
    flow.for_each(flow.iterable(zip, *both), step)
    return outcome


def _is_less(a: Any, b: Any) -> Value:
    holds = flow_trace().flow.condition(compare(operator.lt, a, b, for_truth=True))
    return holds if isinstance(holds, Value) else flow_trace().builder.constant(holds)


# Sorting


def sorted_positions(items: ListView, key: Any, reverse: Any) -> Value:
    """Of a stable sort."""
    trace, keys = flow_trace(), items
    if key is not None:
        keys = trace.containers.converted(trace.call(list, trace.flow.iterable(map, key, items.target)))
    size = items.rows.size

    def on_host() -> Tracer:
        return Tracer.fresh(trace.host_positions(_order, (keys.target, reverse), size))

    def natively() -> Tracer:
        backwards = slice(None, None, -1 if reverse else 1)
        found = resolve(np.lexsort)([Tracer.fresh(x.refine((size,)))[backwards] for x in columns[::-1]])
        return Tracer.fresh(trace.builder.iota(size))[backwards][found][backwards].copy()

    columns = list(_key_columns(keys.rows, ITEM)) if keys.rows.kinds else []
    if not keys.rows.kinds:
        return trace.builder.iota(size)
    if not columns or any(x is None for x in columns):
        return on_host().read()
    # Among NaNs, the order depends on the very steps of Python's sort.
    has_nan = trace.builder.constant(False)
    for column in (x for x in columns if x.dtype.kind == "f"):
        has_nan |= column.apply("isnan").reduce("bitwise_or")
    return trace.branch(PythonScalar.holding(has_nan), on_host, natively).read().refine((size,))


def _order(given: tuple[list[Any], Any]) -> Any:
    keys, reverse = given
    return np.array(sorted(range(len(keys)), key=keys.__getitem__, reverse=reverse), INDEX)


def _key_columns(rows: Rows, at: Field) -> Iterator[Any]:
    """From the most significant on. None stands for a part that only Python can compare."""
    match kinds := rows.kinds[at]:
        case [RecordKind(cls=cls) as kind] if type(kind) is RecordKind and issubclass(cls, tuple | list):
            for key in kind.keys:
                yield from _key_columns(rows, (*at, kind, key))
        case _ if all(isinstance(x, NumberKind) and x.dtype.kind != "c" for x in kinds):
            yield number_column(rows, at, np.result_type(*(x.dtype for x in kinds)), rows.whole)  # type: ignore[attr-defined]
        case _:
            yield None


def number_column(rows: Rows, at: Field, dtype: Any, read: Callable[[Field, Any], Value]) -> Value:
    """For a part that is a number in every row."""
    kinds: Any = rows.kinds[at]
    columns = {x.dtype: read((*at, x.dtype), x.dtype).cast(dtype) for x in kinds}
    code, tag = flow_trace().containers.code, read(tag_of(at), TAG)
    return first_true([(tag.equal(code(x)), columns[x.dtype]) for x in kinds])


# Heaps


def _item(rows: Rows, position: Value) -> Any:
    return Decoder(rows, position).item()


def _sift_towards_root(rows: Rows, top: Value, position: Value, row: Fields, item: Any) -> None:
    """The place `position` is free for `row`, which holds `item`."""

    def rises(rows: Rows, position: Value) -> Value:
        def is_less() -> Any:
            return PythonScalar.holding(_is_less(item, _item(rows, (position - 1) >> 1)))

        return convert(flow_trace().flow.both(PythonScalar.holding(position > top), is_less), BOOL)

    def step(rows: Rows, position: Value) -> tuple[Value, list[Value]]:
        rows.write(position, rows.block(parent := (position - 1) >> 1))
        return rises(rows, parent), [parent]

    (position,) = rows.repeat(rises(rows, position), [position], step)
    rows.write(position, row)


def _sift_from(rows: Rows, top: Value, source: Value) -> None:
    """The row at `source` takes the free place `top`, and sinks. It goes to a leaf first, and then rises."""
    row, item, end = rows.block(source), _item(rows, source), rows.length

    def step(rows: Rows, position: Value) -> tuple[Value, list[Value]]:
        def takes_right() -> Any:
            return PythonScalar.holding(~_is_less(_item(rows, left), _item(rows, left + 1)))

        left = position * 2 + 1
        child = left + convert(
            flow_trace().flow.both(PythonScalar.holding(left + 1 < end), takes_right), INDEX
        )
        rows.write(position, rows.block(child))
        return child * 2 + 1 < end, [child]

    (leaf,) = rows.repeat(top * 2 + 1 < end, [top], step)
    _sift_towards_root(rows, top, leaf, row, item)


def _push(items: ListView, item: Any, /) -> None:
    items.append(item)
    rows = items.draft()
    _sift_towards_root(rows, index(0), last := rows.length - 1, rows.block(last), item)
    items.commit(rows)


def _pop(items: ListView, /) -> Any:
    def refill() -> None:
        rows = items.draft()
        _sift_from(rows, index(0), rows.length)
        items.commit(rows)

    least = items[0]
    items.drop_last()
    items.when(items.rows.length > 0, refill)
    return flow_trace().containers.released(least, items.rows)


def _replace(items: ListView, item: Any, /) -> Any:
    least, items[0] = items[0], item
    _sift_from(rows := items.draft(), index(0), index(0))
    items.commit(rows)
    return least


def _push_pop(items: ListView, item: Any, /) -> Any:
    flow = flow_trace().flow
    stays = flow.both(items.truth(), lambda: flow.truth(compare(operator.lt, items[0], item)))
    return flow_trace().branch(stays, lambda: _replace(items, item), lambda: item, roots=[items.target, item])


def _heapify(items: ListView, /) -> None:
    def step(rows: Rows, top: Value) -> tuple[Value, list[Value]]:
        _sift_from(rows, top, top)
        return top > 0, [top - 1]

    if (rows := items.draft()).kinds:
        rows.repeat(rows.length > 1, [(rows.length >> 1) - 1], step)
        items.commit(rows)


# Bisection


def _bisection(is_left: bool) -> Function:
    def search(a: ListView, x: Any, lo: Any = 0, hi: Any = None, *, key: Any = None) -> Any:
        def step(low: Value, high: Value) -> tuple[Value, list[Value]]:
            item = a[PythonScalar.holding(middle := (low + high) >> 1)]
            item = item if key is None else trace.call(key, item)
            lies_above = _is_less(item, x) if is_left else ~_is_less(x, item)
            low, high = lies_above.select(middle + 1, low), lies_above.select(high, middle)
            return low < high, [low, high]

        trace, low, high = (
            flow_trace(),
            convert(lo, INDEX),
            a.rows.length if hi is None else convert(hi, INDEX),
        )
        trace.require(low >= 0, ValueError, "lo must be non-negative")
        return PythonScalar.holding(repeat(low < high, [low, high], step)[0] if a.rows.kinds else low)

    return search


def _insertion(is_left: bool) -> Function:
    def insert(a: ListView, x: Any, lo: Any = 0, hi: Any = None, *, key: Any = None) -> None:
        a.insert(_bisection(is_left)(a, x if key is None else flow_trace().call(key, x), lo, hi, key=key), x)

    return insert


CHANGING: dict[Any, Function] = {
    heapq.heappush: _push,
    heapq.heappop: _pop,
    heapq.heapreplace: _replace,
    heapq.heappushpop: _push_pop,
    heapq.heapify: _heapify,
    bisect.insort_left: _insertion(True),
    bisect.insort_right: _insertion(False),
}
SEARCHING: dict[Any, Function] = {
    bisect.bisect_left: _bisection(True),
    bisect.bisect_right: _bisection(False),
}
"""The functions of the standard library that take a list first."""
