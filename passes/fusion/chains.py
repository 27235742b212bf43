"""Runs a matrix product and the kernels around it slab by slab, so that what they pass on stays in cache.

Attention's scores, a perceptron's hidden layer and a matrix of distances then never exist as a whole.
"""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cache
from itertools import combinations, takewhile
from typing import NamedTuple

from tenfold.dialects.kernel import Var
from tenfold.passes.fusion.dependence import apart, in_step, shared_accesses
from tenfold.passes.fusion.grouping import Kernel, Loop, Product, stages_in
from tenfold.passes.fusion.sketches import Axis, Buffer, Call, Order, Role
from tenfold.passes.fusion.slabs import Cut, Slabs, sliced

_LOOKAHEAD = 10
LARGE_BYTES = 1 << 20
"""A smaller array is still in a core's cache when the next kernel comes to it."""
_UNCACHED_BYTES, _UNCACHED_COST = 16 << 20, 4
SLAB_BYTES = 1 << 19
_FEWEST_ROWS, _GOOD_ROWS, _MOST_ROWS = 8, 96, 384
FEWEST_SLABS, _GOOD_SLABS = 8, 16


def chain(steps: Sequence[Kernel | Call]) -> list[Kernel | Call]:
    links = [None if isinstance(step, Call) else _Link.of(step) for step in steps]
    users = Counter(buffer for link in links if link for buffer in link.touches)
    users.update(a.buffer for step in steps if isinstance(step, Call) for a in step.operands + step.results)

    @cache
    def best_from(position: int) -> _Chain | None:
        window = [link for link in takewhile(bool, links[position : position + _LOOKAHEAD]) if link]
        found = (each for cut in _cuts(window) for each in _grown(window, cut, users))
        return max((each for each in found if each.gain > 0), key=lambda each: each.gain, default=None)

    result: list[Kernel | Call] = []
    position, steps = 0, list(steps)
    while position < len(steps):
        best = best_from(position)
        if best is None or ((later := best_from(position + 1)) and later.gain > best.gain):
            result.append(steps[position])
            position += 1
            continue
        result += [*(link.kernel for link in best.before), *best.kernels()]
        # The kernels that had to wait may start a chain of their own.
        position += len(best.before) + len(best.members)
        links[position : position + len(best.after)] = best.after
        steps[position : position + len(best.after)] = [link.kernel for link in best.after]
        best_from.cache_clear()
    return result


class _Link(NamedTuple):
    kernel: Kernel
    writes: set[Buffer]
    touches: set[Buffer]

    @classmethod
    def of(cls, kernel: Kernel) -> "_Link":
        stages = list(stages_in(kernel))
        return cls(kernel, {s.store.buffer for s in stages}, {a.buffer for s in stages for a in s.accesses})

    def conflicts(self, other: "_Link") -> bool:
        return not (self.writes.isdisjoint(other.touches) and self.touches.isdisjoint(other.writes))

    def shares_much(self, other: "_Link") -> bool:
        return any(_bytes(buffer) >= LARGE_BYTES for buffer in self.touches & other.touches)


def _bytes(buffer: Buffer) -> int:
    return buffer.size * buffer.type.dtype.itemsize


def _cuts(window: list[_Link]) -> list[Cut]:
    """By the rows of the first product that is in question, or by the batch of any."""
    near = [link.kernel[0] for link in window if link.shares_much(window[0])]
    products = [tree.children[0].axes for tree in near if isinstance(tree, Product)]
    by_rows = [Cut(batch.var.extent, rows.var.extent) for batch, rows, _ in products[:1]]
    by_batch = [Cut(batch.var.extent, 1) for batch, *_ in products if batch.var.extent >= FEWEST_SLABS]
    return list(dict.fromkeys(by_rows + by_batch)) if len(near) > 1 else []


def _grown(window: list[_Link], cut: Cut, users: Counter[Buffer]) -> Iterator["_Chain"]:
    """The chains that start with the window. A kernel that cannot join runs before or after."""
    before: list[_Link] = []
    members: list[_Link] = []
    after: list[_Link] = []
    parts: list[Slabs] = []
    for link in window:
        is_next = not any(map(link.conflicts, after))
        is_near = not members or any(map(link.shares_much, members))
        part = sliced(link.kernel[0], cut) if is_next and is_near and len(link.kernel) == 1 else None
        if part and _is_independent(part, parts):
            members, parts = [*members, link], [*parts, part]
            private = {b for b, n in Counter(b for m in members for b in m.touches).items() if n == users[b]}
            if found := _Chain.of(before, members, after, parts, private):
                yield found
        elif not members:
            return
        elif is_next and not any(map(link.conflicts, members)):
            before = [*before, link]
        else:
            after = [*after, link]


def _is_independent(part: Slabs, earlier: list[Slabs]) -> bool:
    """Whether no row of the cut touches what another one writes. A product's own stages never do."""
    pairs = [(a, b) for each in earlier for a in each.stages for b in part.stages]
    pairs += [] if part.is_product else combinations(part.stages, 2)
    return all(
        apart(first, second) or all(in_step(first, second, level) for level in part.cut.levels)
        for pair in pairs
        for first, second, is_written in shared_accesses(*pair)
        if is_written
    )


@dataclass
class _Chain:
    before: list[_Link]
    members: list[_Link]
    after: list[_Link]
    parts: list[Slabs]
    private: set[Buffer]
    rows: int
    """Of one slab."""
    gain: float
    """In bytes that need not be moved."""

    @classmethod
    def of(
        cls,
        before: list[_Link],
        members: list[_Link],
        after: list[_Link],
        parts: list[Slabs],
        private: set[Buffer],
    ) -> "_Chain | None":
        cut = parts[0].cut
        private = {buffer for buffer in private if buffer.role is Role.TEMPORARY}
        passes = Counter(buffer for part in parts for buffer in _walked(part))
        kept = {buffer: count - 1 + (buffer in private) for buffer, count in passes.items() if count > 1}
        products = [part.stages[0] for part in parts if part.is_product]
        if not kept or not products:
            return None
        rows = _slab_rows(cut, sum(map(_bytes, kept)) // (cut.groups * cut.rows))
        if rows is None:
            return None

        saved = sum(
            count * _bytes(buffer) * (_UNCACHED_COST if _bytes(buffer) >= _UNCACHED_BYTES else 1)
            for buffer, count in kept.items()
        )
        # Every slab of a matrix packs all of the right one anew.
        slabs, repacked = cut.groups * -(-cut.rows // rows), 0
        for tree in (link.kernel[0] for link in members):
            if isinstance(tree, Product):
                product = tree.children[0]
                batch, _, columns = (axis.var.extent for axis in product.axes)
                right = product.depth * columns * product.nodes[product.root].dtype.itemsize
                repacked += max(0, slabs - batch) * right
        return cls(before, members, after, parts, private, rows, saved - repacked)

    def kernels(self) -> Iterator[Kernel]:
        """One for the whole slabs, and one with temporaries of its own for any rows that are left."""
        cut = self.parts[0].cut
        blocks, leftover = divmod(cut.rows, self.rows)
        yield self._kernel(0, blocks, self.rows, {})
        if leftover:
            yield self._kernel(cut.rows - leftover, 1, leftover, {b: replace(b) for b in self.private})

    def _kernel(self, first: int, blocks: int, rows: int, renamed: dict[Buffer, Buffer]) -> Kernel:
        body = [tree for part in self.parts for tree in part.trees(first, blocks, rows, renamed)]
        extents = [extent for extent in (self.parts[0].cut.groups, blocks) if extent > 1]
        for id, extent in reversed(list(enumerate(extents))):
            body = [Loop(Axis(Var(id, extent), Order.PARALLEL), body)]
        return body


def _walked(part: Slabs) -> set[Buffer]:
    """The buffers of which each slab touches a part of its own."""
    accesses = (access for stage in part.stages for access in stage.accesses)
    return {b for b, offset in accesses if all(in_step(offset, offset, level) for level in part.cut.levels)}


def _slab_rows(cut: Cut, row_bytes: int) -> int | None:
    """As many as the cache holds, while every thread has slabs. A divisor spares a second kernel."""
    fitting = SLAB_BYTES // max(row_bytes, 1)
    if fitting < min(cut.rows, _FEWEST_ROWS):
        return None
    plenty = max(cut.groups * cut.rows // _GOOD_SLABS, _GOOD_ROWS)
    most = min(cut.rows, fitting, plenty, _MOST_ROWS)
    rows = next((n for n in range(most, most // 2, -1) if cut.rows % n == 0), most)
    return rows if cut.groups * (cut.rows // rows) >= FEWEST_SLABS else None
