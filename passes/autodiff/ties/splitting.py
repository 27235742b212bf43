"""Gives the values of each factorisation a tangent that moves them apart."""

import math

from xdsl.ir import Block, Operation, SSAValue

from tenfold.dialects import ten
from tenfold.dialects.ten import IRBuilder, Value
from tenfold.dialects.ten.matrices import as_column, as_row
from tenfold.dialects.ten.regions import primitives
from tenfold.dialects.types import array_type
from tenfold.passes.autodiff.ties.quotients import is_tied

VALUES = {
    **dict.fromkeys(
        ("eigh", "eigh_upper", "eigh_robust", "eigh_robust_upper", "eigvalsh", "eig", "eigvals"), 0
    ),
    **{"svd": 1, "svd_full": 1, "svdvals": 0},
}
"""Which result of a routine holds its values."""

_GOLDEN_RATIO = (1 + math.sqrt(5)) / 2


def factorisations(within: Block | Operation) -> list[ten.LibraryOp]:
    """The calls whose rules may divide by a gap."""
    calls = (op for op in within.walk() if isinstance(op, ten.LibraryOp))
    return [op for op in calls if op.routine in VALUES or op.routine == "qr_complete"]


def split_ties(block: Block, *, is_repeated: bool) -> None:
    """Add two float64 arguments, `memory` and `step`. No value changes, but a tangent of `step` splits ties.

    `memory` changes the direction: tied values keep that share of the differences among their tangents.
    Where one factorisation may feed another, only tied values are moved, since a value that moves on its own
    no longer belongs to the matrix that it came from.
    """
    memory, step = (block.insert_arg(array_type((), float), len(block.args)) for _ in range(2))
    depths: dict[SSAValue, int] = {}
    for op in primitives(block):
        # How many factorisations feed it. Two of one matrix must move alike, and one that follows must not.
        depth = max((depths.get(x, 0) for x in op.operands), default=0)
        depths.update(dict.fromkeys(op.results, depth + bool(factorisations(op))))
        if isinstance(op, ten.RegionOp) and factorisations(op):
            op.operands = [*op.operands, memory, step]
            for inner in op.blocks:
                split_ties(inner, is_repeated=is_repeated)
        elif isinstance(op, ten.LibraryOp) and op.routine in VALUES:
            builder = IRBuilder(block, before=op.next_op)
            builder.location = op.location
            values = builder.wrap(op.results[VALUES[op.routine]])
            uses = list(values.handle.uses)
            knobs = builder.wrap(memory).cast(values.dtype), builder.wrap(step).cast(values.dtype)
            moved = _moved(
                values, *knobs, depth, only_tied=is_repeated, has_sums=op.routine.startswith("svd")
            )
            for use in uses:
                use.operation.operands[use.index] = moved.handle


def _moved(
    values: Value, memory: Value, step: Value, depth: int, *, only_tied: bool, has_sums: bool
) -> Value:
    size, last = abs(values), values.ndim - 1
    norm = size.reduce("maximum", [last]).reshape((*size.shape[:-1], 1))
    distances, levels = (
        abs(as_row(values) - as_column(values)),
        as_row(size).apply("maximum", as_column(size)),
    )
    cluster = is_tied(distances, levels, as_row(norm)).cast(values.dtype)
    members = cluster.reduce("add", [last + 1])
    mean = (cluster * as_row(values)).reduce("add", [last + 1]) / members
    # Multiples of the golden ratio keep neighbours, which are the likeliest to tie, far apart.
    turns = values.builder.iota(values.shape[-1]).cast(size.dtype) * _GOLDEN_RATIO
    unit = norm.equal(0).select(1, norm)
    speeds = ((1 + turns - turns.apply("floor")) * unit).cast(values.dtype)
    # The other direction must change each factorisation's speed by another factor, and each value's too.
    phases = 3 * unit.apply("log") + depth + turns
    speeds *= 1 + memory / 2 * phases.apply("sin").cast(values.dtype)
    if only_tied:
        # A singular value of zero ties with its own negative.
        is_zero = is_tied(size, size, norm) & values.builder.constant(has_sums)
        speeds = (members.not_equal(1) | is_zero).select(speeds, 0)
    return values.apply("surrogate", mean + memory * (values - mean) + step * speeds)
