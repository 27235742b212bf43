"""Schedules kernels for a CPU. Each pass writes its decisions into parameters of the `kernel` ops."""

from tenfold.passes.entry import Entry

_FUSED = ("fuse",)

ENTRIES = {
    "vectorize": Entry("cpu.vectorize.Vectorize", needs=_FUSED),
    "unroll-loops": Entry("cpu.unroll.UnrollLoops", needs=_FUSED),
    "create-tasks": Entry("cpu.tasks.CreateTasks", needs=_FUSED),
    "promote-to-stack": Entry("cpu.promote_to_stack.PromoteToStack", needs=_FUSED, needs_sizes=True),
    "tile-matmuls": Entry("cpu.matmul.tiling.TileMatmuls", ("kernel.MatmulOp",), needs=_FUSED),
    "mark-nontemporal": Entry("cpu.nontemporal.MarkNontemporal", needs=_FUSED),
    "place-polls": Entry("cpu.polls.PlacePolls", needs=_FUSED),
}
PIPELINES: dict[str, tuple[str, ...]] = {"schedule-for-cpu": tuple(ENTRIES)}
