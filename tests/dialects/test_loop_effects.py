"""Each op of the `loop` dialect states its effects, buffer by buffer."""

import pytest
from xdsl.ir import SSAValue
from xdsl.traits import MemoryEffect, get_effects

from tenfold.dialects import loop
from tenfold.dialects.text import parse
from tenfold.dialects.traits import FAILURE

FUNCTION = """
loop.func @f into=[] {{
  %x = loop.alloc strides=[1] : f32[4]
  %y = loop.alloc strides=[1] : f32[4]
  %ok = loop.alloc strides=[] : bool
  {}
}}"""
BODY = "{ v0 = load %x[i0] : f32  store v0, %y[i0] }"
CHECK = 'loop.check ins(%ok) error="ValueError" message="bad"'

CASES = {
    "%new = loop.alloc : f32[4]": "alloc",
    "%new = loop.constant false : bool": "",
    f"loop.nest (i0 < 4) {BODY}": "read x, write y",
    f'loop.generic (i0 < 4) accumulate="add" {BODY}': "read x, read y, write y",
    f"loop.kernel {{ loop.for i0 < 4 {{ loop.nest (i0 < 4) {BODY} }} }}": "read x, write y",
    'loop.library ins(%x) outs(%y) routine="sort"': "read x, read y, write y",
    CHECK: "fail, read ok",
    f"{CHECK} {{ loop.nest (i0 < 4) {BODY} }}": "fail, read ok, read x, write y",
    'loop.callback ins(%ok) target="log"': "fail, read ok, write",
    f"loop.while outs(%ok) {{ {CHECK} }}": "fail, read ok, write ok",
}


def described(effect):
    buffer = f" {effect.value.name_hint}" if isinstance(effect.value, SSAValue) else ""
    return "fail" if effect == FAILURE else effect.kind.name.lower() + buffer


@pytest.mark.parametrize(("text", "expected"), CASES.items())
def test_effects(text, expected):
    (function,) = parse(FUNCTION.format(text)).ops
    assert ", ".join(sorted(map(described, get_effects(function.body.last_op)))) == expected


def test_only_a_function_has_unknown_effects():
    assert [kind for kind in loop.Loop.operations if not kind.has_trait(MemoryEffect)] == [loop.FuncOp]
