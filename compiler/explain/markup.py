"""The page is built as a tree, whose serialiser escapes every name and line of source."""

from collections.abc import Iterable
from typing import TypeAlias
from xml.etree.ElementTree import Element

from tenfold.errors import Line
from tenfold.explain.study import StudiedStep

Child: TypeAlias = "Element | str | Iterable[Child] | None"


def element(tag: str, classes: str = "", /, *children: Child, **attributes: object) -> Element:
    """An underscore in an attribute's name stands for a hyphen."""
    made = Element(tag, {"class": classes} if classes else {})
    for name, value in attributes.items():
        made.set(name.replace("_", "-"), f"{value:.1f}" if isinstance(value, float) else str(value))
    _append(made, children)
    return made


def _append(parent: Element, child: Child) -> None:
    if isinstance(child, Element):
        parent.append(child)
    elif isinstance(child, str) and len(parent):
        parent[-1].tail = (parent[-1].tail or "") + child
    elif isinstance(child, str):
        parent.text = (parent.text or "") + child
    else:
        for each in child or ():
            _append(parent, each)


class Links:
    """Attributes by which the page's script finds all that stems from the same lines, or the same step."""

    def __init__(self) -> None:
        self.lines: dict[Line, int] = {}

    def to_lines(self, lines: Iterable[Line | None]) -> dict[str, str]:
        numbers = [str(self.lines.setdefault(line, len(self.lines))) for line in lines if line]
        return {"data_lines": " ".join(numbers)} if numbers else {}

    def to_step(self, step: StudiedStep) -> dict[str, str]:
        return {} if step.is_array else self.to_lines(step.lines) | {"data_step": step.name}
