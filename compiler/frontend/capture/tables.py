"""Lets array data index a list or a tuple of numbers, such as a checksum's table."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from tenfold.frontend.trace import current_trace
from tenfold.frontend.tracer import PythonScalar, Scalar, asarray

_PYTHON_NUMBERS = bool, int, float, complex


class Table:
    """Stands in for `entries` in one subscript. Python would need the index's value."""

    def __init__(self, entries: Sequence[Any]) -> None:
        self._entries = entries

    def __getitem__(self, index: Any) -> Any:
        if not _is_data(index) or (kind := _common_type(self._entries)) is None:
            return self._entries[index]
        entry = asarray(self._entries)[+index]  # The sign turns a bool into an int.
        return PythonScalar.holding(entry.read()) if kind in _PYTHON_NUMBERS else entry


def _is_data(index: Any) -> bool:
    """An index that only a rolled loop hides is not: unrolling serves lists of anything."""
    if not isinstance(index, Scalar) or not (index.dtype.kind in "iu" or index.python_type is bool):
        return False
    trace, value = current_trace(), index.read()
    return trace.sources(value) is None and not trace.is_hidden_by_loops(value)


def _common_type(entries: Sequence[Any]) -> type | None:
    """The one numeric type of all entries, if an array can hold them as they are."""
    kinds = {x.python_type if isinstance(x, Scalar) else type(x) for x in entries}
    if len(kinds) != 1 or any(type(x) is int and not -(2**63) <= x < 2**63 for x in entries):
        return None
    (kind,) = kinds
    return kind if kind in _PYTHON_NUMBERS or issubclass(kind, np.number | np.bool_) else None
