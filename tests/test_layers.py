"""Imports point one way."""

import ast
from pathlib import Path

import pytest

import tenfold

ROOT = Path(__file__).parent.parent
MAY_IMPORT = {"dialects": {"dialects"}, "passes": {"dialects", "passes", "runtime"}, "runtime": {"runtime"}}


def imported_modules(path):
    for node in ast.walk(ast.parse(path.read_text())):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            assert not node.level, f"{path} has a relative import"
            yield from (f"{node.module}.{alias.name}" for alias in node.names)


@pytest.mark.parametrize("layer", MAY_IMPORT)
def test_a_layer_imports_only_what_lies_below_it(layer):
    for path in (ROOT / layer).rglob("*.py"):
        used = {
            f"{name}.".split(".")[1] for name in imported_modules(path) if name.split(".")[0] == "tenfold"
        }
        assert used <= MAY_IMPORT[layer], path


@pytest.mark.parametrize("folder", ["compiler", "dialects", "passes", "runtime", "tools", "tests"])
def test_the_peers_are_for_benchmarks_only(folder):
    for path in (ROOT / folder).rglob("*.py"):
        assert not {name.split(".")[0] for name in imported_modules(path)} & {"jax", "numba", "torch"}, path


def test_the_integrations_import_only_public_names():
    for path in (ROOT / "integrations").rglob("*.py"):
        for name in imported_modules(path):
            first, *rest = name.split(".")
            found = tenfold
            for part in rest if first == "tenfold" else ():
                assert part in (dir(tenfold) if found is tenfold else found.__all__), f"{path}: {name}"
                found = getattr(found, part)
