"""Returns a view of a temporary without the rest of that temporary.

Only the view's own elements need computing. But a caller can tell a view with gaps from a dense array: by
its flags, by whether `ravel` and `reshape` copy, and by whether `view` accepts it. So the elements go into
memory of their own, with the least gaps that give all those the same answers.
"""

from itertools import pairwise

from tenfold.dialects.affine.sizes import possibly
from tenfold.frontend import layout, views
from tenfold.frontend.steps import Range, Selection
from tenfold.frontend.tracer import Tracer


def has_gaps(x: Tracer) -> bool:
    """An axis that runs backwards counts too."""
    return any(possibly(size, ">", 1) for size in x.shape) and not layout.is_dense(
        x, layout.by_stride(x.strides)
    )


def with_least_gaps(x: Tracer) -> Tracer:
    """A copy of `x` whose axes have the same order and directions, and adjoin where those of `x` do."""
    order, value = layout.by_stride(x.strides), x.read()
    axes = [axis for axis in order if possibly(x.shape[axis], ">", 1)]
    steps = [1] * x.ndim
    steps[axes[-1]] = 1 if abs(x.strides[axes[-1]]) == x.itemsize else 2
    sizes = [size * step for size, step in zip(x.shape, steps, strict=True)]
    ranges = tuple(Range(0, size, step) for size, step in zip(x.shape, steps, strict=True))
    for outer, inner in pairwise(axes):
        sizes[inner] += abs(x.strides[outer]) != abs(x.strides[inner]) * x.shape[inner]
    memory = Tracer.fresh(value.builder.full(sizes, 0, x.dtype), order=order)
    part = memory.through(memory.window.select(Selection(ranges, tuple(range(x.ndim)))))
    copy = views.flip(part, [axis for axis in axes if x.strides[axis] < 0])
    copy.write(value)
    return copy
