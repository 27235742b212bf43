"""Sums of products. Every operand's padding becomes zero.

The summed axes need that for the result. The others need it for gradients, which sum over them.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np

from tenfold.frontend import views
from tenfold.frontend.bounded.alignment import BROADCAST, SAME, common, fit
from tenfold.frontend.bounded.array import bounded, parts
from tenfold.frontend.bounded.extents import Extents, filled, whole
from tenfold.frontend.bounded.rules import UNHANDLED, rule
from tenfold.frontend.registry import Function
from tenfold.frontend.scalars import concrete
from tenfold.frontend.tracer import Tracer, asarray
from tenfold.numpy import einstein
from tenfold.numpy.bounded.reductions import delivered
from tenfold.numpy.contraction import Labels
from tenfold.numpy.conventions import axis_tuple, require_castable
from tenfold.numpy.typing import Axes, Int, Writable

# Batch axes are labelled from the right: -1, -2, ...
_ROW, _SUMMED, _COLUMN = range(3)


def _factors(
    operands: Sequence[Tracer], labels: Sequence[Labels], output: Labels, exact: Labels
) -> tuple[list[Tracer], Extents]:
    """The padded operands, lined up by label, and the result's extents. Only `exact` do not broadcast."""
    axes = [list(zip(own, parts(x)[1], strict=True)) for x, own in zip(operands, labels, strict=True)]
    agreements = {label: SAME if label in exact else BROADCAST for own in labels for label in own}
    targets = {
        label: common([extent for own in axes for other, extent in own if other == label], agreement)
        for label, agreement in agreements.items()
    }
    factors = []
    for x, own in zip(operands, axes, strict=True):
        padded = parts(x)[0]
        value, extents = padded.read(), []
        for axis, (label, extent) in enumerate(own):
            value = fit(value, axis, extent, targets[label], agreements[label])
            extents.append(extent if extent == whole(1) and label not in exact else targets[label])
        # A sum that turns out empty is zero, even beside a NaN in an operand that has no such axis.
        padded_labels = {label for (label, _), x in zip(own, extents, strict=True) if not x.is_static}
        for label, target in targets.items():
            if not target.is_static and label not in (*output, *padded_labels):
                value = (target.length.value() > 0).select(value, value.builder.constant(0, value.dtype))
        factors.append(Tracer.fresh(filled(value, extents, 0), (padded,), "K"))
    return factors, tuple(targets[label] for label in output)


def _batched(name: np.ufunc, left: Labels, right: Labels) -> None:
    @rule(name)
    def product(function: Function, /, a: Any, b: Any, out: Writable | None = None, **options: Any) -> Any:
        operands = asarray(a), asarray(b)
        cores = [
            (_SUMMED,) if name is np.matmul and x.ndim == 1 else core
            for x, core in zip(operands, (left, right), strict=True)
        ]
        labels = [(*range(len(core) - x.ndim, 0), *core) for x, core in zip(operands, cores, strict=True)]
        if any(x.ndim != len(own) for x, own in zip(operands, labels, strict=True)):
            raise ValueError(f"{name.__name__}: an operand does not have enough dimensions")
        if options.keys() - {"dtype", "casting", "order"}:
            return UNHANDLED
        output = tuple(sorted({*labels[0], *labels[1]} - {_SUMMED}))
        factors, extents = _factors(operands, labels, output, (_SUMMED,))
        result = bounded(function(*factors, **options), extents)
        if (out := out[0] if isinstance(out, tuple) else out) is not None:
            require_castable(result.dtype, out.dtype, options.get("casting", "same_kind"))
        return delivered(result, out)


_batched(np.matmul, (_ROW, _SUMMED), (_SUMMED, _COLUMN))
_batched(np.matvec, (_ROW, _SUMMED), (_SUMMED,))
_batched(np.vecmat, (_SUMMED,), (_SUMMED, _COLUMN))
_batched(np.vecdot, (_SUMMED,), (_SUMMED,))


def _paired(function: Function, a: Tracer, b: Tracer, over: Sequence[tuple[int, int]], *args: Any) -> Tracer:
    """A product whose axes are those left of `a`, then those left of `b`."""
    shared = {j: i for i, j in over}
    labels = tuple(range(a.ndim)), tuple(shared.get(j, a.ndim + j) for j in range(b.ndim))
    summed = tuple(shared.values())
    output = tuple(label for own in labels for label in own if label not in summed)
    factors, extents = _factors((a, b), labels, output, summed)
    return bounded(function(*factors, *args), extents)


@rule(np.dot)
def _dot(function: Function, /, a: Any, b: Any, out: Writable | None = None) -> Any:
    a, b = asarray(a), asarray(b)
    over = [(a.ndim - 1, max(b.ndim - 2, 0))] if a.ndim and b.ndim else []
    return _paired(function, a, b, over) if out is None else UNHANDLED


@rule(np.inner)
def _inner(function: Function, a: Any, b: Any, /) -> Tracer:
    a, b = asarray(a), asarray(b)
    return _paired(function, a, b, [(a.ndim - 1, b.ndim - 1)] if a.ndim and b.ndim else [])


@rule(np.vdot)
def _vdot(function: Function, a: Any, b: Any, /) -> Tracer:
    return _paired(function, views.reshape(asarray(a), -1), views.reshape(asarray(b), -1), [(0, 0)])


@rule(np.tensordot)
def _tensordot(function: Function, /, a: Any, b: Any, axes: Int | Sequence[Axes] = 2) -> Tracer:
    a, b, axes = asarray(a), asarray(b), concrete(axes)
    sides = axes if np.iterable(axes) else (range(-axes, 0), range(axes))
    left, right = (axis_tuple(views.as_shape(own), x.ndim) for x, own in zip((a, b), sides, strict=True))
    if len(left) != len(right):
        raise ValueError("shape-mismatch for sum")
    return _paired(function, a, b, list(zip(left, right, strict=True)), axes)


@rule(np.einsum)
def _einsum(function: Function, /, *arguments: Any, out: Writable | None = None, **options: Any) -> Any:
    operands, labels, output = einstein.labelled(arguments)
    is_view = len(operands) == 1 and set(output) == set(labels[0])
    if out is not None or is_view:
        return UNHANDLED
    repeated = tuple(label for own in labels for label in own if own.count(label) > 1)
    factors, extents = _factors(operands, labels, output, repeated)
    given = list(arguments)
    given[slice(1, None) if isinstance(arguments[0], str) else slice(0, 2 * len(factors), 2)] = factors
    return bounded(function(*given, **options), extents)
