"""MLIR's generic form holds all that the dialects' own syntax does."""

import re
from functools import cache
from pathlib import Path

import pytest
from xdsl.utils.exceptions import ParseError, VerifyException

from support.ir_programs import RandomFunction
from tenfold.dialects.text import new_context, parse, to_text
from tenfold.pipeline import compile_function

TESTS = Path(__file__).parent.parent
# A file with a run that expects errors holds bad IR.
FILES = [x for x in sorted(TESTS.rglob("*.mlir")) if not re.search("RUN: not|-diagnostics", x.read_text())]


@cache
def modules_in(path):
    return [parse(part) for part in re.split("^// -----$", path.read_text(), flags=re.MULTILINE)]


def assert_parses_back(module):
    generic = to_text(module, generic=True)
    again = parse(generic)
    assert to_text(again) == to_text(module)
    assert to_text(again, generic=True) == generic


@pytest.mark.parametrize("path", FILES, ids=lambda path: path.relative_to(TESTS).as_posix())
def test_the_ir_files(path):
    for module in modules_in(path):
        assert_parses_back(module)


SAVING = """
ten.func @f(%x: f32[64, 64], %ok: bool) -> (f32[64, 64]) {
  %product = ten.contract %x, %x over=[[1, 0]] : f32[64, 64]
  %kept = ten.negative %x : f32[64, 64]
  ten.check %ok, %kept into=[none] state=0 error="ValueError" message="no"
  %y = ten.tanh %product : f32[64, 64]
  ten.return %y
}"""


def names_in(module):
    return {op.name for op in module.walk()}


def test_every_op():
    """What no file has arises on the way down. Elementwise ops without parameters are all written alike."""
    found = set().union(*(names_in(module) for path in FILES for module in modules_in(path)))
    stored = (path.read_text() for path in sorted(TESTS.glob("dialects/stored/*.optimized.mlir")))
    for text in (SAVING, (TESTS / "filecheck/passes/reserve_rows.mlir").read_text(), *stored):
        for _, module in compile_function(parse(text)).after_each_pass():
            if not names_in(module) <= found:
                assert_parses_back(module)
                found |= names_in(module)
    ops = (op for op in new_context().loaded_ops if not op.name.startswith("builtin."))
    assert {op.name for op in ops if op.declared or not hasattr(op, "function")} <= found


@pytest.mark.parametrize("for_gpu", [False, True])
def test_scheduled_programs(for_gpu, sample):
    for seed in sample(range(200), 2):
        compilation = compile_function(RandomFunction(seed, control=True).function)
        assert_parses_back(compilation.module("scheduled", for_gpu=for_gpu))


@pytest.mark.parametrize(
    ("properties", "complaint"),
    [
        ("", "needs the parameter 'index'"),
        ("index = #ten.parameter<index () [0]>, size = #ten.parameter<1>", "has no parameter 'size'"),
        ("index = #ten.parameter<index () [v0]>", "expected one of the index's variables"),
        ("index = #ten.parameter<index (i < 4) [i]>", "expected a variable such as v0"),
        ("index = #ten.parameter<index (v0 < 4) [v0]>", "the index does not fit its operands"),
    ],
)
def test_bad_properties_are_refused(properties, complaint):
    with pytest.raises((ParseError, VerifyException), match=complaint):
        parse(f'%p = "kernel.position"() <{{{properties}}}> : () -> !ten.array<i64>')
