"""Our launcher passes the driver the same bytes as Triton's own. That shows agreement, not a run on a GPU."""

import ctypes
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest


def test_launches_are_the_same(tmp_path):
    include = Path(pytest.importorskip("triton").__file__).parent / "backends/nvidia/include"
    if not shutil.which("gcc"):
        pytest.skip("Triton's own launcher needs a C compiler")
    header = subprocess.check_output(["gcc", "-E", "-P", include / "cuda.h"], text=True)
    names = sorted(set(re.findall(r"CUresult\s+(cu\w+)\s*\(", header)))
    (tmp_path / "rest.c").write_text(
        "".join(f"__attribute__((weak)) int {x}() {{ return 0; }}\n" for x in names)
    )
    sources = Path(__file__).with_name("recorder.c"), tmp_path / "rest.c"
    library = "-shared", "-fPIC", "-Wl,-soname,libcuda.so.1", "-o", tmp_path / "libcuda.so.1"
    subprocess.run(["gcc", "-I", include, *sources, *library], check=True)

    settings = dict.fromkeys(("LD_LIBRARY_PATH", "TRITON_LIBCUDA_PATH"), str(tmp_path))
    done = subprocess.run(
        [sys.executable, __file__], env=os.environ | settings, capture_output=True, text=True
    )
    assert not done.returncode, done.stderr
    lines = done.stdout.splitlines()
    assert len(lines) >= 6
    assert lines[0::3] == lines[1::3] == lines[2::3]
    assert {"limit=49152", "limit=232448"} <= set(done.stdout.split())


def launch_three_ways():
    """Each kernel goes through our launcher, into a graph, and through Triton's launcher."""
    import triton
    from triton.backends.nvidia.driver import CudaDriver, CudaLauncher, CudaUtils
    from triton.compiler import CompiledKernel

    import tenfold
    from tenfold.runtime.devices import registry

    class WithoutTorch(CudaDriver):
        def __init__(self):
            self.utils, self.launcher_cls = CudaUtils(), CudaLauncher
            self.get_current_device = lambda: 0
            self.get_device_capability = lambda _: (9, 0)

    recorder, compiled = ctypes.CDLL("libcuda.so.1"), []
    assert hasattr(recorder, "expect_parameters")
    triton.runtime.driver.set_active(WithoutTorch())

    def note(self, *args, real=CompiledKernel.__init__):
        real(self, *args)
        compiled.append(self)

    CompiledKernel.__init__ = note
    device, matrix = registry.open_device("cuda:0"), tenfold.Spec((4096, 4096), np.float16)
    for function in (lambda a, b: a + b, lambda a, b: a @ b):
        for kernel, _ in tenfold.compile(function).lower(matrix, matrix)._compilation.launch_plan.steps:
            addresses = [0x7F12_3456_0000 + 0x1_0000_0100 * n for n in range(len(kernel.pointers))]
            with device.current():
                ours = device.launcher.function(kernel, addresses)
                theirs, configuration = compiled[-1], kernel.configurations[0]
                entry = re.search(r"\.entry \w+\((.*?)\)", theirs.asm["ptx"], re.DOTALL)[1]
                assert entry.count(".param") == entry.count(".param .u64") == len(addresses) + 2
                recorder.expect_parameters(len(addresses) + 2)
                ours.launch(addresses)
                device.context.driver.get("cuGraphAddKernelNode", None, None, 0, ours.node(addresses))
            theirs[configuration.grid](*addresses, *configuration.constants.values(), stream=0)


if __name__ == "__main__":
    launch_three_ways()
