"""From a `ten` function, by way of the `loop` dialect, to kernels and the program that launches them."""

from tenfold.passes.entry import Entry

_LEGAL = ("autodiff", "vmap", "inline", "inline-calls", "expand-convolutions", "legalize")
_BUFFERIZED = ("fuse-producers", "bufferize")
_ORDERED = (*_BUFFERIZED, "order-loops")

ENTRIES = {
    "fuse-producers": Entry("lower.producers.FuseProducers", lowers=("ten.func",), needs=_LEGAL),
    "bufferize": Entry("lower.bufferize.Bufferize", lowers=("loop.copy",), needs=("fuse-producers",)),
    "reserve-rows": Entry("lower.reserve_rows.ReserveRows", needs=_BUFFERIZED),
    "assign-layouts": Entry("lower.assign_layouts.AssignLayouts", needs=_BUFFERIZED),
    "order-loops": Entry("lower.order_loops.OrderLoops", lowers=("loop.generic",), needs=_BUFFERIZED),
    "tile-prologues": Entry("lower.tile_prologues.TilePrologues", needs=_ORDERED),
    "halve-symmetric": Entry("lower.halve_symmetric.HalveSymmetric", needs=_ORDERED),
    "split-reductions": Entry("lower.split_reductions.SplitReductions", needs=_ORDERED),
    "fuse-loops": Entry("lower.fuse_loops.FuseLoops", needs=_ORDERED),
    "tile-chains": Entry("lower.tile_chains.TileChains", needs=_ORDERED),
    "contract-arrays": Entry("lower.contract_arrays.ContractArrays", needs=_ORDERED),
    "convert-to-kernel": Entry(
        "lower.convert_to_kernel.ConvertToKernel", lowers=("loop.func",), needs=_ORDERED
    ),
}

PIPELINES: dict[str, tuple[str, ...]] = {
    "fuse": (
        *("fuse-producers", "bufferize", "reserve-rows", "assign-layouts", "order-loops"),
        *("tile-prologues", "halve-symmetric", "split-reductions", "fuse-loops", "tile-chains"),
        *("split-reductions", "contract-arrays", "convert-to-kernel{guard_stores=true}"),
    ),
    # Each matmul stays a kernel of its own, which the GPU's passes tile by themselves.
    "fuse-for-gpu": (
        *("fuse-producers", "bufferize", "reserve-rows", "assign-layouts", "order-loops"),
        *("gpu-split-reductions", "fuse-loops", "gpu-split-reductions", "contract-arrays"),
        "convert-to-kernel",
    ),
}
