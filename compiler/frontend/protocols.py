"""The operators, methods and NumPy protocols of a tracer. Each finds its work in the registry."""

import operator
from collections.abc import Callable
from types import ModuleType
from typing import TYPE_CHECKING, Any

import numpy as np

from tenfold.frontend.registry import Function, lookup, resolve, unsupported
from tenfold.loading import sole_plugin

ARITHMETIC: dict[str, np.ufunc] = {
    "add": np.add, "sub": np.subtract, "mul": np.multiply, "truediv": np.divide,
    "floordiv": np.floor_divide, "mod": np.remainder, "pow": np.power, "divmod": np.divmod,
    "lshift": np.left_shift, "rshift": np.right_shift, "matmul": np.matmul,
    "and": np.bitwise_and, "or": np.bitwise_or, "xor": np.bitwise_xor,
}  # fmt: skip
COMPARISONS: dict[str, np.ufunc] = {
    "eq": np.equal, "ne": np.not_equal, "lt": np.less, "le": np.less_equal,
    "gt": np.greater, "ge": np.greater_equal,
}  # fmt: skip
UNARY: dict[str, np.ufunc] = {"neg": np.negative, "pos": np.positive, "abs": np.absolute, "invert": np.invert}

# `x.name(...)` means `np.name(x, ...)`.
LIKE_FUNCTIONS = (
    *("all", "any", "argmax", "argmin", "argpartition", "argsort", "choose", "cumprod", "cumsum"),
    *("diagonal", "dot", "max", "mean", "min", "nonzero", "prod", "put", "repeat", "round"),
    *("searchsorted", "squeeze", "std", "sum", "swapaxes", "take", "trace", "var"),
)


API_VERSIONS = ("2021.12", "2022.12", "2023.12", "2024.12", "2025.12")


def array_namespace(api_version: str | None) -> ModuleType:
    if api_version is not None and api_version not in API_VERSIONS:
        raise ValueError(f"The Array API's version must be one of {API_VERSIONS}, not {api_version!r}.")
    return sole_plugin("array namespace")


class Signatures:
    """Tells a type checker of ndarray's operators and methods, which tables define."""

    __slots__ = ()

    if TYPE_CHECKING:

        def __getattr__(self, name: str) -> Any: ...
        def _binary(self, other: Any) -> Any: ...
        def _unary(self) -> Any: ...

        __add__ = __radd__ = __sub__ = __rsub__ = __mul__ = __rmul__ = __truediv__ = __rtruediv__ = _binary
        __floordiv__ = __rfloordiv__ = __mod__ = __rmod__ = __pow__ = __rpow__ = __matmul__ = _binary
        __and__ = __rand__ = __or__ = __ror__ = __xor__ = __rxor__ = __lshift__ = __rshift__ = _binary
        __eq__ = __ne__ = __lt__ = __le__ = __gt__ = __ge__ = __getitem__ = _binary
        __neg__ = __pos__ = __abs__ = __invert__ = _unary

        def __setitem__(self, key: Any, value: Any) -> None: ...


class Protocols(Signatures):
    __slots__ = ()
    __array_priority__ = 100.0
    __hash__: Any = None

    def _operate(self, ufunc: np.ufunc, *operands: Any) -> Any:
        """The operator that NumPy defines by `ufunc`. This tracer is one of the operands."""
        raise NotImplementedError

    def _operate_in_place(self, ufunc: np.ufunc, other: Any) -> Any:
        raise NotImplementedError

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *inputs: Any, **keywords: Any) -> Any:
        if method == "__call__":
            if ufunc.signature and "out" in keywords:
                (keywords["out"],) = keywords["out"]
            return resolve(ufunc)(*inputs, **keywords)
        if isinstance(keywords.get("out"), tuple) and ufunc.nout == 1:
            (keywords["out"],) = keywords["out"]
        return resolve(getattr(np.ufunc, method))(ufunc, *inputs, **keywords)

    def __array_function__(self, function: Function, types: Any, args: Any, keywords: Any) -> Any:
        return resolve(function)(*args, **keywords)

    def __array_namespace__(self, /, *, api_version: str | None = None) -> ModuleType:
        return array_namespace(api_version)


def _define(name: str, method: Callable[..., Any]) -> None:
    method.__name__ = method.__qualname__ = name
    setattr(Protocols, name, method)


def _define_operators(name: str, ufunc: np.ufunc) -> None:
    _define(f"__{name}__", lambda self, *other: self._operate(ufunc, self, *other))
    if name in ARITHMETIC:
        _define(f"__r{name}__", lambda self, other: self._operate(ufunc, other, self))
    if name in ARITHMETIC and hasattr(operator, f"i{name}"):
        _define(f"__i{name}__", lambda self, other: self._operate_in_place(ufunc, other))


def _define_method(name: str) -> None:
    original = getattr(np if name in LIKE_FUNCTIONS else np.ndarray, name)

    def method(self: Any, /, *args: Any, **keywords: Any) -> Any:
        if (function := lookup(original)) is None:
            raise unsupported(f"ndarray.{name}")
        return self._call_method(function, *args, **keywords)

    if callable(original):
        _define(name, method)
    else:
        setattr(Protocols, name, property(method, lambda self, value: self._set_attribute(name, value)))


for _name, _ufunc in (ARITHMETIC | COMPARISONS | UNARY).items():
    _define_operators(_name, _ufunc)
for _name in dir(np.ndarray):
    if not _name.startswith("_") or _name in ("__getitem__", "__setitem__", "__contains__"):
        _define_method(_name)
