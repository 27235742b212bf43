"""Refuses to let a Tensor's history be dropped by code that did not ask for that.

`float(t)` and `np.asarray(t)` ask for the bare value. `array[i] = t`, `math.sin(t)` and `np.array([t, u])`
look like steps of a computation, but call the same two methods from C. Only the caller's frame tells them
apart, so the instruction that it is running decides.
"""

import ast
import dis
import linecache
import math
from functools import lru_cache
from types import CodeType, FrameType
from typing import NamedTuple

from tenfold.runtime.stacks import on_deep_stack

_PIECEWISE_CONSTANT = {"ceil", "floor", "trunc", "isclose", "isfinite", "isinf", "isnan"}
_COMPUTING = frozenset({*dir(math), "phase", "polar", "rect", "dot", "fill", "put"} - _PIECEWISE_CONSTANT)
"""The native functions, and methods of arrays, that compute with a Tensor and do not dispatch on it."""
_COLLECTING = frozenset(("array", "asarray", "asanyarray", "ascontiguousarray", "fromiter"))
_COMPUTING_PACKAGES = ("scipy.", "numpy.ma.", "numpy.polynomial.", "statistics.")
_COLLECTIONS = ast.List | ast.Tuple | ast.ListComp | ast.GeneratorExp


class ConversionSite(NamedTuple):
    """What an instruction does with the Tensor that it converts."""

    drops_history: bool = False
    collects: str | None = None
    """The variable of which it makes an array. That drops a history if the variable holds a list."""


def refuse_implicit_conversion(caller: FrameType) -> None:
    site = _site(caller.f_code, caller.f_lasti)
    is_list = site.collects is not None and isinstance(_variable(caller, site.collects), list | tuple)
    is_computing = f"{caller.f_globals.get('__name__')}.".startswith(_COMPUTING_PACKAGES)
    if site.drops_history or is_list or is_computing:
        raise RuntimeError(
            "This turns a Tensor into plain numbers, which cannot keep its history. Compute with Tensors, "
            "as np.stack and np.sin do. If no gradient is wanted, use `.value` or tenfold.no_grad()."
        )


def _variable(frame: FrameType, name: str) -> object:
    return frame.f_locals.get(name, frame.f_globals.get(name))


@lru_cache(maxsize=1024)
@on_deep_stack
def _site(code: CodeType, offset: int) -> ConversionSite:
    *_, instruction = (x for x in dis.get_instructions(code) if x.offset <= offset)
    if instruction.opname.startswith("STORE_"):
        return ConversionSite(drops_history=True)
    match _expression(code.co_filename, instruction.positions) if "CALL" in instruction.opname else None:
        case ast.Call(ast.Name(name) | ast.Attribute(_, name), [first, *_]):
            if name not in _COLLECTING:
                return ConversionSite(name in _COMPUTING)
            return ConversionSite(
                isinstance(first, _COLLECTIONS), first.id if isinstance(first, ast.Name) else None
            )
    return ConversionSite()


def _expression(file: str, span: dis.Positions | None) -> ast.expr | None:
    if span is None or span.lineno is None or span.end_lineno is None:
        return None
    lines = [linecache.getline(file, number).encode() for number in range(span.lineno, span.end_lineno + 1)]
    lines[-1] = lines[-1][: span.end_col_offset]
    lines[0] = lines[0][span.col_offset :]
    try:
        return ast.parse(b"(%b)" % b"".join(lines), mode="eval").body
    except (SyntaxError, ValueError):  # The file has changed since it was loaded.
        return None
