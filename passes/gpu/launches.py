"""Keeps a program's launches in step with kernels that gain scratch parameters, or fall into phases."""

import itertools
import re
from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

from xdsl.dialects.builtin import ModuleOp

from tenfold.dialects import gpu, kernel
from tenfold.dialects.gpu import nests
from tenfold.passes.gpu.building import erase, insert_before


class Launched(NamedTuple):
    """A kernel, and all its launches."""

    function: kernel.KernelOp
    launches: list[kernel.LaunchOp]

    def allocate_scratch(self) -> None:
        """Give each launch a temporary for each parameter that `add_scratch` has appended."""
        for launch in self.launches:
            if added := self.function.body.args[len(launch.operands) :]:
                allocs = [insert_before(launch, kernel.AllocOp.make((), [x.type])) for x in added]
                launch.offsets = launch.offsets and (*launch.offsets, *(0 for _ in added))
                launch.operands = [*launch.operands, *(alloc.result for alloc in allocs)]

    def replace_by(self, phases: Sequence[kernel.KernelOp]) -> list["Launched"]:
        """The phases have its parameters, and keep those that they use. `name_phases` must follow."""
        given = [len(launch.operands) for launch in self.launches]
        self.allocate_scratch()
        made = []
        for phase in phases:
            used = [x.index for x in phase.body.args if x.uses]
            for unused in [x for x in phase.body.args if not x.uses]:
                phase.body.erase_arg(unused)
            launches = [insert_before(launch, _with_operands(launch, used)) for launch in self.launches]
            made.append(Launched(insert_before(self.function, phase), launches))
        for launch, count in zip(self.launches, given, strict=True):
            scratch = launch.operands[count:]
            erase(launch)
            for buffer in scratch:
                if not buffer.uses and isinstance(buffer.owner, kernel.AllocOp):
                    erase(buffer.owner)
        erase(self.function)
        return made


def _with_operands(launch: kernel.LaunchOp, positions: list[int]) -> kernel.LaunchOp:
    offsets = tuple(launch.starts[n] for n in positions)
    operands = [launch.operands[n] for n in positions]
    return kernel.LaunchOp.make(operands, kernel=launch.kernel, offsets=offsets if any(offsets) else ())


def name_phases(module: ModuleOp, phases: Sequence[Launched]) -> None:
    """Number the phases of one kernel. Those of `f_phase1` go on from that number."""
    if len(phases) > 1:
        symbol = phases[0].function.symbol
        taken = {op.symbol for op in module.ops if isinstance(op, kernel.KernelOp)} - {symbol}
        stem, first = found.groups() if (found := re.fullmatch(r"(.*)_phase(\d+)", symbol)) else (symbol, 0)
        names = (name for n in itertools.count(int(first)) if (name := f"{stem}_phase{n}") not in taken)
        for (function, launches), name in zip(phases, names, strict=False):
            function.symbol = name
            for launch in launches:
                launch.kernel = name


def unmapped_kernels(module: ModuleOp) -> list[Launched]:
    """The kernels that have neither a grid nor tiles yet."""
    launches = defaultdict(list)
    for program in module.ops:
        if isinstance(program, kernel.ProgramOp):
            for op in program.walk():
                if isinstance(op, kernel.LaunchOp):
                    launches[op.kernel].append(op)
    return [
        Launched(op, launches[op.symbol])
        for op in module.ops
        if type(op) is kernel.KernelOp and not any(isinstance(x, gpu.GridOp) for x in nests.loops_in(op.body))
    ]
