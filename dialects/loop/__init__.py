"""`loop`, the dialect between `ten` and `kernel`: whole loop nests over buffers, as in MLIR's `linalg`."""

from typing import TYPE_CHECKING, Any

from xdsl.ir import Dialect

from tenfold.dialects.loop.buffers import (
    AllocOp,
    ArgumentOp,
    Buffer,
    ConstantOp,
    LocalOp,
    MemoryType,
    RegisterOp,
    ResultOp,
)
from tenfold.dialects.loop.compute import EpilogueOp, ForOp, GenericOp, KernelOp, NestOp
from tenfold.dialects.loop.program import (
    BindSizeOp,
    CallbackOp,
    CheckOp,
    CopyOp,
    FallibleOp,
    FuncOp,
    HostCallOp,
    LibraryOp,
    ReserveOp,
    SaveOp,
    StepOp,
    SwitchOp,
    WhileOp,
)

if TYPE_CHECKING:
    from tenfold.dialects.loop.interpreter import execute, interpret

Loop = Dialect(
    "loop",
    [
        *(FuncOp, ArgumentOp, ResultOp, AllocOp, ConstantOp, LocalOp, RegisterOp),
        *(GenericOp, NestOp, KernelOp, ForOp, EpilogueOp),
        *(CopyOp, LibraryOp, CheckOp, CallbackOp, HostCallOp, SaveOp, WhileOp, SwitchOp),
        *(BindSizeOp, ReserveOp),
    ],
    [MemoryType],
)

__all__ = [
    "AllocOp", "ArgumentOp", "BindSizeOp", "Buffer", "CallbackOp", "CheckOp", "ConstantOp", "CopyOp",
    "EpilogueOp", "FallibleOp", "ForOp", "FuncOp", "GenericOp", "HostCallOp",
    "KernelOp", "LibraryOp", "LocalOp", "Loop",
    "NestOp", "RegisterOp", "ReserveOp", "ResultOp", "SaveOp", "StepOp", "SwitchOp", "WhileOp", "execute",
    "interpret",
]  # fmt: skip


def __getattr__(name: str) -> Any:
    """A compilation has no use for the interpreter, and does not wait for its import."""
    if name not in ("execute", "interpret"):
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    from tenfold.dialects.loop import interpreter

    return getattr(interpreter, name)
