"""The routines of `ten.library`, by name."""

from tenfold.dialects.ten.routines import (
    decompositions,
    fourier,
    matrix_functions,
    products,
    sampling,
    selection,
    solvers,
    sorting,
    ufuncs,
)
from tenfold.dialects.ten.routines.routine import Routine
from tenfold.dialects.ten.routines.sampling import is_draw

__all__ = ["ROUTINES", "Routine", "is_draw"]


class _Routines(dict[str, Routine]):
    """A ufunc's loops are entered when they are first named."""

    def __missing__(self, name: str) -> Routine:
        if (routine := ufuncs.parse(name)) is None:
            raise KeyError(name)
        return self.setdefault(name, routine)

    def __contains__(self, name: object) -> bool:
        return super().__contains__(name) or ufuncs.parse(str(name)) is not None


_FAMILIES = sorting, selection, products, fourier, solvers, decompositions, matrix_functions, sampling
ROUTINES = _Routines((name, routine) for family in _FAMILIES for name, routine in family.ROUTINES.items())
