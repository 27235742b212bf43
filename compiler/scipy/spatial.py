"""`scipy.spatial.distance`."""

from typing import Any

import numpy as np
import scipy.spatial.distance

from tenfold.scipy.lowering import floats, leave_to_the_host, lowers

_METRICS = "euclidean", "sqeuclidean", "cityblock", "chebyshev", "minkowski", "cosine"


def _distances(u: Any, v: Any, metric: str, p: Any) -> Any:
    """Along the last axis."""
    if metric == "cosine":
        cosines = (u * v).sum(-1) / (np.sqrt((u * u).sum(-1)) * np.sqrt((v * v).sum(-1)))
        return 1 - np.clip(cosines, -1, 1)
    gaps = u - v
    if metric == "sqeuclidean":
        return (gaps * gaps).sum(-1)
    if metric == "euclidean" or (metric == "minkowski" and p == 2):
        # A point is no distance from itself wherever it lies, so that has the derivative 0.
        squares = (gaps * gaps).sum(-1)
        return np.where(squares == 0, 0.0, np.sqrt(np.where(squares == 0, 1.0, squares)))
    if metric == "chebyshev" or (metric == "minkowski" and p == np.inf):
        return np.fmax.reduce(abs(gaps), -1, initial=0.0)
    return abs(gaps).sum(-1) if metric == "cityblock" else (abs(gaps) ** p).sum(-1) ** (1 / p)


def _points(x: Any, metric: Any, p: Any) -> Any:
    x = floats(x, "fiub")
    leave_to_the_host(unless=isinstance(metric, str) and metric in _METRICS and x.ndim == 2 and p > 0)
    return x.astype(np.float64)


@lowers(scipy.spatial.distance.cdist)
def cdist(XA: Any, XB: Any, metric: Any = "euclidean", *, p: Any = 2) -> Any:
    a, b = _points(XA, metric, p), _points(XB, metric, p)
    leave_to_the_host(unless=a.shape[1] == b.shape[1])
    return _distances(a[:, None], b[None], metric, p).copy()


@lowers(scipy.spatial.distance.pdist)
def pdist(X: Any, metric: Any = "euclidean", *, p: Any = 2) -> Any:
    x = _points(X, metric, p)
    positions = np.arange(len(x))
    first, second = np.nonzero(positions[:, None] < positions)
    return _distances(x[first], x[second], metric, p)
