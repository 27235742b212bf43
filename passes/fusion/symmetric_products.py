"""Computes one triangle of a matrix times its own transpose, and mirrors it."""

from dataclasses import replace

import numpy as np

from tenfold.dialects import ten
from tenfold.dialects.dtypes import BOOL, INDEX
from tenfold.dialects.kernel import Index, LoadOp, PositionOp
from tenfold.dialects.types import array_type, dense_strides
from tenfold.passes.fusion.loop_order import normalized
from tenfold.passes.fusion.sketches import Buffer, indices_of
from tenfold.passes.fusion.stages import Node, Stage

_LEAST_ROWS, _LEAST_DEPTH = 128, 256
"""Tiles are skipped whole, and mirroring costs as much as some tens of steps."""


def halve_if_symmetric(product: Stage) -> list[Stage]:
    if product.depth < _LEAST_DEPTH or not _is_symmetric(product):
        return [product]
    shape, dtype = [axis.var.extent for axis in product.axes], product.store.buffer.type.dtype
    triangle = Buffer(array_type(shape, dtype), strides=dense_strides(shape))
    batch, row, column = indices_of(list(product.axes))
    lower, upper = triangle.offset((batch, row, column)), triangle.offset((batch, column, row))

    def choosing(stage: Stage, below: int, above: int) -> Stage:
        """Store one of two nodes, by the side of the diagonal."""
        first, slot = len(stage.nodes), len(stage.indices)
        nodes = (
            *(Node(PositionOp, INDEX, stage.location, slot=slot + n) for n in range(2)),
            Node(ten.ELEMENTWISE["greater_equal"], BOOL, stage.location, (first, first + 1)),
            Node(ten.SelectOp, dtype, stage.location, (first + 2, below, above)),
        )
        indices, buffers = (*stage.indices, row, column), (*stage.buffers, None, None)
        return replace(stage, nodes=stage.nodes + nodes, root=first + 3, indices=indices, buffers=buffers)

    zero = Node(ten.ConstantOp, dtype, product.location, (), {"value": ten.Literal(np.zeros((), dtype))})
    half = replace(
        product,
        nodes=(*product.nodes, zero),
        indices=(lower, *product.indices[1:]),
        buffers=(triangle, *product.buffers[1:]),
    )
    loads = tuple(Node(LoadOp, dtype, product.location, slot=slot) for slot in (1, 2))
    indices, buffers = (product.store.offset, lower, upper), (product.store.buffer, triangle, triangle)
    whole = Stage(product.axes, loads, 0, indices, buffers, product.location)
    return [choosing(half, product.root, len(product.nodes)), normalized(choosing(whole, 0, 1))]


def _is_symmetric(product: Stage) -> bool:
    _, rows, columns = (axis.var for axis in product.axes)
    left, right = product.loads[:2]
    mirrored = left._replace(offset=left.offset.substitute({rows: Index.of(columns)}))
    return rows.extent == columns.extent >= _LEAST_ROWS and mirrored == right
