"""The back end: NumPy's, with what a trace needs in place of the methods that would not reach it."""

from collections.abc import Callable
from functools import wraps
from typing import Any

import numpy as np
from tensorcircuit.backends.numpy_backend import NumpyBackend

import tenfold
from tenfold.extend import PythonScalar, Tracer, active_capture, asarray, is_tracing
from tenfold_tensorcircuit.factorisations import Factorisations
from tenfold_tensorcircuit.randomness import Randomness
from tenfold_tensorcircuit.solvers import Solvers
from tenfold_tensorcircuit.sparse import SparseMatrices, for_scipy
from tenfold_tensorcircuit.transforms import Transforms


def _followed(method: Callable[..., Any]) -> Callable[..., Any]:
    """Traced as the user's NumPy code is, since NumPy's protocols would miss what it calls."""

    @wraps(method)
    def follow(self: Any, *args: Any, **keywords: Any) -> Any:
        if (trace := active_capture()) is None:
            return method(self, *args, **keywords)
        # None of these uses the back end, which the trace would otherwise have to watch.
        return trace.call(method, None, *args, **keywords)

    return follow


class Backend(Transforms, Randomness, Factorisations, Solvers, SparseMatrices, NumpyBackend):
    """Its tensors are NumPy arrays. `jit` and the other transforms compile; all else runs at once."""

    def __init__(self) -> None:
        super().__init__()
        self.name = "tenfold"

    arange = _followed(NumpyBackend.arange)
    expm = _followed(NumpyBackend.expm)
    eye = _followed(NumpyBackend.eye)
    gather = _followed(NumpyBackend.gather)
    i = _followed(NumpyBackend.i)
    index_update = _followed(NumpyBackend.index_update)
    lexsort = _followed(NumpyBackend.lexsort)
    onehot = _followed(NumpyBackend.onehot)
    ones = _followed(NumpyBackend.ones)
    ones_like = _followed(NumpyBackend.ones_like)
    scatter = _followed(NumpyBackend.scatter)
    schur = _followed(NumpyBackend.schur)
    sigmoid = _followed(NumpyBackend.sigmoid)
    softmax = _followed(NumpyBackend.softmax)
    solve = _followed(NumpyBackend.solve)
    special_ive = _followed(NumpyBackend.special_ive)
    special_jv = _followed(NumpyBackend.special_jv)
    top_k = _followed(NumpyBackend.top_k)
    zeros = _followed(NumpyBackend.zeros)
    zeros_like = _followed(NumpyBackend.zeros_like)

    def is_tensor(self, a: Any) -> bool:
        return isinstance(a, np.ndarray | np.generic | Tracer) and not isinstance(a, PythonScalar)

    def convert_to_tensor(self, a: Any, dtype: Any = None) -> Any:
        tensor = asarray(a) if is_tracing() else np.asarray(a)
        return tensor if dtype is None else tensor.astype(dtype)

    def cast(self, a: Any, dtype: Any) -> Any:
        tensor = self.convert_to_tensor(a)
        drops_imaginary_part = tensor.dtype.kind == "c" and np.dtype(dtype).kind != "c"
        return (tensor.real if drops_imaginary_part else tensor).astype(dtype, copy=False)

    def numpy(self, a: Any) -> Any:
        return np.array(a) if isinstance(a, Tracer) else for_scipy(a)

    def gather1d(self, operand: Any, indices: Any) -> Any:
        return self.convert_to_tensor(operand)[indices]

    def tensordot(self, a: Any, b: Any, axes: Any) -> Any:
        return np.tensordot(a, b, axes)

    def unique_with_counts(self, a: Any, *, size: int | None = None, fill_value: Any = None) -> Any:
        """With a `size`, the results are cut or padded to it, and so can be batched."""
        if size is None:
            return np.unique(a, return_counts=True)
        ordered = np.sort(self.convert_to_tensor(a), None)
        ranks = np.cumsum(np.append(False, ordered[1:] != ordered[:-1]))
        edges = np.searchsorted(ranks, self.arange(size + 1))
        values, counts = ordered[edges[:-1] % len(ordered)], np.diff(edges)
        return values if fill_value is None else np.where(counts > 0, values, fill_value), counts

    def stop_gradient(self, a: Any) -> Any:
        return tenfold.stop_gradient(a)
