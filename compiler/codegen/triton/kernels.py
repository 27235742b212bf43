"""From one kernel of the dialect to the Triton kernels that do its work."""

from collections.abc import Iterator
from functools import partial
from typing import NamedTuple

from tenfold.codegen.triton import binaries, matmul, nests
from tenfold.codegen.triton.loops import LoopEmitter
from tenfold.codegen.triton.matmul import MatmulEmitter
from tenfold.codegen.triton.phases import phases
from tenfold.codegen.triton.sequences import parallelise
from tenfold.codegen.triton.tiling import Tiling
from tenfold.dialects import kernel
from tenfold.dialects.kernel import buffer_of
from tenfold.runtime.devices.device import BLOCK_ALIGNMENT
from tenfold.runtime.devices.launch_plan import Configuration, Kernel, Pointer

_TILE_SCALES = 2, 0.5, 4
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
    function, given = original.clone(), len(original.body.args)
    for op in function.walk():
        if isinstance(op, kernel.ParallelOp):
            # A loop's run-time bounds only tell which iterations have no effect.
            op.operands = ()
    parallelise(function.body)
    parts = list(phases(function))
    lowered = []
    for number, part in enumerate(parts):
        part.properties.update(
            kernel.KernelOp.make(symbol=f"{original.symbol}_phase{number}").properties if parts[1:] else {}
        )
        variants = list(_variants(part, fastmath))
        used = [argument for argument in part.body.args if argument.uses]
        pointers = tuple(Pointer(*buffer_of(x).data, nests.is_written(x), aligned=True) for x in used)
        configurations = {}
        for emitter, warps, stages in variants:
            source = emitter.source()
            configurations[source, warps] = Configuration(source, (emitter.programs, 1, 1), warps, stages)
        may_fuse = fastmath and not any(emitter.context.needs_strict_arithmetic for emitter, _, _ in variants)
        build = partial(binaries.build, part.symbol, pointers, may_fuse)

        # Phases that share a scratch buffer also agree on all that come before it.
        offsets = [0]
        for argument in part.body.args[given:]:
            offsets.append(offsets[-1] + aligned(buffer_of(argument).nbytes))
        lowered.append(
            Phase(
                Kernel(part.symbol, pointers, tuple(configurations.values()), build),
                tuple(x.index for x in used if x.index < given),
                tuple(offsets[x.index - given] for x in used if x.index >= given),
                offsets[-1],
            )
        )
    return lowered


def _locals(function: kernel.KernelOp) -> list[kernel.LocalOp]:
    return [op for op in function.walk() if isinstance(op, kernel.LocalOp)]


def _variants(
    function: kernel.KernelOp, fastmath: bool
) -> Iterator[tuple[LoopEmitter | MatmulEmitter, int, int]]:
    """Each way to write the kernel, with its warps and stages. Locals that need memory move there first."""
    product = next((op for op in function.body.ops if isinstance(op, kernel.MatmulOp)), None)
    if product:
        for local in _locals(function):
            nests.move_to_scratch(local)
        for blocks in matmul.choices(product, fastmath):
            yield MatmulEmitter(function, product, blocks, fastmath), blocks.warps, blocks.stages
        return

    def in_memory(tiling: Tiling) -> list[kernel.LocalOp]:
        return [local for local in _locals(function) if not tiling.stays_in_registers(local)]

    while spilled := in_memory(best := Tiling(function)):
        for local in spilled:
            nests.move_to_scratch(local)
    yield LoopEmitter(best, fastmath), best.warps, 1
    # The order of a float sum follows the tile and the warps, and must not depend on a measurement.
    if best.programs > 1 and not any(map(nests.carries_values, best.blocks)):
        for scale in _TILE_SCALES:
            if not in_memory(tiling := Tiling(function, scale)):
                yield LoopEmitter(tiling, fastmath), tiling.warps, 1
