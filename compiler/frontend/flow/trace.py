"""What tracing loops and branches needs of the trace around them. `capture/` supplies it."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from contextlib import AbstractContextManager
from typing import TYPE_CHECKING, Any, cast

from xdsl.ir import SSAValue

from tenfold.dialects.ten import Value
from tenfold.frontend.flow.paths import Exit, Jump
from tenfold.frontend.scope import FrameState
from tenfold.frontend.storage import Storage
from tenfold.frontend.trace import Trace, TracingBuilder, current_trace
from tenfold.frontend.tracer import Tracer

if TYPE_CHECKING:
    from tenfold.frontend.flow.control import Flow
    from tenfold.frontend.flow.lineage import Lineage
    from tenfold.frontend.size_scope import DataSizes


class FlowTrace(Trace):
    builder: TracingBuilder
    flow: Flow
    lineage: Lineage
    containers: Any
    """See containers/tracking.py."""
    data_sizes: DataSizes

    def __init__(self, builder: TracingBuilder) -> None:
        super().__init__(builder)
        self.error: Exception | None = None
        """What the traced function has raised."""

    def branch(
        self,
        condition: Any,
        chosen: Callable[[], Any],
        otherwise: Callable[[], Any],
        roots: Sequence[Any] = (),
    ) -> Any:
        first, second = (lambda x=x: Exit.by(Jump.RETURN, x()) for x in (chosen, otherwise))
        return self.flow.fork(condition, first, second, {}, list(roots)).value

    def fail_unless(self, condition: Tracer, fail: Callable[[], Any]) -> None:
        self.flow.require(condition, fail)

    def call(self, function: Callable[..., Any], /, *args: Any, **keywords: Any) -> Any:
        """Trace a call inside this trace, as the user's own code would make it."""
        raise NotImplementedError

    def operand(self, x: Any) -> Any:
        """`x` as one of Python's operators or statements is to get it."""
        raise NotImplementedError

    def owner(self, x: Any) -> Any:
        """Likewise for an attribute."""
        raise NotImplementedError

    def subscripted(self, x: Any) -> Any:
        """Likewise for a subscript."""
        raise NotImplementedError

    def consume(self, function: Any, args: tuple[Any, ...], keywords: dict[str, Any]) -> Any:
        """What a builtin gives if the program goes through its argument, or `NotImplemented`."""
        raise NotImplementedError

    def shows_progress(self, function: Any) -> bool:
        """Whether it wraps an iterable in a progress bar."""
        raise NotImplementedError

    def outer_arrays(self) -> list[Tracer]:
        """Those that the function has reached so far."""
        raise NotImplementedError

    def host_positions(self, function: Callable[[Any], Any], argument: Any, size: int) -> Value:
        """The vector of so many positions that Python's `function` gives when the program gets here."""
        raise NotImplementedError

    def is_outside(self, x: object) -> bool:
        """Whether `x` stands in for an object outside the trace."""
        raise NotImplementedError

    def made_classes(self) -> Iterable[type]:
        """Those that the traced code has defined."""
        raise NotImplementedError

    def array_parameters(self) -> dict[Storage, SSAValue]:
        """The memory that comes from outside, and the program's parameter for each."""
        raise NotImplementedError

    def catching(self, handled: tuple[Any, ...], *, can_resume: bool) -> AbstractContextManager[None]:
        """Surrounds the body of a `try`."""
        raise NotImplementedError

    def open_pads(self) -> int:
        """How many statements would clean up after an exception."""
        raise NotImplementedError

    def unwinding(self, first_pad: int) -> tuple[Callable[[Exception], Exception], list[Any]]:
        """What takes an exception through those from that one on, and the roots of what it can change."""
        raise NotImplementedError

    def declare_state(self, state: FrameState) -> None:
        """Say what the failure of the next check leaves behind."""
        raise NotImplementedError

    def raise_from_host(
        self, holds: Value, kind: type[Exception], make: Callable[..., Exception], args: Any
    ) -> None:
        """Unless `holds`, the program raises what `make` gives for these arguments, which may be traced."""
        raise NotImplementedError

    def loop_steps(self, roots: Callable[[], list[Any]]) -> Callable[[], AbstractContextManager[None]]:
        """Where a loop begins, gives what surrounds each trace of a step.

        `roots` gives what that hands on.
        """
        raise NotImplementedError


def flow_trace() -> FlowTrace:
    return cast(FlowTrace, current_trace())
