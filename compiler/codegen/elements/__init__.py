"""Every elementwise primitive as a recipe over a few instructions, for any back end that has those."""

from tenfold.codegen.elements import casts, complex_arithmetic, floats, integers  # noqa: F401
from tenfold.codegen.elements.builder import RECIPES, ElementBuilder, Values, is_narrow_float

__all__ = ["RECIPES", "ElementBuilder", "Values", "is_narrow_float"]
