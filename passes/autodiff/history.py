"""What reverse mode keeps of each step of a loop, and how it takes that step backwards.

A record is enough to restore every carry. Dead code elimination drops the parts that nothing reads.
"""

from collections.abc import Mapping

from xdsl.ir import Block, SSAValue

from tenfold.dialects import ten
from tenfold.dialects.ten import Value
from tenfold.dialects.ten.regions import primitives, returned, types_of
from tenfold.dialects.types import type_of
from tenfold.passes.autodiff.reverse import pull_back
from tenfold.passes.autodiff.rules import Sparse
from tenfold.passes.autodiff.tape import Tape
from tenfold.passes.autodiff.writer import split

Write = ten.UpdateOp | ten.ScatterOp


class History:
    """A step's record holds each carry whole or, if the step only writes parts of it, what those held.

    The carries of that second kind, `undone`, are carried through the backward loop too.
    """

    def __init__(self, writer: Tape, body: Block, carries: int, flags: int = 0) -> None:
        """The body returns `flags` other values ahead of its carries."""
        self._writer, self._body, self._flags = writer, body, flags
        chains = {n: _writes(body.args[n], returned(body)[flags + n]) for n in range(carries)}
        self.undone = {n: chain for n, chain in chains.items() if chain is not None}
        self._whole = [n for n in chains if n not in self.undone]
        self._writes = [write for chain in self.undone.values() for write in chain]
        self.record_types = types_of(
            [*(body.args[n] for n in self._whole), *(x for op in self._writes for x in op.operands[1:])]
        )

    def step(self, arguments: list[Value]) -> list[Value]:
        """Emit the body. Gives its results and then its record."""
        values: dict[SSAValue, Value] = dict(zip(self._body.args, arguments, strict=True))
        saved: dict[Write, list[Value]] = {}
        for op in primitives(self._body):
            operands = [values[x] for x in op.operands]
            if isinstance(op, Write) and op in self._writes:
                with self._writer.at_line_of(op):
                    saved[op] = [_overwritten(op, *operands), *operands[2:]]
            values.update(zip(op.results, self._writer.copy(op, operands), strict=True))
        return [
            *(values[x] for x in returned(self._body)),
            *(arguments[n] for n in self._whole),
            *(x for write in self._writes for x in saved[write]),
        ]

    def step_back(
        self,
        after: list[Value],
        record: list[Value],
        others: list[Value],
        cotangents: Sparse,
        running: Mapping[int, Value | None],
    ) -> tuple[list[Value], list[Value]]:
        """From the `undone` carries after a step, its record and the body's `others` arguments.

        Gives those carries before the step, and the cotangents that `pull_back` would.
        """
        whole, *parts, _ = split(record, len(self._whole), *(len(op.operands) - 1 for op in self._writes))
        saved = dict(zip(self._writes, parts, strict=True))

        def undo(position: int, carry: Value) -> Value:
            for op in self.undone[position]:
                window = op.parameters if isinstance(op, ten.UpdateOp) else {}
                (carry,) = self._writer.emit(type(op), [carry, *saved[op]], **window)
            return carry

        state = dict(zip(self._whole, whole, strict=True))
        state.update(zip(self.undone, map(undo, self.undone, after), strict=True))
        arguments = [*(state[position] for position in sorted(state)), *others]
        results, found = pull_back(self._writer, self._body, arguments, cotangents, running)
        # The step has run again, in place. Undoing it twice costs less than keeping a copy of the array.
        return [undo(position, results[self._flags + position]) for position in self.undone], found


def _writes(before: SSAValue, after: SSAValue) -> list[Write] | None:
    """The writes, last first, that make `after` of `before`, if those are smaller than the array."""
    chain: list[Write] = []
    while isinstance(after.owner, Write):
        chain.append(after.owner)
        after = after.owner.operands[0]
    size = sum(type_of(x).size for write in chain for x in write.operands[1:])
    return chain if after is before and size < type_of(before).size else None


def _overwritten(op: Write, x: Value, new: Value, *place: Value) -> Value:
    if isinstance(op, ten.ScatterOp):
        return x.gather(*place)
    return x.builder.emit(ten.SliceOp, [x, *place], shape=new.shape, **op.parameters)[0]
