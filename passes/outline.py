"""Outlining, or procedural abstraction: a run of ops that occurs many times becomes a function and calls.

                                   ten.func private @outlined(%x, %w) {
    %a = ten.contract %x, %w1        %a = ten.contract %x, %w
    %b = ten.tanh %a                 %b = ten.tanh %a
    %c = ten.contract %b, %w2   ->   ten.return %b
    %d = ten.tanh %c               }
    ...                            %b = ten.call @outlined(%x, %w1)
                                   %d = ten.call @outlined(%b, %w2)

Tracing leaves such runs for each call of a Python function, and for each step of an unrolled loop. They are
found in the IR, where views, writes and guards are settled already, so the front end knows nothing of this.
Runs are equal only if their source lines are, and so an op still has its line after `inline-calls`.

Fraser, Myers and Wendt, "Analyzing and Compressing Assembly Code", 1984. The search here is greedy, and needs
no suffix tree: all the places where an op occurs grow side by side, for as long as most of them agree.
"""

from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Iterator
from itertools import count
from typing import TypeAlias

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Block, SSAValue
from xdsl.passes import ModulePass

from tenfold.dialects import ten
from tenfold.dialects.data_sizes import binders_in
from tenfold.dialects.ten import IRBuilder, Primitive
from tenfold.dialects.ten.calls import define, function_around
from tenfold.dialects.ten.regions import primitives
from tenfold.passes.dce import sweep
from tenfold.passes.inline_calls import (
    FEWEST_CALLS,
    FEWEST_OPS,
    FEWEST_SPARED,
    is_plain,
    may_keep_calls,
    pays,
)
from tenfold.passes.rewriting import functions, structure

Run: TypeAlias = list[Primitive]
"""Ops that follow one another in a block, but for constants in between."""


class Outline(ModulePass):
    """Makes only such calls as may stay in canonicalization. The transforms outline for themselves."""

    name = "outline"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        for function in functions(op):
            if may_keep_calls(function):
                outline(function.body, is_plain)


def _is_movable(op: Primitive) -> bool:
    stateful = (x for x in op.walk() if isinstance(x, ten.StatefulOp))
    return not isinstance(op, ten.CallOp) and not any(x.sets_state for x in stateful)


def outline(block: Block, admits: Callable[[Primitive], bool] = _is_movable) -> None:
    """Outline the block's own ops, if it stands in a module."""
    caller, ops = function_around(block), primitives(block)
    if caller is None or caller.parent is None or len(ops) < FEWEST_SPARED:
        return
    if any(binders_in(caller)):
        return  # A callee could not see the sizes that its caller binds.
    repeats = list(_Search(ops, admits).repeats())
    for runs in repeats:
        _replace(runs, caller)
    if repeats:
        sweep(block)


# The search


def _is_free(op: object) -> bool:
    """Each function has its own copy of these, so that its rules and rewrites see the numbers."""
    if isinstance(op, ten.BroadcastOp):
        return _is_free(op.operands[0].owner)
    return isinstance(op, ten.IotaOp | ten.SizeOp) or (
        isinstance(op, ten.ConstantOp) and not op.value.type.ndim
    )


class _Search:
    """A *token* is a number for all about an op but where its operands come from."""

    def __init__(self, ops: Iterable[Primitive], admits: Callable[[Primitive], bool]) -> None:
        self._ops: Run = []
        self._tokens: list[int | None] = []
        """None where no run may pass: at an op that must stay, or that a run has taken."""
        self._free: dict[SSAValue, int] = {}
        tokens, numbers = dict[Hashable, int | None](), dict[Hashable, int]()
        for op in ops:
            if _is_free(op):
                key = op.name, *op.properties.values(), *(self._free[x] for x in op.operands)
                self._free[op.result] = numbers.setdefault(key, len(numbers))
            elif not isinstance(op, ten.ConstantOp):
                if (token := tokens.get(key := self._describe(op), -1)) == -1:
                    token = tokens[key] = len(tokens) if admits(op) else None
                self._ops.append(op)
                self._tokens.append(token)
        self._tokens.append(None)

    def _describe(self, op: Primitive) -> tuple[Hashable, ...]:
        operands = (self._free.get(x, x.type) for x in op.operands)
        blocks = ((structure(x.block), *(inner.location for inner in x.walk())) for x in op.regions)
        return op.name, op.location, *op.properties.values(), *operands, *blocks

    def repeats(self) -> Iterator[list[Run]]:
        """Groups of equal runs. No two runs overlap."""
        places = defaultdict(list)
        for place, token in enumerate(self._tokens):
            if token is not None:
                places[token].append(place)
        for candidates in places.values():
            while len(starts := self._spread(candidates)) >= FEWEST_CALLS:
                starts, length = self._grow(starts)
                if not starts:
                    break
                for start in starts:
                    self._tokens[start : start + length] = [None] * length
                yield [self._ops[start : start + length] for start in starts]

    def _spread(self, places: list[int]) -> list[int]:
        """Those that are still to be had, far enough apart. Several steps of a short loop make one run."""
        starts: list[int] = []
        for place in places:
            if self._tokens[place] is not None and (not starts or place - starts[-1] >= FEWEST_OPS):
                starts.append(place)
        return starts

    def _grow(self, starts: list[int]) -> tuple[list[int], int]:
        """The starts and the length that spare the most ops. No starts, if none pay."""
        # Two runs agree if their tokens do, and each numbers its values alike, in order of appearance.
        numberings: dict[int, dict[SSAValue, int]] = {start: {} for start in starts}
        best: tuple[list[int], int] = [], 0
        for length in count(1):
            groups, following = defaultdict(list), set(starts) if length > 1 else ()
            for start in starts:
                if (
                    token := self._tokens[place := start + length - 1]
                ) is not None and place not in following:
                    op, numbers = self._ops[place], numberings[start]
                    values = (*(x for x in op.operands if x not in self._free), *op.results)
                    groups[token, *(numbers.setdefault(x, len(numbers)) for x in values)].append(start)
            if len(starts := max(groups.values(), key=len, default=[])) < FEWEST_CALLS:
                break
            if pays(len(starts), length) and (len(starts) - 1) * length > (len(best[0]) - 1) * best[1]:
                best = starts, length
        return best


# The rewrite


def extract(
    ops: Iterable[Primitive], results: Iterable[SSAValue], leading: Iterable[SSAValue] = ()
) -> tuple[Block, list[SSAValue]]:
    """A block with a copy of the ops, and the outer values that its arguments stand for, `leading` first."""
    block, inputs, copies = Block(), [], dict[SSAValue, SSAValue]()

    def inside(value: SSAValue) -> SSAValue:
        if value not in copies:
            if _is_free(source := value.owner):
                assert isinstance(source, Primitive)
                copy(source)
            else:
                inputs.append(value)
                copies[value] = block.insert_arg(value.type, len(block.args))
        return copies[value]

    def copy(op: Primitive) -> None:
        for operand in op.operands:
            inside(operand)
        block.add_op(op.clone(copies))

    for value in leading:
        inside(value)
    for op in ops:
        copy(op)
    block.add_op(ten.ReturnOp.make(list(map(inside, results))))
    return block, inputs


def _replace(runs: list[Run], caller: ten.FuncOp) -> None:
    """The callee returns each value that any of the runs hands on."""
    wanted = sorted({place for run in runs for place in _handed_on(run)})
    first = runs[0]
    body, inputs = extract(first, (first[n].results[k] for n, k in wanted))
    callee = define("outlined", body, before=caller)
    uses = {x: (n, k) for n, op in enumerate(first) for k, x in enumerate(op.operands)}
    given = [uses[x] for x in inputs]
    for run in runs:
        block = run[0].parent
        assert block is not None
        builder = IRBuilder(block, before=run[-1])
        builder.location = run[0].location
        results = ten.CallOp.emit(builder, callee, [builder.wrap(run[n].operands[k]) for n, k in given])
        for (n, k), result in zip(wanted, results, strict=True):
            run[n].results[k].replace_all_uses_with(result.handle)
        for op in reversed(run):
            block.erase_op(op)


def _handed_on(run: Run) -> Iterator[tuple[int, int]]:
    """The places, by op and result, of the values that are used outside."""
    own = set(run)
    for n, op in enumerate(run):
        yield from ((n, x.index) for x in op.results if any(use.operation not in own for use in x.uses))
