"""The manual is true: its examples run, its links lead somewhere, and its lists are whole."""

import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

from support import manual
from tenfold import special
from tenfold.dialects.kernel import Kernel
from tenfold.dialects.ten import Ten
from tenfold.dialects.ten.routines import ROUTINES, ufuncs
from tenfold.tools import cli

ROOT = Path(__file__).parent.parent
DOCS = ROOT / "docs"
PAGES = [ROOT / "README.md", *sorted(DOCS.rglob("*.md"))]


def each_page(pages):
    return pytest.mark.parametrize("page", pages, ids=lambda page: page.relative_to(ROOT).as_posix())


@each_page([page for page in PAGES if manual.blocks(page, "python")])
def test_the_examples_give_what_they_say(page, tmp_path):
    if "os.environ" in manual.script(page):
        command = [sys.executable, "-m", "support.manual", page]
        subprocess.run(
            command, cwd=tmp_path, env=os.environ | {"PYTHONPATH": str(ROOT / "tests")}, check=True
        )
    else:
        manual.run(page, tmp_path)


@pytest.mark.parametrize(
    "line", ["1 + 1  # 3", "[1.0, 2.01]  # [1.0, 2.0]: rounded", "print('on')  # off", "(1, 2)  # [1, 2]"]
)
def test_a_false_claim_fails(line, tmp_path):
    (page := tmp_path / "page.md").write_text(f"# Page\n\n```python\n{line}\n```\n")
    with pytest.raises(AssertionError, match=r"page\.md:4 says"):
        manual.run(page, tmp_path)


@each_page(PAGES)
def test_links_lead_somewhere(page):
    def is_there(link):
        file, _, anchor = link.partition("#")
        target = page.parent / file if file else page
        return target.exists() and (not anchor or anchor in manual.anchors(target))

    assert [link for link in manual.links(page) if not is_there(link)] == []


def section(page, heading):
    return (DOCS / page).read_text(encoding="utf-8").split(f"\n## {heading}\n")[1].split("\n## ")[0]


def first_cells(page, heading):
    """The names in the first column of the tables under a heading."""
    cells = re.findall(r"^\|([^|]*)", section(page, heading), re.MULTILINE)
    return set(re.findall(r"`([\w-]+)`", " ".join(cells)))


@pytest.mark.parametrize("dialect", [Ten, Kernel], ids=lambda dialect: dialect.name)
def test_the_ir_reference_has_every_op(dialect):
    ops = {op.name.split(".")[1] for op in dialect.operations}
    # The page of the special functions is generated.
    assert first_cells("ir.md", f"`{dialect.name}`") | (ops & set(special.__all__)) == ops


def test_the_ir_reference_has_every_routine():
    """A family's row, such as that of `ufunc.*`, stands for all with its prefix, and has an example."""
    rows = re.findall(r"^\| `([\w.]+)\*` \| `(.*?)`", section("ir.md", "Library routines"), re.MULTILINE)
    families = dict(rows)
    assert [x for prefix, x in rows if not (x.startswith(prefix) and x in ROUTINES)] == []
    assert ufuncs.PREFIX in families  # Its routines are not listed until they are used.
    others = {name for name in ROUTINES if not name.startswith(tuple(families))}
    assert first_cells("ir.md", "Library routines") == others


@each_page([page for page in PAGES if manual.blocks(page, "mlir")])
def test_the_ir_examples_verify(page, tmp_path):
    for text in manual.blocks(page, "mlir"):
        (path := tmp_path / "example.mlir").write_text(text)
        assert not cli.main(["opt", str(path)])
