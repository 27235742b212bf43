"""Rough costs of the elementwise primitives, for deciding what to recompute, vectorise and thread."""

from tenfold.dialects.dtypes import DType
from tenfold.dialects.ten.elementwise import ELEMENTWISE


def cost(function: str, dtype: DType) -> int:
    """In additions, for operands of `dtype`."""
    return ELEMENTWISE[function].cost * (4 if dtype.kind == "c" else 1)
