"""The types of the libraries' arguments.

Each is what the user writes. While tracing, a number or a flag may be a tracer that stands for one.
`ArrayLike` is NumPy's own: tracers and Tensors belong to it, since they have `__array__`.
"""

from collections.abc import Sequence
from typing import Any, Literal, TypeAlias

import numpy as np
from numpy.typing import ArrayLike, DTypeLike, NDArray

from tenfold.frontend.foreign import ForeignArray
from tenfold.frontend.tracer import Tracer

__all__ = ["ArrayLike", "Axes", "Axis", "Casting", "DTypeLike", "Int", "Padding", "ShapeLike", "Writable"]

Int: TypeAlias = int | np.integer[Any]
Axis: TypeAlias = Int
Axes: TypeAlias = Axis | Sequence[Axis]
"""One axis or several."""
ShapeLike: TypeAlias = Int | Sequence[Int]
Padding: TypeAlias = str | int | Sequence[int | Sequence[int]]
"""A name such as `"same"`, one amount for all sides, or an amount or a pair for each axis."""
Casting: TypeAlias = Literal["no", "equiv", "safe", "same_kind", "unsafe"]

Writable: TypeAlias = NDArray[Any] | Tracer | ForeignArray
"""An array that a function can fill, as opposed to something that it can convert to one."""
