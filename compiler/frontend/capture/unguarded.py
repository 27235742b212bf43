"""For adapters to frameworks, whose code hooks cannot follow. `frontend/observation/` adds the guards."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from tenfold.errors import CompileError
from tenfold.frontend.capture.recorder import Origin
from tenfold.frontend.capture.tracing import CapturingTrace
from tenfold.frontend.kinds import Immutable
from tenfold.frontend.trace import active_trace


@dataclass(frozen=True, eq=False)
class Unguarded(Immutable):
    """Runs `function` as it is, without hooks or stand-ins, so only NumPy's protocols reach the trace.

    Whatever it reads, other than its arguments or through `fetch_attribute`, becomes a constant, and what it
    stores happens once. The same goes for the functions that it gives to transforms. A compiled function is
    guarded by this wrapper's identity alone.
    """

    function: Callable[..., Any]

    def __call__(self, /, *args: Any, **keywords: Any) -> Any:
        if not isinstance(trace := active_trace(), CapturingTrace):
            return self.function(*args, **keywords)
        was_watching, trace.builder.is_watching = trace.builder.is_watching, False
        try:
            return self.function(*args, **keywords)
        finally:
            trace.builder.is_watching = was_watching


def fetch_attribute(owner: object, name: str) -> Any:
    """The tracer for an array that each call fetches from `owner`. Writes to it reach that array."""
    if not isinstance(trace := active_trace(), CapturingTrace):
        raise CompileError(
            f"The state of a {type(owner).__name__} cannot be reached from inside a library function.",
            "Pass its value instead.",
        )
    origin = trace.recorder.attribute(Origin.pinned(owner, type(owner).__name__), name)
    trace.inputs.constant_shapes.add(origin)
    return trace.outside.reach(origin)


def rely_on(lookup: Callable[[], object]) -> None:
    """The trace in progress, if any, holds only while `lookup()` gives the same object."""
    if isinstance(trace := active_trace(), CapturingTrace):
        trace.recorder.guard_identity(trace.recorder.computed(lookup, name=lookup.__name__))
