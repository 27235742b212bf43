"""Refuses what a transformed function does to Python's objects, where that would happen just once."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from types import CellType
from typing import Any

from tenfold.errors import CompileError
from tenfold.frontend.capture import call
from tenfold.frontend.flow import heap
from tenfold.frontend.trees import containers
from tenfold.runtime.plan import MISSING
from tenfold.transforms.standalone import capturing_trace


class StoreDetector:
    """Begins before a function runs. Tells afterwards what it stored, inside the trace and outside."""

    def __init__(self, *roots: Any) -> None:
        self._trace = trace = capturing_trace()
        # The objects of an `Unguarded` function are its own business.
        self._snapshot = trace.flow.within_reach(roots if trace.builder.is_watching else ())

    def first_change(self) -> str | None:
        """What the function did that would have to be done again each time that it runs."""
        snapshot = self._snapshot
        stored = snapshot.undo()
        changes = [self._store(snapshot.holders[x], snapshot.state[x], stored[x]) for x in stored]
        changes += map(_change_of, snapshot.advanced())
        snapshot.apply(stored)
        return next(filter(None, changes), None)

    def _store(self, holder: Any, before: heap.Contents, after: heap.Contents) -> str | None:
        if isinstance(holder, CellType):
            return "assigns to a nonlocal variable"
        name = self._trace.flow.outer_names.get(id(holder))
        for key, item in after.items() if name else ():
            is_below = key not in before and heap.is_overlay(holder)
            old = heap.underlying(holder, key) if is_below else before.get(key, MISSING)
            if item is not old and key != "__warningregistry__":
                is_attribute = isinstance(holder, heap.AttributeOverlay)
                return f"stores into `{name}.{key}`" if is_attribute else f"stores into `{name}[{key!r}]`"
        # `self.w += x` on an array stores the very object that was there.
        return None if heap.is_overlay(holder) else _change_of(holder)


def _change_of(x: Any) -> str:
    return f"changes a {type(x).__name__} from outside it"


@contextmanager
def refusing_stores(role: str, how_often: str, *roots: Any) -> Iterator[None]:
    """Surrounds the call of a function that is given `roots`, and that the program runs `how_often`."""
    detector = StoreDetector(*roots)
    yield
    if change := detector.first_change():
        raise CompileError(
            f"{role} {change}. That would happen once, while compiling, but it runs {how_often}.",
            "Return the new value from it instead, or write into an array.",
        )


def call_body(role: str, function: Callable[..., Any], args: Sequence[Any], *shared: Any) -> Any:
    """Trace a branch or a loop's body. Those of its arguments that are `shared` are the caller's own."""
    with refusing_stores(role, "any number of times", function, *shared):
        return call(function, *args)


@contextmanager
def keeping_containers(role: str, copies: Any) -> Iterator[None]:
    """Surrounds the call of a function that gets the tree `copies`, whose containers are new."""
    before = [(x, heap.contents_of(x) or {}) for x in containers(copies)]
    yield
    for container, contents in before:
        if not heap.is_same(heap.contents_of(container) or {}, contents):
            raise CompileError(
                f"{role} stores into the {type(container).__name__} that it is given. "
                "That is a copy, so the caller would not see the store.",
                "Store into a copy of your own, or write into the arrays that it holds.",
            )


@contextmanager
def uncatchable() -> Iterator[None]:
    """Surrounds a block that may never run. No handler may take its errors for those of the program."""
    try:
        yield
    except Exception as error:
        capturing_trace().uncatchable.append(error)
        raise
