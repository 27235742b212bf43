"""Cuts a kernel into slabs along its leading loops, which kernels of other shapes can then share."""

import math
from dataclasses import replace
from typing import NamedTuple

from tenfold.dialects.kernel import Index, Var
from tenfold.passes.fusion.grouping import Product, Tree, stages_in, trees_at
from tenfold.passes.fusion.sketches import Axis, Buffer, Order
from tenfold.passes.fusion.stages import Stage


class Cut(NamedTuple):
    """Into `groups` equal parts, and each of those into `rows`, of which a slab takes as many as suits."""

    groups: int
    rows: int

    @property
    def levels(self) -> list[Var]:
        return [Var(id, extent) for id, extent in enumerate(n for n in self if n > 1)]


class Slabs(NamedTuple):
    """A kernel's stages under the loops of a cut. A product's depth is a reduced axis meanwhile."""

    stages: list[Stage]
    cut: Cut

    @property
    def is_product(self) -> bool:
        return bool(self.stages[0].depth)

    def trees(self, first: int, blocks: int, rows: int, renamed: dict[Buffer, Buffer]) -> list[Tree]:
        """The body of a loop over the groups and over `blocks` slabs of `rows` rows, from the row `first`."""
        shared = int(self.cut.groups > 1)
        block, row = (Axis(Var(id, extent), Order.PARALLEL) for id, extent in ((-1, blocks), (-2, rows)))
        stages = []
        for stage in self.stages:
            if self.cut.rows > 1:
                position = Index.of(block.var) * rows + Index.of(row.var) + first
                axes = (*stage.axes[:shared], block, row, *stage.axes[shared + 1 :])
                stage = stage.over(axes, {stage.axes[shared].var: position})
            stages.append(replace(stage, buffers=tuple(b and renamed.get(b, b) for b in stage.buffers)))
        if not self.is_product:
            return trees_at(stages, shared + (blocks > 1))
        return [Product([replace(stage, axes=stage.axes[: stage.store_depth]) for stage in stages])]


def sliced(tree: Tree, cut: Cut) -> Slabs | None:
    stages = list(stages_in([tree]))
    if isinstance(tree, Product):
        product = stages[0]
        if not _suits_product(product, cut):
            return None
        step = Axis(Var(len(product.axes), product.depth), Order.REDUCED)
        stages = [stage.over((*stage.axes, step)) for stage in stages]
    for position, stage in enumerate(stages):
        for level in cut.levels:
            if (led := _led_by(stage, level)) is None:
                return None
            stages[position] = stage = led
    return Slabs(stages, cut)


def _suits_product(product: Stage, cut: Cut) -> bool:
    """Whether each slab is whole matrices, or else several rows of one that is strided."""
    batch, rows, _ = (axis.var for axis in product.axes)
    if cut.rows == 1 and batch.extent % cut.groups == 0:
        return True
    rows_each, is_uneven = divmod(batch.extent * rows.extent, cut.groups)
    is_strided = product.loads[0].offset.partition(lambda var: var != rows)[1].is_linear
    is_whole = not is_uneven and cut.groups % batch.extent == 0
    return is_strided and is_whole and rows_each > 1 and cut.rows in (1, rows_each)


def _led_by(stage: Stage, level: Var) -> Stage | None:
    """The stage with a loop over `level`, made by merging and splitting the loops from that depth on."""
    merged: list[Var] = []
    for var, order in stage.axes[level.id :]:
        steps, is_uneven = divmod(level.extent, math.prod(each.extent for each in merged))
        if order is not Order.PARALLEL or is_uneven:
            return None
        if var.extent % steps == 0:
            lead, rest = Var(-1, level.extent), Var(-2, var.extent // steps)
            *digits, last = Index.of(lead).digits([*(each.extent for each in merged), steps])
            values = dict(zip(merged, digits, strict=True)) | {var: last * rest.extent + Index.of(rest)}
            new = Axis(lead, order), Axis(rest, order)
            return stage.over((*stage.axes[: level.id], *new, *stage.axes[var.id + 1 :]), values)
        merged.append(var)
    return None
