"""TensorNetwork's Krylov solvers. Within a trace they are Tenfold's, which compile with the operator."""

from typing import Any

from tensorcircuit.backends.numpy_backend import NumpyBackend

from tenfold import linalg
from tenfold.extend import Unguarded, is_tracing
from tenfold_tensorcircuit.sparse import for_scipy
from tenfold_tensorcircuit.staging import Function, staged


class Solvers(NumpyBackend):
    def _gmres(self, A_mv: Function, b: Any, *options: Any, M: Function | None = None) -> Any:
        if not is_tracing():
            return super()._gmres(A_mv, b, *options, M=M)
        args, keywords, x0, tol, atol, steps, restarts = options
        preconditioner = None if M is None else Unguarded(M)
        return linalg.gmres(
            Unguarded(A_mv),
            b,
            args,
            keywords,
            x0.reshape(b.shape),
            tol,
            atol,
            steps,
            restarts,
            preconditioner,
        )

    def eigsh_lanczos(
        self,
        A: Function,
        args: Any = None,
        initial_state: Any = None,
        shape: Any = None,
        dtype: Any = None,
        num_krylov_vecs: int = 20,
        numeig: int = 1,
        tol: float = 1e-8,
        delta: float = 1e-8,
        ndiag: int = 20,
        reorthogonalize: bool = False,
    ) -> Any:
        """Tenfold's always reorthogonalises, and restarts until it converges, so it needs no last three."""
        common = args, initial_state, shape, dtype, num_krylov_vecs, numeig, tol
        if not is_tracing():
            return super().eigsh_lanczos(A, *common, delta, ndiag, reorthogonalize)
        return linalg.eigsh_lanczos(Unguarded(A), *common)

    def eigs(
        self,
        A: Function,
        args: Any = None,
        initial_state: Any = None,
        shape: Any = None,
        dtype: Any = None,
        num_krylov_vecs: int = 50,
        numeig: int = 6,
        tol: float = 1e-8,
        which: str = "LR",
        maxiter: int | None = None,
    ) -> Any:
        common = args, initial_state, shape, dtype, num_krylov_vecs, numeig, tol, which, maxiter
        return linalg.eigs(Unguarded(A), *common) if is_tracing() else super().eigs(A, *common)

    def eigsh(self, A: Function, args: Any = None, initial_state: Any = None, *rest: Any, **kws: Any) -> Any:
        """As `tenfold.linalg.eigsh`. The NumPy back end has none, so it is always compiled."""
        return staged(lambda *given: linalg.eigsh(Unguarded(A), *given, *rest, **kws), args, initial_state)

    def lobpcg_standard(self, a: Any, x0: Any, m: int = 100, tol: Any = None) -> Any:
        if is_tracing():
            raise NotImplementedError("lobpcg does not compile on Tenfold. Use eigsh or eigsh_lanczos.")
        return super().lobpcg_standard(for_scipy(a), x0, m, tol)
