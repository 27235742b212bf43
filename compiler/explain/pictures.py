"""The graph as SVG: a box for each step, which holds the ops that were fused into it."""

from collections.abc import Iterable, Sequence
from itertools import pairwise
from xml.etree.ElementTree import Element

from tenfold.explain.layout import Box, Layout, Point
from tenfold.explain.markup import Links, element
from tenfold.explain.study import Member, StudiedStep, Study
from tenfold.explain.tables import figures, places
from tenfold.explain.units import counted

MOST_STEPS, _MOST_MEMBERS = 300, 40
_LETTER = 7.3
"""The width of a character of the page's monospace font, at 12 pixels."""
_PADDING, _HEADING, _OP_HEIGHT = 12.0, 28.0, 36.0
_LONGEST_TEXT = 40


def graph_picture(study: Study, links: Links) -> list[Element]:
    used = {source for step in study.steps for source in step.sources}
    steps = [step for step in study.steps if step.sources or step in used or not step.is_array]
    insides = {step: _inside(step) for step in steps[:MOST_STEPS]}
    sizes = {step: _size(step, inside) for step, inside in insides.items()}
    layout = Layout(sizes, ((source, step) for step in insides for source in step.sources), (22, 38))
    width, height = layout.width + 2 * _PADDING, layout.height + 2 * _PADDING
    picture = element(
        "svg",
        "graph",
        _edges(layout.routes.values(), "flow"),
        (_step(step, box, insides[step], links) for step, box in layout.boxes.items()),
        viewBox=f"{-_PADDING} {-_PADDING} {width:.0f} {height:.0f}",
        style=f"--width: {width:.0f}px",
        role="img",
        aria_label="The program's steps, and the operations that were fused into each",
    )
    left_out = len(steps) - len(insides)
    return [picture, *[element("p", "note", f"{counted(left_out, 'later step')} left out.")] * bool(left_out)]


def _inside(step: StudiedStep) -> Layout[Member]:
    members = {member.number: member for member in step.members[-_MOST_MEMBERS:]}
    sizes = {x: (_width(x.title, x.type), _OP_HEIGHT) for x in members.values()}
    return Layout(sizes, ((members[n], x) for x in sizes for n in x.operands if n in members), (10, 16))


def _short(text: str) -> str:
    return text if len(text) <= _LONGEST_TEXT else text[: _LONGEST_TEXT - 1] + "…"


def _width(*texts: str) -> float:
    return _LETTER * max(len(_short(text)) for text in texts) + 1.5 * _PADDING


def _remarks(step: StudiedStep) -> str:
    hidden = max(len(step.members) - _MOST_MEMBERS, 0)
    parts = (step.context, f"{hidden} more ops" * bool(hidden), figures(step)["time"])
    return " · ".join(filter(None, parts))


def _size(step: StudiedStep, inside: Layout[Member]) -> Point:
    if not step.members:
        return _width(step.name, step.detail), _OP_HEIGHT + 4
    heading = _width(f"{step.name}   {_remarks(step)}")
    return max(inside.width + 2 * _PADDING, heading), inside.height + _HEADING + _PADDING


def _step(step: StudiedStep, box: Box, inside: Layout[Member], links: Links) -> Element:
    if not step.members:
        return _node("array" if step.is_array else "call", box, step.name, step.detail, **links.to_step(step))
    ops = (
        _node(
            "op" + " stored" * (x.number in step.stored),
            own,
            x.title,
            x.type,
            places([x.line] if x.line else []),
            **links.to_lines([x.line]),
        )
        for x, own in inside.boxes.items()
    )
    shift = f"translate({box.x + (box.width - inside.width) / 2:.1f} {box.y + _HEADING:.1f})"
    return element(
        "g",
        "kernel",
        element("rect", "", rx=10, **box._asdict()),
        element("text", "name", step.name, x=box.x + 10, y=box.y + 18),
        element("text", "remark", _remarks(step), x=box.x + box.width - 10, y=box.y + 18),
        element("g", "", _edges(inside.routes.values(), "wire"), ops, transform=shift),
        **links.to_step(step),
    )


def _node(classes: str, box: Box, title: str, detail: str, hint: str = "", **attributes: str) -> Element:
    x, y = box.x + box.width / 2, box.y + box.height / 2
    return element(
        "g",
        classes,
        element("title", "", f"{title}: {detail} {hint}".strip()),
        element("rect", "", rx=box.height / 2 if classes == "array" else 6, **box._asdict()),
        element("text", "title", _short(title), x=x, y=y - 3),
        element("text", "detail", _short(detail), x=x, y=y + 11),
        **attributes,
    )


def _edges(routes: Iterable[Sequence[Point]], classes: str) -> Iterable[Element]:
    for points in routes:
        curves = (
            f"C{x:.1f} {(y + v) / 2:.1f} {u:.1f} {(y + v) / 2:.1f} {u:.1f} {v:.1f}"
            for (x, y), (u, v) in pairwise(points)
        )
        head = " m-3.5 -5 l3.5 5 l3.5 -5"
        yield element("path", classes, d=f"M{points[0][0]:.1f} {points[0][1]:.1f} {' '.join(curves)}{head}")
