"""The tracer for an array of run-time size."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from typing import Any

from tenfold.dialects.dtypes import DType
from tenfold.dialects.ten import Value
from tenfold.errors import CompileError, user_line
from tenfold.frontend.affine import Linear, assume_between
from tenfold.frontend.bounded.extents import (
    AxisExtent,
    Extents,
    Span,
    element_count,
    padded_shape,
    prefix,
    whole,
)
from tenfold.frontend.layout import replaced
from tenfold.frontend.registry import Interceptor
from tenfold.frontend.steps import Range, Selection
from tenfold.frontend.storage import Storage
from tenfold.frontend.trace import current_trace
from tenfold.frontend.tracer import PythonScalar, Tracer, asarray


class _Settled(Tracer):
    __slots__ = ("extents", "has_views", "is_computed", "line", "padded", "scope")


class Bounded(_Settled, Interceptor):
    """The elements of `padded` that `extents` select. The rest of `padded` holds arbitrary values.

    It has no storage or window of its own. Code that asks for either knows nothing of padding, so the
    array first settles into an ordinary one, or refuses.
    """

    __slots__ = ()

    def __init__(self, padded: Tracer, extents: Extents) -> None:
        assert padded.shape == padded_shape(extents)
        self.padded, self.extents, self.has_views, self.line = padded, extents, False, user_line()
        self.is_computed = True
        """Whether its memory was made for a padded array, rather than for one that it is a slice of."""
        self.scope = current_trace().scope
        for extent in extents:
            if isinstance(extent, Span) and extent.start.terms:
                # If the array settles inside a loop or a branch, its window must outlast that block.
                extent.start.value()

    def __getattr__(self, name: str) -> Any:
        if name not in Tracer.__slots__:
            raise AttributeError(f"'numpy.ndarray' object has no attribute {name!r}")
        self.settle("this use")
        return getattr(self, name)

    def __repr__(self) -> str:
        return f"<part of {self.padded!r}>"

    def intercept(self, names: Sequence[Any], function: Callable[..., Any], args: Any, keywords: Any) -> Any:
        from tenfold.frontend.bounded.dispatch import dispatch

        return dispatch(names, function, args, keywords)

    @property
    def dtype(self) -> DType:
        return self.padded.dtype

    @property
    def ndim(self) -> int:
        return len(self.extents)

    @property
    def itemsize(self) -> int:
        return self.padded.itemsize

    @property
    def writeable(self) -> bool:
        return self.padded.writeable

    @property
    def shape(self) -> Any:
        return tuple(as_python(extent.length) for extent in self.extents)

    @shape.setter
    def shape(self, shape: Any) -> None:
        self._set_attribute("shape", shape)

    @property
    def size(self) -> Any:
        return as_python(element_count(self.extents))

    def __len__(self) -> int:
        if self.extents[0].is_static:
            return self.extents[0].size
        self.settle("a Python iteration over the rows")
        return len(self)

    def __bool__(self) -> bool:
        self.settle("the truth value")
        return bool(self)

    def settle(self, use: str) -> None:
        """Become an ordinary array, in place, since the function may hold this object under several names."""
        array = self.padded
        # Only an array that shares its memory with no other can move to memory without gaps.
        may_move = (
            not self.has_views and self.scope is current_trace().scope and type(array.storage) is Storage
        )
        for axis, extent in enumerate(self.extents):
            length = self._fixed_length(extent, use)
            if isinstance(extent, Span) and extent.step.is_known:
                array = narrowed(array, axis, extent.start, length, extent.step.decided())
            elif may_move:
                array = narrowed(Tracer.fresh(extent.packed(array.read(), axis)), axis, Linear.of(0), length)
            else:
                raise self._refusal(use)
        if may_move:
            array = Tracer.fresh(array.read(), (self.padded,), "K")
        elif self.is_computed and self.ndim > 1:
            array.storage.has_padding = True
        Tracer.__init__(self, array.storage, array.window)
        object.__setattr__(self, "__class__", _Settled)

    def _fixed_length(self, extent: AxisExtent, use: str) -> int:
        if (length := extent.length).is_known:
            return length.decided()
        if not (isinstance(extent, Span) and extent.is_window and self.scope is current_trace().scope):
            raise self._refusal(use)
        if current_trace().is_hidden_by_loops(length.value()):
            raise self._refusal(use)
        message = f"Tenfold compiled {use} for a slice of {extent.size} elements, but it was clamped to {{}}"
        current_trace().require(length.value().equal(extent.size), ValueError, message, length.value())
        return extent.size

    def _refusal(self, use: str) -> CompileError:
        origin = f" (made on line {self.line.number})" if self.line else ""
        return CompileError(
            f"Tenfold cannot compile {use} of an array whose size depends on array data{origin}.",
            "Keep the full size and choose with np.where(mask, x, fill) or a reduction's where=mask, "
            "or move this step out of the compiled function.",
        )


def as_python(number: Linear) -> Any:
    return PythonScalar.holding(number.value()) if number.terms else number.constant


def parts(x: Any) -> tuple[Tracer, Extents]:
    """The padded array and the extents of any operand."""
    if isinstance(x, Bounded):
        return x.padded, x.extents
    x = asarray(x)
    return x, tuple(map(whole, x.shape))


def bounded(padded: Tracer, extents: Iterable[AxisExtent]) -> Tracer:
    """The array of these parts, which is an ordinary one if it has no padding."""
    extents = tuple(extent if extent.size else whole(0) for extent in extents)
    return padded if all(extent.is_static for extent in extents) else Bounded(padded, extents)


def derived(x: Tracer, padded: Tracer, extents: Iterable[AxisExtent]) -> Tracer:
    """Like `bounded`, for what may be a view of `x`."""
    result = bounded(padded, extents)
    if padded.storage is (x.padded if isinstance(x, Bounded) else x).storage:
        for array in (x, result):
            if isinstance(array, Bounded):
                array.has_views, array.is_computed = True, isinstance(x, Bounded) and x.is_computed
    return result


def narrowed(x: Tracer, axis: int, start: Linear, size: int, step: int = 1) -> Tracer:
    """The view of `size` places along one axis, which all lie inside it."""
    if not size:
        cut = Range(0, 0)
    elif start.terms and size < x.shape[axis]:
        cut = Range(0, size, step, start.value())
    else:
        cut = Range(0 if start.terms else min(start.constant, x.shape[axis] - size), size, step)
    ranges = replaced([Range(0, size) for size in x.shape], axis, cut)
    return x.through(x.window.select(Selection(ranges, tuple(range(x.ndim)))))


def packed(x: Tracer, axes: Iterable[int] | None = None) -> Tracer:
    """A copy whose elements come first along `axes`, with all padding behind them."""
    padded, extents = parts(x)
    value = padded.read()
    for axis in range(x.ndim) if axes is None else axes:
        extent = extents[axis]
        value, extents = (
            extent.packed(value, axis),
            replaced(extents, axis, prefix(extent.size, extent.length)),
        )
    return bounded(Tracer.fresh(value, (padded,), "K"), extents)


def flatten(x: Tracer) -> list[Value]:
    """An array as values that can cross into or out of a block: its packed contents, then each length."""
    padded, extents = parts(packed(x))
    return [padded.read(), *(extent.length.value() for extent in extents)]


def rebuild(values: Sequence[Value], axes: Iterable[int]) -> Tracer:
    """A new array from what `flatten` gave. Only `axes` have run-time lengths."""
    contents, *lengths = values
    extents = list(map(whole, contents.shape))
    for axis in axes:
        extents[axis] = prefix(contents.shape[axis], assume_between(lengths[axis], 0, contents.shape[axis]))
    return bounded(Tracer.fresh(contents), extents)
