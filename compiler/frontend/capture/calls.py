"""Decides what a call does while tracing.

The user's code is traced. A function that Tenfold implements goes there. Python's own tools for containers
and functions just run, on stand-ins. Other numerical functions are evaluated if their arguments are known.
`print` and `warnings.warn` are replayed after each call. Everything else could have an effect, and is refused.
"""

from __future__ import annotations

import contextlib
import dataclasses
import warnings
from collections.abc import Callable
from functools import partial
from types import FunctionType, MethodType, MethodWrapperType
from typing import TYPE_CHECKING, Any

from tenfold.errors import CompileError
from tenfold.frontend.capture import kinds
from tenfold.frontend.capture.constants import evaluate, is_impure
from tenfold.frontend.capture.functions import Namespace
from tenfold.frontend.capture.outside import resized
from tenfold.frontend.capture.proxies import Library, Opaque, handler_of, is_proxy, unwrapped
from tenfold.frontend.capture.recorder import Origin
from tenfold.frontend.registry import Function, lookup, name_of

if TYPE_CHECKING:
    from tenfold.frontend.capture.tracing import CapturingTrace

# These packages reach their arguments only through Python's protocols, which stand-ins answer.
_TRANSPARENT = frozenset(
    ["abc", "builtins", "collections", "contextlib", "copy", "dataclasses", "enum", "functools", "heapq", "bisect", "itertools", "numbers", "operator", "re", "string", "textwrap", "types", "typing", "warnings", "argparse"]
)
_PURE = frozenset((*kinds.NUMERICAL_PACKAGES, "math", "cmath", "statistics", "fractions", "decimal"))
_APPLYING = frozenset(("builtins", "functools", "itertools", "operator"))
_REFUSED = (open, input, exec, eval, breakpoint, contextlib.suppress)
_RESIZING = frozenset(("append", "clear", "extend", "insert", "pop", "remove"))
_PLAIN_ACCESS = {"__getattribute__": "plain_get", "__setattr__": "plain_set", "__delattr__": "plain_set"}


def resolve(trace: CapturingTrace, function: Any) -> Function:
    if is_proxy(function):
        handler = handler_of(function)
        if not callable(handler.target):
            raise TypeError(f"{type(handler.target).__name__!r} object is not callable")
        return handler.special("__call__")
    if type(function) is FunctionType and type(function.__globals__) is Namespace:
        return function
    if kinds.is_user_function(function) or isinstance(function, kinds.Inlined):
        return resolve(trace, trace.outside.reach(Origin.pinned(function, name_of(function))))
    if type(function) is MethodType and _is_resolved_unbound(function.__func__):
        return partial(resolve(trace, function.__func__), function.__self__)
    if kinds.is_user_class(function) and not issubclass(function, BaseException):
        return partial(_construct, trace, function)
    if not callable(function) or type(function) is partial:
        return function
    if not isinstance(function, type) and kinds.is_user_class(type(function)):
        return resolve(trace, trace.outside.proxy(function))
    return _resolve_library(trace, function)


def _is_resolved_unbound(function: Any) -> bool:
    if is_proxy(function) or isinstance(function, kinds.Inlined) or kinds.is_user_function(function):
        return True
    return type(function) is FunctionType and (_package(function) not in _PURE or bool(lookup(function)))


def _package(function: Any) -> str:
    """With `_operator` counted as `operator`."""
    return kinds.package(kinds.home(function)).lstrip("_")


def _resolve_library(trace: CapturingTrace, function: Any) -> Function:
    if function is print or function is warnings.warn:
        return partial(trace.replay, function)
    if function is dataclasses.replace:
        return partial(_replace, trace)
    if function in (type, isinstance, issubclass, super):
        return _introspection(function)
    if (access := _plain_access(function)) is not None:
        return access

    package, implementation = _package(function), lookup(function)
    if package == "tenfold" or (implementation and package != "builtins"):
        return partial(_call_unwrapped, implementation or function)
    if isinstance(function, type) and issubclass(function, BaseException):
        return function
    if (owner := kinds.receiver(function)) is not None:
        if isinstance(owner, list) and function.__name__ in _RESIZING and trace.outside.origin_of(owner):
            raise resized(trace.outside.origin_of(owner))  # type: ignore[arg-type]
        if isinstance(owner, type | tuple | list | dict | BaseException) and package not in _PURE:
            if kinds.is_user_class(owner if isinstance(owner, type) else type(owner)):
                return function
    if package in _TRANSPARENT and function not in _REFUSED:
        if function in (locals, globals, vars, dir) or owner is not None or package not in _APPLYING:
            return implementation or function
        return partial(_apply, trace, implementation or function)
    if package in _PURE:
        return partial(_evaluate_if_pure, trace, function)
    if kinds.is_user_class(function) or (
        isinstance(function, type) and not kinds.is_library(function.__module__)
    ):
        return function
    raise once_only(function)


def once_only(function: Any) -> CompileError:
    return CompileError(
        f"{name_of(function)} would run only once, while compiling, and not on each call.",
        "Call it outside the compiled function and pass in what it gives.",
    )


def _evaluate_if_pure(trace: CapturingTrace, function: Any, /, *args: Any, **keywords: Any) -> Any:
    if is_impure(function, args, keywords):
        raise once_only(function)
    return evaluate(trace, function, args, keywords, refusal=partial(once_only, function))


def _plain_argument(value: Any) -> Any:
    if type(value) in (tuple, list) and any(map(is_proxy, value)):
        return type(value)(map(_plain_argument, value))
    if is_proxy(value) and isinstance(handler := handler_of(value), Opaque):
        raise handler.refusal()
    return unwrapped(value)


def _call_unwrapped(function: Function, /, *args: Any, **keywords: Any) -> Any:
    return function(*map(_plain_argument, args), **{key: _plain_argument(x) for key, x in keywords.items()})


def _apply(trace: CapturingTrace, function: Function, /, *args: Any, **keywords: Any) -> Any:
    """For `len`, `map` or `getattr`, which may run the user's methods or call their first argument."""
    hooks = trace.hooks
    if args and (function in (getattr, setattr, delattr) or getattr(function, "__name__", "") == "hasattr"):
        return function(hooks.owner(args[0]), *args[1:])
    if args and function in (map, partial):
        args = (_late(trace, args[0]), *args[1:])
    return function(*map(hooks.operand, args), **keywords)


def _late(trace: CapturingTrace, function: Any) -> Any:
    """`function`, to be resolved when it is called."""
    return trace.outside.proxy(function) if isinstance(function, type) else function


def _introspection(function: Any) -> Function:
    def real(value: Any) -> Any:
        if type(value) is tuple:
            return tuple(map(real, value))
        return handler_of(value).target if is_proxy(value) else value

    def introspect(*args: Any) -> Any:
        if function is super:
            return super(real(args[0]), *args[1:])
        return (lookup(function) or function)(*map(real, args))

    # Without arguments, `super` must be called from the user's own frame.
    return super if function is super else introspect


def _plain_access(function: Any) -> Function | None:
    """`object.__setattr__` and its kin, bound or not, which must not act on a proxy itself."""
    name = getattr(function, "__name__", None)
    if name not in _PLAIN_ACCESS or getattr(function, "__objclass__", None) is not object:
        return None

    def access(target: Any, *args: Any) -> Any:
        if is_proxy(target) and not isinstance(handler_of(target), Library | Opaque):
            return getattr(handler_of(target), _PLAIN_ACCESS[name])(*args)
        return getattr(target if is_proxy(target) else object, name)(
            *([] if is_proxy(target) else [target]), *args
        )

    return partial(access, function.__self__) if type(function) is MethodWrapperType else access


def _construct(trace: CapturingTrace, cls: Any, /, *args: Any, **keywords: Any) -> Any:
    if kinds.class_member(type(cls), "__call__") is not vars(type)["__call__"]:
        raise CompileError(
            f"Tenfold cannot trace how the metaclass of {cls.__name__} makes an instance.",
            "Make the object outside the compiled function and pass it in.",
        )
    if cls.__new__ is object.__new__:
        made = object.__new__(cls)
    else:
        new: Callable[..., Any] = (
            resolve(trace, cls.__new__) if kinds.is_user_function(cls.__new__) else cls.__new__
        )
        made = new(cls, *args, **keywords)
    if isinstance(made, cls):
        if cls.__init__ is not object.__init__:
            resolve(trace, trace.hooks.owner(made).__init__)(*args, **keywords)
        elif cls.__new__ is object.__new__ and (args or keywords):
            raise TypeError(f"{cls.__name__}() takes no arguments")
    return made


def _replace(trace: CapturingTrace, instance: Any, /, **changes: Any) -> Any:
    """`dataclasses.replace`, with the constructor traced."""
    owner, fields = trace.hooks.owner(instance), dataclasses.fields(instance.__class__)
    kept = {x.name: getattr(owner, x.name) for x in fields if x.init and x.name not in changes}
    return _construct(trace, instance.__class__, **kept, **changes)
