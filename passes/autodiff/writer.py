"""The builder that derivatives are written with."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any, TypeAlias

from xdsl.ir import Block, Operation, SSAValue

from tenfold.dialects import ten
from tenfold.dialects.ten import IRBuilder, Primitive, Value
from tenfold.dialects.ten.regions import build_block, splice, types_of
from tenfold.dialects.ten.transforms import drop_effects
from tenfold.dialects.types import ArrayType, array_type

Body: TypeAlias = Callable[[list[Value]], Iterable[Value]]


class Writer(IRBuilder):
    """Moves into each block that it builds. A body may use outer values: they become further operands."""

    def zeros(self, array: ArrayType) -> Value:
        return self.full(array.shape, 0, array.dtype)

    def or_zeros(self, value: Value | None, like: Value) -> Value:
        return self.zeros(like.type) if value is None else value

    @contextmanager
    def at_line_of(self, op: Operation) -> Iterator[None]:
        outer, self.location = self.location, op.location
        try:
            yield
        finally:
            self.location = outer

    def copy(self, op: Primitive, operands: Sequence[Value]) -> list[Value]:
        self.insert(copy := op.clone())
        copy.operands = [x.handle for x in operands]
        return [self.wrap(result) for result in copy.results]

    def block_of(self, types: Iterable[ArrayType], body: Body) -> Block:
        outer = self.block, self.before
        self.block, self.before = (block := Block(arg_types=list(types))), None
        try:
            results = [x.handle for x in body([self.wrap(x) for x in block.args])]
            self.insert(ten.ReturnOp.make(results))
        finally:
            self.block, self.before = outer
        return block

    def checkpoint(self, body: Callable[[], Iterable[Value]]) -> list[Value]:
        return self._closed(ten.CheckpointOp, [], [self.block_of((), lambda _: body())])

    def cond(self, index: Value, branches: Iterable[Callable[[], Iterable[Value]]]) -> list[Value]:
        blocks = [self.block_of((), lambda _, branch=branch: branch()) for branch in branches]  # type: ignore[misc]
        return self._closed(ten.CondOp, [index], blocks)

    def loop(self, start: Value, carries: Sequence[Value], body: Body) -> list[Value]:
        """`body` gives whether to go on, and the next carries."""
        block = self.block_of((x.type for x in carries), body)
        return self._closed(ten.WhileOp, [start, *carries], [block], carries=len(carries))

    def scan(
        self, length: int, carries: Sequence[Value], sequences: Sequence[Value], body: Body, *, reverse: bool
    ) -> list[Value]:
        rows = [array_type(x.shape[1:], x.dtype) for x in sequences]
        block = self.block_of([*(x.type for x in carries), *rows], body)
        counts = {"length": length, "carries": len(carries), "sequences": len(sequences)}
        return self._closed(ten.ScanOp, [*carries, *sequences], [block], reverse=reverse, **counts)

    def _closed(
        self, kind: type[ten.RegionOp], operands: list[Value], blocks: list[Block], **parameters: Any
    ) -> list[Value]:
        used = (x for block in blocks for op in block.ops for x in op.operands if _block_of(x) is not block)
        outer = list(dict.fromkeys(used))
        for block in blocks:
            inner = {x: block.insert_arg(x.type, len(block.args)) for x in outer}
            for op in block.ops:
                op.operands = [inner.get(x, x) for x in op.operands]
        return kind.emit(self, [*operands, *map(self.wrap, outer)], blocks, **parameters)


def _block_of(value: SSAValue) -> Block | None:
    return value.owner if isinstance(value.owner, Block) else value.owner.parent


def split(values: Iterable[Value], *counts: int) -> list[list[Value]]:
    """Consecutive groups of these sizes, and then the rest."""
    remaining = iter(values)
    return [*([next(remaining) for _ in range(count)] for count in counts), list(remaining)]


def copy_of(block: Block) -> Block:
    assert block.last_op is not None
    return build_block(types_of(block.args), lambda inner, x: splice(inner, block, x), block.last_op.location)


def without_effects(block: Block) -> Block:
    """A copy for computing the same values again, when the checks have run already."""
    drop_effects(copy := copy_of(block))
    return copy
