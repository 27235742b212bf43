"""Lets IPython's `%autoreload` update compiled functions.

It edits the functions that a notebook has imported in place, by swapping their code, which the guards notice.
But it passes over wrappers of types that it does not know, and it may compile the new code from a text of
its own making.
"""

import ast
import copy
import sys
import textwrap
from collections.abc import Iterator
from functools import partial
from types import CodeType
from typing import Any

from tenfold.frontend.kinds import Inlined

_EXTENSION = "IPython.extensions.autoreload"


def enlist() -> None:
    """Have it look inside wrappers. A reload makes the new wrapper, and so calls this, before it updates."""
    rules = getattr(sys.modules.get(_EXTENSION), "UPDATE_RULES", None)
    if rules is not None and (_are_wrappers, _update) not in rules:
        rules.append((_are_wrappers, _update))


def _are_wrappers(old: object, new: object) -> bool:
    return isinstance(old, Inlined) or isinstance(new, Inlined)


def _update(old: Any, new: Any) -> None:
    if type(old) is type(new):
        old._become(new)
    else:
        # A decorator has come or gone.
        sys.modules[_EXTENSION].update_generic(_plain(old), _plain(new))


def _plain(function: Any) -> Any:
    """Only `compile` leaves a function's meaning as it is. Transforms wrap a partial."""
    is_compiled = isinstance(function, Inlined) and type(function.__wrapped__) is not partial
    return function.__wrapped__ if is_compiled else None if isinstance(function, Inlined) else function


def patch_texts(code: CodeType, source: str) -> Iterator[str]:
    """What it may have compiled `code` from: one definition of `source`, as `ast` writes it."""
    if _EXTENSION not in sys.modules:
        return
    try:
        nodes = ast.walk(ast.parse(source))
    except SyntaxError:
        return
    for node in nodes:
        if isinstance(node, ast.FunctionDef) and node.name in code.co_qualname.split("."):
            bare = copy.copy(node)
            bare.decorator_list = []
            for text in map(ast.unparse, (node, bare)):
                yield text
                yield "class __autoreload_class__:\n" + textwrap.indent(text, "    ")


def timed_cells() -> Iterator[str]:
    """The bodies of the cells under `%%time`, latest first.

    IPython compiles those without keeping their text.
    """
    shell = sys.modules["IPython"].get_ipython() if "IPython" in sys.modules else None
    for cell in reversed(shell.history_manager.input_hist_raw) if shell else ():
        if (cell := cell.lstrip()).startswith("%%time"):
            yield shell.transform_cell(cell.partition("\n")[2])  # type: ignore[union-attr]
