"""Layout assignment: gives each temporary the strides that suit the nest which first writes it.

    %x = loop.argument strides=[1, 4] : f32[4, 8]
    %t = loop.alloc : f32[4, 8]                           %t = loop.alloc strides=[1, 4] : f32[4, 8]
    loop.generic (i0 < 4, i1 < 8) { ... %t[i0][i1] = exp %x[i0][i1] }

The nest would best run in the order of what it reads, and the temporary is laid out densely in that order, so
a layout propagates forwards from the arguments. What a matmul or any other step first touches is in C order.
"""

import math

from xdsl.ir import Block

from tenfold.dialects import loop
from tenfold.dialects.affine import Index
from tenfold.dialects.affine.sizes import hint, possibly
from tenfold.dialects.kernel.loops import ADD_PRODUCTS
from tenfold.dialects.loop.nests import (
    GenericNest,
    IteratorType,
)
from tenfold.dialects.types import Shape, dense_strides
from tenfold.passes.contractions import MANY_AXES
from tenfold.passes.lower.linearization import linearized
from tenfold.passes.lower.order_loops import ordered
from tenfold.passes.lower.steps import BlockPass


class AssignLayouts(BlockPass):
    name = "assign-layouts"

    def rewrite(self, block: Block) -> None:
        for op in block.ops:
            if isinstance(op, loop.StepOp):
                for buffer in op.buffers:
                    buffer.strides = buffer.layout
            elif isinstance(op, loop.GenericOp) and (nest := op.nest).target.strides is None:
                is_open = nest.target.type.ndim > 1 and not (nest.depth or nest.target.is_endless)
                nest.target.strides = _layout(nest) if is_open else nest.target.layout


def _layout(nest: GenericNest) -> Shape:
    """Dense strides that follow the order in which the nest would best read its operands."""
    shape = nest.target.type.shape
    offsets = [load.offset for load in linearized(nest).loads]
    offsets = _transformed_in_place(nest, offsets) or offsets
    depths = {axis.var: depth for depth, axis in enumerate(ordered(nest.axes, offsets))}
    walked = [[depths.get(var, -1) for var in index.variables] for index in nest.indices[0]]
    if any(len(each) != 1 for each, size in zip(walked, shape, strict=True) if possibly(size, ">", 1)):
        return dense_strides(shape)
    order = sorted(range(len(shape)), key=walked.__getitem__)
    strides = dict(zip(order, dense_strides([shape[axis] for axis in order]), strict=True))
    return tuple(strides[axis] for axis in range(len(shape)))


def _transformed_in_place(nest: GenericNest, offsets: list[Index]) -> list[Index]:
    """If a small square matrix acts on some axes of a tensor: its offset, with the new axes in their places.

    After many such steps, as in a quantum circuit, tensors still lie alike, and their loops still merge.
    """
    if nest.combine != ADD_PRODUCTS or nest.target.type.ndim < MANY_AXES or not offsets:
        return []
    tensor = max(offsets, key=lambda offset: math.prod(hint(var.extent) for var in offset.variables))
    axes = [axis for axis in nest.axes if possibly(axis.var.extent, ">", 1)]
    summed = [var for var, order in axes if order is IteratorType.REDUCTION]
    new = [var for var, order in axes if order is not IteratorType.REDUCTION and var not in tensor.variables]
    if [var.extent for var in summed] != [var.extent for var in new]:
        return []
    return [tensor.substitute(dict(zip(summed, map(Index.of, new), strict=True)))]
