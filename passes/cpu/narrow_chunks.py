"""Loop bound tightening for a split reduction: skips the chunks that lie outside its run-time range.

    kernel.parallel %c < 64 {                           kernel.parallel %c < 64 within %first, %last {
      %s = kernel.chunk %i < 65536 within %a, %b ...      ...
      kernel.store %s, %partials[%c]               ->   }
    }                                                   kernel.sequential %c < 64 within %first, %last ... {
    kernel.parallel %c < 64 reduce=["add"] ... {          kernel.yield select(%first <= %c < %last,
      kernel.yield %partials[%c]                                              %partials[%c], 0)

A skipped chunk would have stored its reduction's identity, so the loads now supply that. The merge loses its
vectors: a range is often short, and a vector load would wait for the scalar store just before it.
"""

from collections.abc import Container
from dataclasses import dataclass
from itertools import takewhile

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Operation, SSAValue
from xdsl.passes import ModulePass
from xdsl.rewriter import Rewriter

from tenfold.dialects import kernel, ten
from tenfold.dialects.affine import Index
from tenfold.dialects.dtypes import INDEX
from tenfold.dialects.kernel.loops import ADD_PRODUCTS, ARG_COMBINES
from tenfold.dialects.kernel.memory import offset_of, var_of
from tenfold.dialects.ten.reductions import identity
from tenfold.dialects.types import array_type, type_of
from tenfold.passes.cpu.accesses import private_parameters

_ELEMENTWISE = {ADD_PRODUCTS: "add"}


@dataclass(frozen=True)
class NarrowChunks(ModulePass):
    name = "narrow-chunks"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        private = set(private_parameters(op))
        for chunk in [each for each in op.walk() if type(each) is kernel.ChunkOp]:
            if chunk.operands and not chunk.counter.operands and (loads := _loads_of_results(chunk, private)):
                _narrow(chunk, loads)


def _leading(chunk: kernel.ChunkOp) -> list[Operation]:
    return list(takewhile(lambda op: op is not chunk, chunk.counter.body.ops))


def _loads_of_results(chunk: kernel.ChunkOp, private: Container[SSAValue]) -> dict[kernel.LoadOp, str]:
    """With the reduction that each reads. None at all, unless the loop around does nothing else."""
    counter, leading = chunk.counter, _leading(chunk)
    if counter.parent is None or not all(isinstance(op, ten.Primitive) for op in leading):
        return {}
    loads = {}
    for store in list(counter.body.ops)[len(leading) + 1 :]:
        if not isinstance(store, kernel.StoreOp) or store.guarded or store.value.owner is not chunk:
            return {}
        is_private = isinstance(store.buffer.owner, kernel.LocalOp) or store.buffer in private
        if not is_private or offset_of(store) != Index.of(var_of(counter.variable)):
            return {}
        for user in (use.operation for use in store.buffer.uses if use.operation is not store):
            place = counter.parent.find_ancestor_op_in_block(user)
            if not (isinstance(user, kernel.LoadOp) and place and counter.is_before_in_block(place)):
                return {}
            loads[user] = chunk.reduce[chunk.results.index(store.value)]
    return loads


def _narrow(chunk: kernel.ChunkOp, loads: dict[kernel.LoadOp, str]) -> None:
    counter = chunk.counter
    assert counter.parent is not None
    for op in _leading(chunk):
        op.detach()
        counter.parent.insert_op_before(op, counter)
    builder = _builder_before(counter)
    begin, end = (builder.wrap(x).cast("uint64") for x in chunk.operands)
    counter.operands = bounds = [
        (x // chunk.size).cast(INDEX).handle for x in (begin, end + (chunk.size - 1))
    ]

    merges = [x for x in dict.fromkeys(load.parent_op() for load in loads) if type(x) is kernel.ParallelOp]
    for merge in [each for each in merges if _only_merges(each, loads)]:
        body = merge.detach_region(merge.regions[0])
        narrowed = kernel.SequentialOp.make(bounds, merge.result_types, [body], reduce=merge.reduce)
        narrowed.location = merge.location
        Rewriter.replace_op(merge, narrowed)
    for load, combine in loads.items():
        _mask(load, combine, bounds)


def _only_merges(merge: kernel.ParallelOp, loads: dict[kernel.LoadOp, str]) -> bool:
    """Whether its iteration `c` does nothing but take in the results of chunk `c`, each in its own way."""
    own = Index.of(var_of(merge.variable))
    ways = {op.result: _ELEMENTWISE.get(how, how) for op, how in loads.items() if offset_of(op) == own}
    wanted = [ARG_COMBINES.get(how, how) for how in merge.reduce]
    has_no_effect = all(op in loads or isinstance(op, kernel.YieldOp) for op in merge.body.ops)
    return has_no_effect and list(map(ways.get, merge.terms)) == wanted


def _mask(load: kernel.LoadOp, combine: str, bounds: list[SSAValue]) -> None:
    """Replace the load by one that gives the result of an empty chunk outside the bounds."""
    builder, dtype = _builder_before(load), type_of(load.result).dtype
    builder.insert(where := kernel.PositionOp.make(load.variables, [array_type((), INDEX)], index=load.index))
    builder.insert(stored := load.clone())
    position, first, last = map(builder.wrap, (where.result, *bounds))
    empty = identity("add" if combine in ARG_COMBINES else _ELEMENTWISE.get(combine, combine), dtype)
    value = ((position >= first) & (position < last)).select(
        builder.wrap(stored.result), builder.constant(empty)
    )
    Rewriter.replace_op(load, [], [value.handle])


def _builder_before(op: Operation) -> ten.IRBuilder:
    assert op.parent is not None
    builder = ten.IRBuilder(op.parent, before=op)
    builder.location = op.location
    return builder
