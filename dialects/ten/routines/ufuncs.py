"""The inner loop of any elementwise ufunc, such as `scipy.special.j0`, as a routine.

Its name, `ufunc.j0.d.d`, has the letters of the operands' dtypes and of the results'. An operand is a vector,
or a scalar that serves every element.
"""

import importlib
from dataclasses import dataclass
from itertools import count

import numpy as np

from tenfold.dialects.base import require
from tenfold.dialects.ten.routines.routine import Array, Effort
from tenfold.dialects.types import ArrayType, Shape, array_type

PREFIX = "ufunc."
_HOMES = ("numpy", "scipy.special")
_WORK_OF_AN_ELEMENT = 100
_known: dict[str, np.ufunc] = {}


@dataclass(frozen=True)
class UfuncLoop:
    ufunc: np.ufunc
    takes: str
    gives: str

    def infer(self, *operands: ArrayType) -> tuple[ArrayType, ...]:
        shapes = {x.shape for x in operands} - {()}
        fits = [x.dtype for x in operands] == list(map(np.dtype, self.takes))
        require(fits and len(shapes) < 2, f"takes scalars, or vectors of one length, of {self.takes!r}")
        return tuple(array_type(next(iter(shapes), ()), np.dtype(letter)) for letter in self.gives)

    def effort(self, *shapes: Shape) -> Effort:
        longest = max(shapes, key=len)
        return Effort(_WORK_OF_AN_ELEMENT * (longest or (1,))[0], (0,) if all(shapes) else ())

    def run(self, *operands: Array) -> tuple[Array, ...]:
        results = self.ufunc(*operands, signature=f"{self.takes}->{self.gives}")
        return tuple(map(np.asarray, results if self.ufunc.nout > 1 else [results]))


def routine_for(ufunc: np.ufunc, dtypes: tuple[np.dtype, ...]) -> str:
    """The name of the loop for these dtypes, the operands' first."""
    stem = ufunc.__name__.replace(".", "_")
    names = (f"{stem}#{n}" if n else stem for n in count())
    name = next(name for name in names if _known.setdefault(name, _find(name) or ufunc) is ufunc)
    letters = "".join(dtype.char for dtype in dtypes)
    return f"{PREFIX}{name}.{letters[: ufunc.nin]}.{letters[ufunc.nin :]}"


def parse(routine: str) -> UfuncLoop | None:
    if not routine.startswith(PREFIX) or routine.count(".") != 3:
        return None
    _, name, takes, gives = routine.split(".")
    ufunc = _find(name)
    is_valid = ufunc is not None and (len(takes), len(gives)) == (ufunc.nin, ufunc.nout)
    return UfuncLoop(ufunc, takes, gives) if ufunc and is_valid else None


def _find(name: str) -> np.ufunc | None:
    found = (getattr(importlib.import_module(home), name, None) for home in _HOMES)
    return _known.get(name) or next((x for x in found if isinstance(x, np.ufunc)), None)
