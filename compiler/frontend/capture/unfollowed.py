"""Guards the methods that Python calls by itself, such as the `__lt__` that `sorted` runs.

No hook comes between Python and an object that has no proxy, so such a method runs as it is, on its real
globals. A profile function, set once there is such an object, notices which ones do. All that they name is
then guarded by value. Where that is not possible, the trace is refused.
"""

from __future__ import annotations

import dis
import enum
import gc
from collections.abc import Iterator
from contextlib import ExitStack
from types import FrameType, FunctionType, ModuleType
from typing import TYPE_CHECKING, Any

from tenfold.errors import CompileError, Line
from tenfold.frontend import kinds
from tenfold.frontend.capture.calls import is_harmless
from tenfold.frontend.capture.functions import BUILTINS, Namespace, cell_contents
from tenfold.frontend.capture.inputs import is_run_time_scalar
from tenfold.frontend.capture.purity import profiling
from tenfold.frontend.capture.recorder import Origin
from tenfold.frontend.capture.source import nested_codes
from tenfold.runtime.plan import MISSING, Accessor

if TYPE_CHECKING:
    from tenfold.frontend.capture.tracing import CapturingTrace

_CONSTRUCTORS = ("__new__", "__init__", "__post_init__")


class Unfollowed(ExitStack):
    """Watches until its `with` block ends."""

    def __init__(self) -> None:
        super().__init__()
        self._classes: dict[type, None] = {}
        self._watched: dict[int, FunctionType] = {}
        """By the identity of their code."""
        self._ran: dict[FunctionType, None] = {}
        self._may_start = False

    def __enter__(self) -> Unfollowed:
        self._may_start = True
        self.callback(setattr, self, "_may_start", False)
        return self

    def watch(self, cls: type) -> None:
        """The traced code holds an instance of `cls`."""
        if cls in self._classes:
            return
        self._classes[cls] = None
        self._watched |= {id(function.__code__): function for function in _implicit_methods(cls)}
        if self._watched and self._may_start:
            self._may_start = False
            self.enter_context(profiling(self._notice))

    def _notice(self, frame: FrameType, event: str, _: object) -> None:
        function = self._watched.get(id(frame.f_code)) if event == "call" else None
        if function is not None and frame.f_globals is function.__globals__:
            self._ran[function] = None

    def has_run(self, frame: FrameType) -> None:
        """A library has called the user's code, as a ufunc from `np.frompyfunc` does."""
        if not any(function.__code__ is frame.f_code for function in self._ran):
            found = (x for x in gc.get_referrers(frame.f_code) if type(x) is FunctionType)
            self._ran |= {x: None for x in found if not kinds.is_generated(x)}

    def guard(self, trace: CapturingTrace) -> None:
        pending = list(self._ran)
        for function in pending:
            callees = _Reads(trace, function).hold_all(list(self._classes))
            pending += [callee for callee in callees if callee not in pending]


class _Reads:
    """What one function can reach by the names in its code."""

    def __init__(self, trace: CapturingTrace, function: FunctionType) -> None:
        self._trace, self._recorder, self._function = trace, trace.recorder, function
        codes = list(nested_codes(function.__code__))
        self._steps = [step for code in codes for step in dis.get_instructions(code)]
        self._names = dict.fromkeys(name for code in codes for name in code.co_names)
        self._visited: set[tuple[int, str]] = set()
        self._callees: dict[FunctionType, None] = {}

    def hold_all(self, classes: list[type]) -> list[FunctionType]:
        """Guard it, for arguments of any of `classes`. Gives the user's functions among it."""
        function, recorder = self._function, self._recorder
        free, namespace = function.__code__.co_freevars, Origin.pinned(function.__globals__, "globals()")
        for step in self._steps:
            action, _, place = step.opname.partition("_")
            if action == "IMPORT" or (action in ("STORE", "DELETE") and self._is_shared(place, step.argval)):
                raise self._refusal(step.argval)
            if step.opname == "LOAD_GLOBAL":
                self._hold(found := recorder.entry(namespace, step.argval, step.argval), namespace.value)
                if found.value is MISSING:
                    self._hold(recorder.entry(BUILTINS, found.name, found.name))
        for name, cell in zip(free, function.__closure__ or (), strict=True):
            holder = Origin.pinned(cell, name)
            self._hold(recorder.fetch(Accessor.CELL_CONTENTS, holder, None, cell_contents(cell), name), cell)
        for default in (*(function.__defaults__ or ()), *(function.__kwdefaults__ or {}).values()):
            self._hold(Origin.pinned(default, repr(default)))
        for cls in classes:
            self._hold_attributes(cls)
        return list(self._callees)

    def _is_shared(self, place: str, name: str) -> bool:
        if place == "DEREF":
            return name in self._function.__code__.co_freevars
        return place == "GLOBAL" or (place == "ATTR" and self._function.__name__ not in _CONSTRUCTORS)

    def _hold(self, origin: Origin, holder: object = MISSING) -> None:
        value, recorder = origin.value, self._recorder
        if any(store.target.value is holder for store in self._trace.stores):
            # The trace's stores have not reached the real object.
            raise self._refusal(origin.name)
        if is_run_time_scalar(value):
            self._trace.inputs.guard_value(origin)
        elif isinstance(value, kinds.VALUE_TYPES) and kinds.is_immutable(value):
            self._trace.outside.hold_value(origin)
        elif type(value) is tuple:
            recorder.guard_type(origin)
            for item in recorder.items(origin):
                self._hold(item)
        else:
            recorder.guard_identity(origin)
            if functions := list(_functions_in(value)):
                self._callees |= {x: None for x in functions if not kinds.is_generated(x)}
            elif _is_users_namespace(value):
                self._hold_attributes(value, *_CONSTRUCTORS)
            elif not (value is MISSING or kinds.is_singular(value) or is_harmless(value, self._names)):
                raise self._refusal(origin.name)

    def _hold_attributes(self, owner: Any, *implied: str) -> None:
        """Those of a module, of a class, and of an enumeration's members."""
        holders = [x for x in getattr(owner, "__mro__", [owner]) if _is_users_namespace(x)]
        for holder in (*holders, *(owner if isinstance(owner, enum.EnumType) else ())):
            for name in filter(vars(holder).__contains__, (*self._names, *implied)):
                member = vars(holder)[name]
                is_field = hasattr(type(member), "__set__") and not any(_functions_in(member))
                is_inherited = name in implied and not any(_functions_in(member))
                if not (is_field or is_inherited or (id(holder), name) in self._visited):
                    self._visited.add((id(holder), name))
                    pinned = Origin.pinned(holder, name), Origin.pinned(name, name)
                    self._hold(self._recorder.computed(_own, *pinned, name=name), holder)

    def _refusal(self, name: str) -> CompileError:
        code = self._function.__code__
        return CompileError(
            f"Python has called {code.co_qualname} by a route that Tenfold cannot follow, "
            f"and it uses `{name}`.",
            "Call it by name from the compiled function, for instance through a `key=`.",
            Line(code.co_filename, code.co_firstlineno),
        )


def _own(holder: object, name: str) -> Any:
    return vars(holder).get(name, MISSING)


def _is_users_namespace(value: object) -> bool:
    if isinstance(value, ModuleType):
        return not kinds.is_library(value.__name__)
    return kinds.is_user_class(value) or kinds.is_user_enumeration(value)


def _functions_in(member: Any) -> Iterator[FunctionType]:
    """The user's function, if any, that a member of a class runs and the trace has not defined."""
    if isinstance(member, property | enum.property):
        member = member.fget
    elif isinstance(member, staticmethod | classmethod):
        member = member.__func__
    if kinds.is_user_function(member) and type(member.__globals__) is not Namespace:
        yield member


def _implicit_methods(cls: type) -> Iterator[FunctionType]:
    for base in filter(_is_users_namespace, cls.__mro__):
        for name, member in vars(base).items():
            is_special = name.startswith("_") and name.endswith("_")
            is_followed = name in _CONSTRUCTORS and not issubclass(cls, BaseException)
            if (is_special and not is_followed) or isinstance(member, property | enum.property):
                yield from (x for x in _functions_in(member) if not kinds.is_generated(x))
