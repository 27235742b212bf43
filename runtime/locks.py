"""Mutual exclusion in generated code, for the few words that the GIL guards where there is one."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager

from llvmlite import ir

from tenfold.runtime.scaffold import I32, call, forever, i64

__all__ = ["FREE_THREADED", "holding", "lock", "unlock"]

FREE_THREADED = "t" in sys.abiflags
"""Whether this Python can run without the GIL. In any other, a lock is no code at all."""


def lock(builder: ir.IRBuilder, word: ir.Value) -> None:
    """Take the spin lock in a 64-bit word that starts as zero.

    The holder must not call Python. Then it is never paused for a collection or a `fork`, so nobody waits
    long, and no child inherits a lock that is taken.
    """
    if FREE_THREADED:
        with forever(builder) as leave_if:
            leave_if(builder.icmp_unsigned("==", builder.atomic_rmw("xchg", word, i64(1), "acquire"), i64(0)))
            call(builder, "sched_yield", I32, [])


def unlock(builder: ir.IRBuilder, word: ir.Value) -> None:
    if FREE_THREADED:
        builder.atomic_rmw("xchg", word, i64(0), "release")


@contextmanager
def holding(builder: ir.IRBuilder, word: ir.Value) -> Iterator[None]:
    """For a block that is left only at its end."""
    lock(builder, word)
    yield
    unlock(builder, word)
