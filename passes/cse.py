"""Common subexpression elimination, by local value numbering.

An op that equals an earlier one of its block, in name, operands, parameters and blocks, gives way to it:

    %a = ten.exp %x : f32[4]                    %a = ten.exp %x : f32[4]
    %b = ten.exp %x : f32[4]            ->      %c = ten.add %a, %a : f32[4]
    %c = ten.add %a, %b : f32[4]

Ops with effects never merge. The one effect that may go is a failure that cannot happen: an op that at most
fails does not, once its twin has passed. The numbering is that of the builder in `folding.py`.

Cocke and Schwartz, "Programming Languages and Their Compilers", 1970.
"""

from xdsl.ir import Block

from tenfold.passes.folding import FoldingBuilder, FoldingPass


class CSE(FoldingPass):
    """Merges equal primitives, and drops repeated checks."""

    name = "cse"


def merge(block: Block) -> None:
    FoldingBuilder(block).sweep()
