"""The source and each stage's text, as rows that know their Python lines."""

import ast
import linecache
import os
import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from io import StringIO
from itertools import groupby
from xml.etree.ElementTree import Element

from pygments import token
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Operation
from xdsl.printer import Printer

from tenfold.dialects import kernel
from tenfold.errors import Line
from tenfold.explain.markup import Child, Links, element
from tenfold.explain.study import Study
from tenfold.explain.syntax import lexer

MOST_ROWS = 10_000
_CLASSES = {
    token.Comment: "c",
    token.Keyword.Type: "t",
    token.Name.Builtin: "t",
    token.Keyword: "k",
    token.Operator.Word: "k",
    token.String: "s",
    token.Number: "n",
    token.Name.Function: "f",
    token.Name.Decorator: "f",
}
_FUNCTION_START = re.compile(r'(?:define [^@]*@"?|# |(?=[^\s.#]\S*:))_?([A-Za-z]\w*)')
_KERNEL_NAME = re.compile(r"kernel\d+")


def stage_listing(study: Study, stage: str, links: Links) -> Element:
    if stage in ("traced", "optimized", "kernels"):
        module = study.module if stage == "kernels" else study.compilation.module(stage)
        text, lines = _printed(module, study)
    else:
        text = study.compilation.ir(stage)
        lines = list(_lines_by_kernel(text, study))
    rows = zip(_coloured("\n".join(text.split("\n")[:MOST_ROWS]), stage), lines, strict=False)
    shown = [element("div", "row", parts, **links.to_lines(own)) for parts, own in rows]
    if len(lines) > MOST_ROWS:
        shown.append(
            element("p", "note", f"{len(lines) - MOST_ROWS:,} more lines. `tenfold dump` prints them all.")
        )
    return element("div", "code", shown)


class _TrackingPrinter(Printer):
    """Notes where in the text each op begins."""

    marks: list[tuple[int, Operation]]

    def print_op(self, op: Operation) -> None:
        assert self.stream is not None
        self.marks.append((self.stream.tell(), op))
        super().print_op(op)


def _printed(module: ModuleOp, study: Study) -> tuple[str, list[Sequence[Line | None]]]:
    printer = _TrackingPrinter(stream := StringIO())
    printer.marks, launches = [], {step.op: step.lines for step in study.calls}
    for op in module.ops:
        printer.print_op(op)
        printer.print_string("\n")
    text, row, position = stream.getvalue(), 0, 0
    lines: list[Sequence[Line | None]] = [() for _ in range(text.count("\n"))]
    for offset, op in printer.marks:
        row, position = row + text.count("\n", position, offset), offset
        if not isinstance(op, kernel.program.BufferOp):
            lines[row] = launches[op] if op in launches else [study.line_of(op)]
    return text, lines


def _lines_by_kernel(text: str, study: Study) -> Iterator[Sequence[Line]]:
    """Generated code has no lines of its own, so each function gets all those of its kernel."""
    by_kernel = {step.detail: step.lines for step in reversed(study.calls)}
    current: Sequence[Line] = ()
    for row in text.removesuffix("\n").split("\n"):
        if (start := _FUNCTION_START.match(row.removeprefix(".L"))) and not start[1].startswith(
            ("BB", "tmp")
        ):
            name, is_label = _KERNEL_NAME.match(start[1]), not row.startswith("define")
            current = (
                by_kernel.get(name[0], ())
                if name
                else current
                if is_label and "tenfold" not in start[1]
                else ()
            )
        yield current


def source_listing(links: Links, definition: Line | None) -> Iterator[Element]:
    """The functions that hold the linked lines, file by file. It comes last, when all links are made."""
    wanted = sorted(
        {*links.lines, *filter(None, [definition])},
        key=lambda x: (not definition or x.file != definition.file, x),
    )
    for file, lines in groupby(wanted, lambda line: line.file):
        text = "".join(linecache.getlines(file))
        coloured, rows, previous = _coloured(text, "python"), [], None
        for number in sorted(_with_functions(text, {line.number for line in lines})):
            line = Line(file, number)
            parts = (
                coloured[number - 1] if text and number <= len(coloured) else "(the source is not available)"
            )
            classes = "row" + " after-gap" * (previous not in (None, number - 1))
            link = links.to_lines([line]) | {"tabindex": "0"} if line in links.lines else {}
            rows.append(element("div", classes, parts, data_number=number, **link))
            previous = number
        yield element("h2", "file", os.path.basename(file), title=file)
        yield element("div", "code", rows)


def _with_functions(text: str, numbers: set[int]) -> set[int]:
    found = set(numbers)
    with suppress(SyntaxError, ValueError):
        for node in ast.walk(ast.parse(text)):
            if isinstance(node, ast.FunctionDef):
                first = min([node.lineno, *(each.lineno for each in node.decorator_list)])
                if numbers.intersection(span := range(first, (node.end_lineno or first) + 1)):
                    found.update(span)
    return found


def _coloured(text: str, language: str) -> list[list[Child]]:
    rows: list[list[Child]] = [[]]
    for kind, value in lexer(language).get_tokens(text):
        name = next((name for family, name in _CLASSES.items() if kind in family), None)
        for number, part in enumerate(value.split("\n")):
            rows += [[]] if number else []
            rows[-1].append(element("span", name, part) if name and part else part)
    return rows
