"""Runs IR as it stands: a function or a program of any stage, compiled or by an interpreter."""

from collections.abc import Sequence
from typing import Any, TypeVar, cast

from numpy.typing import NDArray
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Operation
from xdsl.passes import ModulePass

from tenfold.dialects import kernel, loop, ten
from tenfold.dialects.binding import bind, specialized
from tenfold.dialects.gpu import interpreter as gpu_interpreter  # noqa: F401
from tenfold.dialects.kernel import buffer_of
from tenfold.dialects.kernel import interpreter as kernel_interpreter
from tenfold.dialects.ten import interpreter as ten_interpreter
from tenfold.dialects.ten.function import is_private
from tenfold.dialects.ten.host import HostCallOp
from tenfold.dialects.ten.interpreter import Outcome
from tenfold.dialects.ten.regions import types_of
from tenfold.dialects.types import ArrayType, array_type
from tenfold.passes import manager
from tenfold.performance.samples import laid_out
from tenfold.pipeline import compile_function
from tenfold.runtime.devices import registry
from tenfold.runtime.devices.calls import DeviceProgram
from tenfold.runtime.loader import load

Arrays = list[NDArray[Any]]
Entry = ten.FuncOp | loop.FuncOp | kernel.ProgramOp
AnEntry = TypeVar("AnEntry", bound=Entry)


def entry_of(module: ModuleOp) -> Entry:
    """Its one function or program that is not private."""
    (entry,) = (op for op in module.ops if isinstance(op, Entry) and not is_private(op))
    return entry


def parameter_types(entry: Entry) -> Sequence[ArrayType]:
    if isinstance(entry, ten.FuncOp):
        return types_of(entry.body.args)
    if isinstance(entry, loop.FuncOp):
        return [argument.type for argument in entry.arguments]
    arguments = (op for op in entry.walk() if isinstance(op, kernel.ArgumentOp))
    return [array_type(op.shape, buffer_of(op.result).dtype) for op in arguments]


def execute(
    entry: Entry, arguments: Arrays, *, fastmath: bool, device: str | None, passes: Sequence[ModulePass] = ()
) -> Outcome:
    """Compile and run it. The outcome is like that of `outcome_of`, but an error is raised."""
    compilation = compile_function(_copy_of(entry)[0], fastmath=fastmath, passes=passes)
    is_for_cpu = (name := registry.canonical(device or registry.CPU)) == registry.CPU
    program = compilation.program if is_for_cpu else compilation.launch_plan
    sizes = bind(entry, [x.shape for x in arguments])
    copies = [laid_out(layout.at(sizes)) for layout in program.arguments]
    for copy, argument in zip(copies, arguments, strict=True):
        copy[...] = argument
    if is_for_cpu:
        results = load(compilation.program).run(copies, sizes)
    else:
        results = list(DeviceProgram(compilation.launch_plan, registry.open_device(name))(*copies))
    return Outcome(results, {n: x for n, x in enumerate(copies) if x.tobytes() != arguments[n].tobytes()})


def outcome_of(entry: Entry, arguments: Arrays) -> Outcome:
    """Run it in its dialect's interpreter, without its callbacks.

    At every stage the results are those that are returned, and not those that are stored into arguments.
    """
    if sizes := bind(entry, [x.shape for x in arguments]):
        entry = entry_of(specialized(_copy_of(entry)[0], sizes))
    names = {op.name for each in (*_companions(entry), entry) for op in each.walk()}
    if not names.isdisjoint([ten.CallbackOp.name, loop.CallbackOp.name, kernel.CallbackOp.name]):
        entry = without_callbacks(entry)
    if isinstance(entry, kernel.ProgramOp):
        return kernel_interpreter.execute(entry, arguments)
    if not names.isdisjoint([ten.JvpOp.name, ten.VjpOp.name, ten.VmapOp.name]):
        # Their passes are what defines the transforms.
        module, entry = _copy_of(entry)
        manager.run(module, ["autodiff", "vmap"])
    if isinstance(entry, loop.FuncOp):
        outcome = loop.execute(entry, arguments)
    else:
        outcome = ten_interpreter.execute(entry, arguments)
    returned = [x for x, position in zip(outcome.results, entry.into, strict=False) if position is None]
    return outcome._replace(results=returned)


def listed(entry: Entry, outcome: Outcome, arguments: Arrays) -> Arrays:
    """Each result that a function declares. For a program, its results and the arguments that changed."""
    if isinstance(entry, kernel.ProgramOp):
        return [*outcome.results, *outcome.written.values()]
    returned = iter(outcome.results)
    return [next(returned) if n is None else outcome.written.get(n, arguments[n]) for n in entry.into]


def without_callbacks(entry: AnEntry) -> AnEntry:
    module, copy = _copy_of(entry)
    kinds = ten.CallbackOp, HostCallOp, loop.CallbackOp, kernel.CallbackOp
    for op in [op for op in module.walk() if isinstance(op, kinds)]:
        if not op.results and not getattr(op, "outputs", 0):
            op.detach()
            op.erase()
    return copy


def _copy_of(entry: AnEntry) -> tuple[ModuleOp, AnEntry]:
    """A copy, in a module that holds nothing else but its companions."""
    copy = cast(AnEntry, entry.clone())
    return ModuleOp([*(op.clone() for op in _companions(entry)), copy]), copy


def _companions(entry: Entry) -> list[Operation]:
    """The kernels that it may launch, or the functions that it may call."""
    siblings = entry.parent.ops if entry.parent else ()
    if isinstance(entry, kernel.ProgramOp):
        return [op for op in siblings if isinstance(op, kernel.KernelOp)]
    return list(filter(is_private, siblings)) if isinstance(entry, ten.FuncOp) else []
