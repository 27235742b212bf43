"""Symmetric rank-k update, as BLAS's `syrk`: computes one triangle of `a @ a.T`, and mirrors it.

    %y[i, j] = matmul %a[i, k], %a[j, k]            %half[i, j] = select(i >= j, matmul %a[i, k], %a[j, k], 0)
                                                    %y[i, j] = select(i >= j, %half[i, j], %half[j, i])

The matmul's schedule then skips the tiles that the mask drops.
"""

from dataclasses import replace

import numpy as np
from xdsl.ir import Block

from tenfold.dialects import loop, ten
from tenfold.dialects.affine import Index
from tenfold.dialects.affine.sizes import hint
from tenfold.dialects.dtypes import BOOL, INDEX
from tenfold.dialects.kernel import LoadOp, MatmulOp, PositionOp
from tenfold.dialects.loop.nests import (
    Nest,
    Node,
    indices_of,
)
from tenfold.passes.lower.order_loops import normalized
from tenfold.passes.lower.steps import (
    BlockPass,
    has_matmul,
    is_unfused,
    nests_and_steps,
)

_LEAST_ROWS, _LEAST_DEPTH = 128, 256
"""Tiles are skipped whole, and mirroring costs as much as some tens of steps."""


class HalveSymmetric(BlockPass):
    name = "halve-symmetric"

    def rewrite(self, block: Block) -> list[Nest | loop.StepOp] | None:
        if not (has_matmul(block) and is_unfused(block)):
            return None
        return [
            x
            for step in nests_and_steps(block)
            for x in (_halved(step) if isinstance(step, Nest) else [step])
        ]


def _halved(matmul: Nest) -> list[Nest]:
    # One whose root is not the sum has its mask already.
    if (
        hint(matmul.depth) < _LEAST_DEPTH
        or matmul.nodes[matmul.root].op is not MatmulOp
        or not _is_symmetric(matmul)
    ):
        return [matmul]
    shape, dtype = [axis.var.extent for axis in matmul.axes], matmul.store.buffer.type.dtype
    triangle = loop.AllocOp.dense(shape, dtype)
    batch, row, column = indices_of(list(matmul.axes))
    lower, upper = triangle.offset((batch, row, column)), triangle.offset((batch, column, row))

    def choosing(nest: Nest, below: int, above: int) -> Nest:
        """Store one of two nodes, by the side of the diagonal."""
        first, slot = len(nest.nodes), len(nest.indices)
        nodes = (
            *(Node(PositionOp, INDEX, nest.location, slot=slot + n) for n in range(2)),
            Node(ten.ELEMENTWISE["greater_equal"], BOOL, nest.location, (first, first + 1)),
            Node(ten.SelectOp, dtype, nest.location, (first + 2, below, above)),
        )
        indices, buffers = (*nest.indices, row, column), (*nest.buffers, None, None)
        return replace(nest, nodes=nest.nodes + nodes, root=first + 3, indices=indices, buffers=buffers)

    zero = Node(ten.ConstantOp, dtype, matmul.location, (), {"value": ten.Literal(np.zeros((), dtype))})
    half = replace(
        matmul,
        nodes=(*matmul.nodes, zero),
        indices=(lower, *matmul.indices[1:]),
        buffers=(triangle, *matmul.buffers[1:]),
    )
    loads = tuple(Node(LoadOp, dtype, matmul.location, slot=slot) for slot in (1, 2))
    indices, buffers = (matmul.store.offset, lower, upper), (matmul.store.buffer, triangle, triangle)
    whole = Nest(matmul.axes, loads, 0, indices, buffers, matmul.location)
    return [choosing(half, matmul.root, len(matmul.nodes)), normalized(choosing(whole, 0, 1))]


def _is_symmetric(matmul: Nest) -> bool:
    _, rows, columns = (axis.var for axis in matmul.axes)
    left, right = matmul.loads[:2]
    mirrored = left._replace(offset=left.offset.substitute({rows: Index.of(columns)}))
    return rows.extent == columns.extent and hint(rows.extent) >= _LEAST_ROWS and mirrored == right
