"""Text that has colour on a terminal, and none in a pipe."""

from __future__ import annotations

import os
from collections.abc import Sequence
from typing import TYPE_CHECKING, TextIO

from tenfold.explain.units import duration

if TYPE_CHECKING:
    from tenfold.explain.study import Study

_STYLES = {"bold": 1, "faint": 2, "red": 31, "green": 32, "yellow": 33}


def has_colour(stream: TextIO) -> bool:
    if os.environ.get("NO_COLOR"):
        return False
    return bool(os.environ.get("FORCE_COLOR")) or (stream.isatty() and os.environ.get("TERM") != "dumb")


def styled(text: str, style: str, stream: TextIO) -> str:
    return f"\x1b[{_STYLES[style]}m{text}\x1b[0m" if has_colour(stream) else text


def highlighted(text: str, stage: str, stream: TextIO) -> str:
    if not has_colour(stream):
        return text
    from pygments import highlight
    from pygments.formatters.terminal import TerminalFormatter

    from tenfold.explain.syntax import lexer

    return highlight(text, lexer(stage), TerminalFormatter())


def table(rows: Sequence[Sequence[str]], alignment: str, stream: TextIO) -> str:
    """The first row is the heading. `alignment` has a `<` or a `>` for each column."""
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    heading, *body = (
        "  ".join(
            f"{cell:{side}{width}}" for cell, side, width in zip(row, alignment, widths, strict=True)
        ).rstrip()
        for row in rows
    )
    return "\n".join([styled(heading, "faint", stream), *body])


def kernel_table(study: Study, stream: TextIO) -> str:
    from tenfold.explain.tables import figures, places, summary

    rows = [["", "", "time", "runs", "memory", "arithmetic", "source", "computes"]]
    for step in study.calls:
        symbol = step.detail if step.counts else ""
        rows.append([f"  {step.name}", symbol, *figures(step).values(), places(step.lines), summary(step)])
    total = "" if study.seconds is None else f"In all {duration(study.seconds)}. "
    return f"{table(rows, '<<>>>><<', stream)}\n  {total}{study.remark}"
