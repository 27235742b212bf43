"""Lets array data index a list or a tuple of numbers, such as a checksum's table."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from tenfold.dialects.dtypes import INDEX
from tenfold.frontend.integers.expressions import Expression, bounded, limbs_of
from tenfold.frontend.integers.intervals import I64, hull
from tenfold.frontend.integers.limbs import WORD
from tenfold.frontend.integers.tracer import as_python, expression_of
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
        index = +index  # The sign turns a bool into an int.
        if kind is int:
            return _int_at(self._entries, index)
        entry = asarray(self._entries)[index]
        return PythonScalar.holding(entry.read()) if kind in _PYTHON_NUMBERS else entry


def _int_at(entries: Sequence[Any], index: Any) -> Any:
    """Each limb has a table of its own."""
    numbers = [bounded(expression_of(x)) for x in entries]
    interval = hull(x.interval for x in numbers)
    if interval.within(I64):
        return as_python(Expression(interval, asarray(entries, INDEX)[index].read()))
    columns = zip(*(limbs_of(x, interval.limbs) for x in numbers), strict=True)
    tables = ([x if isinstance(x, int) else Scalar.holding(x) for x in column] for column in columns)
    parts = [asarray(table, WORD)[index].read() for table in tables]
    return as_python(Expression.of_limbs(parts, interval, is_wide=True))


def _is_data(index: Any) -> bool:
    """An index that only a rolled loop hides is not: unrolling serves lists of anything."""
    if not isinstance(index, Scalar) or not (index.dtype.kind in "iu" or index.python_type is bool):
        return False
    trace, value = current_trace(), index.read()
    return trace.sources(value) is None and not trace.is_hidden_by_loops(value)


def _common_type(entries: Sequence[Any]) -> type | None:
    """The one numeric type of all entries, if there is one."""
    kinds = {x.python_type if isinstance(x, Scalar) else type(x) for x in entries}
    if len(kinds) != 1:
        return None
    (kind,) = kinds
    return kind if kind in _PYTHON_NUMBERS or issubclass(kind, np.number | np.bool_) else None
