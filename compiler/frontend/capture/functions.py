"""Copies of the user's functions, whose globals, closures and defaults lead to stand-ins."""

from __future__ import annotations

import builtins
import inspect
import operator
import sys
from collections.abc import Iterator
from contextlib import suppress
from types import CellType, CodeType, FunctionType
from typing import TYPE_CHECKING, Any

from tenfold.errors import CompileError, is_library_file
from tenfold.frontend import kinds
from tenfold.frontend.capture.recorder import Origin
from tenfold.frontend.capture.rewrite import HOOKS
from tenfold.frontend.capture.source import (
    as_it_is,
    compares_identities,
    matches_classes,
    nested_codes,
    rewritten,
)
from tenfold.frontend.flow.heap import GlobalsOverlay
from tenfold.frontend.trace import escaped
from tenfold.runtime.plan import MISSING, Accessor, Register

if TYPE_CHECKING:
    from tenfold.frontend.capture.outside import Outside

# The interpreter reads these without asking `__getitem__`.
_MODULE_DETAILS = ("__name__", "__package__", "__spec__", "__loader__", "__file__")

FRAME_READERS = (locals, globals, vars, dir, super)
"""These must be called straight from the user's frame."""

BUILTINS = Origin.pinned(vars(builtins), "builtins")


class Namespace(GlobalsOverlay):
    """Stands for a module's globals. Loads reach the real ones; the dictionary itself takes the stores."""

    def __init__(self, outside: Outside, real: dict[str, Any]) -> None:
        self._outside, self._origin = outside, Origin.pinned(real, "globals()")
        self._seeds = {name: real[name] for name in _MODULE_DETAILS if name in real}
        self._seeds[HOOKS] = hooks = outside.trace.hooks
        self._seeds["__builtins__"] = vars(builtins) | {
            "__import__": hooks.imported,
            "__build_class__": hooks.build_class,
        }
        super().__init__(self._seeds)
        outside.watch(self._origin, self, self._changes)

    @property
    def real(self) -> dict[str, Any]:
        return self._origin.value

    def load(self, name: str) -> Any:
        """The module's own `name`, or `MISSING`."""
        if super().__contains__(name):
            return super().__getitem__(name)
        return self._outside.reach(self._outside.recorder.entry(self._origin, name, name))

    def __getitem__(self, name: str) -> Any:
        if name == HOOKS:
            return self._seeds[HOOKS]
        hooks, value = self._outside.trace.hooks, self.load(name)
        if value is MISSING:
            value = self._builtin(name)
        return hooks.for_frame(value, sys._getframe(1))

    def _builtin(self, name: str) -> Any:
        found = self._outside.recorder.entry(BUILTINS, name, name)
        if (value := self._outside.reach(found)) is MISSING:
            raise KeyError(name)
        return found.value if any(found.value is x for x in FRAME_READERS) else value

    def __contains__(self, name: object) -> bool:
        return isinstance(name, str) and self.load(name) is not MISSING

    def get(self, name: str, default: Any = None) -> Any:
        return self.load(name) if name in self else default

    def __iter__(self) -> Any:
        return iter(self.keys())

    def keys(self) -> Any:
        return self._listed(super().keys())

    def values(self) -> Any:
        return self._listed(super().values())

    def items(self) -> Any:
        return self._listed(super().items())

    def _listed(self, stored: Any) -> Any:
        """A debugger may see the stores. The user's code would take them for all the globals."""
        frame = sys._getframe(1)
        while is_library_file(frame.f_code.co_filename) and frame.f_back is not None:
            frame = frame.f_back
        if type(frame.f_globals) is Namespace:
            raise CompileError("Tenfold cannot list a module's globals.", "Look each one up by its name.")
        return stored

    def seed(self, name: str) -> None:
        """Put a global in the dictionary itself, where the body of a class looks."""
        if not super().__contains__(name) and name in self._origin.value:
            self[name] = self._seeds[name] = self.load(name)
        elif name in BUILTINS.value and not name.startswith("__"):
            self._outside.recorder.guard_identity(self._outside.recorder.entry(BUILTINS, name, name))

    def _changes(self) -> Iterator[tuple[Any, ...]]:
        for name, value in super().items():
            if value is not self._seeds.get(name, MISSING) and name != "__warningregistry__":
                yield operator.setitem, name, value


class Functions:
    def __init__(self, outside: Outside) -> None:
        self._outside, self._recorder = outside, outside.recorder
        self._namespaces: dict[int, Namespace] = {}

    def namespace(self, real: dict[str, Any]) -> Namespace:
        if id(real) not in self._namespaces:
            self._namespaces[id(real)] = Namespace(self._outside, real)
        return self._namespaces[id(real)]

    def copy(self, origin: Origin) -> FunctionType:
        """A function is guarded by its parts, so a closure that is made anew for each call compiles once."""
        real, outside = origin.value, self._outside
        if type(real.__globals__) is Namespace:
            raise escaped()
        self._recorder.guard_identity(self._part(origin, Accessor.CODE, real.__code__))
        if isinstance(origin.operand, Register):
            self._recorder.guard_identity(self._part(origin, Accessor.GLOBALS, real.__globals__))
        code = rewritten(real.__code__) or as_it_is(real.__code__)
        namespace = self.namespace(real.__globals__)
        if not kinds.is_generated(real):
            outside.observes_identities |= compares_identities(code)
        if matches_classes(code):
            outside.guard_abstract_classes()

        closure = real.__closure__ and self._part(origin, Accessor.CLOSURE, real.__closure__)
        cells = self._recorder.items(closure) if closure else []
        known = [outside.known(cell) for cell in cells]
        copies = [
            outside.remember(x, CellType()) if y is MISSING else y for x, y in zip(cells, known, strict=True)
        ]
        copy = outside.remember(origin, FunctionType(code, namespace, real.__name__, None, tuple(copies)))
        copy.__qualname__, copy.__doc__ = real.__qualname__, real.__doc__

        for name, cell, stand_in, earlier in zip(code.co_freevars, cells, copies, known, strict=True):
            if earlier is MISSING:
                self._fill(stand_in, cell, name, code)
        if real.__defaults__:
            defaults = outside.reach(self._part(origin, Accessor.DEFAULTS, real.__defaults__))
            copy.__defaults__ = tuple(outside.trace.hooks.for_code(x, code) for x in defaults)
        if real.__kwdefaults__:
            copy.__kwdefaults__ = outside.reach(
                self._part(origin, Accessor.KEYWORD_DEFAULTS, real.__kwdefaults__)
            )
        for inner in nested_codes(code):
            if not inner.co_flags & inspect.CO_OPTIMIZED:
                for name in inner.co_names:
                    namespace.seed(name)
        return copy

    def _part(self, function: Origin, accessor: Accessor, value: Any) -> Origin:
        return self._recorder.fetch(accessor, function, None, value, accessor.name.lower())

    def _fill(self, copy: CellType, cell: Origin, name: str, code: CodeType) -> None:
        contents = self._recorder.fetch(Accessor.CELL_CONTENTS, cell, None, cell_contents(cell.value), name)
        before = self._outside.reach(contents)
        if before is not MISSING:
            # `super` takes its class straight from the cell.
            before = before if name == "__class__" else self._outside.trace.hooks.for_code(before, code)
            copy.cell_contents = before

        def changes() -> Iterator[tuple[Any, ...]]:
            if (after := cell_contents(copy)) is not before:
                yield (delattr, "cell_contents") if after is MISSING else (setattr, "cell_contents", after)

        self._outside.watch(cell, copy, changes)


def cell_contents(cell: CellType) -> Any:
    with suppress(ValueError):
        return cell.cell_contents
    return MISSING
