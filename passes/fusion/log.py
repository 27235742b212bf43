"""What fusion did and what it refused, for `explain`. Nothing is kept unless somebody is recording."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field
from typing import NamedTuple

from xdsl.ir import Operation

from tenfold.passes.fusion.stages import Stage


class Refusal(NamedTuple):
    """`stage` could not join the kernel of `members`, although they touch the same memory."""

    members: Sequence[Stage]
    stage: Stage
    reason: str


@dataclass
class Log:
    refusals: list[Refusal] = field(default_factory=list)
    launches: dict[Operation, list[Stage]] = field(default_factory=dict)


_log: ContextVar[Log | None] = ContextVar("fusion log", default=None)


@contextmanager
def recording() -> Iterator[Log]:
    token = _log.set(log := Log())
    try:
        yield log
    finally:
        _log.reset(token)


def refused(members: Sequence[Stage], stage: Stage, reason: str) -> None:
    """`reason` is a clause for the user, in which "it" is `stage`."""
    if log := _log.get():
        log.refusals.append(Refusal(members, stage, reason))


def launched(launch: Operation, stages: Iterable[Stage]) -> None:
    if log := _log.get():
        log.launches[launch] = list(stages)
