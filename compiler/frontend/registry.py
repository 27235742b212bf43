"""Maps the callables of NumPy, SciPy, `math` and Python itself to the functions that trace them."""

import inspect
from collections import deque
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import cache, partial, wraps
from types import BuiltinMethodType, MethodWrapperType
from typing import Any, TypeAlias, TypeVar, cast

import numpy as np

from tenfold.errors import CompileError
from tenfold.frontend.trace import active_trace
from tenfold.loading import load_plugins

Function: TypeAlias = Callable[..., Any]
F = TypeVar("F", bound=Function)

# Keyed by identity, since any object may be called. The entry keeps its key's object alive.
_implementations: dict[int, tuple[object, Function]] = {}

_methods: dict[tuple[type, str], Function] = {}
OVERRIDES: dict[int, tuple[object, Function]] = {}
"""Likewise, the replacements from `tenfold.overrides`. They are the user's code, so capture calls them."""


class Interceptor:
    """An operand that most functions cannot take as it is, and that therefore gets their calls first."""

    __slots__ = ()
    precedence = 0
    """Of a call's interceptors, the first with the highest gets it."""

    def intercept(self, names: Sequence[Any], function: Function, args: Any, keywords: Any) -> Any:
        raise NotImplementedError


def interceptors(args: Sequence[Any], keywords: Mapping[str, Any]) -> Iterator[Interceptor]:
    """Those among a call's arguments, also inside tuples, lists and slices."""
    for argument in (*args, *keywords.values()):
        if (kind := type(argument)) in (tuple, list, deque):
            yield from interceptors(argument, {})
        elif kind is slice:
            yield from interceptors((argument.start, argument.stop, argument.step), {})
        elif issubclass(kind, Interceptor):
            yield argument


def interceptable(function: F, *originals: object) -> F:
    @wraps(function)
    def call(*args: Any, **keywords: Any) -> Any:
        if found := list(interceptors(args, keywords)):
            operand = max(found, key=lambda x: x.precedence)
            return operand.intercept((*originals, call, function), function, args, keywords)
        trace = active_trace()
        return trace.library_call(function, args, keywords) if trace else function(*args, **keywords)

    return cast(F, call)


def implements(*originals: object) -> Callable[[F], F]:
    """Register a function as what each of `originals` does while tracing."""

    def register(function: F) -> F:
        function = interceptable(function, *originals)
        for original in originals:
            _implementations[id(original)] = original, _refusing_other_keywords(function, original)
        return function

    return register


def register(original: object, function: Function) -> None:
    """For a function that takes any operand as it is. Arguments that it does not take are for the host."""
    _implementations[id(original)] = original, _taking_its_own(function, name_of(original))


def lookup(original: object) -> Function | None:
    if entry := _implementations.get(id(original)):
        return entry[1]
    if type(original) is BuiltinMethodType and isinstance(ufunc := original.__self__, np.ufunc):
        return partial(resolve(getattr(np.ufunc, original.__name__)), ufunc)
    if type(original) is MethodWrapperType and original.__name__ == "__call__":
        return lookup(original.__self__)
    load_providers()
    return entry[1] if (entry := _implementations.get(id(original))) else None


def load_providers() -> None:
    """Import the modules that register functions. Those for SciPy wait until the user has imported it."""
    load_plugins("functions")


def resolve(original: object) -> Function:
    if (function := lookup(original)) is None:
        raise unsupported(name_of(original))
    return function


def implements_method(owner: type, name: str) -> Callable[[F], F]:
    """Register what a method of a library's objects does. It runs just once, so it may have effects."""
    return lambda function: _methods.setdefault((owner, name), function)  # type: ignore[return-value]


def native_method(cls: type, name: str) -> Function | None:
    """Arguments that it does not take are for the host."""
    load_providers()
    function = _methods.get((cls, name))
    return function and _taking_its_own(function, f"{cls.__name__}.{name}")


def _taking_its_own(function: Function, name: str) -> Function:
    def call(*args: Any, **keywords: Any) -> Any:
        try:
            inspect.signature(function).bind(*args, **keywords)
        except TypeError:
            raise unsupported(f"{name} with these arguments") from None
        return function(*args, **keywords)

    return call


class Unsupported(CompileError):
    """A function has no compiled form for these arguments. One of a library's then becomes a host call."""


def unsupported(what: str) -> CompileError:
    return Unsupported(
        f"Tenfold cannot compile {what}.",
        "Write it with the functions of tenfold.numpy, register a replacement with tenfold.overrides, or "
        "move it out of the compiled function.",
    )


def name_of(original: object) -> str:
    if isinstance(original, np.vectorize):
        return "numpy.vectorize"
    name = getattr(original, "__qualname__", None) or getattr(original, "__name__", repr(original))
    if (module := getattr(original, "__module__", None)) in (None, "builtins"):
        return name
    # As the user knows it: `scipy.signal`, not `scipy.signal._signaltools`.
    return f"{str(module).partition('._')[0]}.{name}"


def _refusing_other_keywords(function: Function, original: object) -> Function:
    @wraps(function)
    def checked(*args: Any, **keywords: Any) -> Any:
        for keyword in keywords:
            if not accepts(function, keyword):
                if not accepts(original, keyword):
                    raise TypeError(f"{name_of(original)}() got an unexpected keyword argument {keyword!r}")
                raise Unsupported(
                    f"Tenfold cannot compile {name_of(original)} with the argument {keyword!r}.",
                    "Leave that argument out, or move the call out of the compiled function.",
                )
        return function(*args, **keywords)

    return checked


@cache
def accepts(function: Any, keyword: str) -> bool:
    try:
        parameters = inspect.signature(function).parameters
    except ValueError:
        return True
    return keyword in parameters or any(p.kind is p.VAR_KEYWORD for p in parameters.values())
