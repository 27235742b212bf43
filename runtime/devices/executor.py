"""Carries out a launch plan on a device."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import cached_property, partial
from itertools import chain, repeat
from typing import Any, NamedTuple, NoReturn, TypeAlias, cast

import numpy as np

from tenfold.runtime.devices.device import Command, CommandList, Device
from tenfold.runtime.devices.launch_plan import (
    Acquire,
    BindSize,
    BufferAddress,
    Check,
    Launch,
    LaunchPlan,
    Library,
    Repeat,
    Reserve,
    Space,
    Step,
    Switch,
    Until,
    While,
)
from tenfold.runtime.devices.memory import Block, Extent, host_bytes
from tenfold.runtime.program import Failure, Home, Stopped
from tenfold.runtime.sizes import Operator, SizeExpression, combine, evaluate, is_variable

_WORD = 8
_STEPS_AHEAD = 8
"""How many steps of a loop the host queues before it asks whether the loop has ended."""
_LAUNCHES_OF_A_ROUND = 128
"""A loop of a known count queues about so many at once, which a device may replay as one."""

Action: TypeAlias = Callable[[Any], object]
"""Takes a call's *bases*: the addresses of the arguments, the results, the constants and the scratch block.
Then come the arena's slots, the symbolic sizes, and the addresses whose offsets depend on those."""


class _Bases(list[int]):
    """With the memory that the call has allocated on its way, by position."""

    def __init__(self, bases: Iterable[int]) -> None:
        super().__init__(bases)
        self.blocks: dict[int, tuple[Block, int]] = {}
        """Each with its bytes."""
        self.rows: dict[int, int] = {}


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
        self._scratch = arguments + results + len(plan.constants)
        self._firsts = 0, arguments, arguments + results, self._scratch, self._scratch + 1
        self._names = [*(x.name for x in plan.sizes), *plan.header.sizes]
        self._first_size = self._scratch + 1 + plan.header.slots
        self._moving: dict[tuple[int, SizeExpression], int] = {}
        """For a base and a symbolic offset, the position of their sum among the bases."""
        words = combine(Operator.DIVIDE, combine(Operator.ADD, plan.scratch_bytes, _WORD - 1), _WORD)
        self._ledger = combine(Operator.MULTIPLY, words, _WORD)
        self._ledger_bytes = 0
        self._main = self._prepare(plan.steps)

    def execute(
        self, addresses: Sequence[int], sizes: Mapping[str, int] = {}
    ) -> tuple[dict[int, Block], dict[str, int]]:
        """Takes the lowest address of each argument and each result. The device may still be busy after.

        Gives the results that the program has made itself, by number, and all the sizes.
        """
        constants = [block.address for block in self._constants]
        scratch = self._device.allocate(max(evaluate(self._ledger, sizes) + self._ledger_bytes, 1))
        try:
            bases = _Bases([*addresses, *constants, scratch, *[0] * self._plan.header.slots])
            bases += [sizes.get(name, 0) for name in self._names]
            bases += [bases[base] + evaluate(offset, sizes) for base, offset in self._moving]
            self._main(bases)
        finally:
            self._device.free(scratch)
        first = self._firsts[Space.RESULT]
        return {n - first: x for n, (x, _) in bases.blocks.items() if n < self._scratch}, self._sizes(bases)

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
        return self._moving.setdefault(operand, self._first_size + len(self._names) + len(self._moving)), 0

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
                        sizes = ((self._first_size + self._names.index(name), 0) for name in kernel.sizes)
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
                case BindSize(name, places, is_measure):
                    measure = partial(_most_rows, [self._operand(x)[0] for x in places])
                    actions += [self._close(segment)] if is_measure else []
                    value = measure if is_measure else self._close(segment, places[0], _WORD)
                    actions.append(partial(_bind, self._first_size + self._names.index(name), value))
                case Acquire() | Reserve():
                    allocate: Any = self._allocate if isinstance(step, Acquire) else self._reserve
                    actions += [self._close(segment), partial(allocate, step, self._operand(step.place)[0])]
                case While(condition, body):
                    actions.append(
                        partial(_loop, self._close(segment, condition, 1), self._prepare(body, condition))
                    )
                case Repeat(times, body):
                    actions += [
                        self._close(segment),
                        partial(self._repeat, times, *self._rounds(times, body)),
                    ]
                case Until(stop, body, endings):
                    read = partial(self._read, self._operand(stop), _WORD)
                    ending = partial(_until, read, self._prepare(body * _STEPS_AHEAD))
                    actions.append(self._close(segment))
                    actions.append(partial(_switch, ending, [self._prepare(x) for x in endings]))
                case Switch(index, branches):
                    choose = self._close(segment, index, _WORD)
                    actions.append(partial(_switch, choose, [self._prepare(x) for x in branches]))
            segment = _Segment([], [])
        last = self._close(segment, flag, 1)
        return partial(_in_order, actions, last) if actions else last

    def _rounds(self, times: int, body: tuple[Step, ...]) -> tuple[int, Action, Action]:
        """How many steps a round has, a round, and a single step."""
        is_straight = all(isinstance(step, Launch) for step in body)
        steps = max(_LAUNCHES_OF_A_ROUND // max(len(body), 1), 1) if is_straight else 1
        if not is_variable(times):
            steps = max(1, times // max(1, -(-times // steps)))
        one = self._prepare(body)
        return steps, self._prepare(body * steps) if steps > 1 else one, one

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

    def _repeat(self, times: int, steps: int, several: Action, one: Action, bases: Sequence[int]) -> None:
        rounds, rest = divmod(max(evaluate(times, self._sizes(bases)), 0), steps)
        for action in chain(repeat(several, rounds), repeat(one, rest)):
            action(bases)

    def _sizes(self, bases: Sequence[int]) -> dict[str, int]:
        return dict(zip(self._names, bases[self._first_size :], strict=False))

    def _grow(self, bases: _Bases, position: int, size: int, kept: int = 0) -> None:
        old, capacity = bases.blocks.get(position, (None, -1))
        if size > capacity:
            capacity = max(size, capacity * 3 // 2)
            bases.blocks[position] = (block := Block(self._device, capacity)), capacity
            bases[position] = block.address
            if old and kept:
                self._device.copy(block.address, old.address, kept)

    def _allocate(self, step: Acquire, position: int, bases: _Bases) -> None:
        self._grow(bases, position, max(evaluate(step.size, self._sizes(bases)), 1))

    def _reserve(self, step: Reserve, position: int, bases: _Bases) -> None:
        rows, row = (evaluate(x, self._sizes(bases)) for x in (step.rows, step.row_bytes))
        before = bases.rows[position] if step.keeps else 0
        bases.rows[position] = max(rows, before)
        self._grow(bases, position, max(rows * row, 1), before * row)
        if (added := (rows - before) * row) > 0:
            self._device.upload(bases[position] + before * row, np.zeros(added, np.uint8))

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

        def address(home: int, place: int) -> int:
            if home == Home.SCRATCH:
                return bases[self._scratch] + place
            return bases[place + (self._firsts[Space.ARENA] if home == Home.ARENA else 0)]

        places = (
            (Extent.of_layout(x.at(sizes)), address(home, evaluate(at, sizes)))
            for home, at, x in failure.saved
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


def _most_rows(positions: Sequence[int], bases: _Bases) -> int:
    return max(bases.rows[position] for position in positions)


def _bind(position: int, value: Action, bases: _Bases) -> None:
    bases[position] = cast(int, value(bases))


def _loop(enter: Action, step: Action, bases: Sequence[int]) -> None:
    going = enter(bases)
    while going:
        going = step(bases)


def _until(read_stop: Action, steps: Action, bases: Sequence[int]) -> object:
    while True:
        steps(bases)
        if stop := read_stop(bases):
            return stop


def _switch(choose: Action, branches: Sequence[Action], bases: Sequence[int]) -> None:
    index = choose(bases)
    assert isinstance(index, int)
    branches[min(max(index, 0), len(branches) - 1)](bases)
