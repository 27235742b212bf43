"""Derivatives of convolutions and of sliding windows."""

from typing import Any, NamedTuple

from tenfold.dialects import ten
from tenfold.dialects.ten import Value
from tenfold.dialects.ten.convolution import operand_roles
from tenfold.dialects.types import Shape
from tenfold.passes.autodiff.rules import TANGENT, Tangents
from tenfold.passes.autodiff.tape import is_placeholder
from tenfold.passes.autodiff.transposition import TRANSPOSE, conjugate


@TANGENT.define(ten.ConvolveOp)
def _convolve(op: ten.ConvolveOp, operands: list[Value], y: Value, tangents: Tangents) -> Value:
    pairs = ((tangents[0], operands[1]), (operands[0], tangents[1]))
    terms = [a.convolve(b, **op.parameters) for a, b in pairs if a is not None and b is not None]
    return sum(terms[1:], terms[0])


@TRANSPOSE.define(ten.ConvolveOp)
def _convolve_back(
    g: Value, *operands: Value, gives: str, shape: Shape, guard: int | None, **window: Any
) -> None:
    """The cotangent takes the result's role, and the linear operand's becomes the one to give."""
    side = int(is_placeholder(operands[1]))
    x, wanted, other = operands[side], operand_roles(gives)[side], conjugate(operands[1 - side])
    roles = operand_roles(wanted)
    a, b = (g if role == gives else other for role in roles)
    x.handle.add(a.convolve(b, gives=wanted, shape=x.shape, guard=roles.index(gives), **window))


@TRANSPOSE.define(ten.WindowsOp)
def _windows_back(g: Value, x: Value, *, axes: Shape, sizes: Shape, strides: Shape, dilations: Shape) -> None:
    extents, counts = ([shape[axis] for axis in axes] for shape in (x.shape, g.shape))
    slides = dict(zip(axes, map(_Slide, extents, counts, sizes, strides, dilations), strict=True))
    if all(slide.tiles for slide in slides.values()):
        places = [*range(x.ndim), *axes]
        x.handle.add(g.transpose(sorted(range(g.ndim), key=places.__getitem__)).reshape(x.shape))
    else:
        x.handle.add(_overlap_add(g, x.shape, slides))


class _Slide(NamedTuple):
    """The windows along one axis."""

    extent: int
    windows: int
    size: int
    stride: int
    dilation: int

    @property
    def tiles(self) -> bool:
        """Whether they lie side by side and cover the axis."""
        return self.dilation == 1 and self.size == self.stride and self.windows * self.size == self.extent

    @property
    def most_visits(self) -> int:
        return -(-self.size // self.stride) if self.dilation == 1 else self.size

    def visitor(self, position: Value, visit: Value) -> tuple[Value, Value, Value]:
        """A window and a tap of it, and whether they exist and fall on the position."""
        if self.dilation == 1:
            window, tap = position // self.stride - visit, position % self.stride + visit * self.stride
            falls = tap < self.size
        else:
            start, tap = position - visit * self.dilation, visit
            window, falls = start // self.stride, (start % self.stride).equal(0)
        return window, tap, falls & (window >= 0) & (window < self.windows)


def _overlap_add(g: Value, shape: Shape, slides: dict[int, _Slide]) -> Value:
    """Lay the windows back where they came from, and sum where they overlap.

    Each position fetches what falls on it. Unlike a scatter, that runs in parallel and fuses with its user.
    """
    sizes = (*shape, *(slide.most_visits for slide in slides.values()))
    indices = [
        g.builder.iota(size).reshape(size if each == axis else 1 for each in range(len(sizes)))
        for axis, size in enumerate(sizes)
    ]
    masks = []
    for last, (axis, slide) in enumerate(slides.items(), len(shape)):
        indices[axis], indices[last], falls = slide.visitor(indices[axis], indices[last])
        masks.append(falls)
    terms = g.gather(*indices)
    for falls in masks:
        terms = falls.select(terms, 0)
    return terms.reduce("add", range(len(shape), len(sizes)))
