"""From one kernel of the dialect to the Triton kernels that do its work."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from itertools import accumulate
from typing import NamedTuple

from tenfold.codegen.triton import binaries, matmul, nests
from tenfold.codegen.triton.loops import Emitter, LoopEmitter
from tenfold.codegen.triton.matmul import MatmulEmitter
from tenfold.codegen.triton.phases import phases
from tenfold.codegen.triton.sequences import parallelise
from tenfold.codegen.triton.tiling import Tiling
from tenfold.dialects import kernel
from tenfold.dialects.kernel import buffer_of
from tenfold.runtime.devices.device import BLOCK_ALIGNMENT
from tenfold.runtime.devices.launch_plan import Configuration, Kernel, Pointer

_TILE_SCALES = 2, 0.5
"""For autotuning, beside the best guess."""


class Phase(NamedTuple):
    kernel: Kernel
    operands: tuple[int, ...]
    """For each leading pointer, its position among the operands of the `kernel.launch`."""
    scratch: tuple[int, ...]
    """For each remaining pointer, its offset in the memory that the phases share."""
    scratch_bytes: int


def aligned(size: int) -> int:
    return size + -size % BLOCK_ALIGNMENT


def lower(original: kernel.KernelOp, fastmath: bool) -> list[Phase]:
    function = original.clone()
    for op in function.walk():
        if isinstance(op, kernel.ParallelOp):
            # A loop's run-time bounds only tell which iterations have no effect.
            op.operands = ()
    parallelise(function.body)
    parts = list(phases(function))
    names = [f"{original.symbol}_phase{n}" for n in range(len(parts))] if parts[1:] else [original.symbol]
    return [
        _phase(name, part, len(original.body.args), fastmath) for name, part in zip(names, parts, strict=True)
    ]


def _phase(name: str, function: kernel.KernelOp, given: int, fastmath: bool) -> Phase:
    """The parameters beyond the first `given` are scratch."""
    emitters = list(_variants(function, fastmath))
    configurations = [Configuration(e.source(name), (e.programs, 1, 1), e.warps, e.stages) for e in emitters]
    if (best := configurations[0]).warps > 1 and isinstance(emitters[0], LoopEmitter):
        configurations += [replace(best, warps=best.warps // 2), replace(best, warps=best.warps * 2)]
    used = list(emitters[0].memory.names)
    pointers = tuple(Pointer(*buffer_of(x).data, nests.is_written(x), aligned=True) for x in used)
    may_fuse = fastmath and not any(each.context.needs_strict_arithmetic for each in emitters)
    made = Kernel(name, pointers, tuple(configurations), partial(binaries.build, name, pointers, may_fuse))

    # Phases that share a scratch buffer also agree on all that come before it.
    offsets = [0, *accumulate(aligned(buffer_of(x).nbytes) for x in function.body.args[given:])]
    positions = [x.index for x in function.body.args if x in used]
    operands, scratch = (
        (n for n in positions if n < given),
        (offsets[n - given] for n in positions if n >= given),
    )
    return Phase(made, tuple(operands), tuple(scratch), offsets[-1])


def _variants(function: kernel.KernelOp, fastmath: bool) -> Iterator[Emitter]:
    """Each way to write the kernel, the best guess first. Locals that need memory move there beforehand."""
    if product := nests.product_in(function):
        for blocks in matmul.choices(product, fastmath):
            yield MatmulEmitter(function, product, blocks, fastmath)
        return

    def in_memory(tiling: Tiling) -> list[kernel.LocalOp]:
        return [local for local in nests.locals_in(function) if not tiling.stays_in_registers(local)]

    while spilled := in_memory(best := Tiling(function)):
        for local in spilled:
            nests.move_to_scratch(local)
    yield LoopEmitter(best, fastmath)
    for scale in _TILE_SCALES:
        tiling = Tiling(function, scale)
        if tiling.blocks != best.blocks and not in_memory(tiling):
            yield LoopEmitter(tiling, fastmath)
