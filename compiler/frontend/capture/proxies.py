"""Proxies, which pass each attribute and special method of an object to a handler."""

from __future__ import annotations

import builtins
import sys
from collections.abc import Callable
from functools import lru_cache, partial
from types import FrameType, FunctionType, MethodDescriptorType, ModuleType
from typing import TYPE_CHECKING, Any

import numpy as np

from tenfold.errors import CompileError
from tenfold.frontend import kinds
from tenfold.frontend.capture import purity
from tenfold.frontend.capture.recorder import Origin
from tenfold.frontend.capture.source import compares_identities
from tenfold.frontend.protocols import ARITHMETIC, COMPARISONS, UNARY
from tenfold.frontend.texts import forced
from tenfold.frontend.tracer import array_problem
from tenfold.frontend.wrappers import Wrapper, is_proxy, unwrapped
from tenfold.runtime.plan import MISSING, Accessor

if TYPE_CHECKING:
    from tenfold.frontend.capture.outside import Outside

SPECIAL_METHODS = tuple(
    f"__{name}__"
    for name in (
        *(prefix + name for name in ARITHMETIC for prefix in ("", "r", "i")),
        *COMPARISONS,
        *UNARY,
        *("call", "getitem", "setitem", "delitem", "len", "iter", "next", "reversed", "contains"),
        *("bool", "int", "float", "complex", "index", "round", "hash", "repr", "str", "format"),
        *("enter", "exit", "instancecheck", "subclasscheck", "array"),
    )
)


class Proxy(Wrapper):
    __slots__ = ()

    def __getattribute__(self, name: str) -> Any:
        handler = handler_of(self)
        frame = sys._getframe(1)
        if name != "__class__":
            return handler.hooks.for_frame(handler.get(name), frame)
        # `isinstance` and `super` ask for this too, and need the class itself.
        is_explicit = name in frame.f_code.co_names and not compares_identities(frame.f_code)
        cls = type(handler.target)
        return handler.hooks.for_frame(cls, frame) if is_explicit else cls

    def __setattr__(self, name: str, value: Any) -> None:
        handler_of(self).set(name, value)

    def __delattr__(self, name: str) -> None:
        handler_of(self).set(name, MISSING)


def handler_of(proxy: object) -> ProxyHandler:
    return object.__getattribute__(proxy, "handler")


def usable(value: Any) -> Any:
    """`unwrapped`, as an argument for a library, which must not be shown an opaque object."""
    if is_proxy(value) and isinstance(handler := handler_of(value), Opaque):
        raise handler.refusal()
    return unwrapped(value)


def _forward(name: str) -> Callable[..., Any]:
    def method(proxy: Proxy, /, *args: Any, **keywords: Any) -> Any:
        handler, frame = handler_of(proxy), sys._getframe(1)
        if handler.target is super and name == "__call__":
            args = (unwrapped(args[0]), *args[1:]) if args else _implicit_super_arguments(frame)
        result = handler.special(name)(*args, **keywords)
        is_text = name in ("__repr__", "__str__", "__format__")
        return forced(result) if is_text else handler.hooks.for_frame(result, frame)

    return method


def _implicit_super_arguments(frame: FrameType) -> tuple[Any, Any]:
    return frame.f_locals["__class__"], frame.f_locals[frame.f_code.co_varnames[0]]


@lru_cache(maxsize=1024)
def _proxy_class(cls: type, counts: tuple[int, ...]) -> type:
    """Has just the special methods of `cls`, since Python acts on their mere presence."""
    members: dict[str, Any] = {x: _forward(x) for x in SPECIAL_METHODS if kinds.class_member(cls, x)}
    if hasattr(cls, "__dataclass_fields__"):
        members["__dataclass_fields__"] = cls.__dataclass_fields__
    return type(cls.__name__, (Proxy,), {"__slots__": (), **members})


class ProxyHandler:
    is_outer = False
    origin: Origin
    """Of an object that is outside the trace."""

    def __init__(self, outside: Outside, target: Any) -> None:
        self.outside, self.target, self.hooks = outside, target, outside.trace.hooks
        kind: Any = type(target)
        self.proxy: Any = object.__new__(_proxy_class(kind, kinds.member_counts(kind)))
        object.__setattr__(self.proxy, "handler", self)

    def get(self, name: str) -> Any:
        raise NotImplementedError

    def set(self, name: str, value: Any) -> None:
        """`MISSING` deletes."""
        raise CompileError(
            f"The function sets {name!r} on {self.target!r}, and Tenfold cannot repeat that on each call.",
            "Set it outside the compiled function.",
        )

    def plain_get(self, name: str) -> Any:
        """`object.__getattribute__`."""
        return self.get(name)

    def plain_set(self, name: str, value: Any = MISSING) -> None:
        """`object.__setattr__`, or without a value `object.__delattr__`."""
        self.set(name, value)

    def special(self, name: str) -> Callable[..., Any]:
        """The special method `name`, bound."""
        if name == "__call__":
            return self.hooks.callee(self.target)
        method = kinds.class_member(type(self.target), name).__get__(self.target)
        return lambda *args: method(*map(unwrapped, args))

    def by_identity(self, name: str) -> Callable[..., Any]:
        """The special method `name` of `object`, for an object outside the trace."""
        if name in ("__repr__", "__str__", "__format__"):
            if name != "__repr__":
                # These ask for the next simpler text.
                return getattr(object, name).__get__(self.proxy)
            # The text shows the address.
            self.outside.recorder.guard_identity(self.origin)
            return partial(object.__repr__, self.target)
        self.outside.observes_identities = True
        return getattr(object, name).__get__(self.proxy)


class LibraryHandler(ProxyHandler):
    """A function, class or constant object of a library. Its attributes are taken to stay as they are."""

    def get(self, name: str) -> Any:
        if name == "dtype" and self._is_scalar_type():
            # With this, NumPy accepts the proxy wherever it wants a dtype.
            return np.dtype(self.target)
        value = getattr(self.target, name)
        return self.outside.proxy(value) if callable(value) and not isinstance(value, type) else value

    def _is_scalar_type(self) -> bool:
        return isinstance(self.target, type) and issubclass(self.target, np.generic | int | float | complex)

    def special(self, name: str) -> Callable[..., Any]:
        if name == "__getitem__" and not isinstance(self.target, type):
            return self.hooks.callee(self.target.__getitem__)
        return super().special(name)


class ModuleHandler(ProxyHandler):
    def __init__(self, outside: Outside, target: Any) -> None:
        super().__init__(outside, target)
        is_library = kinds.is_library(target.__name__)
        self._namespace = None if is_library else outside.functions.namespace(vars(target))

    def get(self, name: str) -> Any:
        if self._namespace is not None and (value := self._namespace.load(name)) is not MISSING:
            return value
        value, full_name = getattr(self.target, name), f"{self.target.__name__}.{name}"
        if name.startswith("__"):
            return value
        is_value = isinstance(value, kinds.VALUE_TYPES) or kinds.is_singular(value)
        # Libraries are taken not to be patched. But `sys` and the like have variables.
        if is_value and kinds.package(self.target.__name__) in (*purity.PACKAGES, "tenfold"):
            return value
        is_definition = isinstance(value, type | ModuleType) or kinds.is_stateless(value)
        if is_definition and self._namespace is None and self.target is not builtins:
            return self.outside.reach(Origin.pinned(value, full_name))
        recorder, module = self.outside.recorder, Origin.pinned(self.target, self.target.__name__)
        found = recorder.fetch(Accessor.CLASS_ATTRIBUTE, module, name, value, full_name)
        if is_value and self.target is not builtins:
            return self.outside.hold_value(found)
        return self.outside.reach(found)

    def set(self, name: str, value: Any) -> None:
        if self._namespace is None or value is MISSING:
            super().set(name, value)
        else:
            self._namespace[name] = value


class Opaque(ProxyHandler):
    """An outside object with state that Tenfold can neither read nor guard. It may only be passed along."""

    is_outer = True

    def __init__(self, outside: Outside, origin: Origin) -> None:
        super().__init__(outside, origin.value)
        self.origin = origin

    def refusal(self) -> CompileError:
        target, name = self.target, self.origin.name
        if isinstance(target, np.ndarray) and (problem := array_problem(target)):
            return CompileError(f"The array `{name}` {problem[0]}.", problem[1])
        owner = kinds.receiver(target)
        what = f"a {type(target).__name__}" if owner is None else f"a method of a {type(owner).__name__}"
        return CompileError(
            f"`{name}` is {what}, whose state Tenfold cannot follow from call to call.",
            "Use it outside the compiled function, and pass in the arrays and numbers that it gives.",
        )

    def get(self, name: str) -> Any:
        """A method may be passed along too, as to `debug.callback`."""
        if type(kinds.class_member(type(self.target), name)) not in (FunctionType, MethodDescriptorType):
            raise self.refusal()
        method = self.outside.recorder.attribute(self.origin, name)
        if (known := self.outside.known(method)) is not MISSING:
            return known
        return self.outside.remember(method, type(self)(self.outside, method).proxy)

    def set(self, name: str, value: Any) -> None:
        raise self.refusal()

    def special(self, name: str) -> Callable[..., Any]:
        if kinds.class_member(type(self.target), name) is vars(object).get(name):
            return self.by_identity(name)
        raise self.refusal()
