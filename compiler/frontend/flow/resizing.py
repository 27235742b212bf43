"""Joins sizes. Where paths disagree on one, it becomes a size from data, which the join binds."""

from collections.abc import Sequence
from typing import Any

from tenfold.dialects.affine.sizes import (
    LARGEST_SIZE,
    USUAL_HINT,
    Size,
    Symbol,
    highest,
    hint,
    is_exactly,
    is_from_data,
    lowest,
    provably,
)
from tenfold.dialects.dtypes import INDEX
from tenfold.dialects.ten import Value
from tenfold.dialects.types import array_type
from tenfold.frontend.affine import assume_between
from tenfold.frontend.flow.merges import KeyPath, Merges, Mismatch, living
from tenfold.frontend.flow.paths import DEAD, BlockPath


class SizeJoin:
    def __init__(self, merges: Merges) -> None:
        self._merges, self._sizes = merges, merges.paths[0].trace.data_sizes
        self._joined: dict[tuple[Any, ...], tuple[KeyPath, Symbol, Value]] = {}
        """Arrays whose sizes are equal on every path have one size afterwards too."""

    def common(self, sizes: Sequence[Any]) -> int | None:
        """A size that is visible after the join, and that each path has by what it assumes."""
        if len(set(present := living(sizes))) == 1 and not is_from_data(present[0]):
            return present[0]
        for candidate in present:
            pairs = zip(sizes, self._merges.paths, strict=True)
            is_equal = (x is DEAD or is_exactly(self._refined(x - candidate, path), 0) for x, path in pairs)
            if self._sizes.is_visible(candidate) and provably(candidate, ">=", 0) and all(is_equal):
                return candidate
        return None

    def join(self, place: KeyPath, sizes: Sequence[Any]) -> int:
        if (size := self.common(sizes)) is not None:
            return size
        entry, present = self._merges.paths[0], living(sizes)
        is_branch = isinstance(entry, BlockPath)
        if not (is_branch or is_from_data(*present) or entry.may_resize()):
            raise Mismatch("", may_settle=True)
        pairs = zip(sizes, self._merges.paths, strict=True)
        key = tuple(x if x is DEAD else self._refined(x, path) for x, path in pairs)
        if key not in self._joined:
            # A loop's bounds would need a fixpoint of their own.
            low, high = (
                (min(map(lowest, present)), max(map(highest, present))) if is_branch else (0, LARGEST_SIZE)
            )
            usual = max(*map(hint, present), 2 if is_branch else USUAL_HINT)
            value = self._merges.add((*place, "size"), array_type((), INDEX), sizes, self._sizes.value)
            self._joined[key] = place, self._sizes.new_symbol(max(low, 0), high, usual), value
        self._merges.signature["size", place], symbol, _ = self._joined[key]
        return Size.of(symbol)

    def is_new(self, size: int) -> bool:
        return any(is_exactly(size - Size.of(symbol), 0) for _, symbol, _ in self._joined.values())

    def bind(self) -> None:
        """Comes when the merges are bound."""
        for _, symbol, value in self._joined.values():
            assume_between(value, symbol.low, symbol.high)
            self._sizes.bind(symbol, value)

    def _refined(self, size: int, path: Any) -> int:
        return self._sizes.refined(size, path.scope if isinstance(path, BlockPath) else None)
