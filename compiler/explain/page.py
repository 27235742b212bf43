"""The report: one page that needs no other file."""

import html
import os
from collections.abc import Iterator
from importlib.resources import files
from pathlib import Path
from xml.etree.ElementTree import Element, tostring

from tenfold.errors import Line
from tenfold.explain.listings import source_listing, stage_listing
from tenfold.explain.markup import Child, Links, element
from tenfold.explain.pictures import graph_picture
from tenfold.explain.roofline import roofline
from tenfold.explain.study import FusionRefusal, HostTarget, StudiedStep, Study
from tenfold.explain.tables import figures, places, summary
from tenfold.explain.units import counted, duration, quantity
from tenfold.runtime.cores import thread_count

_STAGES = {"traced": "Traced", "optimized": "Optimized", "kernels": "Fused"}
_CPU_STAGES, _GPU_STAGES = {"llvm": "LLVM", "asm": "Assembly"}, {"triton": "Triton"}
_POLICY = "default-src 'none'; style-src 'unsafe-inline'; script-src 'unsafe-inline'"


class Report:
    """What `explain` gives. `html` is the page, which a notebook displays."""

    def __init__(self, name: str, page: str) -> None:
        self._name, self.html = name, page

    def save(self, path: str | os.PathLike[str]) -> None:
        Path(path).write_text(self.html, encoding="utf-8", errors="replace")

    def __str__(self) -> str:
        return self.html

    def __repr__(self) -> str:
        return f"<report on {self._name}: save(path) writes it as a web page>"

    def _repr_html_(self) -> str:
        # In a frame, the page's style and script stay apart from the notebook's.
        style = "width: 100%; height: 720px; border: 1px solid #8884; border-radius: 8px"
        return f'<iframe sandbox="allow-scripts" style="{style}" srcdoc="{html.escape(self.html)}"></iframe>'


def report(study: Study, name: str, arguments: str, definition: Line | None) -> Report:
    links = Links()
    views: dict[str, Child] = {"Kernels": list(_kernels(study, links)), "Fusion": list(_fusion(study, links))}
    for stage, title in (_STAGES | (_GPU_STAGES if study.for_gpu else _CPU_STAGES)).items():
        views[title] = stage_listing(study, stage, links)
    tabs = (element("button", "", title, role="tab", aria_controls=title.lower()) for title in views)
    panels = (element("section", "", x, id=title.lower(), role="tabpanel") for title, x in views.items())
    hint = element("p", "note", "Point at a line to see what became of it. Click to keep it marked.")

    head = element(
        "head",
        "",
        element("meta", "", charset="utf-8"),
        element("meta", "", name="viewport", content="width=device-width, initial-scale=1"),
        element("meta", "", http_equiv="Content-Security-Policy", content=_POLICY),
        element("title", "", f"{name} · Tenfold"),
        element("style", "", _resource("page.css")),
    )
    body = element(
        "body",
        "",
        element("header", "", element("h1", "", name, element("span", "", f"({arguments})")), _totals(study)),
        element("aside", "", source_listing(links, definition), hint),
        element("main", "", element("nav", "", tabs, role="tablist"), panels),
        element("script", "", _resource("page.js")),
    )
    page = tostring(element("html", "", head, body, lang="en"), encoding="unicode", method="html")
    return Report(name, f"<!DOCTYPE html>\n{page}\n")


def _resource(name: str) -> str:
    return files("tenfold.explain").joinpath(name).read_text(encoding="utf-8")


def _totals(study: Study) -> Element:
    launches = [(x.counts, x.timing.launches if x.timing else 1) for x in study.calls if x.counts]
    totals = {
        "kernel" + "s" * (len(launches) != 1): str(len(launches)),
        "a call": "" if study.seconds is None else duration(study.seconds),
        "memory": quantity(sum(counts.bytes * times for counts, times in launches), "B"),
        "arithmetic": quantity(sum(counts.operations * times for counts, times in launches), "op"),
    }
    pairs = ((element("dd", "", value), element("dt", "", name)) for name, value in totals.items() if value)
    return element("dl", "", (element("div", "", pair[::-1]) for pair in pairs))


def _kernels(study: Study, links: Links) -> Iterator[Element]:
    headings = ("Step", "Time", "Runs", "Memory", "Arithmetic", "Against its limit")
    rows = (_row(step, study, links) for step in study.calls)
    head = element("thead", "", element("tr", "", (element("th", "", x) for x in headings)))
    if (picture := roofline(study.calls, links)) is not None:
        yield element("h2", "", "Roofline")
        yield picture
        machine = f"{counted(thread_count(), 'thread')} of this {study.compilation.target.cpu} CPU"
        yield element(
            "p",
            "note",
            f"The limits were measured on {machine}. The bold one is the slowest kernel's: each kernel has "
            "the bandwidth of the cache that holds its data. A larger dot takes more time. One above its "
            "limit does less work than is counted, or the machine was busy.",
        )
    yield element("h2", "", "Kernels")
    yield element("table", "", head, element("tbody", "", rows))
    yield element(
        "p",
        "note",
        f"{study.remark} Memory and arithmetic are for one run of a kernel. Arithmetic counts in additions: "
        "a multiply-add is 2, a division 6 and an exponential 30.",
    )
    if study.host_calls:
        yield from _host_calls(study)


def _host_calls(study: Study) -> Iterator[Element]:
    def row(call: HostTarget) -> Element:
        timing = study.host_timings.get(call)
        cost = (duration(timing.seconds or 0), str(timing.launches)) if timing else ("", "")
        place = f"{os.path.basename(call.line.file)}:{call.line.number}" if call.line else ""
        return element("tr", "", (element("td", "", x) for x in (call.label, *cost, place)))

    headings = (element("th", "", x) for x in ("Function", "Time", "Calls", "Line"))
    head = element("thead", "", element("tr", "", headings))
    yield element("h2", "", "Host calls")
    yield element("table", "", head, element("tbody", "", map(row, study.host_calls)))
    yield element("p", "note", "Python runs these, with the GIL. One that has effects is not run to time it.")


def _row(step: StudiedStep, study: Study, links: Links) -> Element:
    where = " · ".join(filter(None, (step.detail if step.counts else "", step.context, places(step.lines))))
    title = (
        element("b", "", step.name),
        " ",
        element("span", "ops", summary(step)),
        element("small", "", where),
    )
    time, *others = figures(step).values()
    seconds = (step.timing and step.timing.seconds) or 0
    share = _bar(seconds / study.seconds, "time") if seconds and study.seconds else None
    limit: Child = None
    if (reached := step.share_of_roof) is not None and step.roof and step.counts:
        bound = "bandwidth" if step.roof.is_bound_by_memory(step.counts) else "arithmetic"
        limit = f"{reached:.0%} of {bound}", _bar(reached, "limit")
    cells: list[Child] = [title, (time, share), *others, limit]
    return element("tr", "", (element("td", "", cell) for cell in cells), tabindex=0, **links.to_step(step))


def _bar(share: float, kind: str) -> Element:
    return element("span", f"bar {kind}", element("span", "", style=f"width: {min(share, 1):.1%}"))


def _fusion(study: Study, links: Links) -> Iterator[Element]:
    legend = (
        "Each tinted box is one kernel, and the operations in it were fused. One with a bold outline is a "
        "reduction or is stored. Views and indexing are not drawn."
    )
    zoom = element("label", "", element("input", "", type="checkbox"), "Full size")
    picture = element("h2", "", "Graph", zoom), element("p", "note", legend), graph_picture(study, links)
    feeding = [_refusal(x, links) for x in study.refusals if x.earlier in x.later.sources]
    others = [_refusal(x, links) for x in study.refusals if x.earlier not in x.later.sources]
    reasons = [element("h2", "", "Not fused"), element("ul", "", feeding)]
    if others:
        title = element("summary", "", f"{counted(len(others), 'pair')} without a result between them")
        reasons.append(element("details", "", title, element("ul", "", others)))
    if not study.refusals:
        reasons.append(element("p", "note", "No fusion was refused."))
    yield element("div", "picture", picture)
    yield element("div", "refusals", reasons)


def _refusal(refusal: FusionRefusal, links: Links) -> Element:
    earlier, later, member, reason = refusal
    lines = [member.line] if member and member.line else later.lines
    what = f"{member.title if member else summary(later)} · {places(lines)}"
    title = element("b", "", later.name), " did not join ", element("b", "", earlier.name)
    sentence = element("p", "", f"{reason[0].upper()}{reason[1:]}.")
    attributes = links.to_lines(lines) | {"data_step": f"{earlier.name},{later.name}"}
    return element("li", "", title, element("small", "", what), sentence, tabindex=0, **attributes)
