"""Arguments that the program sees as plain arrays, though they are byte-swapped, unaligned or memory-mapped.

What the function asks about such an argument is answered from the real one, which the guards fix. What it
asks about a view of one is refused where the tracer's answer might be wrong.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import numpy as np

from tenfold.errors import CompileError
from tenfold.frontend.capture.inputs import ParameterMemory
from tenfold.frontend.sizes import shown
from tenfold.frontend.tracer import Tracer

if TYPE_CHECKING:
    from tenfold.frontend.capture.tracing import CapturingTrace

_OF_THE_FILE = ("filename", "mode", "offset", "flush")


def _buffer(trace: CapturingTrace, x: Any) -> ParameterMemory | None:
    """The argument behind `x`, if that is an unusual one."""
    buffer = trace.inputs.buffers.get(x.storage) if type(x) is Tracer else None
    return buffer if buffer and (buffer.copied or _is_mapped(buffer)) else None


def _is_mapped(buffer: ParameterMemory) -> bool:
    return type(buffer.origin.value) is np.memmap


def _refusal(what: str, buffer: ParameterMemory) -> CompileError:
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
    return value.newbyteorder() if is_swapped and value.newbyteorder() in trace.inputs.swapped else value


def require_not_of_a_file(trace: CapturingTrace, x: Any, name: str) -> None:
    if name in _OF_THE_FILE and (buffer := _buffer(trace, x)) and _is_mapped(buffer):
        raise _refusal(f"`{name}`", buffer)


def owner(trace: CapturingTrace, x: Tracer) -> Any:
    """What to read or write an attribute of in place of `x`."""
    return _Attributes(trace, x) if trace.inputs.swapped or _buffer(trace, x) else x


class _Attributes:
    def __init__(self, trace: CapturingTrace, x: Tracer) -> None:
        object.__setattr__(self, "subject", (trace, x))

    def __getattribute__(self, name: str) -> Any:
        return _attribute(*object.__getattribute__(self, "subject"), name=name)

    def __setattr__(self, name: str, value: Any) -> None:
        setattr(object.__getattribute__(self, "subject")[1], name, value)


def _attribute(trace: CapturingTrace, x: Tracer, *, name: str) -> Any:
    buffer = _buffer(trace, x)
    # A new array may be a copy of one that is byte-swapped, which NumPy would leave so.
    may_be_swapped = buffer is not None or x.storage not in trace.inputs.buffers
    if name in ("view", "tobytes") and may_be_swapped and x.dtype in trace.inputs.swapped:
        raise _refusal(f"`{name}`", trace.inputs.swapped[x.dtype])
    require_not_of_a_file(trace, x, name)
    if buffer and buffer.copied and name in ("dtype", "strides", "flags"):
        return _layout(trace, x, buffer, name)
    return shown(getattr(x, name))


def _layout(trace: CapturingTrace, x: Tracer, buffer: ParameterMemory, name: str) -> Any:
    real = buffer.origin.value
    if name == "dtype":
        return x.dtype if real.dtype.isnative else x.dtype.newbyteorder()
    if real.strides == buffer.storage.strides and (real.flags.aligned or name == "strides"):
        return getattr(x, name)
    if trace.outside.origin_of(x) is None:
        raise _refusal(f"the {name} of a view", buffer)
    if name == "strides":
        return real.strides
    flags = x.through(x.window._replace(strides=real.strides)).flags
    flags.aligned = real.flags.aligned
    return flags
