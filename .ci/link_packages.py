"""Links the checkout's folders into the shape of their packages, for tools that do not run Python's imports.

Jedi finds `compiler/` as `tenfold`, and looks for the other packages in there. mypy, Pyright and ty look on
the environment's path, to which a `.pth` file adds more links. That file also puts the finder of the editable
install first, so that Python itself still imports the real files.
"""

import sys
import sysconfig
import tomllib
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
LINKS = Path(sys.prefix, "links")
FINDER_FIRST = "import sys; sys.meta_path.sort(key=lambda x: '__editable___tenfold' not in x.__module__)"


def main() -> None:
    folders = tomllib.loads((ROOT / "pyproject.toml").read_text())["tool"]["setuptools"]["package-dir"]
    LINKS.mkdir(exist_ok=True)
    for name, folder in sorted(folders.items()):
        link = LINKS.joinpath(*name.split("."))
        link.unlink(missing_ok=True)
        link.symlink_to(ROOT / folder)
    Path(sysconfig.get_path("purelib"), "tenfold_links.pth").write_text(f"{LINKS}\n{FINDER_FIRST}\n")


if __name__ == "__main__":
    main()
