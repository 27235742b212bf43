"""Which objects a joined container may really be.

After `best = old if worse else new` the trace holds a third list, with the joined entries. Its lineage keeps
`best is old` from being answered wrongly. And if `old` came from outside, a run-time tag tells whether the
caller must get that very object back. A tag that nothing reads is dead code.
"""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from tenfold.errors import user_line
from tenfold.frontend.flow.paths import DEAD
from tenfold.frontend.flow.retries import Obstacle, Suspect
from tenfold.frontend.tracer import Scalar

_NEW = -1


class _Descent(NamedTuple):
    objects: dict[int, Any]
    """All that it may be, itself included, by identity."""
    suspect: Suspect
    tag: Any
    """The number of the outside object that it is, or `_NEW`."""


class Lineage:
    def __init__(self, is_outer: Callable[[Any], Any]) -> None:
        self._is_outer = is_outer
        self._descents: dict[int, _Descent] = {}
        self._numbers: dict[int, int] = {}
        """Of the outside objects, by their identity."""

    def note(self, made: Any, sources: Sequence[Any], suspect: Suspect, join: Callable[..., Any]) -> None:
        """`made` stands for `sources`, one for each path. `join` does the same for numbers."""
        if id(made) not in self._descents:
            objects = {k: x for source in sources if source is not DEAD for k, x in self._all(source).items()}
            is_tagged = any(map(self._is_outer, objects.values()))
            tag = join([x if x is DEAD else self._tag(x) for x in sources]) if is_tagged else _NEW
            self._descents[id(made)] = _Descent(objects | {id(made): made}, suspect, tag)

    def _all(self, x: Any) -> dict[int, Any]:
        return self._descents[id(x)].objects if id(x) in self._descents else {id(x): x}

    def _tag(self, x: Any) -> Any:
        if id(x) in self._descents:
            return self._descents[id(x)].tag
        return self._numbers.setdefault(id(x), len(self._numbers)) if self._is_outer(x) else _NEW

    def require_distinct(self, left: Any, right: Any) -> None:
        """For `is`, between two objects of the trace."""
        if not self._all(left).keys().isdisjoint(self._all(right)):
            suspects = [self._descents[id(x)].suspect for x in (left, right) if id(x) in self._descents]
            cause = "Whether these are one object depends on array data."
            raise Obstacle(cause, "Keep that in a flag of its own.", user_line(), *suspects)

    def originals(self, x: Any) -> tuple[Any, dict[int, Any]] | None:
        """The tag of `x`, and the outside objects that it may be, by their tags."""
        descent = self._descents.get(id(x))
        if descent is None or (isinstance(descent.tag, Scalar) and descent.tag.storage.stale):
            return None
        found = {self._numbers[key]: y for key, y in descent.objects.items() if key in self._numbers}
        return (descent.tag, found) if found else None
