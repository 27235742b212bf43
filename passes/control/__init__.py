"""Moves a program's loops and branches into its kernels, and makes them loops on values there."""

from tenfold.passes.entry import Entry

_FUSED, _LOOPS, _CONTROL = ("fuse",), ("kernel.WhileOp",), ("kernel.WhileOp", "kernel.SwitchOp")

ENTRIES = {
    "sink-control-flow": Entry("control.sink.SinkControlFlow", _CONTROL, needs=_FUSED),
    "promote-scalars": Entry("control.promote.PromoteScalars", ("kernel.ControlOp",), needs=_FUSED),
    "simplify-induction": Entry("control.induction.SimplifyInduction", _LOOPS, needs=_FUSED),
    "eliminate-clamps": Entry("control.clamps.EliminateClamps", ("kernel.ReturnOp",), needs=_FUSED),
    "parallelize-kernels": Entry("control.parallel.ParallelizeKernels", ("kernel.ForOp",), needs=_FUSED),
}
PIPELINES: dict[str, tuple[str, ...]] = {
    "form-loops": ("promote-scalars", "simplify-induction", "parallelize-kernels")
}
