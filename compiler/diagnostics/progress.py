"""A line on the terminal that says what a long compilation is doing, and goes away when it ends."""

import os
import shutil
import sys
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import TextIO

from tenfold.runtime.locks import FREE_THREADED

DELAY, INTERVAL = 1.0, 0.2
_ERASE_LINE = "\r\x1b[K"
_PHASES = {
    "tenfold.frontend": "tracing",
    "tenfold.passes.autodiff": "differentiating",
    "tenfold.passes.vmap": "batching",
    "tenfold.passes.lower": "fusing",
    "tenfold.passes": "optimizing",
    "tenfold.codegen": "writing kernels",
    "tenfold.runtime.native": "generating machine code",
}


@contextmanager
def showing_progress(name: str, terminal: TextIO) -> Iterator[None]:
    if os.environ.get("TERM") == "dumb":
        yield
        return
    done, worker, began = threading.Event(), threading.get_ident(), time.monotonic()

    def show() -> None:
        if done.wait(DELAY):
            return
        # A terminal that has gone away must not add a second error to the user's.
        with suppress(OSError, ValueError):
            while not done.is_set():
                line = f"tenfold: compiling {name}, {time.monotonic() - began:.0f} s: {_phase(worker)}"
                print(
                    _ERASE_LINE + line[: shutil.get_terminal_size().columns - 1],
                    end="",
                    file=terminal,
                    flush=True,
                )
                done.wait(INTERVAL)
            print(_ERASE_LINE, end="", file=terminal, flush=True)

    (watcher := threading.Thread(target=show, name="tenfold progress", daemon=True)).start()
    try:
        yield
    finally:
        done.set()
        watcher.join()


def _phase(thread: int) -> str:
    """Read from the thread's stack, so that the compiler need not report anything."""
    if FREE_THREADED:
        return "working"  # Without a GIL, reading a running thread's frames can crash.
    frame, modules = sys._current_frames().get(thread), []
    while frame is not None:
        modules.append(str(dict.get(frame.f_globals, "__name__")))
        frame = frame.f_back
    phases = (phase for prefix, phase in _PHASES.items() if any(x.startswith(prefix) for x in modules))
    return next(phases, "loading")
