"""Evaluates a numerical function that Tenfold does not implement, on arguments known while tracing."""

from __future__ import annotations

from functools import partial
from types import MethodType
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from tenfold.frontend import kinds
from tenfold.frontend.capture import purity
from tenfold.frontend.capture.borrowing import arrays_in, share
from tenfold.frontend.capture.host_policy import is_hosted_object
from tenfold.frontend.capture.proxies import usable
from tenfold.frontend.flow.retries import FOLDED_CALLS, OBJECTS_AT_RUN_TIME
from tenfold.frontend.registry import Function
from tenfold.frontend.scalars import is_known
from tenfold.frontend.tracer import Scalar, Tracer, array_problem
from tenfold.frontend.trees import leaves, map_nested
from tenfold.frontend.wrappers import is_proxy

if TYPE_CHECKING:
    from tenfold.frontend.capture.tracing import CapturingTrace


_MOST_CALLBACKS = 50
"""Each is traced and interpreted. A solver that needs more is better left to the host."""


class NotFolded(BaseException):
    """The call is for the host. No handler of a library's must take this for an error."""


def evaluate(trace: CapturingTrace, function: Function, /, *args: Any, **keywords: Any) -> Any:
    watch = purity.PurityMonitor(function, trace.unfollowed.has_run)
    exchange = _Exchange(trace, function, watch)
    args, keywords = exchange.export((args, keywords))
    result = watch.call(*args, **keywords)
    if any(map(is_hosted_object, leaves(result))) and not trace.flow.retries.is_treated(FOLDED_CALLS):
        if trace.flow.retries.is_treated(OBJECTS_AT_RUN_TIME) and kinds.receiver(function) is None:
            trace.flow.last_resorts.add(FOLDED_CALLS)
            raise NotFolded
        trace.flow.last_resorts.add(OBJECTS_AT_RUN_TIME)
    trace.settings.rely_on_what_shapes(function, result)
    exchange.write_back()
    return exchange.adopt(result)


_CONTAINERS = (NamedTuple, slice)


def _is_users_callable(value: Any) -> bool:
    is_users = is_proxy(value) or kinds.is_user_class(type(value)) or kinds.is_user_function(value)
    return callable(value) and (is_users or type(value) in (MethodType, partial))


class _Exchange:
    """Turns tracers into arrays for one call, and its arrays back into tracers."""

    def __init__(self, trace: CapturingTrace, function: Function, watch: purity.PurityMonitor) -> None:
        self._trace, self._function, self._watch = trace, function, watch
        self._objects = [kinds.receiver(function)]
        """The library's own, which take part in the call. A result may be a view of what they hold."""
        self._callbacks = 0
        self._lent: dict[int, tuple[Tracer, NDArray[Any], bytes]] = {}

    def export(self, tree: Any) -> Any:
        return map_nested(self._export, tree, _CONTAINERS)

    def _export(self, value: Any) -> Any:
        value = usable(value)
        if _is_users_callable(value):
            return self._callback(self._trace.hooks.callee(value))
        if not isinstance(value, Tracer):
            self._objects += [] if is_proxy(value) or kinds.is_singular(value) else [value]
            return value
        if not is_known(value) and not self._trace.flow.retries.is_treated(FOLDED_CALLS):
            raise NotFolded
        if isinstance(value, Scalar):
            return value.concrete()
        if id(value) not in self._lent:
            array = value.concrete()
            array.flags.writeable = value.writeable
            self._lent[id(value)] = value, array, array.tobytes()
        return self._lent[id(value)][1]

    def _callback(self, traced: Function) -> Function:
        def call(*args: Any, **keywords: Any) -> Any:
            self._callbacks += 1
            if self._callbacks > _MOST_CALLBACKS and not self._trace.flow.retries.is_treated(FOLDED_CALLS):
                self._trace.flow.last_resorts.add(FOLDED_CALLS)
                raise NotFolded
            with self._watch.paused():
                return self.export(traced(*self.adopt(args), **self.adopt(keywords)))

        return call

    def write_back(self) -> None:
        for tracer, array, before in self._lent.values():
            if array.tobytes() != before:
                tracer.write(self._trace.builder.constant(array))

    def adopt(self, tree: Any) -> Any:
        return map_nested(self._adopt, tree, _CONTAINERS)

    def _adopt(self, value: Any) -> Any:
        if type(value) is not np.ndarray or array_problem(value):
            if not (isinstance(value, kinds.VALUE_TYPES) or kinds.is_singular(value)):
                # An object such as an `nditer` may keep the arrays that it was given.
                for tracer, array, _ in self._lent.values():
                    share(tracer, array)
            return value
        adopted = Tracer.constant(value)
        for tracer, array, _ in self._lent.values():
            if array is value:
                return tracer
            if np.may_share_memory(array, value):
                share(tracer, array)
                return share(adopted, value)
        is_held = any(np.may_share_memory(array, value) for array in arrays_in(self._objects))
        return share(adopted, value) if is_held else adopted
