"""Keeps Ctrl-C out of code that an exception would leave half done."""

import signal
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from types import FrameType

__all__ = ["signals_deferred"]

_OFTEN_RAISING = signal.SIGINT, signal.SIGALRM, signal.SIGTERM


@contextmanager
def signals_deferred() -> Iterator[None]:
    """Python's handlers for Ctrl-C, timeouts and termination run when the block ends."""
    handlers: dict[int, Callable[[int, FrameType | None], object]] = {}
    arrived: list[int] = []
    is_over = False

    def defer(number: int, frame: FrameType | None) -> None:
        # This stays installed if another signal interrupts the restoring.
        if is_over:
            handlers[number](number, frame)
        else:
            arrived.append(number)

    try:
        # Only the main thread may set a handler, and only it runs one.
        with suppress(ValueError):
            for number in _OFTEN_RAISING:
                if callable(handler := signal.getsignal(number)):
                    handlers[number] = handler
                    signal.signal(number, defer)
        yield
    finally:
        is_over = True
        with suppress(ValueError):
            for replaced, original in handlers.items():
                signal.signal(replaced, original)
        for waiting in arrived:
            handlers[waiting](waiting, None)
