"""What the linear filters share."""

from typing import Any

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view


def padded(x: Any, widths: Any, padding: Any, fill: Any) -> Any:
    return np.pad(x, widths, constant_values=fill) if padding == "constant" else np.pad(x, widths, padding)


def correlated(x: Any, weights: Any) -> Any:
    return np.tensordot(sliding_window_view(x, weights.shape), weights, weights.ndim)
