"""Rewrites a block that computes one element of a batch into ops that compute them all."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterable, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple, TypeAlias, TypeVar

from xdsl.ir import Block, SSAValue

from tenfold.dialects import ten
from tenfold.dialects.ten import IRBuilder, Primitive, Value
from tenfold.dialects.ten.regions import primitives, returned, types_of
from tenfold.dialects.types import ArrayType, Shape, array_type
from tenfold.passes.effects import rests_on_sizes


class Batched(NamedTuple):
    """What a value is across the batch: one row of `value` for each element, or `value` for them all."""

    value: Value
    mapped: bool

    @property
    def shape(self) -> Shape:
        """As one element sees it."""
        return self.value.shape[self.mapped :]

    def aligned(self, ndim: int) -> Value:
        """Ready to broadcast against a batch whose elements have `ndim` axes."""
        if not self.mapped:
            return self.value
        return self.value.reshape((self.value.shape[0], *[1] * (ndim - len(self.shape)), *self.shape))


class RaggedError(Exception):
    """The elements may have arrays of different sizes, and so cannot run side by side."""


def mapped(values: Iterable[Value]) -> list[Batched]:
    return [Batched(value, True) for value in values]


def tagged(values: Iterable[Value], flags: Iterable[bool]) -> list[Batched]:
    return [Batched(value, flag) for value, flag in zip(values, flags, strict=True)]


def values_of(items: Iterable[Batched]) -> list[Value]:
    return [item.value for item in items]


def flags_of(items: Iterable[Batched]) -> list[bool]:
    return [item.mapped for item in items]


Rule: TypeAlias = Callable[["Batch", Any, list[Batched]], Value | list[Batched]]
"""Emits an op for the whole batch. A lone `Value` is a mapped result."""
RuleT = TypeVar("RuleT", bound=Rule)

_HEEDS_MASK = ten.ContractOp | ten.ConvolveOp | ten.RegionOp | ten.CallOp
_RULES: dict[type[Primitive], Rule] = {}


def batches(*families: type[Primitive]) -> Callable[[RuleT], RuleT]:
    def register(rule: RuleT) -> RuleT:
        _RULES.update(dict.fromkeys(families, rule))
        return rule

    return register


def rule_for(op: type[Primitive]) -> Rule | None:
    return next((_RULES[family] for family in op.__mro__ if family in _RULES), None)


@dataclass(frozen=True)
class Batch:
    """The batch is always the leading axis. That costs nothing, because fusion dissolves transposes."""

    builder: IRBuilder
    size: int
    active: Value | None = None
    """Which elements really run this code, if not all. The others compute garbage, to no effect."""
    guarded: frozenset[Primitive] = frozenset()
    """The writes that must leave the other elements as they are."""
    callees: dict[Hashable, tuple[ten.FuncOp, list[bool]]] = field(default_factory=dict)
    """For a function and which of its arguments are mapped: its batched form, and which results are."""

    def run(self, block: Block, arguments: Sequence[Batched]) -> list[Batched]:
        known: dict[SSAValue, Batched] = dict(zip(block.args, arguments, strict=True))
        location = self.builder.location
        for op in primitives(block):
            self.builder.location = op.location
            known.update(zip(op.results, self._emit(op, [known[x] for x in op.operands]), strict=True))
        self.builder.location = location
        return [known[result] for result in returned(block)]

    def _emit(self, op: Primitive, operands: list[Batched]) -> list[Batched]:
        if self.active is not None and rests_on_sizes(op):
            raise RaggedError
        heeds_mask = isinstance(op, _HEEDS_MASK) or op.has_effect or op in self.guarded
        if not any(flags_of(operands)) and not (heeds_mask and self.active is not None):
            copy = op.clone({old: new.value.handle for old, new in zip(op.operands, operands, strict=True)})
            self.builder.insert(copy)
            return [Batched(self.builder.wrap(result), False) for result in copy.results]
        if (rule := rule_for(type(op))) is None:
            raise NotImplementedError(f"{op.name} has no batching rule")
        results = rule(self, op, operands)
        return mapped([results]) if isinstance(results, Value) else results

    def rows(self, x: Batched, wanted: bool = True) -> Value:
        """`x` with a row for each element, if it has them already or they are `wanted`."""
        return x.value.broadcast((self.size, *x.shape)) if wanted and not x.mapped else x.value

    def conformed(self, items: Iterable[Batched], flags: Iterable[bool]) -> list[Value]:
        return [self.rows(x, flag) for x, flag in zip(items, flags, strict=True)]

    def type(self, element: ArrayType, is_mapped: bool) -> ArrayType:
        return array_type((self.size, *element.shape), element.dtype) if is_mapped else element

    def positions(self, ndim: int = 0) -> Value:
        """Each element's number, ready to broadcast against `ndim` further axes."""
        return Batched(self.builder.iota(self.size), True).aligned(ndim)

    def narrowed(self, condition: Value) -> Batch:
        """The active elements for which `condition` holds."""
        return replace(self, active=condition if self.active is None else condition & self.active)

    def any_active(self) -> Value:
        assert self.active is not None
        return self.active.reduce("bitwise_or")

    def masked(self, chosen: Batched, otherwise: Batched) -> Value:
        """`chosen` for the active elements."""
        assert self.active is not None
        return Batched(self.active, True).aligned(len(chosen.shape)).select(chosen.value, otherwise.value)

    def zeroed(self, x: Batched) -> Batched:
        """`x` without the garbage of inactive elements."""
        if self.active is None:
            return x
        zero = Batched(x.value.like(0), False)
        return Batched(self.masked(x, zero) if x.mapped else self.any_active().select(x.value, 0), x.mapped)

    @property
    def mask(self) -> list[Value]:
        """The operands that carry `active` into an op's blocks."""
        return [] if self.active is None else [self.active]


class Draft:
    """The batched form of a nested block. What it returns is settled later, when all its peers are known.

    Arguments of the `extra` types, and then the mask of `outer`, come last, or else at `extra_at`.
    """

    def __init__(
        self,
        outer: Batch,
        original: Block,
        flags: Sequence[bool],
        extra: Sequence[ArrayType] = (),
        extra_at: int | None = None,
    ) -> None:
        types = [outer.type(x, flag) for x, flag in zip(types_of(original.args), flags, strict=True)]
        start = len(types) if extra_at is None else extra_at
        types[start:start] = [*extra, *(x.type for x in outer.mask)]
        self._block = Block(arg_types=types)
        builder = IRBuilder(self._block)
        builder.location = outer.builder.location
        arguments = [builder.wrap(x) for x in self._block.args]
        self.extra = [arguments.pop(start) for _ in extra]
        self.batch = replace(outer, builder=builder, active=arguments.pop(start) if outer.mask else None)
        self.arguments = tagged(arguments, flags)
        self.results = self.batch.run(original, self.arguments)

    def returning(self, results: Iterable[Value]) -> Block:
        self.batch.builder.insert(ten.ReturnOp.make([x.handle for x in results]))
        return self._block

    def conformed(self, flags: Iterable[bool]) -> Block:
        return self.returning(self.batch.conformed(self.results, flags))
