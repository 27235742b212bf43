"""Makes texts while tracing: at once if all that they show is constant, and else as deferred ones."""

from __future__ import annotations

import operator
from functools import cache
from typing import TYPE_CHECKING, Any

from tenfold.frontend import kinds
from tenfold.frontend.capture.host_arguments import Arguments, Reader
from tenfold.frontend.flow import heap
from tenfold.frontend.registry import Function
from tenfold.frontend.stand_ins import stand_in_of
from tenfold.frontend.texts import DeferredText
from tenfold.frontend.tracer import Composite, Tracer

if TYPE_CHECKING:
    from tenfold.frontend.capture.tracing import CapturingTrace


def text(trace: CapturingTrace, make: Function, /, *args: Any, **keywords: Any) -> Any:
    """`make(*args, **keywords)`, which gives a string."""
    shown = (*args, *keywords.values())
    if not _varies(trace, shown) or any(kinds.is_user_class(x.__class__) for x in shown):
        return make(*args, **keywords)
    make = _with_keywords(make, tuple(keywords)) if keywords else make
    return DeferredText(trace.settings.as_now(make), *Arguments(trace, Reader.PRINTER).copy(shown))


def _varies(trace: CapturingTrace, x: Any) -> bool:
    if stand_in_of(x) is not None or heap.as_a_whole(x) is not None:
        return True
    if isinstance(x, Tracer):
        return isinstance(x, Composite) or trace.sources(x.read()) != frozenset()
    x = x.args if isinstance(x, Exception) else x
    children = x.values() if isinstance(x, dict) else x if isinstance(x, tuple | list) else ()
    return any(_varies(trace, child) for child in children)


@cache
def _with_keywords(make: Function, names: tuple[str, ...]) -> Function:
    return lambda *given: make(*given[: -len(names)], **dict(zip(names, given[-len(names) :], strict=True)))


class Template:
    """Stands for a string to the left of `%`."""

    def __init__(self, trace: CapturingTrace, template: Any) -> None:
        self._trace, self._template = trace, template

    def __mod__(self, values: Any) -> Any:
        return text(self._trace, operator.mod, self._template, values)
