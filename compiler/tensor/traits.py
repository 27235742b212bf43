"""What must be known of a function before it runs on Tensors: its name, what it writes, what to keep."""

import inspect
import sys
from collections.abc import Sequence
from functools import lru_cache
from typing import Any

import numpy as np

from tenfold.frontend.protocols import ARITHMETIC, COMPARISONS, UNARY
from tenfold.frontend.registry import Function, resolve
from tenfold.frontend.trees import leaves
from tenfold.tensor.array import Tensor

_IN_PLACE = {f"i{name}": ufunc for name, ufunc in ARITHMETIC.items()}
_OPERATORS = ARITHMETIC | COMPARISONS | UNARY | _IN_PLACE
_WRITING = frozenset(("setitem", "at", "copyto", "fill", "fill_diagonal", "place", "put", "put_along_axis"))
_WRITING |= {"putmask", "ndarray.sort", *_IN_PLACE}

# The derivatives of these do not depend on any float, so the history need not keep a copy of one.
_LINEAR = frozenset((
    "add", "subtract", "negative", "positive", "getitem", "setitem", "sum", "mean", "cumsum", "copy",
    "astype", "array", "asarray", "reshape", "ravel", "flatten", "concatenate", "stack", "take",
))  # fmt: skip

# The derivative of these by one operand depends only on the other.
_BILINEAR = frozenset(("multiply", "matmul"))

_SPOILING = "overwrite_input"
_OPEN_ORDER = (np.partition, np.unique_values)
"""NumPy leaves the order of their results open. Tenfold's run instead, to agree with the derivative."""


class Traits:
    def __init__(self, function: Function) -> None:
        name = getattr(function, "__name__", type(function).__name__).strip("_")
        is_operator = getattr(function, "__module__", None) == "_operator" and name in _OPERATORS
        self.op = _OPERATORS[name].__name__ if is_operator else name
        if isinstance(ufunc := getattr(function, "__self__", None), np.ufunc):
            self.op = f"{ufunc.__name__}.{name}"
        self.compute = (
            resolve(function) if function in _OPEN_ORDER else getattr(function, "on_host", function)
        )
        """What gives the results from NumPy's arrays."""
        self.has_slope = name not in ("empty_like", "ones_like", "zeros_like")
        self.is_linear, self.is_bilinear = self.op in _LINEAR, self.op in _BILINEAR
        self._writes_first = not _WRITING.isdisjoint((name, getattr(function, "__qualname__", name)))
        try:
            parameters = inspect.signature(function).parameters.values()
        except (TypeError, ValueError):
            parameters = {}.values()
        self._names = [x.name for x in parameters if x.kind in (x.POSITIONAL_ONLY, x.POSITIONAL_OR_KEYWORD)]
        outs = range(function.nin, function.nargs) if isinstance(function, np.ufunc) else None
        self._may_spoil = _SPOILING in self._names
        self._outs = outs or [n for n, parameter in enumerate(self._names) if parameter == "out"]
        may_write = self._writes_first or self._may_spoil or self.op == "nan_to_num"
        self.most_only_read = -1 if may_write else min(self._outs, default=sys.maxsize)
        """A call writes nothing if it has no more positional arguments than this, and no `out`."""

    def written(self, args: Sequence[Any], keywords: dict[str, Any]) -> list[Any]:
        if self.writes_first(args, keywords):
            return [args[0] if args else next(iter(keywords.values()))]
        outs = [args[position] for position in self._outs if position < len(args)]
        if "out" in keywords:
            outs += leaves(keywords["out"])
        return outs and [x for x in outs if isinstance(x, Tensor | np.ndarray)]

    def unspoiling(self, args: tuple[Any, ...], keywords: dict[str, Any]) -> tuple[Any, Any]:
        """The arguments, without leave for `median` and its kin to shuffle their input."""
        if not self._may_spoil:
            return args, keywords
        kept = (x if name != _SPOILING else False for x, name in zip(args, self._names, strict=False))
        return (*kept, *args[len(self._names) :]), keywords | dict.fromkeys(keywords.keys() & {_SPOILING})

    def writes_first(self, args: Sequence[Any], keywords: dict[str, Any]) -> bool:
        if self.op == "nan_to_num":
            return not (args[1] if len(args) > 1 else keywords.get("copy", True))
        return self._writes_first


traits_of = lru_cache(maxsize=4096)(Traits)
