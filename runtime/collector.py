"""Keeps Python's cycle collector from walking the whole heap while the compiler builds its graphs."""

import gc
import sys
from collections.abc import Iterator
from contextlib import contextmanager

__all__ = ["seldom_collecting"]

_ALLOCATIONS_BETWEEN_COLLECTIONS = 200_000


@contextmanager
def seldom_collecting() -> Iterator[None]:
    """At the usual pace, collections find nearly everything alive and take up to half of a first call."""
    usual, modules = gc.get_threshold()[0], len(sys.modules)
    if not 0 < usual < _ALLOCATIONS_BETWEEN_COLLECTIONS:
        # The user, or a compilation around or beside this one, has slowed it already.
        yield
        return
    try:
        gc.set_threshold(_ALLOCATIONS_BETWEEN_COLLECTIONS)
        yield
    finally:
        try:
            if len(sys.modules) > modules and not gc.get_freeze_count():
                # What imports have made is here to stay. This moves it to the oldest generation, unexamined.
                gc.freeze()
                gc.unfreeze()
        finally:
            # Also if Ctrl-C strikes meanwhile.
            if gc.get_threshold()[0] == _ALLOCATIONS_BETWEEN_COLLECTIONS:
                gc.set_threshold(usual)
