"""What an op does besides giving its results, as xDSL's `MemoryEffect` traits.

Most ops are `Pure`. One that the outside world can observe has `MemoryWriteEffect`, and one with no trait at
all counts as doing anything. The effects here touch only the way in which a call ends.
"""

from collections.abc import Iterable, Set
from dataclasses import dataclass

from xdsl.ir import Operation, SSAValue
from xdsl.traits import EffectInstance, MemoryEffect, MemoryEffectKind, Resource, get_effects


@dataclass(frozen=True)
class _CallResource(Resource):
    label: str

    def name(self) -> str:
        return self.label


FAILURE = EffectInstance(MemoryEffectKind.WRITE, resource=_CallResource("failure"))
FRAME_STATE = EffectInstance(MemoryEffectKind.WRITE, resource=_CallResource("frame state"))


class MayFail(MemoryEffect):
    """The op may end the call with an error. If it has no other effect, its operands alone decide that."""

    @classmethod
    def get_effects(cls, op: Operation) -> Set[EffectInstance]:
        return {FAILURE}


class SetsFrameState(MemoryEffect):
    """The op says what a later failure in its block leaves behind."""

    @classmethod
    def get_effects(cls, op: Operation) -> Set[EffectInstance]:
        return {FRAME_STATE}


class FirstBlockEffect(MemoryEffect):
    """The op has the effects of its first block. The others are rules for a transform, and it runs none."""

    @classmethod
    def get_effects(cls, op: Operation) -> Set[EffectInstance] | None:
        effects = list(map(get_effects, op.regions[0].block.ops))
        return None if None in effects else frozenset().union(*filter(None, effects))


def reading(values: Iterable[SSAValue]) -> set[EffectInstance]:
    return {EffectInstance(MemoryEffectKind.READ, value) for value in values}


def writing(values: Iterable[SSAValue]) -> set[EffectInstance]:
    return {EffectInstance(MemoryEffectKind.WRITE, value) for value in values}


def has_only(op: Operation, allowed: Iterable[EffectInstance]) -> bool:
    """Whether the op is known to have no effect but these."""
    effects = get_effects(op)
    return effects is not None and effects <= set(allowed)
