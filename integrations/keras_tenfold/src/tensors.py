"""What Keras's tensors and variables are: Tensors outside a compiled step, and tracers inside one."""

from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext
from contextvars import ContextVar
from typing import Any
from weakref import WeakValueDictionary

import numpy as np
from keras.src import tree
from keras.src.backend.common import KerasVariable, dtypes

import tenfold.numpy as tnp
from tenfold import Tensor, stop_gradient
from tenfold.extend import (
    Capture,
    PythonScalar,
    Tracer,
    active_capture,
    fetch_attribute,
    is_tracing,
    traced_sizes,
    untraced,
)

_substitutes: ContextVar[dict[int, Tracer] | None] = ContextVar("substitutes", default=None)
_drafts: "ContextVar[_Drafts | None]" = ContextVar("drafts", default=None)
_lenders: "WeakValueDictionary[int, Variable]" = WeakValueDictionary()
"""The variables whose memory a Tensor may still show."""


class Variable(KerasVariable):
    """Holds a NumPy array. A compiled step fetches that on each call, and updates it in place."""

    _array: Any = None

    @property
    def _value(self) -> Any:
        if self._array is None:
            return None
        if is_tracing():
            # A copy costs nothing here, and keeps its contents when the variable is assigned.
            return self.traced().copy()
        _lenders[id(self)] = self
        return Tensor(self._array, requires_grad=False)

    @_value.setter
    def _value(self, value: Any) -> None:
        self._array = None if value is None else np.array(value, order="C")

    def traced(self) -> Any:
        """The tracer whose writes reach this variable."""
        substitute = (_substitutes.get() or {}).get(id(self))
        if substitute is not None:
            return substitute
        stored, drafts = fetch_attribute(self, "_array"), _drafts.get()
        if drafts is None or drafts.trace is not active_capture():
            return stored
        return drafts.of(stored)

    def _initialize(self, value: Any) -> None:
        self._value = value

    def _initialize_with_initializer(self, initializer: Any) -> None:
        with untraced():
            self._initialize(convert_to_tensor(initializer(self._shape, dtype=self._dtype), self._dtype))

    def _direct_assign(self, value: Any) -> None:
        if not is_tracing():
            self._value = value
            return
        target = self.traced()
        if id(self) in (_substitutes.get() or {}):
            # As under a tape, the gradient is by the variable, whatever is assigned to it on the way.
            value = stop_gradient(value) + (target - stop_gradient(target))
        target[...] = value

    def _convert_to_tensor(self, value: Any, dtype: Any = None) -> Any:
        return convert_to_tensor(value, dtype)

    def __array__(self, dtype: Any = None, *, copy: bool | None = None) -> Any:
        # A tracer asks this of its operands too, and takes a tracer for an answer.
        return self.value if is_tracing() else np.array(self.value, dtype, copy=copy)


def reclaim_variables() -> None:
    """Comes before a program that may write variables, so that a `value` taken earlier stays as it is."""
    while _lenders:
        _, variable = _lenders.popitem()
        variable._value = variable._array


class _Drafts:
    """The copies of the variables on which a step works."""

    def __init__(self, trace: Capture) -> None:
        self.trace = trace
        self._copies: dict[int, tuple[Tracer, Tracer]] = {}

    def of(self, stored: Tracer) -> Tracer:
        if id(stored) not in self._copies:
            with self.trace.outermost():
                self._copies[id(stored)] = stored, stored.copy()
        return self._copies[id(stored)][1]

    def commit(self) -> None:
        for stored, draft in self._copies.values():
            if draft.storage.written:
                stored[...] = draft


@contextmanager
def transaction() -> Iterator[None]:
    """Assignments reach the variables at the end of this block, so an error in it leaves them all alone."""
    trace, around = active_capture(), _drafts.get()
    if trace is None or (around is not None and around.trace is trace):
        yield
        return
    token = _drafts.set(drafts := _Drafts(trace))
    try:
        yield
    finally:
        _drafts.reset(token)
    drafts.commit()


@contextmanager
def substituted(variables: Sequence[Variable], values: Sequence[Tracer]) -> Iterator[None]:
    """In this block, the variables are these tracers: the arguments of a function under a derivative."""
    token = _substitutes.set((_substitutes.get() or {}) | dict(zip(map(id, variables), values, strict=True)))
    try:
        yield
    finally:
        _substitutes.reset(token)


def is_tensor(x: Any) -> bool:
    return isinstance(x, Tensor | Tracer)


def type_of(x: Any) -> Any:
    """For `dtypes.result_type`: the name of a dtype, or the type of a Python number, which is weak."""
    if isinstance(x := traced_sizes(x), PythonScalar):
        return x.python_type
    if hasattr(x, "dtype"):
        return dtypes.standardize_dtype(x.dtype)
    if isinstance(x, list | tuple):
        return dtypes.result_type(*set(map(type_of, tree.flatten(x))))
    return type(x) if type(x) in (bool, int, float, complex) else type_of(np.asarray(x))


def common_dtype(*operands: Any) -> str:
    return dtypes.result_type(*map(type_of, operands))


def convert_to_tensor(x: Any, dtype: Any = None, sparse: Any = None, ragged: Any = None) -> Any:
    if sparse or ragged:
        raise NotImplementedError(
            f"The tenfold backend has no {'sparse' if sparse else 'ragged'} tensors. Pass a dense array."
        )
    x = x.value if isinstance(x, Variable) else traced_sizes(x)
    if dtype is not None:
        dtype = dtypes.standardize_dtype(dtype)
    elif is_tensor(x) and not isinstance(x, PythonScalar):
        dtype = x.dtype
    else:
        dtype = common_dtype(x)

    if isinstance(x, PythonScalar):
        return tnp.asarray(x, dtype)
    if isinstance(x, Tracer if is_tracing() else Tensor):
        return x if x.dtype == dtype else x.astype(dtype)
    if isinstance(x, list | tuple) and any(is_tensor(y) or isinstance(y, Variable) for y in tree.flatten(x)):
        return tnp.stack([convert_to_tensor(item, dtype) for item in x])
    array = np.array(x, dtype, order="C")
    return tnp.asarray(array) if is_tracing() else Tensor(array, requires_grad=False)


def convert_tree(structure: Any) -> Any:
    return tree.map_structure(lambda x: None if x is None else convert_to_tensor(x), structure)


def convert_to_numpy(x: Any) -> Any:
    return np.array(x.value if isinstance(x, Variable) else x)


def device_scope(device_name: str) -> AbstractContextManager[None]:
    if str(device_name).lower() not in ("cpu", "cpu:0"):
        raise NotImplementedError(f"The tenfold backend runs Keras on the CPU only, not on {device_name!r}.")
    return nullcontext()
