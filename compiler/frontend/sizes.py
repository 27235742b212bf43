"""Symbolic sizes as the user's code sees them: traced Python ints, which `ten.size` defines."""

import operator
from typing import Any

from tenfold.dialects.affine.sizes import Size, oracle
from tenfold.dialects.ten import SizeOp
from tenfold.frontend.trace import current_trace
from tenfold.frontend.tracer import PythonScalar, WideScalar


def size_of(x: Any) -> Size | None:
    """The symbolic size that `x` is, or stands for."""
    if isinstance(x, PythonScalar) and not isinstance(x, WideScalar) and oracle.get() is not None:
        op = getattr(x.storage.value.handle, "owner", None)
        x = op.value if isinstance(op, SizeOp) else None
    return x if type(x) is Size else None


def as_size(x: Any) -> int:
    """`operator.index`, except that a symbolic size stays one."""
    return operator.index(x) if (size := size_of(x)) is None else size


def with_sizes(x: Any) -> Any:
    """A shape or a subscript, with each traced int in it that is a symbolic size replaced by that."""
    if oracle.get() is None:
        return x
    if type(x) is tuple:
        return tuple(map(with_sizes, x))
    if type(x) is slice:
        return slice(*map(with_sizes, (x.start, x.stop, x.step)))
    return x if (size := size_of(x)) is None else size


def shown(x: Any) -> Any:
    """The inverse: a size, or a tuple of them, for the user's code."""
    if type(x) is tuple:
        return tuple(map(shown, x)) if Size in map(type, x) else x
    return PythonScalar.holding(current_trace().builder.constant(x)) if type(x) is Size else x
