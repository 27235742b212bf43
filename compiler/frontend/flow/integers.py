"""Joins Python ints."""

from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np

from tenfold.dialects.dtypes import INDEX
from tenfold.dialects.types import array_type
from tenfold.frontend.flow.merges import Merges, Mismatch, Place
from tenfold.frontend.promotion import convert
from tenfold.frontend.tracer import PythonScalar


def join_integers(merges: Merges, place: Place, values: Sequence[Any]) -> PythonScalar:
    """One int that stands for those of the paths. A path that has none gives `DEAD`."""
    limits = np.iinfo(INDEX)
    if any(type(x) is int and not limits.min <= x <= limits.max for x in values):
        raise Mismatch("is an int that int64 cannot hold, or another number", may_settle=True)
    value = merges.add(place, array_type((), INDEX), values, partial(convert, dtype=INDEX))
    return PythonScalar.holding(value)
