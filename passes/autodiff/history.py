"""What reverse mode keeps of each step of a loop, and how it takes that step backwards.

A record is enough to restore every carry. Dead code elimination drops the parts that nothing reads.
"""

from collections.abc import Mapping

from xdsl.ir import Block, SSAValue

from tenfold.dialects.affine.sizes import ENDLESS, endless_axis, hint
from tenfold.dialects.ten import Value
from tenfold.dialects.ten.regions import returned
from tenfold.dialects.types import ArrayType, type_of
from tenfold.passes.autodiff.reverse import pull_back
from tenfold.passes.autodiff.rules import Sparse
from tenfold.passes.autodiff.tape import Tape
from tenfold.passes.autodiff.undo import log_types, run_logged, undo, versions
from tenfold.passes.autodiff.writer import split


class History:
    """A step's record holds each carry whole or, if that is smaller, the log of what the step overwrote.

    The carries of that second kind, `undone`, are carried through the backward loop too.
    """

    def __init__(self, writer: Tape, body: Block, carries: int, flags: int = 0) -> None:
        """The body returns `flags` other values ahead of its carries."""
        self._writer, self._body = writer, body
        results = returned(body)
        self.undone = [n for n in range(carries) if is_worth_logging(body.args[n], results[flags + n])]
        self._whole = [n for n in range(carries) if n not in self.undone]
        self._logged = {flags + n: log_types(results[flags + n]) for n in self.undone}
        self.record_types = [type_of(body.args[n]) for n in self._whole]
        self.record_types += (x for types in self._logged.values() for x in types)

    def step(self, arguments: list[Value]) -> list[Value]:
        """Emit the body. Gives its results and then its record."""
        results, logs = run_logged(self._writer, self._body, arguments, self._logged)
        return [*results, *(arguments[n] for n in self._whole), *(x for log in logs for x in log)]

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
        whole, *parts, _ = split(record, len(self._whole), *map(len, self._logged.values()))
        logs, state = dict(zip(self._logged, parts, strict=True)), dict(zip(self._whole, whole, strict=True))
        for carry, array, (position, log) in zip(self.undone, after, logs.items(), strict=True):
            state[carry] = undo(self._writer, returned(self._body)[position], array, log)
        arguments = [*(state[carry] for carry in sorted(state)), *others]
        # The step runs again, in place. Undoing it twice costs less than keeping a copy of the array.
        return pull_back(self._writer, self._body, arguments, cotangents, running, logs)


def is_worth_logging(before: SSAValue, after: SSAValue) -> bool:
    return versions(after)[1] is before and sum(map(_elements, log_types(after))) < _elements(type_of(before))


def _elements(array: ArrayType) -> int:
    """What is packed into an endless axis is taken to be short."""
    return array.size_hint // (1 if endless_axis(array.shape) is None else hint(ENDLESS))
