"""Arrays whose memory a library's object holds too, such as the `data` of a sparse matrix.

The trace has a copy, which passes for that memory only as long as neither side writes. A write by the trace
is refused at once. One by the library shows when the trace next reads its copy.
"""

from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tenfold.frontend.tracer import Tracer

_DEEPEST = 3


def share(tracer: Tracer, array: NDArray[Any]) -> Tracer:
    """Note that `tracer` and `array`, which now hold the same, are meant to be the same memory."""
    storage, contents = tracer.storage, array.tobytes()
    earlier = storage.is_outdated or bool
    storage.exported = True
    if array.flags.writeable or array.base is not None:
        storage.is_outdated = lambda: array.tobytes() != contents or earlier()
    return tracer


def arrays_in(objects: Iterable[Any], depth: int = _DEEPEST) -> Iterator[NDArray[Any]]:
    """The arrays among `objects` and their attributes."""
    for found in objects:
        if issubclass(type(found), np.ndarray):
            yield found
        if depth and type(found) in (tuple, list):
            yield from arrays_in(found, depth - 1)
        elif depth and not issubclass(type(found), type) and type(found).__dictoffset__:
            yield from arrays_in(vars(found).values(), depth - 1)
