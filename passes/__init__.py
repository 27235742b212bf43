"""IR-to-IR passes, and the pipelines that give their order. Each runs alone under `tenfold opt`.

A step of a pipeline is the name of another pipeline, or that of a pass with its options, as MLIR writes them:
`order-products{scans=true}`. `manager.py` runs them.
"""

from tenfold.passes import control, cpu, gpu, lower
from tenfold.passes.entry import Entry

__all__ = ["ENTRIES", "PIPELINES"]

_INLINED = (
    *("ten.checkpoint", "ten.custom_jvp", "ten.custom_vjp"),
    *("ten.stop_gradient", "ten.surrogate", "ten.opaque"),
)

ENTRIES = {
    "autodiff": Entry("expansion.Autodiff", ("TransformOp",), lowers=("ten.jvp", "ten.vjp")),
    "vmap": Entry("expansion.Vmap", ("TransformOp",), lowers=("ten.vmap",)),
    "inline": Entry("inline.Inline", lowers=_INLINED),
    "outline": Entry("outline.Outline", fewest_ops=100),
    "inline-calls": Entry("inline_calls.InlineCalls", ("CallOp",), lowers=("ten.call",)),
    "eliminate-sizes": Entry("eliminate_sizes.EliminateSizes", ("BindSizeOp",)),
    "attach-states": Entry("attach_states.AttachStates", ("StatefulOp",)),
    "expand-convolutions": Entry(
        "expand_convolutions.ExpandConvolutions", ("ConvolveOp",), lowers=("ten.convolve",)
    ),
    "expand-routines": Entry("expand_routines.ExpandRoutines", ("LibraryOp",)),
    "canonicalize-broadcasts": Entry("canonicalize_broadcasts.CanonicalizeBroadcasts"),
    "fold-constants": Entry("fold_constants.FoldConstants"),
    "simplify": Entry("simplify.Simplify"),
    "move-invariants": Entry("move_invariants.MoveInvariants", ("RegionOp",)),
    "propagate-ranges": Entry("propagate_ranges.PropagateRanges"),
    "address-directly": Entry("address_directly.AddressDirectly", ("UpdateOp", "ScatterOp")),
    "parallelize": Entry("parallelize.Parallelize", ("ScanOp",)),
    "hoist-products": Entry("hoist_products.HoistProducts", ("ScanOp",)),
    "carry-recurrences": Entry("carry_recurrences.CarryRecurrences", ("ScanOp",)),
    "cse": Entry("cse.CSE"),
    "dce": Entry("dce.DCE"),
    "order-products": Entry("order_products.OrderProducts", ("ReduceOp", "CumulativeOp")),
    "legalize": Entry("legalize.Legalize", lowers=("ten.scan",)),
    "split-stacks": Entry("split_stacks.SplitStacks", ("ConcatenateOp",)),
    "pair-steps": Entry("pair_steps.PairSteps", ("WhileOp",)),
    "keep-in-place": Entry("keep_in_place.KeepInPlace", ("UpdateOp", "SelectOp")),
    "split-scatters": Entry("split_scatters.SplitScatters", ("ScatterOp",)),
    "use-tensor-cores": Entry("use_tensor_cores.UseTensorCores"),
    **lower.ENTRIES,
    **control.ENTRIES,
    "plan-buffers": Entry("plan_buffers.PlanBuffers", needs=("fuse",)),
    **cpu.ENTRIES,
    **gpu.ENTRIES,
}

PIPELINES = {
    "cpu": ("optimize", "lower-for-cpu", "schedule-for-cpu"),
    "gpu": ("optimize", "lower-for-gpu", "schedule-for-gpu"),
    "optimize": ("expand", "canonicalize"),
    "expand": ("autodiff", "vmap", "inline{calls=false}"),
    "canonicalize": (
        *("inline-calls{early=true}", "outline"),
        *("attach-states", "eliminate-sizes", "expand-convolutions", "move-invariants", "fold-constants"),
        *("address-directly", "propagate-ranges", "simplify", "dce", "parallelize", "expand-routines"),
        *("move-invariants", "hoist-products", "carry-recurrences", "propagate-ranges"),
        *("canonicalize-broadcasts", "dce", "inline-calls"),
    ),
    "lower-for-cpu": (
        *("split-stacks", "order-products", "legalize", "split-scatters", "pair-steps", "keep-in-place"),
        *("fuse", "sink-control-flow", "form-loops", "eliminate-clamps", "plan-buffers"),
    ),
    "lower-for-gpu": (
        *(
            "split-stacks",
            "order-products{scans=true}",
            "legalize{nonzero=true sort=true}",
            "use-tensor-cores",
            "dce",
        ),
        *("pair-steps", "fuse-for-gpu", "sink-control-flow{work=50000}", "form-loops", "plan-buffers"),
    ),
    **lower.PIPELINES,
    **control.PIPELINES,
    **cpu.PIPELINES,
    **gpu.PIPELINES,
}
