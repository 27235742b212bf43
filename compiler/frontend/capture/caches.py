"""Functions under `functools.cache` and `singledispatch`. Their tables are outside state, like any global."""

from __future__ import annotations

import contextlib
import functools
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from tenfold.errors import CompileError
from tenfold.frontend import kinds
from tenfold.frontend.capture.proxies import handler_of
from tenfold.frontend.capture.recorder import Origin
from tenfold.frontend.trace import untraced
from tenfold.frontend.tracer import Scalar, Tracer
from tenfold.frontend.wrappers import is_proxy, unwrapped

if TYPE_CHECKING:
    from tenfold.frontend.capture.outside import Outside


class _OnlyInTrace(Exception):
    """An argument has no counterpart outside."""


def cached(outside: Outside, origin: Origin) -> Callable[..., Any]:
    """The stand-in for a cached function: it asks the real cache, now and on each later call.

    The real function cannot be given an object that the trace has made, and would miss the trace's stores.
    Then it is traced instead, and the arrays that it gives may not be written.
    """
    recorder = outside.recorder
    recorder.guard_identity(origin)

    @functools.lru_cache(maxsize=None, typed=True)
    def traced(*args: Any, **keywords: Any) -> Any:
        before = _effects(outside)
        result = outside.reach(recorder.attribute(origin, "__wrapped__"))(*args, **keywords)
        if _effects(outside) != before:
            raise CompileError(
                f"`{origin.name}` stores or prints, and here its cache cannot be asked whether it runs.",
                "Call it before the compiled function stores anything, with arguments from outside.",
            )
        for item in result if isinstance(result, tuple | list) else [result]:
            if type(item) is Tracer and item.storage not in outside.trace.inputs.buffers:
                item.storage.exported = True
        return result

    @functools.lru_cache(maxsize=None, typed=True)
    def asked(*args: Any, **keywords: Any) -> Origin:
        ask = functools.partial(origin.value, *args, **keywords)
        with untraced():
            return recorder.computed(ask, name=f"{origin.name}(...)")

    def call(*args: Any, **keywords: Any) -> Any:
        # An error is raised again by the traced function, where the guards see its cause.
        with contextlib.suppress(Exception):
            named = {name: _real(outside, x) for name, x in keywords.items()}
            found = None if outside.stores() else asked(*_real(outside, args), **named)
            if found is not None:
                return outside.reach(found)
        return traced(*args, **keywords)

    return call


def _effects(outside: Outside) -> tuple[int, list[Any]]:
    stores = [(x.target, repr(x.arguments[:1]), *map(id, x.arguments[1:])) for x in outside.stores()]
    return len(outside.trace.host.targets), stores


def dispatching(outside: Outside, origin: Origin) -> Callable[[type], Any]:
    """The stand-in for the `dispatch` of a `functools.singledispatch`, which is asked on each call too."""

    @functools.cache
    def asked(cls: type) -> Origin:
        return outside.recorder.computed(origin.value, Origin.pinned(cls, cls.__name__), name=origin.name)

    return lambda cls: outside.reach(asked(unwrapped(cls)))


def _real(outside: Outside, value: Any) -> Any:
    """The object that `value` stands for, which from now on is guarded to stay the same."""
    if type(value) is tuple:
        return tuple(_real(outside, item) for item in value)
    if isinstance(value, Scalar):
        return value.concrete()
    if origin := outside.origin_of(value):
        outside.recorder.guard_identity(origin)
        return origin.value
    value = handler_of(value).target if is_proxy(value) else value
    if kinds.is_constant(value):
        return value
    raise _OnlyInTrace
