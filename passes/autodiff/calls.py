"""Derivatives of `ten.call`. A callee is differentiated once for each activity, however often it is called.

Reverse mode makes a pair of functions. The forward one also returns the *residuals*: the values inside it
that the backward one reads.

    %y = ten.call @f(%x)   ->   %y, %residual = ten.call @f_forward(%x)
                                ...
                                %dx = ten.call @f_backward(%dy, %residual)

The backward function returns the terms of each operand's cotangent one by one. The caller adds them to its
running sum as it would have without the call: in the same order, and in place for a slice or a gather.
"""

from collections.abc import Sequence
from functools import partial
from typing import NamedTuple

from xdsl.dialects.builtin import LocationAttr
from xdsl.ir import Block, OpResult, SSAValue

from tenfold.dialects import ten
from tenfold.dialects.ten import Value
from tenfold.dialects.ten.calls import define
from tenfold.dialects.ten.regions import primitives, returned, splice, types_of
from tenfold.dialects.ten.transforms import pick
from tenfold.dialects.types import ArrayType
from tenfold.passes.autodiff.forward import push_sparsely
from tenfold.passes.autodiff.reverse import linearize
from tenfold.passes.autodiff.rules import FORWARD, REVERSE, Pullback, Site, Sparse
from tenfold.passes.autodiff.tape import Accumulator, Change, Tape
from tenfold.passes.autodiff.undo import Rewind
from tenfold.passes.autodiff.writer import split, without_effects
from tenfold.passes.dce import sweep
from tenfold.passes.outline import extract

CallSite = Site[ten.CallOp]


@FORWARD.define(ten.CallOp)
def _forward(site: CallSite, tangents: Sparse) -> tuple[list[Value], Sparse]:
    writer, callee = site.writer, site.op.callee
    if (key := (callee, tuple(tangents), tuple(site.of))) not in writer.derivatives:
        writer.derivatives[key] = _with_tangents(writer, *key)
    function, positions = writer.derivatives[key]
    outputs = ten.CallOp.emit(writer, function, [*site.operands, *tangents.values()])
    results, found = split(outputs, len(site.op.results))
    return results, dict(zip(positions, found, strict=True))


def _with_tangents(
    writer: Tape, callee: ten.FuncOp, wrt: Sequence[int], of: Sequence[int]
) -> tuple[ten.FuncOp, list[int]]:
    """The function, and the positions of the results whose tangents it returns."""
    types, positions = types_of(callee.body.args), list[int]()

    def body(inputs: list[Value]) -> list[Value]:
        arguments, given = split(inputs, len(types))
        results, found = push_sparsely(writer, callee.body, arguments, dict(zip(wrt, given, strict=True)), of)
        positions.extend(found)
        return [*results, *found.values()]

    block = writer.block_of([*types, *pick(types, wrt)], body)
    return define(f"{callee.symbol}_jvp", block, callee.next_op), positions


@REVERSE.define(ten.CallOp)
def _reverse(site: CallSite, rewind: Rewind) -> tuple[list[Value], Pullback]:
    writer, op, callee = site.writer, site.op, site.op.callee
    if (key := (callee, tuple(site.wrt), tuple(site.of))) not in writer.derivatives:
        writer.derivatives[key] = _Pair(writer, *key)
    pair: _Pair = writer.derivatives[key]
    if not pair.suits(site):
        return linearize(writer, callee.body, site.operands, site.wrt, site.of)
    outputs = ten.CallOp.emit(writer, pair.forward, site.operands)

    def pullback(cotangents: Sparse, totals: dict[int, Accumulator]) -> None:
        if cotangents.keys() == set(site.of):
            pair.pull_back([*site.operands, *outputs, *(cotangents[n] for n in site.of)], totals)
        else:
            # Some have turned out to be zero. `cse` finds the forward part again.
            _, sparse = linearize(writer, without_effects(callee.body), site.operands, totals, cotangents)
            sparse(cotangents, totals)

    return outputs[: len(op.results)], pullback


class _Terms(Accumulator):
    """Keeps what is added to it apart, unless a rule asks for the sum."""

    def __init__(self, writer: Tape, array: ArrayType) -> None:
        super().__init__(writer, array)
        self.terms: list[tuple[LocationAttr, Value | Change]] = []
        self.was_taken = False

    def add(self, cotangent: Value) -> None:
        self.terms.append((self._writer.location, cotangent))

    def patch(self, add_part: Change) -> None:
        self.terms.append((self._writer.location, add_part))

    def take(self) -> Value | None:
        terms, here = self.terms, self._writer.location
        self.terms, self.was_taken = [], True
        for self._writer.location, term in terms:
            if isinstance(term, Value):
                super().add(term)
            else:
                super().patch(term)
        self._writer.location = here
        return super().take()


class _Term(NamedTuple):
    operand: int
    location: LocationAttr
    values: list[SSAValue]
    """The cotangent to add, or else the further arguments of `patch`."""
    patch: Block | None = None
    """From a sum, to that with this term added to a part of it."""


class _Pair:
    """The forward and the backward function of a callee, for its arguments `wrt` and its results `of`."""

    def __init__(self, writer: Tape, callee: ten.FuncOp, wrt: Sequence[int], of: Sequence[int]) -> None:
        self._writer, self._terms = writer, list[_Term]()
        types, pullbacks = types_of(callee.body.args), list[Pullback]()
        self._totals = {n: _Terms(writer, types[n]) for n in wrt}

        def forwards(arguments: list[Value]) -> list[Value]:
            results, pullback = linearize(writer, callee.body, arguments, wrt, of)
            pullbacks.append(pullback)
            return results

        def backwards(cotangents: list[Value]) -> list[Value]:
            pullbacks[0](dict(zip(of, cotangents, strict=True)), dict(self._totals))
            self._terms += [self._term(n, *each) for n, total in self._totals.items() for each in total.terms]
            values = dict.fromkeys(x for term in self._terms for x in term.values)
            return [writer.wrap(x) for x in values if isinstance(x, OpResult) and x.op.parent is writer.block]

        forward = writer.block_of(types, forwards)
        # This draft uses the forward block's values freely. Its copy takes them as arguments.
        draft = writer.block_of(pick(types_of(returned(callee.body)), of), backwards)
        self._found = returned(draft)
        sweep(draft)
        backward, inputs = extract(primitives(draft), returned(draft))
        needed = dict.fromkeys([*inputs, *(x for term in self._terms for x in term.values)])
        at_hand = {*forward.args, *returned(forward), *draft.args, *self._found}
        assert forward.last_op is not None
        forward.last_op.operands = [*returned(forward), *(x for x in needed if x not in at_hand)]
        self._inputs, self._given = inputs, [*forward.args, *returned(forward), *draft.args]
        draft.drop_all_references()
        self._backward = define(f"{callee.symbol}_backward", backward, callee.next_op)
        self.forward = define(f"{callee.symbol}_forward", forward, self._backward)

    def _term(self, operand: int, location: LocationAttr, term: Value | Change) -> _Term:
        if isinstance(term, Value):
            return _Term(operand, location, [term.handle])
        self._writer.location = location
        draft = self._writer.block_of([self._totals[operand].type], lambda total: [term(*total)])
        patch, (_, *values) = extract(primitives(draft), returned(draft), draft.args)
        draft.drop_all_references()
        return _Term(operand, location, values, patch)

    def suits(self, site: CallSite) -> bool:
        """Whether the call would get the code that its ops get on their own."""
        op = site.op
        # A loop or a branch adds to the caller's running sum in place, and so needs it.
        if any(total.was_taken and not op.operands[n].has_one_use() for n, total in self._totals.items()):
            return False
        # A product whose cotangent is to be transposed is turned round instead, so the two must meet.
        across = [*pick(returned(op.callee.body), site.of), *pick(op.operands, site.wrt)]
        return not any(isinstance(x.owner, ten.TransposeOp) and x.has_one_use() for x in across)

    def pull_back(self, given: list[Value], totals: dict[int, Accumulator]) -> None:
        """`given` are the forward call's operands and results, and then the cotangents."""
        writer, known = self._writer, dict(zip(self._given, given, strict=True))
        found = ten.CallOp.emit(writer, self._backward, [known[x] for x in self._inputs])
        known.update(zip(self._found, found, strict=True))
        for term in self._terms:
            writer.location, values = term.location, [known[x] for x in term.values]
            if term.patch is None:
                totals[term.operand].add(*values)
            else:
                totals[term.operand].patch(partial(_patched, writer, term.patch, values))


def _patched(writer: Tape, patch: Block, values: list[Value], total: Value) -> Value:
    return splice(writer, patch, [total, *values])[0]
