"""Carries out a launch plan on a device."""

from collections.abc import Callable, Mapping, Sequence
from functools import cached_property, partial
from typing import NamedTuple, NoReturn, TypeAlias

import numpy as np

from tenfold.runtime.devices.device import Command, CommandList, Device
from tenfold.runtime.devices.launch_plan import (
    BufferAddress,
    Check,
    Launch,
    LaunchPlan,
    Library,
    Space,
    Step,
    Switch,
    While,
)
from tenfold.runtime.devices.memory import Block, Extent, host_bytes
from tenfold.runtime.program import Failure, Stopped
from tenfold.runtime.sizes import Operator, SizeExpression, combine, evaluate, is_variable

_WORD = 8

Action: TypeAlias = Callable[[Sequence[int]], object]
"""Takes a call's *bases*: the addresses of the arguments, the results, the constants and the scratch block.
Then come the symbolic sizes, and the addresses whose offsets depend on those."""


class _Pending(NamedTuple):
    """A check whose outcome the host has not seen yet."""

    check: Check
    word: int
    """The ledger's word for its flag. Its details follow."""
    handle: Action


class _Segment(NamedTuple):
    """Steps that the device runs without the host, and what they leave for it in the ledger."""

    commands: list[Command]
    checks: list[_Pending]

    def must_settle_before(self, launch: Launch) -> bool:
        """Whether the launch might spoil a failure's state: an argument, or what a handler reads or saves."""
        writes_argument = any(place.space is Space.ARGUMENT for place in launch.written)
        return any(writes_argument or check.handler or check.failure.saved for check, _, _ in self.checks)


class Executor:
    """Make it and use it while the device is current.

    The host waits for the device only where it must decide or compute, or before a kernel that must not run
    after a failure. Until then, each check copies its flag and details into a ledger behind the scratch
    memory. One download reads them all, with the value that the host is waiting for, and the first failure in
    the program's order is raised.
    """

    def __init__(self, plan: LaunchPlan, device: Device, *, autotune: bool = False) -> None:
        self._plan, self._device, self._autotune = plan, device, autotune
        arguments, results = len(plan.arguments), len(plan.results)
        self._firsts = 0, arguments, arguments + results, arguments + results + len(plan.constants)
        self._scratch = self._firsts[Space.SCRATCH]
        self._names = [x.name for x in plan.sizes]
        self._moving: dict[tuple[int, SizeExpression], int] = {}
        """For a base and a symbolic offset, the position of their sum among the bases."""
        words = combine(Operator.DIVIDE, combine(Operator.ADD, plan.scratch_bytes, _WORD - 1), _WORD)
        self._ledger = combine(Operator.MULTIPLY, words, _WORD)
        self._ledger_bytes = 0
        self._main = self._prepare(plan.steps)

    def execute(self, addresses: Sequence[int], sizes: Mapping[str, int] = {}) -> None:
        """Takes the lowest address of each argument and each result. The device may still be busy after."""
        constants = [block.address for block in self._constants]
        scratch = self._device.allocate(max(evaluate(self._ledger, sizes) + self._ledger_bytes, 1))
        try:
            bases = [*addresses, *constants, scratch, *(sizes[name] for name in self._names)]
            self._main(bases + [bases[base] + evaluate(offset, sizes) for base, offset in self._moving])
        finally:
            self._device.free(scratch)

    @cached_property
    def _constants(self) -> list[Block]:
        blocks = []
        for constant in map(np.ascontiguousarray, self._plan.constants):
            blocks.append(Block(self._device, constant.nbytes))
            if constant.size:
                self._device.upload(blocks[-1].address, host_bytes(constant.ctypes.data, constant.nbytes))
        return blocks

    # Before the first call

    def _operand(self, place: BufferAddress) -> tuple[int, int]:
        operand = self._firsts[place.space] + place.number, place.offset
        if not is_variable(place.offset):
            return operand
        return self._moving.setdefault(operand, self._scratch + 1 + len(self._names) + len(self._moving)), 0

    def _prepare(self, steps: Sequence[Step], flag: BufferAddress | None = None) -> Action:
        """With a `flag`, the action gives its value after the steps."""
        actions: list[Action] = []
        segment = _Segment([], [])
        for step in steps:
            match step:
                case Launch(kernel, places):
                    if 0 not in kernel.configurations[0].grid:
                        if segment.must_settle_before(step):
                            actions.append(self._close(segment))
                            segment = _Segment([], [])
                        self._device.prepare(kernel)
                        sizes = ((self._scratch + 1 + self._names.index(name), 0) for name in kernel.sizes)
                        segment.commands.append(Command(kernel, (*map(self._operand, places), *sizes)))
                    continue
                case Check(holds, details, _, handler):
                    handle = self._handler(handler)
                    segment.checks.append(_Pending(step, self._note(segment, holds, 1), handle))
                    for detail in details:
                        self._note(segment, detail, _WORD)
                    continue
                case Library():
                    operands, handle = list(map(self._operand, step.places)), self._handler(step.handler)
                    actions += [self._close(segment), partial(self._call_library, step, operands, handle)]
                case While(condition, body):
                    enter, repeat = self._close(segment, condition, 1), self._prepare(body, condition)
                    actions.append(partial(_loop, enter, repeat))
                case Switch(index, branches):
                    choose = self._close(segment, index, _WORD)
                    actions.append(partial(_switch, choose, [self._prepare(x) for x in branches]))
            segment = _Segment([], [])
        last = self._close(segment, flag, 1)
        return partial(_in_order, actions, last) if actions else last

    def _handler(self, steps: Sequence[Step]) -> Action:
        return self._prepare(steps) if steps else lambda bases: None

    def _note(self, segment: _Segment, place: BufferAddress, size: int) -> int:
        """Copy a value into the ledger's next word, which this gives."""
        word = sum(isinstance(command.action, int) for command in segment.commands)
        base, start = self._operand(BufferAddress(Space.SCRATCH, 0, self._ledger))
        segment.commands.append(Command(size, ((base, start + word * _WORD), self._operand(place))))
        self._ledger_bytes = max(self._ledger_bytes, (word + 1) * _WORD)
        return word

    def _close(self, segment: _Segment, wanted: BufferAddress | None = None, size: int = 0) -> Action:
        """An action that runs the segment, raises its first failure, and gives the integer at `wanted`."""
        read: Action | None
        if not segment.checks:
            read = wanted and partial(self._read, self._operand(wanted), size)
        else:
            word = wanted and self._note(segment, wanted, size)
            words = sum(isinstance(command.action, int) for command in segment.commands)
            read = partial(self._settle, segment.checks, words, None if word is None else (word, size))
        return partial(self._run, self._device.batch(segment.commands), read)

    # During a call

    def _run(self, batch: CommandList, read: Action | None, bases: Sequence[int]) -> object:
        batch.run(bases, tune=self._autotune)
        return read and read(bases)

    def _sizes(self, bases: Sequence[int]) -> dict[str, int]:
        return dict(zip(self._names, bases[self._scratch + 1 :], strict=False))

    def _download(self, address: int, size: int) -> bytes:
        contents = np.empty(size, np.uint8)
        self._device.download(contents, address)
        return contents.tobytes()

    def _read(self, operand: tuple[int, int], size: int, bases: Sequence[int]) -> int:
        return _integer(self._download(bases[operand[0]] + operand[1], size), 0, size)

    def _settle(
        self,
        checks: Sequence[_Pending],
        words: int,
        wanted: tuple[int, int] | None,
        bases: Sequence[int],
    ) -> int | None:
        start = evaluate(self._ledger, self._sizes(bases))
        ledger = self._download(bases[self._scratch] + start, words * _WORD)
        for (_, details, failure, _), word, handle in checks:
            if not ledger[word * _WORD]:
                error = failure.exception(
                    [_integer(ledger, word + 1 + n, _WORD) for n in range(len(details))]
                )
                self._fail(failure, error, handle, bases)
        return wanted and _integer(ledger, *wanted)

    def _fail(
        self, failure: Failure | None, error: Exception, handle: Action, bases: Sequence[int]
    ) -> NoReturn:
        handle(bases)
        if failure is None or failure.state is None:
            raise error
        sizes = self._sizes(bases)
        places = (
            (
                Extent.of_layout(x.at(sizes)),
                bases[self._scratch if slot is None else slot] + evaluate(offset, sizes),
            )
            for slot, offset, x in failure.saved
        )
        raise Stopped(
            error, failure.state, [extent.download(self._device, at).copy() for extent, at in places]
        )

    def _call_library(
        self, step: Library, places: Sequence[tuple[int, int]], handle: Action, bases: Sequence[int]
    ) -> None:
        device, call = self._device, step.call.at(self._sizes(bases)) if self._names else step.call
        addresses = [bases[base] + offset for base, offset in places]
        extents = list(zip(map(Extent.of_layout, (*call.operands, *call.results)), addresses, strict=True))
        operands = [extent.download(device, address) for extent, address in extents[: len(call.operands)]]
        try:
            with np.errstate(all="ignore"):
                values = call.run(*operands)
        except Exception as error:
            self._fail(step.failure, error, handle, bases)
        for (extent, address), value in zip(extents[len(operands) :], values, strict=True):
            if extent.size:
                memory = np.empty(extent.size, np.uint8)
                if extent.size > value.nbytes:
                    device.download(memory, address)  # What lies between the elements must stay.
                np.copyto(extent.over(memory), value, casting="equiv")
                device.upload(address, memory)


def _integer(contents: bytes, word: int, size: int) -> int:
    return int.from_bytes(contents[word * _WORD :][:size], "little", signed=True)


def _in_order(actions: Sequence[Action], last: Action, bases: Sequence[int]) -> object:
    for action in actions:
        action(bases)
    return last(bases)


def _loop(enter: Action, repeat: Action, bases: Sequence[int]) -> None:
    going = enter(bases)
    while going:
        going = repeat(bases)


def _switch(choose: Action, branches: Sequence[Action], bases: Sequence[int]) -> None:
    index = choose(bases)
    assert isinstance(index, int)
    branches[min(max(index, 0), len(branches) - 1)](bases)
