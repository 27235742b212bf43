"""`np.nonzero` and its kin. Each position stays where its element is, so nothing is compacted."""

from typing import Any

import numpy as np

from tenfold.dialects.dtypes import BOOL
from tenfold.dialects.ten import Value
from tenfold.frontend.bounded.array import Bounded, bounded, parts
from tenfold.frontend.bounded.extents import Mask, filled, whole
from tenfold.frontend.trace import current_trace
from tenfold.frontend.tracer import Tracer


def varies(x: Tracer) -> bool:
    """Whether the contents may differ from one call to the next."""
    return isinstance(x, Bounded) or current_trace().sources(x.read()) != frozenset()


def _found(a: Any) -> tuple[list[Value], Mask]:
    """Each element's index along each axis, flattened, and which of the elements are not zero."""
    padded, extents = parts(a)
    truth, flat = filled(padded.read().cast(BOOL), extents, False), (padded.size,)
    ranks = [x.rank().broadcast(padded.shape, (axis,)).reshape(flat) for axis, x in enumerate(extents)]
    return ranks, Mask(truth.reshape(flat))


def nonzero(a: Tracer) -> tuple[Tracer, ...]:
    if not varies(a):
        return tuple(map(Tracer.constant, np.nonzero(a.concrete())))
    if not a.ndim:
        raise ValueError("Calling nonzero on 0d arrays is not allowed. Use np.atleast_1d(scalar).nonzero()")
    ranks, mask = _found(a)
    return tuple(bounded(Tracer.fresh(rank), [mask]) for rank in ranks)


def flatnonzero(a: Tracer) -> Tracer:
    return nonzero(a.flatten() if a.ndim else a[None])[0]


def argwhere(a: Tracer) -> Tracer:
    if not varies(a):
        return Tracer.constant(np.argwhere(a.concrete()))
    if not a.ndim:
        return argwhere(a[None])[:, :0]
    ranks, mask = _found(a)
    table = ranks[0].builder.concatenate([rank.reshape((mask.size, 1)) for rank in ranks], 1)
    return bounded(Tracer.fresh(table, order="F"), [mask, whole(a.ndim)])
