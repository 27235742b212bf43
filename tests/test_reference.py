"""The API reference is what the code says."""

import runpy
from pathlib import Path

WRITER = runpy.run_path(str(Path(__file__).parent.parent / "docs" / "write_reference.py"))


def test_the_reference_is_current():
    written = {path.name: path.read_text(encoding="utf-8") for path in WRITER["FOLDER"].glob("*.md")}
    assert written == WRITER["pages"](), "run `make reference`"


def test_the_tour_is_current():
    tour = runpy.run_path(str(WRITER["FOLDER"].parent / "write_tour.py"))
    assert tour["PAGE"].read_text(encoding="utf-8") == tour["page"](), "run `make reference`"


def test_every_public_name_beyond_numpy_has_a_docstring():
    modules = [x for x in WRITER["public_modules"]() if not x.__name__.startswith("tenfold.numpy")]
    assert [(x.__name__, name) for x in modules for name in x.__all__ if not getattr(x, name).__doc__] == []
