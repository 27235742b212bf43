"""Finds the loop to blame when a trace fails, so that the next trace can peel or unroll it."""

from __future__ import annotations

from collections.abc import Hashable, Iterable, Mapping
from dataclasses import dataclass
from typing import NamedTuple, TypeAlias

from xdsl.ir import Block, BlockArgument, Operation, SSAValue

from tenfold.dialects.ten import RegionOp, Value
from tenfold.dialects.ten.regions import returned
from tenfold.errors import CompileError, Line

MOST_PEELED, MOST_TENTATIVE_STEPS = 2, 32


class Culprit(NamedTuple):
    loop: Hashable
    """A loop statement, with the calls that lead to it."""
    may_settle: bool = False
    """The trouble may lie in the first steps alone, as when a sum starts from 0 and becomes an array."""


FOLDED_CALLS = Culprit("the host calls whose arguments are known")
"""Where Python needs what one gives, the next trace evaluates them while compiling."""
OBJECTS_AT_RUN_TIME = Culprit("the libraries' objects that are made from constants")
"""Where one meets array data, the next trace has the host make them on each call."""

COMPOUNDS_ON_THE_HOST = Culprit("the libraries' objects that are traced as their arrays")
"""Where one is changed in place, the next trace leaves them all to the host."""

SHARED_INNER = Culprit("the containers that lie in others")
"""Where one of them changes, the next trace keeps their identities."""

ITERATED = Culprit("the ordinary containers that loops go through")
"""Where the program changes one meanwhile, the next trace leaves those loops to the program."""

STATIC_STRUCTURE = Culprit("the variants, and the containers that the program fills")
"""The last resort: the next trace makes none of those, and unrolls loops instead."""

Suspect: TypeAlias = Culprit | Value
"""A value stands for the loops that keep it from being known."""


class Obstacle(CompileError):
    """Something that one trace of a loop's body or of a branch does not capture."""

    def __init__(self, cause: str, way_out: str, line: Line | None, *suspects: Suspect) -> None:
        super().__init__(cause, way_out, line)
        self.suspects = suspects


@dataclass
class Treatment:
    """What earlier traces have learnt about a loop."""

    peeled: int = 0
    unrolled_for: CompileError | None = None
    is_tentative: bool = False
    """It unrolls only to have constant sizes, and gives that up if it turns out long."""
    is_long: bool = False
    steps: int | None = None
    """If that is the same on every call."""

    def prefers_constants(self) -> bool:
        """Ask this in place of a size that changes from step to step."""
        self.is_tentative = not self.is_long
        return self.is_tentative


class Retries:
    """Lasts through all the traces of one call."""

    def __init__(self) -> None:
        self._treatments: dict[Hashable, Treatment] = {}

    def treatment(self, loop: Hashable) -> Treatment:
        return self._treatments.setdefault(loop, Treatment())

    def is_treated(self, culprit: Culprit) -> bool:
        return self.treatment(culprit.loop).unrolled_for is not None

    def learn(self, error: CompileError, culprits: Iterable[Culprit]) -> bool:
        """Whether another trace may now fare better."""
        learnt = False
        for loop, may_settle in culprits:
            treatment = self.treatment(loop)
            if treatment.is_tentative and treatment.unrolled_for is not None:
                self._treatments[loop], learnt = (
                    Treatment(treatment.peeled, is_long=True, steps=treatment.steps),
                    True,
                )
            elif may_settle and treatment.peeled < MOST_PEELED:
                treatment.peeled, learnt = treatment.peeled + 1, True
            elif treatment.unrolled_for is None:
                treatment.unrolled_for, learnt = error.with_traceback(None), True
        return learnt


def loops_behind(value: SSAValue, bodies: Mapping[Block, Hashable], data: set[SSAValue]) -> set[Culprit]:
    """The rolled loops from which `value` comes. None, if it depends on `data` whatever becomes of them."""
    culprits: set[Culprit] = set()
    pending, seen = [value], {value}
    while pending:
        if (current := pending.pop()) in data or getattr(current.owner, "reads_outside", False):
            return set()
        owner = current.owner
        blocks = owner.blocks if isinstance(owner, RegionOp) else [owner] if isinstance(owner, Block) else []
        if blocks and blocks[0] in bodies:
            culprits.add(Culprit(bodies[blocks[0]]))
        elif not isinstance(current, BlockArgument):
            assert isinstance(owner, Operation)
            causes = {*owner.operands, *(x for block in blocks for x in returned(block))} - seen
            pending += causes
            seen |= causes
        elif (op := current.block.parent_op()) is None:
            # An argument of a transformation that is being traced may be anything.
            continue
        else:
            pending += set(op.operands) - seen
            seen.update(op.operands)
    return culprits
