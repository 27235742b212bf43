"""`host_call`, by which compiled code calls plain Python, and the way back for a library's callbacks."""

from collections.abc import Callable
from functools import lru_cache, update_wrapper
from typing import Any

import numpy as np

from tenfold.api import always_compiled
from tenfold.frontend.capture import CapturingTrace, call
from tenfold.frontend.capture import host_forms as forms
from tenfold.frontend.capture.host_arguments import Reader
from tenfold.frontend.capture.host_policy import HostFunction
from tenfold.frontend.capture.libraries import traces_as
from tenfold.frontend.capture.purity import unwatched
from tenfold.frontend.kinds import Spec
from tenfold.frontend.trace import active_trace
from tenfold.frontend.wrappers import unwrapped
from tenfold.transforms.standalone import code_of
from tenfold.transforms.stores import refusing_stores

__all__ = ["host_call"]

_MOST_CALLBACKS = 256
_EXAMPLE_LENGTH = 24


def _trace_host_call(
    is_statement: bool, function: Any, /, *args: Any, result: Any = None, **keywords: Any
) -> Any:
    if not callable(function):
        raise TypeError(f"host_call takes a function, not {function.__class__.__name__!r}.")
    trace = active_trace()
    assert isinstance(trace, CapturingTrace)
    return trace.host.call(
        function,
        args,
        keywords,
        reader=Reader.USER,
        promise=None if result is None else _promised(result),
        is_statement=is_statement,
        label=getattr(trace.hooks.owner(function), "__name__", function.__class__.__name__),
    )


@traces_as(HostFunction(_trace_host_call))
def host_call(function: Callable[..., Any], /, *args: Any, result: Any = None, **keywords: Any) -> Any:
    """`function(*args, **keywords)`, as plain Python, whenever compiled code gets here.

    It is given copies of the arrays, and what it writes to those is copied back. It must not change other
    state that the compiled function reads. It has no derivative, unless a `custom_vjp` around it gives one.

    Args:
        result: A `Spec`, or a tuple, list or dictionary of them: what `function` gives. A name in a shape
            stands for any length. Without this, the type is learnt from the first call that is really made.
    """
    return function(*args, **keywords)


def _promised(result: Any) -> forms.ResultForm:
    result = result if isinstance(result, dict | tuple | list) else unwrapped(result)
    if isinstance(result, Spec):
        sizes = tuple(x for x in result.shape if isinstance(x, int))
        if len(sizes) == len(result.shape):
            return forms.Promised(result.dtype, sizes)
        seen = np.ones([x if isinstance(x, int) else _EXAMPLE_LENGTH for x in result.shape], result.dtype)
        fixed = tuple(x if isinstance(x, int) else None for x in result.shape)
        return forms.ArrayForm(result.dtype, tuple(range(seen.ndim)), False, seen, fixed)
    if not isinstance(result, dict | tuple | list):
        raise TypeError(f"The result of host_call is a tree of Specs, and cannot hold {result!r}.")
    keys = tuple(result) if isinstance(result, dict) else tuple(range(len(result)))
    return forms.TreeForm(type(result), keys, tuple(_promised(result[key]) for key in keys))


def for_libraries(function: Callable[..., Any]) -> Callable[..., Any]:
    """What a library that the host runs is given for one of the user's functions: that, compiled."""
    compiled = _compiled(code_of(function))

    def call_back(*args: Any, **keywords: Any) -> Any:
        with unwatched():
            return compiled(function, *args, **keywords)

    # `curve_fit` counts the parameters, and `solve_ivp` reads an event's attributes.
    return update_wrapper(call_back, function)


@lru_cache(maxsize=_MOST_CALLBACKS)
def _compiled(code: object) -> Callable[..., Any]:
    return always_compiled(_call_back)


def _call_back(function: Callable[..., Any], /, *args: Any, **keywords: Any) -> Any:
    with refusing_stores(
        "A function that is passed to a library", "where its caller cannot see that", function
    ):
        return call(function, *args, **keywords)
