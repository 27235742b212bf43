"""How an array of run-time size leaves a compiled function: padded, with the slices that cut it to size."""

from typing import Any

from numpy.typing import NDArray

from tenfold.errors import CompileError, Line
from tenfold.frontend.bounded.array import Bounded, as_python, packed, parts
from tenfold.frontend.bounded.extents import Mask, Span
from tenfold.frontend.foreign import ForeignArray, adapter


class _Cut:
    """Called after each run. It outlives the trace, so it holds nothing of that."""

    may_copy = False

    def __call__(self, padded: NDArray[Any] | ForeignArray, key: tuple[slice, ...]) -> Any:
        if isinstance(padded, ForeignArray) and (view := adapter().sliced(padded, key)) is not None:
            return view
        part = padded[key]
        # A small result should not keep a large buffer alive, and a new array has no gaps.
        is_wasteful = 2 * part.size < padded.size or not part.flags.forc
        return part.copy("K") if self.may_copy and is_wasteful else part


class Cutout:
    """`cut(padded, key)` is the array."""

    def __init__(self, x: Bounded) -> None:
        self.source = x.padded.storage
        masked = [axis for axis, extent in enumerate(x.extents) if isinstance(extent, Mask)]
        self.is_copy = bool(masked)
        padded, extents = parts(packed(x, masked) if masked else x)
        self.padded = padded.through(padded.window)
        self.key = tuple(_as_slice(extent) for extent in extents if isinstance(extent, Span))
        self.cut = _Cut()

    def finish(self, is_shared: bool, line: Line | None) -> None:
        """`is_shared` says whether the caller can reach the source's memory in some other way."""
        if is_shared and self.is_copy:
            raise CompileError(
                "Tenfold cannot return several views of what a boolean mask selects.",
                "Return one of them, or copies.",
                line,
            )
        self.cut.may_copy = not is_shared and self.padded.writeable


def _as_slice(span: Span) -> slice:
    return slice(as_python(span.start), as_python(span.stop), as_python(span.step))
