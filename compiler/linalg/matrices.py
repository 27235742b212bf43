"""Functions of matrices, and systems with structure. Leading axes are a batch."""

import math
from typing import Any

import numpy as np

from tenfold.dialects.dtypes import real_dtype
from tenfold.dialects.ten import Value
from tenfold.dialects.ten.matrices import as_column, as_row, conjugate, depth
from tenfold.dialects.ten.primitive import broadcast_shapes
from tenfold.dialects.ten.routines.solvers import twin
from tenfold.frontend.scalars import concrete
from tenfold.frontend.tracer import Tracer, asarray, finish
from tenfold.numpy.conventions import join, provides, require_choice
from tenfold.numpy.linalg.decompositions import NO_EIGENVALUES
from tenfold.numpy.linalg.solving import solution
from tenfold.numpy.linalg.stacks import arrays, attempt, common_dtype, square
from tenfold.numpy.typing import ArrayLike


@provides()
def expm(a: ArrayLike) -> Tracer:
    """The matrix exponential."""
    return finish(attempt("expm", square(a), failure="The matrix exponential failed")[0])


@provides()
def sqrtmh(a: ArrayLike, psd: bool = False) -> Tracer:
    """The Hermitian square root of a Hermitian matrix, of which only the lower triangle is read.

    A negative eigenvalue gives NaN. With `psd` it is taken for a rounding error, and counts as zero.
    """
    matrix = square(a)
    floor = matrix.builder.full(matrix.shape[:-2], 0 if psd else -math.inf, real_dtype(matrix.dtype))
    return finish(attempt("sqrtmh", matrix, floor, failure=NO_EIGENVALUES)[0])


@provides()
def schur(a: ArrayLike, output: str = "real") -> tuple[Tracer, Tracer]:
    """`(t, z)`, where `z` is unitary and `a == z @ t @ z.conj().T`. It has no derivative.

    `t` is upper triangular. For a real `a`, unless `output` is "complex", it is real and may have blocks of
    size 2 on its diagonal.
    """
    require_choice("output", output, ("real", "complex"))
    matrix = square(a)
    matrix = matrix.cast(np.promote_types(matrix.dtype, np.complex64)) if output == "complex" else matrix
    t, z = arrays(attempt("schur", matrix, failure="Schur form not found"))
    return t, z


@provides()
def solve_triangular(
    a: ArrayLike, b: ArrayLike, lower: bool = False, *, trans: Any = "N", unit_diagonal: bool = False
) -> Tracer:
    """As `np.linalg.solve`, with the upper or the `lower` triangle of `a`.

    `trans` is "T" for its transpose and "C" for its conjugate transpose. With `unit_diagonal`, ones take the
    place of its diagonal.
    """
    require_choice("trans", trans := concrete(trans), ("N", "T", "C", 0, 1, 2))
    b, solver = asarray(b), "solve_lower" if lower else "solve_upper"
    matrix = square(a, b)
    matrix = depth(matrix).equal(0).select(1, matrix) if unit_diagonal else matrix
    matrix = conjugate(matrix) if trans in ("C", 2) else matrix
    return solution(solver if trans in ("N", 0) else twin(solver), matrix, b.read())


@provides()
def solve_tridiagonal(dl: ArrayLike, d: ArrayLike, du: ArrayLike, b: ArrayLike) -> Tracer:
    """Solves `dl[i] * x[i - 1] + d[i] * x[i] + du[i] * x[i + 1] == b[i]`, with pivoting.

    `dl` and `du` may leave out their unused first and last elements. If `b` has more axes than `d`, its
    last one counts right-hand sides.
    """
    given = [asarray(x) for x in (dl, d, du, b)]
    if not all(x.ndim for x in given):
        raise ValueError("The diagonals and the right-hand side must have an axis each")
    below, middle, above, sides = (x.read().cast(common_dtype(*given)) for x in given)
    n, is_vector = middle.shape[-1], sides.ndim <= middle.ndim
    bands = [_padded(below, n, 1), middle, _padded(above, n, -1)]
    shape = broadcast_shapes(*(band.shape for band in bands))
    matrix = join([as_row(band.broadcast(shape)) for band in bands], len(shape) - 1)
    x = solution("solve_tridiagonal", matrix, as_column(sides) if is_vector else sides)
    return x[..., 0] if is_vector else x


def _padded(band: Value, n: int, side: int) -> Value:
    if band.shape[-1] not in (n, n - 1):
        raise ValueError(f"Beside a diagonal of {n} elements lie {n} or {n - 1}, not {band.shape[-1]}")
    filler = band.like(0).broadcast((*band.shape[:-1], n - band.shape[-1]))
    return join([filler, band][::side], band.ndim - 1)
