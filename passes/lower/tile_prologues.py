"""Tiling of a matmul's prologue: cuts a computed right matrix, such as widened weights, by columns.

    %w[k, n] = cast %half[k, n]                     %w[t, k, c] = cast %half[k, 64 * t + c]
    %y[m, n] = matmul %x[m, k], %w[k, n]            %y[m, 64 * t + c] = matmul %x[m, k], %w[t, k, c]

The tiles become the matmul's batch, so `tile-chains` then computes each one just before it is used.
"""

from collections import Counter
from dataclasses import replace

from xdsl.ir import Block

from tenfold.dialects import loop
from tenfold.dialects.affine import Index, Var
from tenfold.dialects.affine.sizes import hint, is_symbolic
from tenfold.dialects.loop import Buffer
from tenfold.dialects.loop.nests import (
    Axis,
    IteratorType,
    Nest,
    indices_of,
)
from tenfold.dialects.types import dense_strides
from tenfold.passes.lower.steps import (
    BlockPass,
    has_matmul,
    is_unfused,
    nests_and_steps,
    temporaries,
)
from tenfold.passes.lower.tile_sizes import FEWEST_TILES, LARGE_BYTES, TILE_BYTES

_MOST_ROWS = 256
"""With more, the multiplications take so long that one more pass over the matrix is lost in them."""
_FEWEST_COLUMNS, _GOOD_COLUMNS = 16, 64


class TilePrologues(BlockPass):
    name = "tile-prologues"

    def rewrite(self, block: Block) -> list[Nest | loop.StepOp] | None:
        if not (has_matmul(block) and is_unfused(block)):
            return None
        return _with_prologues_tiled(nests_and_steps(block), temporaries(block))


def _with_prologues_tiled(
    steps: list[Nest | loop.StepOp], temporaries: set[Buffer]
) -> list[Nest | loop.StepOp]:
    nests = [step for step in steps if isinstance(step, Nest)]
    uses = Counter(access.buffer for nest in nests for access in nest.accesses)
    uses.update(buffer for step in steps if isinstance(step, loop.StepOp) for buffer in step.buffers)
    writers = {nest.store.buffer: nest for nest in nests}

    changes: dict[Nest | loop.StepOp, list[Nest]] = {}
    for matmul in (nest for nest in nests if nest.depth):
        matrix = matmul.loads[1].buffer
        prologue = writers.get(matrix)
        if prologue is None or uses[matrix] != 2 or matrix not in temporaries or is_symbolic(matrix.size):
            continue
        # A nest that follows another of its size is better off in that one's kernel.
        is_first = not any(
            x.buffer in writers and 2 * hint(x.buffer.size) > matrix.size for x in prologue.loads
        )
        if is_first and _fills_right_matrix(prologue, matmul) and (width := _width(matmul)):
            tiles, leftover = divmod(matmul.axes[2].var.extent, width)
            parts = [(0, tiles, width), *[(tiles * width, 1, leftover)] * bool(leftover)]
            changes[prologue], changes[matmul] = (
                list(each) for each in zip(*(_cut(prologue, matmul, *part) for part in parts), strict=True)
            )
    return [each for step in steps for each in changes.get(step, [step])]


def _fills_right_matrix(prologue: Nest, matmul: Nest) -> bool:
    batch, _, column = (axis.var for axis in matmul.axes)
    step, shape = Var(3, matmul.depth), [axis.var.extent for axis in prologue.axes]
    layouts = (Index.of(a) * b.extent + Index.of(b) for a, b in ((step, column), (column, step)))
    return (
        batch.extent == 1
        and prologue.is_elementwise
        and prologue.size == step.extent * column.extent
        and prologue.store.offset == Index.dot(indices_of(list(prologue.axes)), dense_strides(shape))
        and matmul.loads[1].offset in layouts
    )


def _width(matmul: Nest) -> int | None:
    _, rows, columns = (hint(axis.var.extent) for axis in matmul.axes)
    column_bytes = matmul.depth * matmul.loads[1].buffer.type.dtype.itemsize
    most = min(TILE_BYTES // column_bytes, columns // FEWEST_TILES)
    # Narrow tiles are slow, which matters only once there are rows enough to outlast the reading.
    least = min(max(rows, _FEWEST_COLUMNS), _GOOD_COLUMNS)
    widths = range(most - most % _FEWEST_COLUMNS, least - 1, -_FEWEST_COLUMNS)
    if not widths or rows > _MOST_ROWS or columns * column_bytes < LARGE_BYTES:
        return None
    return next((width for width in widths if columns % width == 0), widths[0])


def _cut(prologue: Nest, matmul: Nest, first: int, tiles: int, width: int) -> tuple[Nest, Nest]:
    """Both nests for `tiles` times `width` columns, from the column `first`."""
    tile, column, step = Var(0, tiles), Var(2, width), Var(3, matmul.depth)
    (_, rows, old), (matrix, offset) = matmul.axes, matmul.loads[1]
    order = [tile, step, column] if offset.coefficient(old.var) == 1 else [tile, column, step]
    shape = [var.extent for var in order]
    pieces = loop.AllocOp.dense(shape, matrix.type.dtype)
    place = pieces.offset(tuple(map(Index.of, order)))

    columns = {old.var: Index.of(tile) * width + Index.of(column) + first}
    store, left, position, *others = (index.substitute(columns) for index in matmul.indices)
    matmul = replace(
        matmul,
        axes=(Axis(tile, IteratorType.PARALLEL), rows, Axis(column, IteratorType.PARALLEL)),
        indices=(store, left, place, *others),
        buffers=(*matmul.buffers[:2], pieces, *matmul.buffers[3:]),
    )
    variables = [axis.var for axis in prologue.axes]
    values = dict(zip(variables, position.digits([var.extent for var in variables]), strict=True))
    indices = (place, *(index.substitute(values) for index in prologue.indices[1:]))
    prologue = replace(prologue, indices=indices, buffers=(pieces, *prologue.buffers[1:]))
    return prologue.over(Axis(var, IteratorType.PARALLEL) for var in order), matmul
