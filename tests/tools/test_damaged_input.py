"""Damaged signatures and IR files get one message, or are still valid and then safe to work on."""

import random
import re

import pytest

from support.ir_programs import RandomFunction
from tenfold.dialects.text import parse, to_text
from tenfold.pipeline import compile_function
from tenfold.tools import CommandError, opt
from tenfold.tools.signatures import parse_arguments

SIGNATURES = ("f32[128,64], i64[]", "{'w': (f64[3], [bool[2, 0], c64]), 'n': -1.5}, None, 'text'")
ODD_TOKENS = (
    *("", "-1", "0", "1", "64", str(2**63), "9" * 30, "1e999", "nan", "0x", "true", "none", '""', '"add"'),
    *("[]", "[[0]]", "[-1]", "%0", "%0#1", "@f", "f32", "bool", "c128[0]", "floordiv 0", "mod 0", "\0", "é"),
    *"()[]{}<>,:=*-+",
)


def sort_of(token):
    return "number" if token[:1].isdigit() else "word" if token[:1].isalpha() else token[:1]


def damaged(text, rng):
    tokens = re.findall(r'"[^"\n]*"|[%@]?[\w.]+|\s+|.', text)
    for _ in range(rng.choice((1, 1, 1, 2, 4))):
        at = rng.choice([n for n, token in enumerate(tokens) if not token.isspace()])
        # A token of the same sort usually parses, and so reaches the verifier.
        alike = [token for token in tokens if sort_of(token) == sort_of(tokens[at])]
        tokens[at] = rng.choice(rng.choice((ODD_TOKENS, alike, alike)))
    return "".join(tokens)[: None if rng.random() < 0.95 else rng.randrange(len(text))]


def test_signatures(exhaustive):
    rng, accepted = random.Random(0), 0
    for _ in range(100_000 if exhaustive else 2000):
        try:
            accepted += isinstance(parse_arguments(damaged(rng.choice(SIGNATURES), rng)), list)
        except CommandError as error:
            assert "cannot read the argument" in str(error)
    assert accepted


@pytest.mark.parametrize("stage", ["traced", "kernels"])
def test_ir_files(stage, exhaustive, tmp_path, capsys):
    path, accepted = tmp_path / "damaged.mlir", 0
    for seed in range(100 if exhaustive else 3):
        rng = random.Random(seed)
        text = compile_function(RandomFunction(seed, control=seed % 2).function).ir(stage)
        for _ in range(50 if exhaustive else 20):
            path.write_text(damaged(text, rng))
            try:
                opt.main([str(path), "-p", "simplify,cse,dce" if stage == "traced" else "plan-buffers"])
            except CommandError:
                continue
            except Exception as error:
                error.add_note(path.read_text())
                raise
            printed = capsys.readouterr().out
            assert to_text(parse(printed)).strip() == printed.strip()
            accepted += 1
    assert accepted


@pytest.mark.parametrize("end", ["", "\n", '\\q"'])
def test_a_string_that_is_not_closed(end, tmp_path):
    path = tmp_path / "open.mlir"
    path.write_text('"' + "long " * 1000 + end)
    with pytest.raises(CommandError, match="before closing string literal"):
        opt.main([str(path)])
