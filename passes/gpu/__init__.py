"""Maps kernels to a GPU's grid. Each pass leaves alone a kernel that a later one has been through."""

from tenfold.passes.entry import Entry

_KERNELS = ("fuse",)

ENTRIES = {
    "gpu-split-reductions": Entry(
        "gpu.split_reductions.SplitReductionsForGPU", needs=("fuse-producers", "bufferize", "order-loops")
    ),
    "gpu-parallelize": Entry("gpu.parallelize.ParallelizeForGPU", needs=_KERNELS),
    "gpu-split-kernels": Entry("gpu.split_kernels.SplitKernels", needs=_KERNELS),
    "gpu-spill-locals": Entry("gpu.spill_locals.SpillLocals", needs=_KERNELS),
    "gpu-map-to-grid": Entry("gpu.map_to_grid.MapToGrid", needs=_KERNELS),
    "gpu-tile": Entry(
        "gpu.tile.TileForGPU", lowers=("kernel.func", "kernel.parallel", "kernel.matmul"), needs=_KERNELS
    ),
    "gpu-narrow-offsets": Entry("gpu.narrow_offsets.NarrowOffsets", needs=(*_KERNELS, "gpu-tile")),
}
PIPELINES: dict[str, tuple[str, ...]] = {
    "schedule-for-gpu": (
        *("gpu-parallelize", "gpu-split-kernels", "gpu-spill-locals"),
        *("gpu-map-to-grid", "gpu-tile", "gpu-narrow-offsets", "plan-buffers"),
    )
}
