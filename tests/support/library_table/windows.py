"""Convolution, pooling and resizing. The references loop over every position and every tap."""

import functools
import math

import numpy as np

from support.library_calls import FLOATS, Rows, numbers

CONVOLUTIONS = Rows(
    """
nn.conv(img, ker, 2, "same"), nn.conv(img, ker), nn.conv(img, ker, (1, 3), ((2, 0), (-1, 3)))
nn.conv(img, ker, padding="SAME", dilation_rate=(2, 1)), nn.conv(img, ker, 2, 3, dilation_rate=2)
nn.conv(img.transpose(0, 3, 1, 2), ker, data_format="channels_first", padding=(1, 0))
nn.conv(img, ker[:, :, :2]), nn.conv(img, ker[:1, :1], 2), nn.conv(img, ker[:2, :, :, :1], 2)
nn.conv(t, ker[0, :, :1, :5], 1, "same"), nn.conv(img[None], ker[None], (1, 2, 1), (1, 0, 1))
nn.conv(img[:0], ker), nn.conv(img[..., :0], ker[:, :, :0]), nn.conv(img, ker[..., :0])
nn.depthwise_conv(img, ker[..., :2], 2, "same"), nn.depthwise_conv(img, ker[..., :1], dilation_rate=2)
nn.depthwise_conv(t, ker[0, ..., :1], 3, 1, "channels_first")
nn.conv_transpose(img, ker.mT, 2, "same"), nn.conv_transpose(img, ker.mT, (1, 4))
nn.conv_transpose(img, ker.mT, 2, "same", 1), nn.conv_transpose(img, ker.mT, 3, ((1, 2), (0, 1)), (2, 0))
nn.conv_transpose(img, ker.mT, (2, 1), dilation_rate=2), nn.conv_transpose(img, ker.mT, 2, groups=2)
nn.conv_transpose(t, ker[0].mT, 3, "same", data_format="channels_first")
prims.conv_general(img, ker, (2, 1), 1, (2, 3), (1, 2), ("NHWC", "HWIO", "NCHW"))
prims.conv_general(t, ker[0].T), prims.conv_general(m, n), prims.conv_general(t, ker[0].T, 1, -1, 2)
prims.conv_general(img, ker, 2, "same", None, None, ("NHWC", "HWIO", "CWNH"), batch_group_count=2)
prims.conv_general(img, ker[:, :, :2], 1, 4, 2, 1, ((0, 3, 1, 2), (3, 2, 1, 0), (0, 3, 1, 2)), 2)
""",
    ulps=16,
    dtypes=(*FLOATS, "complex128", "complex64", "int64", "int8"),
    operands={"img": numbers(2, 6, 5, 4), "ker": numbers(3, 2, 4, 6)},
)

POOLS = Rows(
    """
nn.max_pool(img, 3, 2, "same"), nn.max_pool(img, (2, 5)), nn.max_pool(img, 2, 1, dilation_rate=2)
nn.min_pool(img, 2, None, "same", "channels_first"), nn.min_pool(t, 1, 3), nn.max_pool(img[:0], 2)
nn.sum_pool(img, (3, 2), (1, 3), ((1, 2), (0, 1))), nn.sum_pool(img[None], 2, 1, 1)
nn.average_pool(img, 3, 2, "same"), nn.average_pool(img, 2), nn.average_pool(t, 3, 1, 1, "channels_first")
nn.concat_pool(img, (2, 3), 2, "same"), nn.concat_pool(t, 2, data_format="channels_first")
prims.reduce_window(t, 1, np.add, (1, 2, 3), (2, 1, 2), "same"), prims.reduce_window(z, 0, np.add, ())
prims.reduce_window(m, 0, np.maximum, 2, 1, ((1, 0), (-1, 2)), (2, 1), (1, 2))
prims.reduce_window(v, 1, np.multiply, 2, 3), prims.reduce_window(v, 0, np.add, 8)
prims.reduce_window(m, 0, lambda a, b: np.where(b.real > 1, b, a), (2, 3), None, 1)
""",
    dtypes=(*FLOATS, "int64", "uint8"),
    operands={"img": numbers(2, 6, 5, 4)},
)

RESIZES = Rows(
    """
nn.resize(img, (9, 3)), nn.resize(img, (4, 7), align_corners=True), nn.resize(img[0], (2, 2), "linear", True)
nn.resize(img, (12, 3), "nearest"), nn.resize(t, (6, 3), "nearest", data_format="channels_first")
nn.resize(t, (5, 1), "linear", axes=(0, -1)), nn.resize(v, 4, "nearest", axes=0, align_corners=True)
""",
    dtypes=(*FLOATS, "complex128", "uint8"),
    operands={"img": numbers(2, 6, 5, 4)},
)


def _each(given, rank):
    return np.broadcast_to(1 if given is None else given, rank)


def _pads(padding, extents, spans, strides):
    if not isinstance(padding, str):
        sides = padding if isinstance(padding, tuple) else [padding] * len(extents)
        return np.array([np.broadcast_to(each, 2) for each in sides], int).reshape(-1, 2)
    totals = np.maximum((-(-extents // strides) - 1) * strides + spans - extents, 0) * (padding != "valid")
    return np.stack([totals // 2, totals - totals // 2], 1)


def slide(shape, sizes, strides, padding, spacing=1, dilation=1):
    """The number of windows, and each window and tap with the element under it: None if there is none."""
    sizes, strides, spacing, dilation = (_each(x, len(shape)) for x in (sizes, strides, spacing, dilation))
    extents, spans = (np.array(shape, int) - 1) * spacing + 1, (sizes - 1) * dilation + 1
    pads = _pads(padding, extents, spans, strides)
    counts, visits = np.maximum((extents + pads.sum(1) - spans) // strides + 1, 0), []
    for window in np.ndindex(*counts):
        for tap in np.ndindex(*sizes):
            at = window * strides + tap * dilation - pads[:, 0]
            is_there = np.all((at >= 0) & (at < extents) & (at % spacing == 0))
            visits.append((window, tap, tuple(at // spacing) if is_there else None))
    return tuple(counts), visits


def _wide(x):
    return x.astype(np.promote_types(x.dtype, np.float64)) if x.dtype.kind in "fc" else x


def _in_either_format(function):
    @functools.wraps(function)
    def either(x, *args, **keywords):
        if not any(isinstance(a, str) and a == "channels_first" for a in (*args, *keywords.values())):
            return function(x, *args, **keywords)
        return np.moveaxis(function(np.moveaxis(x, 1, -1), *args, **keywords), -1, 1)

    return either


def _convolve(x, kernel, strides, padding, spacing, dilation, groups=1, batch_groups=1):
    counts, visits = slide(x.shape[1:-1], kernel.shape[:-2], strides, padding, spacing, dilation)
    y = np.zeros((len(x) // batch_groups, *counts, kernel.shape[-1]), _wide(x).dtype)
    parts = np.split(_wide(x), groups, -1) if batch_groups == 1 else np.split(_wide(x), batch_groups)
    for part, weights, out in zip(parts, *(np.split(a, len(parts), -1) for a in (kernel, y)), strict=True):
        for window, tap, at in visits:
            if at is not None:
                out[:, *window] += part[:, *at] @ weights[tap]
    return y.astype(x.dtype)


@_in_either_format
def conv(x, kernel, strides=1, padding="valid", data_format=None, dilation_rate=1):
    groups = x.shape[-1] // kernel.shape[-2] if x.shape[-1] else 1
    return _convolve(x, kernel, strides, padding, 1, dilation_rate, groups)


def depthwise_conv(x, kernel, *args, **keywords):
    return conv(x, kernel.reshape(*kernel.shape[:-2], 1, -1), *args, **keywords)


@_in_either_format
def conv_transpose(
    y, kernel, strides=1, padding="valid", output_padding=None, data_format=None, dilation_rate=1, groups=1
):
    """As Keras defines it: a convolution of the dilated input with the mirrored kernel."""
    rank, pads = y.ndim - 2, []
    spans = (np.array(kernel.shape[:-2]) - 1) * _each(dilation_rate, rank) + 1
    for axis, (span, stride) in enumerate(zip(spans, _each(strides, rank), strict=True)):
        extra = None if output_padding is None else _each(output_padding, rank)[axis]
        if padding == "valid":
            pads.append((span - 1, span - 1 + (max(stride - span, 0) if extra is None else extra)))
        elif padding == "same":
            total = stride + span - 2 if extra is None else span + span % 2 - 2 + extra
            pads.append((left := min(-(-total // 2), span - 1), total - left))
        else:
            before, after = _pads(padding, spans, None, None)[axis]
            pads.append((span - 1 - before, span - 1 - after + (extra or 0)))
    mirrored = np.concatenate([part.mT for part in np.split(np.flip(kernel, range(rank)), groups, -1)], -1)
    return _convolve(y, mirrored, 1, tuple(pads), strides, dilation_rate, groups)


def conv_general(
    x, kernel, strides=1, padding="valid", spacing=1, dilation=1, axes=None, groups=1, batch_group_count=1
):
    axes = axes or [range(x.ndim)] * 3
    if isinstance(axes[0], str):
        axes = [
            list(map(given.index, order)) for given, order in zip(axes, ("NCHW", "OIHW", "NCHW"), strict=True)
        ]
    x = np.moveaxis(x.transpose(axes[0]), 1, -1)
    kernel = np.moveaxis(kernel.transpose(axes[1]), (0, 1), (-1, -2))
    y = _convolve(x, kernel, strides, padding, spacing, dilation, groups, batch_group_count)
    return np.moveaxis(y, -1, 1).transpose(np.argsort(axes[2]))


def _pool(summarise, *, with_zeros=False):
    @_in_either_format
    def pool(x, size, strides=None, padding="valid", data_format=None, dilation_rate=1):
        counts, visits = slide(x.shape[1:-1], size, strides or size, padding, 1, dilation_rate)
        contents = {window: [] for window in np.ndindex(counts)}
        for window, _, at in visits:
            if at is not None or with_zeros:
                contents[window].append(np.zeros_like(x[:, *[0] * len(counts)]) if at is None else x[:, *at])
        y = np.stack([summarise(each) for each in contents.values()], 1)
        return y.reshape(len(x), *counts, y.shape[-1])

    return pool


max_pool, min_pool, sum_pool, average_pool = (
    _pool(functools.partial(reduction, axis=0)) for reduction in (np.max, np.min, np.sum, np.mean)
)
concat_pool = _pool(np.hstack, with_zeros=True)


def reduce_window(x, start, combine, sizes, strides=1, padding="valid", spacing=1, dilation=1):
    counts, visits = slide(x.shape, sizes, strides, padding, spacing, dilation)
    y, start = np.full(counts, start, x.dtype), x.dtype.type(start)
    for window, _, at in visits:
        y[window] = combine(y[window], start if at is None else x[at])
    return y[()]


def resize(x, size, method="bilinear", antialias=False, data_format=None, axes=None, align_corners=False):
    sizes, stop = np.atleast_1d(size), x.ndim - (data_format != "channels_first")
    dtype = x.dtype if method == "nearest" else np.result_type(x, 1.0)
    for axis, new in zip(
        range(stop - len(sizes), stop) if axes is None else np.atleast_1d(axes), sizes, strict=True
    ):
        old, matrix = x.shape[axis], []
        for pixel in range(new):
            centre = pixel * (old - 1) / max(new - 1, 1) if align_corners else (pixel + 0.5) * old / new - 0.5
            weights = np.maximum(1 - abs(np.arange(old) - centre) / max(antialias * old / new, 1), 0)
            matrix.append(
                np.arange(old) == math.floor(centre + 0.5) if method == "nearest" else weights / weights.sum()
            )
        x = np.moveaxis(np.tensordot(np.array(matrix, float), x, (1, axis)), 0, axis)
    return x.astype(dtype)
