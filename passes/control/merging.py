"""Writes consecutive steps of a program as one kernel, by inlining the kernels that they launch.

A temporary that only these steps use becomes a local. So does each scalar, which is copied in and out where
the program needs it. A check that fails stores its number and returns, and the program then runs its handler.
"""

import itertools
from collections import Counter
from collections.abc import Hashable, Iterable, Iterator, Mapping, Sequence, Set

import numpy as np
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Block, Operation, Region, SSAValue

from tenfold.dialects import kernel, ten
from tenfold.dialects.affine import Index
from tenfold.dialects.dtypes import INDEX
from tenfold.dialects.kernel import BufferType, buffer_of
from tenfold.dialects.types import array_type
from tenfold.passes.lower import log
from tenfold.passes.rewriting import OpT, structure


def steps_under(steps: Iterable[Operation]) -> Iterator[Operation]:
    """These steps and all in their loops and branches, but none of a handler."""
    for step in steps:
        yield step
        if not isinstance(step, kernel.FallibleOp):
            yield from steps_under(op for region in step.regions for op in region.block.ops)


class Kernels:
    """A module's kernels. One goes when its last launch is inlined."""

    def __init__(self, module: ModuleOp) -> None:
        self._block = module.body.block
        self._by_symbol = {op.symbol: op for op in module.ops if isinstance(op, kernel.KernelOp)}
        self._programs = [op for op in module.ops if isinstance(op, kernel.ProgramOp)]
        launches = (op for each in self._programs for op in each.walk() if isinstance(op, kernel.LaunchOp))
        self._launches = Counter(op.kernel for op in launches)
        self._added: dict[Hashable, str] = {}

    @property
    def have_changed(self) -> bool:
        return bool(self._added)

    def of(self, launch: kernel.LaunchOp) -> kernel.KernelOp:
        return self._by_symbol[launch.kernel]

    def written_by(self, launch: kernel.LaunchOp) -> list[SSAValue]:
        pairs = zip(launch.operands, self.of(launch).body.args, strict=True)
        return [x for x, own in pairs if any(isinstance(use.operation, kernel.StoreOp) for use in own.uses)]

    def take_body(self, launch: kernel.LaunchOp) -> Block:
        function = self.of(launch)
        self._launches[launch.kernel] -= 1
        if self._launches[launch.kernel]:
            return function.clone().body
        function.detach()
        return function.body

    def add(self, body: Block, like: Operation) -> str:
        """Gives its symbol, which is that of an equal one if there is any."""
        if (key := structure(body)) not in self._added:
            names = (f"kernel{n}" for n in itertools.count(len(self._by_symbol)))
            symbol = self._added[key] = next(name for name in names if name not in self._by_symbol)
            function = self._by_symbol[symbol] = kernel.KernelOp.make(regions=[Region(body)], symbol=symbol)
            function.location = like.location
            self._block.insert_op_before(function, self._programs[0])
        self._launches[self._added[key]] += 1
        return self._added[key]


class Merger:
    def __init__(
        self,
        steps: Sequence[Operation],
        kernels: Kernels,
        constants: Mapping[SSAValue, ten.Literal],
        dead: Set[SSAValue],
    ) -> None:
        """`constants` are what scalars hold before the steps. No later step uses a `dead` buffer."""
        self.steps, self.kernels, self.constants, self.dead = steps, kernels, constants, dead
        self.all = list(steps_under(steps))
        self.anchor = next(step for step in steps if step.regions)
        self.checks = [op for op in self.all if isinstance(op, kernel.CheckOp)]
        self.launches = [op for op in self.all if isinstance(op, kernel.LaunchOp)]
        self.written = {buffer for launch in self.launches for buffer in kernels.written_by(launch)}
        self.status = kernel.AllocOp.make((), [BufferType((INDEX, 1))])
        self.body, self.location = Block(), self.anchor.location
        self.parameters: dict[SSAValue, SSAValue] = {}
        self.locals: dict[SSAValue, SSAValue] = {}

    def merge(self) -> None:
        """Replace the steps by a launch."""
        if self.checks:
            self._store(
                self.body, self._constant(self.body, np.int64(0)), self._parameter(self.status.result)
            )
        used = dict.fromkeys(x for op in self.all for x in op.operands)
        scalars = [x for x in used if self._may_be_copied(x) and not self.anchor.is_ancestor(x.owner)]
        for buffer in scalars:
            self._copy_in(buffer)
        self._write(self.steps, self.body)
        self.location = self.anchor.location
        self._copy_out(self.body, (x for x in scalars if x not in self.dead or _is_external(x)))
        self._replace_steps()

    # Buffers

    def _may_be_copied(self, buffer: SSAValue) -> bool:
        """Not a written argument: a copy would store what the function never wrote."""
        is_shared = isinstance(buffer.owner, kernel.ArgumentOp) and buffer in self.written
        return buffer_of(buffer).size == 1 and not is_shared

    def _parameter(self, buffer: SSAValue) -> SSAValue:
        if buffer not in self.parameters:
            self.parameters[buffer] = self.body.insert_arg(buffer.type, len(self.body.args))
        return self.parameters[buffer]

    def _memory(self, buffer: SSAValue) -> SSAValue:
        return self.locals.get(buffer) or self._parameter(buffer)

    def _declare(self, block: Block, buffer: SSAValue) -> None:
        self.locals[buffer] = local = self._add(block, kernel.LocalOp.make((), [buffer.type])).result
        if isinstance(buffer.owner, kernel.DataOp):
            self._store(block, self._constant(block, buffer.owner.value.array.reshape(())), local)

    def _copy_in(self, buffer: SSAValue) -> None:
        self._declare(body := self.body, buffer)
        if buffer in self.constants:
            self._store(body, self._constant(body, self.constants[buffer].array), self.locals[buffer])
        elif not isinstance(buffer.owner, kernel.DataOp) and buffer.owner not in self.steps:
            self._store(body, self._load(body, self._parameter(buffer)), self.locals[buffer])

    def _copy_out(self, block: Block, buffers: Iterable[SSAValue]) -> None:
        for buffer in dict.fromkeys(buffers):
            if buffer in self.locals and buffer in self.written:
                self._store(block, self._load(block, self.locals[buffer]), self._parameter(buffer))

    # The kernel

    def _add(self, block: Block, op: OpT) -> OpT:
        op.location = self.location
        block.add_op(op)
        return op

    def _constant(self, block: Block, value: np.generic | np.ndarray) -> SSAValue:
        literal = ten.Literal(np.asarray(value))
        return self._add(block, ten.ConstantOp.make((), [literal.type], value=literal)).result

    def _load(self, block: Block, memory: SSAValue) -> SSAValue:
        scalar = array_type((), buffer_of(memory).dtype)
        return self._add(block, kernel.LoadOp.make([memory], [scalar], index=Index())).result

    def _store(self, block: Block, value: SSAValue, memory: SSAValue) -> None:
        self._add(block, kernel.StoreOp.make([memory, value], index=Index()))

    def _write(self, steps: Iterable[Operation], block: Block) -> Block:
        for step in steps:
            self.location = step.location
            match step:
                case kernel.AllocOp() | kernel.DataOp() if step.parent is not self.anchor.parent:
                    if self._may_be_copied(step.result) or _is_private(step):
                        self._declare(block, step.result)
                case kernel.LaunchOp():
                    self._inline(step, block)
                case kernel.CheckOp():
                    self._check(step, block)
                case kernel.WhileOp():
                    self._while(step, block)
                case kernel.SwitchOp():
                    index = self._load(block, self._memory(step.operands[0]))
                    self._branches(step, index, len(step.regions) - 1, block)
        return block

    def _inline(self, launch: kernel.LaunchOp, block: Block) -> None:
        body = self.kernels.take_body(launch)
        for parameter, buffer, start in zip(body.args, launch.operands, launch.starts, strict=True):
            for use in parameter.uses if start else ():
                assert isinstance(use.operation, kernel.IndexedOp)
                use.operation.index += start
            parameter.replace_all_uses_with(self._memory(buffer))
        block.add_ops([body.detach_op(op) for op in list(body.ops)])

    def _check(self, check: kernel.CheckOp, block: Block) -> None:
        holds, failure = self._load(block, self._memory(check.operands[0])), Block()
        self._copy_out(failure, [*check.operands[1:], *(x for op in _handling(check) for x in op.operands)])
        number = self._constant(failure, np.int64(1 + self.checks.index(check)))
        self._store(failure, number, self._parameter(self.status.result))
        self._add(failure, kernel.ReturnOp.make())
        self._add(block, kernel.IfOp.make([holds], (), [Region(Block()), Region(failure)]))

    def _while(self, loop: kernel.WhileOp, block: Block) -> None:
        flag = self._memory(loop.operands[0])
        start, body = self._load(block, flag), self._write(loop.body.ops, Block())
        self.location = loop.location
        self._add(body, kernel.YieldOp.make([self._load(body, flag)]))
        self._add(
            block, kernel.WhileOp.make([start], (), [Region(body)], **loop.parameters | {"steps": None})
        )

    def _branches(
        self, switch: kernel.SwitchOp, index: SSAValue, last: int, block: Block, first: int = 0
    ) -> None:
        """A binary search among the branches from `first` to `last`."""
        if first == last:
            self._write(switch.regions[first].block.ops, block)
            return
        middle, self.location = (first + last) // 2, switch.location
        operands = [index, self._constant(block, np.int64(middle))]
        is_above = self._add(
            block, ten.ELEMENTWISE["greater"].make(operands, [array_type((), np.dtype(bool))])
        )
        branch = self._add(block, kernel.IfOp.make(is_above.results, (), [Region(Block()), Region(Block())]))
        self._branches(switch, index, last, branch.blocks[0], middle + 1)
        self._branches(switch, index, middle, branch.blocks[1], first)

    # The program

    def _replace_steps(self) -> None:
        block, self.location = self.anchor.parent, self.anchor.location
        assert block is not None
        launch = kernel.LaunchOp.make(list(self.parameters), kernel=self.kernels.add(self.body, self.anchor))
        log.merged(launch, self.launches)
        added: list[Operation] = [launch]
        if self.checks:
            false = kernel.DataOp.holding(ten.Literal(np.array(False)))
            failures = [Region(Block([_detached(check)])) for check in self.checks]
            for check in self.checks:
                check.operands[0] = false.result
            added = [
                self.status,
                launch,
                false,
                kernel.SwitchOp.make([self.status.result], (), [Region(Block()), *failures]),
            ]
        for op in added:
            op.location = self.location

        declarations = [op for op in self.all if isinstance(op, kernel.AllocOp | kernel.DataOp)]
        marker = kernel.AllocOp.make((), [self.status.result.type])
        block.insert_op_after(marker, self.steps[-1])
        block.insert_ops_before([*map(_detached, declarations), *added], marker)
        for op in [*(step for step in self.steps if step not in declarations), marker]:
            block.erase_op(op)
        for op in declarations:
            if not op.result.uses:
                block.erase_op(op)


def _detached(op: OpT) -> OpT:
    op.detach()
    return op


def _handling(check: kernel.CheckOp) -> Iterator[Operation]:
    return (op for region in check.regions for op in region.walk())


def _is_external(buffer: SSAValue) -> bool:
    return isinstance(buffer.owner, kernel.ResultOp)


def _is_private(declaration: kernel.AllocOp | kernel.DataOp) -> bool:
    users = (use.operation for use in declaration.result.uses)
    return isinstance(declaration, kernel.AllocOp) and not any(map(kernel.runs_on_failure, users))
