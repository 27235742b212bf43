"""Implicit im2col: writes each convolution as contractions over a view of windows.

    %y = ten.convolve %x, %w gives="output"   ->   %windows = ten.windows %padded sizes=[3]
                                                   %y = ten.contract %windows, %w

The windows are a view, so unlike im2col's matrix they never take memory.
"""

import itertools
import math
from typing import NamedTuple

from tenfold.dialects import ten
from tenfold.dialects.affine.sizes import hint
from tenfold.dialects.ten import IRBuilder, Primitive, Value
from tenfold.dialects.ten.convolution import Shapes
from tenfold.dialects.ten.reductions import accumulator_dtype
from tenfold.dialects.ten.views import window_span
from tenfold.dialects.types import Shape
from tenfold.passes.contractions import SHORTEST_SIDE
from tenfold.passes.rewriting import Replacement, RewritePass

_SHORTEST_ROW = 32


class ExpandConvolutions(RewritePass):
    """Runs after `autodiff`, which would otherwise give the windows a cotangent as large as they are."""

    name = "expand-convolutions"

    def rewrite(self, builder: IRBuilder, op: Primitive, operands: list[Value]) -> Replacement:
        if not isinstance(op, ten.ConvolveOp):
            return None
        a, b = operands
        if 0 in (*op.shape, a.size, b.size):
            return builder.full(op.shape, 0, a.dtype)
        shapes = Shapes.of(op.gives, op.shape, a.shape, b.shape)
        if op.gives == "input":
            return _input(op, shapes, a, b)
        padded = _padded(a, op.pads, shapes.reach(op.strides, op.dilations))
        windows = padded.windows(_spatial(a), shapes.taps, op.strides, op.dilations)
        return (_output if op.gives == "output" else _kernel)(windows, b, op.guard)


def _spatial(x: Value) -> range:
    return range(1, x.ndim - 2)


def _padded(x: Value, pads: Shape, extents: Shape) -> Value:
    return x.padded((0, *pads, 0, 0), (x.shape[0], *extents, *x.shape[-2:]))


def _output(windows: Value, kernel: Value, guard: int | None) -> Value:
    """From `[n, *o, g, c, *k]` and `[*k, c, g, *f]` to `[n, *o, g, *f]`."""
    rank = (windows.ndim - 3) // 2
    over = (*((rank + 3 + axis, axis) for axis in range(rank)), (rank + 2, rank))
    product = windows.contract(kernel, over, ((rank + 1, rank + 1),), guard)
    return product.transpose((*range(1, rank + 2), 0, *range(rank + 2, product.ndim)))


def _kernel(windows: Value, output: Value, guard: int | None) -> Value:
    rank = output.ndim - 3
    taps_first = windows.transpose((*range(rank + 2), *range(rank + 3, windows.ndim), rank + 2))
    *over, groups = ((axis, axis) for axis in range(rank + 2))
    in_order = (*range(1, rank + 2), 0, rank + 2)
    if hint(output.shape[-1]) >= SHORTEST_SIDE:
        return taps_first.contract(output, tuple(over), (groups,), guard).transpose(in_order)
    # Without a tile, each tap is a sum of its own. Row by row, they all find their terms in the cache.
    kept = sum(hint(math.prod(output.shape[axis:-2])) >= _SHORTEST_ROW for axis in range(1, rank + 1))
    a, b = (x.cast(accumulator_dtype(output.dtype)) for x in (taps_first, output))
    rows = a.contract(b, tuple(over[kept:]), (*over[:kept], groups), guard)
    return (rows.reduce("add", range(kept)) if kept else rows).cast(output.dtype).transpose(in_order)


class _Phases(NamedTuple):
    """Along one axis, the input's positions `stride * q + r` for a run of `r` that equally many taps reach.

    The first of them meets the taps `first_tap + stride * j`, which bring it the outputs `q + last - j`.
    """

    start: int
    width: int
    first_tap: int
    taps: int
    last: int


def _phases(taps: int, stride: int, pad: int) -> list[_Phases]:
    def reached_by(phase: int) -> tuple[int, int]:
        last, first_tap = divmod(phase + pad, stride)
        return len(range(first_tap, taps, stride)), last

    runs = [(list(run), key) for key, run in itertools.groupby(range(stride), reached_by)]
    return [_Phases(run[0], len(run), (run[0] + pad) % stride, *key) for run, key in runs if key[0]]


def _input(op: ten.ConvolveOp, shapes: Shapes, kernel: Value, output: Value) -> Value:
    """Each run of phases is a dense convolution with some of the taps, so no inserted zero is multiplied."""
    rank, (batch, *_, groups, channels) = len(op.pads), shapes.input
    output, strides = _without_dilated_strides(output, op.strides, op.dilations)
    runs = list(map(_phases, shapes.taps, strides, op.pads))
    periods = [-(-extent // stride) for extent, stride in zip(shapes.extents, strides, strict=True)]

    def first(run: _Phases, dilation: int) -> int:
        return run.last + 1 - window_span(run.taps, dilation)

    lows = [min(first(run, d) for run in each) for each, d in zip(runs, op.dilations, strict=True)]
    reach = [n + each[-1].last - low for n, each, low in zip(periods, runs, lows, strict=True)]
    padded = _padded(output, tuple(-low for low in lows), tuple(reach))

    paired = [size for pair in zip(periods, strides, strict=True) for size in pair]
    result = kernel.like(0).broadcast((batch, *paired, groups, channels))
    for chosen in itertools.product(*runs):
        starts = [first(run, d) - low for run, d, low in zip(chosen, op.dilations, lows, strict=True)]
        taps = [run.taps for run in chosen]
        extents = [n - 1 + window_span(k, d) for n, k, d in zip(periods, taps, op.dilations, strict=True)]
        read = _padded(padded, tuple(-start for start in starts), tuple(extents))
        windows = read.windows(_spatial(read), taps, [1] * rank, op.dilations)
        # From [n, *q, g, *r, c] to [n, q0, r0, q1, r1, ..., g, c].
        interleaved = (axis for q in range(1, rank + 1) for axis in (q, q + rank + 1))
        part = _output(
            windows, _taps_for(kernel, chosen, strides), None if op.guard is None else 1 - op.guard
        )
        part = part.transpose((0, *interleaved, rank + 1, 2 * rank + 2))
        result = result.update(part, (0, *(start for run in chosen for start in (0, run.start)), 0, 0))
    whole = result.reshape((batch, *(n * s for n, s in zip(periods, strides, strict=True)), groups, channels))
    return _padded(whole, (0,) * rank, shapes.extents)


def _without_dilated_strides(output: Value, strides: Shape, dilations: Shape) -> tuple[Value, Shape]:
    """A dilated kernel has no runs of phases. There, zeros between the outputs stand in for the stride."""
    steps = (1, *(s if d > 1 else 1 for s, d in zip(strides, dilations, strict=True)), 1, 1)
    shape = tuple(map(window_span, output.shape, steps))
    if shape != output.shape:
        output = output.like(0).broadcast(shape).update(output, [0] * output.ndim, steps)
    return output, tuple(s if d == 1 else 1 for s, d in zip(strides, dilations, strict=True))


def _taps_for(kernel: Value, runs: tuple[_Phases, ...], strides: Shape) -> Value:
    """From `[*k, c, g, f]` to `[*j, f, g, *r, c]`, with `j` backwards."""
    rank, channels = len(runs), kernel.shape[-3:]
    spans = [(run.taps - 1) * stride + run.width for run, stride in zip(runs, strides, strict=True)]
    used = kernel.slice((*(run.first_tap for run in runs), 0, 0, 0), (*spans, *channels))
    by_phase = used.windows(range(rank), [run.width for run in runs], strides, [1] * rank)
    others = by_phase.ndim - rank
    starts = (*(run.taps - 1 for run in runs), *[0] * others)
    backwards = by_phase.slice(starts, by_phase.shape, (*[-1] * rank, *[1] * others))
    return backwards.transpose((*range(rank), rank + 2, rank + 1, *range(rank + 3, by_phase.ndim), rank))
