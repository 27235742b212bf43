"""The search for chains: which kernels around a matmul gain most from sharing a loop over tiles."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cache
from itertools import combinations, takewhile
from typing import Any, NamedTuple

from tenfold.dialects.affine import Var
from tenfold.dialects.affine.sizes import is_symbolic
from tenfold.dialects.loop import Buffer
from tenfold.dialects.loop.nests import (
    Axis,
    IteratorType,
)
from tenfold.passes.lower.dependence import apart, in_step, shared_accesses
from tenfold.passes.lower.steps import (
    Kernel,
    LoopTree,
    MatmulTree,
    nests_in,
)
from tenfold.passes.lower.tile_sizes import FEWEST_TILES, LARGE_BYTES, TILE_BYTES
from tenfold.passes.lower.tiles import RowPartition, TiledKernel, tiled

_LOOKAHEAD = 10
_UNCACHED_BYTES, _UNCACHED_COST = 16 << 20, 4
_FEWEST_ROWS, _GOOD_ROWS, _MOST_ROWS = 8, 96, 384
_GOOD_TILES = 16


def chained(steps: Sequence[Any], users: Counter[Buffer]) -> list[Any]:
    """Each step is a `Kernel` or an op. `users` counts the steps that touch each temporary."""
    links = [
        _Link.of(step)
        if isinstance(step, list)
        and not any(
            is_symbolic(x.size, x.depth, *(a.buffer.size for a in x.accesses)) for x in nests_in(step)
        )
        else None
        for step in steps
    ]

    @cache
    def best_from(position: int) -> _Chain | None:
        window = [link for link in takewhile(bool, links[position : position + _LOOKAHEAD]) if link]
        found = (each for tiling in _tilings(window) for each in _grown(window, tiling, users))
        return max((each for each in found if each.gain > 0), key=lambda each: each.gain, default=None)

    result: list[Any] = []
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
        nests = list(nests_in(kernel))
        return cls(kernel, {s.store.buffer for s in nests}, {a.buffer for s in nests for a in s.accesses})

    def conflicts(self, other: "_Link") -> bool:
        return not (self.writes.isdisjoint(other.touches) and self.touches.isdisjoint(other.writes))

    def shares_much(self, other: "_Link") -> bool:
        return any(_bytes(buffer) >= LARGE_BYTES for buffer in self.touches & other.touches)


def _bytes(buffer: Buffer) -> int:
    return buffer.size * buffer.type.dtype.itemsize


def _tilings(window: list[_Link]) -> list[RowPartition]:
    """By the rows of the first matmul that is in question, or by the batch of any."""
    near = [link.kernel[0] for link in window if link.shares_much(window[0])]
    matmuls = [tree.children[0].axes for tree in near if isinstance(tree, MatmulTree)]
    by_rows = [RowPartition(batch.var.extent, rows.var.extent) for batch, rows, _ in matmuls[:1]]
    by_batch = [
        RowPartition(batch.var.extent, 1) for batch, *_ in matmuls if batch.var.extent >= FEWEST_TILES
    ]
    return list(dict.fromkeys(by_rows + by_batch)) if len(near) > 1 else []


def _grown(window: list[_Link], tiling: RowPartition, users: Counter[Buffer]) -> Iterator["_Chain"]:
    """The chains that start with the window. A kernel that cannot join runs before or after."""
    before: list[_Link] = []
    members: list[_Link] = []
    after: list[_Link] = []
    parts: list[TiledKernel] = []
    for link in window:
        is_next = not any(map(link.conflicts, after))
        is_near = not members or any(map(link.shares_much, members))
        part = tiled(link.kernel[0], tiling) if is_next and is_near and len(link.kernel) == 1 else None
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


def _is_independent(part: TiledKernel, earlier: list[TiledKernel]) -> bool:
    """Whether no row of the tiling touches what another one writes. A matmul's own nests never do."""
    pairs = [(a, b) for each in earlier for a in each.nests for b in part.nests]
    pairs += [] if part.is_matmul else combinations(part.nests, 2)
    return all(
        apart(first, second) or all(in_step(first, second, level) for level in part.tiling.levels)
        for pair in pairs
        for first, second, is_written in shared_accesses(*pair)
        if is_written
    )


@dataclass
class _Chain:
    before: list[_Link]
    members: list[_Link]
    after: list[_Link]
    parts: list[TiledKernel]
    private: set[Buffer]
    rows: int
    """Of one tile."""
    gain: float
    """In bytes that need not be moved."""

    @classmethod
    def of(
        cls,
        before: list[_Link],
        members: list[_Link],
        after: list[_Link],
        parts: list[TiledKernel],
        private: set[Buffer],
    ) -> "_Chain | None":
        tiling = parts[0].tiling
        passes = Counter(buffer for part in parts for buffer in _walked(part))
        kept = {buffer: count - 1 + (buffer in private) for buffer, count in passes.items() if count > 1}
        matmuls = [part.nests[0] for part in parts if part.is_matmul]
        if not kept or not matmuls:
            return None
        rows = _tile_rows(tiling, sum(map(_bytes, kept)) // (tiling.groups * tiling.rows))
        if rows is None:
            return None

        saved = sum(
            count * _bytes(buffer) * (_UNCACHED_COST if _bytes(buffer) >= _UNCACHED_BYTES else 1)
            for buffer, count in kept.items()
        )
        # Every tile of a matrix packs all of the right one anew.
        tiles, repacked = tiling.groups * -(-tiling.rows // rows), 0
        for tree in (link.kernel[0] for link in members):
            if isinstance(tree, MatmulTree):
                matmul = tree.children[0]
                batch, _, columns = (axis.var.extent for axis in matmul.axes)
                right = matmul.depth * columns * matmul.nodes[matmul.root].dtype.itemsize
                repacked += max(0, tiles - batch) * right
        return cls(before, members, after, parts, private, rows, saved - repacked)

    def kernels(self) -> Iterator[Kernel]:
        """One for the whole tiles, and one with temporaries of its own for any rows that are left."""
        tiling = self.parts[0].tiling
        blocks, leftover = divmod(tiling.rows, self.rows)
        yield self._kernel(0, blocks, self.rows, {})
        if leftover:
            yield self._kernel(tiling.rows - leftover, 1, leftover, {b: b.clone() for b in self.private})

    def _kernel(self, first: int, blocks: int, rows: int, renamed: dict[Buffer, Buffer]) -> Kernel:
        body = [tree for part in self.parts for tree in part.trees(first, blocks, rows, renamed)]
        extents = [extent for extent in (self.parts[0].tiling.groups, blocks) if extent > 1]
        for id, extent in reversed(list(enumerate(extents))):
            body = [LoopTree(Axis(Var(id, extent), IteratorType.PARALLEL), body)]
        return body


def _walked(part: TiledKernel) -> set[Buffer]:
    """The buffers of which each tile touches a part of its own."""
    accesses = (access for nest in part.nests for access in nest.accesses)
    return {
        b for b, offset in accesses if all(in_step(offset, offset, level) for level in part.tiling.levels)
    }


def _tile_rows(tiling: RowPartition, row_bytes: int) -> int | None:
    """As many as the cache holds, while every thread has tiles. A divisor spares a second kernel."""
    fitting = TILE_BYTES // max(row_bytes, 1)
    if fitting < min(tiling.rows, _FEWEST_ROWS):
        return None
    plenty = max(tiling.groups * tiling.rows // _GOOD_TILES, _GOOD_ROWS)
    most = min(tiling.rows, fitting, plenty, _MOST_ROWS)
    rows = next((n for n in range(most, most // 2, -1) if tiling.rows % n == 0), most)
    return rows if tiling.groups * (tiling.rows // rows) >= FEWEST_TILES else None
