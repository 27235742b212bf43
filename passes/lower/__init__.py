"""From a `ten` function to kernels, and the program that launches them."""

from tenfold.passes.entry import Entry

_LEGAL = ("autodiff", "vmap", "inline", "expand-convolutions", "legalize")

ENTRIES = {
    "fuse": Entry("fusion.Fuse", lowers=("ten.func",), needs=_LEGAL),
    "fuse-for-gpu": Entry("fusion.FuseForGPU", needs=_LEGAL),
}
PIPELINES: dict[str, tuple[str, ...]] = {}
