"""Sums of products over labelled axes: the engine under `matmul`, its relatives and `einsum`."""

import math
from collections.abc import Collection, Sequence
from typing import NamedTuple

from tenfold.dialects.affine.sizes import hint, is_empty, is_exactly, is_from_data, provably
from tenfold.dialects.ten import Value
from tenfold.dialects.ten.primitive import stretches_to
from tenfold.dialects.types import Shape
from tenfold.frontend import layout
from tenfold.frontend.tracer import Tracer

Labels = tuple[int, ...]
Path = Sequence[Sequence[int]]
"""Which operands to combine at each step. Each result goes to the end of the list."""


class LabelledOperand(NamedTuple):
    """A value with a different label on each axis. Equal labels of two values mean the same index."""

    value: Value
    labels: Labels

    def summed_to(self, kept: Collection[int]) -> "LabelledOperand":
        axes = [axis for axis, label in enumerate(self.labels) if label not in kept]
        labels = tuple(label for label in self.labels if label in kept)
        return LabelledOperand(self.value.reduce("add", axes), labels) if axes else self

    def arranged(self, labels: Labels) -> Value:
        """The value with its axes in the order of `labels`, and an axis of size 1 for each that it lacks."""
        value = self.value.transpose(self.labels.index(label) for label in labels if label in self.labels)
        sizes = iter(value.shape)
        return value.reshape([next(sizes) if label in self.labels else 1 for label in labels])

    def without_stretched(self, sizes: dict[int, int]) -> "LabelledOperand":
        """Drop the axes that broadcast, so that a shared operand is not repeated over a batch."""
        own = {
            label: n
            for label, n in zip(self.labels, self.value.shape, strict=True)
            if provably(n, "==", sizes[label]) or (is_from_data(n) and n == sizes[label]) or n != 1
        }
        return LabelledOperand(self.value.reshape(own.values()), tuple(own))


def label_sizes(operands: Sequence[LabelledOperand]) -> dict[int, int]:
    sizes: dict[int, int] = {}
    for value, labels in operands:
        for label, size in zip(labels, value.shape, strict=True):
            if is_exactly(size, 1):
                sizes.setdefault(label, 1)
            elif stretches_to(sizes.get(label, 1), size):
                sizes[label] = size
            elif size != 1:
                shapes = " ".join(layout.shape_text(operand.value.shape) for operand in operands)
                raise ValueError(f"operands could not be broadcast together with shapes {shapes}")
    return sizes


def _pair(left: LabelledOperand, right: LabelledOperand, kept: set[int]) -> LabelledOperand:
    left, right = left.summed_to(kept | {*right.labels}), right.summed_to(kept | {*left.labels})
    shared = {
        label: (i, right.labels.index(label)) for i, label in enumerate(left.labels) if label in right.labels
    }
    batch = {label: axes for label, axes in shared.items() if label in kept}
    over = tuple(axes for label, axes in shared.items() if label not in kept)
    labels = (*batch, *(label for label in left.labels + right.labels if label not in shared))
    if over:
        return LabelledOperand(left.value.contract(right.value, over, tuple(batch.values())), labels)
    # A sum of one product still starts from zero, which turns -0.0 into 0.0.
    return LabelledOperand(left.arranged(labels) * right.arranged(labels) + 0, labels)


def _path(operands: Sequence[LabelledOperand], output: Labels, sizes: dict[int, int]) -> Path:
    if len(operands) <= 2:
        return [range(len(operands))]
    from opt_einsum import paths

    labels, sizes = (
        [frozenset(operand.labels) for operand in operands],
        {x: hint(n) for x, n in sizes.items()},
    )
    # NumPy multiplies from left to right, which decides what overflows. Only a saving overrules that.
    candidates = [range(len(operands))], paths.auto(labels, frozenset(output), sizes)
    return min(candidates, key=lambda path: _cost(path, labels, output, sizes))


def _cost(path: Path, pending: list[frozenset[int]], output: Labels, sizes: dict[int, int]) -> int:
    """The number of multiplications that `sum_of_products` makes along a path."""
    cost = 0
    for step in path:
        product, *factors = (pending[index] for index in sorted(step))
        pending = [labels for index, labels in enumerate(pending) if index not in step]
        while factors:
            product |= factors.pop(0)
            cost += math.prod(sizes[label] for label in product)
            product &= frozenset(output).union(*pending, *factors)
        pending.append(product)
    return cost


def sum_of_products(operands: Sequence[LabelledOperand], output: Labels, path: Path | None = None) -> Value:
    """Multiply the operands, which broadcast, and sum over every label that is not in `output`."""
    sizes = label_sizes(operands)

    def sums_early(operand: LabelledOperand) -> bool:
        others = (x.labels for x in operands if x is not operand)
        return len(operands) > 2 or (
            len(operands) == 2 and not set(operand.labels) <= set(output).union(*others)
        )

    if is_empty(sizes.values()) or (any(map(sums_early, operands)) and 0 in sizes.values()):
        # There are no products. Pair by pair, an empty sum could still be multiplied by a NaN.
        first = operands[0].value
        return first.builder.full(tuple(sizes[label] for label in output), 0, first.dtype)
    pending = [operand.without_stretched(sizes) for operand in operands]
    for step in path or _path(pending, output, sizes):
        product, *factors = (pending[index] for index in sorted(step))
        pending = [operand for index, operand in enumerate(pending) if index not in step]
        while factors:
            factor = factors.pop(0)
            product = _pair(product, factor, set(output).union(*(x.labels for x in pending + factors)))
        pending.append(product)
    (result,) = pending
    return result.summed_to(output).arranged(output)


class _Footprint(NamedTuple):
    shape: Shape
    strides: Shape
    itemsize: int


def memory_order(operands: Sequence[tuple[Tracer, Labels]], loops: Labels) -> Labels:
    """The labels `loops` from outermost to innermost, as NumPy's iterator would nest them."""
    footprints = []
    for x, labels in operands:
        axes = [labels.index(label) if label in labels else None for label in loops]
        shape = tuple(1 if axis is None else x.shape[axis] for axis in axes)
        strides = tuple(0 if axis is None else x.strides[axis] for axis in axes)
        footprints.append(_Footprint(shape, strides, x.itemsize))
    return tuple(loops[axis] for axis in layout.axis_order(len(loops), None, footprints))
