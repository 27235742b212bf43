"""The cost model of producer fusion: whether to materialize a value, or to recompute it in each consumer."""

import math
from bisect import bisect, bisect_left
from itertools import islice

from xdsl.ir import Block, Operation, SSAValue

from tenfold.dialects import ten
from tenfold.dialects.affine import Index
from tenfold.dialects.affine.sizes import hint
from tenfold.dialects.ten.costs import cost
from tenfold.dialects.types import type_of
from tenfold.passes.contractions import fills_tiles
from tenfold.passes.fusible import INLINABLE
from tenfold.passes.lower.producers.consumers import Element
from tenfold.passes.lower.producers.control import ties
from tenfold.passes.lower.producers.views import viewed_indices

_CHEAP = 3
"""The most operations and loads that are done again rather than stored: `a - b` is three."""
_MOST_REPEATED_WORK = 12
_ALMOST_ONCE = 1.1
"""The borders of a stencil want a few elements again."""
_CHEAPER_THAN_MEMORY, _MOST_DISTANT_USES = 16, 3
"""The work that is done again where a value would have to outlast a matrix product, out of the cache."""
_DEEPEST_EXPRESSION = 120
_MOST_DIVISIONS = 24


class Recomputation:
    def __init__(self, block: Block, times: dict[Operation, int]) -> None:
        self._times = times
        self._work: dict[SSAValue, int] = {}
        self._sources: dict[SSAValue, set[SSAValue]] = {}
        """Up to two of the large arrays that computing a value reads."""
        self._products = [times[op] for op in block.ops if isinstance(op, ten.ContractOp) and fills_tiles(op)]
        # When an array that a value reads is next updated, and that array's size.
        self._expiry: dict[SSAValue, tuple[float, int]] = {}
        for op in reversed(block.ops):
            if isinstance(op, ten.UpdateOp | ten.ScatterOp):
                # A small update is staged through a temporary if need be. A large one must not need to be.
                size = type_of(op.result).size_hint
                self._expiry[op.operands[0]] = (
                    times[op] - 0.5 * (2 * type_of(op.operands[1]).size_hint > size),
                    size,
                )
            elif isinstance(op, ten.WhileOp | ten.CondOp):
                for overwritten in (op.operands[1 + position] for position in ties(op).values()):
                    self._expiry[overwritten] = times[op], type_of(overwritten).size_hint
        for op in block.ops:
            if isinstance(op, INLINABLE):
                own = (
                    cost(op.function, type_of(op.operands[0]).dtype)
                    if isinstance(op, ten.ElementwiseOp)
                    else 0
                )
                self._work[op.result] = own + sum(map(self._work_to_get, set(op.operands)))
                sources = {source for x in op.operands for source in self._sources_to_get(x)}
                self._sources[op.result] = set(islice(sources, 2))
                found = (self._expiry[x] for x in (op.result, *op.operands) if x in self._expiry)
                # A scalar, such as an index that also starts a loop, must not hide the array that matters.
                if expiries := [(time, size) for time, size in found if size > 1 and time > times[op]]:
                    self._expiry[op.result] = min(expiries)

    def _work_to_get(self, value: SSAValue) -> int:
        op = value.owner
        if isinstance(op, ten.ConstantOp) and not type_of(value).ndim:
            return 0
        if (
            isinstance(op, ten.BroadcastOp)
            and type_of(value).size_hint >= 4 * type_of(op.operands[0]).size_hint
        ):
            # Its source is small, and is stored by itself if it is expensive.
            return 0
        if isinstance(op, ten.ContractOp) and fills_tiles(op):
            # What follows a matrix product is best done once, as its epilogue.
            return _CHEAP
        return 1 if self._will_be_read(value) else self._work[value]

    def _sources_to_get(self, value: SSAValue) -> set[SSAValue]:
        if not self._work_to_get(value):
            return set()
        return {value} if self._will_be_read(value) else self._sources[value]

    def _will_be_read(self, value: SSAValue) -> bool:
        if value not in self._work:
            return True
        is_shared = len({use.operation for use in value.uses}) > 1
        return self._work[value] > _CHEAP and is_shared and not self._is_cheap_residual(value)

    def _is_cheap_residual(self, value: SSAValue) -> bool:
        """Whether it is used beyond a product, as in a backward pass, and soon follows from one array."""
        if self._work[value] > _CHEAPER_THAN_MEMORY or len(self._sources[value]) > 1:
            return False
        assert isinstance(value.owner, Operation)
        last = max((self._times.get(use.operation, 0) for use in value.uses), default=0)
        return bisect(self._products, self._times[value.owner]) < bisect_left(self._products, last)

    def lasts_until(self, op: ten.Primitive, time: float) -> bool:
        """Whether computing the op that late would keep no array from being updated in place."""
        return not any(self._expiry.get(x, (math.inf, 0))[0] < time for x in op.operands)

    def should_materialize(self, op: ten.Primitive, wanted: list[Element]) -> bool:
        size, work = type_of(op.result).size_hint, self._work[op.result]
        update_time, updated_size = self._expiry.get(op.result, (math.inf, 0))
        if 2 * size <= updated_size and self._times[op] < update_time < max(e.consumer.time for e in wanted):
            # Reading this small value late would keep the large array from being updated in place.
            return True
        if any(e.consumer.purpose == "pack" and _slides(e) and not _stays_in_place(op, e) for e in wanted):
            # A product reads overlapping windows where they lie, but would have to copy computed ones.
            return True
        if isinstance(op, ten.ReshapeOp):
            return any(sum(1 for i in e.indices for _ in i.divisions()) > _MOST_DIVISIONS for e in wanted)
        if isinstance(op, ten.ViewOp | ten.IotaOp | ten.SizeOp):
            return False
        if any(element.depth >= _DEEPEST_EXPRESSION for element in wanted):
            return True
        if len(wanted) > 1 and any(element.consumer.is_copy and not element.depth for element in wanted):
            return True
        if (
            sum(element.consumer.size for element in wanted) <= size * _ALMOST_ONCE
            and len(wanted) <= _MOST_REPEATED_WORK
        ):
            return False
        if size == 1 and len(wanted) == 1:
            # `convert-to-kernel` hoists it out of the loops.
            return False
        is_seldom = len(wanted) <= _MOST_DISTANT_USES and all(e.consumer.size <= size for e in wanted)
        if is_seldom and self._is_cheap_residual(op.result):
            return False
        return work > _CHEAP or work * (len(wanted) - 1) > _MOST_REPEATED_WORK


def _stays_in_place(op: ten.Primitive, element: Element) -> bool:
    """Whether a product could still find the element in the op's operand."""
    if isinstance(op, ten.ReshapeOp):
        return all(index.is_separable for index in viewed_indices(op, element.indices, lambda *_: Index()))
    return isinstance(op, ten.ViewOp | ten.IotaOp)


def _slides(element: Element) -> bool:
    """Whether several variables move the element along one axis, and over the same places."""
    mixes = any(len(index.variables) > 1 for index in element.indices)
    return mixes and element.consumer.size > math.prod(
        hint(index.high - index.low) + 1 for index in element.indices
    )
