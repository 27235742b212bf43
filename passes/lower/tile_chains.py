"""Tile and fuse: runs a matmul and the kernels around it tile by tile, to keep what they pass on in cache.

    loop.kernel { %h[1024 rows] = matmul %x, %up }        loop.kernel {
    loop.kernel { %y[1024 rows] = matmul %h, %down }        loop.for i0 < 8 {
                                                              %h[128 rows from 128 * i0] = matmul %x, %up
                                                              %y[128 rows from 128 * i0] = matmul %h, %down
                                                            }
                                                          }

A tile is whole rows, or whole matrices of a batch. After `contract-arrays`, attention's scores, a
perceptron's hidden layer and a matrix of distances never exist as a whole. Each tile packs the right matrix
anew, so a chain forms only where that moves fewer bytes than it saves.
"""

from collections import Counter

from xdsl.ir import Block, Operation

from tenfold.dialects import loop
from tenfold.passes.lower.steps import (
    BlockPass,
    buffers_of,
    has,
    has_matmul,
    kernel_op,
    steps_in,
    temporaries,
    trees_of,
)


class TileChains(BlockPass):
    name = "tile-chains"

    def rewrite(self, block: Block) -> list[Operation] | None:
        if not (has_matmul(block) and has(block, loop.KernelOp)) or any(map(_is_final, block.ops)):
            return None
        # Imported late, since most first calls have no matmul.
        from tenfold.passes.lower.chains import chained

        ops = steps_in(block)
        steps = [trees_of(op.body.ops) if isinstance(op, loop.KernelOp) else op for op in ops]
        origins = {id(step): op for step, op in zip(steps, ops, strict=True)}
        users = Counter(buffer for op in ops for buffer in buffers_of(op))
        shared = Counter({buffer: users[buffer] for buffer in temporaries(block)})
        return [origins.get(id(step)) or kernel_op(step) for step in chained(steps, shared)]


def _is_final(op: Operation) -> bool:
    """Whether it is a kernel that this pass has made, or that a later one has given locals or chunks."""
    if not isinstance(op, loop.KernelOp):
        return False
    loops = (child for child in op.body.ops if isinstance(child, loop.ForOp))
    is_chain = any(nest.depth for x in loops for nest in x.nests)
    return is_chain or op.is_contracted or any(nest.chunk for nest in op.nests)
