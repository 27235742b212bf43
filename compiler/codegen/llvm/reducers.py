"""How each kind of reduction accumulates. A state is a tuple of values, of any number of lanes."""

from collections.abc import Callable
from typing import TypeAlias

import numpy as np

from tenfold.codegen.llvm.lanes import LaneBuilder
from tenfold.codegen.llvm.lanes.vectors import shuffle
from tenfold.dialects.affine.sizes import highest, pieces
from tenfold.dialects.dtypes import INDEX, DType, kind
from tenfold.dialects.kernel import LoopOp
from tenfold.dialects.kernel.loops import ADD_PRODUCTS, ARG_COMBINES
from tenfold.dialects.ten import Value
from tenfold.dialects.ten.reductions import identity
from tenfold.dialects.types import type_of

State: TypeAlias = tuple[Value, ...]


class Reducer:
    """Folds terms with an elementwise primitive."""

    block_steps = 0
    """After how many steps it wants `end_block`, if ever."""

    def __init__(self, combine: str, dtype: DType) -> None:
        self.combine, self.dtype = combine, dtype

    def start(self, builder: LaneBuilder) -> State:
        return (builder.constant(identity(self.combine, self.dtype)),)

    def step(self, state: State, terms: list[Value], position: Callable[[], Value]) -> State:
        """Take in one term, or the two factors of one."""
        if len(terms) == 1:
            return (state[0].apply(self.combine, terms[0]), *state[1:])
        builder = state[0].builder
        assert isinstance(builder, LaneBuilder)
        return (builder.multiply_add(terms[0], terms[1], state[0]), *state[1:])

    def end_block(self, state: State) -> State:
        return state

    def settle(self, state: State) -> State:
        """The state once no more terms will come. Only settled states merge."""
        return state

    def merge(self, first: State, second: State) -> State:
        return (first[0].apply(self.combine, second[0]),)

    def result(self, state: State) -> Value:
        return state[0]

    def across_lanes(self, state: State) -> State:
        """Merge the lanes of a settled state pairwise, down to one."""
        wide = state[0].builder
        assert isinstance(wide, LaneBuilder)
        lanes = wide.lanes
        while lanes := lanes // 2:
            narrow = LaneBuilder(wide.code, wide.target, lanes)
            halves = (
                tuple(
                    narrow.wrap([shuffle(wide.code, part, half) for part in x.handle], x.dtype) for x in state
                )
                for half in (range(lanes), range(lanes, 2 * lanes))
            )
            state = self.merge(*halves)
        return state


class CompensatedSum(Reducer):
    """Sums short blocks plainly, and keeps the rounding error of adding up the blocks."""

    def __init__(self, dtype: DType, block_steps: int) -> None:
        super().__init__("add", dtype)
        self.block_steps = block_steps

    def start(self, builder: LaneBuilder) -> State:
        return super().start(builder) * 3

    def end_block(self, state: State) -> State:
        block, total, error = state
        rounded = total + block
        absorbed = rounded - total
        lost = (total - (rounded - absorbed)) + (block - absorbed)
        return block.like(0), rounded, error + lost

    def settle(self, state: State) -> State:
        block, total, error = state
        # Once the total overflows, the error is NaN and means nothing.
        return (total + (block + error.apply("isfinite").select(error, 0)),)


class Extremum(Reducer):
    """A float maximum or minimum that keeps any NaN apart, so that a step waits for one instruction only."""

    def start(self, builder: LaneBuilder) -> State:
        return super().start(builder) * 2

    def step(self, state: State, terms: list[Value], position: Callable[[], Value]) -> State:
        (best, nan), (term,) = state, terms
        keeps = best > term if self.combine == "maximum" else best < term
        return keeps.select(best, term), term.apply("isnan").select(term, nan)

    def settle(self, state: State) -> State:
        best, nan = state
        return (nan.apply("isnan").select(nan, best),)


class Search(Reducer):
    """argmax and argmin: the best value so far, and where it first occurred. NaN beats everything."""

    def __init__(self, combine: str, dtype: DType, steps: int) -> None:
        super().__init__(combine, dtype)
        # Beside narrow values, narrow positions need half the registers. A step has far fewer than 512 lanes.
        self._positions = np.dtype(np.int32) if dtype.itemsize <= 4 and steps < 1 << 22 else INDEX

    def start(self, builder: LaneBuilder) -> State:
        return (*super().start(builder), builder.constant(np.zeros((), self._positions)))

    def _beats(self, a: Value, b: Value) -> Value:
        if kind(self.dtype) == "f":
            return ~(a <= b if self.combine == "maximum" else a >= b) & ~b.apply("isnan")
        better = a > b if self.combine == "maximum" else a < b
        return (better | a.apply("isnan")) & ~b.apply("isnan") if kind(self.dtype) == "c" else better

    def step(self, state: State, terms: list[Value], position: Callable[[], Value]) -> State:
        found = terms[0], position().cast(self._positions)
        return tuple(map(self._beats(terms[0], state[0]).select, found, state))

    def merge(self, first: State, second: State) -> State:
        wins = self._beats(second[0], first[0]) | (~self._beats(first[0], second[0]) & (second[1] < first[1]))
        return tuple(map(wins.select, second, first))

    def result(self, state: State) -> Value:
        return state[1].cast(INDEX)


def reducers_of(loop: LoopOp, lanes: int) -> dict[int, Reducer]:
    """By the number of the result. An extremum needs none if a search over the same terms finds it."""
    return {n: _reducer(loop, n, lanes) for n in range(len(loop.reduce)) if _search_for(loop, n) is None}


def results_of(loop: LoopOp, reducers: dict[int, Reducer], states: dict[int, State]) -> list[Value]:
    searches = (_search_for(loop, n) for n in range(len(loop.reduce)))
    return [reducers[n].result(states[n]) if x is None else states[x][0] for n, x in enumerate(searches)]


def _search_for(loop: LoopOp, number: int) -> int | None:
    wanted = loop.reduce[number], loop.terms[number]
    pairs = enumerate(zip(loop.reduce, loop.terms, strict=True))
    return next((n for n, (how, term) in pairs if (ARG_COMBINES.get(how), term) == wanted), None)


def _reducer(loop: LoopOp, number: int, lanes: int) -> Reducer:
    combine, dtype = loop.reduce[number], type_of(loop.terms[number]).dtype
    if combine in ARG_COMBINES:
        return Search(ARG_COMBINES[combine], dtype, pieces(highest(loop.extent), lanes))
    combine = "add" if combine == ADD_PRODUCTS else combine
    if loop.plain_steps is not None:
        if combine in ("maximum", "minimum") and kind(dtype) == "f":
            return Extremum(combine, dtype)
        if combine == "add" and kind(dtype) in "fc" and highest(loop.length) > loop.plain_steps * lanes:
            return CompensatedSum(dtype, loop.plain_steps)
    return Reducer(combine, dtype)
