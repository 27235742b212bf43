"""Linear algebra beyond NumPy's: functions of matrices, factorisations of tensors and Krylov solvers."""

from tenfold.linalg.eigenpairs import eigs, eigsh, eigsh_lanczos
from tenfold.linalg.matrices import expm, schur, solve_triangular, solve_tridiagonal, sqrtmh
from tenfold.linalg.residuals import gmres
from tenfold.linalg.tensors import qr, rq, truncated_svd

__all__ = [
    "eigs", "eigsh", "eigsh_lanczos", "expm", "gmres", "qr", "rq", "schur", "solve_triangular",
    "solve_tridiagonal", "sqrtmh", "truncated_svd",
]  # fmt: skip
