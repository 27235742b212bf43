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
from tenfold.dialects.affine.sizes import UndecidedError
from tenfold.dialects.binding import module_of
from tenfold.errors import SHORTER, CompileError, Line
from tenfold.exclusion import exclusive_property, exclusively
from tenfold.runtime import loader
from tenfold.runtime.program import Program
from tenfold.runtime.target import Target, host

if TYPE_CHECKING:
    from xdsl.passes import ModulePass

    from tenfold.codegen.llvm.program import ProgramEmitter
    from tenfold.dialects import kernel
    from tenfold.passes.expansion_errors import TransformError
    from tenfold.passes.manager import Step
    from tenfold.runtime.devices.launch_plan import LaunchPlan

STAGES = ("traced", "optimized", "kernels", "scheduled", "llvm", "asm", "triton", "ptx")


class Compilation:
    """One function on its way through the compiler. Each stage runs when it is first asked for.

    The source is a traced function, or a module that holds one program at any stage. The user's `passes`
    follow the pipeline `optimize`.
    """

    def __init__(
        self, source: ten.FuncOp | ModuleOp, target: Target, passes: Sequence[ModulePass] = ()
    ) -> None:
        self._source, self.target, self._passes = source, target, passes

    @property
    def from_disk(self) -> bool:
        return self._archive.hits > 0

    @exclusive_property
    def _archive(self) -> Archive:
        """A pass of the user's may depend on anything, so the key is the IR that it gives."""
        return Archive(self._extended if self._passes else self._source)

    @exclusive_property
    def _extended(self) -> ModuleOp:
        *_, (_, module) = self.after_each_pass(["optimize"])
        return module

    def after_each_pass(self, steps: Sequence[Step] = ("cpu",)) -> Iterator[tuple[str, ModuleOp]]:
        """Run passes on a copy of the source. The module that it yields changes with each step."""
        from tenfold.passes import manager

        module = _copy(self._source)
        steps = list(manager.flatten(steps, {"optimize": (*self._passes, "dce")} if self._passes else {}))
        return self._run(module, manager.remaining(steps, module))

    def _run(self, module: ModuleOp, steps: Sequence[Step]) -> Iterator[tuple[str, ModuleOp]]:
        from tenfold.passes import manager
        from tenfold.passes.expansion_errors import TooLongError, TransformError

        try:
            for name in manager.after_each(module, steps, self.target):
                yield name, module
        except TooLongError as error:
            raise CompileError(str(error), SHORTER) from None
        except TransformError as error:
            raise _refusal(error) from None
        except UndecidedError as error:
            raise _needs_constants(error) from error

    def _lowered(self, *steps: Step) -> ModuleOp:
        """After `optimize` and then these steps."""
        module = _copy(self._extended) if self._passes else None
        with exclusively():
            stages = (
                self.after_each_pass(["optimize", *steps]) if module is None else self._run(module, steps)
            )
            for _, module in stages:  # noqa: B007
                pass
        return _copy(self._source) if module is None else module

    @exclusive_property
    def _scheduled(self) -> ModuleOp:
        return self._lowered("lower-for-cpu", "schedule-for-cpu")

    @exclusive_property
    def _mapped(self) -> ModuleOp:
        return self._lowered("lower-for-gpu", "schedule-for-gpu")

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
            try:
                emitter = self._emitter()
                return emitter.program(loader.object_files(emitter.module, self.target))
            except UndecidedError as error:
                raise _needs_constants(error) from error

        return self._archive.remember(("program", self.target.identity), build)

    def _emitter(self) -> ProgramEmitter:
        from tenfold.codegen.llvm.program import ProgramEmitter

        return ProgramEmitter(self._scheduled, self.target)

    @exclusive_property
    def launch_plan(self) -> LaunchPlan:
        def build() -> LaunchPlan:
            from tenfold.codegen.triton.program import launch_plan

            try:
                return launch_plan(self._mapped, self.target.fastmath)
            except UndecidedError as error:
                raise _needs_constants(error) from error

        return self._archive.remember(("launch plan", self.target.identity), build)

    def module(self, stage: str, *, for_gpu: bool = False) -> ModuleOp:
        """The IR of the stage `traced`, `optimized`, `kernels` or `scheduled`."""
        match stage:
            case "traced":
                return _copy(self._source)
            case "optimized":
                return self._lowered()
            case "kernels":
                return self._lowered("lower-for-gpu" if for_gpu else "lower-for-cpu")
        return self._mapped if for_gpu else self._scheduled

    def ir(self, stage: str = "kernels", *, lines: bool = False, for_gpu: bool = False) -> str:
        from tenfold.codegen.triton import program as triton
        from tenfold.dialects.text import to_text

        match stage:
            case "traced" | "optimized" | "kernels" | "scheduled":
                return to_text(self.module(stage, for_gpu=for_gpu), lines=lines)
            case "llvm":
                return loader.optimized_ir(self._emitter().module, self.target)
            case "asm":
                return loader.assembly(self._emitter().module, self.target)
            case "triton":
                return triton.triton_text(self.launch_plan)
            case "ptx":
                return triton.ptx_text(self.launch_plan)
        raise ValueError(f"There is no stage {stage!r}. The stages are {', '.join(STAGES)}.")


def _copy(source: ten.FuncOp | ModuleOp) -> ModuleOp:
    return source.clone() if isinstance(source, ModuleOp) else module_of(source.clone())


def _refusal(error: TransformError) -> CompileError:
    way_out = "Write it another way, or give the function a rule for this mode with custom_jvp or custom_vjp."
    return CompileError(f"Cannot transform this code: {error}.", way_out, Line.of(error.location))


def _needs_constants(error: UndecidedError) -> CompileError:
    return CompileError(
        f"Tenfold cannot compile this for symbolic sizes: {error}.", "Give the sizes as numbers."
    )


def compile_function(
    function: ten.FuncOp | ModuleOp,
    *,
    fastmath: bool = False,
    target: Target | None = None,
    passes: Sequence[ModulePass] = (),
) -> Compilation:
    return Compilation(function, replace(target or host(), fastmath=fastmath), passes)
