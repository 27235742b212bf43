"""Calls from a running program back into Python."""

import builtins
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from tenfold.dialects.ten import CallbackOp, Value
from tenfold.dialects.ten.debugging import Callback
from tenfold.errors import CompileError, Line, user_line
from tenfold.frontend.capture import CapturingTrace
from tenfold.frontend.capture.calls import takes_stand_ins
from tenfold.frontend.capture.escaped_objects import real
from tenfold.frontend.capture.host_learning import once
from tenfold.frontend.integers.tracer import WideInteger
from tenfold.frontend.trace import active_trace
from tenfold.frontend.tracer import UNKNOWN_CONTENTS, PythonScalar, Scalar, Tracer
from tenfold.frontend.trees import flatten

Rebuild: TypeAlias = Callable[[Iterator[NDArray[Any]]], Any]
"""Makes an argument again, from as many of the op's arrays as it needs. It holds nothing of the trace."""


@takes_stand_ins
def callback(function: Callable[..., object], /, *args: Any, ordered: bool = True, **keywords: Any) -> None:
    """Call `function(*args, **keywords)` whenever the program gets here, with copies of the arrays.

    `function` is not compiled, so it may do anything; an exception from it ends the call. Under `grad` it
    runs in the forward pass. Under `vmap` it runs for each example that gets here, or once if nothing is
    mapped. Calls always keep their order: `ordered` is accepted for code that was written for JAX.
    """
    if not callable(function):
        raise TypeError(f"callback takes a function, not {type(function).__name__!r}.")
    if isinstance(trace := active_trace(), CapturingTrace):
        function = real(trace.outside, function)
        _emit(trace, getattr(function, "__name__", "callback"), function, args, keywords)
    else:
        function(*args, **keywords)


def print(text: str, /, *args: Any, ordered: bool = True, **keywords: Any) -> None:
    """Print `text.format(*args, **keywords)` whenever the program gets here. See `callback`."""
    if not isinstance(text, str):
        raise TypeError('debug.print takes a format string first, as in debug.print("x = {}", x).')
    if UNKNOWN_CONTENTS in text:
        raise CompileError(
            "This text shows array data, which is not known while compiling.",
            'Leave the formatting to debug.print, as in debug.print("x = {}", x).',
        )
    if isinstance(trace := active_trace(), CapturingTrace):
        _emit(trace, text, partial(_print, text), args, keywords)
    else:
        _print(text, *args, **keywords)


def _print(text: str, /, *args: Any, **keywords: Any) -> None:
    builtins.print(text.format(*args, **keywords), flush=True)


def _emit(trace: CapturingTrace, label: str, function: Any, args: Any, keywords: dict[str, Any]) -> None:
    values = [trace.builder.constant(True)]
    rebuild = _take_apart(trace, (args, keywords), values)
    target = Callback(label, partial(_call, function, rebuild, user_line()))
    trace.builder.emit(CallbackOp, values, target=target)


def _call(
    function: Callable[..., object], rebuild: Rebuild, line: Line | None, *arrays: NDArray[Any]
) -> None:
    args, keywords = rebuild(iter(arrays))
    try:
        once("a callback", lambda: function(*args, **keywords))
    except Exception as error:
        # Compiled code has no frame to say where the call came from.
        error.add_note(f"  {line}")
        raise


def _take_apart(trace: CapturingTrace, tree: Any, values: list[Value]) -> Rebuild:
    leaves, structure = flatten(tree)
    parts = [_take_leaf(trace, leaf, values) for leaf in leaves]
    return lambda arrays: structure.build(part(arrays) for part in parts)


def _take_leaf(trace: CapturingTrace, leaf: Any, values: list[Value]) -> Rebuild:
    if isinstance(leaf, WideInteger):
        make, pieces = leaf.decompose()
        arguments = _take_apart(trace, pieces, values)
        return lambda arrays: make(*arguments(arrays))
    if isinstance(leaf, np.ndarray):
        leaf = trace.adopt(leaf)
    if not isinstance(leaf, Tracer):
        constant = real(trace.outside, leaf)
        return lambda _: constant
    values.append(leaf.read())
    if isinstance(leaf, PythonScalar):
        return lambda arrays: next(arrays).item()
    return (lambda arrays: next(arrays)[()]) if isinstance(leaf, Scalar) else next
