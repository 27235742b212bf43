"""Describes a step that may fail to the runtime, for either back end."""

from xdsl.dialects.builtin import FileLineColLoc

from tenfold.dialects import kernel
from tenfold.dialects.ten.external import ERRORS
from tenfold.dialects.types import dense_strides
from tenfold.runtime.program import ArrayLayout, Failure


def failure_of(op: kernel.FallibleOp) -> Failure:
    where = op.location
    file, line = (where.filename.data, where.line.data) if isinstance(where, FileLineColLoc) else (None, None)
    saved = tuple((offset, ArrayLayout(x.shape, x.dtype, dense_strides(x.shape))) for offset, x in op.saved)
    error, message = (ERRORS[op.error], op.message) if isinstance(op, kernel.CheckOp) else (None, "")
    return Failure(error, message, file, line, op.state, saved)
