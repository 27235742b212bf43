"""Dead code elimination, by backward liveness analysis.

An op is live if it has an effect or a live op uses its result. A loop's carries count as dead until a round
of the analysis finds a use, so one that only feeds itself goes too:

    %a, %n = ten.scan %x, %zero length=9 carries=2 ...          %a = ten.scan %x length=9 carries=1 ...
      %s = ten.sin %p : f32                                       %s = ten.sin %p : f32
      %m = ten.add %k, %k : i64                         ->        ten.return %s
      ten.return %s, %m                                         ten.return %a
    ten.return %a

This optimistic form is that of Cytron et al., "Efficiently Computing Static Single Assignment Form and the
Control Dependence Graph", 1991.
"""

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Block, SSAValue
from xdsl.passes import ModulePass
from xdsl.traits import is_side_effect_free

from tenfold.dialects import ten
from tenfold.dialects.data_sizes import is_mentioned_after
from tenfold.dialects.ten import IRBuilder, Primitive
from tenfold.dialects.ten.calls import drop_uncalled
from tenfold.dialects.ten.regions import primitives, returned
from tenfold.passes.rewriting import functions

Control = ten.CondOp | ten.WhileOp | ten.ScanOp
_Answers = dict[tuple[Control, frozenset[int]], tuple[set[int], set[int]]]
"""Each round over a loop asks about the loops inside again, which would be exponential in their depth."""


class DCE(ModulePass):
    """Drops primitives whose results nobody uses, the unused carries and operands of control flow,
    and private functions that nobody calls.

    Checks stay, as NumPy raises for unused values too.
    """

    name = "dce"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        for function in functions(op):
            sweep(function.body)
        drop_uncalled(op)


def sweep(block: Block) -> None:
    for op in reversed(block.ops):
        if not isinstance(op, Primitive):
            continue
        used = {result.index for result in op.results if result.uses}
        if isinstance(op, ten.BindSizeOp):
            if not is_mentioned_after(op):
                block.erase_op(op)
        elif not used and is_side_effect_free(op):
            block.erase_op(op)
        elif isinstance(op, Control):
            _prune(op, *_live_parts(op, used, {}))
        else:
            for region in op.regions:
                sweep(region.block)


def _has_selector(op: Control) -> bool:
    return not isinstance(op, ten.ScanOp)


def _live_parts(op: Control, used: set[int], answers: _Answers) -> tuple[set[int], set[int]]:
    """The positions of the results and of the blocks' arguments that computing `used` takes."""
    if (question := (op, frozenset(used))) not in answers:
        answers[question] = _find_live_parts(op, used, answers)
    return answers[question]


def _find_live_parts(op: Control, used: set[int], answers: _Answers) -> tuple[set[int], set[int]]:
    carries, flags = getattr(op, "carries", 0), int(isinstance(op, ten.WhileOp))
    while True:
        wanted = {*range(flags), *(flags + position for position in used)}
        arguments = set().union(*(_live_arguments(block, wanted, answers) for block in op.blocks))
        if (carried := {position for position in arguments if position < carries}) <= used:
            return used, arguments | {position for position in used if position < carries}
        used = used | carried


def _live_arguments(block: Block, wanted: set[int], answers: _Answers) -> set[int]:
    live: set[SSAValue] = {result for position, result in enumerate(returned(block)) if position in wanted}
    for op in reversed(primitives(block)):
        used = {result.index for result in op.results if result in live}
        if not used and is_side_effect_free(op) and not isinstance(op, ten.BindSizeOp):
            continue
        if isinstance(op, Control):
            first = int(_has_selector(op))
            _, arguments = _live_parts(op, used, answers)
            live.update(op.operands[:first], (op.operands[first + n] for n in arguments))
        else:
            live.update(op.operands)
    return {argument.index for argument in block.args if argument in live}


def _prune(op: Control, results: set[int], arguments: set[int]) -> None:
    first, flags = int(_has_selector(op)), int(isinstance(op, ten.WhileOp))
    for block in op.blocks:
        assert block.last_op is not None
        block.last_op.operands = [x for n, x in enumerate(returned(block), -flags) if n < 0 or n in results]
        sweep(block)
        for position in sorted(set(range(len(block.args))) - arguments, reverse=True):
            block.erase_arg(block.args[position])
    if len(results) == len(op.results) and first + len(arguments) == len(op.operands):
        return

    parameters, start = op.parameters, 0
    for count in ("carries", "sequences"):
        if count in parameters:
            group = range(start, start := start + parameters[count])
            parameters[count] = len(arguments.intersection(group))
    assert op.parent is not None
    builder = IRBuilder(op.parent, before=op)
    builder.location = op.location
    operands = [builder.wrap(x) for n, x in enumerate(op.operands, -first) if n < 0 or n in arguments]
    blocks = [region.detach_block(0) for region in op.regions]
    for position, value in zip(
        sorted(results), op.emit(builder, operands, blocks, **parameters), strict=True
    ):
        op.results[position].replace_all_uses_with(value.handle)
    op.parent.erase_op(op)
