"""Describes a step that may fail to the runtime, for either back end."""

from collections.abc import Callable

from xdsl.dialects.builtin import FileLineColLoc
from xdsl.ir import SSAValue

from tenfold.dialects import kernel
from tenfold.dialects.ten.external import ERRORS
from tenfold.dialects.types import Shape
from tenfold.runtime.program import ArrayLayout, Failure, Home
from tenfold.size_expressions import expression, expressions


def layout_of(buffer: SSAValue, shape: Shape, strides: Shape) -> ArrayLayout:
    return ArrayLayout(expressions(shape), kernel.buffer_of(buffer).dtype, expressions(strides))


def failure_of(op: kernel.FallibleOp, place_of: Callable[[SSAValue], tuple[Home, int]]) -> Failure:
    where = op.location
    file, line = (where.filename.data, where.line.data) if isinstance(where, FileLineColLoc) else (None, None)
    saved = []
    for buffer, shape, strides in op.saved:
        home, place = place_of(buffer)
        saved.append((home.value, expression(place), layout_of(buffer, shape, strides)))
    error, message = (ERRORS[op.error], op.message) if isinstance(op, kernel.CheckOp) else (None, "")
    return Failure(error, message, file, line, op.state, tuple(saved))
