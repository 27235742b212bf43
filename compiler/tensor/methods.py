"""The operators, methods and NumPy protocols of a Tensor. Each hands a function of arrays to `apply`."""

import inspect
import operator
from collections.abc import Callable
from functools import partial
from importlib import import_module
from typing import Any, NoReturn

import numpy as np

from tenfold.errors import CompileError
from tenfold.frontend.protocols import ARITHMETIC, COMPARISONS, LIKE_FUNCTIONS, UNARY, Protocols
from tenfold.frontend.registry import Function
from tenfold.frontend.trace import active_trace
from tenfold.frontend.tracer import Tracer
from tenfold.tensor.array import Tensor, wrap
from tenfold.tensor.calls import apply, apply_and_place
from tenfold.tensor.history import is_recording

_METHODS = (
    *LIKE_FUNCTIONS,
    *("astype", "clip", "compress", "conj", "conjugate", "copy", "fill", "flatten", "ravel"),
    *("reshape", "sort", "transpose", "view"),
)
_CONVERSIONS = ("__bool__", "__int__", "__index__", "__str__", "__format__")
_ABOUT_TYPES = frozenset((np.can_cast, np.iscomplexobj, np.isrealobj, np.ndim, np.result_type, np.shape))
_NUMBERS = frozenset((int, float, bool))
_OPERANDS = (Tensor, np.ndarray, np.generic, int, float, complex, list, tuple, range)


def _define(name: str, method: Callable[..., Any]) -> None:
    method.__name__, method.__qualname__ = name, f"Tensor.{name}"
    setattr(Tensor, name, method)


# Operators


def _plain(x: Any, records: bool) -> Any:
    """The array or the number, if NumPy can have it with nothing to record. Otherwise None."""
    if type(x) is not Tensor:
        return x if type(x) in _NUMBERS else None
    return None if (records and x.requires_grad) or type(x._array) is not np.ndarray else x._array


def _operate(function: Function, left: Any, right: Any) -> Any:
    records = is_recording()
    a, b = _plain(left, records), _plain(right, records)
    if a is not None and b is not None and function is not divmod:
        return wrap(np.asarray(function(a, b)))
    if not (isinstance(left, _OPERANDS) and isinstance(right, _OPERANDS)):
        return NotImplemented
    return apply(function, (left, right), {})


def _update(function: Function, target: Tensor, other: Any) -> Any:
    """An in-place operator. Under `no_grad`, where an optimizer's are, it is NumPy's alone."""
    if is_recording() or type(target._array) is not np.ndarray or (operand := _plain(other, False)) is None:
        return apply(function, (target, other), {})
    target._note_write()
    function(target._share(), operand)
    return target


def _define_operators(name: str) -> None:
    function = getattr(operator, f"__{name}__", divmod)
    if name in UNARY:
        _define(f"__{name}__", lambda self: apply(function, (self,), {}))
        return
    _define(f"__{name}__", lambda self, other: _operate(function, self, other))
    if name in ARITHMETIC:
        _define(f"__r{name}__", lambda self, other: _operate(function, other, self))
    if in_place := getattr(operator, f"i{name}", None):
        _define(f"__i{name}__", lambda self, other: _update(in_place, self, other))


def _set_item(self: Tensor, key: Any, value: Any) -> None:
    apply(operator.setitem, (self, key, value), {})


for _name in ARITHMETIC | COMPARISONS | UNARY:
    _define_operators(_name)
_define("__getitem__", lambda self, key: apply(operator.getitem, (self, key), {}))
_define("__setitem__", _set_item)
_define("partition", lambda self, *args, **more: _set_item(self, ..., np.partition(self, *args, **more)))
_define("__contains__", lambda self, wanted: bool(np.any(self == wanted)))
_define("__copy__", lambda self: self.copy("K"))
_define(
    "__round__", lambda self, ndigits=None: round(self.item()) if ndigits is None else self.round(ndigits)
)


# NumPy's protocols


def _is_foreign(kind: type, protocol: str) -> bool:
    """Whether this is another library's array, which may know better what to do with a Tensor."""
    return hasattr(kind, protocol) and not issubclass(kind, Tensor | np.ndarray)


def _array_ufunc(self: Tensor, ufunc: np.ufunc, method: str, *inputs: Any, **keywords: Any) -> Any:
    for x in inputs:
        if type(x) is not Tensor and _is_foreign(type(x), "__array_ufunc__"):
            return NotImplemented
    return apply(ufunc if method == "__call__" else getattr(ufunc, method), inputs, keywords)


def _array_function(self: Tensor, function: Function, types: Any, args: Any, keywords: Any) -> Any:
    for kind in types:
        if kind is not Tensor and _is_foreign(kind, "__array_function__"):
            return NotImplemented
    if function in _ABOUT_TYPES and not keywords:
        return function(*(x._array if isinstance(x, Tensor) else x for x in args), **keywords)
    return apply_and_place(function, args, keywords)


_define("__array_ufunc__", _array_ufunc)
_define("__array_function__", _array_function)


# Methods and attributes


def _define_method(name: str) -> None:
    def function(x: Any, /, *args: Any, **keywords: Any) -> Any:
        return getattr(x, name)(*args, **keywords)

    original = getattr(np.ndarray, name)
    function.__name__, function.__qualname__ = name, f"ndarray.{name}"
    function.on_host = original  # type: ignore[attr-defined]
    if name in LIKE_FUNCTIONS or name in ("clip", "compress"):
        # This tells where `out` stands, which older releases of NumPy do not say of their methods.
        function.__signature__ = _signature(getattr(np, name))  # type: ignore[attr-defined]
    _define(name, lambda self, /, *args, **keywords: apply(function, (self, *args), keywords))
    getattr(Tensor, name).__doc__ = original.__doc__


def _signature(function: Function) -> inspect.Signature:
    return inspect.signature((lambda a, b, out: None) if function is np.dot else function)


def _define_view(name: str) -> None:
    def function(x: Any) -> Any:
        return getattr(x, name)

    def assign(self: Tensor, value: Any) -> None:
        if name == "imag" and self.dtype.kind != "c":
            raise TypeError("array does not have imaginary part to set")
        getattr(self, name)[...] = value

    function.__name__ = "transpose" if name.endswith("T") else name
    setattr(Tensor, name, property(lambda self: apply(function, (self,), {}), assign))


class Flat:
    """`x.flat`: the elements in C order, whatever the strides are."""

    def __init__(self, base: Tensor) -> None:
        self.base = base

    def __len__(self) -> int:
        return self.base.size

    def __getitem__(self, key: Any) -> Tensor:
        return apply(_get_flat, (self.base, key), {})

    def __setitem__(self, key: Any, values: Any) -> None:
        apply(_set_flat, (self.base, key, values), {})


def _get_flat(x: Any, key: Any) -> Any:
    return x.flat[key]


def _set_flat(x: Any, key: Any, values: Any) -> None:
    x.flat[key] = values


_get_flat.__name__, _set_flat.__name__ = "getitem", "setitem"
Tensor.flat = property(Flat)  # type: ignore[attr-defined]


def _define_conversion(name: str) -> None:
    _define(name, lambda self, /, *args, **keywords: getattr(self._on_host(), name)(*args, **keywords))


for _name in _METHODS:
    _define_method(_name)
for _name in ("T", "mT", "real", "imag"):
    _define_view(_name)
for _name in (*_CONVERSIONS, "item", "tobytes", "tolist"):
    _define_conversion(_name)
for _name in ("flags", "itemsize", "nbytes", "ndim", "size", "strides"):
    setattr(Tensor, _name, property(operator.attrgetter(f"_array.{_name}")))


# Beyond NumPy


def _define_extra(name: str, method: Callable[..., Any]) -> None:
    _define(name, method)
    _lend(name, method.__get__)


def _lend(name: str, get: Callable[[Tracer], Any]) -> None:
    """Give a traced array this attribute too, where a Tensor may be behind that."""

    def guarded(x: Tracer) -> Any:
        if (trace := active_trace()) is None or not trace.acts_as_tensor(x):
            raise AttributeError(f"'numpy.ndarray' object has no attribute {name!r}")
        return get(x)

    setattr(Protocols, name, property(guarded))


def _refuse(name: str, x: Tracer) -> NoReturn:
    raise CompileError(
        f"A Tensor has no `{name}` inside a compiled function, which is recorded as a whole.",
        "Use it outside the function. Inside, use tenfold.grad, detach() or the array itself.",
    )


def _calling(module: str, name: str) -> Callable[[Any], Any]:
    return lambda self: getattr(import_module(module), name)(self)


def _elementwise(ufunc: np.ufunc) -> Callable[[Any], Any]:
    return lambda self: apply(ufunc, (self,), {}) if isinstance(self, Tensor) else ufunc(self)


def _activation(name: str, short_cut: Function) -> Callable[[Any], Any]:
    """The function of `tenfold.nn`, with a quicker way to its value for the usual dtypes."""
    general = _calling("tenfold.nn", name)

    def function(x: Any) -> Any:
        return short_cut(x) if type(x) is np.ndarray and x.dtype.char in "fd" else general(x)

    function.__name__ = name
    return lambda self: apply(function, (self,), {}) if isinstance(self, Tensor) else general(self)


def _sigmoid(x: Any) -> Any:
    small = np.exp(-abs(x))
    return np.where(x >= 0, 1, small) / (1 + small)


for _name in ("abs", "sign", "exp", "log", "sin", "cos", "cosh", "tanh"):
    _define_extra(_name, _elementwise(getattr(np, _name)))
_define_extra("relu", _activation("relu", lambda x: np.maximum(x, 0)))
_define_extra("sigmoid", _activation("sigmoid", _sigmoid))
_define_extra("clip_min", lambda self, minimum: np.maximum(self, minimum))
_lend("detach", _calling("tenfold.transforms", "stop_gradient").__get__)
for _name in ("backward", "grad", "is_leaf", "name", "op", "parents", "requires_grad", "value", "zero_grad"):
    _lend(_name, partial(_refuse, _name))
