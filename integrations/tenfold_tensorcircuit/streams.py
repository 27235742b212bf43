"""Where the implicit random numbers come from, outside a trace and in each block of one."""

import secrets
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from functools import reduce
from itertools import count
from typing import Any

import numpy as np

from tenfold import random


def key_from(seed: Any) -> Any:
    """`seed` is an integer, a key, or None for one from the system."""
    if seed is None:
        return np.frombuffer(secrets.token_bytes(8), np.uint32).copy()
    return seed if np.ndim(seed) else random.key(seed)


class Stream:
    """The keys below `path` in the tree of `root`'s splits. It emits nothing until a key is drawn."""

    def __init__(self, root: Any, path: tuple[Any, ...] = ()) -> None:
        self.restart(root, path)

    def restart(self, root: Any, path: tuple[Any, ...] = ()) -> None:
        self.root, self._path, self.advance = root, path, count().__next__

    def draw(self) -> Any:
        return reduce(_child, (*self._path, self.advance()), self.root)

    def branches(self) -> Callable[[Any], "Stream"]:
        """A new stream for each number, which may be a tracer."""
        root, path = self.root, (*self._path, self.advance())
        return lambda number: Stream(root, (*path, number))


def _child(key: Any, number: Any) -> Any:
    """`split(key, number + 1)[number]`."""
    generator = random.Generator(key)
    generator.state[2], generator.state[3] = divmod(number, 2**32)
    return generator.key()


_OUTERMOST = Stream(key_from(None))
_current: ContextVar[Stream] = ContextVar("stream")


def current() -> Stream:
    return _current.get(_OUTERMOST)


@contextmanager
def using(stream: Stream) -> Iterator[None]:
    token = _current.set(stream)
    try:
        yield
    finally:
        _current.reset(token)
