"""Reasoning about integers, for the front end, the passes and the code generators alike.

Each analysis of integers is an abstract interpretation: it runs the program on descriptions of values, and
every description holds all that the value might be. See Cousot and Cousot, "Abstract interpretation: a
unified lattice model for static analysis of programs by construction or approximation of fixpoints", 1977.
There are two domains of descriptions, and one way to state a fact:

    intervals.py      `Interval`     0 <= i <= 9        cheap, but `i - i` is anything from -9 to 9
    forms.py          `AffineForm`   2 * i + j - 1      relates values, so `i - i` is 0
    index.py          `Index`        (4 * i + j) mod 6  the form over loop variables, as MLIR's `AffineExpr`
    inequalities.py   `Inequality`   i + 1 <= n         the normal form of `<`, `<=`, `>` and `>=`
    sizes.py          `Size`         n * m - 2          stands for a number in any of those
    transfer.py                      what each primitive does to forms and to intervals

All of it is exact arithmetic on Python's ints. A machine's integers wrap, so a client checks that a result
lies within its dtype's interval, and otherwise knows no more than that interval.

The package knows no ops, only their names, so that the types of any dialect may use it.
"""

from tenfold.dialects.affine.forms import AffineForm
from tenfold.dialects.affine.index import Index, Var
from tenfold.dialects.affine.inequalities import Inequality, inequality
from tenfold.dialects.affine.intervals import I64, U64, UNBOUNDED, Interval, hull
from tenfold.dialects.affine.transfer import INTERVAL_RULES, form_of, interval_of, truth_of

__all__ = [
    "I64", "INTERVAL_RULES", "U64", "UNBOUNDED", "AffineForm", "Index", "Inequality", "Interval", "Var",
    "form_of", "hull", "inequality", "interval_of", "truth_of",
]  # fmt: skip
