"""Runs a library function outside any trace, on NumPy arrays or Tensors, through the code that traces it."""

from collections.abc import Callable
from functools import partial, wraps
from typing import Any, ParamSpec

import numpy as np
from numpy.lib.stride_tricks import as_strided
from numpy.typing import NDArray

from tenfold.dialects.ten import EagerBuilder
from tenfold.errors import CompileError
from tenfold.frontend.foreign import ForeignArray, adapter
from tenfold.frontend.registry import accepts
from tenfold.frontend.storage import Storage
from tenfold.frontend.tiering import Tiered
from tenfold.frontend.trace import Trace, active_trace
from tenfold.frontend.tracer import Scalar, Tracer, array_problem, supported_dtype
from tenfold.frontend.trees import leaves, map_leaves

P = ParamSpec("P")

_CREATING = frozenset((
    "arange", "array", "asarray", "ascontiguousarray", "asfortranarray", "eye", "fftfreq", "full",
    "geomspace", "identity", "indices", "linspace", "logspace", "ones", "rfftfreq", "tri", "zeros",
))  # fmt: skip
"""The functions of NumPy's whose counterparts give Tensors, whatever they are given."""

_LOOSER = (np.argsort, np.partition, np.linalg.eig, np.linalg.eigvals)
"""Ours promise more than these, as the Array API asks: a stable order, and complex results."""

_LEAVES = frozenset((np.ndarray, int, float, bool, type, type(None)))

_HOT_CALLS = 64
"""Interpreting a library function this often takes about as long as compiling it."""


class EagerTrace(Trace):
    builder: EagerBuilder

    def __init__(self) -> None:
        super().__init__(EagerBuilder())
        self._tracers: dict[int, Tracer] = {}
        self._memory: dict[Storage, NDArray[Any]] = {}

    def adopt(self, array: NDArray[Any]) -> Tracer:
        if id(array) not in self._tracers:
            if problem := array_problem(array):
                raise CompileError(f"This array {problem[0]}.", problem[1])
            supported_dtype(array.dtype)
            storage = Storage(self.builder.wrap(array), array.strides, array.flags.writeable)
            self._tracers[id(array)], self._memory[storage] = Tracer.of(storage), array
        return self._tracers[id(array)]

    adopt_for_writing = adopt

    def export(self, result: Any) -> Any:
        """`result` with arrays and scalars for its tracers. Views of the caller's arrays stay views."""
        return map_leaves(self._export, result)

    def _export(self, result: Any) -> Any:
        if isinstance(result, Scalar):
            return result.concrete()
        if not isinstance(result, Tracer):
            return result
        storage = result.storage
        if storage not in self._memory:
            contents = storage.value.handle
            memory = as_strided(np.empty(contents.size, contents.dtype), contents.shape, storage.strides)
            memory[...] = contents
            self._memory[storage], storage.written = memory, False
        memory = self._memory[storage]
        if not result.window.steps and result.writeable == memory.flags.writeable:
            return memory
        offset = result.offset
        first = as_strided(memory, (1,), (memory.itemsize,)).view(np.uint8)
        start = offset if isinstance(offset, int) else int(offset.handle)
        item = as_strided(first, (2, result.itemsize), (start, 1))[1].view(result.dtype)
        return as_strided(item, result.shape, result.strides, writeable=result.writeable)

    def write_back(self) -> None:
        # A new value may still be a view of an array that is about to be overwritten.
        written = [(memory, s.value.handle.copy()) for s, memory in self._memory.items() if s.written]
        for memory, contents in written:
            memory[...] = contents


def _can_stand_in(original: Any) -> bool:
    if isinstance(getattr(original, "__self__", original), np.ufunc):
        return True
    is_numpys = (getattr(original, "__module__", None) or "").partition(".")[0] == "numpy"
    is_method = "." in getattr(original, "__qualname__", "")
    return is_numpys and not is_method and original not in _LOOSER


def _holds_foreign(args: tuple[Any, ...], keywords: dict[str, Any]) -> bool:
    for x in (*args, *keywords.values()) if keywords else args:
        if isinstance(x, ForeignArray):
            return True
        if type(x) not in _LEAVES and any(isinstance(leaf, ForeignArray) for leaf in leaves(x)):
            return True
    return False


def _interpret(function: Callable[..., Any], /, *args: Any, **keywords: Any) -> Any:
    with EagerTrace() as trace:

        def adopt(x: Any) -> Any:
            return trace.adopt(x) if isinstance(x, np.ndarray) else x

        result = trace.export(function(*map(adopt, args), **{k: adopt(x) for k, x in keywords.items()}))
        trace.write_back()
        return result


def eagerly(function: Callable[P, Any], original: Any = None) -> Callable[P, Any]:
    """Let a function of tracers also be called outside a trace. It gives Tensors if it is given any.

    On Tensors NumPy's `original` runs in its place, if there is one: that is many times quicker. A function
    that NumPy lacks is compiled once it is hot.
    """
    is_numpys = _can_stand_in(original)
    creates = is_numpys and original.__name__ in _CREATING

    @wraps(function)
    def on_arrays(*args: Any, **keywords: Any) -> Any:
        if (trace := active_trace()) is not None:
            return trace.library_call(function, args, keywords)
        return _interpret(function, *args, **keywords) if is_numpys else tiered.call(args, keywords)

    @wraps(function)
    def run(*args: P.args, **keywords: P.kwargs) -> Any:
        if (trace := active_trace()) is not None:
            return trace.library_call(function, args, keywords)
        if not (creates or _holds_foreign(args, keywords)):
            return on_arrays(*args, **keywords)
        is_direct = is_numpys and all(x == "requires_grad" or accepts(original, x) for x in keywords)
        return adapter().apply(original if is_direct else on_arrays, args, keywords)

    tiered = Tiered(on_arrays, partial(_interpret, function), _HOT_CALLS)
    return run
