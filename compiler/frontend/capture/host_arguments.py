"""Copies of what a host call is given, as it is at the call. The program's later writes do not reach them."""

from __future__ import annotations

import dis
import gc
from collections import Counter, OrderedDict, defaultdict, deque
from collections.abc import Iterable, Sequence
from enum import Enum
from functools import partial
from types import CellType, CodeType, FunctionType, MethodType, ModuleType
from typing import TYPE_CHECKING, Any

import numpy as np

from tenfold.dialects.affine.sizes import Size
from tenfold.errors import CompileError
from tenfold.frontend import kinds, views
from tenfold.frontend.capture.escaped_objects import plain_code, seal_within
from tenfold.frontend.capture.functions import Namespace, cell_contents
from tenfold.frontend.capture.host_policy import HostFunction
from tenfold.frontend.capture.objects import Instance
from tenfold.frontend.capture.proxies import handler_of
from tenfold.frontend.capture.source import nested_codes
from tenfold.frontend.choices.choice import Choice
from tenfold.frontend.flow import failures, heap
from tenfold.frontend.registry import Function
from tenfold.frontend.stand_ins import stand_in_of
from tenfold.frontend.texts import DeferredText
from tenfold.frontend.tracer import Composite, Scalar, Tracer
from tenfold.frontend.wrappers import is_proxy, unwrapped
from tenfold.loading import sole_plugin
from tenfold.runtime.plan import MISSING

if TYPE_CHECKING:
    from tenfold.frontend.capture.recorder import Origin
    from tenfold.frontend.capture.tracing import CapturingTrace

_FARTHEST = 10_000
"""So many outside objects are searched for one that the trace has changed."""


class Reader(Enum):
    """Who gets the arguments."""

    PRINTER = "It shows them, and keeps nothing."
    LIBRARY = "It gets the user's functions compiled."
    USER = "It gets the user's functions and objects as they are."


class Made(Composite):
    """What `function` makes of these arguments, when the program gets there."""

    def __init__(self, function: Function, *arguments: Any) -> None:
        self._function, self._arguments = function, arguments

    def decompose(self) -> tuple[Function, tuple[Any, ...]]:
        return self._function, self._arguments


class Arguments:
    def __init__(self, trace: CapturingTrace, reader: Reader) -> None:
        self._trace, self._outside, self._reader = trace, trace.outside, reader
        self.originals: list[Tracer] = []
        self.arrays: list[Tracer] = []
        """The copy of each of those."""
        self.containers: list[Any] = []
        """The copies that the callee could change."""
        self.objects: list[Any] = []
        """The handlers of the host's own objects."""
        self.positional: Sequence[Any] = ()
        self.has_callbacks = False
        self._copies: dict[int, tuple[Any, Any]] = {}

    def copy(self, value: Any, *, is_exposed: bool = True) -> Any:
        """Unless it `is_exposed`, only a compiled function of the user's will see it."""
        value = unwrapped(value)
        if self._reader is Reader.LIBRARY and is_exposed and _is_users(value):
            if not callable(value):
                raise CompileError(
                    f"A library would run the methods of this {value.__class__.__name__} as plain Python.",
                    "Pass arrays and functions, or ask for that with tenfold.host_call.",
                )
            self.has_callbacks = True
            return Made(sole_plugin("callbacks").for_libraries, self.copy(value, is_exposed=False))
        if id(value) not in self._copies:
            self._copies[id(value)] = value, value
            self._copies[id(value)] = value, self._copy(value, partial(self.copy, is_exposed=is_exposed))
        return self._copies[id(value)][1]

    def _copy(self, value: Any, part: Function) -> Any:
        kind, origin = type(value), self._outside.origin_of(value)
        if kind is np.ndarray and isinstance(adopted := self._trace.hooks.operand(value), Tracer):
            return part(adopted)
        if isinstance(value, Scalar | Size | DeferredText):
            return value
        if isinstance(value, Tracer) and not isinstance(value, Choice):
            self.originals.append(value)
            self.arrays.append(views.copy(value, "K"))
            return self.arrays[-1]
        if (found := stand_in_of(value)) is not None and is_proxy(value):
            found.require_current()  # type: ignore[attr-defined]
            self.objects.append(found)
            return value
        if origin and self._reader is Reader.USER and kind is not tuple:
            seal_within(self._outside.escaped_objects, origin.value)
            self.require_current(origin)
            return value
        if (whole := heap.as_a_whole(value)) is not None:
            function, parts = whole.decompose()
            return Made(function, *map(part, parts))
        copy = self._container(value, origin, part)
        if copy is not value and heap.contents_of(copy) is not None:
            self.containers.append(copy)
        return copy

    def _container(self, value: Any, origin: Origin | None, part: Function) -> Any:
        kind = type(value)
        if kind in (tuple, list, set):
            return kind(map(part, value))
        if kind is deque:
            return Made(deque, list(map(part, value)), value.maxlen)
        if issubclass(kind, tuple) and hasattr(kind, "_fields"):
            return tuple.__new__(kind, map(part, value))
        if isinstance(value, Exception):
            parts = value.args, tuple(vars(value)), tuple(vars(value).values())
            return Made(partial(failures.rebuilt, kind), *map(part, parts))
        if kind is slice:
            return slice(*map(part, (value.start, value.stop, value.step)))
        if kind in (dict, OrderedDict, defaultdict, Counter):
            copy = value.copy()
            for key, x in value.items():
                copy[key] = part(x)
            return copy
        if kind is HostFunction and value.method:
            return Made(getattr, *map(part, value.method))
        if kind is MethodType:
            return Made(MethodType, part(value.__func__), part(value.__self__))
        if kind is partial:
            return Made(_partial, part(value.func), part(value.args), part(value.keywords))
        if kind is FunctionType and "stands_for" in vars(value):
            return part(vars(value)["stands_for"])
        if (
            kind is FunctionType
            and type(value.__globals__) is Namespace
            and self._reader is not Reader.PRINTER
        ):
            return self._function(value, origin, part)
        if origin and self._is_current(origin.value):
            return value
        if (state := _state_of(value)) is not None:
            return kinds.rebuild(value.__class__, tuple(state), tuple(map(part, state.values())))
        return value

    def _function(self, made: FunctionType, origin: Origin | None, part: Function) -> Made:
        """Its closure is copied. Its globals are the real ones."""
        code, owner = (
            (origin.value.__code__, origin.value) if origin else plain_code(self._outside, made.__code__)
        )
        if not self._is_current(*_named_globals(code, owner.__globals__)):
            raise _out_of_date(f"the globals of {code.co_qualname}")
        for step in (x for inner in nested_codes(code) for x in dis.get_instructions(inner)):
            if step.opname == "STORE_DEREF" and step.argval in code.co_freevars:
                raise CompileError(
                    f"{code.co_qualname} assigns to `{step.argval}`, of which a host call has only a copy.",
                    "Return the new value instead.",
                )
        cells = dict(zip(made.__code__.co_freevars, made.__closure__ or (), strict=True))
        contents = [cell_contents(cells[name]) for name in code.co_freevars]
        closure = tuple(() if x is MISSING else (part(x),) for x in contents)
        make = partial(_make_function, code, owner.__globals__)
        return Made(make, part(made.__defaults__), part(made.__kwdefaults__), closure)

    def require_current(self, origin: Origin) -> None:
        if not self._is_current(origin.value):
            raise _out_of_date(f"`{origin.name}`")

    def _is_current(self, *roots: Any) -> bool:
        """Whether these outside objects lead to nothing that the trace has changed, but not yet in fact."""
        changed = {id(x.origin.value) for storage, x in self._trace.inputs.buffers.items() if storage.written}
        for store in self._outside.stores():
            is_global = store.target.name == "globals()"
            changed.add(
                hash((id(store.target.value), store.arguments[0])) if is_global else id(store.target.value)
            )
        return not changed or changed.isdisjoint(_reachable(roots))


def _is_users(value: Any) -> bool:
    if stand_in_of(value) is not None or isinstance(value, Tracer | tuple | list | dict):
        return False
    if type(value) is partial:
        return _is_users(value.func) or any(map(_is_users, value.args))
    if type(value) is MethodType:
        return _is_users(value.__func__)
    is_instance = kinds.is_user_class(value.__class__) and not isinstance(value, type)
    return (
        is_instance or kinds.is_user_function(value) or isinstance(value, kinds.Inlined) or _stands_for(value)
    )


def _stands_for(value: Any) -> bool:
    return (
        type(value) is FunctionType and "stands_for" in vars(value) and _is_users(vars(value)["stands_for"])
    )


def _state_of(value: Any) -> dict[str, Any] | None:
    """The attributes of one of the user's objects."""
    if is_proxy(value):
        handler = handler_of(value)
        is_plain = isinstance(handler, Instance) and not hasattr(handler.cls, "__del__")
        return handler.state(slots=True) if is_plain else None  # type: ignore[attr-defined]
    return heap.contents_of(value) if heap.is_instance(value) and not hasattr(value, "__del__") else None


class _Global(tuple[dict[str, Any], str]):
    """One name in a module."""


def _named_globals(code: CodeType, namespace: dict[str, Any]) -> list[_Global]:
    return [_Global((namespace, name)) for inner in nested_codes(code) for name in inner.co_names]


def _reachable(roots: Iterable[Any]) -> set[int]:
    """The identities of the user's objects that the roots lead to, and a hash for each global."""
    pending, seen = list(roots), set[int]()
    while pending and len(seen) < _FARTHEST:
        x = pending.pop()
        if (key := hash((id(x[0]), x[1])) if type(x) is _Global else id(x)) in seen:
            continue
        seen.add(key)
        if type(x) is _Global:
            pending.append(x[0].get(x[1]))
        elif kinds.is_user_function(x):
            pending += [*(x.__closure__ or ()), x.__defaults__, *_named_globals(x.__code__, x.__globals__)]
        elif isinstance(x, tuple | list | dict | CellType | MethodType | partial) or heap.is_instance(x):
            pending += (y for y in gc.get_referents(x) if not isinstance(y, ModuleType | int | float | str))
        elif kinds.is_user_class(x):
            pending += vars(x).values()
    return seen


def _out_of_date(what: str) -> CompileError:
    return CompileError(
        f"A host call can reach {what}, and would not see what the compiled function has changed there.",
        "Pass the arrays and numbers that it needs as arguments.",
    )


def _partial(function: Function, args: tuple[Any, ...], keywords: dict[str, Any]) -> Function:
    return partial(function, *args, **keywords)


def _make_function(
    code: CodeType, namespace: dict[str, Any], defaults: Any, named: Any, closure: Any
) -> Function:
    function = FunctionType(
        code, namespace, None, defaults, tuple(CellType(*contents) for contents in closure)
    )
    function.__kwdefaults__ = named
    return function
