"""Python's `min` and `max`, which choose one of their arguments as it is."""

import operator
from collections.abc import Callable
from functools import partial, reduce
from typing import Any

from tenfold.frontend.choices.alternatives import is_number
from tenfold.frontend.choices.operands import choices_in
from tenfold.frontend.choices.speculation import choose
from tenfold.frontend.containers.ordering import compare
from tenfold.frontend.promotion import python_type_of
from tenfold.frontend.registry import implements
from tenfold.frontend.scalars import is_known
from tenfold.frontend.trace import current_trace
from tenfold.frontend.tracer import Scalar, Tracer
from tenfold.frontend.trees import leaves


def _chosen(wins: Any, other: Any, best: Any) -> Any:
    """`other if wins else best`, without asking for the truth of `wins` if numbers are to be chosen."""
    if not (isinstance(wins, Scalar) and is_number(best) and is_number(other)):
        is_data = isinstance(wins, Scalar) and not is_known(wins)
        return (
            current_trace().branch(wins, lambda: other, lambda: best) if is_data else other if wins else best
        )
    is_alike = not choices_in((best, other)) and python_type_of(best) is python_type_of(other)
    if not is_alike and current_trace().sources(wins.read()) is not None:
        return other if wins else best
    return choose(wins.read(), other, best)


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
        if any(isinstance(x, Tracer) for x in leaves(tuple(items))):
            return reduce(better, items)
        return original(items, **keywords)


_extreme(min, partial(compare, operator.lt))
_extreme(max, partial(compare, operator.gt))
