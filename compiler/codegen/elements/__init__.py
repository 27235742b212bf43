"""Every elementwise primitive as a recipe over a few instructions, for any back end that has those."""

from tenfold.codegen.elements import (  # noqa: F401
    angles,
    casts,
    complex_arithmetic,
    complex_functions,
    error_function,
    exponentials,
    floats,
    gamma,
    integers,
    logarithms,
    powers,
    trigonometry,
    wide_integers,
)
from tenfold.codegen.elements.builder import RECIPES, ElementBuilder, Values, is_narrow_float

__all__ = ["RECIPES", "ElementBuilder", "Values", "is_narrow_float"]
