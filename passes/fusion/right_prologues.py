"""Cuts a product by columns where its right matrix is computed, as when weights are widened or scaled.

The slabs become the product's batch, so `chains` then computes each one just before it is used.
"""

from collections import Counter
from dataclasses import replace

from tenfold.dialects.kernel import Index, Var
from tenfold.dialects.types import array_type, dense_strides
from tenfold.passes.fusion.chains import FEWEST_SLABS, LARGE_BYTES, SLAB_BYTES
from tenfold.passes.fusion.sketches import Axis, Buffer, Call, Order, Role, indices_of
from tenfold.passes.fusion.stages import Stage

_MOST_ROWS = 256
"""With more, the multiplications take so long that one more pass over the matrix is lost in them."""
_FEWEST_COLUMNS, _GOOD_COLUMNS = 16, 64


def cut_right_prologues(steps: list[Stage | Call]) -> list[Stage | Call]:
    stages = [step for step in steps if isinstance(step, Stage)]
    uses = Counter(access.buffer for stage in stages for access in stage.accesses)
    uses.update(x.buffer for step in steps if isinstance(step, Call) for x in step.operands + step.results)
    writers = {stage.store.buffer: stage for stage in stages}

    changes: dict[Stage | Call, list[Stage]] = {}
    for product in (stage for stage in stages if stage.depth):
        matrix = product.loads[1].buffer
        prologue = writers.get(matrix)
        if prologue is None or uses[matrix] != 2 or matrix.role is not Role.TEMPORARY:
            continue
        # A stage that follows another of its size is better off in that one's kernel.
        is_first = not any(x.buffer in writers and 2 * x.buffer.size > matrix.size for x in prologue.loads)
        if is_first and _fills_right_matrix(prologue, product) and (width := _width(product)):
            slabs, leftover = divmod(product.axes[2].var.extent, width)
            parts = [(0, slabs, width), *[(slabs * width, 1, leftover)] * bool(leftover)]
            changes[prologue], changes[product] = (
                list(each) for each in zip(*(_cut(prologue, product, *part) for part in parts), strict=True)
            )
    return [each for step in steps for each in changes.get(step, [step])]


def _fills_right_matrix(prologue: Stage, product: Stage) -> bool:
    batch, _, column = (axis.var for axis in product.axes)
    step, shape = Var(3, product.depth), [axis.var.extent for axis in prologue.axes]
    layouts = (Index.of(a) * b.extent + Index.of(b) for a, b in ((step, column), (column, step)))
    return (
        batch.extent == 1
        and prologue.is_elementwise
        and prologue.size == step.extent * column.extent
        and prologue.store.offset == Index.dot(indices_of(list(prologue.axes)), dense_strides(shape))
        and product.loads[1].offset in layouts
    )


def _width(product: Stage) -> int | None:
    _, rows, columns = (axis.var.extent for axis in product.axes)
    column_bytes = product.depth * product.loads[1].buffer.type.dtype.itemsize
    most = min(SLAB_BYTES // column_bytes, columns // FEWEST_SLABS)
    # Narrow tiles are slow, which matters only once there are rows enough to outlast the reading.
    least = min(max(rows, _FEWEST_COLUMNS), _GOOD_COLUMNS)
    widths = range(most - most % _FEWEST_COLUMNS, least - 1, -_FEWEST_COLUMNS)
    if not widths or rows > _MOST_ROWS or columns * column_bytes < LARGE_BYTES:
        return None
    return next((width for width in widths if columns % width == 0), widths[0])


def _cut(prologue: Stage, product: Stage, first: int, slabs: int, width: int) -> tuple[Stage, Stage]:
    """Both stages for `slabs` times `width` columns, from the column `first`."""
    slab, column, step = Var(0, slabs), Var(2, width), Var(3, product.depth)
    (_, rows, old), (matrix, offset) = product.axes, product.loads[1]
    order = [slab, step, column] if offset.coefficient(old.var) == 1 else [slab, column, step]
    shape = [var.extent for var in order]
    pieces = Buffer(array_type(shape, matrix.type.dtype), strides=dense_strides(shape))
    place = pieces.offset(tuple(map(Index.of, order)))

    columns = {old.var: Index.of(slab) * width + Index.of(column) + first}
    store, left, position, *others = (index.substitute(columns) for index in product.indices)
    product = replace(
        product,
        axes=(Axis(slab, Order.PARALLEL), rows, Axis(column, Order.PARALLEL)),
        indices=(store, left, place, *others),
        buffers=(*product.buffers[:2], pieces, *product.buffers[3:]),
    )
    variables = [axis.var for axis in prologue.axes]
    values = dict(zip(variables, position.digits([var.extent for var in variables]), strict=True))
    indices = (place, *(index.substitute(values) for index in prologue.indices[1:]))
    prologue = replace(prologue, indices=indices, buffers=(pieces, *prologue.buffers[1:]))
    return prologue.over(Axis(var, Order.PARALLEL) for var in order), product
