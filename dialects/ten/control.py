"""Structured control flow. Operands past those that an op names are handed to its blocks unchanged."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from xdsl.ir import Block

from tenfold.dialects.affine.sizes import endless_axis, is_symbolic, provably, text
from tenfold.dialects.base import Parameter, require
from tenfold.dialects.dtypes import BOOL, INDEX
from tenfold.dialects.ten.regions import Arrays, RegionOp, RunBlock, require_types, returned, types_of
from tenfold.dialects.ten.sizing import extended
from tenfold.dialects.types import ArrayType, array_type

_TRUTH = array_type((), BOOL)


class CondOp(RegionOp):
    """Runs the block that its first operand, an i64 clamped into range, selects, on the other operands."""

    name = "ten.cond"

    @classmethod
    def infer(cls, index: ArrayType, *operands: ArrayType, blocks: Sequence[Block]) -> tuple[ArrayType, ...]:
        require(blocks and index == array_type((), INDEX), "needs an i64 scalar and at least one branch")
        results = types_of(returned(blocks[0]))
        for block in blocks:
            require_types(types_of(block.args), operands, "a branch's arguments")
            require_types(types_of(returned(block)), results, "every branch's results")
        return results

    def run(self, operands: Arrays, run_block: RunBlock) -> Arrays:
        return run_block(self.blocks[min(max(int(operands[0]), 0), len(self.regions) - 1)], operands[1:])


class WhileOp(RegionOp):
    """The operands are whether to start, the carries, and the invariants.

    The body takes the carries and the invariants, and returns whether to go on and the next carries.
    """

    name = "ten.while"
    carries = Parameter[int]()
    steps = Parameter[int | None](None)
    """A promise that the body runs exactly so often, unless it fails."""

    @classmethod
    def infer(
        cls, start: ArrayType, *operands: ArrayType, blocks: Sequence[Block], carries: int, steps: int | None
    ) -> tuple[ArrayType, ...]:
        (body,) = blocks
        require(start == _TRUTH and 0 <= carries <= len(operands), "needs a bool scalar and its carries")
        require_types(types_of(body.args), operands, "the body's arguments")
        require_types(types_of(returned(body)), (_TRUTH, *operands[:carries]), "the body's results")
        return operands[:carries]

    def run(self, operands: Arrays, run_block: RunBlock) -> Arrays:
        (go_on, *state), invariants = operands[: 1 + self.carries], operands[1 + self.carries :]
        while go_on:
            go_on, *state = run_block(self.blocks[0], state + invariants)
        return state


class ScanOp(RegionOp):
    """The operands are the carries, the sequences, and the invariants.

    The body takes the carries, one row of each sequence and the invariants. It returns the next carries and
    then one row of each output. With `reverse`, the rows are visited from last to first.
    """

    name = "ten.scan"
    length = Parameter[int]()
    carries = Parameter[int]()
    sequences = Parameter[int](0)
    reverse = Parameter[bool](False)

    @classmethod
    def infer(
        cls,
        *operands: ArrayType,
        blocks: Sequence[Block],
        length: int,
        carries: int,
        sequences: int,
        reverse: bool,
    ) -> tuple[ArrayType, ...]:
        (body,), rest = blocks, carries + sequences
        require(provably(length, ">=", 0) or length >= 0, "its length is not negative")
        require(min(carries, sequences) >= 0 and rest <= len(operands), "has too few operands")
        require(
            all(x.shape[:1] == (length,) for x in operands[carries:rest]),
            f"sequences need {text(length)} rows",
        )
        rows = (array_type(x.shape[1:], x.dtype) for x in operands[carries:rest])
        require_types(
            types_of(body.args), (*operands[:carries], *rows, *operands[rest:]), "the body's arguments"
        )
        results = types_of(returned(body))
        require_types(results[:carries], operands[:carries], "the next carries")
        return (*results[:carries], *(array_type((length, *x.shape), x.dtype) for x in results[carries:]))

    def run(self, operands: Arrays, run_block: RunBlock) -> Arrays:
        carries, rest = self.carries, self.carries + self.sequences
        state, outputs = operands[:carries], [list[Any]() for _ in self.results[carries:]]
        order = -1 if self.reverse else 1
        for step in range(self.length)[::order]:
            rows = [sequence[step, ...] for sequence in operands[carries:rest]]
            results = run_block(self.blocks[0], state + rows + operands[rest:])
            state = results[:carries]
            for output, row in zip(outputs, results[carries:], strict=True):
                output.append(row)
        return state + list(map(_stacked, (x[::order] for x in outputs), types_of(self.results[carries:])))


def _stacked(rows: Arrays, type: ArrayType) -> Any:
    if not rows:
        return np.empty([0 if is_symbolic(size) else size for size in type.shape], type.dtype)
    axis = endless_axis(type.shape[1:])
    if axis is not None:
        longest = max(row.shape[axis] for row in rows)
        rows = [extended(row, axis, longest) for row in rows]
    return np.stack(rows)
