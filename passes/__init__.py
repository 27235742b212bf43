"""IR-to-IR passes. Each runs alone under `tenfold opt`."""

from xdsl.passes import ModulePass

from tenfold.passes.address_directly import AddressDirectly
from tenfold.passes.canonicalize_broadcasts import CanonicalizeBroadcasts
from tenfold.passes.cse import CSE
from tenfold.passes.dce import DCE
from tenfold.passes.expansion import Autodiff, Vmap
from tenfold.passes.fold_constants import FoldConstants
from tenfold.passes.fusion import Fuse
from tenfold.passes.inline import Inline
from tenfold.passes.legalize import Legalize
from tenfold.passes.move_invariants import MoveInvariants
from tenfold.passes.narrow_loops import NarrowLoops
from tenfold.passes.parallelize import Parallelize
from tenfold.passes.plan_buffers import PlanBuffers
from tenfold.passes.propagate_ranges import PropagateRanges
from tenfold.passes.simplify import Simplify
from tenfold.passes.use_tensor_cores import UseTensorCores

__all__ = ["PASSES"]

PASSES: dict[str, type[ModulePass]] = {
    each.name: each
    for each in (
        Autodiff,
        Vmap,
        Inline,
        CanonicalizeBroadcasts,
        FoldConstants,
        Simplify,
        MoveInvariants,
        PropagateRanges,
        AddressDirectly,
        Parallelize,
        CSE,
        DCE,
        Legalize,
        UseTensorCores,
        Fuse,
        NarrowLoops,
        PlanBuffers,
    )
}
