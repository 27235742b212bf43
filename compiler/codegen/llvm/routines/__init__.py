"""Native code for the routines of `ten.library`, which runs without the GIL and on all threads.

Each family takes the shapes and dtypes at which it beats the way through Python. That way stays behind it in
the program, for the data that it gives up on.
"""

from collections.abc import Sequence

from tenfold.codegen.llvm.routines.batches import Batches, Operand
from tenfold.dialects.ten.routines import ROUTINES
from tenfold.dialects.ten.routines.fourier import Fourier
from tenfold.dialects.ten.routines.solvers import TRANSPOSED
from tenfold.dialects.ten.routines.sorting import Partition, Select, Sort
from tenfold.dialects.ten.routines.ufuncs import UfuncLoop

__all__ = ["Batches", "Operand", "emit_natively"]


def emit_natively(batches: Batches, name: str, arrays: Sequence[Operand]) -> bool:
    """Takes the operands and then the results. Tells whether it has emitted anything."""
    from tenfold.codegen.llvm.routines import elimination, fourier, selection, sorting, spectra, ufuncs

    match routine := ROUTINES[name]:
        case Fourier():
            return fourier.emit(batches, routine, *arrays)
        case Select():
            return selection.emit(batches, *arrays)
        case Sort() | Partition():
            return sorting.emit(batches, name, *arrays)
        case UfuncLoop():
            return ufuncs.emit(batches, name, routine, *arrays)
    if name.removesuffix(TRANSPOSED) in elimination.ALGORITHMS:
        return elimination.emit(batches, name, *arrays)
    return name in spectra.GUFUNCS and spectra.emit(batches, name, *arrays)
