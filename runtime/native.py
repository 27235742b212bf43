"""From LLVM IR to machine code in this process.

Signals wait while llvmlite is in use. An exception inside its wrappers could leave its lock held, or a module
to be freed after its context.
"""

import ctypes
import mmap
import os
import re
import threading
import weakref
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from functools import cache, wraps
from typing import TypeVar

import llvmlite.binding as llvm
from llvmlite import ir

from tenfold.runtime import cache as disk
from tenfold.runtime.partitioning import parts_of
from tenfold.runtime.signals import signals_deferred
from tenfold.runtime.target import Target, host_cpu

__all__ = [
    "NativeCode",
    "assembly",
    "link",
    "object_code",
    "object_files",
    "once",
    "optimized_ir",
    "require_memory",
    "runtime_code",
]

T = TypeVar("T")

WORTH_OPTIMIZING = "inlinehint"
"""The attribute that marks a function of scalar loops, which gets LLVM's full function pipeline."""
_MARKED = re.compile(rf'^define [^@]*@"([^"]+)".* {WORTH_OPTIMIZING}\b', re.MULTILINE)

_LEAST_FREE_BYTES, _BYTES_PER_CHARACTER = 16 << 20, 100
"""Generous bounds on what LLVM allocates for a module, by the length of its text."""

# Held around all use of LLVM, and across `fork`, so that a child never inherits a half-done compilation.
_lock = threading.RLock()
os.register_at_fork(before=_lock.acquire, after_in_parent=_lock.release)
os.register_at_fork(after_in_child=_lock._at_fork_reinit)  # type: ignore[attr-defined]


def once(build: Callable[[], T]) -> Callable[[], T]:
    """Like `functools.cache`, but racing threads cannot each build their own."""
    cached = cache(build)

    @wraps(build)
    def get() -> T:
        with _lock:
            return cached()

    return get


@cache
def _machine(target: Target, quick: bool = False) -> llvm.TargetMachine:
    return target.machine(level=0 if quick else 2)


def require_memory(size: int = _LEAST_FREE_BYTES) -> None:
    """LLVM ends the process when an allocation fails, and CPython may. So find out beforehand."""
    try:
        mmap.mmap(-1, size, flags=mmap.MAP_PRIVATE).close()
    except OSError:
        raise MemoryError(f"Unable to allocate the {size >> 20} MiB that compiling may need") from None


@contextmanager
def _freeing(passes: llvm.NewPassManager) -> Iterator[llvm.NewPassManager]:
    """llvmlite 0.50 never frees a pass manager: another base class hides the method that would."""
    try:
        yield passes
    finally:
        llvm.NewPassManager._dispose(passes)
        passes.detach()


@contextmanager
def _optimized(text: str, target: Target) -> Iterator[llvm.ModuleRef]:
    require_memory(_LEAST_FREE_BYTES + _BYTES_PER_CHARACTER * len(text))
    # A context of its own, because LLVM frees types and constants only with their context.
    with _lock, llvm.create_context() as context, llvm.parse_assembly(text, context) as parsed:
        machine = _machine(target)
        parsed.triple, parsed.data_layout = target.triple, str(machine.target_data)
        parsed.verify()
        with (
            llvm.create_pipeline_tuning_options() as options,
            llvm.create_pass_builder(machine, options) as analyses,
            _freeing(llvm.create_new_module_pass_manager()) as passes,
        ):
            # The emitters vectorise and unroll by themselves, so tidying up is all that is left.
            # SROA stays out: LLVM 22's breaks a stack array that is filled by vector stores out of order.
            passes.add_always_inliner_pass()
            passes.add_global_dead_code_eliminate_pass()
            passes.add_simplify_cfg_pass()
            passes.add_instruction_combine_pass()
            passes.add_simplify_cfg_pass()
            passes.run(parsed, analyses)
        for name in _MARKED.findall(text):
            _optimize_fully(parsed.get_function(name), machine)
        parsed.verify()
        yield parsed


def _optimize_fully(function: llvm.ValueRef, machine: llvm.TargetMachine) -> None:
    with (
        llvm.create_pipeline_tuning_options() as options,
        llvm.create_pass_builder(machine, options) as analyses,
        _freeing(analyses.getFunctionPassManager()) as passes,
    ):
        passes.run(function, analyses)


@signals_deferred()
def object_code(module: ir.Module, target: Target, *, quick: bool = False) -> bytes:
    """`quick` suits scalar glue: it compiles several times faster, and keeps few values in registers."""
    with _optimized(str(module), target) as parsed:
        return _machine(target, quick).emit_object(parsed)


@signals_deferred()
def object_files(module: ir.Module, target: Target) -> tuple[bytes, ...]:
    """Compile a module in parts. Threads generate the machine code, while this one prepares the next part."""
    jobs, free_cores = list[_CodeGeneration](), threading.Semaphore(target.threads)
    with _lock, ExitStack() as resources:
        for text, is_last in parts_of(module):
            jobs.append(
                job := _CodeGeneration(resources.enter_context(_optimized(text, target)), target, free_cores)
            )
            resources.callback(job.wait)
            job.begin(in_background=not is_last and target.threads > 1)
    return tuple(job.result() for job in jobs)


class _CodeGeneration(threading.Thread):
    """LLVM allows this beside others, since it has a context and a machine of its own."""

    def __init__(self, module: llvm.ModuleRef, target: Target, free_cores: threading.Semaphore) -> None:
        super().__init__(name="tenfold-llvm")
        self._module, self._machine, self._free_cores = module, target.machine(), free_cores
        self._error, self._buffer = llvm.ffi.OutputString(), None

    def begin(self, *, in_background: bool) -> None:
        if in_background:
            with suppress(RuntimeError):  # The system has no thread to spare.
                return self.start()
        return self.run()

    def run(self) -> None:
        # llvmlite's own wrapper would hold a lock of the whole process.
        emit = llvm.ffi.lib.LLVMPY_TargetMachineEmitToMemory._cfn
        with self._free_cores:
            self._buffer = emit(self._machine, self._module, 1, self._error)

    def wait(self) -> None:
        if self.is_alive():
            self.join()

    def result(self) -> bytes:
        library = llvm.ffi.lib
        with self._error, self._machine:
            if not self._buffer:
                raise RuntimeError(str(self._error))
        start, size = library.LLVMPY_GetBufferStart(self._buffer), library.LLVMPY_GetBufferSize(self._buffer)
        code = ctypes.string_at(start, size)
        library.LLVMPY_DisposeMemoryBuffer(self._buffer)
        return code


def runtime_code(name: str, emit: Callable[[], ir.Module], *settings: object, quick: bool = True) -> bytes:
    """A part of the runtime, from the disk cache if it is there. It may depend on `settings` alone."""
    key = disk.key_of(name, host_cpu().identity, settings)
    return disk.remember(key, lambda: object_code(emit(), host_cpu(), quick=quick))


@signals_deferred()
def optimized_ir(module: ir.Module, target: Target) -> str:
    with _optimized(str(module), target) as parsed:
        return str(parsed)


@signals_deferred()
def assembly(module: ir.Module, target: Target) -> str:
    with _optimized(str(module), target) as parsed:
        return _machine(target).emit_assembly(parsed)


class NativeCode:
    """Linked code. `code[name]` is an export's address, which is valid while this object lives."""

    def __init__(self, linker: llvm.LLJIT, library: llvm.ResourceTracker) -> None:
        self._library, self._linker = library, linker
        self._unload = weakref.finalize(self, _unload, linker, library)
        self._unload.atexit = False

    def __getitem__(self, name: str) -> int:
        return self._library[name]

    def forever(self) -> "NativeCode":
        """Never unload: for code that threads or arrays may still use while the interpreter exits."""
        self._unload.detach()
        self._library.detach()
        self._linker.detach()
        return self


@signals_deferred()
def _unload(linker: llvm.LLJIT, library: llvm.ResourceTracker) -> None:
    with _lock:
        library.close()
        linker.close()


@signals_deferred()
def link(objects: Iterable[bytes], exports: Iterable[str], imports: Mapping[str, int]) -> NativeCode:
    """Load object code. A symbol that is not in `imports` comes from the process: libc, libm or Python."""
    require_memory()
    library = llvm.JITLibraryBuilder().add_current_process()
    for code in objects:
        library.add_object_img(code)
    for name in exports:
        library.export_symbol(name)
    for name, address in imports.items():
        library.import_symbol(name, address)
    with _lock:
        # A linker never forgets a library, so each has its own. JITLink keeps the sections within
        # reach of each other, which the small code model needs.
        linker = llvm.create_lljit_compiler(_machine(host_cpu()), use_jit_link=True)
        return NativeCode(linker, library.link(linker, "tenfold"))
