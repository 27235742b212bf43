"""A block with its derivatives, by the chain rule in either mode."""

from collections.abc import Sequence

from xdsl.ir import Block

from tenfold.dialects.ten import Value
from tenfold.passes.autodiff.forward import push_forward
from tenfold.passes.autodiff.loops import bound_short_loops
from tenfold.passes.autodiff.reverse import linearize
from tenfold.passes.autodiff.tape import Accumulator, Tape
from tenfold.passes.autodiff.writer import split
from tenfold.passes.outline import outline


def differentiate(
    writer: Tape,
    block: Block,
    operands: Sequence[Value],
    wrt: Sequence[int],
    of: Sequence[int],
    *,
    is_forward: bool,
    outlines: bool = False,
) -> list[Value]:
    """Takes and gives what `ten.jvp` or `ten.vjp` does. With `outlines`, repeats become calls first."""
    if not is_forward:
        bound_short_loops(block)
    if outlines:
        outline(block)
    arguments, seeds = split(operands, len(block.args))
    if is_forward:
        results, tangents = push_forward(writer, block, arguments, dict(zip(wrt, seeds, strict=True)), of)
        return [*results, *tangents.values()]
    results, pullback = linearize(writer, block, arguments, wrt, of)
    totals = {position: Accumulator(writer, arguments[position].type) for position in wrt}
    pullback(dict(zip(of, seeds, strict=True)), totals)
    return [*results, *(total.take_array() for total in totals.values())]
