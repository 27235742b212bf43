"""Automatic differentiation, for `passes/differentiation.py`. Importing it registers every rule."""

from tenfold.passes.autodiff import (  # noqa: F401
    arrays,
    branches,
    calls,
    custom,
    elementwise,
    loops,
    routines,
    scans,
    watches,
    windows,
)
