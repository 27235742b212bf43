"""Cuts a kernel into tiles along its leading loops, which kernels of other shapes can then share."""

import math
from dataclasses import replace
from typing import NamedTuple

from tenfold.dialects.affine import Index, Var
from tenfold.dialects.loop import Buffer
from tenfold.dialects.loop.nests import (
    Axis,
    IteratorType,
    Nest,
)
from tenfold.passes.lower.fuse_loops import trees_at
from tenfold.passes.lower.steps import (
    MatmulTree,
    Tree,
    nests_in,
)


class RowPartition(NamedTuple):
    """Into `groups` equal parts, and each of those into `rows`, of which a tile takes as many as suits."""

    groups: int
    rows: int

    @property
    def levels(self) -> list[Var]:
        return [Var(id, extent) for id, extent in enumerate(n for n in self if n > 1)]


class TiledKernel(NamedTuple):
    """A kernel's nests under the loops of a tiling. A matmul's depth is a reduced axis meanwhile."""

    nests: list[Nest]
    tiling: RowPartition

    @property
    def is_matmul(self) -> bool:
        return bool(self.nests[0].depth)

    def trees(self, first: int, blocks: int, rows: int, renamed: dict[Buffer, Buffer]) -> list[Tree]:
        """The body of a loop over the groups and over `blocks` tiles of `rows` rows, from the row `first`."""
        shared = int(self.tiling.groups > 1)
        block, row = (
            Axis(Var(id, extent), IteratorType.PARALLEL) for id, extent in ((-1, blocks), (-2, rows))
        )
        nests = []
        for nest in self.nests:
            if self.tiling.rows > 1:
                position = Index.of(block.var) * rows + Index.of(row.var) + first
                axes = (*nest.axes[:shared], block, row, *nest.axes[shared + 1 :])
                nest = nest.over(axes, {nest.axes[shared].var: position})
            nests.append(replace(nest, buffers=tuple(b and renamed.get(b, b) for b in nest.buffers)))
        if not self.is_matmul:
            return trees_at(nests, shared + (blocks > 1))
        return [MatmulTree([replace(nest, axes=nest.axes[: nest.store_depth]) for nest in nests])]


def tiled(tree: Tree, tiling: RowPartition) -> TiledKernel | None:
    nests = list(nests_in([tree]))
    if isinstance(tree, MatmulTree):
        matmul = nests[0]
        if not _suits_matmul(matmul, tiling):
            return None
        step = Axis(Var(len(matmul.axes), matmul.depth), IteratorType.REDUCTION)
        nests = [nest.over((*nest.axes, step)) for nest in nests]
    for position, nest in enumerate(nests):
        for level in tiling.levels:
            if (led := _led_by(nest, level)) is None:
                return None
            nests[position] = nest = led
    return TiledKernel(nests, tiling)


def _suits_matmul(matmul: Nest, tiling: RowPartition) -> bool:
    """Whether each tile is whole matrices, or else several rows of one that is strided."""
    batch, rows, _ = (axis.var for axis in matmul.axes)
    if tiling.rows == 1 and batch.extent % tiling.groups == 0:
        return True
    rows_each, is_uneven = divmod(batch.extent * rows.extent, tiling.groups)
    is_strided = matmul.loads[0].offset.partition(lambda var: var != rows)[1].is_linear
    is_whole = not is_uneven and tiling.groups % batch.extent == 0
    return is_strided and is_whole and rows_each > 1 and tiling.rows in (1, rows_each)


def _led_by(nest: Nest, level: Var) -> Nest | None:
    """The nest with a loop over `level`, made by merging and splitting the loops from that depth on."""
    merged: list[Var] = []
    for var, order in nest.axes[level.id :]:
        steps, is_uneven = divmod(level.extent, math.prod(each.extent for each in merged))
        if order is not IteratorType.PARALLEL or is_uneven:
            return None
        if var.extent % steps == 0:
            lead, rest = Var(-1, level.extent), Var(-2, var.extent // steps)
            *digits, last = Index.of(lead).digits([*(each.extent for each in merged), steps])
            values = dict(zip(merged, digits, strict=True)) | {var: last * rest.extent + Index.of(rest)}
            new = Axis(lead, order), Axis(rest, order)
            return nest.over((*nest.axes[: level.id], *new, *nest.axes[var.id + 1 :]), values)
        merged.append(var)
    return None
