"""Tiered execution: a function of arrays is interpreted until it is hot, and is then compiled.

Calls are counted, and not timed, so that a program changes tier at the same call on every run.
"""

import os
from collections.abc import Callable, Hashable
from typing import Any

import numpy as np

from tenfold.loading import sole_plugin

_SCALARS = frozenset((int, float, complex, bool, str, type, type(None), type(...)))


class NoCode(Exception):
    """No compiled code fits this call. Nothing has run."""


class Tiered:
    """`function` takes tracers, and `interpret` does the same with arrays.

    Calls that find no code are counted by their signature, and number `threshold` compiles. Each compilation
    doubles that, so that an argument which keeps changing costs ever fewer of them.
    """

    __slots__ = ("_compiled", "_counts", "_dynamic", "_function", "_interpret", "_threshold")

    def __init__(
        self,
        function: Callable[..., Any],
        interpret: Callable[..., Any],
        threshold: int,
        dynamic: bool | None = None,
    ) -> None:
        self._function, self._interpret, self._threshold = function, interpret, threshold
        self._dynamic = dynamic
        self._counts: dict[Hashable, int] = {}
        self._compiled: Callable[..., Any] | None = None

    def call(self, args: Any, keywords: dict[str, Any]) -> Any:
        if self._compiled is None:
            if self._count(args, keywords) < self._threshold - 1 or _is_disabled():
                return self._interpret(*args, **keywords)
            on_demand = sole_plugin("compilation on demand").on_demand
            self._compiled = on_demand(self._function, self._is_due, self._dynamic)
        else:
            try:
                return self._compiled(*args, **keywords)
            except NoCode:
                pass
        return self._interpret(*args, **keywords)

    def _is_due(self, args: Any, keywords: dict[str, Any]) -> bool:
        rounds, rest = divmod(self._count(args, keywords), self._threshold)
        return not rest and rounds.bit_count() == 1

    def _count(self, args: Any, keywords: dict[str, Any]) -> int:
        """How often this signature has found no code, this call included; or 0 if it must never have any."""
        signature = (*map(_kind, args), *map(_kind, keywords.values()), *keywords)
        if None in signature:
            return 0
        self._counts[signature] = count = self._counts.get(signature, 0) + 1
        return count


def _kind(x: Any) -> object:
    """None for an object that a compiled function would look into, and might store into."""
    if (kind := type(x)) is np.ndarray:
        return x.ndim, x.dtype
    if kind is tuple or kind is list:
        return kind if all(map(_kind, x)) else None
    return kind if kind in _SCALARS or isinstance(x, np.generic | np.dtype) else None


def _is_disabled() -> bool:
    return os.environ.get("TENFOLD_DISABLE", "") not in ("", "0")
