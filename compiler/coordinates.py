"""Arithmetic on the coordinate form of a sparse matrix, for `COO`'s operators and for `tenfold.sparse`."""

from typing import Any, Protocol

from tenfold.dialects.dtypes import INDEX
from tenfold.dialects.ten import Value
from tenfold.dialects.ten.reductions import accumulator_dtype
from tenfold.dialects.types import Shape
from tenfold.frontend.eager import eagerly
from tenfold.frontend.promotion import result_type
from tenfold.frontend.tracer import Tracer, asarray, finish
from tenfold.frontend.views import as_shape
from tenfold.numpy.conventions import builder, require_all


class CoordinateForm(Protocol):
    @property
    def indices(self) -> Any: ...
    @property
    def values(self) -> Any: ...
    @property
    def shape(self) -> tuple[int, int]: ...


@eagerly
def product(matrix: CoordinateForm, dense: Any, is_on_left: bool) -> Tracer:
    """`matrix @ dense if is_on_left else dense @ matrix`."""
    if isinstance(dense, matrix.__class__):
        raise TypeError("matmul takes one COO and one dense array")
    (places, entries, shape), factor = entries_of(matrix), asarray(dense).read()
    kept, summed = (0, 1) if is_on_left else (1, 0)
    axis = max(factor.ndim - 1 - summed, 0)
    if factor.shape[axis : axis + 1] != (shape[summed],):
        first, second = (shape, factor.shape) if is_on_left else (factor.shape, shape)
        raise ValueError(f"matmul cannot multiply the shapes {first} and {second}")
    dtype = result_type(entries, factor)
    factor = factor.move_axis(axis, 0).cast(working := accumulator_dtype(dtype))
    total = builder().full((shape[kept], *factor.shape[1:]), 0, working)
    if total.size and factor.size:
        terms = factor.gather(places[summed])
        terms = terms * entries.cast(working).broadcast(terms.shape, [0])
        total = total.scatter(terms, places[kept], combine="add")
    return finish(total.move_axis(0, axis).cast(dtype))


def entries_of(matrix: CoordinateForm) -> tuple[list[Value], Value, Shape]:
    """The rows and the columns, the values and the shape, once they are known to make a matrix."""
    indices, values, shape = asarray(matrix.indices), asarray(matrix.values), as_shape(matrix.shape)
    if indices.dtype.kind not in "iu":
        raise TypeError(f"the indices of a COO must be integers, not {indices.dtype}")
    if len(shape) != 2 or min(shape) < 0:
        raise ValueError(f"the shape of a COO must be that of a matrix, not {shape}")
    if values.ndim != 1 or indices.shape != (values.size, 2):
        raise ValueError(f"a COO needs n values and (n, 2) indices, not {values.shape} and {indices.shape}")
    rows, columns = (indices[:, axis].read().cast(INDEX) for axis in (0, 1))
    is_inside = (rows >= 0) & (rows < shape[0]) & (columns >= 0) & (columns < shape[1])
    require_all(is_inside, ValueError, f"an index of a COO is outside its shape {shape}")
    return [rows, columns], values.read(), shape
