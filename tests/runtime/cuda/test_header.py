"""Our bindings against the `cuda.h` that Triton bundles. The C compiler is the judge."""

import ctypes
import re
import shutil
import subprocess
from pathlib import Path

import pytest

from tenfold.runtime.cuda import driver

STRUCTURES = {driver.KernelNode: "CUDA_KERNEL_NODE_PARAMS", driver.CopyNode: "CUDA_MEMCPY3D"}


@pytest.fixture(scope="module")
def compiler():
    include = Path(pytest.importorskip("triton").__file__).parent / "backends/nvidia/include"
    if not (gcc := shutil.which("gcc")):
        pytest.skip("needs gcc")

    def run(source, *options):
        command = [gcc, "-x", "c", "-I", include, "-include", "cuda.h", "-include", "stddef.h", *options, "-"]
        done = subprocess.run(command, input=source, capture_output=True, text=True)
        assert not done.returncode, done.stderr
        return done.stdout

    return run


def assert_in_c(compiler, claims):
    compiler("".join(f'_Static_assert({claim}, "{claim}");\n' for claim in claims), "-fsyntax-only")


def test_constants(compiler):
    groups = {"CUDA_ERROR": driver.Status, "CU": driver.DriverConstant}
    members = [(prefix, *item) for prefix, group in groups.items() for item in group.__members__.items()]
    assert_in_c(compiler, [f"{prefix}_{name} == {int(value)}" for prefix, name, value in members])


@pytest.mark.parametrize("ours", STRUCTURES)
def test_structures(compiler, ours):
    theirs = STRUCTURES[ours]
    claims = [f"sizeof({theirs}) == {ctypes.sizeof(ours)}"]
    for name, kind in ours._fields_:
        claims.append(f"offsetof({theirs}, {name}) == {getattr(ours, name).offset}")
        claims.append(f"sizeof((({theirs} *)0)->{name}) == {ctypes.sizeof(kind)}")
    assert_in_c(compiler, claims)


def test_symbols_and_parameters(compiler):
    header, claims = " ".join(compiler("", "-E", "-P").split()), []
    for symbol, kinds in driver.SIGNATURES.items():
        # CUDA 12.8 added a stricter _v2 with the same parameters. Older drivers have only the first.
        declared = f"{symbol}(?:_v2)?" if symbol == "cuEventElapsedTime" else symbol
        found = re.search(rf"CUresult\s+{declared}\s*\(([^)]*)\)", header)
        assert found, f"cuda.h maps the name of {symbol} to another symbol"
        parameters = [] if found[1] == "void" else [re.sub(r"\w+\s*$", "", x) for x in found[1].split(",")]
        for theirs, ours in zip(parameters, kinds, strict=True):
            claims.append(f"sizeof({theirs}) == {ctypes.sizeof(ours)}")
            is_pointer = hasattr(ours, "contents") or ours in (ctypes.c_void_p, ctypes.c_char_p)
            claims.append(f"__builtin_classify_type(({theirs})0) == {5 if is_pointer else 1}")
            if hasattr(ours, "contents"):
                claims.append(f"sizeof(*({theirs})0) == {ctypes.sizeof(ours._type_)}")
    assert_in_c(compiler, claims)
