"""Texts that show run-time values, as f-strings, `%`, `str.format` and `str` make them.

One is put together only where it is needed: when it is printed, returned or raised. If Python needs its
characters while tracing, as for a dictionary's key, that is a demand for the values in it.
"""

import operator
from collections.abc import Hashable
from functools import partial
from typing import Any

from tenfold.frontend.registry import Function
from tenfold.frontend.scalars import concrete
from tenfold.frontend.stand_ins import StandIn
from tenfold.frontend.trees import map_nested

_CONVERSIONS = {ord("s"): str, ord("r"): repr, ord("a"): ascii}
_GIVING_TEXT = frozenset((
    "capitalize", "center", "format", "join", "ljust", "lower", "lstrip", "replace", "rjust", "rstrip",
    "strip", "title", "upper", "zfill",
))  # fmt: skip


class DeferredText(StandIn):
    """What `make` gives for these arguments."""

    __slots__ = ("_arguments", "_make")

    def __init__(self, make: Function, *arguments: Any) -> None:
        self._make, self._arguments = make, arguments

    @property
    def _type(self) -> type:
        return str

    @property
    def _kind(self) -> Hashable:
        return self._make, len(self._arguments)

    @property
    def _parts(self) -> tuple[Any, ...]:
        return self._arguments

    def _with(self, parts: tuple[Any, ...]) -> "DeferredText":
        return DeferredText(self._make, *parts)

    def _truth(self) -> bool:
        return bool(self)

    def decompose(self) -> tuple[Function, tuple[Any, ...]]:
        return self._make, self._arguments

    def __add__(self, other: Any) -> Any:
        return (
            DeferredText(operator.add, self, other)
            if isinstance(other, str | DeferredText)
            else NotImplemented
        )

    def __radd__(self, other: Any) -> Any:
        return DeferredText(operator.add, other, self) if isinstance(other, str) else NotImplemented

    def __getattr__(self, name: str) -> Any:
        if name in _GIVING_TEXT:
            return partial(DeferredText, getattr(str, name), self)
        if name.startswith("__"):
            raise AttributeError(name)
        return getattr(str(self), name)

    def __str__(self) -> str:
        return self._make(*concrete(forced(self._arguments)))


def _define(name: str) -> None:
    setattr(DeferredText, name, lambda self, *others: getattr(str(self), name)(*forced(others)))


for _name in [
    "hash",
    "eq",
    "ne",
    "lt",
    "le",
    "gt",
    "ge",
    "len",
    "iter",
    "getitem",
    "contains",
    "mul",
    "rmul",
    "mod",
    "repr",
    "format",
]:
    _define(f"__{_name}__")


def forced(tree: Any) -> Any:
    """With real strings."""
    return map_nested(lambda x: str(x) if type(x) is DeferredText else x, tree)


def formatted(value: Any, conversion: int, specification: str) -> str:
    """A field of an f-string. `conversion` is as in the syntax tree."""
    return format(_CONVERSIONS[conversion](value) if conversion in _CONVERSIONS else value, specification)


def joined(*pieces: str) -> str:
    return "".join(pieces)
