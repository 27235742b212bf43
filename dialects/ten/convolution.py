"""Convolution and its two transposes, as one primitive."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from tenfold.dialects.affine.sizes import greatest, least
from tenfold.dialects.base import Parameter, require
from tenfold.dialects.ten.guards import guarded, require_guard
from tenfold.dialects.ten.primitive import Primitive
from tenfold.dialects.ten.reductions import accumulator_dtype
from tenfold.dialects.ten.views import WindowsOp, window_span
from tenfold.dialects.types import ArrayType, Shape, array_type

ROLES = ("input", "kernel", "output")

_SLAB_ELEMENTS = 1 << 20
"""NumPy copies the windows that it multiplies, so it gets them in slabs of about this size."""


def operand_roles(gives: str) -> list[str]:
    return [role for role in ROLES if role != gives]


class Shapes(NamedTuple):
    """Those of the three arrays of a convolution, in the order of `ROLES`."""

    input: Shape
    kernel: Shape
    output: Shape

    @classmethod
    def of(cls, gives: str, result: Shape, *operands: Shape) -> "Shapes":
        return cls(**dict(zip((gives, *operand_roles(gives)), (result, *operands), strict=True)))

    @property
    def extents(self) -> Shape:
        return self.input[1:-2]

    @property
    def taps(self) -> Shape:
        return self.kernel[:-3]

    @property
    def counts(self) -> Shape:
        return self.output[1:-2]

    def reach(self, strides: Shape, dilations: Shape) -> Shape:
        """The extents of the padded input, from the first window's start to the last one's end."""
        axes = zip(self.counts, strides, map(window_span, self.taps, dilations), strict=True)
        return tuple((count - 1) * stride + span for count, stride, span in axes)


def overlap(extent: int, before: int, padded: int) -> tuple[int, int, int]:
    """What is left of an axis that is padded or cropped: where it starts, where it lands, and its size."""
    start, landing = greatest(0, -before), greatest(0, before)
    return start, landing, greatest(0, least(extent - start, padded - landing))


class ConvolveOp(Primitive):
    """Given two of the three arrays in the following product, sums it over the indices that the third lacks.

        input[n, *(o * strides + k * dilations - pads), g, c] * kernel[*k, c, g, f] * output[n, *o, g, f]

    The input is zero beyond its edges. So `gives="output"` is a network's convolution in the groups `g`, and
    the other two are its gradients. The operands keep the order input, kernel, output.
    `guard` is as in `ten.contract`.
    """

    name = "ten.convolve"
    gives = Parameter[str]()
    shape = Parameter[Shape]()
    strides = Parameter[Shape]()
    dilations = Parameter[Shape]()
    pads = Parameter[Shape]()
    guard = Parameter[int | None](None)

    @classmethod
    def infer(
        cls, a: ArrayType, b: ArrayType, *, gives: str, shape: Shape, guard: int | None, **window: Shape
    ) -> ArrayType:
        require_guard(guard, a)
        require(gives in ROLES, f"gives one of {', '.join(ROLES)}")
        require(a.dtype == b.dtype, "both operands must have one dtype")
        x, w, y = shapes = Shapes.of(gives, shape, a.shape, b.shape)
        ranks = {len(each) - 3 for each in shapes} | set(map(len, window.values()))
        require(len(ranks) == 1 and min(ranks) > 0, "needs a stride, dilation and pad for each spatial axis")
        require(min(window["strides"] + window["dilations"]) > 0, "strides and dilations must be positive")
        agree = (x[0], x[-1], x[-2], w[-2], w[-1]) == (y[0], w[-3], y[-2], y[-2], y[-1])
        if not agree:
            raise ValueError(f"an input {x}, a kernel {w} and an output {y} do not fit together")
        return array_type(shape, a.dtype)

    @classmethod
    def evaluate(cls, a: NDArray[Any], b: NDArray[Any], *, guard: int | None, **parameters: Any) -> Any:
        product: Callable[..., Any] = partial(cls._product, **parameters)
        return product(a, b) if guard is None else guarded(product, a, b, guard)

    @classmethod
    def _product(
        cls, a: NDArray[Any], b: NDArray[Any], *, gives: str, shape: Shape, pads: Shape, **window: Shape
    ) -> Any:
        shapes, dtype, wide = Shapes.of(gives, shape, a.shape, b.shape), a.dtype, accumulator_dtype(a.dtype)
        a, b, result = a.astype(wide, copy=False), b.astype(wide, copy=False), np.zeros(shape, wide)
        if not (a.size and b.size and result.size):
            return result.astype(dtype)
        padded = np.zeros((shapes.input[0], *shapes.reach(**window), *shapes.input[-2:]), wide)
        common = list(map(overlap, shapes.extents, pads, padded.shape[1:]))
        kept, landed = ((slice(None), *(slice(c[n], c[n] + c[2]) for c in common)) for n in (0, 1))

        spatial = len(pads)
        windows = WindowsOp.evaluate(padded, axes=tuple(range(1, 1 + spatial)), sizes=shapes.taps, **window)
        n, g, c, f, *others = range(4 + 2 * spatial)
        o, k = others[:spatial], others[spatial:]
        of_windows, of_kernel, of_output = [n, *o, g, c, *k], [*k, c, g, f], [n, *o, g, f]
        # With one channel to a group there are no matrices, and einsum's own loops are the faster.
        as_matrices = shapes.kernel[-3] * shapes.kernel[-1] > 1

        def product(x: Any, of_x: Sequence[int], y: Any, of_y: Sequence[int], wanted: Sequence[int]) -> Any:
            return np.einsum(x, of_x, y, of_y, wanted, optimize=as_matrices)

        if gives == "input":
            for tap in np.ndindex(shapes.taps):
                windows[..., *tap] += product(b, of_output, a[tap], [c, g, f], [n, *o, g, c])
            result[kept] = padded[landed]
            return result.astype(dtype, copy=False)
        padded[landed] = a[kept]
        rows = max(1, _SLAB_ELEMENTS // windows[:, 0].size)
        for slab in (np.s_[:, row : row + rows] for row in range(0, shapes.counts[0], rows)):
            if gives == "output":
                result[slab] = product(windows[slab], of_windows, b, of_kernel, of_output)
            else:
                result += product(windows[slab], of_windows, b[slab], of_output, of_kernel)
        return result.astype(dtype, copy=False)
