"""How each kind of reduction accumulates. Each lane keeps a state of its own, and they merge at the end."""

import numpy as np

from tenfold.codegen.elements import Values
from tenfold.codegen.elements.toolkit import instruction
from tenfold.codegen.triton.elements import TritonBuilder
from tenfold.dialects.dtypes import INDEX, DType, kind
from tenfold.dialects.kernel.loops import ADD_PRODUCTS, ARG_COMBINES
from tenfold.dialects.ten import Value
from tenfold.dialects.ten.reductions import identity

_CHANGED_BY_THEIR_IDENTITY = frozenset({"add", "multiply", "hypot", "gcd"})


class Reducer:
    """Folds terms with an elementwise primitive."""

    def __init__(self, builder: TritonBuilder, combine: str, dtype: DType) -> None:
        self.builder, self.combine, self.dtype = builder, combine, dtype
        self.name = combine

    def start(self) -> Values:
        return (self.builder.constant(identity(self.combine, self.dtype)),)

    def alone(self, term: Value, position: Value) -> Values:
        """The state that stands for one term."""
        return (term,)

    def step(self, state: Values, term: Value, position: Value) -> Values:
        return self.merge(state, self.alone(term, position))

    def settle(self, state: Values) -> Values:
        """The state once no more terms will come. Only settled states merge."""
        return state

    def merge(self, first: Values, second: Values) -> Values:
        if self.combine in ("maximum", "minimum") and self.dtype == np.float32:
            # One instruction. Which of two zeros it prefers is as arbitrary as the order of the terms.
            return (instruction(f"{self.combine}_or_nan", first[0], second[0]),)
        return (first[0].apply(self.combine, second[0]),)

    def result(self, state: Values, has_started: bool) -> Value:
        """Without `has_started`, the identity has yet to turn -0 into 0, or drop a lone term's sign."""
        matters = self.combine in _CHANGED_BY_THEIR_IDENTITY and (
            self.combine == "gcd" or kind(self.dtype) in "fc"
        )
        return self.merge(self.start(), state)[0] if matters and not has_started else state[0]


class CompensatedSum(Reducer):
    """Keeps the rounding errors beside the total."""

    def start(self) -> Values:
        return super().start() * 2

    def step(self, state: Values, term: Value, position: Value) -> Values:
        total, error = state
        rounded = total + term
        absorbed = rounded - total
        return rounded, error + ((total - (rounded - absorbed)) + (term - absorbed))

    def settle(self, state: Values) -> Values:
        total, error = state
        # Once the total overflows, the error is NaN and means nothing.
        return (total + error.apply("isfinite").select(error, 0),)


class Search(Reducer):
    """argmax and argmin: the best value so far, and where it first occurred. NaN beats everything."""

    def __init__(self, builder: TritonBuilder, name: str, dtype: DType, positions: DType) -> None:
        super().__init__(builder, ARG_COMBINES[name], dtype)
        self.name, self.positions = name, positions

    def start(self) -> Values:
        return (*super().start(), self.builder.constant(np.zeros((), self.positions)))

    def _beats(self, a: Value, b: Value) -> Value:
        better = a > b if self.combine == "maximum" else a < b
        return (better | a.apply("isnan")) & ~b.apply("isnan") if kind(self.dtype) in "fc" else better

    def alone(self, term: Value, position: Value) -> Values:
        return term, position

    def step(self, state: Values, term: Value, position: Value) -> Values:
        return tuple(map(self._beats(term, state[0]).select, (term, position), state))

    def merge(self, first: Values, second: Values) -> Values:
        wins = self._beats(second[0], first[0]) | (~self._beats(first[0], second[0]) & (second[1] < first[1]))
        return tuple(map(wins.select, second, first))

    def result(self, state: Values, has_started: bool) -> Value:
        return state[1].cast(INDEX)


def reducer(
    builder: TritonBuilder, how: str, dtype: DType, positions: DType, *, compensated: bool
) -> Reducer:
    if how in ARG_COMBINES:
        return Search(builder, how, dtype, positions)
    combine = "add" if how == ADD_PRODUCTS else how
    compensates = compensated and combine == "add" and kind(dtype) in "fc"
    return (CompensatedSum if compensates else Reducer)(builder, combine, dtype)
