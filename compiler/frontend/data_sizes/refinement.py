"""Type refinement: from the place where something is assumed of a size, the block uses another in its stead.

    ten.check %is_not_empty                         ten.check %is_not_empty
    ten.bind_size %count k1 from_data low=1         ten.bind_size %count k1 from_data low=1
    ten.assume size=k0 equals=k1              ->    %z = ten.refine %y : f64[k1]
    %i = ten.arg_reduce %y                          %i = ten.arg_reduce %z

What holds of a size thus holds wherever it is mentioned. These are the π-nodes of Bodík, Gupta and Sarkar,
"ABCD: Eliminating Array Bounds Checks on Demand", PLDI 2000.
"""

from functools import partial

from xdsl.ir import Block, Operation, OpTraits, SSAValue
from xdsl.traits import NoMemoryEffect
from xdsl.utils.exceptions import VerifyException

from tenfold.dialects.affine.sizes import SizeAtom, answered_by, same_shape, terms_of
from tenfold.dialects.base import Parameter
from tenfold.dialects.data_sizes import map_sizes, replaced, substitute_in
from tenfold.dialects.ten import Primitive
from tenfold.dialects.ten.builder import builder_before
from tenfold.dialects.types import Shape, type_of
from tenfold.errors import CompileError


class AssumeOp(Primitive):
    """It stands only in a block that is being traced. `size` is a single atom."""

    name = "ten.assume"
    traits = OpTraits(lambda: (NoMemoryEffect(),))
    size = Parameter[int]()
    equals = Parameter[int]()

    @classmethod
    def infer(cls, *, size: int, equals: int) -> tuple[()]:
        return ()


def refine(block: Block) -> None:
    """Each block still takes and gives the types that it did."""
    op = block.first_op
    while op is not None:
        if isinstance(op, AssumeOp):
            ((atom,),), previous = terms_of(op.size), op.prev_op
            with answered_by(None):
                _substitute_after(op, {atom: op.equals})
            block.erase_op(op)
            op = block.first_op if previous is None else previous.next_op
            continue
        for region in op.regions:
            refine(region.block)
        op = op.next_op


def require_well_typed(block: Block, otherwise: CompileError | None) -> None:
    if otherwise is not None:
        try:
            with answered_by(None):
                block.verify()
        except VerifyException:
            raise otherwise from None


def _substitute_after(marker: AssumeOp, atoms: dict[SizeAtom, int]) -> None:
    block = marker.parent
    assert block is not None and block.last_op is not None
    returned = [type_of(x).shape for x in block.last_op.operands]
    current: dict[SSAValue, SSAValue] = {}
    op = marker.next_op
    while op is not None and op is not block.last_op:
        for x in op.operands:
            if x not in current:
                current[x] = _refined(x, map_sizes(type_of(x).shape, partial(replaced, atoms=atoms)), op)
        op.operands = [current[x] for x in op.operands]
        if not isinstance(op, AssumeOp):
            substitute_in(op, atoms)
        current.update((x, x) for x in op.results)
        op = op.next_op
    last = block.last_op
    last.operands = [_refined(x, shape, last) for x, shape in zip(last.operands, returned, strict=True)]


def _refined(value: SSAValue, shape: Shape, user: Operation) -> SSAValue:
    if same_shape(type_of(value).shape, shape):
        return value
    return builder_before(user).wrap(value).refine(shape).handle
