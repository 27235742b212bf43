"""Compiles generated source to PTX and cubins. This needs Triton, but no GPU, driver or C compiler."""

import json
import os
from collections.abc import Sequence
from typing import Any

from tenfold.runtime import cache
from tenfold.runtime.devices import triton_source
from tenfold.runtime.devices.launch_plan import ALIGNMENT, Binary, Configuration, Kernel, Pointer

DEFAULT_ARCHITECTURE = 90
_TRITON_SETTINGS = "TRITON_", "PTXAS_", "DISABLE_LLVM_OPT", "DISABLE_PTXAS_OPT"


def build(
    name: str,
    pointers: Sequence[Pointer],
    may_fuse: bool,
    configuration: Configuration,
    architecture: int,
    aligned: tuple[bool, ...],
) -> Binary:
    """`may_fuse` lets the compiler contract products and sums."""
    request = name, tuple(pointers), may_fuse, configuration, architecture, aligned

    def compiled() -> bytes:
        binary = _compile(*request)
        return json.dumps(vars(binary) | {"cubin": binary.cubin.hex()}).encode()

    # Triton has a cache too, but a hit here spares importing it.
    settings = sorted(item for item in os.environ.items() if item[0].startswith(_TRITON_SETTINGS))
    fields = json.loads(
        cache.remember(cache.key_of("cubin", cache.stamp("triton"), settings, request), compiled)
    )
    return Binary(**fields | {"cubin": bytes.fromhex(fields["cubin"])})


def _compile(
    name: str,
    pointers: Sequence[Pointer],
    may_fuse: bool,
    configuration: Configuration,
    architecture: int,
    aligned: tuple[bool, ...],
) -> Binary:
    function = triton_source.load(configuration.source, name)
    import triton
    from triton.backends.compiler import GPUTarget

    from tenfold.codegen.triton.elements import memory_dtype

    types = [triton_source.pointer_type(memory_dtype(pointer.dtype)) for pointer in pointers]
    types += ["i64"] * (len(function.arg_names) - len(types))  # The symbolic sizes.
    promises = {(n,): [["tt.divisibility", ALIGNMENT]] for n, holds in enumerate(aligned) if holds}
    options: dict[str, Any] = {
        "num_warps": configuration.warps,
        "num_stages": configuration.stages,
        "enable_fp_fusion": may_fuse,
        "enable_reflect_ftz": False,
        "sanitize_overflow": False,
    }
    if configuration.stages > 1:
        # Left to itself, the assembler spills a few of a product's registers to gain occupancy.
        options["maxnreg"] = min(255, 2048 // configuration.warps)
    with triton_source.LANGUAGE_LOCK:
        source = triton.compiler.ASTSource(
            function, dict(zip(function.arg_names, types, strict=True)), {}, promises
        )
        compiled = triton.compile(source, target=GPUTarget("cuda", architecture, 32), options=options)
    facts = compiled.metadata
    return Binary(
        compiled.asm["cubin"],
        facts.name,
        facts.num_warps,
        facts.shared,
        facts.global_scratch_size + facts.profile_scratch_size,
        facts.num_ctas,
        facts.launch_cooperative_grid,
        ptx=compiled.asm["ptx"],
    )


def best_guess(kernel: Kernel, architecture: int = DEFAULT_ARCHITECTURE) -> Binary:
    """The kernel's first configuration, for pointers that are aligned."""
    return kernel.build(kernel.configurations[0], architecture, tuple(p.aligned for p in kernel.pointers))
