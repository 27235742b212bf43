"""What the library's functions share: registration, NumPy's argument conventions and small index tools."""

import operator
from collections.abc import Callable, Iterator
from enum import Enum
from typing import Any, ParamSpec

import numpy as np
from numpy.lib.array_utils import normalize_axis_index, normalize_axis_tuple

from tenfold.dialects.affine.sizes import is_exactly, provably
from tenfold.dialects.dtypes import DType
from tenfold.dialects.ten import Builder, StopGradientOp, Value
from tenfold.dialects.types import Shape
from tenfold.errors import CompileError
from tenfold.frontend.eager import eagerly
from tenfold.frontend.layout import replaced
from tenfold.frontend.operations.indexing import gather
from tenfold.frontend.promotion import is_weak, python_type_of
from tenfold.frontend.registry import Function, Interceptor, implements
from tenfold.frontend.scalars import concrete
from tenfold.frontend.trace import current_trace
from tenfold.frontend.tracer import Tracer, destination, finish
from tenfold.numpy.typing import ArrayLike, Axes, Axis, Casting, Writable

P = ParamSpec("P")


class _Omitted(Enum):
    OMITTED = "omitted"


OMITTED: Any = _Omitted.OMITTED
"""The default of an argument for which None has a meaning of its own."""

MOVE_IT_OUT = "Compute it outside the compiled function and pass the result in."


def provides(*originals: object) -> Callable[[Callable[P, Any]], Callable[P, Any]]:
    """Make a function of tracers public: it stands in for `originals`, and runs eagerly outside a trace."""
    return lambda function: implements(*originals)(eagerly(function, *originals[:1]))


def builder() -> Builder:
    return current_trace().builder


def held_constant(x: Tracer) -> Tracer:
    """For a shift or a scale on which the result does not depend: its derivatives would only cancel."""
    return x if isinstance(x, Interceptor) else Tracer.fresh(builder().emit(StopGradientOp, [x.read()])[0])


# Arguments


def axis_index(axis: Axis, ndim: int) -> int:
    return normalize_axis_index(operator.index(axis), ndim)


def axis_tuple(axis: Axes | None, ndim: int) -> Shape:
    """One axis, several, or None for all."""
    return tuple(range(ndim)) if axis is None else normalize_axis_tuple(concrete(axis), ndim)


def require_choice(name: str, given: Any, choices: Any) -> None:
    if given not in choices:
        raise ValueError(f"{name} must be one of {', '.join(map(repr, choices))}, not {given!r}")


def require_plain_array(device: str | None = None, like: ArrayLike | None = None) -> None:
    """Accept the values of `device` and `like` that ask for an ordinary array."""
    require_choice("device", device, (None, "cpu"))
    if not (like is None or isinstance(like, Tracer | np.ndarray)):
        raise CompileError("Tenfold cannot compile a 'like' that is not a NumPy array.", "Leave it out.")


def require_all(holds: Value | Tracer, error: type[Exception], message: str) -> None:
    value = holds.read() if isinstance(holds, Tracer) else holds
    current_trace().require(value.reduce("bitwise_and") if value.ndim else value, error, message)


def is_numpy_inexact(dtype: DType) -> bool:
    """As NumPy's own functions see it, for which bfloat16 is not a float."""
    return dtype.kind in "fc"


def specimen(operand: Any) -> Any:
    """A zero that promotes as `operand` does, to ask NumPy for a result's dtype."""
    return python_type_of(operand)() if is_weak(operand) else np.zeros(1, operand.dtype)


# Results


def deliver(
    value: Value, out: Writable | None, order: Shape | None = None, casting: Casting = "unsafe"
) -> Tracer:
    """A new result, or `out` filled. Unlike a ufunc's, this `out` must have exactly the result's shape."""
    if out is None:
        return finish(value, order=order)
    out = destination(*out) if isinstance(out, tuple) else destination(out)
    if out.shape != value.shape:
        raise ValueError(f"the output array has shape {out.shape}, but the result has shape {value.shape}")
    require_castable(value.dtype, out.dtype, casting)
    out.write(value.cast(out.dtype))
    return out


def require_castable(source: DType, target: DType, casting: Casting) -> None:
    if not np.can_cast(source, target, casting):
        raise TypeError(f"Cannot cast array data from {source!r} to {target!r} by the rule {casting!r}")


# Work that only constants allow


def is_known(*operands: Any) -> bool:
    """Whether nothing in `operands` depends on array data."""
    return all(current_trace().sources(x.read()) is not None for x in _tracers(operands))


def on_constants(function: Function, refusal: CompileError, /, *args: Any, **keywords: Any) -> Any:
    """Let NumPy compute now what Tenfold cannot compile, provided that no array data goes in."""
    if not is_known(args, list(keywords.values())):
        raise refusal
    return _as_constants(function(*concrete(args), **concrete(keywords)))


def _tracers(x: Any) -> Iterator[Tracer]:
    if isinstance(x, tuple | list):
        for item in x:
            yield from _tracers(item)
    elif isinstance(x, np.ndarray):
        yield current_trace().adopt(x)
    elif isinstance(x, Tracer):
        yield x


def _as_constants(result: Any) -> Any:
    if isinstance(result, tuple):
        return getattr(result, "_make", tuple)(map(_as_constants, result))
    return Tracer.constant(result) if isinstance(result, np.ndarray) else result


# Along one axis


def along(x: Tracer, axis: int, key: Any) -> Tracer:
    """The view `x[:, ..., key]`, with `key` at `axis`."""
    return x[(*[slice(None)] * axis, key, ...)]


def span(x: Value, axis: int, start: int, size: int) -> Value:
    if provably(size, "==", x.shape[axis]):
        return x
    return x.slice(replaced((0,) * x.ndim, axis, start), replaced(x.shape, axis, size))


def positions(size: int, axis: int, ndim: int) -> Value:
    """0, 1, 2, ... along `axis`, ready to broadcast along the others."""
    return builder().iota(size).reshape(replaced((1,) * ndim, axis, size))


def gather_along(x: Value, index: Value, axis: int) -> Value:
    """`np.take`, for indices that are known to be in range."""
    taken = gather(x.move_axis(axis, 0), index)
    leading = range(index.ndim, index.ndim + axis)
    return taken.transpose([*leading, *range(index.ndim), *range(leading.stop, taken.ndim)])


def coordinates(shape: Shape, index: Value, axis: int) -> list[Value]:
    """The indices that pick `index` along `axis`, and keep each element's place along the others."""
    return [index if own == axis else positions(size, own, len(shape)) for own, size in enumerate(shape)]


def join(pieces: list[Value], axis: int) -> Value:
    """Concatenate, leaving out the empty pieces."""
    pieces = [piece for piece in pieces if not is_exactly(piece.shape[axis], 0)] or pieces[:1]
    return pieces[0] if len(pieces) == 1 else builder().concatenate(pieces, axis)
