"""Imports point one way: between the top-level folders, between packages, and by floors in `compiler/`."""

import ast
import re
from collections import Counter, defaultdict
from functools import cache
from graphlib import TopologicalSorter
from pathlib import Path

import pytest

import tenfold

ROOT = Path(__file__).parent.parent
MAY_IMPORT = {
    "dialects": ("dialects",),
    "passes": ("dialects", "passes", "runtime.target"),
    "runtime": ("runtime",),
}

# From the ground up. A module may import from its own floor and from those below, and from nowhere else: not
# inside a function, for a type checker, or by a string. A subpackage without a floor is part of its parent.
# `compiler/__init__.py` stands above them all, and names the plugins that the lower floors load.
FLOORS = [
    *("errors", "masked_errors", "exclusion", "loading", "placement", "size_expressions"),
    # From IR to machine code
    *("codegen.elements", "codegen.llvm.lanes", "codegen.llvm.matmul"),
    *("codegen", "caching", "pipeline", "performance", "explain"),
    # Tracing
    *("frontend", "frontend.integers", "frontend.choices"),
    *(
        "frontend.flow",
        "frontend.data_sizes",
        "frontend.containers",
        "frontend.capture",
        "frontend.operations",
    ),
    # Compiled and transformed functions
    *("pickling", "overrides", "tree", "diagnostics", "api", "frontend.observation", "transforms", "hosting"),
    # The libraries
    *("numpy", "special", "prims", "random", "draws", "nn", "linalg", "scipy"),
    *("coordinates", "containers", "sparse", "ragged"),
    # The eager Tensor, and what knows of it
    *("tensor", "saving", "debug", "extend"),
]
FLOOR_OF = {package: level for level, package in enumerate(FLOORS)}


@cache
def parsed(path):
    return ast.parse(path.read_text())


@cache
def nodes(path):
    """Those that may name a module."""
    return [
        x
        for x in ast.walk(parsed(path))
        if isinstance(x, ast.Import | ast.ImportFrom | ast.Attribute | ast.Constant)
    ]


def module_name(path):
    top, *rest = path.relative_to(ROOT).with_suffix("").parts
    return ".".join(["tenfold", *[top] * (top != "compiler"), *rest]).removesuffix(".__init__")


SOURCES = {
    module_name(path): path
    for top in ("compiler", *MAY_IMPORT, "tools")
    for path in sorted((ROOT / top).rglob("*.py"))
}


def imported_modules(path):
    for node in nodes(path):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            assert not node.level, f"{path} has a relative import"
            yield from (f"{node.module}.{alias.name}" for alias in node.names)


def mentioned_modules(path):
    """Also those that it could load by a string, or reach as `tenfold.name`."""
    yield from imported_modules(path)
    for node in nodes(path):
        if isinstance(node, ast.Attribute) and getattr(node.value, "id", None) == "tenfold":
            yield f"tenfold.{node.attr}"
        elif isinstance(node, ast.Constant) and re.fullmatch(r"tenfold(\.\w+)+", str(node.value)):
            yield str(node.value)


def lies_in(name, package):
    return f"{name}.".startswith(f"{package}.")


def package_of(name):
    """Among the floors, or None."""
    if lies_in(name, "tenfold") and (home := tenfold._HOMES.get(name.removeprefix("tenfold."))):
        name = f"tenfold.{home}"
    return max((x for x in FLOOR_OF if lies_in(name, f"tenfold.{x}")), key=len, default=None)


@pytest.mark.parametrize("layer", MAY_IMPORT)
def test_a_layer_imports_only_what_lies_below_it(layer):
    for path in (ROOT / layer).rglob("*.py"):
        for name in imported_modules(path):
            allowed = any(lies_in(name, f"tenfold.{x}") for x in MAY_IMPORT[layer])
            assert allowed or not lies_in(name, "tenfold"), f"{path} imports {name}"


def test_a_floor_of_the_compiler_imports_only_those_below_it():
    faults = []
    for path in sorted({*(ROOT / "compiler").rglob("*.py")} - {ROOT / "compiler" / "__init__.py"}):
        module = path.relative_to(ROOT / "compiler").with_suffix("")
        own = package_of(".".join(("tenfold", *module.parts)))
        assert own is not None, f"give {module} a place in FLOORS"
        for name in mentioned_modules(path):
            if lies_in(name, "tenfold.tools") or FLOOR_OF.get(package_of(name), -1) > FLOOR_OF[own]:
                faults.append(f"{module} reaches up to {name}")
    assert faults == []


def unit_of(path):
    """Its package. A module that lies directly in a top-level folder is one by itself."""
    return path if path.parent.parent == ROOT else path.parent


def only_gathers(path):
    definitions = (x for x in parsed(path).body if isinstance(x, ast.ClassDef | ast.FunctionDef))
    return path.name == "__init__.py" and all(x.name.startswith("__") for x in definitions)


def source_of(name):
    """The file that has this module, or this name from a module. None for another project's."""
    if home := tenfold._HOMES.get(name.removeprefix("tenfold.")):
        name = f"tenfold.{home}" if lies_in(name, "tenfold") else name
    while name and name not in SOURCES:
        name = name.rpartition(".")[0]
    return SOURCES.get(name)


def test_no_two_packages_import_each_other():
    """An `__init__.py` that only gathers names is no part of its package, and may stand above subpackages."""
    needs, plugin_tables = defaultdict(set), {SOURCES["tenfold"], SOURCES["tenfold.runtime"]}
    for path in SOURCES.values():
        for target in set(map(source_of, mentioned_modules(path))) - {None, *plugin_tables}:
            user, used = (x if only_gathers(x) else unit_of(x) for x in (path, target))
            if user != used and (unit_of(path) != unit_of(target) or only_gathers(path)):
                needs[user].add(used)
    assert needs[ROOT / "compiler/numpy/linalg"] >= {ROOT / "compiler/numpy"}
    TopologicalSorter(needs).prepare()  # It raises `CycleError`, with the cycle.


def test_each_package_of_the_front_end_has_a_floor():
    packages = {f"frontend.{path.parent.name}" for path in ROOT.glob("compiler/frontend/*/__init__.py")}
    assert packages == {name for name in FLOOR_OF if name.startswith("frontend.")}


@pytest.mark.parametrize("folder", ["compiler", "dialects", "passes", "runtime", "tools", "tests"])
def test_the_peers_are_for_benchmarks_only(folder):
    for path in set((ROOT / folder).rglob("*.py")) - set(ROOT.glob("tests/optional/*.py")):
        assert not {name.split(".")[0] for name in imported_modules(path)} & {"jax", "numba", "torch"}, path


def test_the_integrations_import_only_public_names():
    for path in (ROOT / "integrations").rglob("*.py"):
        for name in imported_modules(path):
            first, *rest = name.split(".")
            found = tenfold
            for part in rest if first == "tenfold" else ():
                assert part in (dir(tenfold) if found is tenfold else found.__all__), f"{path}: {name}"
                found = getattr(found, part)


def test_a_class_name_has_one_meaning():
    """Each dialect has its own ops, and the two back ends and the two arrays mirror each other's classes."""
    mirrored = {"CompensatedSum", "ControlEmitter", "Flat", "LoopEmitter", "Memory", "Reducer", "Search"}
    classes = (x for path in SOURCES.values() for x in parsed(path).body if isinstance(x, ast.ClassDef))
    names = Counter(x.name for x in classes if not (x.name.startswith("_") or x.name.endswith("Op")))
    assert {name for name, count in names.items() if count > 1} == mirrored
