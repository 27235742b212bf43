"""`kernel`, the fused dialect: loop nests over flat buffers, for any back end."""

from xdsl.ir import Dialect

from tenfold.dialects.kernel.control import (
    CarryingOp,
    ControlOp,
    ForOp,
    IfOp,
    ReturnOp,
    WhileOp,
    has_control_flow,
    may_return,
)
from tenfold.dialects.kernel.loops import (
    ChunkOp,
    KernelOp,
    LoopOp,
    MatmulOp,
    ParallelOp,
    SequentialOp,
    YieldOp,
)
from tenfold.dialects.kernel.memory import ClampOp, IndexedOp, LoadOp, LocalOp, PositionOp, StoreOp
from tenfold.dialects.kernel.program import (
    AllocOp,
    ArgumentOp,
    BindSizeOp,
    CallbackOp,
    CheckOp,
    DataOp,
    FallibleOp,
    HostCallOp,
    LaunchOp,
    LibraryOp,
    NewResultOp,
    ProgramOp,
    ReserveOp,
    ResultOp,
    SaveOp,
    SwitchOp,
    runs_on_failure,
)
from tenfold.dialects.kernel.types import BufferType, IndexType, buffer_of, extent_of

Kernel = Dialect(
    "kernel",
    [
        *(ProgramOp, ArgumentOp, ResultOp, AllocOp, DataOp, LaunchOp, LibraryOp, CheckOp, WhileOp, SwitchOp),
        *(CallbackOp, HostCallOp, SaveOp, BindSizeOp, ReserveOp, NewResultOp),
        *(KernelOp, ParallelOp, ChunkOp, SequentialOp, MatmulOp, ForOp, IfOp, YieldOp, ReturnOp),
        *(LocalOp, LoadOp, StoreOp, PositionOp, ClampOp),
    ],
    [BufferType, IndexType],
)

__all__ = [
    "AllocOp", "ArgumentOp", "BindSizeOp", "BufferType", "CallbackOp", "CarryingOp", "CheckOp", "ChunkOp",
    "ClampOp", "ControlOp", "DataOp", "FallibleOp", "ForOp", "HostCallOp",
    "IfOp", "IndexType", "IndexedOp", "Kernel",
    "KernelOp", "LaunchOp", "LibraryOp", "LoadOp", "LocalOp", "LoopOp", "MatmulOp", "NewResultOp",
    "ParallelOp", "PositionOp", "ProgramOp", "ReserveOp", "ResultOp", "ReturnOp", "SaveOp", "SequentialOp",
    "StoreOp", "SwitchOp", "WhileOp", "YieldOp", "buffer_of", "extent_of", "has_control_flow", "may_return",
    "runs_on_failure",
]  # fmt: skip
