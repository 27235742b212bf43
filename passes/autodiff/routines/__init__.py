"""Derivatives of the library routines."""

from tenfold.dialects import ten
from tenfold.dialects.ten import Value
from tenfold.passes.autodiff.routines import decompositions, linear, solvers  # noqa: F401
from tenfold.passes.autodiff.routines.table import ROUTINE_TANGENTS, Call
from tenfold.passes.autodiff.rules import FORWARD, REVERSE, Pullback, Site, Sparse
from tenfold.passes.autodiff.tape import Total
from tenfold.passes.autodiff.transposition import run_backwards
from tenfold.passes.autodiff.undo import Rewind
from tenfold.passes.expansion_errors import TransformError

__all__ = ["ROUTINE_TANGENTS"]


@FORWARD.define(ten.LibraryOp)
def _forward(site: Site[ten.LibraryOp], tangents: Sparse) -> tuple[list[Value], Sparse]:
    results = site.writer.copy(site.op, site.operands)
    return results, _tangents(site, results, tangents)


@REVERSE.define(ten.LibraryOp)
def _reverse(site: Site[ten.LibraryOp], rewind: Rewind) -> tuple[list[Value], Pullback]:
    results = site.writer.copy(site.op, site.operands)

    def pullback(cotangents: Sparse, totals: dict[int, Total]) -> None:
        placeholders = {n: Value(site.writer, total, site.operands[n].type) for n, total in totals.items()}
        for position, tangent in _tangents(site, results, placeholders).items():
            if position in cotangents:
                tangent.handle.add(cotangents[position])
        run_backwards(site.writer)

    return results, pullback


def _tangents(site: Site[ten.LibraryOp], results: list[Value], tangents: Sparse) -> Sparse:
    routine = site.op.routine
    if routine not in ROUTINE_TANGENTS:
        raise TransformError(f"{routine} has no derivative", site.op)
    given = (tangents.get(position) for position in range(len(site.operands)))
    found: Sparse = {}
    for position, tangent in enumerate(
        ROUTINE_TANGENTS[routine](Call(routine, site.operands, results), *given)
    ):
        if position in site.of and isinstance(tangent, str):
            raise TransformError(tangent, site.op)
        if position in site.of and isinstance(tangent, Value):
            found[position] = tangent
    return found
