"""The passes know an op's effects by its traits alone, and so respect ops that they have never seen."""

import pytest
from xdsl.ir import OpTraits
from xdsl.parser import Parser
from xdsl.traits import MemoryReadEffect, MemoryWriteEffect, Pure

from tenfold.dialects import ten
from tenfold.dialects.text import new_context
from tenfold.dialects.traits import MayFail
from tenfold.passes import manager

TWICE = """
ten.func @f(%x: f32) -> (f32, f32) {
  %a = ten.novel %x : f32
  %b = ten.novel %x : f32
  ten.return %a, %b
}"""
LOOP = """ten.scan %x, %x length=3 carries=1 : f32 (%carry: f32, %same: f32) {
    %drawn = ten.novel %same : f32
    %next = ten.add %carry, %drawn : f32
    ten.return %next
  }"""
TWICE_IN_LOOPS = TWICE.replace("ten.novel %x : f32", LOOP)
UNUSED = "ten.func @f(%x: f32) -> (f32) {{ %a = {}  ten.return %x }}"

# The traits, and whether such an op merges, dies and leaves a loop.
CASES = {
    "pure": ((Pure(),), True, True, True),
    "fails": ((MayFail(),), True, False, False),
    "reads": ((MemoryReadEffect(),), False, False, False),
    "writes": ((MemoryWriteEffect(),), False, False, False),
    "unknown": ((), False, False, False),
}


@pytest.mark.parametrize(("effects", "merges", "dies", "moves"), CASES.values(), ids=CASES)
def test_a_new_op(effects, merges, dies, moves):
    class NovelOp(ten.IdentityOp):
        name = "ten.novel"
        traits = OpTraits(lambda: effects)

    def left(text, *passes):
        (context := new_context()).load_op(NovelOp)
        manager.run(module := Parser(context, text).parse_module(), passes)
        module.verify()
        return [op for op in module.walk() if isinstance(op, NovelOp)]

    assert len(left(TWICE, "cse")) == len(left(TWICE_IN_LOOPS, "cse")) == (1 if merges else 2)
    for op in ("ten.novel %x : f32", LOOP):
        assert len(left(UNUSED.format(op), "dce")) == (0 if dies else 1)
    places = {type(op.parent_op()) for op in left(TWICE_IN_LOOPS, "move-invariants", "dce")}
    assert places == {ten.FuncOp if moves else ten.ScanOp}
