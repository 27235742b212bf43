"""Examples of traced values, on which a pure function shows what it gives.

They are the real values where straight-line code leads to those from the call's arguments. What a loop, a
branch or a draw gives is made up, so as to suit as many functions as can be.
"""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray
from xdsl.ir import SSAValue

from tenfold.dialects.affine.sizes import ENDLESS_SYMBOL, Symbol, answered_by, symbols_of
from tenfold.dialects.data_sizes import with_values
from tenfold.dialects.dtypes import DType, kind
from tenfold.dialects.ten import Primitive, RegionOp
from tenfold.dialects.ten.interpreter import evaluate
from tenfold.dialects.types import Shape, type_of
from tenfold.frontend.partial_evaluation import cone

if TYPE_CHECKING:
    from tenfold.frontend.capture.tracing import CapturingTrace

_USUAL_LENGTH = 24


class Examples:
    def __init__(self, trace: CapturingTrace) -> None:
        self._trace = trace
        self.known: dict[SSAValue, NDArray[Any]] = {}
        self._made_up: set[SSAValue] = set()
        self._sizes: dict[Symbol, int] = {}

    def __contains__(self, value: object) -> bool:
        """Whether it needs nothing else to be evaluated first."""
        op = getattr(value, "owner", None)
        return (
            value in self.known
            or not isinstance(op, Primitive)
            or isinstance(op, RegionOp)
            or op.reads_outside
        )

    def of(self, value: SSAValue) -> NDArray[Any]:
        with answered_by(None):
            for op in cone(value, self):
                self._evaluate(op)
            return self._leaf(value)

    def shape_of(self, value: SSAValue) -> Shape:
        with answered_by(None):
            return with_values(type_of(value).shape, self._size)

    def _evaluate(self, op: Primitive) -> None:
        operands = list(map(self._leaf, op.operands))
        if not self._made_up.isdisjoint(op.operands):
            self._made_up.update(op.results)
        if ENDLESS_SYMBOL in symbols_of(type_of(x).shape for x in (*op.operands, *op.results)):
            return
        try:
            parameters = {name: with_values(x, self._size) for name, x in op.parameters.items()}
            results = evaluate(op.make(**parameters), operands)
        except Exception:
            return  # Made-up operands need not keep the promises of the real ones.
        self.known |= {x: y for x, y in zip(op.results, results, strict=True) if y.shape == self.shape_of(x)}

    def _leaf(self, value: SSAValue) -> NDArray[Any]:
        if value not in self.known:
            shape, dtype = self.shape_of(value), type_of(value).dtype
            if value in self._trace.scope.equals:
                self.known[value] = self.of(self._trace.scope.equals[value])
            elif (given := self._argument(value)) is not None and np.shape(given) == shape:
                self.known[value] = np.asarray(given, dtype)
            else:
                self.known[value] = _made_up(shape, dtype)
                self._made_up.add(value)
        return self.known[value]

    def _argument(self, value: SSAValue) -> Any:
        inputs = self._trace.inputs
        origins = (
            *(x.origin for x in inputs.buffers.values() if x.parameter is value),
            *(origin for origin, parameter in inputs.scalars.items() if parameter is value),
        )
        return next(
            (x.value for x in origins if isinstance(x.value, np.ndarray | np.generic | int | float)), None
        )

    def _size(self, symbol: Symbol) -> int:
        if not symbol.is_from_data:
            return self._trace.sizes.examples[symbol]
        if symbol not in self._sizes:
            size, origin = _USUAL_LENGTH, self._trace.data_sizes.origins.get(symbol)
            if (
                origin is not None
                and (found := self.of(origin.handle))
                and origin.handle not in self._made_up
            ):
                size = int(found)
            self._sizes[symbol] = min(max(size, symbol.low), symbol.high)
        return self._sizes[symbol]


def _made_up(shape: Shape, dtype: DType) -> NDArray[Any]:
    """A vector rises from 0 to 1, a square matrix is positive definite, and an int is a valid index."""
    if kind(dtype) not in "fc":
        return (np.indices(shape, sparse=True)[-1] % 2 + np.zeros(shape) if shape else np.ones(())).astype(
            dtype
        )
    x = np.random.default_rng(0).uniform(0.1, 0.9, shape)
    if len(shape) == 1:
        x.sort()
    elif len(shape) > 1 and shape[-1] == shape[-2]:
        x = x + x.mT + 2 * shape[-1] * np.eye(shape[-1])
    return x.astype(dtype)
