"""The one-thread kernels that let the host run ahead of the device.

A loop that the host does not watch has a *stop word*. Each of its kernels returns at once when that is set,
so all memory stays as it was when the loop ended, or when a check failed.
"""

from collections.abc import Sequence
from functools import cache, partial

import numpy as np

from tenfold.codegen.triton import binaries
from tenfold.dialects.dtypes import BOOL, INDEX
from tenfold.runtime.devices.launch_plan import Configuration, Kernel, Pointer

ENDED = -1
"""The stop word of a loop that has ended. A positive one is the number of the check that failed."""
STOP = Pointer(INDEX, 1, written=False, aligned=False)


def _kernel(
    name: str, pointers: dict[str, Pointer], lines: Sequence[str], values: Sequence[str] = ()
) -> Kernel:
    imports = "import triton\nimport triton.language as tl\n"
    head = f"{imports}\n\n@triton.jit\ndef {name}({', '.join([*pointers, *values])}):"
    configuration = Configuration("\n    ".join([head, *lines]) + "\n", (1, 1, 1), warps=1, stages=1)
    typed = tuple(pointers.values())
    return Kernel(
        name, typed, (configuration,), partial(binaries.build, name, typed, False), sizes=tuple(values)
    )


@cache
def clear() -> Kernel:
    return _kernel(
        "clear", {"stop_ptr": STOP._replace(written=True)}, ["tl.store(stop_ptr, tl.full((), 0, tl.int64))"]
    )


@cache
def gate(dtype: np.dtype[np.generic], status: int) -> Kernel:
    """Sets the stop word, unless it is set already, where a bool is false or an int64 is positive."""
    lines = [
        f"stops = (tl.load(stop_ptr) == 0) & (tl.load(value_ptr) {'== 0' if dtype == BOOL else '> 0'})",
        "tl.debug_barrier()",
        f"tl.store(stop_ptr, tl.full((), {status}, tl.int64), mask=stops)",
    ]
    pointers = {"stop_ptr": STOP._replace(written=True), "value_ptr": STOP._replace(dtype=dtype)}
    return _kernel("gate", pointers, lines)


@cache
def setter(words: int) -> Kernel:
    """Parameters travel with the launch, where a copy from the host would block."""
    lines = [f"tl.store(words_ptr + {n}, word{n})" for n in range(words)]
    pointers = {"words_ptr": Pointer(INDEX, words, written=True, aligned=False)}
    return _kernel("set_scalars", pointers, lines, [f"word{n}" for n in range(words)])
