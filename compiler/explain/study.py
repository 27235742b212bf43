"""Compiles a function under observation, and gathers what a report shows."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple, Protocol

from numpy.typing import NDArray
from xdsl.dialects.builtin import FileLineColLoc, IntAttr, LocationAttr, ModuleOp, StringAttr
from xdsl.ir import Operation, SSAValue

from tenfold.dialects import kernel, ten
from tenfold.dialects.affine.sizes import ENDLESS, ENDLESS_SYMBOL, Size, hint
from tenfold.dialects.binding import specialized
from tenfold.dialects.data_sizes import binders_in
from tenfold.dialects.kernel import buffer_of
from tenfold.dialects.loop.nests import Nest
from tenfold.dialects.types import array_type
from tenfold.errors import Line
from tenfold.passes.lower import log
from tenfold.passes.manager import flatten, name_of
from tenfold.performance import machine
from tenfold.performance.counts import Counts, count
from tenfold.performance.timing import Timing, profile
from tenfold.pipeline import Compilation

_MOST_PASSED = 8
_PREPARED = ("contract", "widening_contract", "while", "cond")


class Member(NamedTuple):
    """A `ten` op just before fusion."""

    number: int
    title: str
    type: str
    line: Line | None
    operands: tuple[int, ...]
    """The members that it reads, directly or through views and gathers."""


@dataclass(eq=False)
class StudiedStep:
    """A launch or another step of the program, or one of the caller's arrays."""

    op: Operation
    name: str
    members: list[Member] = field(default_factory=list)
    stored: set[int] = field(default_factory=set)
    """The members that have a store of their own."""
    sources: list[StudiedStep] = field(default_factory=list)
    detail: str = ""
    line: Line | None = None
    """Of a step without members."""
    counts: Counts | None = None
    timing: Timing | None = None
    roof: machine.Roof | None = None

    @property
    def lines(self) -> list[Line]:
        return sorted({x for x in [self.line, *(each.line for each in self.members)] if x})

    @property
    def is_array(self) -> bool:
        return isinstance(self.op, kernel.ArgumentOp | kernel.ResultOp)

    @property
    def context(self) -> str:
        places = {kernel.WhileOp: "in a loop", kernel.SwitchOp: "in a branch"}
        return next((text for kind, text in places.items() if isinstance(self.op.parent_op(), kind)), "")

    @property
    def seconds_each(self) -> float | None:
        timing = self.timing
        return timing.seconds / timing.launches if timing and timing.seconds and timing.launches else None

    @property
    def share_of_roof(self) -> float | None:
        seconds = self.seconds_each
        return (
            self.roof.least_seconds(self.counts) / seconds if self.roof and self.counts and seconds else None
        )


class HostTarget(Protocol):
    """What a report shows of the function behind a host call."""

    label: str
    line: Line | None
    is_pure: bool

    @property
    def gives_arrays(self) -> bool: ...


class FusionRefusal(NamedTuple):
    earlier: StudiedStep
    later: StudiedStep
    member: Member | None
    """The op of the later step that could not move."""
    reason: str


class Study:
    def __init__(
        self,
        compilation: Compilation,
        names: Sequence[str],
        caller: Line | None,
        *,
        for_gpu: bool,
        sizes: Mapping[str, int] = {},
    ) -> None:
        """`names` are those of the function's arguments. Tenfold's own ops have the line `caller`."""
        self.compilation, self.for_gpu, self._caller = compilation, for_gpu, caller
        self._sizes = sizes
        """The values of any symbolic sizes, for the counts and the times."""
        self.seconds: float | None = None
        self.remark = (
            "Kernels are timed on the CPU only." if for_gpu else "Nothing was run, so there are no times."
        )
        self.host_calls: Sequence[HostTarget] = ()
        self.host_timings: dict[HostTarget, Timing] = {}
        """Of those without effects. The others are not made for a measurement."""
        self._members: list[Member] = []
        steps = "optimize", "lower-for-gpu" if for_gpu else "lower-for-cpu"
        passes = list(map(name_of, flatten(steps)))
        with log.recording() as self._log:
            for position, (_, self.module) in enumerate(compilation.after_each_pass(steps), 1):
                if position < len(passes) and passes[position] == "fuse-producers":
                    self._number(self.module)
        expected = {op.size.name: hint(Size.of(op.size)) for op in binders_in(self.module)}
        self._usual_sizes = {ENDLESS_SYMBOL.name: hint(ENDLESS), **expected, **sizes}
        self._kernels = {op.symbol: op for op in self.module.ops if isinstance(op, kernel.KernelOp)}
        self.steps = self._follow_data(names)
        self.refusals = list(self._refusals())

    @property
    def calls(self) -> list[StudiedStep]:
        """The steps that take time."""
        return [step for step in self.steps if isinstance(step.op, kernel.LaunchOp | kernel.LibraryOp)]

    def measure(self, arguments: Sequence[NDArray[Any] | None]) -> None:
        if self.for_gpu:
            return
        for call in self.host_calls:
            if not call.is_pure and call.gives_arrays:
                self.remark = f"There are no times, because {call.label} has effects and gives a result."
                return
        try:
            found = profile(self.module, self.compilation.target, arguments, self._sizes)
        except Exception as error:
            self.remark = f"There are no times, because the program raised {type(error).__name__}: {error}"
            return
        data = "made-up data" if any(x is None for x in arguments) else "copies of the arguments"
        self.seconds, self.remark = found.seconds, f"Each time is the best of several runs on {data}."
        for op, timing in found.steps.items():
            target: Any = op.run if isinstance(op, kernel.HostCallOp) else None
            if target in self.host_calls and target.is_pure:
                self.host_timings[target] = timing
        for step in self.calls:
            step.timing = found.steps[step.op]
            if found.sizes and isinstance(step.op, kernel.LaunchOp):
                step.counts = count(
                    specialized(self._kernels[step.op.kernel], self._usual_sizes | found.sizes)
                )

    def place_on_roofline(self) -> None:
        for step in self.calls:
            if step.counts and step.seconds_each:
                step.roof = machine.roof(step.counts)

    def line_of(self, op: Operation) -> Line | None:
        return None if (line := Line.of(op.location)) == self._caller else line

    def _number(self, module: ModuleOp) -> None:
        """Fusion hands each op's location on to what it becomes, so a column there identifies the op."""
        behind: dict[SSAValue, tuple[int, ...]] = {}
        for op in module.walk():
            if isinstance(op, ten.Primitive):
                number, line = len(self._members), self.line_of(op)
                operands = tuple(dict.fromkeys(n for x in op.operands for n in behind.get(x, ())))
                self._members.append(
                    Member(number, title_of(op), ", ".join(map(str, op.result_types)), line, operands)
                )
                is_read = isinstance(op, ten.ViewOp | ten.GatherOp)
                behind.update(dict.fromkeys(op.results, (number, *operands[: _MOST_PASSED * is_read])))
                file, row = line or ("", 0)
                op.location = FileLineColLoc(StringAttr(file), IntAttr(row), IntAttr(1 + number))

    def _member(self, location: LocationAttr) -> Member | None:
        column = location.column.data if isinstance(location, FileLineColLoc) else 0
        return self._members[column - 1] if column else None

    def _follow_data(self, names: Sequence[str]) -> list[StudiedStep]:
        (program,) = (op for op in self.module.ops if isinstance(op, kernel.ProgramOp))
        steps: list[StudiedStep] = []
        writers: dict[SSAValue, list[StudiedStep]] = {}
        for op, name in zip(_of_kind(program, kernel.ArgumentOp), names, strict=True):
            steps.append(step := StudiedStep(op, name, detail=_array_text(op)))
            writers[op.result] = [step]
        arguments = list(steps)
        for op in program.walk():
            if not isinstance(op, kernel.program.StepOp | kernel.FallibleOp) or kernel.runs_on_failure(op):
                continue
            step, reads, writes = self._step(op, len(steps) - len(arguments))
            step.sources = list(dict.fromkeys(x for buffer in reads for x in writers.get(buffer, ())))
            for buffer, is_whole in writes.items():
                writers[buffer] = (
                    [step] if is_whole and not step.context else [*writers.get(buffer, ()), step]
                )
            steps.append(step)
        for number, op in enumerate(results := _of_kind(program, kernel.ResultOp)):
            name = f"result {number}" if len(results) > 1 else "result"
            steps.append(StudiedStep(op, name, sources=writers.get(op.result, []), detail=_array_text(op)))
        for step in arguments:
            if changes := [x for x in writers[step.op.results[0]] if x is not step]:
                steps.append(
                    StudiedStep(step.op, f"{step.name}, written", sources=changes, detail=step.detail)
                )
        return steps

    def _step(self, op: Any, number: int) -> tuple[StudiedStep, list[SSAValue], dict[SSAValue, bool]]:
        """Also gives the buffers that it reads, and those that it writes with whether it covers them."""
        if not isinstance(op, kernel.LaunchOp):
            cut, member = len(op.operands) - getattr(op, "outputs", 0), self._member(op.location)
            step = StudiedStep(
                op, f"step {number}", detail=member.title if member else op.name, line=self.line_of(op)
            )
            return step, list(op.operands[:cut]), dict.fromkeys(op.operands[cut:], True)
        function, nests = self._kernels[op.kernel], self._log.launches.get(op, [])
        stored = {x for nest in nests if (x := self._stored_by(nest))}
        computed = {x for nest in nests for node in nest.nodes if (x := self._computed(node))}
        # An op itself takes the place of a copy that is made for it.
        members = {x.number: x for x in sorted(stored | computed, key=lambda x: (x.number, x.type))}.values()
        step = StudiedStep(op, f"step {number}", list(members), {x.number for x in stored}, detail=op.kernel)
        step.counts = count(specialized(function, self._usual_sizes))
        reads, writes = [], {}
        for buffer, parameter in zip(op.operands, function.body.args, strict=True):
            is_store = {isinstance(use.operation, kernel.StoreOp) for use in parameter.uses}
            reads += [buffer] * (False in is_store)
            if True in is_store:
                writes[buffer] = parameter.type == buffer.type
        return step, reads, writes

    def _stored_by(self, nest: Nest) -> Member | None:
        """A nest may only be putting an operand of its op in place, as for a product or a loop."""
        member = self._member(nest.location)
        if member is None or member.title not in _PREPARED or nest.combine or nest.depth:
            return member
        copy = member._replace(title=f"copy for {member.title}", type="")
        return self._computed(nest.nodes[nest.root]) or copy

    def _computed(self, node: Any) -> Member | None:
        return self._member(node.location) if issubclass(node.op, ten.ElementwiseOp) else None

    def _refusals(self) -> Iterator[FusionRefusal]:
        """One for each two kernels that fusion considered, and for each that feeds another."""
        launches = {step.op: step for step in self.steps}
        # A nest keeps its nodes however its loops are reshaped.
        homes = {id(x.nodes): launches.get(op) for op, nests in self._log.launches.items() for x in nests}

        def home(nest: Nest) -> StudiedStep | None:
            return homes.get(id(nest.nodes))

        logged: dict[StudiedStep, dict[StudiedStep, FusionRefusal]] = {}
        for members, nest, reason in self._log.refusals:
            if (earlier := home(members[0])) and (later := home(nest)) and earlier is not later:
                refusal = FusionRefusal(earlier, later, self._stored_by(nest), reason)
                logged.setdefault(later, {}).setdefault(earlier, refusal)
        calls = set(self.calls)
        for step in self.calls:
            yield from (found := logged.get(step, {})).values()
            for source in step.sources:
                if source in calls and source not in found and step not in logged.get(source, ()):
                    yield FusionRefusal(source, step, None, _plain_reason(source, step))


def _plain_reason(earlier: StudiedStep, later: StudiedStep) -> str:
    if not (earlier.counts and later.counts):
        return "a library routine works on whole arrays in memory"
    if earlier.op.parent is not later.op.parent:
        return "the boundary of a loop or a branch lies between the two"
    return "the op that reads its result had joined other work already, or comes too long after"


def title_of(op: ten.Primitive) -> str:
    """A few words for an op, such as `reduce add`."""
    details = (getattr(op, name, None) for name in ("combine", "routine", "error"))
    return " ".join([op.name.removeprefix("ten."), *filter(None, details)])


def _of_kind(program: kernel.ProgramOp, kind: type) -> list[Any]:
    return [op for op in program.walk() if isinstance(op, kind)]


def _array_text(op: kernel.ArgumentOp | kernel.ResultOp) -> str:
    return str(array_type(op.shape, buffer_of(op.result).dtype))
