"""The memory behind traced arrays. Aliases share one storage, and a write gives it a new pure value."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from typing import TYPE_CHECKING, NamedTuple

from tenfold.dialects.ten import Value
from tenfold.dialects.types import Shape
from tenfold.errors import CompileError
from tenfold.frontend import layout
from tenfold.frontend.scope import Scope
from tenfold.frontend.trace import active_trace, escaped

if TYPE_CHECKING:
    from tenfold.frontend.tracer import Tracer


def _active_scope() -> Scope | None:
    trace = active_trace()
    return None if trace is None else trace.scope


class Spoiled(Value):
    """What a storage holds after a write that may or may not have reached it."""

    __slots__ = ("error",)

    def __init__(self, before: Value, error: CompileError) -> None:
        super().__init__(before.builder, None, before.type)
        self.error = error


class Original(NamedTuple):
    """Where `holds`, the array `copy` is really `array`."""

    copy: Tracer
    array: Tracer
    holds: Value


class Storage:
    """A root buffer. `value` has its logical shape; `strides`, in bytes, say how NumPy would lay it out."""

    __slots__ = (
        *("_value", "exported", "is_outdated", "links", "originals", "rows", "scope", "strides"),
        *("writeable", "written"),
    )

    def __init__(self, value: Value, strides: Iterable[int], writeable: bool = True) -> None:
        self.scope = _active_scope()
        self._value = value
        self.strides: Shape = tuple(strides)
        self.writeable = writeable
        self.written = False
        self.exported = False
        """Untraced code holds a copy that it takes for this memory, and would miss a write."""
        self.is_outdated: Callable[[], bool] | None = None
        """Tells whether that code has written its copy."""
        self.rows: int | None = None
        """If its first axis is endless, how much of that is in use."""
        self.links: dict[Storage, Value | CompileError] = {}
        """The storages that may be the same memory, each with the condition: see flow/aliases.py."""
        self.originals: dict[Storage, Original] = {}
        """If it holds a copy that a join has made, the arrays that this may stand for."""

    @property
    def value(self) -> Value:
        return self._value

    @property
    def stale(self) -> bool:
        return self.scope is not None and self.scope.ended

    def current(self) -> Value:
        """The value, for use in the running trace."""
        if self.stale:
            raise escaped(self._value.type)
        if isinstance(self._value, Spoiled):
            raise self._value.error
        if self.is_outdated and self.is_outdated():
            raise CompileError(
                "This array shares its memory with a library's object, which has changed it since.",
                "Take the array from that object after the change, or give the object a copy.",
            )
        if (scope := _active_scope()) and scope is not self.scope:
            scope.touched.add(self)
        return self._value

    def write(self, value: Value) -> None:
        """Every write to a traced array ends here."""
        assert value.type == self.current().type
        if self.exported:
            raise CompileError(
                "This array was handed to code that Tenfold cannot trace, which would not see this write.",
                "Hand that code a copy: np.array(x).",
            )
        self.assign(value)
        if self.links:
            self.spread(self.links)

    def spread(self, linked: Iterable[Storage]) -> None:
        """Pass the contents on to those of its linked storages that are this memory."""
        scope, value = _active_scope(), self._value
        for other in linked:
            if other.stale or (scope and (self, other) in scope.dormant):
                continue
            if isinstance(link := self.links[other], CompileError):
                other.assign(Spoiled(other.value, link))
            elif not isinstance(other.value, Spoiled):
                other.assign(value if isinstance(value, Spoiled) else link.select(value, other.current()))

    def assign(self, value: Value) -> None:
        """Like `write`, for this storage alone."""
        if (trace := active_trace()) and trace.scope is not self.scope:
            trace.scope.overwritten.setdefault(self, self._value)
        if trace and trace.journal is not None:
            trace.journal.append((self, self._value))
        self._value = value
        self.written = True

    def reset(self, value: Value, scope: Scope | None) -> None:
        """Give it a value that `scope` can see, when the block that made or wrote it ends."""
        self._value, self.scope = value, scope


class ViewOrCopy(Storage):
    """What NumPy makes a view for some lengths and a copy for others. Only a write could tell which."""

    __slots__ = ("_seen", "_source")

    def __init__(self, value: Value, source: Storage, axes: Sequence[int]) -> None:
        super().__init__(value, layout.dense(value.shape, value.dtype.itemsize, axes))
        self._source, self._seen = source, source.value

    def current(self) -> Value:
        if self._source.value is not self._seen and not isinstance(self._source.value, Spoiled):
            raise self._refusal()
        return super().current()

    def write(self, value: Value) -> None:
        super().write(value)
        self._source.assign(Spoiled(self._source.value, self._refusal()))

    def _refusal(self) -> CompileError:
        return CompileError(
            "Whether this array is a view depends on a run-time size, and it or its source is written.",
            "Make it a copy, with flatten() or copy().",
        )
