"""Store sinking: a write that reaches an array through a link waits until the loop has ended.

Passing a write on costs a select of the whole array (see aliases.py), which a step that writes one element
cannot afford. It may wait unless the body uses that array. There are two kinds of such links:

- Between arrays that are older than the loop.
- From a carry to an older array that only moves between carries, as in `a, b = b, a`. When the loop ends, its
  contents are in whichever carry it has got to.

Each round assumes that a link may wait, until one shows otherwise.
"""

from __future__ import annotations

from collections import defaultdict
from typing import TYPE_CHECKING

from tenfold.dialects.ten import Value
from tenfold.frontend.flow.paths import BlockPath
from tenfold.frontend.storage import Storage

if TYPE_CHECKING:
    from tenfold.frontend.flow.regions import Join
    from tenfold.frontend.flow.trace import FlowTrace


class DeferredLinks:
    def __init__(self, trace: FlowTrace) -> None:
        self._trace = trace
        self._awake: set[tuple[Storage, Storage]] = set()
        self._holders: dict[Storage, list[Storage]] = {}
        """Each array that is taken to move, with the carries that it may be."""
        self._owed: set[Storage] = set()
        """Those of them that are written."""
        self._eager: set[Storage] = set()
        """Those that have turned out to need each write at once."""

    def defer(self, body: BlockPath, head: Join) -> None:
        flow, made = self._trace.flow, set(head.storages)
        flow.linked = [x for x in flow.linked if not x.stale]
        older = {(x, y) for x in flow.linked for y, link in x.links.items() if type(link) is Value}
        older |= {(y, x) for x, y in older}
        body.scope.dormant |= {pair for pair in older - self._awake if made.isdisjoint(pair)}

        holders: dict[Storage, list[Storage]] = defaultdict(list)
        for carry in head.aliases.storages:
            for array in carry.links:
                if array not in made and array not in self._eager and not array.stale:
                    holders[array].append(carry)
        self._holders = {
            array: carries
            for array, carries in holders.items()
            if len(carries) > 1 and all(type(x.links[array]) is Value for x in carries)
        }
        moving = [(carry, array) for array, carries in self._holders.items() for carry in carries]
        body.scope.dormant.update(moving)
        body.scope.owed = [(carry, array) for carry, array in moving if array in self._owed]

    def revise(self, body: BlockPath, written: set[Storage], joined: Join) -> bool:
        """Learn from a trace of the body. Gives whether it must be traced again."""
        touched, kept = body.scope.touched, joined.aliases.sources(1)
        needed = {(x, y) for x, y in body.scope.dormant if x in written and y in touched} - self._awake
        self._awake |= needed | {(y, x) for x, y in needed}

        owed = {array for array, carries in self._holders.items() if any(x.written for x in carries)}
        eager = {array for array in owed if array in touched or not kept.issuperset(self._holders[array])}
        before, self._owed = self._owed, owed - eager
        self._eager |= eager
        return bool(needed - self._trace.scope.dormant or eager) or self._owed != before

    def flush(self, body: BlockPath, joined: Join) -> None:
        for storage in joined.written:
            storage.spread(
                x for x in storage.links if (storage, x) in body.scope.dormant and x not in joined.written
            )
        for carry in joined.aliases.storages:
            carry.spread(x for x in carry.links if x in self._owed)
