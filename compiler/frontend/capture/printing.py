"""What `print` is given is shown only after the call, so the user's objects are copied as they are now."""

from __future__ import annotations

from collections import Counter, OrderedDict, defaultdict
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from tenfold.frontend import kinds, views
from tenfold.frontend.capture.objects import Instance
from tenfold.frontend.capture.proxies import handler_of
from tenfold.frontend.kinds import rebuild, slot_names
from tenfold.frontend.tracer import Scalar, Tracer
from tenfold.frontend.wrappers import is_proxy, unwrapped

if TYPE_CHECKING:
    from tenfold.frontend.capture.tracing import CapturingTrace


def replay(trace: CapturingTrace, printer: Callable[..., Any], /, *args: Any, **keywords: Any) -> None:
    # In a call with Tensors, the arrays in a copy would all come back as Tensors.
    shown = args if trace.inputs.sharing.has_tensors else [_as_now(x, ()) for x in args]
    trace.replay(trace.settings.as_now(printer), *shown, **keywords)


def _as_now(value: Any, around: tuple[int, ...]) -> Any:
    def part(x: Any) -> Any:
        return x if id(x) in around or x is value else _as_now(x, (*around, id(value)))

    kind = type(value := unwrapped(value))
    if isinstance(value, Tracer):
        return value if isinstance(value, Scalar) else views.copy(value, "C")
    if kind in (tuple, list):
        return kind(map(part, value))
    if issubclass(kind, tuple) and hasattr(kind, "_fields"):
        return tuple.__new__(kind, map(part, value))
    if kind in (dict, OrderedDict, defaultdict, Counter):
        copy = value.copy()
        for key, x in value.items():
            copy[key] = part(x)
        return copy
    if kind is set:
        return value.copy()
    if (state := _shown_state(value)) is None:
        return value
    return rebuild(value.__class__, tuple(state), tuple(map(part, state.values())))


def _shown_state(value: Any) -> dict[str, Any] | None:
    """The attributes of an object whose text may show them."""
    cls = type(handler_of(value).target if is_proxy(value) else value)
    has_text = any(kinds.definer(cls, name) is not object for name in ("__str__", "__repr__"))
    if not (has_text and kinds.is_plain_class(cls)) or hasattr(cls, "__del__"):
        return None
    if is_proxy(value):
        handler = handler_of(value)
        return handler.state(slots=True) if isinstance(handler, Instance) else None
    state = {name: getattr(value, name) for name in slot_names(cls) if hasattr(value, name)}
    return state | (vars(value) if kinds.class_member(cls, "__dict__") else {})
