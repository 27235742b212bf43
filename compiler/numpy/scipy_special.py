"""Lets `scipy.special` reach `tenfold.special`. The registry loads this after the user has imported SciPy."""

from collections.abc import Callable
from functools import wraps
from typing import Any

import numpy as np
import scipy.special

from tenfold import special
from tenfold.frontend.promotion import is_weak, python_type_of
from tenfold.frontend.registry import implements
from tenfold.frontend.tracer import asarray


def _with_loop_of(ufunc: np.ufunc, function: Callable[..., Any]) -> Callable[..., Any]:
    """Compute in the precision that this SciPy would choose, which has changed between its versions."""

    @wraps(function)
    def stand_in(*args: Any, dtype: Any = None, **keywords: Any) -> Any:
        if dtype is None and len(args) >= ufunc.nin:
            given = (python_type_of(x) if is_weak(x) else asarray(x).dtype for x in args[: ufunc.nin])
            dtype = ufunc.resolve_dtypes((*given, None))[-1]
        return function(*args, dtype=dtype, **keywords)

    return stand_in


for _name in special.__all__:
    _theirs, _ours = getattr(scipy.special, _name), getattr(special, _name)
    implements(_theirs)(_with_loop_of(_theirs, _ours) if isinstance(_theirs, np.ufunc) else _ours)
