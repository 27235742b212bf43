"""Lowerings that are written as plain NumPy code, and are traced just as the user's own is.

Their modules are among the "traced classes" of `tenfold/__init__.py`. One that raises `Unsupported`, before
it has done anything, leaves the call to the host.
"""

from collections.abc import Callable
from functools import wraps
from typing import Any

import numpy as np

from tenfold.frontend.capture import CapturingTrace, call
from tenfold.frontend.capture.calls import takes_stand_ins
from tenfold.frontend.capture.foreign_arrays import residences
from tenfold.frontend.capture.host_objects import HostObject, attribute_of
from tenfold.frontend.capture.libraries import on_host
from tenfold.frontend.capture.recorder import Origin
from tenfold.frontend.flow.trace import flow_trace
from tenfold.frontend.registry import F, implements_method, register, unsupported
from tenfold.frontend.subscript import row_of
from tenfold.frontend.tracer import Tracer, asarray
from tenfold.frontend.trees import map_nested
from tenfold.frontend.wrappers import unwrapped
from tenfold.runtime.devices.registry import CPU


def _traced(function: Any) -> Any:
    return wraps(function)(lambda *args, **keywords: call(function, *args, **keywords))


def lowers(*originals: Any) -> Callable[[F], F]:
    def decorate(function: F) -> F:
        for original in originals:
            register(original, _traced(function))
        return function

    return decorate


def lowers_method(name: str, *owners: type) -> Callable[[F], F]:
    def decorate(function: F) -> F:
        for owner in owners:
            implements_method(owner, name)(_traced(function))
        return function

    return decorate


def leave_to_the_host(unless: Any = False) -> None:
    if not unless:
        raise unsupported("this function with these arguments")


def floats(x: Any, kinds: str = "f") -> Tracer:
    """As an array. Other dtypes have conventions of their own, which the host keeps."""
    x = flow_trace().call(np.asarray, x)
    leave_to_the_host(unless=isinstance(x, Tracer) and x.dtype.kind in kinds and x.dtype != np.float16)
    return x


def is_differentiated() -> bool:
    return flow_trace().scope.order > 0


def is_for_cpu() -> bool:
    trace = flow_trace()
    assert isinstance(trace, CapturingTrace)
    return trace.device == CPU and not residences(trace.inputs)


def unchecked(x: Tracer, index: Any) -> Tracer:
    """`x[index]`, for an index that the data structure promises to be valid.

    Another reads some row of `x`.
    """
    return row_of(asarray(x), index)


@takes_stand_ins
def attributes(owner: Any, *names: str) -> tuple[Any, ...]:
    """Of a library's object, or None for one that it lacks.

    Those of one that the program has made take too long.
    """
    owner = unwrapped(owner)
    if not isinstance(owner, HostObject):
        return tuple(_adopted(attribute_of(name, owner), name) for name in names)
    if not owner.origin:
        leave_to_the_host(unless=is_differentiated())
        return tuple(owner.lasting_attribute(name) for name in names)
    return tuple(map(owner.guarded_attribute, names))


def _adopted(value: Any, name: str) -> Any:
    trace: Any = flow_trace()
    if isinstance(value, np.random.RandomState) and value is np.random.mtrand._rand:
        return trace.outside.reach(Origin.pinned(value, name))
    leave_to_the_host(unless=not isinstance(value, np.random.RandomState | np.random.Generator))
    return map_nested(trace.operand, value)


@takes_stand_ins
def without_derivative(function: Any, *args: Any) -> Any:
    """SciPy's own `function`, as a host call."""
    trace: Any = flow_trace()
    return on_host(trace, unwrapped(function), args, {})
