"""Describes a check to the runtime, for either back end."""

from xdsl.dialects.builtin import FileLineColLoc

from tenfold.dialects import kernel
from tenfold.dialects.ten.external import ERRORS
from tenfold.dialects.types import dense_strides
from tenfold.runtime.program import ArrayLayout, Failure


def failure_of(op: kernel.CheckOp) -> Failure:
    where = op.location
    file, line = (where.filename.data, where.line.data) if isinstance(where, FileLineColLoc) else (None, None)
    saved = tuple((offset, ArrayLayout(x.shape, x.dtype, dense_strides(x.shape))) for offset, x in op.saved)
    return Failure(ERRORS[op.error], op.message, file, line, op.state, saved)
