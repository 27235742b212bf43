"""What the functions of `tenfold.special` do with arrays of run-time size."""

import math
from typing import Any

from tenfold import special
from tenfold.frontend.bounded.array import bounded, parts
from tenfold.frontend.bounded.rules import UNHANDLED, as_usual, rule
from tenfold.frontend.promotion import result_type
from tenfold.frontend.registry import Function
from tenfold.frontend.tracer import asarray
from tenfold.numpy.bounded.elementwise import lined_up
from tenfold.numpy.bounded.reductions import left_by, refilled
from tenfold.numpy.conventions import axis_tuple
from tenfold.numpy.typing import Axes

rule(special.softmax, special.log_softmax)(as_usual)


@rule(*special.UFUNCS)
def _special(function: Function, /, *operands: Any, **keywords: Any) -> Any:
    if keywords or len(operands) != (2 if function.__name__ == "xlogy" else 1):
        return UNHANDLED
    padded, extents = lined_up(operands)
    return bounded(function(*padded), extents)


@rule(special.logsumexp)
def _logsumexp(
    function: Function,
    /,
    a: Any,
    axis: Axes | None = None,
    b: Any = None,
    keepdims: bool = False,
    **others: Any,
) -> Any:
    if b is not None or others:
        return UNHANDLED
    axes = axis_tuple(axis, a.ndim)
    total = function(refilled(asarray(a, result_type(a, 1.0)), -math.inf, axes), axis, keepdims=keepdims)
    return bounded(total, left_by(parts(a)[1], axes, keepdims))
