"""Logs what in-place writes overwrite, and puts it back.

A *version* is a value that is an earlier array with parts of it overwritten: by an update or a scatter, or by
a `scan` or `cond` whose blocks do only that to it. A reshape or a transpose overwrites nothing. A version's
*log* is the values that it takes to get the earlier array back.
"""

from collections.abc import Iterable, Mapping, Sequence
from functools import partial
from typing import TypeAlias

from xdsl.ir import Block, BlockArgument, Operation, OpResult, SSAValue

from tenfold.dialects import ten
from tenfold.dialects.affine.sizes import Symbol, symbols_of
from tenfold.dialects.data_sizes import map_sizes, mentioned_by, replaced
from tenfold.dialects.ten import Primitive, Value
from tenfold.dialects.ten.packing import packed, packed_types, unpacked
from tenfold.dialects.ten.regions import primitives, returned, types_of
from tenfold.dialects.types import ArrayType, array_type, type_of
from tenfold.passes.autodiff.writer import Writer, split

Log: TypeAlias = list[Value]


def versions(value: SSAValue) -> tuple[list[OpResult], SSAValue]:
    """The versions that lead to a value, last first, and the array that they start from."""
    chain: list[OpResult] = []
    while isinstance(value, OpResult) and (position := _overwritten_operand(value)) is not None:
        chain.append(value)
        value = value.op.operands[position]
    return chain, value


def _overwritten_operand(value: OpResult) -> int | None:
    match op := value.op:
        case ten.UpdateOp() | ten.ScatterOp() | ten.ReshapeOp() | ten.TransposeOp():
            return 0
        case ten.ScanOp() if value.index < op.carries:
            (body,) = op.blocks
            return value.index if versions(returned(body)[value.index])[1] is body.args[value.index] else None
        case ten.CondOp():
            origins = [versions(x)[1] for x in _inner(value)]
            first, *others = {x.index + 1 if isinstance(x, BlockArgument) else None for x in origins}
            return None if others else first
    return None


def earlier(version: OpResult) -> SSAValue:
    position = _overwritten_operand(version)
    assert position is not None
    return version.op.operands[position]


def _inner(value: OpResult) -> list[SSAValue]:
    """What each of the op's blocks returns for this result."""
    return [returned(region.block)[value.index] for region in value.op.regions]


def log_types(value: SSAValue) -> list[ArrayType]:
    """Of the logs of all the versions that lead to a value, one after another."""
    return [each for version in versions(value)[0] for each in _own_log_types(version)]


def _own_log_types(version: OpResult) -> Sequence[ArrayType]:
    inner = [each for x in _inner(version) for each in log_types(x)]
    match op := version.op:
        case ten.ScanOp():
            return [array_type((op.length, *x.shape), x.dtype) for x in inner]
        case ten.CondOp():
            return [type_of(op.operands[0]), *inner]
    return packed_types(types_of(op.operands[1:]), _own_sizes(op))


def _own_sizes(write: Operation) -> list[Symbol]:
    """Those from data that a write has and its array has not. They may differ from step to step."""
    return sorted(mentioned_by(write) - set(symbols_of(type_of(write.operands[0]).shape)), key=hash)


def _by_version(value: SSAValue, log: Log) -> dict[OpResult, Log]:
    chain, _ = versions(value)
    return dict(zip(chain, split(log, *(len(_own_log_types(x)) for x in chain)), strict=False))


def by_branch(version: OpResult, log: Log) -> list[Log]:
    """The log of a `cond` is its index and then the log of every branch: zeros, for those not taken."""
    return split(log[1:], *(len(log_types(x)) for x in _inner(version)))[:-1]


def run_logged(
    writer: Writer, block: Block, arguments: Sequence[Value], positions: Iterable[int]
) -> tuple[list[Value], list[Log]]:
    """Emit a block's ops. Gives its results, and the logs of those at `positions`."""
    chains = [versions(returned(block)[position])[0] for position in positions]
    logs: dict[OpResult, Log] = {version: [] for chain in chains for version in chain}
    values: dict[SSAValue, Value] = dict(zip(block.args, arguments, strict=True))
    for op in primitives(block):
        operands, logged = [values[x] for x in op.operands], [x for x in op.results if x in logs]
        with writer.at_line_of(op):
            results = _emit_logged(writer, op, operands, logged) if logged else writer.copy(op, operands)
        results, *found, _ = split(results, len(op.results), *(len(_own_log_types(x)) for x in logged))
        values.update(zip(op.results, results, strict=True))
        logs.update(zip(logged, found, strict=True))
    return [values[x] for x in returned(block)], [
        [x for each in chain for x in logs[each]] for chain in chains
    ]


def _emit_logged(writer: Writer, op: Primitive, operands: list[Value], logged: list[OpResult]) -> list[Value]:
    """The op's results, followed by the logs."""
    positions = [version.index for version in logged]
    if isinstance(op, ten.ScanOp):
        carries, sequences, invariants = split(operands, op.carries, op.sequences)

        def step(arguments: list[Value]) -> list[Value]:
            results, logs = run_logged(writer, op.blocks[0], arguments + invariants, positions)
            return results + [x for log in logs for x in log]

        return writer.scan(op.length, carries, sequences, step, reverse=op.reverse)
    if isinstance(op, ten.CondOp):

        def branch(block: Block) -> list[Value]:
            results, logs = run_logged(writer, block, operands[1:], positions)
            for version, log in zip(logged, logs, strict=True):
                results.append(operands[0])
                for other, x in zip(op.blocks, _inner(version), strict=True):
                    results += log if other is block else map(writer.zeros, log_types(x))
            return results

        return writer.cond(operands[0], [partial(branch, block) for block in op.blocks])
    if not isinstance(op, ten.UpdateOp | ten.ScatterOp):
        return writer.copy(op, operands)
    x, new, *place = operands
    if isinstance(op, ten.ScatterOp):
        held = x.gather(*place)
    else:
        (held,) = writer.emit(ten.SliceOp, [x, *place], shape=new.shape, **op.parameters)
    return [*writer.copy(op, operands), *packed([held, *place], _own_sizes(op))]


def undo(writer: Writer, value: SSAValue, array: Value, log: Log) -> Value:
    """From `array`, which stands for `value`, back to the array that its versions start from."""
    for version, own in _by_version(value, log).items():
        array = _undo_one(writer, version, array, own)
    return array


def _undo_one(writer: Writer, version: OpResult, array: Value, log: Log) -> Value:
    match op := version.op:
        case ten.UpdateOp() | ten.ScatterOp():
            log, sizes = unpacked(log, types_of(op.operands[1:]), _own_sizes(op))
            window = {name: map_sizes(x, partial(replaced, atoms=sizes)) for name, x in op.parameters.items()}
            return writer.emit(type(op), [array, *log], **window if isinstance(op, ten.UpdateOp) else {})[0]
        case ten.TransposeOp():
            return array.transpose(map(op.axes.index, range(array.ndim)))
        case ten.ScanOp():

            def step(arguments: list[Value]) -> list[Value]:
                return [undo(writer, _inner(version)[0], arguments[0], arguments[1:])]

            return writer.scan(op.length, [array], log, step, reverse=not op.reverse)[0]
        case ten.CondOp():

            def branch(value: SSAValue, own: Log) -> list[Value]:
                return [undo(writer, value, array, own)]

            pairs = zip(_inner(version), by_branch(version, log), strict=True)
            return writer.cond(log[0], [partial(branch, *pair) for pair in pairs])[0]
    return array.reshape(type_of(op.operands[0]).shape)


class Rewind:
    """What stands for each value of a block, while reverse mode goes through its ops from last to first.

    Logged writes are undone on the way. So one array serves as each of its versions in turn, and none needs
    a copy. This only saves work: a restored version equals the one that it replaces.
    """

    def __init__(self, writer: Writer, block: Block, logs: Mapping[int, Log]) -> None:
        """`logs` are by position among the block's results."""
        self.values: dict[SSAValue, Value] = {}
        self.pending: dict[OpResult, Log] = {}
        self._writer = writer
        self._restored: set[SSAValue] = set()
        for position, log in logs.items():
            self.pending |= _by_version(returned(block)[position], log)

    def undo(self, op: Primitive) -> None:
        for version in op.results:
            if (log := self.pending.pop(version, None)) is not None:
                self.restore(version, _undo_one(self._writer, version, self.values[version], log))

    def restore(self, version: OpResult, array: Value) -> None:
        """Take `array` as what this version was made from."""
        self.pending.pop(version, None)
        self.values[before := earlier(version)] = array
        self._restored.add(before)

    def current(self, value: SSAValue) -> Value:
        """A view of a restored version is taken again, since the old view would keep the old array alive."""
        source = value
        while source not in self._restored and isinstance(source.owner, ten.ViewOp):
            source = source.owner.operands[0]
        if source is value or source not in self._restored:
            return self.values[value]
        view = value.owner
        assert isinstance(view, Primitive)
        return self._writer.copy(view, [self.current(x) for x in view.operands])[0]
