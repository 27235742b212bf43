"""The protocol by which an array class other than NumPy's joins tracing. The eager `Tensor` implements it.

A foreign array wraps a NumPy array or a device's. A trace reads the wrapped array and guards the wrapper's
type. If a call reaches a foreign array, or one on a GPU, its results are foreign arrays too. The `Adapter`
makes those, and may surround the program with steps of its own, such as recording the call for `backward`.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple, Protocol, cast

from tenfold.frontend.protocols import Signatures
from tenfold.loading import sole_plugin

if TYPE_CHECKING:
    from numpy.typing import NDArray

    from tenfold.dialects.ten import FuncOp
    from tenfold.runtime.devices.memory import DeviceView
    from tenfold.runtime.plan import View


class ForeignArray(Signatures):
    """It has ndarray's methods and NumPy's protocols, and `detach()`, which leaves derivatives behind."""

    __slots__ = ()

    _array: NDArray[Any] | DeviceView


class Use(NamedTuple):
    """What the program does with one of the foreign arrays that the call reaches."""

    parameter: int | None
    """None if it shares its parameter with an array that overlaps it."""
    is_written: bool


class CallHooks(Protocol):
    """Run around the program, on each call."""

    def before(self, arrays: Sequence[Any], arguments: Sequence[Any], /) -> Any:
        """Gets the foreign arrays and the program's arguments. What it gives is passed to `after`."""

    def after(self, started: Any, /, *outputs: Any) -> tuple[Any, ...]:
        """The program's results, as the rest of the plan is to see them."""


class Adapter(Protocol):
    @property
    def array_class(self) -> type[ForeignArray]: ...

    def wrap(self, array: NDArray[Any], /) -> ForeignArray:
        """For a new array, which nothing else holds."""

    def borrow(self, array: Any, /) -> ForeignArray:
        """Over the memory of a NumPy array, or of another library's on a GPU."""

    def view(self, step: View, base: Any, offset: NDArray[Any], /) -> ForeignArray:
        """What a plan's `step` makes of a foreign array or a device's."""

    def sliced(self, array: Any, key: tuple[slice, ...], /) -> ForeignArray | None:
        """A view, if there is a cheaper way to it than `array[key]`."""

    def hooks(self, function: FuncOp, uses: Sequence[Use], is_seen: Sequence[bool], /) -> CallHooks:
        """`is_seen` says of each result whether the caller gets it: the others only steer the plan."""

    def apply(self, function: Callable[..., Any], args: tuple[Any, ...], keywords: dict[str, Any], /) -> Any:
        """Call a function of NumPy arrays, outside any trace, on arguments that may hold foreign arrays."""


def adapter() -> Adapter:
    """There is one, since the results of a call need one class."""
    return cast(Adapter, sole_plugin("foreign arrays"))
