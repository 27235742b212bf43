"""NumPy's functions for traced arrays. While tracing, `np.f` reaches the `f` of this package.

Outside a trace they run at once, on NumPy arrays or Tensors. This is also the Array API's namespace.
"""
# ruff: noqa: F403

from typing import Any

import numpy as _np

from tenfold.dialects import dtypes as _dtypes
from tenfold.frontend.protocols import API_VERSIONS as _API_VERSIONS
from tenfold.numpy import (
    addressing,
    applying,
    bits,
    calculus,
    creation,
    diagonals,
    einstein,
    elementwise,
    fft,
    histograms,
    inspection,
    joining,
    linalg,
    masks,
    moments,
    nans,
    padding,
    polynomials,
    products,
    quantiles,
    ranges,
    reductions,
    segments,
    sets,
    shapes,
    sorting,
    standard,
    ufuncs,
)
from tenfold.numpy.addressing import *
from tenfold.numpy.bits import *
from tenfold.numpy.calculus import *
from tenfold.numpy.creation import *
from tenfold.numpy.diagonals import *
from tenfold.numpy.einstein import *
from tenfold.numpy.elementwise import *
from tenfold.numpy.histograms import *
from tenfold.numpy.inspection import *
from tenfold.numpy.joining import *
from tenfold.numpy.linalg import fitting
from tenfold.numpy.linalg.fitting import *
from tenfold.numpy.masks import *
from tenfold.numpy.moments import *
from tenfold.numpy.nans import *
from tenfold.numpy.padding import *
from tenfold.numpy.polynomials import *
from tenfold.numpy.products import *
from tenfold.numpy.quantiles import *
from tenfold.numpy.ranges import *
from tenfold.numpy.reductions import *
from tenfold.numpy.sets import *
from tenfold.numpy.shapes import *
from tenfold.numpy.sorting import *
from tenfold.numpy.standard import *

_FAMILIES = (
    addressing, applying, bits, calculus, creation, diagonals, einstein, elementwise, fitting, histograms,
    inspection, joining, masks, moments, nans, padding, polynomials, products, quantiles, ranges, reductions,
    segments, sets, shapes, sorting, standard,
)  # fmt: skip

# The names that come from tables: the ufuncs, the scalar types and the constants.
_TABULATED: dict[str, Any] = {
    **ufuncs.UFUNCS,
    **{dtype.name: dtype.type for dtype in _dtypes.NUMPY_DTYPES.values()},
    **{name: getattr(_np, name) for name in ("e", "euler_gamma", "inf", "nan", "newaxis", "pi")},
    "fft": fft,
    "linalg": linalg,
}
globals().update(_TABULATED)

__array_api_version__ = _API_VERSIONS[-1]
__array_namespace_info__ = standard.Info

__all__ = sorted(["bfloat16", *_TABULATED, *(name for family in _FAMILIES for name in family.__all__)])


def __getattr__(name: str) -> Any:
    if name != "bfloat16":
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return _dtypes.bfloat16().type
