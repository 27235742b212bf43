"""Views that are given by strides rather than by indexing: overlapping arguments, diagonals, windows."""

from collections.abc import Sequence

from tenfold.dialects.types import Shape
from tenfold.errors import CompileError
from tenfold.frontend import layout
from tenfold.frontend.steps import Lattice, Range, Reshape, Selection
from tenfold.frontend.storage import Storage
from tenfold.frontend.tracer import Tracer
from tenfold.frontend.window import Window


def lattice(
    x: Tracer,
    starts: Sequence[int],
    shape: Sequence[int],
    directions: Sequence[Shape],
    writeable: bool = True,
) -> Tracer:
    """The view that begins at the index `starts` of `x`, and whose axis `k` steps by `directions[k]`."""

    def in_bytes(index: Sequence[int]) -> int:
        return sum(i * stride for i, stride in zip(index, x.strides, strict=True))

    window = x.window
    if not x.ndim:
        window, starts, directions = window.arrange([None]), [0], [(0,)] * len(shape)
    step = Lattice(tuple(starts), tuple(shape), tuple(map(tuple, directions)))
    return x.through(
        window.then(
            step,
            shape=step.shape,
            strides=tuple(in_bytes(direction[: x.ndim]) for direction in directions),
            start=window.start + in_bytes(starts[: x.ndim]),
            writeable=x.writeable and writeable,
        )
    )


def as_strided(x: Tracer, shape: Sequence[int], strides: Sequence[int], writeable: bool = True) -> Tracer:
    """The view that begins at the first element of `x` and has these strides, in bytes."""
    shape, strides = tuple(shape), tuple(strides)
    directions = [_direction(x, stride * (size > 1)) for size, stride in zip(shape, strides, strict=True)]
    found = [direction for direction in directions if direction is not None]
    if len(found) == len(shape) and all(
        _inside(0, shape, [direction[axis] for direction in found], extent)
        for axis, extent in enumerate(x.shape)
    ):
        view = lattice(x, (0,) * x.ndim, shape, found, writeable)
        return x.through(view.window._replace(strides=strides))
    if x.window.moves or x.dtype != x.storage.value.dtype:
        raise _leaves_the_array()
    return strided(x.storage, x.window.start, shape, strides, writeable and x.writeable)


def _direction(x: Tracer, distance: int) -> Shape | None:
    """The change of index in `x` that moves `distance` bytes."""
    direction = [0] * x.ndim
    for axis in layout.by_stride(x.strides):
        if x.strides[axis] and x.shape[axis] > 1:
            direction[axis], distance = divmod(distance, x.strides[axis])
    return None if distance else tuple(direction)


def _inside(start: int, shape: Shape, steps: Sequence[int], extent: int) -> bool:
    reaches = [step * (size - 1) for size, step in zip(shape, steps, strict=True)]
    lowest, highest = (start + sum(end(reach, 0) for reach in reaches) for end in (min, max))
    return 0 in shape or 0 <= lowest <= highest < extent


def strided(storage: Storage, offset: int, shape: Shape, strides: Shape, writeable: bool) -> Tracer:
    whole = Tracer.of(storage)
    itemsize, axes = whole.itemsize, layout.by_stride(whole.strides)
    steps = tuple(stride // itemsize * (size > 1) for size, stride in zip(shape, strides, strict=True))
    distances = (offset, *(stride for size, stride in zip(shape, strides, strict=True) if size > 1))
    aligned = not any(distance % itemsize for distance in distances)
    if not (
        aligned and layout.is_dense(whole, axes) and _inside(offset // itemsize, shape, steps, whole.size)
    ):
        raise _leaves_the_array()
    flat = whole.window.arrange(axes).then(Reshape((whole.size,)), shape=(whole.size,), strides=(itemsize,))
    window = _by_slicing(flat, offset // itemsize, shape, steps) or flat.then(
        Lattice((offset // itemsize,), shape, tuple((step,) for step in steps))
    )
    writeable = writeable and storage.writeable
    return whole.through(window._replace(shape=shape, strides=strides, start=offset, writeable=writeable))


def _by_slicing(window: Window, start: int, shape: Shape, steps: Shape) -> Window | None:
    """Reach a view of a flat array by cutting it into rows, these into shorter rows, and so on."""
    axes = [axis for axis in layout.by_stride(steps) if shape[axis] != 1]
    if 0 in shape or any(not steps[axis] for axis in axes):
        return None
    start += sum(min(steps[axis], 0) * (shape[axis] - 1) for axis in axes)

    def cut_row(window: Window, cut: Range) -> Window:
        ranges = (*(Range(0, size) for size in window.shape[:-1]), cut)
        return window.select(Selection(ranges, tuple(range(len(ranges)))))

    for depth, axis in enumerate(axes[:-1], 1):
        count, length = shape[axis], abs(steps[axis])
        reach = sum(abs(steps[inner]) * (shape[inner] - 1) for inner in axes[depth:])
        # Rows that line up with the buffer's own make the simplest index expressions.
        fitting = min(start, window.shape[-1] - count * length)
        firsts = [first for first in (start - start % length, fitting) if start + reach - length < first]
        if not (firsts := [first for first in firsts if 0 <= first <= fitting]):
            return None
        window, start = cut_row(window, Range(firsts[0], count * length)), start - firsts[0]
        rows = (*window.shape[:-1], count, length)
        window = window.then(Reshape(rows), shape=rows, strides=(0,) * len(rows))
    window = cut_row(window, Range(start, shape[axes[-1]], abs(steps[axes[-1]])) if axes else Range(start, 1))
    ranges = [Range(0, shape[k]) if steps[k] > 0 else Range(shape[k] - 1, shape[k], -1) for k in axes]
    places = tuple(axes.index(axis) if axis in axes else None for axis in range(len(shape)))
    return window.select(Selection(tuple(ranges or [Range(0, 1)]), places))


def _leaves_the_array() -> CompileError:
    return CompileError(
        "These strides reach memory that is not an element of the array.",
        "Use slices or sliding_window_view, or take the view of a contiguous copy.",
    )
