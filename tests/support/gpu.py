"""Running and compiling the GPU's kernels where there is no GPU."""

import re
import subprocess
import tempfile
from pathlib import Path

from support.guard_pages import fenced
from tenfold.codegen.triton.binaries import best_guess
from tenfold.codegen.triton.program import kernels_of
from tenfold.dialects.types import dense_strides
from tenfold.passes import PIPELINES
from tenfold.passes.manager import name_of
from tenfold.pipeline import compile_function
from tenfold.runtime.devices.calls import DeviceProgram
from tenfold.runtime.devices.registry import INTERPRETER, open_device

MOST_SHARED_BYTES = 99 * 1024
"""What one program may have on the smallest GPUs since Ampere."""


def run_plan(plan, function, arguments):
    """Every result of the function, as `ten.interpret` gives them. Other arguments must stay as they were."""
    layouts = zip(arguments, function.argument_strides, strict=True)
    placed = [fenced(x, strides or dense_strides(x.shape)) for x, strides in layouts]
    returned = iter(DeviceProgram(plan, open_device(INTERPRETER))(*placed))
    for position, (before, after) in enumerate(zip(arguments, placed, strict=True)):
        assert position in function.into or before.tobytes() == after.tobytes()
    return [next(returned) if position is None else placed[position] for position in function.into]


def plan_of(function, **options):
    return compile_function(function, **options).launch_plan


def interpret(function, arguments):
    return run_plan(plan_of(function), function, arguments)


def compile_kernels(plan, architecture=90):
    return [best_guess(kernel, architecture) for kernel in kernels_of(plan)]


def spilled_bytes(binary):
    from triton import knobs
    from triton.backends.nvidia.compiler import get_ptxas

    def report(tool, file, *options):
        return subprocess.run([tool.path, *options, file], capture_output=True, text=True, check=True)

    with tempfile.TemporaryDirectory() as folder:
        cubin, ptx = Path(folder, "kernel.cubin"), Path(folder, "kernel.ptx")
        cubin.write_bytes(binary.cubin)
        usage = report(knobs.nvidia.cuobjdump, cubin, "--dump-resource-usage").stdout
        if not any(map(int, re.findall(r"STACK:(\d+)", usage) or ["unknown"])):
            return 0
        # NVIDIA's sine keeps an array on the stack. Only the assembler tells that from a spill.
        ptx.write_text(binary.ptx)
        architecture, number = re.search(r"\.target (sm_(\d+)a?)", binary.ptx).groups()
        ptxas = get_ptxas(int(number))
        log = report(ptxas, ptx, "-v", "--fmad=false", "-arch", architecture, "-o", cubin).stderr
        return sum(map(int, re.findall(r"(\d+) bytes spill stores", log) or ["unknown"]))


def set_pass_options(patch, options):
    """For each of the GPU's passes that is named: its options, or None to leave it out."""
    pipelines = {name: PIPELINES[name] for name in ("fuse-for-gpu", "schedule-for-gpu")}
    assert options.keys() <= {name_of(step) for steps in pipelines.values() for step in steps}
    for pipeline, usual in pipelines.items():
        steps = []
        for step in usual:
            if (name := name_of(step)) not in options:
                steps.append(step)
            elif options[name] is not None:
                steps.append(f"{name}{{{options[name]}}}")
        patch.setitem(PIPELINES, pipeline, tuple(steps))


def make_the_gpu_tiny(patch):
    """Then small arrays take the ways of large ones."""
    threads, cuts = "warp=1 most_warps=1", "worth_cutting=16 worth_a_launch=16 smallest_chunk=16"
    options = {
        "gpu-split-reductions": f"{cuts} shallowest_chunk=16",
        "gpu-split-kernels": f"{threads} {cuts}",
        "gpu-spill-locals": threads,
        "gpu-tile": threads,
    }
    set_pass_options(patch, options)
