"""Notices what a traced function changes among Python's objects: attributes, entries, variables."""

import operator
from collections import deque
from collections.abc import Iterable, Iterator
from functools import partial
from itertools import chain, count
from types import CellType, FunctionType, GeneratorType, MethodType
from typing import Any

import numpy as np

from tenfold.frontend import kinds
from tenfold.frontend.capture import CapturingTrace
from tenfold.frontend.capture.outside import Store
from tenfold.frontend.kinds import slot_names
from tenfold.frontend.wrappers import is_proxy, unwrapped
from tenfold.runtime.plan import MISSING


class ObjectSnapshot:
    """The state of every object that `roots` lead to, apart from what is behind a proxy."""

    def __init__(self, roots: Iterable[Any]) -> None:
        self._states = [(x, held, _progress(x)) for x, held in reachable(roots)]

    def changed(self) -> list[Any]:
        return [
            x
            for x, held, progress in self._states
            if not _identical(held, _held(x)) or progress != _progress(x)
        ]


def reachable(roots: Iterable[Any]) -> Iterator[tuple[Any, list[Any]]]:
    """Each object, with those that it holds."""
    pending, seen = list(roots), {}
    while pending:
        if not is_proxy(found := unwrapped(pending.pop())) and id(found) not in seen:
            seen[id(found)] = found
            yield found, (held := _held(found))
            pending += held


def _held(x: Any) -> list[Any]:
    match x:
        case CellType():
            try:
                return [x.cell_contents]
            except ValueError:
                return []
        case FunctionType():
            return [*(x.__closure__ or ()), x.__defaults__, x.__kwdefaults__]
        case MethodType():
            return [x.__func__, x.__self__]
        case partial():
            return [x.func, x.args, x.keywords]
        case kinds.Inlined():
            return list(getattr(x, "__dict__", {}).values())
        case GeneratorType():
            return list(x.gi_frame.f_locals.values()) if x.gi_frame else []
        case dict():
            held = list(chain.from_iterable(dict.items(x)))
        case list() | tuple() | set() | deque():
            held = list(x)
        case _:
            held = [] if (owner := kinds.receiver(x)) is None else [owner]
    if not isinstance(x, type) and (kinds.is_user_class(type(x)) or kinds.is_plain_class(type(x))):
        held += [getattr(x, name, MISSING) for name in slot_names(type(x))]
        held += chain.from_iterable(vars(x).items()) if kinds.class_member(type(x), "__dict__") else ()
    return held


def _progress(x: Any) -> object:
    """How far an object that gives something new each time has got."""
    if isinstance(x, np.random.Generator | np.random.RandomState):
        return repr(x.__getstate__() or x.bit_generator.state)  # type: ignore[union-attr]
    if isinstance(x, GeneratorType):
        return x.gi_frame and x.gi_frame.f_lasti
    if isinstance(x, Iterator) and not kinds.is_user_class(type(x)):
        return repr(x) if isinstance(x, count) else operator.length_hint(x)
    return None


def _identical(these: list[Any] | tuple[Any, ...], those: list[Any] | tuple[Any, ...]) -> bool:
    return len(these) == len(those) and all(map(operator.is_, these, those))


class StoreDetector:
    """Begins before a function runs. Tells afterwards what it stored, inside the trace and outside."""

    def __init__(self, trace: CapturingTrace, *roots: Any) -> None:
        self._trace, self._replays = trace, len(trace.replays)
        self._stores = self._current_stores()
        # The objects of an `Unguarded` function are its own business.
        roots = roots if trace.builder.is_watching else ()
        self._snapshot = ObjectSnapshot((*roots, *(store.arguments for store in self._stores.values())))

    def _current_stores(self) -> dict[Any, Store]:
        return {(x.target, x.apply, repr(x.arguments[:1])): x for x in self._trace.outside.stores()}

    def first_change(self) -> str | None:
        """What the function did that would have to be done again each time that it runs."""
        if len(self._trace.replays) > self._replays:
            return f"calls {self._trace.replays[-1][0].__name__}"
        before, after = self._stores, self._current_stores()
        for key, store in (before | after).items():
            if key not in before:
                is_same = self._restores(store)
            else:
                is_same = key in after and _identical(before[key].arguments[1:], store.arguments[1:])
            if not is_same:
                return f"stores into {_target_text(store)}"
        for changed in self._snapshot.changed():
            if isinstance(changed, CellType):
                return "assigns to a nonlocal variable"
            return f"changes a {type(changed).__name__} from outside it"
        return None

    def _restores(self, store: Store) -> bool:
        """`self.w += x` on an array stores the very object that was there."""
        if len(store.arguments) != 2 or not isinstance(store.arguments[0], str):
            return False
        recorder, (name, value) = self._trace.recorder, store.arguments
        fetch = recorder.entry if isinstance(store.target.value, dict) else recorder.attribute
        return self._trace.outside.reach(fetch(store.target, name)) is value


def _target_text(store: Store) -> str:
    target, key = store.target, store.arguments[:1]
    if isinstance(target.value, CellType):
        return "a nonlocal variable"
    if isinstance(target.value, dict | list):
        return f"`{target.name}{list(key)}`"
    return f"`{target.name}.{key[0]}`"
