"""Lays the checkout's folders out as packages, in links, for the tools that do not run Python's imports.

A `.pth` file puts the links on the environment's path, where Jedi, Pyright and ty look. It also puts the
finder of the editable install first, so that Python itself still imports the real files.
"""

import shutil
import sys
import sysconfig
import tomllib
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
LINKS = Path(sys.prefix, "links")
FINDER_FIRST = "import sys; sys.meta_path.sort(key=lambda x: '__editable___tenfold' not in x.__module__)"


def main() -> None:
    folders = tomllib.loads((ROOT / "pyproject.toml").read_text())["tool"]["setuptools"]["package-dir"]
    shutil.rmtree(LINKS, ignore_errors=True)
    (package := LINKS / "tenfold").mkdir(parents=True)
    for entry in (ROOT / folders.pop("tenfold")).iterdir():
        (package / entry.name).symlink_to(entry)
    for name, folder in folders.items():
        LINKS.joinpath(*name.split(".")).symlink_to(ROOT / folder)
    Path(sysconfig.get_path("purelib"), "tenfold_links.pth").write_text(f"{LINKS}\n{FINDER_FIRST}\n")


if __name__ == "__main__":
    main()
