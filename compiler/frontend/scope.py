"""The part of a trace that goes into one block: the function's own, a loop's body, a branch."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any, NamedTuple

from xdsl.ir import Block, SSAValue

from tenfold.dialects.affine.sizes import SizeAtom
from tenfold.dialects.ten import IRBuilder, Primitive, Value
from tenfold.frontend.partial_evaluation import cone

if TYPE_CHECKING:
    from tenfold.frontend.storage import Storage
    from tenfold.frontend.tracer import Tracer


class FrameState(NamedTuple):
    """The operands and parameters of a `ten.frame_state`. A function begins with the empty one."""

    values: tuple[SSAValue, ...] = ()
    into: tuple[int | None, ...] = ()
    number: int | None = None


class Scope:
    """While it is traced, a block uses the values of the blocks around it freely."""

    def __init__(self, parent: Scope | None = None, *, certain: bool = True, order: int = 0) -> None:
        self.parent = parent
        self.certain: bool = certain and (parent is None or parent.certain)
        """It runs whenever the function does, so an error that is known now is sure to happen."""
        self.order = order
        """How many times its ops may come to be differentiated."""
        self.ended = False
        self.touched: set[Storage] = set()
        """The storages of the scopes around it that it has read or written."""
        self.overwritten: dict[Storage, Value] = {}
        """What each of those that it has written held before."""
        self.dormant: set[tuple[Storage, Storage]] = set(parent.dormant) if parent else set()
        """Linked storages between which writes need not be passed on until a loop ends."""
        self.owed: list[tuple[Storage, Storage]] = []
        """In a loop's body, those of them that lead from a carry which some step writes."""
        self.equals: dict[SSAValue, SSAValue] = dict(parent.equals) if parent else {}
        """Block arguments that are bound to equal a value further out."""
        self.lent: list[tuple[Tracer, Tracer]] = list(parent.lent) if parent else []
        """Arrays that a transform has replaced by arguments. Their writes come back when its block ends."""
        self.sizes: dict[Any, int] = dict(parent.sizes) if parent else {}
        """The sizes from data that it sees, by the affine form of their values."""
        self.answers: dict[Any, bool] = dict(parent.answers) if parent else {}
        self.substitutions: tuple[tuple[SizeAtom, int], ...] = parent.substitutions if parent else ()
        """What it assumes of those sizes, and what follows from that: see data_sizes/."""
        self.state: FrameState | None = parent.state if parent else FrameState()
        """What a failure of the next check would leave behind, if that is known."""

    def hoist(self, value: Value, builder: IRBuilder) -> Value:
        """Compute `value` again in the outermost block, `builder`'s. Gives it as it is if that cannot be."""
        copies: dict[SSAValue, SSAValue] = {}

        def bring(wanted: SSAValue) -> bool:
            if home_of(wanted) is builder.block or wanted in copies:
                return True
            if wanted in self.equals and bring(outer := self.equals[wanted]):
                copies[wanted] = copies.get(outer, outer)
            elif isinstance(wanted.owner, Primitive):
                for op in cone(wanted, _Defined(builder.block)):
                    if not all(map(bring, op.operands)):
                        return False
                    builder.insert(op.clone(copies))
            return wanted in copies

        return builder.wrap(copies.get(value.handle, value.handle)) if bring(value.handle) else value


def home_of(value: SSAValue) -> Block | None:
    owner = value.owner
    return owner if isinstance(owner, Block) else owner.parent


class _Defined:
    """The values of a block."""

    def __init__(self, block: Block) -> None:
        self._block = block

    def __contains__(self, value: object) -> bool:
        return isinstance(value, SSAValue) and home_of(value) is self._block
