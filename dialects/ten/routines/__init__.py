"""The routines of `ten.library`, by name."""

from tenfold.dialects.ten.routines import (
    decompositions,
    fourier,
    matrix_functions,
    products,
    selection,
    solvers,
    sorting,
)
from tenfold.dialects.ten.routines.routine import Routine

__all__ = ["ROUTINES", "Routine"]

ROUTINES: dict[str, Routine] = {
    name: routine
    for family in (sorting, selection, products, fourier, solvers, decompositions, matrix_functions)
    for name, routine in family.ROUTINES.items()
}
