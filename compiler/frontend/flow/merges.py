"""The values that differ between paths. They become the results of a branch, or the carries of a loop."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterable, Sequence
from typing import Any, NamedTuple, TypeAlias

from tenfold.dialects.ten import Value
from tenfold.dialects.types import ArrayType
from tenfold.frontend.flow.paths import DEAD, Path

KeyPath: TypeAlias = tuple[Hashable, ...]
"""Where a value is kept. It is the same each time that a loop's body is traced."""

_SAME_TYPES = "Give it one type, shape and dtype on every path, and a value beforehand."


class Mismatch(Exception):
    """No one object can stand for those that the paths have."""

    def __init__(self, what: str, may_settle: bool = False, way_out: str = _SAME_TYPES) -> None:
        super().__init__(what)
        self.may_settle, self.way_out = may_settle, way_out


class Merge(NamedTuple):
    value: Value
    """It has no handle until the op, or the loop's block, exists."""
    sources: Sequence[Any]
    """One for each path."""
    read: Callable[[Any], Value]
    """Gives the value of a source, inside its path."""


class Merges:
    def __init__(self, paths: Sequence[Path]) -> None:
        self.paths, self._builder = paths, paths[0].trace.builder
        self.by_place: dict[KeyPath, Merge] = {}
        self.signature: dict[KeyPath, Any] = {}
        """All that was decided. Two joins with equal signatures differ in their values alone."""

    def add(
        self, place: KeyPath, type: ArrayType, sources: Sequence[Any], read: Callable[[Any], Value]
    ) -> Value:
        self.by_place[place] = merge = Merge(Value(self._builder, None, type), sources, read)
        self.signature["merge", place] = type
        return merge.value

    def values(self, side: int, places: Iterable[KeyPath] | None = None) -> list[Value]:
        """What one of the paths brings."""
        found = []
        with self.paths[side].entered():
            for value, sources, read in map(
                self.by_place.__getitem__, self.by_place if places is None else places
            ):
                is_dead = sources[side] is DEAD
                found.append(
                    self._builder.full(value.shape, 0, value.dtype) if is_dead else read(sources[side])
                )
        return found

    def bind(self, values: Iterable[Value], places: Iterable[KeyPath] | None = None) -> None:
        for place, value in zip(self.by_place if places is None else places, values, strict=True):
            self.by_place[place].value.handle = value.handle


def living(sources: Iterable[Any]) -> list[Any]:
    return [x for x in sources if x is not DEAD]
