"""The `gpu` dialect: what a kernel needs beyond `kernel` once it is mapped to a grid.

Most ops refine one of `kernel`, whose class they extend. A *program* is Triton's word for a thread block.
A *configuration* is one choice of all block sizes, warps and stages. A kernel lists several for autotuning,
so each such parameter is a list with an entry for each configuration, the best guess first.
"""

from xdsl.ir import Dialect

from tenfold.dialects.gpu.function import TiledKernelOp
from tenfold.dialects.gpu.ops import (
    AtomicOp,
    BlockedOp,
    GridOp,
    InclusiveScanOp,
    TiledChunkOp,
    TiledMatmulOp,
    TileOp,
)

GPU = Dialect(
    "gpu", [TiledKernelOp, GridOp, TileOp, TiledChunkOp, TiledMatmulOp, InclusiveScanOp, AtomicOp], []
)

__all__ = [
    "GPU",
    "AtomicOp",
    "BlockedOp",
    "GridOp",
    "InclusiveScanOp",
    "TileOp",
    "TiledChunkOp",
    "TiledKernelOp",
    "TiledMatmulOp",
]  # fmt: skip
