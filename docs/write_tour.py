"""Runs the commands of tour.md, and writes what each prints into the block that follows it."""

import contextlib
import io
import re
import shlex
from pathlib import Path
from unittest import mock

from tenfold.tools.cli import main

PAGE = Path(__file__).with_name("tour.md")
_EXAMPLE = re.compile(r"(```sh\n(tenfold [^`]*)\n```\n\n```\w+\n)[^`]*(```)")


def _output(command: str) -> str:
    """Of a shell's pipeline of `tenfold` commands."""
    text = ""
    for part in command.replace("\\\n", " ").split("|"):
        stdin, stdout = io.TextIOWrapper(io.BytesIO(text.encode())), io.StringIO()
        with mock.patch("sys.stdin", stdin), contextlib.redirect_stdout(stdout):
            assert not main(shlex.split(part)[1:]), command
        text = stdout.getvalue()
    return text.rstrip() + "\n"


def page() -> str:
    with contextlib.chdir(PAGE.parent.parent):
        return _EXAMPLE.sub(lambda x: x[1] + _output(x[2]) + x[3], PAGE.read_text(encoding="utf-8"))


if __name__ == "__main__":
    PAGE.write_text(page(), encoding="utf-8")
