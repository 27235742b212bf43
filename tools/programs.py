"""Runs IR as it stands: a `ten` function or a fused program, compiled or by the interpreter."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray
from xdsl.dialects.builtin import ModuleOp

from tenfold.dialects import kernel, ten
from tenfold.dialects.kernel import buffer_of
from tenfold.dialects.ten.regions import types_of
from tenfold.dialects.types import ArrayType, array_type
from tenfold.passes import manager
from tenfold.performance.samples import laid_out
from tenfold.pipeline import Compilation
from tenfold.runtime.devices import registry
from tenfold.runtime.devices.calls import DeviceProgram
from tenfold.runtime.loader import load
from tenfold.runtime.target import Target, host

Arrays = list[NDArray[Any]]
Entry = ten.FuncOp | kernel.ProgramOp


def parameter_types(entry: Entry) -> Sequence[ArrayType]:
    if isinstance(entry, ten.FuncOp):
        return types_of(entry.body.args)
    arguments = (op for op in entry.walk() if isinstance(op, kernel.ArgumentOp))
    return [array_type(op.shape, buffer_of(op.result).dtype) for op in arguments]


def execute(entry: Entry, arguments: Arrays, *, fastmath: bool, device: str | None) -> Arrays:
    """Gives each result, also those stored into arguments. For a fused program, those that changed."""
    target = replace(host(), fastmath=fastmath)
    is_for_cpu = (name := registry.canonical(device or registry.CPU)) == registry.CPU
    if isinstance(entry, ten.FuncOp):
        compilation = Compilation(entry, target)
    else:
        compilation = _Fused(entry, target, "schedule-for-cpu" if is_for_cpu else "schedule-for-gpu")
    program = compilation.program if is_for_cpu else compilation.launch_plan
    copies = list(map(laid_out, program.arguments))
    for copy, argument in zip(copies, arguments, strict=True):
        copy[...] = argument
    if is_for_cpu:
        results = load(compilation.program).run(copies)
    else:
        results = list(DeviceProgram(compilation.launch_plan, registry.open_device(name))(*copies))
    if isinstance(entry, ten.FuncOp):
        return [results.pop(0) if position is None else copies[position] for position in entry.into]
    return results + [x for x, y in zip(copies, arguments, strict=True) if x.tobytes() != y.tobytes()]


class _Fused(Compilation):
    """For a program that has been through the passes, except perhaps the planning and scheduling."""

    def __init__(self, program: kernel.ProgramOp, target: Target, schedule: str) -> None:
        assert program.parent is not None
        parts = (op for op in program.parent.ops if op is program or isinstance(op, kernel.KernelOp))
        self._module = ModuleOp([op.clone() for op in parts])
        self._schedule = schedule
        super().__init__(self._module, target)  # type: ignore[arg-type]

    def after_each_pass(self, passes: Sequence[manager.Step] = ()) -> Iterator[tuple[str, ModuleOp]]:
        manager.run(self._module, ["plan-buffers", self._schedule], self.target)
        yield self._schedule, self._module


def interpret(function: ten.FuncOp, arguments: Arrays) -> Arrays:
    """Only the transforms are written out first, since they have no evaluation of their own."""
    module = ModuleOp([copy := function.clone()])
    manager.run(module, ["autodiff", "vmap"])
    return ten.interpret(without_callbacks(copy), [np.asarray(x) for x in arguments])


def without_callbacks(function: ten.FuncOp) -> ten.FuncOp:
    copy = function.clone()
    for op in [op for op in copy.walk() if isinstance(op, ten.CallbackOp)]:
        op.detach()
        op.erase()
    return copy
