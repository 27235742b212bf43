"""The words and figures that describe a step, for the page and for the terminal."""

import os
from collections.abc import Iterator, Sequence
from itertools import groupby

from tenfold.errors import Line
from tenfold.explain.study import StudiedStep
from tenfold.explain.units import duration, quantity

_MOST_TITLES = 5


def summary(step: StudiedStep) -> str:
    titles = list(dict.fromkeys(member.title for member in step.members)) or [step.detail]
    return ", ".join(titles[:_MOST_TITLES]) + "…" * (len(titles) > _MOST_TITLES)


def places(lines: Sequence[Line]) -> str:
    """Sorted lines, as `model.py:3-5,9`."""

    def runs(numbers: list[int]) -> Iterator[str]:
        for _, run in groupby(enumerate(numbers), lambda pair: pair[1] - pair[0]):
            first, *rest = (number for _, number in run)
            yield f"{first}-{rest[-1]}" if rest else str(first)

    files = groupby(lines, lambda line: line.file)
    return " ".join(
        f"{os.path.basename(file)}:{','.join(runs([x.number for x in own]))}" for file, own in files
    )


def figures(step: StudiedStep) -> dict[str, str]:
    """The time is of all its launches in a call. The bytes and the arithmetic are of one."""
    timing, counts = step.timing, step.counts
    return {
        "time": duration(timing.seconds) if timing and timing.seconds else "",
        "runs": f"{timing.launches:,}" if timing else "",
        "memory": quantity(counts.bytes, "B") if counts else "",
        "arithmetic": quantity(counts.operations, "op") if counts else "",
    }
