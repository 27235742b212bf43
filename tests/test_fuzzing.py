"""The fuzzer sees the faults that it is there to find, and makes their programs small."""

import sys

import numpy as np
import pytest

import tenfold
from support.fuzzing import FAMILIES, check, failure_of, report_on
from support.guard_pages import guard_every_buffer
from support.random_programs import RandomProgram
from tenfold.codegen.llvm.lanes import instructions
from tenfold.codegen.llvm.program import ProgramEmitter
from tenfold.dialects import kernel
from tenfold.passes import manager

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="it forks, and needs Triton")


def test_one_program_of_each_family(sample):
    for family in sample(dict.fromkeys(FAMILIES), 4):
        assert not report_on(family, family.write(3))


@pytest.mark.parametrize("kind", [kernel.ArgumentOp, kernel.ResultOp, kernel.AllocOp])
@pytest.mark.parametrize("slip", [-1, 1])
def test_one_element_astray_is_a_crash(kind, slip, monkeypatch):
    def run():
        tenfold.compile(lambda x: np.sort(x + 1) * 2, device="cpu")(np.ones(101))

    guard_every_buffer(monkeypatch, at_end=slip > 0)
    assert not failure_of(run)
    pointer = ProgramEmitter._pointer

    def astray(emitter, buffer, offset=0):
        return pointer(emitter, buffer, offset + slip * isinstance(buffer.owner, kind))

    monkeypatch.setattr(ProgramEmitter, "_pointer", astray)
    assert failure_of(run) == "SIGSEGV"


def test_a_failure_is_shrunk_to_its_cause(monkeypatch):
    program = RandomProgram(0)
    program.calls = [{"a0": np.arange(6.0)}]
    program.source = (
        "def program(a0):\n    v0 = a0 * 2\n    v1 = v0[::-1]\n    if len(a0):\n        v2 = v1 - a0\n"
        "    v3 = v2.min()\n    return v0, v3\n"
    )
    monkeypatch.setitem(instructions._OPCODES["f"], "subtract", "fadd")
    report = report_on(FAMILIES[0], program, interpreted=0)
    assert " - a0" in report
    assert not any(part in report.partition("def program")[2] for part in ("if", "min", "*", "::"))


@pytest.mark.parametrize("device", ["cpu", "triton-interpreter"])
def test_the_pass_that_breaks_a_program_is_named(device, monkeypatch):
    def forget_stores(self, context, module):
        for store in [op for op in module.walk() if isinstance(op, kernel.StoreOp)]:
            store.parent.erase_op(store)

    program = RandomProgram(0)
    program.calls, program.source = [{"a0": np.arange(600.0)}], "def program(a0):\n    return a0 * 2\n"
    monkeypatch.setattr(manager.class_of("plan-buffers"), "apply", forget_stores)
    with pytest.raises(AssertionError, match="after plan-buffers: result 0 differs in 600 of 600"):
        check(FAMILIES[0]._replace(device=device), program)
