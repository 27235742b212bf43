"""Stand-ins for `scipy.stats`. The registry loads this after the user has imported that."""

from typing import Any

import numpy as np
import scipy.stats

from tenfold.frontend.promotion import result_type
from tenfold.frontend.registry import implements
from tenfold.frontend.tracer import Tracer, asarray
from tenfold.numpy.conventions import require_all, require_choice
from tenfold.numpy.typing import ArrayLike, Axes


@implements(scipy.stats.zscore)
def zscore(a: ArrayLike, axis: Axes | None = 0, ddof: float = 0, nan_policy: str = "propagate") -> Tracer:
    return zmap(a, a, axis, ddof, nan_policy)


@implements(scipy.stats.zmap)
def zmap(
    scores: ArrayLike,
    compare: Any,
    axis: Axes | None = 0,
    ddof: float = 0,
    nan_policy: str = "propagate",
) -> Tracer:
    require_choice("nan_policy", nan_policy, ("propagate", "omit", "raise"))
    are_the_same, dtype = scores is compare, result_type(asarray(scores), asarray(compare), 1.0)
    scores, compare = asarray(scores, dtype), asarray(compare, dtype)
    if nan_policy == "raise":
        require_all(~np.isnan(compare), ValueError, "The input contains nan values")
    mean_of: Any
    spread_of: Any
    mean_of, spread_of = (np.nanmean, np.nanstd) if nan_policy == "omit" else (np.mean, np.std)
    mean, spread = mean_of(compare, axis, keepdims=True), spread_of(compare, axis, ddof=ddof, keepdims=True)
    if are_the_same:
        # A spread as small as the mean's rounding error is that of a constant.
        spread = np.where(spread <= abs(np.finfo(dtype).eps * mean), np.nan, spread)
    return (scores - mean) / spread
