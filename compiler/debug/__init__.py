"""Aids for finding mistakes in compiled code."""

from tenfold.debug.callbacks import callback, print
from tenfold.debug.gradients import check_grads
from tenfold.debug.graphs import graph
from tenfold.debug.names import intermediates, named, scope
from tenfold.debug.nans import check_nans
from tenfold.debug.shapes import assert_shape

__all__ = [
    "assert_shape",
    "callback",
    "check_grads",
    "check_nans",
    "graph",
    "intermediates",
    "named",
    "print",
    "scope",
]
