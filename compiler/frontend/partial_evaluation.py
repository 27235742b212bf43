"""Partial evaluation: computes, while tracing, values that depend on no array data."""

import math
from collections.abc import Callable, Container, Hashable, Iterator, Mapping
from typing import Any, NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray
from xdsl.ir import SSAValue

from tenfold.dialects.affine.sizes import Symbol, symbols_of
from tenfold.dialects.data_sizes import with_values
from tenfold.dialects.ten import Primitive, RegionOp, ViewOp
from tenfold.dialects.ten.interpreter import evaluate
from tenfold.dialects.ten.primitive import as_tuple
from tenfold.dialects.types import type_of

ScalarSources: TypeAlias = frozenset[Any]
"""Names for run-time scalars, chosen by whoever made them."""

Formula: TypeAlias = Callable[[Mapping[Any, Any]], Any]

_LARGEST_REMEMBERED = 1 << 16
_MOST_WORK = 1 << 23
"""So many elements of larger arrays are computed in one trace. The program computes the rest, much faster."""


class PartialValue(NamedTuple):
    array: NDArray[Any]
    sources: ScalarSources


class PartialEvaluator:
    def __init__(self) -> None:
        self.just_asked: list[SSAValue] = []
        """Each value that turns out to depend on array data is added."""
        self.sizes: Mapping[Symbol, int] = {}
        """The value of each symbolic size. Those are sources too."""
        self.has_data_sizes = False
        self._work = 0
        self._inputs: dict[SSAValue, Hashable] = {}
        self._arrays: dict[SSAValue, NDArray[Any]] = {}
        # None marks a value that depends on array data.
        self._sources: dict[SSAValue, ScalarSources | None] = {}

    def add_input(self, value: SSAValue, example: NDArray[Any], source: Hashable) -> None:
        self._inputs[value] = source
        self._arrays[value] = example
        self._sources[value] = frozenset([source])

    def examples(self) -> dict[Any, Any]:
        """What each source is on the call being traced."""
        return {source: self._arrays[value].item() for value, source in self._inputs.items()}

    def sources(self, value: SSAValue) -> ScalarSources | None:
        for op in cone(value, self._sources):
            found = [self._sources.get(operand) for operand in op.operands]
            # A loop may take long to interpret, and a derivative has no evaluation at all.
            is_data = None in found or isinstance(op, RegionOp) or op.reads_outside
            if not is_data and (work := _work_of(op)):
                self._work += work
                is_data = self._work > _MOST_WORK
            merged = None if is_data else frozenset().union(*filter(None, found))
            if (self.sizes or self.has_data_sizes) and merged is not None:
                symbols = symbols_of(op.parameters.values())
                merged = None if any(x.is_from_data for x in symbols) else merged.union(symbols)
            self._sources.update(dict.fromkeys(op.results, merged))
        if (sources := self._sources.get(value)) is None:
            self.just_asked.append(value)
        return sources

    def evaluate(self, value: SSAValue) -> PartialValue | None:
        if (sources := self.sources(value)) is None:
            return None
        arrays, large = self._arrays, []
        for op in cone(value, arrays):
            arrays.update(
                zip(op.results, evaluate(self._concrete(op), [arrays[x] for x in op.operands]), strict=True)
            )
            self._work += _work_of(op)
            large += [result for result in op.results if arrays[result].size > _LARGEST_REMEMBERED]
        known = PartialValue(arrays[value], sources)
        for result in large:
            del arrays[result]
        return known

    def _concrete(self, op: Primitive) -> Primitive:
        """What to evaluate in its place."""
        if not (self.sizes and symbols_of(op.parameters.values())):
            return op
        return op.make(**{name: with_values(x, self.sizes.__getitem__) for name, x in op.parameters.items()})

    def formula(self, value: SSAValue) -> Formula:
        # The steps are copied out of the IR, which passes may later change.
        steps = [
            (op.evaluate, self._concrete(op).parameters, tuple(op.operands), op.results)
            for op in cone(value, self._inputs)
        ]
        needed = self.sources(value) or ()
        inputs = [(x, source, type_of(x).dtype) for x, source in self._inputs.items() if source in needed]

        def compute(scalars: Mapping[Any, Any]) -> Any:
            arrays = {x: np.asarray(scalars[source], dtype) for x, source, dtype in inputs}
            with np.errstate(all="ignore"):
                for run, parameters, operands, results in steps:
                    found = as_tuple(run(*(arrays[x] for x in operands), **parameters))
                    arrays.update(zip(results, map(np.asarray, found), strict=True))
            return arrays[value].item()

        return compute


def _work_of(op: Primitive) -> int:
    if isinstance(op, ViewOp):
        return 0
    sizes = (
        math.prod(x for x in type_of(y).shape if isinstance(x, int)) for y in (*op.operands, *op.results)
    )
    return size if (size := max(sizes, default=0)) > _LARGEST_REMEMBERED else 0


def cone(value: SSAValue, boundary: Container[SSAValue]) -> Iterator[Primitive]:
    """The ops between `boundary` and `value`, each after those that it uses."""
    seen: set[Primitive] = set()
    pending = [(value, False)]
    while pending:
        current, operands_done = pending.pop()
        op = current.owner
        if not isinstance(op, Primitive):
            continue
        if operands_done:
            yield op
        elif op not in seen and current not in boundary:
            seen.add(op)
            pending += [(current, True), *((operand, False) for operand in op.operands)]
