"""A product over several axes may run through them in any order. The right operand's memory decides."""

from dataclasses import replace

from tenfold.dialects.kernel import Index, Var
from tenfold.dialects.types import Shape, dense_strides
from tenfold.passes.fusion.stages import Stage


def in_memory_order(left: Stage, right: Stage, depth: Var, shape: Shape) -> list[Stage]:
    """The copies of both operands, with `depth` counting through `shape` by the strides of `right`."""

    def offset_at(step: int) -> int:
        return right.indices[-1].evaluate(lambda var: step * (var == depth))

    strides = [abs(offset_at(unit) - offset_at(0)) for unit in dense_strides(shape)]
    order = sorted(range(len(shape)), key=lambda axis: -strides[axis])
    digits = dict(zip(order, Index.of(depth).digits([shape[axis] for axis in order]), strict=True))
    former = {depth: Index.dot(map(digits.__getitem__, range(len(shape))), dense_strides(shape))}
    return [
        replace(copy, indices=(copy.indices[0], *(index.substitute(former) for index in copy.indices[1:])))
        for copy in (left, right)
    ]
