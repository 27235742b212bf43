"""Values as stacks of matrices: what the linear algebra functions and their rules share."""

import math

from tenfold.dialects.dtypes import DType
from tenfold.dialects.ten.builder import Builder, Value
from tenfold.dialects.ten.primitive import broadcast_shapes


def conjugate(x: Value) -> Value:
    return x.apply("conjugate") if x.dtype.kind == "c" else x


def real(x: Value) -> Value:
    return x.apply("real") if x.dtype.kind == "c" else x


def transposed(a: Value) -> Value:
    return a.transpose((*range(a.ndim - 2), a.ndim - 1, a.ndim - 2))


def adjoint(a: Value) -> Value:
    return conjugate(transposed(a))


def product(a: Value, *others: Value) -> Value:
    """From left to right. The stacks have the same shape."""
    batch = tuple((axis, axis) for axis in range(a.ndim - 2))
    for b in others:
        a = a.contract(b, ((a.ndim - 1, b.ndim - 2),), batch)
    return a


def as_row(x: Value) -> Value:
    return x.reshape((*x.shape[:-1], 1, x.shape[-1]))


def as_column(x: Value) -> Value:
    return x.reshape((*x.shape, 1))


def block(a: Value, rows: range | None = None, columns: range | None = None) -> Value:
    rows, columns = (range(n) if r is None else r for r, n in zip((rows, columns), a.shape[-2:], strict=True))
    shape = (*a.shape[:-2], len(rows), len(columns))
    return a if shape == a.shape else a.slice((*[0] * (a.ndim - 2), rows.start, columns.start), shape)


def depth(a: Value) -> Value:
    """How far each place of a matrix lies below the diagonal."""
    return as_column(a.builder.iota(a.shape[-2])) - a.builder.iota(a.shape[-1])


def identity(builder: Builder, n: int, dtype: DType) -> Value:
    return as_column(builder.iota(n)).equal(builder.iota(n)).cast(dtype)


def diagonal(a: Value) -> Value:
    *batch, rows, columns = a.shape
    flat, shape = a.reshape((*batch, rows * columns)), (*batch, min(rows, columns))
    return flat.slice([0] * flat.ndim, shape, (*[1] * len(batch), columns + 1))


def hermitian(a: Value) -> Value:
    """The matrix that LAPACK takes a lower triangle to stand for."""
    return depth(a).equal(0).select(real(a).cast(a.dtype), (depth(a) > 0).select(a, adjoint(a)))


def solve(solver: str, a: Value, b: Value) -> tuple[Value, Value]:
    """The solutions, and which of `a` are regular. Stacks broadcast, but each matrix is factorised once."""
    batch = broadcast_shapes(a.shape[:-2], b.shape[:-2])
    sizes = (1,) * (len(batch) + 2 - a.ndim) + a.shape[:-2]
    own = [axis for axis, size in enumerate(batch) if sizes[axis] == size]
    order = [*own, len(batch), *(axis for axis in range(len(batch)) if axis not in own), len(batch) + 1]
    sides = b.broadcast((*batch, *b.shape[-2:])).transpose(order)
    stack, columns = sides.shape[: len(own)], math.prod(sides.shape[len(own) + 1 :])
    x, is_regular = a.builder.library(
        solver, a.reshape((*stack, *a.shape[-2:])), sides.reshape((*stack, b.shape[-2], columns))
    )
    return x.reshape(sides.shape).transpose(map(order.index, range(len(order)))), is_regular.reshape(
        a.shape[:-2]
    )
