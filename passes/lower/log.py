"""What fusion did and what it refused, for `explain`. Nothing is kept unless somebody is recording."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field
from typing import NamedTuple

from xdsl.ir import Operation

from tenfold.dialects.loop.nests import Nest


class Refusal(NamedTuple):
    """`nest` could not join the kernel of `members`, although they touch the same memory."""

    members: Sequence[Nest]
    nest: Nest
    reason: str


@dataclass
class Log:
    refusals: list[Refusal] = field(default_factory=list)
    launches: dict[Operation, list[Nest]] = field(default_factory=dict)


_log: ContextVar[Log | None] = ContextVar("fusion log", default=None)


@contextmanager
def recording() -> Iterator[Log]:
    token = _log.set(log := Log())
    try:
        yield log
    finally:
        _log.reset(token)


def refused(members: Sequence[Nest], nest: Nest, reason: str) -> None:
    """`reason` is a clause for the user, in which "it" is `nest`."""
    if log := _log.get():
        log.refusals.append(Refusal(members, nest, reason))


def launched(launch: Operation, nests: Iterable[Nest]) -> None:
    if log := _log.get():
        log.launches[launch] = list(nests)


def merged(launch: Operation, parts: Iterable[Operation]) -> None:
    if log := _log.get():
        log.launches[launch] = [nest for part in parts for nest in log.launches.pop(part, ())]
