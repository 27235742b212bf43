"""A few eigenpairs of an operator, by the method of Lanczos or Arnoldi with thick restarts."""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from numpy.linalg import LinAlgError

from tenfold import numpy as tnp
from tenfold import random
from tenfold.frontend.scalars import concrete
from tenfold.frontend.trace import current_trace
from tenfold.frontend.tracer import Tracer, asarray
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
from tenfold.linalg.residuals import MOST_RESTARTS, System, differentiable
from tenfold.numpy.conventions import require_all, require_choice
from tenfold.numpy.typing import ArrayLike, DTypeLike, Int, ShapeLike
from tenfold.transforms import cond, fori_loop, scan, stop_gradient, while_loop
from tenfold.transforms.standalone import compiling

_KEYS: dict[str, Callable[[Any], Any]] = {
    "SR": lambda values: values.real,
    "LR": lambda values: -values.real,
    "SI": lambda values: values.imag,
    "LI": lambda values: -values.imag,
    "SM": abs,
    "LM": lambda values: -abs(values),
}
"""By `which`: the wanted eigenvalues have the smallest keys."""
_HERMITIAN_KEYS = {"SA": _KEYS["SR"], "LA": _KEYS["LR"]} | {
    x: key for x, key in _KEYS.items() if "I" not in x
}
_LEAST_STEPS_FOR_DERIVATIVES = 50


class _Search(NamedTuple):
    apply: Operator
    is_hermitian: bool
    key: Callable[[Any], Any]
    wanted: int
    steps: int
    tolerance: Any

    def run(self, start: Any, restarts: int) -> tuple[Any, Any]:
        """The eigenvalues, and the eigenvectors as rows."""
        steps, wanted, kept = self.steps, self.wanted, min((self.steps + self.wanted) // 2, self.steps - 1)
        # The image of basis[j] is projected[:, j] @ basis.
        basis, projected = (
            tnp.zeros((steps + 1, len(start)), start.dtype),
            tnp.zeros((steps + 1, steps), start.dtype),
        )
        basis[0] = normalised(start)

        def cycle(state: Any) -> Any:
            fori_loop(
                np.where(state[0] > 0, kept, 0), steps, lambda j, _: self._extend(basis, projected, j), None
            )
            values, weights = self._ritz_pairs(projected[:steps])
            errors = abs(projected[steps] @ weights[:, :wanted])
            allowed = np.maximum(self.tolerance * abs(values[:wanted]), epsilon(start) * abs(values).max())
            vectors = weights[:, :wanted].T @ basis[:steps]
            self._restart(basis, projected, weights[:, :kept])
            return state[0] + 1, (errors <= allowed).all(), values[:wanted], vectors

        blank = projected[0, :wanted].real if self.is_hermitian else projected[0, :wanted]
        state = 0, np.False_, blank.copy(), basis[:wanted].copy()
        _, has_converged, values, vectors = while_loop(lambda x: ~x[1] & (x[0] < restarts), cycle, state)
        if not self.is_hermitian:
            # Nearly parallel eigenvectors spoil a restart, and with it the estimates of the errors.
            errors = scan(
                lambda _, x: (None, length(self.apply(x[1]) - x[0] * x[1])), None, (values, vectors)
            )[1]
            allowed = (self.tolerance + math.sqrt(epsilon(start))) * np.linalg.norm(projected)
            has_converged = has_converged & (errors <= allowed).all()
        message = "The eigenvalues did not converge. Raise num_krylov_vecs, maxiter or tol."
        require_all(has_converged, LinAlgError, message)
        return values, vectors

    def with_copies(self, values: Any, vectors: Any, restarts: int) -> tuple[Any, Any]:
        """Bring in the copies of repeated eigenvalues, of which a basis grown from one vector holds one each.

        The pairs found so far are deflated: their span gets the worst of their values. If a search from a new
        vector then finds a better one, that takes the worst one's place.
        """

        def improve(state: Any) -> Any:
            count, _, values, vectors = state
            span, worst = tnp.linalg.qr(vectors.T).Q.T, values[-1]

            def deflated(v: Any) -> Any:
                rest = orthogonalised(v, span)[0]
                return orthogonalised(self.apply(rest), span)[0] + worst * (v - rest)

            start = normalised(_noise(-1 - count, vectors[0]))
            (value,), (found,) = self._replace(apply=deflated, wanted=1).run(start, restarts)
            rest = orthogonalised(found, span)[0]
            scale = length(self.apply(start)) + abs(values).max()
            slack = self.tolerance * abs(worst) + 16 * epsilon(start) * scale
            is_better = (self.key(value) < self.key(worst) - slack) & (length(rest) > 0.5)
            vector = normalised(rest)
            if not self.is_hermitian:
                vector = self._completed(value, vector, span, scale)
            values, vectors = values.copy(), vectors.copy()
            values[-1], vectors[-1] = (
                np.where(is_better, value, worst),
                np.where(is_better, vector, vectors[-1]),
            )
            order = np.argsort(self.key(values))
            return count + 1, is_better, values[order], vectors[order]

        state = 0, np.True_, values, vectors
        return while_loop(lambda x: x[1] & (x[0] < self.wanted), improve, state)[2:]

    def _completed(self, value: Any, outside: Any, span: Any, scale: Any) -> Any:
        """The eigenvector of which this part lies outside an invariant span, with the least part inside."""
        images = scan(lambda _, row: (None, self.apply(row)), None, span)[1]
        u, s, vh = tnp.linalg.svd(value * np.eye(len(span), dtype=span.dtype) - span.conj() @ images.T)
        # The directions that belong to other copies of `value` are free, and get nothing.
        inverse = np.where(s > 16 * (self.tolerance + epsilon(span)) * scale, 1 / s, 0)
        inside = vh.T.conj() @ (inverse * (u.T.conj() @ (span.conj() @ self.apply(outside))))
        return normalised(outside + inside.astype(span.dtype) @ span)

    def _extend(self, basis: Any, projected: Any, j: Any) -> None:
        image = self.apply(basis[j])
        rest, coefficients = orthogonalised(image, basis)

        def elsewhere() -> Any:
            return orthogonalised(_noise(j + 1, rest), basis)[0]

        # If the operator keeps the basis's span, the wanted vectors may still lie outside it.
        is_closed = length(rest) <= 4 * epsilon(rest) * length(image)
        basis[j + 1] = normalised(cond(is_closed, elsewhere, lambda: rest))
        projected[:, j] = coefficients
        projected[j + 1, j] = np.where(is_closed | (j + 1 == len(rest)), 0, length(rest))

    def _ritz_pairs(self, projected: Any) -> tuple[Any, Any]:
        values, weights = tnp.linalg.eigh(projected) if self.is_hermitian else tnp.linalg.eig(projected)
        order = np.argsort(self.key(values))
        return values[order], weights[:, order]

    def _restart(self, basis: Any, projected: Any, weights: Any) -> None:
        """Keep the span of the best vectors, and go on from the last one."""
        steps, kept = weights.shape
        span = weights if self.is_hermitian else tnp.linalg.qr(weights).Q
        vectors, images = span.T @ basis[:steps], projected @ span
        basis[kept] = basis[steps]
        basis[:kept], basis[kept + 1 :] = vectors, 0
        projected[...] = 0
        projected[:kept, :kept], projected[kept, :kept] = span.T.conj() @ images[:steps], images[steps]

    def with_derivatives(self, pair: Any) -> tuple[Any, Any]:
        """The unknowns are the vector and, after it, the value. The vector's change is orthogonal to it."""
        value, vector = stop_gradient(pair)
        # This keeps the equations of one size, whatever the operator's.
        scale = stop_gradient(length(self.apply(normalised(tnp.ones_like(vector)))) + abs(value))
        scale = np.where(scale > 0, scale, 1)

        def residual(x: Any) -> Any:
            return np.append(self.apply(x[:-1]) / scale - x[-1] * x[:-1], np.vdot(vector, x[:-1]))

        def slope(x: Any) -> Any:
            return np.append(
                (self.apply(x[:-1]) - value * x[:-1]) / scale - x[-1] * vector, np.vdot(vector, x[:-1])
            )

        steps = max(self.steps, _LEAST_STEPS_FOR_DERIVATIVES)
        system = System(slope, steps, MOST_RESTARTS, np.maximum(asarray(self.tolerance), epsilon(vector))[()])
        x = differentiable(np.append(vector, value / scale), residual, system)
        change = (x[-1] - stop_gradient(x[-1])) * scale
        return value + (change.real if self.is_hermitian else change), x[:-1] / length(x[:-1])


def _noise(seed: Any, like: Tracer) -> Any:
    return random.normal(random.key(seed), like.shape, like.real.dtype).astype(like.dtype)


def _start(initial_state: Any, shape: ShapeLike | None, dtype: DTypeLike | None) -> Tracer:
    if initial_state is not None:
        start = asarray(initial_state, dtype)
        if shape is not None and tuple(np.atleast_1d(concrete(shape))) != start.shape:
            raise ValueError(f"shape is {concrete(shape)}, but initial_state has the shape {start.shape}")
        return start
    if shape is None:
        raise ValueError("Give initial_state, or the shape of a random one")
    return random.normal(random.key(0), shape).astype(dtype or float)


def _eigenpairs(
    A: Any,
    args: Any,
    start: Tracer,
    steps: Any,
    wanted: Any,
    tol: float,
    which: str,
    maxiter: Int | None,
    is_hermitian: bool,
) -> tuple[Tracer, list[Tracer]]:
    keys = _HERMITIAN_KEYS if is_hermitian else _KEYS
    require_choice("which", which, keys)
    steps, wanted = min(positive("num_krylov_vecs", steps), start.size), positive("numeig", wanted)
    if wanted > steps or wanted == steps < start.size:
        raise ValueError(f"numeig is {wanted}, but must be below num_krylov_vecs and at most {start.size}")
    require_all(asarray(tol) >= 0, ValueError, "tol must not be negative")
    require_all((start != 0).any(), ValueError, "initial_state must not be zero")
    apply = given = flattened(A, start.shape, args)
    vector = promoted(given, start)
    if not is_hermitian and vector.dtype.kind != "c":
        vector, apply = vector + 0j, lambda v: given(v.real) + 1j * given(v.imag)
    search = _Search(lambda v: apply(v).astype(vector.dtype), is_hermitian, keys[which], wanted, steps, tol)
    restarts = MOST_RESTARTS if maxiter is None else positive("maxiter", maxiter)
    values, vectors = search.run(vector, restarts)
    if wanted > 1 and steps < start.size:
        values, vectors = search.with_copies(values, vectors, restarts)
    if current_trace().scope.order:
        values, vectors = scan(
            lambda _, pair: (None, search.with_derivatives(pair)), None, (values, vectors)
        )[1]
    return values, [row.reshape(start.shape).copy() for row in vectors]


@compiling
def eigsh(
    A: Callable[..., Any],
    args: Any = None,
    initial_state: ArrayLike | None = None,
    shape: ShapeLike | None = None,
    dtype: DTypeLike | None = None,
    num_krylov_vecs: Int = 50,
    numeig: Int = 1,
    tol: float = 1e-8,
    which: str = "SA",
    maxiter: Int | None = None,
) -> tuple[Tracer, list[Tracer]]:
    """`numeig` eigenvalues of the Hermitian operator `A(v, *args)`, and a list of their unit vectors.

    `which` picks the smallest or largest by value ("SA", "LA") or by magnitude ("SM", "LM"). The search
    starts at `initial_state`, or at a fixed random array of `shape` and `dtype`. It ends when each residual
    is within `tol` times its eigenvalue, and raises `LinAlgError` after `maxiter` bases, by default 1000.
    """
    start = _start(initial_state, shape, dtype)
    return _eigenpairs(A, args, start, num_krylov_vecs, numeig, tol, which, maxiter, True)


@compiling
def eigsh_lanczos(
    A: Callable[..., Any],
    args: Any = None,
    initial_state: ArrayLike | None = None,
    shape: ShapeLike | None = None,
    dtype: DTypeLike | None = None,
    num_krylov_vecs: Int = 20,
    numeig: Int = 1,
    tol: float = 1e-8,
    *,
    maxiter: Int | None = None,
) -> tuple[Tracer, list[Tracer]]:
    """The lowest eigenpairs of a Hermitian operator: `eigsh`, with a smaller basis by default."""
    return eigsh(A, args, initial_state, shape, dtype, num_krylov_vecs, numeig, tol, "SA", maxiter)


@compiling
def eigs(
    A: Callable[..., Any],
    args: Any = None,
    initial_state: ArrayLike | None = None,
    shape: ShapeLike | None = None,
    dtype: DTypeLike | None = None,
    num_krylov_vecs: Int = 50,
    numeig: Int = 1,
    tol: float = 1e-8,
    which: str = "LR",
    maxiter: Int | None = None,
) -> tuple[Tracer, list[Tracer]]:
    """As `eigsh`, for any operator. The results are complex.

    `which` is "L" or "S", for largest or smallest, and then "M", "R" or "I", for the magnitude, the real
    part or the imaginary part.
    """
    start = _start(initial_state, shape, dtype)
    return _eigenpairs(A, args, start, num_krylov_vecs, numeig, tol, which, maxiter, False)
