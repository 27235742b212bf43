"""From a `gpu.func` to a Triton kernel, with a source for each of its configurations."""

from functools import partial

from tenfold.codegen.triton import binaries
from tenfold.codegen.triton.control import ControlEmitter
from tenfold.codegen.triton.loops import Emitter
from tenfold.codegen.triton.matmul import MatmulEmitter
from tenfold.codegen.triton.services import STOP
from tenfold.dialects.gpu import TiledKernelOp, TiledMatmulOp, nests
from tenfold.dialects.kernel import buffer_of
from tenfold.runtime.devices.launch_plan import Configuration, Kernel, Pointer
from tenfold.size_expressions import expression


def translate(
    function: TiledKernelOp, fastmath: bool, names: tuple[str, ...] = (), *, stops: bool = False
) -> Kernel:
    """Its pointers are those of the function's parameters that have a use. The named sizes follow.

    If it `stops`, a stop word comes first.
    """
    product, configurations, may_fuse = nests.product_in(function), [], fastmath
    # Configurations that differ only in their warps and stages have one source.
    sources: dict[tuple[int, ...], str] = {}
    for number, warps in enumerate(function.warps):
        emitter: Emitter
        sizes: tuple[int, ...]
        if isinstance(product, TiledMatmulOp):
            emitter = MatmulEmitter(function, names, product, number, fastmath)
            sizes = (*emitter.blocks, emitter.group)
        else:
            emitter = ControlEmitter(function, names, number, fastmath)
            sizes = tuple(emitter.tiling.blocks.values())
        if sizes not in sources:
            if stops:
                emitter.obey_stop_word()
            sources[sizes] = emitter.source()
            may_fuse &= not emitter.context.needs_strict_arithmetic
        stages = function.stages[number] if function.stages else 1
        configurations.append(
            Configuration(sources[sizes], (expression(emitter.programs), 1, 1), warps, stages)
        )
    used = (x for x in function.body.args if x.uses)
    pointers = (STOP,) * stops + tuple(
        Pointer(buffer_of(x).dtype, expression(buffer_of(x).size), nests.is_written(x), aligned=True)
        for x in used
    )
    build = partial(binaries.build, function.symbol, pointers, may_fuse)
    return Kernel(function.symbol, pointers, tuple(configurations), build, sizes=names)
