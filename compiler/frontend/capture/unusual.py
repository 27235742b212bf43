"""Arguments that the program sees as plain arrays, though they are byte-swapped, unaligned or memory-mapped.

What the function asks about such an argument is answered from the real one, which the guards fix. What it
asks about a view of one is refused where the tracer's answer might be wrong.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import numpy as np

from tenfold.errors import CompileError
from tenfold.frontend.capture.inputs import Buffer
from tenfold.frontend.tracer import Tracer

if TYPE_CHECKING:
    from tenfold.frontend.capture.tracing import CapturingTrace

_OF_THE_FILE = ("filename", "mode", "offset", "flush")


def _buffer(trace: CapturingTrace, x: Any) -> Buffer | None:
    """The argument behind `x`, if that is an unusual one."""
    buffer = trace.inputs.buffers.get(x.storage) if type(x) is Tracer else None
    return buffer if buffer and (buffer.copied or _is_mapped(buffer)) else None


def _is_mapped(buffer: Buffer) -> bool:
    return type(buffer.origin.value) is np.memmap


def _refusal(what: str, buffer: Buffer) -> CompileError:
    return CompileError(
        f"Tenfold cannot compile {what} here: `{buffer.origin.name}` is byte-swapped, unaligned or a memmap.",
        "Do that outside the compiled function, or pass an ordinary array.",
    )


def type_of(trace: CapturingTrace, x: Tracer) -> type:
    if (buffer := _buffer(trace, x)) is None or not _is_mapped(buffer):
        return x.python_type
    if origin := trace.outside.origin_of(x):
        return type(origin.value)
    if id(x) in trace.inputs.plain_views:
        return np.ndarray
    raise _refusal("a question about the type of a view", buffer)


def as_plain_array(trace: CapturingTrace, convert: Callable[..., Any], /, *args: Any, **keywords: Any) -> Any:
    """`np.asarray`, which makes another object of a memmap."""
    x = convert(*args, **keywords)
    if (buffer := _buffer(trace, x)) is not None and _is_mapped(buffer):
        x = x.through(x.window)
        trace.inputs.plain_views[id(x)] = x
    return x


def native(trace: CapturingTrace, value: Any) -> Any:
    """`value`, unless it is the dtype of a byte-swapped argument. New arrays are made in native order."""
    is_swapped = isinstance(value, np.dtype) and not value.isnative
    is_arguments = is_swapped and any(origin.value.dtype is value for origin, _ in trace.inputs.arrays)
    return value.newbyteorder() if is_arguments else value


def owner(trace: CapturingTrace, x: Tracer) -> Any:
    """What to read or write an attribute of in place of `x`."""
    return x if (buffer := _buffer(trace, x)) is None else _Attributes(trace, x, buffer)


class _Attributes:
    def __init__(self, trace: CapturingTrace, x: Tracer, buffer: Buffer) -> None:
        object.__setattr__(self, "subject", (trace, x, buffer))

    def __getattribute__(self, name: str) -> Any:
        trace, x, buffer = object.__getattribute__(self, "subject")
        real = buffer.origin.value
        if _is_mapped(buffer) and name in _OF_THE_FILE:
            raise _refusal(f"`{name}`", buffer)
        if not buffer.copied:
            return getattr(x, name)
        if not real.dtype.isnative:
            if name == "dtype":
                return real.dtype if x.dtype == buffer.storage.value.dtype else x.dtype.newbyteorder()
            if name in ("view", "tobytes"):
                raise _refusal(f"`{name}`", buffer)
            if name == "astype":
                return lambda dtype, *args, **keywords: x.astype(native(trace, dtype), *args, **keywords)
        is_as_laid_out = real.strides == buffer.storage.strides and (real.flags.aligned or name != "flags")
        if name in ("strides", "flags") and not is_as_laid_out:
            if trace.outside.origin_of(x) is None:
                raise _refusal(f"the {name} of a view", buffer)
            return real.strides if name == "strides" else _flags(x, real)
        return getattr(x, name)

    def __setattr__(self, name: str, value: Any) -> None:
        setattr(object.__getattribute__(self, "subject")[1], name, value)


def _flags(x: Tracer, real: Any) -> Any:
    flags = x.through(x.window._replace(strides=real.strides)).flags
    flags.aligned = real.flags.aligned
    return flags
