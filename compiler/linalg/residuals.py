"""Restarted GMRES, and the derivatives that it gives to the solution of any equation."""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from numpy.linalg import LinAlgError

from tenfold import numpy as tnp
from tenfold.dialects.ten import matrices
from tenfold.frontend.trace import current_trace
from tenfold.frontend.tracer import Tracer, asarray, finish
from tenfold.linalg.krylov import (
    Operator,
    epsilon,
    flattened,
    length,
    normalised,
    orthogonalised,
    positive,
    promoted,
)
from tenfold.numpy.conventions import require_all
from tenfold.numpy.typing import ArrayLike, Int
from tenfold.transforms import fori_loop, stop_gradient, vjp, while_loop
from tenfold.transforms.custom import linear_call
from tenfold.transforms.standalone import compiling

MOST_RESTARTS = 1000


def _unchanged(vector: Any) -> Any:
    return vector


class System(NamedTuple):
    """A linear system, and the effort to spend on it."""

    apply: Operator
    steps: int
    restarts: Any
    tolerance: Any
    precondition: Operator = _unchanged

    def solve(self, b: Any, x: Any, target: Any) -> tuple[Any, Any, Any]:
        """The solution, the size of its residual, and how many times a basis was built."""

        def goes_on(state: Any) -> Any:
            _, residual, before, count = state
            # A round that gains nothing would only be repeated.
            return (length(residual) > target) & (length(residual) < before) & (count < self.restarts)

        def improve(state: Any) -> Any:
            x, residual, _, count = state
            x = x + self.precondition(self._correction(residual, target)).astype(x.dtype)
            return x, b - self.apply(x), length(residual), count + 1

        start = x, b - self.apply(x), length(b) * 0 + math.inf, 0
        x, residual, _, count = while_loop(goes_on, improve, start)
        return np.where(np.isfinite(length(residual)), x, math.nan), length(residual), count

    def inverse(self, b: Any) -> Any:
        x, residual, _ = self.solve(b, tnp.zeros_like(b), self.tolerance * length(b))
        has_failed = residual > np.maximum(self.tolerance, math.sqrt(epsilon(b))) * length(b)
        require_all(~has_failed, LinAlgError, "The linear system for a derivative did not converge")
        return x

    def _correction(self, residual: Any, target: Any) -> Any:
        """Givens rotations keep the projected operator triangular. They gather in one unitary matrix."""
        steps, dtype, size = min(self.steps, len(residual)), residual.dtype, length(residual)
        basis = tnp.zeros((steps + 1, len(residual)), dtype)
        rotations, triangle = tnp.eye(steps + 1, dtype=dtype), tnp.eye(steps, dtype=dtype)
        basis[0] = normalised(residual)

        def step(j: Any) -> Any:
            rest, coefficients = orthogonalised(self.apply(self.precondition(basis[j])).astype(dtype), basis)
            basis[j + 1], column = normalised(rest), rotations @ coefficients
            radius = np.hypot(abs(column[j]), length(rest))
            cosine, sine = (
                np.where(radius > 0, column[j] / radius, 0),
                np.where(radius > 0, length(rest) / radius, 1),
            )
            upper, lower = rotations[j].copy(), rotations[j + 1].copy()
            rotations[j], rotations[j + 1] = (
                cosine.conj() * upper + sine * lower,
                cosine * lower - sine * upper,
            )
            column[j] = np.where(radius > 0, radius, 1)
            triangle[:, j] = column[:steps]
            return j + 1

        used = while_loop(lambda j: (j < steps) & (abs(rotations[j, 0]) * size > target), step, 0)
        wanted = tnp.where(tnp.arange(steps) < used, rotations[:steps, 0] * size, 0)
        weights, _ = matrices.solve("solve_upper", triangle.read(), wanted[:, None].read())
        return finish(weights)[:, 0] @ basis[:steps]


def differentiable(x: Any, residual: Operator, slope: System) -> Any:
    """`x`, with the derivatives of the root of `residual`, whose derivative by `x` there is `slope`.

    Those of the iteration that found `x` would be wrong if it started close. So `x` becomes a constant, and
    takes steps of Newton's method that have length zero. Each makes one more order of derivative exact.
    """

    def adjoint_of(linear: Operator) -> Operator:
        return lambda g: vjp(lambda v: linear(v).astype(g.dtype), tnp.zeros_like(g))[1](g)[0]

    adjoint = slope._replace(apply=adjoint_of(slope.apply), precondition=adjoint_of(slope.precondition))

    def newton_step(_: Any, x: Any) -> Any:
        error = residual(x)
        return x - linear_call(slope.inverse, adjoint.inverse, error - stop_gradient(error))

    order = current_trace().scope.order
    return fori_loop(0, order, newton_step, stop_gradient(x)) if order else x


@compiling
def gmres(
    A_mv: Callable[..., Any],
    b: ArrayLike,
    A_args: Any = None,
    A_kwargs: Any = None,
    x0: ArrayLike | None = None,
    tol: float = 1e-5,
    atol: float = 0.0,
    num_krylov_vectors: Int = 20,
    maxiter: Int = MOST_RESTARTS,
    M: Callable[..., Any] | None = None,
) -> tuple[Tracer, Any]:
    """`(x, info)`, where `A_mv(x, *A_args, **A_kwargs)` is `b`, an array of any shape.

    It starts at `x0` and builds up to `maxiter` bases of `num_krylov_vectors` vectors. `M(v)` approximates
    the inverse. `info` is 0 if the residual's norm is within `tol * norm(b)` or `atol`. Otherwise it is the
    number of bases that were built before it gave up.
    """
    b = asarray(b)
    apply = flattened(A_mv, b.shape, A_args, A_kwargs)
    guess = None if x0 is None else asarray(x0)
    if guess is not None and guess.shape != b.shape:
        raise ValueError(f"x0 must have the shape of b, {b.shape}, not {guess.shape}")
    require_all((asarray(tol) >= 0) & (atol >= 0), ValueError, "tol and atol must not be negative")
    steps, restarts = positive("num_krylov_vectors", num_krylov_vectors), positive("maxiter", maxiter)
    system = System(apply, steps, restarts, tol, _unchanged if M is None else flattened(M, b.shape))
    side = promoted(apply, b)
    if not side.size:
        return side.reshape(b.shape), 0
    start = tnp.zeros_like(side) if guess is None else guess.flatten().astype(side.dtype, casting="same_kind")
    target = np.maximum(tol * length(side), atol)
    # Nothing but zero comes within a relative distance of zero.
    x, residual, count = system.solve(side, np.where(length(side) > 0, start, 0), target)
    x = differentiable(x, lambda x: apply(x) - side, system._replace(restarts=max(restarts, MOST_RESTARTS)))
    has_converged = (residual <= target) & np.isfinite(residual)
    return x.reshape(b.shape), np.where(has_converged, 0, np.maximum(count, 1))[()]
