"""The stand-in for a `LinearOperator` that is made of the user's functions."""

from collections.abc import Callable
from typing import Any

import numpy as np
import scipy.sparse
import scipy.sparse.linalg

from tenfold.frontend.capture import call
from tenfold.frontend.capture.calls import takes_stand_ins
from tenfold.frontend.flow.retries import OBJECTS_AT_RUN_TIME
from tenfold.frontend.flow.trace import flow_trace
from tenfold.frontend.registry import Function, register, resolve, unsupported
from tenfold.frontend.stand_ins import StandIn
from tenfold.frontend.tracer import Tracer
from tenfold.frontend.wrappers import unwrapped
from tenfold.scipy.sparse import SparseMatrix


class MatrixFree(StandIn):
    def __init__(
        self, shape: Any, matvec: Callable[[Any], Any], rmatvec: Any = None, *, dtype: Any = None
    ) -> None:
        self.shape, self._matvec, self._rmatvec = tuple(shape), matvec, rmatvec
        # SciPy finds the dtype in this way too.
        self.dtype = (
            self.matvec(resolve(np.zeros)(shape[1], np.int8)).dtype
            if dtype is None
            else np.dtype(unwrapped(dtype))
        )

    @property
    def _type(self) -> type:
        return scipy.sparse.linalg.LinearOperator

    @property
    def _members(self) -> tuple[Any, ...]:
        return self._matvec, self._rmatvec

    def _truth(self) -> bool:
        return True

    def decompose(self) -> tuple[Function, tuple[Any, ...]]:
        return scipy.sparse.linalg.LinearOperator, (self.shape, self._matvec, self._rmatvec, None, self.dtype)

    def matvec(self, x: Any) -> Tracer:
        if type(x) is not Tracer or x.ndim != 1:
            raise unsupported("a LinearOperator's product with anything but a vector")
        return resolve(np.asarray)(call(self._matvec, x)).reshape(self.shape[0])

    __matmul__ = __mul__ = __call__ = dot = matvec


@takes_stand_ins
def is_compiled(a: Any) -> bool:
    """Whether `product` takes it."""
    if scipy.sparse.issparse(a) and not flow_trace().flow.retries.is_treated(OBJECTS_AT_RUN_TIME):
        raise flow_trace().flow.made_too_early(a)
    return type(a) in (SparseMatrix, MatrixFree) or (type(a) is Tracer and a.ndim == 2)


@takes_stand_ins
def product(a: Any, x: Tracer) -> Tracer:
    return a @ x


register(
    scipy.sparse.linalg.LinearOperator,
    lambda shape, matvec, rmatvec=None, *, dtype=None: MatrixFree(shape, matvec, rmatvec, dtype=dtype),
)
