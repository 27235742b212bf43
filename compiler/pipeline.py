"""The way from a traced function to object code.

The passes and the back ends are imported when they first run, which with a warm disk cache is never.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING

from xdsl.dialects.builtin import ModuleOp

from tenfold.caching import Archive
from tenfold.dialects import ten
from tenfold.errors import SHORTER, CompileError, Line
from tenfold.exclusion import exclusive_property, exclusively
from tenfold.passes.expansion_errors import TooLongError, TransformError
from tenfold.runtime import loader
from tenfold.runtime.devices.launch_plan import LaunchPlan
from tenfold.runtime.program import Program
from tenfold.runtime.target import Target, host

if TYPE_CHECKING:
    from tenfold.codegen.llvm.program import ProgramEmitter
    from tenfold.dialects import kernel
    from tenfold.passes.manager import Step

STAGES = ("traced", "optimized", "kernels", "scheduled", "llvm", "asm", "triton", "ptx")


class Compilation:
    """One function on its way through the compiler. Each stage runs when it is first asked for."""

    def __init__(self, function: ten.FuncOp, target: Target) -> None:
        self._function, self.target = function, target
        self._archive = Archive(function)

    @property
    def from_disk(self) -> bool:
        return self._archive.hits > 0

    def after_each_pass(self, passes: Sequence[Step] = ("cpu",)) -> Iterator[tuple[str, ModuleOp]]:
        """Run passes on a copy of the function. The module that it yields changes with each step."""
        from tenfold.passes import manager

        module = ModuleOp([self._function.clone()])
        try:
            for name in manager.after_each(module, passes, self.target):
                yield name, module
        except TooLongError as error:
            raise CompileError(str(error), SHORTER) from None
        except TransformError as error:
            raise _refusal(error) from None

    def _after(self, *passes: Step) -> ModuleOp:
        with exclusively():
            *_, (_, module) = self.after_each_pass(passes)
        return module

    @exclusive_property
    def _scheduled(self) -> ModuleOp:
        return self._after("cpu")

    @property
    def kernels(self) -> Sequence[kernel.KernelOp]:
        """The kernel of each launch, in order. Equal kernels are one object, compiled once."""
        from tenfold.dialects import kernel

        by_symbol = {op.symbol: op for op in self._scheduled.ops if isinstance(op, kernel.KernelOp)}
        launches = (op for op in self._scheduled.walk() if isinstance(op, kernel.LaunchOp))
        return tuple(by_symbol[op.kernel] for op in launches if not kernel.runs_on_failure(op))

    @exclusive_property
    def program(self) -> Program:
        def build() -> Program:
            emitter = self._emitter()
            return emitter.program(loader.object_code(emitter.module, self.target))

        return self._archive.remember(("program", self.target.identity), build)

    def _emitter(self) -> ProgramEmitter:
        from tenfold.codegen.llvm.program import ProgramEmitter

        return ProgramEmitter(self._scheduled, self.target)

    @exclusive_property
    def launch_plan(self) -> LaunchPlan:
        def build() -> LaunchPlan:
            from tenfold.codegen.triton.program import launch_plan

            return launch_plan(self._after("gpu"), self.target.fastmath)

        return self._archive.remember(("launch plan", self.target.identity), build)

    def module(self, stage: str) -> ModuleOp:
        """The IR of the stage `traced`, `optimized` or `kernels`."""
        if stage == "traced":
            return ModuleOp([self._function.clone()])
        if stage == "scheduled":
            return self._scheduled
        return self._after("optimize") if stage == "optimized" else self._after("optimize", "lower-for-cpu")

    def ir(self, stage: str = "kernels", *, lines: bool = False) -> str:
        from tenfold.codegen.triton import program as triton
        from tenfold.dialects.text import to_text

        match stage:
            case "traced" | "optimized" | "kernels" | "scheduled":
                return to_text(self.module(stage), lines=lines)
            case "llvm":
                return loader.optimized_ir(self._emitter().module, self.target)
            case "asm":
                return loader.assembly(self._emitter().module, self.target)
            case "triton":
                return triton.triton_text(self.launch_plan)
            case "ptx":
                return triton.ptx_text(self.launch_plan)
        raise ValueError(f"There is no stage {stage!r}. The stages are {', '.join(STAGES)}.")


def _refusal(error: TransformError) -> CompileError:
    way_out = "Write it another way, or give the function a rule for this mode with custom_jvp or custom_vjp."
    return CompileError(f"Cannot transform this code: {error}.", way_out, Line.of(error.location))


def compile_function(
    function: ten.FuncOp, *, fastmath: bool = False, target: Target | None = None
) -> Compilation:
    return Compilation(function, replace(target or host(), fastmath=fastmath))
