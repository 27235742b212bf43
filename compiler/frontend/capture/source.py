"""Finds the source of a code object and compiles its rewritten form.

Source text is trusted only if it compiles to the code that is really there: the file may have been edited
since it was imported.
"""

import __future__

import ast
import dis
import linecache
import pickle
import sys
import warnings
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from functools import lru_cache
from itertools import pairwise
from types import CodeType
from typing import Any, NamedTuple

from tenfold.errors import CompileError, Line
from tenfold.exclusion import exclusively
from tenfold.frontend.capture import liveness, reloading, segments
from tenfold.frontend.capture.lifting import disguised, lift
from tenfold.frontend.capture.rewrite import HOOKS, Rewriter

_FUTURE_FLAGS = __future__.annotations.compiler_flag


class Excerpt(NamedTuple):
    """One top-level statement, from the lines `start:stop` of a file, and then the imports that it uses."""

    file: str
    start: int
    stop: int
    text: str


_received: dict[Excerpt, None] = {}
"""From other processes, the latest last."""


def rewritten(code: CodeType) -> CodeType | None:
    """`code` with hooks in it, or None if its source cannot be had."""
    # Equal code objects may come from different files.
    with exclusively():
        return _rewritten(code, code.co_filename, code.co_qualname)


@lru_cache(maxsize=4096)
def as_it_is(code: CodeType) -> CodeType:
    """`code`, which has no source, unless it asks what stand-ins can answer only through hooks."""
    for inner in nested_codes(code):
        for before, step in pairwise(dis.get_instructions(inner)):
            is_truth = (
                step.opname == "IS_OP" and before.opname == "LOAD_CONST" and type(before.argval) is bool
            )
            if is_truth or step.opname == "MATCH_CLASS":
                what = f"`is {before.argval}`" if is_truth else "a class pattern"
                raise CompileError(
                    f"Tenfold cannot trace {what} in {inner.co_qualname}, whose source it cannot find.",
                    "Use == or isinstance, or define the function in a file.",
                    Line(code.co_filename, (step.positions and step.positions.lineno) or code.co_firstlineno),
                )
    return code


def has_hooks(code: CodeType) -> bool:
    return HOOKS in code.co_names


def nested_codes(code: CodeType) -> Iterator[CodeType]:
    """`code`, and all the code that is defined inside it."""
    yield code
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from nested_codes(constant)


@lru_cache(maxsize=4096)
def compares_identities(code: CodeType) -> bool:
    """Whether `code` uses `id`, or `is` with anything but a literal."""
    for inner in nested_codes(code):
        if has_hooks(inner) and "identical" in inner.co_names:
            return True
        if dis.opmap["IS_OP"] not in inner.co_code[::2] and "id" not in inner.co_names:
            continue  # Disassembling is slow.
        for before, instruction in pairwise(dis.get_instructions(inner)):
            if instruction.opname == "IS_OP" and before.opname != "LOAD_CONST":
                return True
            if instruction.opname == "LOAD_GLOBAL" and instruction.argval == "id":
                return True
    return False


@lru_cache(maxsize=4096)
def matches_classes(code: CodeType) -> bool:
    return any(dis.opmap["MATCH_CLASS"] in inner.co_code[::2] for inner in nested_codes(code))


class _Place(NamedTuple):
    text: str
    file: str
    flags: int
    statement: int
    """Which of the text's top-level statements holds the code."""
    position: int
    """Among the code's namesakes."""


@lru_cache(maxsize=4096)
def _rewritten(code: CodeType, file: str, name: str) -> CodeType | None:
    if (place := _locate(code)) is None:
        return None
    hooked = _namesakes(_hooked(place.text, place.file, place.flags, place.statement), code)
    return _marked(hooked[place.position]) if place.position < len(hooked) else None


@lru_cache(maxsize=256)
def in_segments(code: CodeType) -> CodeType | None:
    """Like `rewritten`, for a recursive function that is to run as a loop. None if it cannot be cut."""
    with exclusively():
        if (place := _locate(code)) is None:
            return None
        statement = pickle.loads(pickle.dumps(_statements(place.text)[place.statement]))
        for node in liveness.all_nodes(statement):
            if isinstance(node, ast.FunctionDef) and (node.name, _lines(node)[0]) == (
                code.co_name,
                code.co_firstlineno,
            ):
                with suppress(segments.CannotCut):
                    segments.cut(node)
                    return _marked(_namesakes(_with_hooks(statement, place.file, place.flags), code)[0])
        return None


def _locate(code: CodeType) -> _Place | None:
    flags = code.co_flags & _FUTURE_FLAGS
    for file, text in _texts(code):
        for index, statement in enumerate(_statements(text)):
            if code.co_firstlineno not in _lines(statement):
                continue
            # The rest of a module changes how its functions compile, and a notebook compiles each
            # statement of a cell alone.
            for alone in (False, True):
                for position, candidate in enumerate(
                    _namesakes(_plain(text, file, flags, index, alone), code)
                ):
                    if _agree(candidate, code, statement):
                        return _Place(text, file, flags, index, position)
    return None


def _lines(statement: ast.stmt) -> range:
    first = min(node.lineno for node in (statement, *getattr(statement, "decorator_list", ())))
    return range(first, (statement.end_lineno or first) + 1)


def _texts(code: CodeType) -> Iterator[tuple[str, str]]:
    file = code.co_filename
    yield file, "".join(linecache.getlines(file))
    linecache.checkcache(file)
    yield file, "".join(linecache.getlines(file))
    if file == "<string>" and sys.argv[:1] == ["-c"] and len(sys.orig_argv) >= len(sys.argv):
        yield file, sys.orig_argv[-len(sys.argv)]
    if file.startswith("<timed "):
        yield from ((file, text) for text in reloading.timed_cells())
    for each in reversed(_received):
        if each.start <= code.co_firstlineno < each.stop:
            yield each.file, "\n" * (each.start - 1) + each.text
    yield from ((file, text) for text in reloading.patch_texts(code, "".join(linecache.getlines(file))))


def excerpt(code: CodeType) -> Excerpt | None:
    """As little text as lets another process rewrite `code`."""
    with exclusively():
        if (place := _locate(code)) is None:
            return None
        statements = _statements(place.text)
        lines, used = _lines(statements[place.statement]), liveness.used(statements[place.statement])
        # Python compiles `name.f()` differently if the module imports that name.
        aliases = (node for node in liveness.own_nodes(*statements) if isinstance(node, ast.alias))
        imports = [f"import {name}" for name in sorted(liveness.bound(*aliases) & used)]
    text = "\n".join([*place.text.split("\n")[lines.start - 1 : lines.stop - 1], *imports])
    return Excerpt(place.file, lines.start, lines.stop, text)


def receive(excerpts: Iterable[Excerpt]) -> None:
    """They are never run, and like any text they count only for code that they compile to."""
    with exclusively():
        if new := [each for each in excerpts if each not in _received]:
            _received.update(dict.fromkeys(new))
            _rewritten.cache_clear()


def _quietly(work: Callable[[], Any]) -> Any:
    """Python has given its warnings about this source once already."""
    with warnings.catch_warnings(action="ignore"):
        try:
            return work()
        finally:
            # A Ctrl-C during `work` strikes at the next call. In `__exit__`, it would leave all warnings off.
            (lambda: None)()


@lru_cache(maxsize=64)
def _statements(text: str) -> list[ast.stmt]:
    try:
        return _quietly(lambda: ast.parse(text)).body
    except (SyntaxError, ValueError):
        return []


def _compile(statements: list[ast.stmt], file: str, flags: int) -> CodeType | None:
    try:
        return _quietly(lambda: compile(ast.Module(statements, []), file, "exec", flags, dont_inherit=True))
    except SyntaxError:
        return None


def _plain(text: str, file: str, flags: int, index: int, alone: bool) -> CodeType | None:
    return _compile([_statements(text)[index]], file, flags) if alone else _whole(text, file, flags)


@lru_cache(maxsize=64)
def _whole(text: str, file: str, flags: int) -> CodeType | None:
    return _compile(_statements(text), file, flags)


@lru_cache(maxsize=256)
def _hooked(text: str, file: str, flags: int, index: int) -> CodeType | None:
    """The whole top-level statement is compiled, so that closures and private names come out the same."""
    statement = pickle.loads(pickle.dumps(_statements(text)[index]))  # Far quicker than `deepcopy`.
    return _with_hooks(statement, file, flags)


def _with_hooks(statement: ast.stmt, file: str, flags: int) -> CodeType | None:
    module = Rewriter().visit(ast.Module([statement], []))
    lift(module)
    code = _compile(module.body, file, flags)
    return code and disguised(code)


def _namesakes(module: CodeType | None, code: CodeType) -> list[CodeType]:
    """Several lambdas may share a line."""
    wanted = code.co_qualname, code.co_firstlineno
    return [x for x in nested_codes(module) if (x.co_qualname, x.co_firstlineno) == wanted] if module else []


def _marked(code: CodeType) -> CodeType:
    constants = tuple(_marked(x) if isinstance(x, CodeType) else x for x in code.co_consts)
    return code.replace(co_consts=constants, co_names=code.co_names + (HOOKS,) * (not has_hooks(code)))


def _agree(candidate: CodeType, code: CodeType, statement: ast.stmt) -> bool:
    if not any("@pytest_ar" in inner.co_names for inner in nested_codes(code)):
        return candidate == code
    # pytest has rewritten the assertions, so only the other lines can be compared.
    asserts = [node for node in ast.walk(statement) if isinstance(node, ast.Assert)]
    skipped = {line for node in asserts for line in range(node.lineno, (node.end_lineno or 0) + 1)}
    same_closure = candidate.co_freevars == code.co_freevars
    return same_closure and _fingerprint(candidate, skipped) == _fingerprint(code, skipped)


def _fingerprint(code: CodeType, skipped: set[int]) -> set[tuple[object, ...]]:
    """The names, constants and operators of `code`, each with its place in the text."""
    named = {*dis.hasname, *dis.hasconst, *dis.hascompare, dis.opmap["BINARY_OP"]}
    return {
        (step.positions, repr(step.argval))
        for inner in nested_codes(code)
        for step in dis.get_instructions(inner)
        if step.opcode in named and not isinstance(step.argval, CodeType | None)
        if step.positions and step.positions.lineno not in skipped
    }
