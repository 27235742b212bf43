"""The tuples that `itertools` makes of some sequences, as a nest of loops over positions in those."""

from __future__ import annotations

import itertools
import math
import operator
from functools import reduce
from typing import TYPE_CHECKING, Any, NamedTuple

from tenfold.frontend.flow.sequences import TUPLE_MAKERS, DeferredCall, Steps, as_python, steps_of
from tenfold.frontend.tracer import Tracer
from tenfold.frontend.wrappers import unwrapped

if TYPE_CHECKING:
    from tenfold.frontend.flow.trace import FlowTrace

_FEWEST_TUPLES, _DEEPEST = 32, 10


class TupleTree(NamedTuple):
    maker: Any
    pools: list[Steps]
    """For each place in a tuple."""

    def positions(self, chosen: tuple[Any, ...]) -> DeferredCall:
        """For the next place."""
        offset = {itertools.combinations: 1, itertools.combinations_with_replacement: 0}.get(self.maker)
        first = chosen[-1] + offset if chosen and offset is not None else 0
        return DeferredCall(range, (first, as_python(self.pools[len(chosen)].length)), {})

    def is_wanted(self, chosen: tuple[Any, ...]) -> Any:
        pairs = itertools.combinations(chosen, 2) if self.maker is itertools.permutations else ()
        return reduce(operator.and_, (a != b for a, b in pairs), True)

    def item(self, chosen: tuple[Any, ...]) -> tuple[Any, ...]:
        return tuple(
            pool.item(as_python(x.start) + as_python(x.step) * position for x in pool.progressions)
            for pool, position in zip(self.pools, chosen, strict=True)
        )


def nest_for(trace: FlowTrace, call: Any) -> TupleTree | None:
    """None if it is not such a call, or if its tuples are few."""
    if type(call) is not DeferredCall or call.function not in TUPLE_MAKERS or not call.args:
        return None
    if call.function is itertools.product:
        if steps_of(trace, call) is not None:
            return None
        sources, times = call.args, call.keywords.get("repeat", 1)
    else:
        sources, times = call.args[:1], call.args[1] if len(call.args) > 1 else call.keywords.get("r")
    pools = [x for x in (steps_of(trace, _snapshot(trace, x)) for x in sources) if x is not None]
    if len(pools) < len(sources):
        return None
    if times is None and call.function is itertools.permutations and type(pools[0].length) is int:
        times = pools[0].length
    if times is None or not 0 < len(pools := pools * operator.index(times)) <= _DEEPEST:
        return None
    is_few = (
        all(type(x.length) is int for x in pools) and math.prod(x.length for x in pools) <= _FEWEST_TUPLES
    )
    return None if is_few else TupleTree(call.function, pools)


def _snapshot(trace: FlowTrace, source: Any) -> Any:
    """`itertools` takes all the items beforehand."""
    if type(source := unwrapped(source)) is Tracer and source.ndim == 1:
        return source.copy()
    if type(source) in (list, tuple):
        return trace.containers.snapshot(source)
    return source
