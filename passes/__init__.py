"""IR-to-IR passes. Each runs alone under `tenfold opt`."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from xdsl.passes import ModulePass

__all__ = ["PASSES"]

_HOMES = {
    "autodiff": "expansion.Autodiff",
    "vmap": "expansion.Vmap",
    "inline": "inline.Inline",
    "attach-states": "attach_states.AttachStates",
    "expand-convolutions": "expand_convolutions.ExpandConvolutions",
    "expand-routines": "expand_routines.ExpandRoutines",
    "canonicalize-broadcasts": "canonicalize_broadcasts.CanonicalizeBroadcasts",
    "fold-constants": "fold_constants.FoldConstants",
    "simplify": "simplify.Simplify",
    "move-invariants": "move_invariants.MoveInvariants",
    "propagate-ranges": "propagate_ranges.PropagateRanges",
    "address-directly": "address_directly.AddressDirectly",
    "parallelize": "parallelize.Parallelize",
    "carry-recurrences": "carry_recurrences.CarryRecurrences",
    "cse": "cse.CSE",
    "dce": "dce.DCE",
    "order-products": "order_products.OrderProducts",
    "order-products-for-gpu": "order_products.OrderProductsForGPU",
    "legalize": "legalize.Legalize",
    "pair-steps": "pair_steps.PairSteps",
    "keep-in-place": "keep_in_place.KeepInPlace",
    "split-scatters": "split_scatters.SplitScatters",
    "use-tensor-cores": "use_tensor_cores.UseTensorCores",
    "fuse": "fusion.Fuse",
    "fuse-for-gpu": "fusion.FuseForGPU",
    "narrow-loops": "narrow_loops.NarrowLoops",
    "plan-buffers": "plan_buffers.PlanBuffers",
}


class _Passes(Mapping[str, "type[ModulePass]"]):
    """Imports a pass when it is asked for. A program that comes from the disk cache needs none."""

    def __getitem__(self, name: str) -> type[ModulePass]:
        module, _, kind = _HOMES[name].rpartition(".")
        return getattr(import_module(f"{__name__}.{module}"), kind)

    def __iter__(self) -> Iterator[str]:
        return iter(_HOMES)

    def __len__(self) -> int:
        return len(_HOMES)


PASSES = _Passes()
