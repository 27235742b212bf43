"""Moves of random programs that only rearrange elements, and so are exact for any values.

A move takes the program `p` and the name of a value, and writes some lines.
"""

import math

import numpy as np

from support.program_writer import require


def integer(p, low, high):
    """A literal, an argument that differs between calls, or a function of a loop's variable."""
    if p.counters and p.chance(0.6):
        return f"({p.pick(*p.counters)} % {high - low + 1} + {low})"
    first, second = p.random.randint(low, high), p.random.randint(low, high)
    kind = p.pick(None, None, None, int, int, np.int64, np.int32)
    return str(first) if kind is None else p.parameter(kind(first), kind(second))


def window(p, extent, size):
    """A slice of `size` out of `extent` elements."""
    if size == extent:
        return p.pick(":", ":", ":", "::-1")
    if size == 0 or p.chance(0.6):
        start = integer(p, 0, extent - size)
        return f"{start}:{int(start) + size}" if start.isdigit() else f"{start}:{start} + {size}"
    step = p.random.randint(1, min(5, (extent - 1) // max(1, size - 1)))
    first = p.random.randint(0, extent - 1 - (size - 1) * step)
    last = first + (size - 1) * step
    return p.pick(f"{first}:{last + 1}:{step}", f"{last}:{first - 1 if first else ''}:{-step}")


def basic_key(p, shape):
    parts = []
    for extent in shape:
        if extent and p.chance(0.2):
            parts.append(integer(p, -extent, extent - 1))
        else:
            size = p.pick(extent, extent, extent - 1, extent - 2, extent // 2, p.random.randint(0, extent))
            parts.append(window(p, extent, max(size, min(extent, 1))))
        if p.chance(0.07):
            parts.append("None")
    return ", ".join(p.pick(parts, parts, parts[:1], ["...", *parts[-1:]])) or "..."


def indices(p, shape, extent):
    """An array of positions along an axis, with repeats."""
    require(extent)
    if len(shape) == 1 and p.chance(0.3):
        if shape[0] <= 5:
            return str(p.random.choices(range(-extent, extent), k=shape[0]))
        return f"np.arange({shape[0]}) * {p.pick(1, 1, 2, -1)} % {extent}"
    dtype = p.pick("i8", "i8", "i4", "u2" if extent < 2**16 else "u4")
    low, high = 0 if dtype[0] == "u" else -extent, extent + p.chance(0.01)
    return p.argument(shape, lambda shape: p.numbers.integers(low, high, shape).astype(dtype))


def advanced_key(p, shape, is_written=True):
    require(shape)
    common = tuple(p.size(33) for _ in range(p.pick(1, 1, 1, 2)))
    chosen = p.random.randrange(len(shape))
    require(math.prod(common) * math.prod(shape) <= 8 * p.limit * shape[chosen])
    # Which of several writes to one place comes last depends, in NumPy, on the layout of the indices.
    layout = "np.ascontiguousarray({})" if is_written and len(common) > 1 else "{}"
    parts = []
    for axis, extent in enumerate(shape):
        if axis == chosen and p.chance(0.1):
            parts.append(f"np.arange({extent}) % 3 != {p.pick(0, 1)}")
        elif axis == chosen or p.chance(0.3):
            parts.append(layout.format(indices(p, p.pick(common, common, common[-1:], (1,)), extent)))
        else:
            parts.append(p.pick(":", ":", "1:", "::-2", "0", "None, :"))
    return ", ".join(parts)


def shaped(p, shape):
    """A value of this shape. It is cut from an earlier one where possible, which makes fusion hard."""
    size = math.prod(shape)
    large = [x for x in p.names if p[x].size >= size]
    if not large or p.chance(0.25):
        return p.data(shape)
    x = p.random.choice([x for x in large if p[x].shape == shape] * 3 + large)
    found = p[x].shape
    if found == shape and (not shape or p.chance(0.8)):
        return x
    if len(found) == len(shape) and all(a >= b for a, b in zip(found, shape, strict=True)):
        return f"{x}[{', '.join(window(p, a, b) for a, b in zip(found, shape, strict=True))}]"
    return f"{x}.ravel()[{window(p, p[x].size, size)}].reshape({shape})"


def fitting(p, shape):
    """An operand that broadcasts to this shape."""
    if p.chance(0.2):
        return p.scalar()
    return shaped(p, tuple(n if p.chance(0.85) else 1 for n in shape[p.pick(0, 0, 0, 1) :]))


def target(p, x):
    """The name of a part of `x` that can be written."""
    require(isinstance(p.values(x)[0], np.ndarray))
    return x if p.chance(0.4) else p.let(f"{x}[{basic_key(p, p[x].shape)}]")


def as_if_copied(p, x, place, value):
    """NumPy overlooks an overlap with a one-dimensional place that is masked or has another stride."""
    is_safe = p[place].ndim != 1 or (p[place].strides == p[value].strides and "!=" not in place)
    return value if is_safe or p.always(f"not np.may_share_memory({x}, {value})") else f"{value}.copy()"


def index(p, x):
    p.let(f"{x}[{basic_key(p, p[x].shape)}]")


def gather(p, x):
    axis, shape = p.axis(x), p[x].shape
    match p.pick("key", "key", "take", "along"):
        case "key":
            p.let(f"{x}[{advanced_key(p, shape, is_written=False)}]")
        case "take":
            mode = p.pick("raise", "wrap", "clip")
            p.let(f"np.take({x}, {indices(p, (p.size(),), shape[axis])}, axis={axis}, mode={mode!r})")
        case "along":
            wanted = tuple(p.size(5) if n == axis % len(shape) else size for n, size in enumerate(shape))
            p.let(f"np.take_along_axis({x}, np.asarray({indices(p, wanted, shape[axis])}), {axis})")


def transpose(p, x):
    order = p.permutation(p[x].ndim)
    a, b = p.axis(x), p.axis(x)
    p.let(
        p.pick(f"{x}.T", f"{x}.transpose({order})", f"{x}.swapaxes({a}, {b})", f"np.moveaxis({x}, {a}, {b})")
    )


def reshape(p, x):
    shape, rest = [], p[x].size
    for _ in range(p.random.randint(0, 2)):
        shape.append(p.random.choice([n for n in range(1, 70) if rest % n == 0]))
        rest //= shape[-1]
    shape.insert(p.random.randint(0, len(shape)), p.pick(rest, -1))
    order = p.pick("", "", "", "order='F'", "order='A'")
    p.let(
        p.pick(
            *[f"{x}.reshape({tuple(shape)}{order and ', '}{order})"] * 4,
            f"{x}.ravel({order})",
            f"{x}.flatten({order})",
            f"np.squeeze({x})",
            f"np.expand_dims({x}, {p.pick(0, -1)})",
        )
    )


def view(p, x):
    axis, shape = p.axis(x), p[x].shape
    width = max(1, min(shape[axis], p.size(5)))
    p.let(
        p.pick(
            f"np.flip({x}, {p.axes(x)})",
            f"np.broadcast_to({x}, {(p.size(5), *shape)})",
            f"np.diagonal({x}, {p.pick(0, 0, 1, -2)}, {axis}, {p.axis(x)})",
            f"np.lib.stride_tricks.sliding_window_view({x}, {width}, {axis})",
            f"np.array_split({x}, 3, {axis})[{p.pick(0, 1, 2)}]",
            f"{x}.{p.pick('real', 'imag')}",
            f"np.atleast_2d({x})",
        )
    )


def duplicate(p, x):
    p.let(
        p.pick(
            f"{x}.copy({p.pick('', repr('F'), repr('K'))})",
            f"np.{p.pick('array', 'asarray', 'ascontiguousarray', 'asfortranarray')}({x})",
            f"np.{p.pick('zeros_like', 'ones_like')}({x})",
            f"np.zeros({p[x].shape}, {x}.dtype)",
        )
    )


def rearrange(p, x):
    axis = p.axis(x)
    widths = [(p.pick(0, 1, 2), p.pick(0, 1, 3)) for _ in p[x].shape]
    mode = p.pick("constant", "constant", "edge", "reflect", "wrap", "symmetric")
    p.let(
        p.pick(
            f"np.roll({x}, {integer(p, -3, 3)}, {p.pick(axis, axis, None)})",
            f"np.pad({x}, {widths}, {mode!r})",
            f"np.repeat({x}, {p.pick(1, 2, 3)}, {axis})",
            f"np.tile({x}, {p.pick(2, (2, 1), (1, 3))})",
            f"np.{p.pick('tril', 'triu')}(np.atleast_2d({x}), {p.pick(0, 1, -1)})",
        )
    )


def join(p, x):
    shape = list(p[x].shape)
    if not shape or p.chance(0.4):
        parts = [x, *(shaped(p, tuple(shape)) for _ in range(p.pick(1, 2)))]
        p.let(p.pick("np.stack([{}])", "np.stack([{}], -1)", "np.array([{}])").format(", ".join(parts)))
    else:
        axis = p.axis(x)
        shape[axis] = p.pick(1, 3, shape[axis])
        p.let(f"np.concatenate([{', '.join(p.random.sample([x, shaped(p, tuple(shape))], 2))}], {axis})")


def assign(p, x):
    place = f"{x}[{p.pick(basic_key, basic_key, advanced_key)(p, p[x].shape)}]"
    value = p.storable(fitting(p, p[place].shape), x)
    p.do(f"{place} = {as_if_copied(p, x, place, value)}")
    p.names.append(x)


def shift(p, x):
    """Assigns between two windows of one array, which mostly overlap."""
    sizes = [(n, max(min(n, 1), n - p.pick(0, 1, 1, 2, n // 2))) for n in p[x].shape]
    to, source = (", ".join(window(p, *each) for each in sizes) or "..." for _ in range(2))
    place = f"{x}[{to}]"
    p.do(f"{place} {p.pick('=', '=', '+=', '-=')} {as_if_copied(p, x, place, f'{x}[{source}]')}")
    p.names.append(x)


def overlapping_argument(p, x):
    require(x in p.calls[0] and p[x].ndim)
    view = p.pick(lambda a: a, lambda a: a[1:], lambda a: a[::-1], lambda a: a.T, lambda a: a[..., ::2])
    p.names.append(p.alias(x, view))


SHAPE_MOVES = (
    *(index, index, gather, transpose, reshape, reshape, view, duplicate, rearrange, join),
    *(assign, assign, assign, shift),
)
