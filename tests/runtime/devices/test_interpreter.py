"""The interpreter stops a kernel that a GPU would run wrongly, and leaves Triton able to compile."""

import sys

import numpy as np
import pytest

import tenfold
from tenfold.runtime.devices.interpreter import InterpreterDevice, KernelFault
from tenfold.runtime.devices.launch_plan import Configuration, Kernel, Pointer

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="Triton exists only on Linux")


def launch(*lines, programs=1):
    """Run the lines on a read-only `x` and a writable `y` of 8 elements each, which are neighbours."""
    header = "import triton\nimport triton.language as tl\n@triton.jit\ndef kernel(x, y):\n"
    source = header + "".join(f"    {line}\n" for line in ("i = tl.arange(0, 8)", *lines))
    pointers = tuple(Pointer(np.dtype("f4"), 8, written, aligned=False) for written in (False, True))
    memory = np.arange(24, dtype="f4")
    kernel = Kernel("kernel", pointers, (Configuration(source, (programs, 1, 1), 1, 1),), build=None)
    InterpreterDevice().launch(kernel, [memory.ctypes.data + 32, memory.ctypes.data + 64])
    return memory[16:].tolist()


@pytest.mark.parametrize(
    ("lines", "programs", "complaint"),
    [
        (["tl.load(x + i + 1)"], 1, "loads element 8 of pointer 0"),
        (["tl.load(x - 1)"], 1, "loads element -1 of pointer 0"),
        (["tl.store(y + 2 * i, 0.0, mask=i < 5)"], 1, "stores element 8 of pointer 1"),
        (["tl.atomic_add(y + 8, 1.0)"], 1, "updates element 8"),
        (["tl.store(x + i, 0.0)"], 1, "read-only"),
        (["tl.store(y + i, 0.0)", "tl.load(y + 7 - i)"], 1, "loads element 7 .* also stores"),
        (["tl.store(y + i, tl.load(y))"], 1, "stores element 0 .* also loads"),
        (["tl.store(y + i // 2, tl.load(x + i))"], 1, "stores element 0 .* also stores"),
        (["tl.store(y, tl.program_id(0))"], 2, "also stores"),
        (["v = tl.load(y)", "tl.debug_barrier()", "tl.store(y + tl.program_id(0), v)"], 2, "also stores"),
    ],
)
def test_faults(lines, programs, complaint):
    with pytest.raises(KernelFault, match=complaint):
        launch(*lines, programs=programs)


def test_masks_barriers_and_atomics_make_accesses_legal():
    assert launch("tl.store(y + i, tl.load(x + i + 4, mask=i < 4, other=0.0))") == [
        12,
        13,
        14,
        15,
        0,
        0,
        0,
        0,
    ]
    assert launch("v = tl.load(y + 7 - i)", "tl.debug_barrier()", "tl.store(y + i, v)")[0] == 23
    assert launch("tl.atomic_add(y + i // 8, 1.0)", programs=3)[0] == 16 + 24


def test_triton_still_compiles_after_a_fault(monkeypatch, tmp_path):
    monkeypatch.setenv("TRITON_CACHE_DIR", str(tmp_path))
    with pytest.raises(KernelFault):
        launch("tl.load(x + 8)")
    assert ".entry kernel0" in tenfold.compile(lambda x: np.exp(x).sum()).lower(np.ones(9, "f4")).ir("ptx")
