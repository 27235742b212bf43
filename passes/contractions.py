"""Contractions, seen as batches of matrix products."""

import math
from typing import NamedTuple

from tenfold.dialects import ten
from tenfold.dialects.affine.sizes import hint
from tenfold.dialects.dtypes import kind
from tenfold.dialects.types import Shape, type_of

SHORTEST_SIDE = 4
_SHORTEST_DEAR_SIDE = 8
"""For a complex product, which is four real ones, and for a tensor that must first be copied to a matrix."""
MANY_AXES = 5
_FEWEST_PRODUCTS = 2048


class Geometry(NamedTuple):
    """The sizes of a contraction's axes, in four groups."""

    batch: Shape
    rows: Shape
    columns: Shape
    depth: Shape


def geometry(op: ten.ContractOp) -> Geometry:
    left, right = (type_of(x).shape for x in op.operands)
    rows, columns = (op.free_axes(len(x), side, op.batch + op.over) for side, x in enumerate((left, right)))
    return Geometry(
        tuple(left[axis] for axis, _ in op.batch),
        tuple(left[axis] for axis in rows),
        tuple(right[axis] for axis in columns),
        tuple(left[axis] for axis, _ in op.over),
    )


def fills_tiles(op: ten.ContractOp) -> bool:
    """Whether a register-tiled product pays. Thinner ones are ordinary reductions, which fuse more freely."""
    _, *sides = map(hint, map(math.prod, geometry(op)))
    letter, (shortest, middle, _) = kind(type_of(op.result).dtype), sorted(sides)
    is_dear = letter == "c" or (middle < _SHORTEST_DEAR_SIDE and max(map(len, geometry(op))) >= MANY_AXES)
    enough = _SHORTEST_DEAR_SIDE if is_dear else SHORTEST_SIDE
    return letter in "fc" and shortest >= enough and math.prod(sides) >= _FEWEST_PRODUCTS
