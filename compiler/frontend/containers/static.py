"""Ordinary containers that meet a key or an index which only the program knows."""

from __future__ import annotations

import operator
from collections import deque
from collections.abc import Iterator, Sequence
from functools import reduce
from typing import Any, cast

import numpy as np

from tenfold.dialects.affine.sizes import hint
from tenfold.dialects.dtypes import BOOL, INDEX
from tenfold.frontend import kinds
from tenfold.frontend.choices.alternatives import any_of, is_number
from tenfold.frontend.containers import lookup_tables, ordering
from tenfold.frontend.flow import heap
from tenfold.frontend.flow.retries import STATIC_STRUCTURE
from tenfold.frontend.flow.sequences import is_integer
from tenfold.frontend.flow.trace import flow_trace
from tenfold.frontend.flow.variants import Option, Variant, switch
from tenfold.frontend.promotion import convert
from tenfold.frontend.scalars import concrete
from tenfold.frontend.stand_ins import HOLDERS
from tenfold.frontend.tracer import PythonScalar, Scalar, Tracer, WideScalar
from tenfold.frontend.trees import leaves as tree_leaves
from tenfold.frontend.wrappers import unwrapped

LONGEST_SWITCH = 8
"""So many entries are told apart by branches. They need not be alike, and keep their identities."""

_LARGEST_STACKED = 1 << 16
"""Bytes in an item. Stacking larger ones would copy a model's weights on each call."""


def leaves(x: Any, depth: int = 0) -> Iterator[Any]:
    """Of tuples, of ordinary containers and of the user's objects."""
    x = unwrapped(x)
    contents = None if isinstance(x, Tracer) or heap.marker_of(x) or depth > 8 else heap.contents_of(x)
    if contents is None and not isinstance(x, tuple):
        yield x
        return
    for part in x if contents is None else contents.values():
        yield from leaves(part, depth + 1)


def unknowns(x: Any) -> Iterator[Any]:
    """The values in `x` that depend on array data or on a rolled loop, and None for each marker."""
    trace = flow_trace()
    for leaf in leaves(x):
        if type(leaf) is Variant:
            yield leaf._options[0].when
        elif heap.marker_of(leaf):
            yield None
        elif isinstance(leaf, Scalar):
            values = leaf._inputs() if isinstance(leaf, WideScalar) else [leaf.read()]
            yield from (value for value in values if trace.sources(value) is None)


def is_run_time(x: Any, *, is_cheap: bool = True) -> bool:
    """Whether to leave `x` to the program.

    If that is not cheap, any loop of moderate length unrolls instead.
    """
    flow = flow_trace().flow
    if flow.retries.is_treated(STATIC_STRUCTURE):
        return False
    prefers = flow.prefers_unrolling if is_cheap else flow.prefers_constant
    return any(value is None or not prefers(value) for value in unknowns(x))


def is_numerical(holder: Any) -> bool:
    return all(is_number(x) or heap.marker_of(x) for x in leaves(holder))


def is_stackable(holder: Sequence[Any]) -> bool:
    """Whether its items are small and of few kinds."""
    found = list({id(x): x for x in leaves(holder)}.values())
    arrays = [x for x in found if type(x) is Tracer]
    if sum(hint(x.nbytes) for x in arrays) > _LARGEST_STACKED * len(holder):
        return False
    is_plain = all(is_number(x) or type(x) is Tracer or x is None or heap.marker_of(x) for x in found)
    return is_plain and len({(x.window.shape, x.dtype) for x in arrays}) <= LONGEST_SWITCH


def is_read_by_value(holder: Any) -> bool:
    """Whether copies of its items will do, as they do until one is found to change."""
    return not (flow_trace().containers.shares_inner and any(type(x) in (Tracer, *HOLDERS) for x in holder))


class Subscripted(heap.Mutator):
    """Stands for an ordinary container in one subscript."""

    def __init__(self, holder: Any) -> None:
        self._holder, self._trace, self._containers = holder, flow_trace(), flow_trace().containers

    def holders(self) -> list[Any]:
        return [self._holder]

    def __getitem__(self, key: Any) -> Any:
        holder = self._holder
        if (view := self._containers.view(holder)) is not None:
            return view[key]
        if type(key) is Variant and (isinstance(holder, dict) or not is_run_time(key)):
            return key._map(self.__getitem__)
        if not isinstance(key, Tracer | tuple | slice) or not self._is_for_the_program(key):
            return holder[key]
        if isinstance(holder, dict):
            return self._containers.for_reading(holder, key)[key]
        if type(key) is slice:
            return self._containers.temporary(holder)[key]
        if all(map(is_number, holder)):
            return lookup_tables.entry_of(list(holder), key)
        is_plain = is_numerical(holder) and all(holder) and is_read_by_value(holder)
        if len(holder) <= LONGEST_SWITCH and not is_plain:
            return self._containers.noted(Variant(self._options(key)), holder, key)
        if is_read_by_value(holder) or type(holder) is tuple:
            return self._containers.noted(self._containers.temporary(holder)[key], holder, key)
        return self._containers.converted(holder)[key]

    def _is_for_the_program(self, key: Any) -> bool:
        holder = self._holder
        if type(key) is slice:
            return type(holder) is list and is_run_time((key.start, key.stop, key.step), is_cheap=False)
        if not isinstance(holder, dict) and not (is_integer(key) and holder):
            return False
        if not (found := [x for x in unknowns(key) if x is not None]):
            return False
        if is_numerical(holder):
            is_table = not isinstance(holder, dict) and all(map(is_number, holder))
            return is_run_time(key) or (is_table and not all(map(self._trace.is_hidden_by_loops, found)))
        if len(holder) > LONGEST_SWITCH and not is_stackable(cast(Any, holder)):
            return is_run_time(key) and not all(map(self._trace.is_hidden_by_loops, found))
        return is_run_time(key, is_cheap=False)

    def _options(self, key: Any) -> list[Option]:
        given, length = convert(key, INDEX), len(self._holder)
        message = f"{type(self._holder).__name__} index out of range"
        self._trace.require((given >= -length) & (given < length), IndexError, message)
        return [Option(given.equal(n) | given.equal(n - length), x) for n, x in enumerate(self._holder)]

    def _for_writing(self, key: Any, value: Any = None) -> Any:
        holder = self._holder
        if (view := self._containers.view(holder)) is not None or type(holder) is tuple:
            return holder if view is None else view
        if type(key) is slice:
            is_dynamic = (
                is_run_time((key.start, key.stop, key.step)) or self._containers.view(value) is not None
            )
        else:
            is_dynamic = is_run_time(key, is_cheap=is_numerical(holder))
        return self._containers.converted(holder) if is_dynamic else holder

    def __setitem__(self, key: Any, value: Any) -> None:
        if type(key) is Variant and all(map(kinds.is_constant, key._members)):
            key._map(self.__setitem__, value)
        elif not self._containers.is_noted(value, self._holder, key):
            target = self._for_writing(key, value)
            target[as_key(key) if issubclass(type(target), dict) else key] = unwrapped(value)

    def __delitem__(self, key: Any) -> None:
        del self._for_writing(key)[key]


class ItemSwitch:
    """Looks a key from the program up in a small ordinary dictionary, by comparing it with each."""

    def __init__(self, table: dict[Any, Any]) -> None:
        self._table = table

    def _options(self, key: Any) -> list[Option]:
        flow = flow_trace().flow
        return [Option(convert(flow.truth(ordering.equal(k, key)), BOOL), x) for k, x in self._table.items()]

    def get(self, key: Any, default: Any = None, /) -> Any:
        options = self._options(key)
        return _chosen([*options, Option(~any_of([x.when for x in options]), default)])

    def __getitem__(self, key: Any) -> Any:
        def fail() -> None:
            raise KeyError(key)

        options = self._options(key)
        flow_trace().fail_unless(PythonScalar.holding(any_of([x.when for x in options])), fail)
        return _chosen(options)


def _chosen(options: Sequence[Option]) -> Any:
    """What has no identity is joined at once."""
    if len(options) == 1 or (
        all(is_number(x) for option in options for x in tree_leaves(option.item))
        and not any(type(x.item) in HOLDERS for x in options)
    ):
        return switch(options, lambda x: x, [])
    return Variant(options)


def contains(holder: Any, item: Any) -> Any:
    """`item in holder`, for an ordinary container and an item that the program decides."""
    containers, flow = flow_trace().containers, flow_trace().flow
    if type(holder) is range:
        offset = item - holder.start
        return (
            (offset % holder.step == 0) & (offset // holder.step >= 0) & (offset // holder.step < len(holder))
        )
    if len(holder) > 2 * LONGEST_SWITCH:
        is_table = type(holder) in HOLDERS and not isinstance(holder, list | deque)
        return (containers.converted(holder) if is_table else containers.temporary(holder)).contains(item)
    if is_numerical((item, *holder)):
        found = (convert(flow.truth(ordering.equal(x, item)), BOOL) for x in holder)
        return flow.truth(PythonScalar.holding(reduce(operator.or_, found, convert(np.False_, BOOL))))

    def search(items: Sequence[Any]) -> Any:
        return bool(items) and flow.either(
            flow.truth(ordering.equal(items[0], item)), lambda: search(items[1:])
        )

    return search(list(holder))


class Compared:
    """Stands for a tuple or a list to the left of a comparison."""

    def __init__(self, items: Any) -> None:
        self._items = items

    def _compare(self, test: Any, other: Any) -> Any:
        if isinstance(unwrapped(other), tuple | list) and any(True for _ in unknowns((self._items, other))):
            return ordering.compare(test, self._items, other)
        return test(self._items, other)


def _define_comparison(name: str) -> None:
    setattr(Compared, f"__{name}__", lambda self, other: self._compare(getattr(operator, name), other))


for _name in "eq", "ne", "lt", "le", "gt", "ge":
    _define_comparison(_name)


def as_key(key: Any) -> Any:
    """For an ordinary dictionary or set, which may hash it again when its stand-in has gone out of scope."""
    return concrete(key) if type(key) is tuple or isinstance(key, Scalar) else key
