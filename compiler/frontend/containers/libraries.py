"""NumPy's functions, for a list whose contents only the program knows. Mostly that becomes an array."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from tenfold.frontend import kinds
from tenfold.frontend.containers import arrays
from tenfold.frontend.containers.lists import ListView
from tenfold.frontend.containers.rows import ITEM
from tenfold.frontend.flow.trace import flow_trace
from tenfold.frontend.flow.variants import Variant
from tenfold.frontend.protocols import Protocols
from tenfold.frontend.registry import Function, resolve
from tenfold.frontend.scalars import concrete
from tenfold.frontend.tracer import PythonScalar, Scalar
from tenfold.frontend.wrappers import unwrapped

_CONSTRUCTORS = np.array, np.asarray, np.asanyarray, np.ascontiguousarray
_INDEXING = np.ndarray.__getitem__, np.ndarray.__setitem__, np.delete, np.take
"""Their second argument is an index, and is one of integers even if it is empty."""

_JOINING = np.concatenate, np.stack, np.vstack, np.hstack, np.dstack, np.column_stack
_MOST_JOINED = 16
"""So many arrays are taken out of the list and joined one by one."""


def call(names: Sequence[Any], function: Function, args: Any, keywords: Any) -> Any:
    """What an `Interceptor` does."""
    original, again, containers = names[0], names[-2], flow_trace().containers
    first = containers.view(args[0]) if args else None
    if kinds.home(original) == "builtins" or original is np.isscalar:
        return function(*map(unwrapped, args), **keywords)
    if original is Protocols._operate and any(_leaves_it_to_lists(args[0], x) for x in args[1:]):
        return NotImplemented
    if isinstance(first, ListView) and original in _CONSTRUCTORS:
        dtype = concrete(args[1] if len(args) > 1 else keywords.get("dtype"))
        return again(arrays.to_array(first.rows, dtype and np.dtype(unwrapped(dtype))), *args[1:], **keywords)
    if isinstance(first, ListView) and original in _JOINING:
        return _joined(original, first, *args[1:], **keywords)

    def converted(x: Any, if_empty: Any = np.float64) -> Any:
        if (view := containers.view(x)) is None:
            return type(x)(converted(each, if_empty) for each in x) if type(x) in (tuple, list) else x
        if not isinstance(view, ListView):
            raise view.rows.obstacle(
                f"NumPy would make an array of objects of this {view.rows.cls.__name__}."
            )
        return arrays.to_array(view.rows, if_empty=if_empty)

    given = [
        converted(x, np.intp if n == 1 and original in _INDEXING else np.float64) for n, x in enumerate(args)
    ]
    return again(*given, **{name: converted(x) for name, x in keywords.items()})


def _leaves_it_to_lists(ufunc: np.ufunc, x: Any) -> bool:
    return isinstance(x, PythonScalar) or (isinstance(x, Scalar) and ufunc is np.multiply)


def _joined(function: Function, items: ListView, axis: Any = 0, **keywords: Any) -> Any:
    trace, rows, length = flow_trace(), items.rows, items.traced_length()
    if keywords or axis is None or (type(length) is int and length <= _MOST_JOINED):
        named = {"axis": axis} if function in (np.concatenate, np.stack) else {}
        return resolve(function)(list(items), **named, **keywords)
    if not rows.kinds:
        raise ValueError("need at least one array to concatenate")
    trace.require(rows.length > 0, ValueError, "need at least one array to concatenate")
    ranks = {getattr(x, "ndim", None) for x in rows.kinds[ITEM]}
    is_along_rows = {np.concatenate: axis == 0, np.hstack: ranks == {1}, np.vstack: ranks.isdisjoint((0, 1))}
    if is_along_rows.get(function) and (ragged := arrays.concatenated(rows)) is not None:
        return ragged
    stacked = arrays.to_array(rows.known_to_be_filled())
    return (
        stacked._map(_rearranged, function, axis)
        if type(stacked) is Variant
        else _rearranged(stacked, function, axis)
    )


def _rearranged(stacked: Any, function: Function, axis: Any) -> Any:
    """From the array whose rows are those that `function` is to join."""
    rank = stacked.ndim - 1
    if function is np.stack:
        return resolve(np.moveaxis)(stacked, 0, axis).copy()
    if function is np.concatenate and not rank:
        raise ValueError("zero-dimensional arrays cannot be concatenated")
    added, axis = {
        np.concatenate: ((), axis),
        np.hstack: ((1,) * (not rank), int(rank > 1)),
        np.vstack: ((1,) * max(2 - rank, 0), 0),
        np.column_stack: ((1, 2)[rank:], 1),
        np.dstack: ([(1, 2, 3), (1, 3), (3,), ()][min(rank, 3)], 2),
    }[function]
    for new in added:
        stacked = resolve(np.expand_dims)(stacked, new)
    axis = np.lib.array_utils.normalize_axis_index(concrete(axis), stacked.ndim - 1)
    moved = resolve(np.moveaxis)(stacked, 0, axis).copy()
    shape = moved.shape
    return moved.reshape((*shape[:axis], shape[axis] * shape[axis + 1], *shape[axis + 2 :]))
