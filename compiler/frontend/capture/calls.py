"""Decides what a call does while tracing.

The user's code is traced. A function that Tenfold implements goes there. Python's own tools for containers
and functions just run, on stand-ins. Other numerical functions are evaluated if their arguments are known,
and are otherwise host calls, as `print` and the clocks are. Anything else might have an effect, and is
refused.
"""

from __future__ import annotations

import argparse
import contextlib
import dataclasses
import operator
import sys
import warnings
from collections import Counter, OrderedDict, deque
from collections.abc import Iterable
from functools import partial, reduce
from types import FrameType, FunctionType, MethodType, ModuleType
from typing import TYPE_CHECKING, Any, TypeVar

import numpy as np

from tenfold.errors import CompileError
from tenfold.frontend import kinds
from tenfold.frontend.capture import classes, formatting, labelled, libraries, progress, purity, unusual
from tenfold.frontend.capture.functions import FRAME_READERS, Namespace
from tenfold.frontend.capture.host_objects import HostObject
from tenfold.frontend.capture.host_policy import HostFunction
from tenfold.frontend.capture.proxies import handler_of
from tenfold.frontend.capture.purity import IMPURE_NAMES, once_only
from tenfold.frontend.capture.recorder import Origin
from tenfold.frontend.capture.recursion import Recursions, may_recur
from tenfold.frontend.capture.traps import errstate
from tenfold.frontend.containers import builtins, ordering
from tenfold.frontend.flow import heap
from tenfold.frontend.flow.python_sums import python_sum
from tenfold.frontend.flow.variants import Variant, variant_among
from tenfold.frontend.registry import OVERRIDES, Function, lookup, name_of
from tenfold.frontend.scalars import concrete
from tenfold.frontend.stand_ins import StandIn, marker_of, stand_in_of
from tenfold.frontend.texts import DeferredText, forced
from tenfold.frontend.tracer import Tracer
from tenfold.frontend.wrappers import is_proxy, unwrapped

if TYPE_CHECKING:
    from tenfold.frontend.capture.tracing import CapturingTrace

FunctionT = TypeVar("FunctionT", bound=Function)

# These packages reach their arguments only through Python's protocols, which stand-ins answer.
_TRANSPARENT = frozenset((
    "abc", "argparse", "bisect", "builtins", "collections", "contextlib", "copy", "dataclasses", "enum",
    "functools", "heapq", "itertools", "numbers", "operator", "re", "string", "textwrap", "types", "typing",
    "warnings",
))  # fmt: skip
_PURE = purity.PACKAGES
_APPLYING = frozenset(("builtins", "functools", "itertools", "operator", "bisect", "heapq"))
_REFUSED = (
    *(open, input, exec, eval, breakpoint, argparse.ArgumentParser),
    *(contextlib.chdir, contextlib.redirect_stderr, contextlib.redirect_stdout, contextlib.suppress),
)
_OF_HOST_OBJECTS = (len, bool, int, float, complex, next, sum, min, max, sorted, list, any, all)
_NEED_REAL_MEMORY = (bytes, bytearray, memoryview)
_PLAIN_ACCESS = {"__getattribute__": "plain_get", "__setattr__": "plain_set", "__delattr__": "plain_set"}


def takes_stand_ins(function: FunctionT) -> FunctionT:
    """Marks a function of Tenfold's that is given its arguments as they are, opaque objects included."""
    vars(function)["takes_stand_ins"] = True
    return function


def resolve(trace: CapturingTrace, function: Any) -> Function:
    if is_proxy(function):
        handler = handler_of(function)
        if not callable(handler.target):
            raise TypeError(f"{type(handler.target).__name__!r} object is not callable")
        return handler.special("__call__")
    if type(function) is FunctionType and type(function.__globals__) is Namespace:
        return partial(trace.hooks.recursions.call, function) if may_recur(function.__code__) else function
    if isinstance(kinds.receiver(function), StandIn | Recursions):
        return function
    if type(function) is Variant:
        return function
    if type(function) is MethodType and type(function.__self__) in builtins.OWNERS:
        return partial(builtins.call_method, function.__self__, function.__name__)
    if isinstance(function, kinds.Inlined):
        return resolve(trace, function.__wrapped__)
    if kinds.is_user_function(function):
        return resolve(trace, trace.outside.reach(Origin.pinned(function, name_of(function))))
    if type(function) is MethodType and _is_resolved_unbound(function.__func__):
        return partial(resolve(trace, function.__func__), function.__self__)
    if kinds.is_made_by_python(function):
        return function
    if kinds.is_user_class(function):
        return partial(_construct, trace, function)
    if type(function) in (operator.attrgetter, operator.methodcaller):
        return partial(_with_owners, trace, function)
    if not callable(function) or type(function) in (partial, HostFunction):
        return function
    if not isinstance(function, type) and kinds.is_user_class(type(function)):
        return resolve(trace, trace.outside.proxy(function))
    return _resolve_library(trace, function)


def is_harmless(value: Any, attributes: Iterable[str]) -> bool:
    """Whether a library's module, class or routine has no state, if only these attributes of it are used."""
    is_module = isinstance(value, ModuleType)
    if not (is_module or isinstance(value, type) or kinds.is_stateless(value)):
        return False
    words = {*(value.__name__ if is_module else kinds.home(value)).split("."), getattr(value, "__name__", "")}
    if not words.union(attributes if is_module else ()).isdisjoint(
        ("random", "warnings", "_py_warnings", *IMPURE_NAMES)
    ):
        return False
    package = kinds.package(value.__name__) if is_module else _package(value)
    return package in _TRANSPARENT | _PURE and value not in (*_REFUSED, print, globals)


def _is_resolved_unbound(function: Any) -> bool:
    if is_proxy(function) or isinstance(function, kinds.Inlined) or kinds.is_user_function(function):
        return True
    return type(function) is FunctionType and (_package(function) not in _PURE or bool(lookup(function)))


def _package(function: Any) -> str:
    """With `_operator` counted as `operator`, and `_py_warnings` as `warnings`."""
    return kinds.package(kinds.home(function)).removeprefix("_py_").lstrip("_")


def _resolve_library(trace: CapturingTrace, function: Any) -> Function:
    owner, name = kinds.receiver(function), getattr(function, "__name__", None)
    if progress.class_behind(function):
        return partial(progress.start, trace, function)
    if kinds.as_builtin(function) is not function:
        return kinds.as_builtin(function)
    if _package(function) in kinds.LABELLED_PACKAGES:
        raise labelled.refusal(f"The function calls {name_of(function)}")
    if function is vars:
        return partial(_variables, trace)
    if function in FRAME_READERS:
        return function
    if function is print:
        return partial(_print, trace)
    if function in (type, isinstance, issubclass):
        return partial(classes.ask, trace, function)
    if function in (id, hash):
        return partial(_address if function is id else _hash, trace)
    if function in _NEED_REAL_MEMORY:
        return partial(_with_real_arrays, function)
    if function in (np.asarray, np.ascontiguousarray):
        return partial(
            unusual.as_plain_array, trace, partial(libraries.compiled, trace, lookup(function), function)
        )
    if function is np.errstate:
        return errstate
    if function is np.seterr:
        return trace.settings.seterr
    if function is np.geterr:
        return trace.traps.geterr
    if function is warnings.warn:
        return trace.traps.warn
    if function is dataclasses.replace:
        return partial(_replace, trace)
    if name in _PLAIN_ACCESS and getattr(function, "__objclass__", None) is object:
        return partial(_access_plainly, trace, name, *([] if owner is None else [owner]))
    if type(owner) in builtins.OWNERS and not isinstance(function, type):
        return partial(builtins.call_method, owner, function.__name__)
    if isinstance(owner, str) and name in ("format", "join"):
        return partial(_text_method, trace, name, owner)
    if function in (str, repr, ascii, format):
        return lambda *args, **keywords: formatting.text(
            trace, function, *map(trace.hooks.operand, args), **keywords
        )
    if (
        traced := getattr(function, "__dict__", {}).get("traces_as")
        if type(function) is FunctionType
        else None
    ):
        return traced

    package, implementation = _package(function), lookup(function)
    if package == "tenfold" and getattr(function, "takes_stand_ins", False):
        return function
    if package == "tenfold" or (implementation and package != "builtins"):
        return partial(libraries.compiled, trace, implementation or function, implementation and function)
    may_be_overridden = id(function) in OVERRIDES or (package in _PURE and owner is None)
    if may_be_overridden and (replacement := trace.outside.override_of(function)) is not None:
        return resolve(trace, replacement)
    if package in _PURE or (kinds.is_homeless(function) and not isinstance(function, type)):
        return libraries.foreign(trace, function)
    if function in _REFUSED or kinds.is_homeless(function):
        raise once_only(function)
    if package not in _TRANSPARENT:
        return libraries.foreign(trace, function)
    if (package in _APPLYING and (owner is None or name == "sort")) or function in (
        deque,
        Counter,
        OrderedDict,
    ):
        return partial(_apply, trace, function)
    is_for_strings = type(owner) is str or package == "re"
    return partial(_with_strings if is_for_strings else _with_views, trace, implementation or function)


def _print(trace: CapturingTrace, /, *args: Any, **keywords: Any) -> None:
    trace.host.show(trace.settings.as_now(print), *args, **keywords)


def _text_method(trace: CapturingTrace, name: str, owner: str, /, *args: Any, **keywords: Any) -> Any:
    if name == "join" and len(args) == 1 and heap.as_a_whole(args[0]) is None:
        args = (list(trace.hooks.operand(args[0])),)
    return _with_owners(trace, partial(formatting.text, trace, getattr(str, name), owner), *args, **keywords)


def _with_strings(trace: CapturingTrace, function: Function, /, *args: Any, **keywords: Any) -> Any:
    return _with_views(trace, function, *forced(args), **keywords)


def _with_views(trace: CapturingTrace, function: Function, /, *args: Any, **keywords: Any) -> Any:
    """A marker is not for Python's own code to find."""
    if (variant := variant_among(args, keywords, inside=False)) is not None:
        return variant._substituting(partial(_with_views, trace, function), args, keywords)
    return function(*(trace.hooks.operand(x) if marker_of(x) else x for x in args), **keywords)


def _with_real_arrays(function: Function, /, *args: Any, **keywords: Any) -> Any:
    return function(*(x.__array__() if type(x) is Tracer else concrete(x) for x in args), **keywords)


def _apply(trace: CapturingTrace, function: Function, /, *args: Any, **keywords: Any) -> Any:
    """For `len`, `map` or `getattr`, which may run the user's methods or call their first argument."""
    looked_at = args[:2] if function is setattr else args[:1] if function in ordering.CHANGING else args
    if function is not partial and (variant := variant_among(looked_at, {}, inside=False)) is not None:
        return variant._substituting(partial(_apply, trace, function), args, keywords)
    if function in (getattr, setattr, delattr, hasattr, int, float):
        args = tuple(str(x) if type(x) is DeferredText else x for x in args)
    if args and function in _OF_HOST_OBJECTS and isinstance(found := stand_in_of(args[0]), HostObject):
        return trace.host.call(function, args, keywords, is_pure=found.example is not None)
    if (result := trace.consume(function, args, keywords)) is not NotImplemented:
        return result
    operands = [trace.hooks.operand(x) for x in args]
    if function not in (partial, dict) and callable(key := keywords.get("key")):
        keywords["key"] = lambda item: resolve(trace, key)(item)
    if function is getattr and len(args) > 1 and isinstance(args[1], str) and args[1] == "__class__":
        return trace.hooks.class_of(args[0])
    if function is hasattr and len(args) == 2 and isinstance(args[0], Tracer):
        unusual.require_not_of_a_file(trace, *args[:2])
        operands = list(args)
    elif args and function in (getattr, setattr, delattr, hasattr):
        operands = [trace.hooks.owner(args[0]), *args[1:]]
    elif args and function is sum:
        operands[0] = items = list(operands[0])
        if any(is_proxy(trace.hooks.operand(item)) for item in items):
            start = args[1] if len(args) > 1 else keywords.get("start", 0)
            return reduce(lambda a, b: trace.hooks.operand(a) + trace.hooks.operand(b), items, start)
        return python_sum(*operands, **keywords)
    elif args and function in (map, filter, partial, reduce) and callable(args[0]):
        operands[0] = lambda *rest, **more: resolve(trace, args[0])(*rest, **more)
        operands[0].stands_for = args[0]
    return (lookup(function) or function)(*operands, **keywords)


def _with_owners(trace: CapturingTrace, function: Function, /, *args: Any, **keywords: Any) -> Any:
    """For a function that reads its arguments' attributes, which may be those of their classes."""

    def owner(value: Any) -> Any:
        is_users = kinds.is_user_class(value) or kinds.is_plain_class(type(value))
        is_users |= function is vars and type(value) is FunctionType
        return trace.hooks.owner(value) if is_users and not is_proxy(value) else value

    return function(*map(owner, args), **{name: owner(x) for name, x in keywords.items()})


def _variables(trace: CapturingTrace, *args: Any) -> Any:
    return _with_owners(trace, vars, *args) if args else _locals_of(sys._getframe(1))


def _locals_of(frame: FrameType) -> Any:
    """From Python 3.13 on, a function's `f_locals` is a live view, and `locals()` a copy."""
    return frame.f_locals if isinstance(frame.f_locals, dict) else dict(frame.f_locals)


def _address(trace: CapturingTrace, value: Any, /) -> Any:
    """`id`. That of an outside object is a run-time value, since it may be a key in an outside dictionary."""
    if origin := trace.outside.origin_of(value):
        trace.outside.observes_identities = True
        return trace.outside.reach(trace.recorder.computed(id, origin, name=f"id({origin.name})"))
    return id(unwrapped(value))


def _hash(trace: CapturingTrace, value: Any, /) -> Any:
    origin = trace.outside.origin_of(value) if is_proxy(value) else None
    if origin and type(origin.value).__hash__ is object.__hash__:
        return trace.outside.reach(trace.recorder.computed(hash, origin, name=f"hash({origin.name})"))
    return hash(trace.hooks.operand(value))


def _access_plainly(trace: CapturingTrace, name: str, target: Any, *args: Any) -> Any:
    """`object.__setattr__` and its kin, which must not act on a proxy itself."""
    if name == "__getattribute__" and kinds.is_user_class(type(target)):
        target = trace.hooks.owner(target)
    if is_proxy(target):
        return getattr(handler_of(target), _PLAIN_ACCESS[name])(*args)
    return getattr(object, name)(target, *args)


def _construct(trace: CapturingTrace, cls: Any, /, *args: Any, **keywords: Any) -> Any:
    if kinds.class_member(type(cls), "__call__") is not vars(type)["__call__"]:
        raise CompileError(
            f"Tenfold cannot trace how the metaclass of {cls.__name__} makes an instance.",
            "Make the object outside the compiled function and pass it in.",
        )
    new = resolve(trace, cls.__new__) if kinds.is_user_function(cls.__new__) else cls.__new__
    made = new(cls) if new is object.__new__ else new(cls, *args, **keywords)
    if isinstance(made, cls):
        trace.unfollowed.watch(type(made))
        trace.outside.guard_members(type(made))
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
