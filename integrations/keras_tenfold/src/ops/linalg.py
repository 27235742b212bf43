"""Decompositions and solvers."""

from typing import Any

import tenfold
import tenfold.numpy as tnp
from keras_tenfold.src.ops import adapting
from keras_tenfold.src.ops.adapting import Op, computing, floating
from keras_tenfold.src.ops.core import Flat
from keras_tenfold.src.staging import staged
from keras_tenfold.src.tensors import common_dtype, convert_to_tensor
from tenfold import linalg

cholesky, det, inv, pinv, qr = (
    computing(getattr(tnp.linalg, name), 1, floating) for name in ("cholesky", "det", "inv", "pinv", "qr")
)
norm = computing(tnp.linalg.norm, 1, floating, adapting.real)
matrix_rank = computing(tnp.linalg.matrix_rank, 1, floating, "int32")
eig = computing(
    tnp.linalg.eig, 1, floating, lambda x: "complex128" if x in ("float64", "complex128") else "complex64"
)
lstsq = computing(lambda a, b, rcond=None: tnp.linalg.lstsq(a, b, rcond)[0], 2, floating)


def matrix_power(a: Any, n: int) -> Any:
    return computing(tnp.linalg.matrix_power, 1, floating if n < 0 else adapting.same)(a, n)


def _spectral(decompose: Op) -> Op:
    """For a decomposition of which some results are real, even if the matrix is not."""

    def op(x: Any, *args: Any) -> Any:
        dtype = floating(common_dtype(x))
        results = decompose(*adapting.operands([x], dtype), *args)
        return adapting.each(
            lambda y: convert_to_tensor(y, dtype if y.dtype.kind == "c" else adapting.real(dtype)), results
        )

    return op


eigh, svd = _spectral(tnp.linalg.eigh), _spectral(tnp.linalg.svd)


def _solving(solver: Op) -> Op:
    """`b` is a stack of vectors if it has fewer axes than `a`."""

    def solve(a: Any, b: Any, *args: Any, **keywords: Any) -> Any:
        if b.ndim == a.ndim - 1:
            return solver(a, b[..., None], *args, **keywords)[..., 0]
        return solver(a, b, *args, **keywords)

    return computing(solve, 2, floating)


solve, solve_triangular = _solving(tnp.linalg.solve), _solving(linalg.solve_triangular)


def _cholesky_inverse(factor: Any, upper: bool = False) -> Any:
    identity = tnp.broadcast_to(tnp.eye(factor.shape[-1], dtype=factor.dtype), factor.shape)
    inverse = linalg.solve_triangular(factor, identity, lower=not upper)
    adjoint = tnp.conj(inverse).mT
    return inverse @ adjoint if upper else adjoint @ inverse


cholesky_inverse = computing(_cholesky_inverse, 1, floating)


def jvp(fun: Op, primals: Any, tangents: Any, has_aux: bool = False) -> Any:
    inputs, outputs, extras = Flat(tuple(primals)), Flat(), Flat()

    def flat(leaves: list[Any]) -> tuple[list[Any], list[Any]]:
        result = fun(*inputs.pack(leaves))
        return outputs.take(result[0] if has_aux else result), extras.take(result[1] if has_aux else ())

    def push(leaves: list[Any], directions: list[Any]) -> Any:
        return tenfold.jvp(flat, (leaves,), (directions,), has_aux=True)

    values, slopes, aux = staged(push, inputs.leaves, inputs.successor(tangents))
    return outputs.pack(values), outputs.pack(slopes), *([extras.pack(aux)] if has_aux else [])


globals().update(adapting.unsupported("keras.ops", "lu_factor"))
