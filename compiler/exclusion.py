"""One thread at a time does the parts of compiling that run none of the user's code."""

import os
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cached_property
from typing import TYPE_CHECKING, Any

# Its lock is taken inside ours, and `fork` takes them in reverse order of import.
import tenfold.runtime.native  # noqa: F401
from tenfold.errors import NestingError
from tenfold.runtime.collector import seldom_collecting

__all__ = ["exclusive_property", "exclusively"]

_DEEPEST_RECURSION = 10_000

# `fork` waits for it. A child would otherwise inherit the locks of imports and properties that never finish.
_lock = threading.RLock()
os.register_at_fork(before=_lock.acquire, after_in_parent=_lock.release)
os.register_at_fork(after_in_child=_lock._at_fork_reinit)  # type: ignore[attr-defined]


@contextmanager
def exclusively() -> Iterator[None]:
    """The block may also recurse more deeply than usual: a sum of many terms is a deep tree."""
    with _lock, seldom_collecting():
        usual = sys.getrecursionlimit()
        try:
            sys.setrecursionlimit(max(usual, _DEEPEST_RECURSION))
            yield
        except RecursionError:
            raise NestingError from None
        finally:
            # After Ctrl-C, an inner block may be closed later than the one around it.
            if usual < _DEEPEST_RECURSION:
                sys.setrecursionlimit(usual)


if TYPE_CHECKING:
    exclusive_property = cached_property
else:

    class exclusive_property(cached_property):
        def __get__(self, instance: Any, owner: type | None = None) -> Any:
            with exclusively():
                return super().__get__(instance, owner)
