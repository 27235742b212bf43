"""Lets array data index a list or a tuple of numbers, such as a checksum's table."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from tenfold.dialects.affine import I64, hull
from tenfold.dialects.dtypes import INDEX
from tenfold.frontend.choices.choice import Choice, alternatives_of
from tenfold.frontend.choices.speculation import merge_numbers
from tenfold.frontend.integers.expressions import Expression, bounded, limbs_of
from tenfold.frontend.integers.limbs import WORD
from tenfold.frontend.integers.tracer import as_python, expression_of
from tenfold.frontend.integers.widths import limb_count
from tenfold.frontend.promotion import python_type_of
from tenfold.frontend.tracer import PythonScalar, Scalar, asarray

_PYTHON_NUMBERS = bool, int, float, complex


def entry_of(entries: Sequence[Any], index: Any) -> Any:
    index = +index  # The sign turns a bool into an int.
    if (kind := _common_type(entries)) is None:
        return _one_of(entries, index)
    if kind is int:
        return _int_at(entries, index)
    entry = asarray(entries)[index]
    return PythonScalar.holding(entry.read()) if kind in _PYTHON_NUMBERS else entry


def _one_of(entries: Sequence[Any], index: Any) -> Any:
    """A choice among the types, for which each has a table of its own."""
    groups: dict[Any, list[int]] = {}
    for position, x in enumerate(entries):
        groups.setdefault(position if isinstance(x, Choice) else python_type_of(x), []).append(position)
    sides = []
    for positions in groups.values():
        is_member = np.isin(range(len(entries)), positions)
        filled = [x if own else entries[positions[0]] for x, own in zip(entries, is_member, strict=True)]
        entry = entries[positions[0]] if len(positions) == 1 else entry_of(filled, index)
        sides.append((asarray(is_member)[index].read(), alternatives_of(entry)))
    return merge_numbers(sides)


def _int_at(entries: Sequence[Any], index: Any) -> Any:
    """Each limb has a table of its own."""
    numbers = [bounded(expression_of(x)) for x in entries]
    interval = hull(x.interval for x in numbers)
    if interval.within(I64):
        return as_python(Expression(interval, asarray(entries, INDEX)[index].read()))
    columns = zip(*(limbs_of(x, limb_count(interval)) for x in numbers), strict=True)
    tables = ([x if isinstance(x, int) else Scalar.holding(x) for x in column] for column in columns)
    parts = [asarray(table, WORD)[index].read() for table in tables]
    return as_python(Expression.of_limbs(parts, interval, is_wide=True))


def _common_type(entries: Sequence[Any]) -> type | None:
    kinds = {None if isinstance(x, Choice) else python_type_of(x) for x in entries}
    return kinds.pop() if len(kinds) == 1 else None
