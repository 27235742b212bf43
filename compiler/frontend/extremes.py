"""Python's `min` and `max`, which choose one of their arguments as it is."""

from collections.abc import Callable
from functools import reduce
from typing import Any

import numpy as np

from tenfold.frontend.promotion import convert, is_python_number, python_type_of, result_type
from tenfold.frontend.registry import implements
from tenfold.frontend.trace import current_trace
from tenfold.frontend.tracer import PythonScalar, Scalar, Tracer


def _chosen(wins: Any, other: Any, best: Any) -> Any:
    """`other if wins else best`, without asking for the truth of `wins` if numbers are to be chosen."""
    types = python_type_of(best), python_type_of(other)
    if not isinstance(wins, Scalar) or not all(
        x in (bool, int, float) or issubclass(x, np.generic) for x in types
    ):
        return other if wins else best
    if types[0] is not types[1] and current_trace().sources(wins.read()) is not None:
        return other if wins else best
    dtype = result_type(best, other)
    holder = PythonScalar if is_python_number(best) and is_python_number(other) else Scalar
    return holder.holding(wins.read().select(convert(other, dtype), convert(best, dtype)))


def _extreme(original: Any, beats: Callable[[Any, Any], Any]) -> None:
    def better(best: Any, other: Any) -> Any:
        return _chosen(beats(other, best), other, best)

    def better_by_key(best: tuple[Any, Any], other: tuple[Any, Any]) -> tuple[Any, Any]:
        wins = beats(other[0], best[0])
        if isinstance(wins, Scalar) and current_trace().sources(wins.read()) is not None:
            # The item stays the Python object that it is, and may be a key or a size.
            wins = bool(wins)
        return _chosen(wins, other[0], best[0]), _chosen(wins, other[1], best[1])

    @implements(original)
    def extreme(*args: Any, **keywords: Any) -> Any:
        if not args or (len(args) > 1 and "default" in keywords):
            return original(*args, **keywords)
        items = list(args[0]) if len(args) == 1 else args
        if items and (key := keywords.get("key")) is not None:
            return reduce(better_by_key, ((key(x), x) for x in items))[1]
        if any(isinstance(x, Tracer) for x in items):
            return reduce(better, items)
        return original(items, **keywords)


_extreme(min, lambda other, best: other < best)
_extreme(max, lambda other, best: other > best)
