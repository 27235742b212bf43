"""One way through a loop's body or a branch: the block that it fills, and the state in which it ends."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterator, Mapping
from contextlib import contextmanager
from enum import Enum, IntEnum
from typing import TYPE_CHECKING, Any, NamedTuple, TypeAlias

from tenfold.dialects.ten import Value
from tenfold.frontend.blocks import TracedBlock
from tenfold.frontend.storage import Storage

if TYPE_CHECKING:
    from tenfold.frontend.flow.heap import HeapState
    from tenfold.frontend.flow.trace import FlowTrace


Names: TypeAlias = frozenset[str]


class Unused(Enum):
    DEAD = "On this path nothing will read the value, so any other may take its place."


DEAD = Unused.DEAD


class Jump(IntEnum):
    """Where control goes from the end of a block."""

    NEXT = 0
    CONTINUE = 1
    BREAK = 2
    RETURN = 3
    PAST_ELSE = 4
    """After a loop's own `break`."""
    RAISE = 5
    """To a handler: see exceptions.py."""


class Exit(NamedTuple):
    """How a block ends."""

    jumps: frozenset[Jump]
    """Those that are possible."""
    jump: Any
    """The one that is taken: an int, which may be traced."""
    value: Any = DEAD
    """What is returned."""
    error: Any = DEAD

    @classmethod
    def raising(cls, error: Any) -> Exit:
        return cls(frozenset([Jump.RAISE]), int(Jump.RAISE), DEAD, error)

    @classmethod
    def by(cls, jump: Jump, value: Any = DEAD) -> Exit:
        return cls(frozenset([jump]), int(jump), value)

    @classmethod
    def among(cls, jumps: frozenset[Jump], jump: Any, value: Any, error: Any = DEAD) -> Exit:
        jump = int(min(jumps)) if len(jumps) == 1 else jump
        return cls(jumps, jump, value if Jump.RETURN in jumps else DEAD, error)

    def is_next(self) -> Value:
        """For a traced jump."""
        return self.jump.read().equal(int(Jump.NEXT))


FALLS = Exit.by(Jump.NEXT)


def falls(exit: Exit) -> bool:
    return Jump.NEXT in exit.jumps


LiftedBlock: TypeAlias = Callable[..., Any]
Dead: TypeAlias = Mapping[Jump, Names]
"""The variables that are dead after each jump."""


class CompoundStatement(NamedTuple):
    """A compound statement. Its names, but for the first, are those that are dead at some place."""

    assigned: Names = frozenset()
    after: Names = frozenset()
    block_end: Names = frozenset()
    continuing: Names = frozenset()
    breaking: Names = frozenset()
    returning: Names = frozenset()
    loop_head: Names = frozenset()
    loop_body: Names = frozenset()
    is_comprehension: bool = False

    def dead(self, next: Names) -> Dead:
        places = next, self.continuing, self.breaking, self.returning, self.after
        return dict(zip(Jump, places, strict=False))

    @property
    def dead_in_loop(self) -> Dead:
        return self._replace(continuing=self.loop_head, breaking=self.after).dead(self.loop_head)


class Path:
    """As it is, the empty path on which a loop is entered."""

    def __init__(self, trace: FlowTrace) -> None:
        self.trace = trace
        self.written: dict[Storage, Value] = {}
        """What each storage from outside holds at its end, if it has written it."""
        self.state: HeapState = {}
        """The contents of each variable and container that it has changed."""
        self.exit: Exit | None = FALLS
        """None if it raises."""
        self.dead: Names = frozenset()
        self.may_peel = False
        """It enters a loop which would rather peel a step than carry a choice of types."""
        self.may_resize: Callable[[], bool] = lambda: False
        """Tells whether it enters a loop which would rather carry a size than be peeled or unrolled."""
        self.may_settle = False
        """It enters a loop which would rather peel a step than carry a variant."""
        self.may_grow: Callable[[], bool] = lambda: True
        """Tells whether it enters a loop which would rather fill a container than be unrolled."""
        self.cache: dict[Hashable, Any] = {}
        """What joins have emitted for it."""
        self.widths: dict[Hashable, Any] = {}
        """For the way into a loop, how far each int has been widened: see integers.py."""

    @contextmanager
    def entered(self) -> Iterator[None]:
        yield

    def end(self, exit: Exit, dead: Dead) -> None:
        self.exit = exit
        self.dead = frozenset.intersection(*(dead.get(jump, frozenset()) for jump in exit.jumps))


class BlockPath(TracedBlock, Path):
    """A path with a block of its own."""

    def __init__(self, trace: FlowTrace) -> None:
        Path.__init__(self, trace)
        TracedBlock.__init__(self, trace)
