"""The stand-in for SciPy's CSR, CSC and COO matrices: the arrays of its format.

Products with dense arrays, and whatever keeps the pattern, are compiled. For the rest, the host puts the
matrix together again. A function that changes a pattern in place is traced again, with all its matrices on
the host.
"""

from __future__ import annotations

import operator
from collections.abc import Hashable
from functools import partial
from typing import Any

import numpy as np
import scipy.sparse

from tenfold.errors import user_line
from tenfold.frontend.capture import CapturingTrace, call
from tenfold.frontend.capture import host_forms as forms
from tenfold.frontend.choices.alternatives import is_number
from tenfold.frontend.flow.retries import COMPOUNDS_ON_THE_HOST, Obstacle
from tenfold.frontend.protocols import ARITHMETIC, COMPARISONS
from tenfold.frontend.registry import Function, register, resolve
from tenfold.frontend.sizes import as_size, shown
from tenfold.frontend.stand_ins import StandIn
from tenfold.frontend.trace import current_trace
from tenfold.frontend.tracer import Tracer
from tenfold.scipy import sparse_products

_INDICES = {"csr": ("indices", "indptr"), "csc": ("indices", "indptr"), "coo": ("row", "col")}
_TRANSPOSED = {"csr": "csc", "csc": "csr", "coo": "coo"}
_CHANGING = frozenset(("eliminate_zeros", "prune", "resize", "setdiag", "sort_indices", "sum_duplicates"))


def _class(format: str, is_matrix: bool) -> Any:
    return getattr(scipy.sparse, f"{format}_{'matrix' if is_matrix else 'array'}")


def _parts_of(matrix: Any) -> tuple[Any, ...]:
    """The shape is that of an array without elements, so that it may be symbolic."""
    first, second = (getattr(matrix, name) for name in _INDICES[matrix.format])
    used = matrix.nnz
    return matrix.data[:used], first[:used], second, np.broadcast_to(False, (*matrix.shape, 1))[..., :0]


def _rebuilt(cls: Any, format: str, data: Any, first: Any, second: Any, *shape: int) -> Any:
    return cls((data, (first, second)) if format == "coo" else (data, first, second), shape=shape)


class SparseMatrix(StandIn):
    __array_ufunc__ = None
    __hash__ = None  # type: ignore[assignment]
    ndim = 2

    def __init__(self, cls: Any, parts: tuple[Any, ...]) -> None:
        format, (data, first, second, *sizes) = cls.__name__[:3], parts
        shape = sizes[0].shape[:-1] if len(sizes) == 1 else tuple(map(as_size, sizes))
        vars(self).update(_cls=cls, format=format, data=data, _first=first, _second=second, _shape=shape)
        self._trace.flow.last_resorts.add(COMPOUNDS_ON_THE_HOST)

    @property
    def _trace(self) -> CapturingTrace:
        trace = current_trace()
        assert isinstance(trace, CapturingTrace)
        return trace

    @property
    def _is_matrix(self) -> bool:
        return issubclass(self._cls, scipy.sparse.spmatrix)

    # As a stand-in

    @property
    def _type(self) -> type:
        return self._cls

    @property
    def _kind(self) -> Hashable:
        return self._cls, self._shape

    @property
    def _parts(self) -> tuple[Any, ...]:
        return self.data, self._first, self._second

    def _with(self, parts: tuple[Any, ...]) -> SparseMatrix:
        return SparseMatrix(self._cls, (*parts, *self._shape))

    def decompose(self) -> tuple[Function, tuple[Any, ...]]:
        return partial(_rebuilt, self._cls, self.format), (*self._parts, *self.shape)

    def _on_host(self, function: Function, *args: Any, label: str, **keywords: Any) -> Any:
        label = f"{self._cls.__name__}.{label}"
        return self._trace.host.call(function, args, keywords, is_pure=True, label=label)

    def _refuse_a_change(self, *args: Any, **keywords: Any) -> None:
        cause = "This changes a sparse matrix in place."
        raise Obstacle(cause, "Make a new one.", user_line(), COMPOUNDS_ON_THE_HOST)

    __setattr__ = __setitem__ = __iadd__ = __isub__ = __imul__ = __itruediv__ = _refuse_a_change

    def _truth(self) -> Any:
        return self._on_host(bool, self, label="__bool__")

    def __getattr__(self, name: str) -> Any:
        if name in (names := _INDICES[self.format]):
            return self._parts[1 + names.index(name)]
        if name.startswith("_") or not hasattr(self._cls, name):
            raise AttributeError(f"{self._cls.__name__!r} object has no attribute {name!r}")
        if name in _CHANGING:
            return self._refuse_a_change
        if callable(method := getattr(self._cls, name)):
            return partial(self._on_host, method, self, label=name)
        return self._on_host(getattr, self, name, label=name)

    def __getitem__(self, key: Any) -> Any:
        return self._on_host(operator.getitem, self, key, label="__getitem__")

    # What is compiled

    @property
    def shape(self) -> tuple[Any, ...]:
        return shown(self._shape)

    @property
    def dtype(self) -> Any:
        return self.data.dtype

    @property
    def nnz(self) -> Any:
        return shown(self.data.shape[0])

    def coordinates(self) -> tuple[Any, Any]:
        """The row and the column of each entry."""
        first = Tracer.fresh(self._fitted(self._first))
        if self.format == "coo":
            return first, Tracer.fresh(self._fitted(self._second))
        major = call(sparse_products.expanded, self._second, self.nnz)
        return (major, first) if self.format == "csr" else (first, major)

    def _fitted(self, x: Tracer) -> Any:
        return x.read().refine(self.data.shape)

    def with_parts(self, *parts: Tracer) -> SparseMatrix:
        return self._with(parts)

    def with_data(self, data: Tracer) -> SparseMatrix:
        return self._with((data, self._first.copy(), self._second.copy()))

    def pattern(self) -> SparseMatrix:
        """It has ones, on which no derivative depends."""
        return self._with((resolve(np.ones)(self.nnz, np.int64), *self._parts[1:]))

    def gathered(self, other: SparseMatrix) -> Tracer:
        """The other's entries at the places of this one, which is sorted and has all of those."""
        keys = [x.coordinates()[:: -1 if self.format == "csc" else 1] for x in (self, other)]
        own, its = (major.astype(np.int64) * call(max, *self.shape) + minor for major, minor in keys)
        found = resolve(np.zeros)(self.nnz, other.dtype)
        np.add.at(found, np.searchsorted(own, its), other.data)
        return found

    def copy(self) -> SparseMatrix:
        return self.with_data(self.data.copy())

    def __copy__(self) -> SparseMatrix:
        return self._with(self._parts)

    def __deepcopy__(self, memo: object) -> SparseMatrix:
        return self.copy()

    def transpose(self) -> SparseMatrix:
        indices = self._parts[:0:-1] if self.format == "coo" else self._parts[1:]
        return SparseMatrix(
            _class(_TRANSPOSED[self.format], self._is_matrix), (self.data, *indices, *self._shape[::-1])
        )

    T = property(transpose)

    def asformat(self, format: str) -> Any:
        if format == self.format:
            return self
        if not self._trace.scope.order or format == "coo":
            return self.__getattr__("asformat")(format)
        places = self._on_host(_sorted_as, self.pattern(), format, label="asformat")
        return places.with_data(places.gathered(self))

    def tocsr(self) -> Any:
        return self.asformat("csr")

    def tocsc(self) -> Any:
        return self.asformat("csc")

    def toarray(self) -> Tracer:
        order = "F" if self.format == "csc" else "C"
        return call(sparse_products.dense, self.data, *self.coordinates(), self.shape, order)

    def diagonal(self, k: int = 0) -> Any:
        if k != 0:
            return self.__getattr__("diagonal")(k)
        rows, columns = self.coordinates()
        length, entries = call(min, *self.shape), resolve(np.where)(rows == columns, self.data, 0)
        return call(
            sparse_products.by_entries,
            entries,
            np.minimum(rows, columns),
            rows * 0,
            resolve(np.ones)(1, self.dtype),
            length,
        )

    def sum(self, axis: Any = None, **keywords: Any) -> Any:
        if keywords or self.dtype.kind not in "fc" or (axis is not None and self._is_matrix):
            return self.__getattr__("sum")(axis, **keywords)
        if axis is None:
            return self.data.sum()
        matrix = self if axis in (1, -1) else self.T
        return matrix @ resolve(np.ones)(matrix.shape[1], self.dtype)

    def _is_dense(self, x: Any) -> bool:
        return type(x) is Tracer and x.ndim in (1, 2) and np.result_type(x.dtype, self.dtype).kind != "b"

    def __matmul__(self, x: Any) -> Any:
        if not self._is_dense(x):
            return self._on_host(operator.matmul, self, x, label="__matmul__")
        is_fitting = resolve(np.asarray)(shown(x.shape[0]) == self.shape[1]).read()
        self._trace.require(is_fitting, ValueError, "matmul: dimension mismatch")
        if self.format == "csr":
            product = call(sparse_products.by_rows, self.data, self._first, self._second, x)
            return Tracer.fresh(product.read().refine((self._shape[0], *product.window.shape[1:])))
        return call(sparse_products.by_entries, self.data, *self.coordinates(), x, self.shape[0])

    def __rmatmul__(self, x: Any) -> Any:
        return (
            (self.T @ x.T).T
            if self._is_dense(x)
            else self._on_host(operator.matmul, x, self, label="__rmatmul__")
        )

    def dot(self, x: Any) -> Any:
        return self * x if is_number(x) else self @ x

    def __mul__(self, x: Any) -> Any:
        if is_number(x):
            return self.with_data(self.data * x)
        return self @ x if self._is_matrix else self._on_host(operator.mul, self, x, label="__mul__")

    def __rmul__(self, x: Any) -> Any:
        if is_number(x):
            return self * x
        return (
            self.__rmatmul__(x) if self._is_matrix else self._on_host(operator.mul, x, self, label="__rmul__")
        )

    def __truediv__(self, x: Any) -> Any:
        is_plain = is_number(x) and self.dtype == np.float64
        return self * (1 / x) if is_plain else self._on_host(operator.truediv, self, x, label="__truediv__")

    def __neg__(self) -> SparseMatrix:
        return self.with_data(-self.data)

    def __abs__(self) -> Any:
        return self._on_host(abs, self, label="__abs__")


def _combined(a: SparseMatrix, b: SparseMatrix, function: Function) -> SparseMatrix:
    """A sum or a difference that has derivatives. Unlike SciPy's, it keeps the entries that cancel."""
    union = a._on_host(_union, a.pattern(), b.pattern(), label="__add__")
    zeros = resolve(np.zeros)(union.nnz, np.result_type(a.dtype, b.dtype))
    return union.with_data(function(*(union.gathered(x) + zeros for x in (a, b))))


def _union(a: Any, b: Any) -> Any:
    return _sorted_as(total := a + b, total.format)


def _sorted_as(matrix: Any, format: str) -> Any:
    (converted := matrix.asformat(format)).sum_duplicates()
    return converted


def _define_operator(name: str) -> None:
    function = getattr(operator, f"__{name}__")

    def operate(self: SparseMatrix, *operands: Any) -> Any:
        if (
            name in ("add", "sub")
            and self._trace.scope.order
            and all(type(x) is SparseMatrix for x in operands)
        ):
            return _combined(operands[0], operands[1], function)
        return self._on_host(function, *operands, label=f"__{name}__")

    setattr(SparseMatrix, f"__{name}__", lambda self, x: operate(self, self, x))
    if name in ARITHMETIC:
        setattr(SparseMatrix, f"__r{name}__", lambda self, x: operate(self, x, self))


for _name in (*COMPARISONS, "add", "sub", "pow"):
    _define_operator(_name)
for _format in _INDICES:
    for _cls in _class(_format, True), _class(_format, False):
        forms.COMPOUNDS[_cls] = forms.Compound(lambda x: x.ndim == 2, _parts_of, partial(SparseMatrix, _cls))


def _is_instance(cls: type, x: Any) -> bool:
    return call(isinstance, x, cls)


register(
    scipy.sparse.issparse,
    lambda x: _is_instance(scipy.sparse.sparray, x) or _is_instance(scipy.sparse.spmatrix, x),
)
