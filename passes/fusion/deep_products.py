"""Splits a deep product with a small result into bands of its depth, which threads can share.

The cut depends on the shapes alone, so that the result does not depend on the thread count.
"""

from dataclasses import replace

from tenfold.dialects.kernel import Index, LoadOp, Var
from tenfold.dialects.types import array_type, dense_strides
from tenfold.passes.fusion.loop_order import normalized
from tenfold.passes.fusion.sketches import Axis, Buffer, Order
from tenfold.passes.fusion.stages import Node, Stage

_LEAST_DEPTH = 512
_FEWEST_BANDS, _MOST_BANDS = 8, 128
_MOST_PARTIAL_SUMS = 1 << 19


def split_if_deep(product: Stage) -> list[Stage]:
    most = min(product.depth // _LEAST_DEPTH, _MOST_PARTIAL_SUMS // product.size, _MOST_BANDS)
    if most < _FEWEST_BANDS or product.axes[0].var.extent > 1:
        return [product]
    # Equal bands spare a second product. Windows can only be cut where their pattern repeats.
    counts = [n for n in range(most, most // 4, -1) if product.depth % n == 0]
    for bands in [*counts, most]:
        stages = _banded(product, bands)
        if all(load.offset.is_separable for stage in stages[:-1] for load in stage.loads[:2]):
            return stages
    return [product]


def _banded(product: Stage, bands: int) -> list[Stage]:
    _, rows, columns = product.axes
    depth, leftover = divmod(product.depth, bands)
    shape, dtype = (
        (bands + bool(leftover), rows.var.extent, columns.var.extent),
        product.store.buffer.type.dtype,
    )
    partials = Buffer(array_type(shape, dtype), strides=dense_strides(shape))

    def partial_at(band: Index) -> Index:
        return partials.offset((band, Index.of(rows.var), Index.of(columns.var)))

    def first_level(first: int, count: int, steps: int) -> Stage:
        band = Index.of(Var(0, count)) + first
        step = {Var(3, product.depth): band * depth + Index.of(Var(3, steps))}
        return replace(
            product,
            axes=(Axis(Var(0, count), Order.PARALLEL), rows, columns),
            indices=(partial_at(band), *(index.substitute(step) for index in product.indices[1:])),
            buffers=(partials, *product.buffers[1:]),
            depth=steps,
        )

    every_band = Var(3, shape[0])
    total = Stage(
        (rows, columns, Axis(every_band, Order.REDUCED)),
        (Node(LoadOp, dtype, product.location, slot=1),),
        0,
        (product.store.offset, partial_at(Index.of(every_band))),
        (product.store.buffer, partials),
        product.location,
        "add",
    )
    last = [first_level(bands, 1, leftover)] if leftover else []
    return [first_level(0, bands, depth), *last, normalized(total)]
