"""Python's functions of an iterable, as loops of the program, and the methods of its containers."""

from __future__ import annotations

import heapq
import operator
from collections import Counter, OrderedDict, deque
from collections.abc import Callable, Iterator
from functools import partial, reduce
from typing import Any

import numpy as np

from tenfold.dialects.affine.sizes import Size
from tenfold.dialects.dtypes import INDEX
from tenfold.frontend.containers import arrays, ordering, static
from tenfold.frontend.containers.lists import ListView
from tenfold.frontend.containers.tables import Entries, SetView
from tenfold.frontend.containers.tracking import LONGEST_UNROLLED
from tenfold.frontend.flow import python_sums, sequences
from tenfold.frontend.flow.comprehensions import Comprehension
from tenfold.frontend.flow.paths import Exit, Jump
from tenfold.frontend.flow.retries import STATIC_STRUCTURE
from tenfold.frontend.flow.sequences import DeferredCall, as_python
from tenfold.frontend.flow.trace import flow_trace
from tenfold.frontend.records import Records
from tenfold.frontend.registry import Function, resolve
from tenfold.frontend.stand_ins import HOLDERS
from tenfold.frontend.trace import current_trace
from tenfold.frontend.tracer import Tracer
from tenfold.frontend.wrappers import unwrapped

_ABSENT = object()
_LONGEST_STATIC_RANGE = 256
_KEYED = frozenset(
    ("get", "pop", "setdefault", "add", "discard", "remove", "insert", "index", "count", "rotate")
)
_TAKING_ITERABLES = frozenset((
    "extend", "extendleft", "update", "union", "difference", "intersection", "symmetric_difference",
    "difference_update", "intersection_update", "symmetric_difference_update", "issubset", "issuperset",
    "isdisjoint",
))  # fmt: skip


def is_for_the_program(source: Any) -> bool:
    """Whether to go through it in a loop, and not item by item while tracing."""
    trace = flow_trace()
    if isinstance(source, Comprehension | Entries) or trace.containers.view(source) is not None:
        return True
    if trace.flow.retries.is_treated(STATIC_STRUCTURE):
        return False
    if type(source) is DeferredCall and source.function is range and not static.is_run_time(source.args):
        return len(sequences.evaluated(trace, source)) > _LONGEST_STATIC_RANGE
    if type(source) is DeferredCall:
        if source.function is not range and not any(map(is_for_the_program, source.args)):
            return False
        return sequences.steps_of(trace, source) is not None
    length = source.window.shape[0] if type(source) is Tracer and source.ndim else 0
    return type(length) is Size or length > LONGEST_UNROLLED


def call(function: Any, args: tuple[Any, ...], keywords: dict[str, Any]) -> Any:
    """What the function gives, or `NotImplemented` if it can simply run."""
    containers = flow_trace().containers
    if not args:
        return NotImplemented
    first, rest = unwrapped(args[0]), args[1:]
    view = first if isinstance(first, Entries) else containers.view(first)
    if function is len and type(first) is Records:
        return first.traced_length()
    if function in (len, bool):
        return (
            NotImplemented
            if view is None
            else view.traced_length()
            if function is len
            else flow_trace().flow.truth(first)
        )
    if action := ordering.CHANGING.get(function) or ordering.SEARCHING.get(function):
        is_searched = function in ordering.SEARCHING
        if view is None and not (type(first) in (list, tuple, Tracer) and _are_unknown(first, *rest)):
            return NotImplemented
        if type(first) is Tracer:
            view = containers.view(containers.list_of(arrays.rows_of_array(first)))
        elif view is None:
            view = containers.temporary(first) if is_searched else containers.converted(first)
        return action(view, *rest, **keywords)
    if function in (heapq.nsmallest, heapq.nlargest) and len(args) == 2 and _are_unknown(args[1]):
        ranked = _sorted(args[1], reverse=function is heapq.nlargest, **keywords)
        return flow_trace().subscripted(ranked)[: flow_trace().call(max, first, 0)]
    if function is reduce and len(args) > 1 and is_for_the_program(args[1]):
        return _reduce(*args)
    if function not in _CONSUMERS or (function in (min, max) and rest):
        return NotImplemented
    if function in (set, dict, OrderedDict, Counter) and not is_for_the_program(first) and _is_plain(first):
        first = list(sequences.evaluated(flow_trace(), first))
        if not _has_unknown_keys(function, first):
            return function(first, *rest, **keywords)
    elif function is not sorted and not is_for_the_program(first):
        return NotImplemented
    return _CONSUMERS[function](first, *rest, **keywords)


def _is_plain(source: Any) -> bool:
    """Whether it is no mapping, and has items that can be taken beforehand."""
    return type(source) in (list, tuple, Tracer, DeferredCall) or isinstance(source, Iterator)


def _are_unknown(*parts: Any) -> bool:
    return any(is_for_the_program(x) if type(x) is Tracer else False for x in parts) or static.is_run_time(
        tuple(x[0] if type(x) is Tracer and x.ndim and x.size else x for x in parts)
    )


def _has_unknown_keys(function: Any, items: Any) -> bool:
    is_pairs = function in (dict, OrderedDict)
    return static.is_run_time(tuple(x[0] if is_pairs and isinstance(x, tuple) and x else x for x in items))


def call_method(owner: Any, name: str, /, *args: Any, **keywords: Any) -> Any:
    containers = flow_trace().containers
    if (view := containers.view(owner)) is not None:
        return getattr(view, name)(*args, **keywords)
    if name in ("__getitem__", "__setitem__"):
        return getattr(static.Subscripted(owner), name)(*args)
    if name == "sort" and not args:
        flow_trace().subscripted(owner)[:] = _sorted(owner, **keywords)
        return None
    is_searched = name in ("index", "count", "remove") and isinstance(owner, list | tuple | deque)
    if args and name in _KEYED and static.is_run_time((args[0], owner) if is_searched else args[0]):
        if name in ("index", "count"):
            view = containers.temporary(owner)
        elif name == "get":
            view = containers.for_reading(owner, args[0])
        else:
            view = containers.converted(owner)
    elif name in _TAKING_ITERABLES and any(map(partial(_fills_at_run_time, owner), args)):
        view = containers.converted(owner if "update" in name or "extend" in name else set(owner))
    if view is not None:
        return getattr(view, name)(*args, **keywords)
    args = tuple(flow_trace().operand(x) if name in _TAKING_ITERABLES else unwrapped(x) for x in args)
    if name in ("add", "setdefault") and args:
        args = (static.as_key(args[0]), *args[1:])
    return getattr(owner, name)(*args, **keywords)


def _fills_at_run_time(owner: Any, source: Any) -> bool:
    has_keys = isinstance(owner, set | dict) and type(source) in (list, tuple, Tracer)
    return is_for_the_program(source) or (has_keys and _has_unknown_keys(type(owner), source))


def repeated(items: list[Any], times: Any) -> Any:
    """`items * times`, or `NotImplemented` if Python can do that."""
    if not hasattr(current_trace(), "flow"):
        return NotImplemented
    is_dynamic = static.is_run_time(times) or sequences.is_symbolic_size(times)
    return flow_trace().containers.temporary(items) * times if is_dynamic else NotImplemented


# Constructors


def _list(source: Any) -> Any:
    trace, containers = flow_trace(), flow_trace().containers
    if isinstance(view := containers.view(source), ListView):
        return view.copy() if type(source) is list else view.made_of(view.rows.as_list(), list)
    if type(source) is Tracer:
        return containers.list_of(arrays.rows_of_array(source))
    if type(source) is DeferredCall and source.function is range:
        numbers = resolve(np.arange)(*source.args, dtype=INDEX)
        return containers.list_of(arrays.rows_of_array(numbers, as_python=True))
    made: list[Any] = []
    trace.flow.for_each(source, lambda x: call_method(made, "append", x))
    return made


def _filled(cls: type, source: Any, *args: Any, **keywords: Any) -> Any:
    trace, made = flow_trace(), cls((), *args, **keywords) if cls is deque else cls(**keywords)
    if cls is deque:
        trace.containers.converted(made).extend(source)
    elif type(unwrapped(source)) is cls and (view := trace.containers.view(source)) is not None:
        return view.copy()
    elif cls is Counter or (isinstance(unwrapped(source), dict) and cls is not set):
        trace.containers.converted(made).update(source)
    elif cls is set:
        trace.flow.for_each(source, lambda x: call_method(made, "add", x))
    else:
        trace.flow.for_each(
            source, lambda pair: operator.setitem(trace.subscripted(made), *trace.operand(pair))
        )
    return made


def _tuple(source: Any) -> tuple[Any, ...]:
    trace = flow_trace()
    is_eager = isinstance(source, Comprehension)
    return tuple(trace.operand(_list(source)) if is_eager else sequences.evaluated(trace, source))


def _sorted(source: Any, /, *, key: Any = None, reverse: Any = False) -> Any:
    trace, containers = flow_trace(), flow_trace().containers
    view = containers.view(source)
    if isinstance(view, SetView) and key is None:
        items = view.members()
    else:
        items = _list(source) if is_for_the_program(source) else list(sequences.evaluated(trace, source))
    if (view := containers.view(items)) is not None:
        view.sort(key=key, reverse=reverse)
        return items
    keys = items if key is None else [trace.call(key, x) for x in items]
    if len(items) < 2 or not static.is_run_time(keys):
        order = sorted(range(len(items)), key=lambda n: trace.operand(keys[n]), reverse=reverse)
        return [items[n] for n in order]
    positions = ordering.sorted_positions(containers.temporary(keys), None, reverse)
    if len(items) <= static.LONGEST_SWITCH:
        return [static.Subscripted(items)[n] for n in Tracer.fresh(positions)]
    return containers.temporary(items).selected(positions)


# Reductions


def _sum(source: Any, /, start: Any = 0) -> Any:
    trace, total, error = flow_trace(), start, python_sums.NO_ERROR

    def add(item: Any) -> None:
        nonlocal total, error
        total, error = python_sums.add(trace.operand(total), error, trace.operand(item))

    trace.flow.for_each(source, add)
    return python_sums.corrected(total, error)


def _search(wanted: bool, source: Any, /) -> Any:
    """`any` or `all`."""
    flow = flow_trace().flow
    outcome: Any = not wanted

    def test(item: Any) -> Exit:
        nonlocal outcome
        outcome = flow.truth(item)
        return flow.branch((), outcome if wanted else flow.negation(outcome), lambda: Exit.by(Jump.BREAK))

    flow.for_each(source, test)
    return outcome


def _fold(source: Any, first: Function, step: Callable[[Any, Any], Any], if_empty: Function) -> Any:
    trace, view = flow_trace(), flow_trace().containers.view(source)
    source = _list(source) if isinstance(source, Comprehension) else source
    if (steps := sequences.steps_of(trace, source)) is None:
        items = list(sequences.evaluated(trace, source))
        return reduce(step, items[1:], first(items[0])) if items else if_empty()

    def fold() -> Any:
        state = first(steps.at(0))

        def advance(item: Any) -> None:
            nonlocal state
            state = step(state, item)

        trace.flow.for_each(steps.after(1), advance)
        return state

    is_empty = as_python(steps.length) <= 0
    return trace.branch(is_empty, if_empty, fold, roots=[view, source, step, first])


def _extreme(function: Function, source: Any, /, *, key: Any = None, default: Any = _ABSENT) -> Any:
    trace, beats = flow_trace(), operator.lt if function is min else operator.gt
    if key is None and isinstance(view := trace.containers.view(source), SetView):
        source = view.members()

    def keyed(item: Any) -> tuple[Any, ...]:
        return (item,) if key is None else (trace.call(key, item), item)

    def better(best: tuple[Any, ...], item: Any) -> Any:
        other = keyed(item)
        return trace.branch(ordering.compare(beats, other[0], best[0]), lambda: other, lambda: best)

    def nothing() -> tuple[Any, ...]:
        if default is _ABSENT:
            raise ValueError(f"{function.__name__}() iterable argument is empty")
        return (default,) * (1 + (key is not None))

    return _fold(source, keyed, better, nothing)[-1]


def _reduce(function: Any, source: Any, initial: Any = _ABSENT, /) -> Any:
    def nothing() -> Any:
        if initial is _ABSENT:
            raise TypeError("reduce() of empty iterable with no initial value")
        return initial

    step = partial(flow_trace().call, function)
    return _fold(source, lambda x: x if initial is _ABSENT else step(initial, x), step, nothing)


_CONSUMERS: dict[Any, Function] = {
    **{cls: partial(_filled, cls) for cls in (set, dict, deque, Counter, OrderedDict)},
    **{list: _list, tuple: _tuple, sorted: _sorted, sum: _sum},
    **{any: partial(_search, True), all: partial(_search, False)},
    **{function: partial(_extreme, function) for function in (min, max)},
}
FUNCTIONS = frozenset((
    *_CONSUMERS, *ordering.CHANGING, *ordering.SEARCHING, len, bool, reduce, heapq.nsmallest, heapq.nlargest,
))  # fmt: skip
"""Those for which `call` may have an answer."""

OWNERS = (*HOLDERS, tuple)
