"""Library call expansion: chooses how each solve, determinant, factorisation and selection is done.

    %x, %ok = ten.library %a, %b routine="solve"   ->   %lu, %swaps, %ok = ten.library %a routine="lu"
                                                        %x = ten.library %lu, %swaps, %b routine="lu_solve"

It runs once the batches are known.
"""

import math

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Operation
from xdsl.passes import ModulePass

from tenfold.dialects import ten
from tenfold.dialects.affine.sizes import hint, is_symbolic
from tenfold.dialects.ten import IRBuilder, Value

_LEAST_GENERATED_BATCH = 16
"""Fewer matrices are not worth the time to compile their code, unless they are in a loop."""
_LARGE_CHOLESKY = 256


class ExpandRoutines(ModulePass):
    """Small matrices get generated code. Large ones get an LU factorisation that later passes can share."""

    name = "expand-routines"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        for call in [each for each in op.walk() if isinstance(each, ten.LibraryOp)]:
            block = call.parent
            assert block is not None
            builder = IRBuilder(block, before=call)
            builder.location = call.location
            if values := _expansion(call, [builder.wrap(x) for x in call.operands]):
                for result, value in zip(call.results, values, strict=True):
                    result.replace_all_uses_with(value.handle)
                block.erase_op(call)


def _expansion(call: ten.LibraryOp, operands: list[Value]) -> list[Value] | None:
    from tenfold.passes.expand_routines import factorised, generated, selection

    a = operands[0]
    if call.routine == "select":
        return selection.sort_instead(*operands)
    if call.routine in ("sort", "partition"):
        selection.select_instead(call, a)
        return None
    if a.ndim < 2 or any(not x.size or is_symbolic(*x.shape[-2:]) for x in operands):
        return None
    is_repeated = hint(math.prod(a.shape[:-2])) >= _LEAST_GENERATED_BATCH or _is_in_loop(call)
    if is_repeated and generated.suits(call.routine, operands):
        return generated.expand(call.routine, operands)
    if call.routine == "cholesky" and a.shape[-1] >= _LARGE_CHOLESKY:
        return list(a.builder.library("cholesky_large", a))
    if factorised.suits(call.routine, a):
        return factorised.expand(call.routine, *operands)
    return None


def _is_in_loop(op: Operation) -> bool:
    parent = op.parent_op()
    return parent is not None and (isinstance(parent, ten.WhileOp | ten.ScanOp) or _is_in_loop(parent))
