"""`scipy.sparse.linalg`: conjugate gradients as a compiled loop, and derivatives for the direct solvers."""

from typing import Any, cast

import numpy as np
import scipy.sparse
import scipy.sparse.linalg

from tenfold.scipy.lowering import floats, is_differentiated, leave_to_the_host, lowers, without_derivative
from tenfold.scipy.operators import is_compiled, product
from tenfold.transforms import custom_vjp


@lowers(scipy.sparse.linalg.cg)
def cg(
    A: Any,
    b: Any,
    x0: Any = None,
    *,
    rtol: Any = 1e-5,
    atol: Any = 0.0,
    maxiter: Any = None,
    M: Any = None,
    callback: Any = None,
) -> Any:
    leave_to_the_host(unless=is_compiled(A) and (M is None or is_compiled(M)) and np.ndim(b) == 1)
    leave_to_the_host(unless=not isinstance(atol, str | None) and (x0 is None or np.ndim(x0) == 1))
    if A.shape != (len(b), len(b)) or atol < 0:
        raise ValueError("cg takes a square matrix that fits the vector, and an atol that is not negative")
    dtype = np.result_type(A.dtype, floats(b, "fci"))
    b = np.asarray(b).astype(dtype if dtype.kind in "fc" else np.float64)
    x = np.zeros_like(b) if x0 is None else np.array(x0, b.dtype)
    if (size := np.linalg.norm(b)) == 0:
        return b, 0
    tolerance, steps = (
        max(float(atol), float(rtol) * float(size)),
        len(b) * 10 if maxiter is None else maxiter,
    )
    residual = b.copy() if x0 is None else b - product(A, cast(Any, x))
    direction, earlier, unfinished = np.zeros_like(b), b.dtype.type(1), steps
    for _ in range(steps):
        if np.sqrt(squares := np.vdot(residual, residual)).real < tolerance:
            unfinished = 0
            break
        z = residual if M is None else product(M, residual)
        current = squares if M is None else np.vdot(residual, z)
        direction *= current / earlier
        direction += z
        image = product(A, direction)
        length, earlier = current / np.vdot(direction, image), current
        x += length * direction
        residual -= length * image
        if callback:
            callback(x)
    return x, unfinished


def _solved(matrix: Any, b: Any) -> Any:
    """By the implicit function theorem. Each product with the adjoint is another solve."""
    pattern, (rows, columns) = matrix.pattern(), matrix.coordinates()
    parts = pattern.indices, pattern.indptr

    def on_the_host(data: Any, b: Any, parts: Any) -> Any:
        return without_derivative(scipy.sparse.linalg.spsolve, pattern.with_parts(data, *parts), b)

    def forward(data: Any, b: Any, parts: Any, places: Any) -> Any:
        x = solve(data, b, parts, places)
        return x, (data, x, parts, places)

    def backward(saved: Any, g: Any) -> Any:
        data, x, parts, (rows, columns) = saved
        y = without_derivative(scipy.sparse.linalg.spsolve, pattern.with_parts(data, *parts).T, g).reshape(
            g.shape
        )
        return -(y[rows] * x[columns]).reshape(len(data), -1).sum(1), y, None, None

    solve = custom_vjp(lambda data, b, parts, places: on_the_host(data, b, parts).reshape(b.shape))
    solve.defvjp(forward, backward)
    return solve(matrix.data, b, parts, (rows, columns))


def _has_derivative(matrix: Any, b: Any = None) -> bool:
    is_real = is_compiled(matrix) and hasattr(matrix, "format") and matrix.dtype == np.float64
    return (
        is_differentiated()
        and is_real
        and (b is None or (isinstance(b, np.ndarray) and b.dtype == np.float64))
    )


@lowers(scipy.sparse.linalg.spsolve)
def spsolve(A: Any, b: Any) -> Any:
    leave_to_the_host(unless=_has_derivative(A, b))
    x = _solved(A if A.format == "csr" else A.tocsc(), b)
    return x[:, 0] if x.shape[1:] == (1,) else x


class _Factors:
    """Under differentiation, it factorises anew for each solve."""

    def __init__(self, matrix: Any) -> None:
        self._matrix, self.shape = matrix.tocsc(), matrix.shape

    def solve(self, rhs: Any, trans: str = "N") -> Any:
        return _solved(self._matrix if trans == "N" else self._matrix.T, np.asarray(rhs, np.float64))


@lowers(scipy.sparse.linalg.splu)
def splu(A: Any) -> Any:
    leave_to_the_host(unless=_has_derivative(A))
    return _Factors(A)


@lowers(scipy.sparse.linalg.factorized)
def factorized(A: Any) -> Any:
    leave_to_the_host(unless=_has_derivative(A))
    return _Factors(A).solve
