"""The objects outside a trace, and the stand-ins that the traced function gets in their place.

The function never holds a mutable outside object. An array is a tracer, a container or a function is a copy
with stand-ins in it, and anything else is behind a proxy. So whatever it reads has an origin and a guard, and
what it stores stays in the trace until a plan repeats it.
"""

from __future__ import annotations

import abc
import copyreg
import functools
import operator
from collections import deque
from collections.abc import Callable, Iterator
from decimal import Decimal
from functools import partial
from types import FunctionType, MethodType, ModuleType
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from tenfold.errors import CompileError
from tenfold.frontend import kinds
from tenfold.frontend.capture import host_forms as forms
from tenfold.frontend.capture import outer_containers
from tenfold.frontend.capture.caches import cached, dispatching
from tenfold.frontend.capture.equality import ORDERED
from tenfold.frontend.capture.escaped_objects import EscapedObjects, Sealed
from tenfold.frontend.capture.foreign_arrays import is_foreign, trace_foreign
from tenfold.frontend.capture.functions import Functions
from tenfold.frontend.capture.host_objects import HostObject
from tenfold.frontend.capture.host_policy import is_hosted_object
from tenfold.frontend.capture.inputs import is_run_time_scalar
from tenfold.frontend.capture.jitted import as_numba_runs
from tenfold.frontend.capture.labelled import Labelled, is_labelled
from tenfold.frontend.capture.objects import Enumeration, EnumMemberHandler, Inner, Instance, UserClass
from tenfold.frontend.capture.outer_containers import OuterContainer
from tenfold.frontend.capture.proxies import LibraryHandler, ModuleHandler, Opaque, Proxy, ProxyHandler
from tenfold.frontend.capture.recorder import Origin
from tenfold.frontend.capture.traps import require_no_traps
from tenfold.frontend.capture.wide_inputs import is_wide_input, wide_input
from tenfold.frontend.flow.retries import COMPOUNDS_ON_THE_HOST
from tenfold.frontend.kinds import python_function_of
from tenfold.frontend.process_settings import DECIMAL_CONTEXT
from tenfold.frontend.records import Records, is_plain_record
from tenfold.frontend.registry import OVERRIDES, name_of
from tenfold.frontend.trace import escaped
from tenfold.frontend.tracer import Tracer, array_problem
from tenfold.runtime.plan import MISSING, Accessor, Constant, HasLength

if TYPE_CHECKING:
    from tenfold.frontend.capture.tracing import CapturingTrace


class Store(NamedTuple):
    """`apply(target, *arguments)`, to be replayed after each call."""

    target: Origin
    apply: Callable[..., Any]
    arguments: tuple[Any, ...]


class Outside:
    def __init__(self, trace: CapturingTrace, escaped_objects: EscapedObjects) -> None:
        self.trace, self.recorder, self.escaped_objects = trace, trace.recorder, escaped_objects
        self.functions = Functions(self)
        self.observes_identities = False
        self.made_classes: set[type] = set()
        """Those that the traced code defines, which are not outside at all."""
        self._classes: set[type] = set()
        self._reached: dict[Origin, Any] = {}
        self._origins: dict[int, Origin] = {}
        self._mutable: dict[int, tuple[Origin, Any]] = {}
        self._handlers: dict[int, ProxyHandler] = {}
        self._watchers: list[tuple[Origin, Callable[[], Iterator[tuple[Any, ...]]]]] = []

    def origin_of(self, stand_in: object) -> Origin | None:
        return self._origins.get(id(stand_in))

    def copies(self) -> list[tuple[Origin, Any]]:
        """Each mutable object that has been reached, with its stand-in."""
        return list(self._mutable.values())

    def mutable_origins(self) -> list[Origin]:
        return [origin for origin, _ in self._mutable.values()]

    def watch(self, target: Origin, holder: Any, changes: Callable[[], Iterator[tuple[Any, ...]]]) -> None:
        """When the trace ends, `changes` gives each store into `target` as `(apply, *arguments)`.

        Until then `holder` takes those stores.
        """
        self.trace.flow.notice(holder, target.name)
        self._watchers.append((target, changes))

    def stores(self) -> list[Store]:
        watchers = list(self._watchers)
        return [Store(target, x[0], x[1:]) for target, changes in watchers for x in changes()]

    def remember(self, origin: Origin, stand_in: Any) -> Any:
        """Make `stand_in` the only one for its object. Comes before its contents, which may lead back."""
        self._mutable[id(origin.value)] = origin, stand_in
        self._origins[id(stand_in)] = origin
        return stand_in

    def known(self, origin: Origin) -> Any:
        """The stand-in of an object that another path has reached, or `MISSING`."""
        if id(origin.value) not in self._mutable:
            return MISSING
        first, stand_in = self._mutable[id(origin.value)]
        self.recorder.guard_identity(origin, first.operand)
        return stand_in

    def reach(self, origin: Origin) -> Any:
        """The stand-in for the object at `origin`."""
        if origin not in self._reached:
            with self.trace.outermost():
                self._reached[origin] = stand_in = self._stand_in(origin)
            cls = stand_in if kinds.is_made_by_python(stand_in) else type(stand_in)
            if kinds.is_user_class(cls) or kinds.is_user_enumeration(cls):
                self.trace.unfollowed.watch(cls)
        return self._reached[origin]

    def _stand_in(self, origin: Origin) -> Any:
        value, recorder = origin.value, self.recorder
        if issubclass(type(value), Tracer | Proxy):
            raise escaped()
        if isinstance(value, kinds.Spec) or (isinstance(value, np.ndarray) and not array_problem(value)):
            return self._traced(origin, self.trace.inputs.array(origin))
        if is_run_time_scalar(value):
            return self._traced(origin, self.trace.inputs.scalar(origin))
        if is_wide_input(self.trace, value):
            return self._traced(origin, wide_input(self.trace, origin))
        if value is MISSING or kinds.is_singular(value):
            recorder.guard_identity(origin)
            return value
        if isinstance(value, kinds.VALUE_TYPES) and kinds.is_immutable(value):
            return self.hold_value(origin)
        if isinstance(value, type | ModuleType) or (
            kinds.is_stateless(value) and not kinds.is_library_closure(value)
        ):
            # A bound method is made anew each time that it is fetched.
            (recorder.guard_identity if kinds.receiver(value) is None else recorder.guard_equality)(origin)
            return value if isinstance(value, type) else self.proxy(value)
        if id(value) in OVERRIDES:
            recorder.guard_identity(origin)
            return self.override_of(value)
        if (stand_in := self.known(origin)) is not MISSING:
            return stand_in
        recorder.guard_type(origin)
        return self._copy(origin)

    def hold_value(self, origin: Origin) -> Any:
        """The immutable object at `origin`, which from now on is guarded to keep its value."""
        self.recorder.guard_value(origin)
        if kinds.is_user_class(type(origin.value)) and hasattr(origin.value, "__dict__"):
            self.recorder.guard(HasLength(self.recorder.attribute(origin, "__dict__").operand, 0))
        members = origin.value if isinstance(origin.value, tuple | frozenset) else [origin.value]
        if any(isinstance(x, Decimal) for x in members):
            self.trace.settings.rely_on(DECIMAL_CONTEXT)
        return origin.value

    def guard_members(self, cls: type) -> None:
        """Those that a trace uses are guarded one by one. But the absence of `__bool__` counts too."""
        if cls not in self._classes:
            self._classes.add(cls)
            for base in cls.__mro__:
                is_users = kinds.is_user_class(base) or kinds.is_user_enumeration(base)
                if is_users and base not in self.made_classes:
                    # `copy` and `pickle` would add their note to the class later.
                    copyreg._slotnames(base)  # type: ignore[attr-defined]
                    self.recorder.guard(HasLength(Constant(vars(base)), len(vars(base))))

    def guard_abstract_classes(self) -> None:
        """For a question that no hook sees, and whose answer `ABC.register` may change."""
        self.recorder.guard_equality(self.recorder.computed(abc.get_cache_token, name="abstract classes"))

    def override_of(self, function: Any) -> Any:
        """The stand-in for the user's replacement of `function`, or None. It is guarded either way."""
        entry = self.recorder.entry(Origin.pinned(OVERRIDES, "overrides"), id(function))
        self.recorder.guard_identity(entry)
        return (
            None if entry.value is MISSING else self.reach(Origin.pinned(entry.value[1], name_of(function)))
        )

    def _traced(self, origin: Origin, tracer: Tracer) -> Tracer:
        self._origins.setdefault(id(tracer), origin)
        return tracer

    def _copy(self, origin: Origin) -> Any:
        value = origin.value
        match value:
            case _ if self.escaped_objects.holds(value):
                return self.remember(origin, Sealed(self, origin).proxy)
            case _ if forms.is_compound(value) and not self.trace.flow.retries.is_treated(
                COMPOUNDS_ON_THE_HOST
            ):
                compound = forms.COMPOUNDS[type(value)]
                self.recorder.outcome(compound.admits, origin)
                parts = self.recorder.computed(compound.parts_of, origin, name=origin.name)
                return self.remember(origin, compound.stand_in(self.reach(parts)))
            case _ if is_hosted_object(value) and type(value) is not np.vectorize:
                return self.remember(origin, HostObject(self, value, is_real=True, origin=origin).proxy)
            case _ if is_hosted_object(kinds.receiver(value)) and not kinds.is_stateless(value):
                self.recorder.guard_equality(origin)
                owner = Origin.pinned(value.__self__, origin.name.rpartition(".")[0] or origin.name)
                return getattr(self.reach(owner), value.__name__)
            case _ if is_foreign(value):
                return self.remember(origin, trace_foreign(self.trace.inputs, origin))
            case _ if is_labelled(value):
                return self.remember(origin, Labelled(self, origin).proxy)
            case np.ndarray() if type(value) in (np.ndarray, np.recarray) and is_plain_record(value.dtype):
                return self.remember(origin, self._records(origin))
            case _ if (function := python_function_of(value)) is not None:
                self.recorder.guard_identity(origin)
                return as_numba_runs(self.trace, self.reach(Origin.pinned(function, origin.name)))
            case np.vectorize():
                self.recorder.guard_identity(origin)
                function = self.reach(self.recorder.attribute(origin, "pyfunc"))
                return self.trace.call(
                    np.vectorize, function, value.otypes, None, value.excluded, False, value.signature
                )
            case tuple() if type(value) is tuple or hasattr(value, "_fields"):
                copy = tuple.__new__(type(value), outer_containers.entries(self, self.recorder.items(origin)))
                return self.with_attributes(origin, copy)
            case list() | dict() | set():
                return OuterContainer(self, origin).stand_in()
            case deque() if type(value) is deque:
                return OuterContainer(self, origin).stand_in()
            case frozenset() if type(value) is frozenset:
                members = outer_containers.keys_of(self, origin)
                is_in_order = all(map(operator.is_, same := frozenset(members), members))
                return self.remember(origin, same if is_in_order else ORDERED[frozenset](members))
            case slice():
                return slice(*self._attributes(origin, "start", "stop", "step"))
            case kinds.Inlined():
                return self.reach(self.recorder.attribute(origin, "__wrapped__"))
            case FunctionType() if kinds.home(value) == "numpy._core._ufunc_config":
                # `np.errstate` as a decorator. Compiled code has no floating-point warnings to set.
                require_no_traps(value)
                return self.reach(self.recorder.attribute(origin, "__wrapped__"))
            case FunctionType() if value.__qualname__ == "singledispatch.<locals>.dispatch":
                self.recorder.guard_identity(origin)
                return self.remember(origin, dispatching(self, origin))
            case FunctionType() if not kinds.is_library_closure(value):
                return self.functions.copy(origin)
            case MethodType() if not kinds.is_stateless(value.__func__) or _is_traceable(value.__self__):
                function = self.recorder.fetch(
                    Accessor.METHOD_FUNCTION, origin, None, value.__func__, origin.name
                )
                owner = self.recorder.fetch(Accessor.METHOD_SELF, origin, None, value.__self__, "self")
                return self._method(self.reach(function), self.reach(owner))
            case functools.partial():
                function, args, keywords = self._attributes(origin, "func", "args", "keywords")
                bound = functools.partial(self.trace.hooks.callee(function), *args, **keywords)
                if any(not name.startswith("__") for name in vars(value)):
                    bound.__dict__ = self._attributes(origin, "__dict__")[0]
                return self.remember(origin, bound)
            case property():
                return property(*self._attributes(origin, "fget", "fset", "fdel"))
            case _ if isinstance(value, kinds.LruCache):
                return self.remember(origin, cached(self, origin))
        handler = Instance(self, origin) if kinds.is_plain_class(type(value)) else Opaque(self, origin)
        return self.remember(origin, handler.proxy)

    def _method(self, function: Any, owner: Any) -> MethodType:
        if type(function) is FunctionType:
            owner = self.trace.hooks.for_code(owner, function.__code__)
        return MethodType(function, owner)

    def _attributes(self, origin: Origin, *names: str) -> list[Any]:
        return [self.reach(self.recorder.attribute(origin, name)) for name in names]

    def _records(self, origin: Origin) -> Records:
        recorder, dtype = self.recorder, origin.value.dtype
        recorder.guard_equality(recorder.attribute(origin, "dtype"))
        fields = (
            recorder.computed(partial(_field_of, x), origin, name=f"{origin.name}[{x!r}]")
            for x in dtype.names
        )
        return Records(dtype, tuple(map(self.reach, fields)), type(origin.value))

    def hold_number(self, origin: Origin) -> None:
        """It is reached as a guarded constant."""
        if origin not in self._reached:
            self.trace.inputs.guard_value(origin)
            self._reached[origin] = origin.value

    def with_attributes(self, origin: Origin, copy: Any) -> Any:
        if kinds.is_user_class(type(copy)) and hasattr(copy, "__dict__"):
            object.__setattr__(copy, "__dict__", *self._attributes(origin, "__dict__"))
        return copy

    def unchanging(self, origin: Origin, copy: dict[str, Any]) -> Any:
        """Refuse the trace if it changes `copy`."""

        def contents() -> set[Any]:
            return {(key, id(x)) for key, x in copy.items()}

        before = contents()

        def changes() -> Iterator[tuple[Any, ...]]:
            if contents() != before:
                raise CompileError(
                    f"The function changes `{origin.name}`, and Tenfold cannot repeat that on each call.",
                    "Assign to attributes or to a dictionary's entries, or return the new value.",
                )
            yield from ()

        self.watch(origin, copy, changes)
        return copy

    # Proxies for objects that have no origin of their own

    def handler(self, target: Any) -> ProxyHandler:
        """For a module, a class, a library's callable, or an object that the trace has made."""
        if id(target) not in self._handlers:
            if isinstance(target, ModuleType):
                kind: type[ProxyHandler] = ModuleHandler
            elif kinds.is_user_class(target):
                kind = UserClass
            elif kinds.is_user_enumeration(target):
                kind = Enumeration
            elif kinds.is_user_class(type(target)) and not isinstance(target, type):
                kind = Inner
                self.trace.unfollowed.watch(type(target))
            elif kinds.is_user_enumeration(type(target)):
                kind = EnumMemberHandler
            else:
                kind = LibraryHandler
            self._handlers[id(target)] = kind(self, target)
        return self._handlers[id(target)]

    def proxy(self, target: Any) -> Any:
        return self.handler(target).proxy

    def existing_handler(self, target: object) -> ProxyHandler | None:
        return self._handlers.get(id(target))


def _field_of(name: str, records: Any) -> Any:
    return np.asarray(records)[name]


def _is_traceable(owner: object) -> bool:
    return isinstance(owner, type | dict | list | tuple) or kinds.is_plain_class(type(owner))
