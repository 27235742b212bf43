"""`rfactor`, the one rewrite that splits a reduction. It decides nothing: `split_reductions.py` drives it.

    loop.nest (i0 < 4, reduction i1 < 1000)      loop.nest (i0 < 4, i1 < 8, reduction i2 < 1000 chunk=128)
      %y[i0] += %x[1000 * i0 + i1]                 %partial[8 * i0 + i1] += %x[1000 * i0 + i2]
                                                 loop.nest (i0 < 4, reduction i1 < 8)
                                                   %y[i0] += %partial[8 * i0 + i1]

It strip-mines the reduced loop, gives each chunk an accumulator of its own, so that the loop over the chunks
is parallel, and merges those. The name is Halide's: Suriana, Adams and Kamil, "Parallel associative
reductions in Halide", CGO 2017. On a matmul it is split-K.

As in Halide, there are two ways to deal with a last chunk that is short:

- *Bounded*, as above: the loop keeps its variable and runs over one chunk of its range. No code is repeated,
  and positions keep their meaning, but no other loop can be fused with it any more.
- *Peeled*: the whole chunks become two plain loops, and a second nest takes the rest.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

from tenfold.dialects import loop
from tenfold.dialects.affine import Index, Var
from tenfold.dialects.affine.sizes import is_symbolic, pieces
from tenfold.dialects.dtypes import INDEX
from tenfold.dialects.kernel import ClampOp, LoadOp
from tenfold.dialects.kernel.loops import ADD_PRODUCTS, ARG_COMBINES
from tenfold.dialects.loop.nests import FIRST_SYMBOL, Axis, Chunk, IteratorType, Nest, Node, indices_of
from tenfold.passes.lower.steps import LoopTree, Tree


class Factored(NamedTuple):
    partials: list[Nest]
    merge: Nest
    lookup: Nest | None = None
    """The merge of a search finds the best chunk. This then fetches the position that the chunk found."""


def rfactor(nest: Nest, size: int, *, peel: bool = False) -> Factored:
    """Split a nest's first reduced loop, or a matmul's depth, into chunks of `size` terms.

    With `peel`, which a matmul needs and a search cannot have, the chunks go outside the last parallel loop.
    """
    outputs = nest.axes[: nest.store_depth]
    reduced = nest.depth_variable if nest.depth else nest.axes[len(outputs)].var
    place = 0 if nest.depth else len(outputs) - peel
    # A peeled remainder of symbolic size is always there, and gives the identity if it is empty.
    chunk = Var(-1, pieces(reduced.extent + (peel and is_symbolic(reduced.extent)), size))
    loops = (*outputs[:place], Axis(chunk, IteratorType.PARALLEL), *outputs[place:])
    partials: list[Nest] = []

    def privatized(original: Nest) -> loop.Buffer:
        dtype = INDEX if original.combine in ARG_COMBINES else original.nodes[original.root].dtype
        buffer = loop.AllocOp.dense([axis.var.extent for axis in loops], dtype)
        private = _into(original, buffer, buffer.offset(indices_of(loops)))
        if peel:
            partials.extend(_peeled(private, loops, chunk, reduced, size))
        else:
            partials.append(_bounded(private, reduced, chunk, size))
        return buffer

    def merge_of(values: loop.Buffer) -> Nest:
        return Nest(
            (*outputs, Axis(chunk, IteratorType.REDUCTION)),
            (Node(LoadOp, values.type.dtype, nest.location, slot=1),),
            0,
            (nest.store.offset, values.offset(indices_of(loops))),
            (nest.target, values),
            nest.location,
            "add" if nest.combine in (None, ADD_PRODUCTS) else nest.combine,
        ).over((*outputs, Axis(chunk, IteratorType.REDUCTION)))

    if nest.combine not in ARG_COMBINES:
        return Factored(partials, merge_of(privatized(nest)))
    # Each chunk of a search leaves its best value, and where that is.
    merge = merge_of(privatized(replace(nest, combine=ARG_COMBINES[nest.combine])))
    if size == 1:
        return Factored(partials, merge)
    positions, best = privatized(nest), loop.AllocOp.dense([axis.var.extent for axis in outputs], INDEX)
    own = best.offset(indices_of(outputs))
    winner = Var(FIRST_SYMBOL, chunk.extent)
    lookup = Nest(
        outputs,
        (
            Node(LoadOp, INDEX, nest.location, slot=1),
            Node(ClampOp, INDEX, nest.location, (0,), {"proved": True}, symbol=winner),
            Node(LoadOp, INDEX, nest.location, slot=2),
        ),
        2,
        (nest.store.offset, own, positions.offset((*indices_of(outputs), Index.of(winner)))),
        (nest.target, best, positions),
        nest.location,
    )
    return Factored(partials, _into(merge, best, own), lookup)


def rfactor_shared(tree: LoopTree, size: int) -> list[Tree]:
    """Split all reductions over a loop that fused nests share. The other nests go along, chunk by chunk."""
    reduced, factored = tree.axis.var, list[Factored]()
    chunk = Var(reduced.id, pieces(reduced.extent, size))

    def chunked(trees: Sequence[Tree]) -> Iterator[Tree]:
        for each in trees:
            if isinstance(each, LoopTree):
                yield LoopTree(each.axis, list(chunked(each.children)))
                continue
            assert isinstance(each, Nest)
            if each.store_depth > reduced.id:
                yield _bounded(each, reduced, Var(-1, chunk.extent), size)
            else:
                factored.append(rfactor(each, size))
                yield from factored[-1].partials

    body = list(chunked([tree] if size > 1 else tree.children))
    return [
        LoopTree(Axis(chunk, IteratorType.PARALLEL), body),
        LoopTree(Axis(chunk, IteratorType.REDUCTION), [each.merge for each in factored]),
        *(each.lookup for each in factored if each.lookup),
    ]


def _into(nest: Nest, buffer: loop.Buffer, offset: Index) -> Nest:
    return replace(nest, indices=(offset, *nest.indices[1:]), buffers=(buffer, *nest.buffers[1:]))


def _bounded(nest: Nest, reduced: Var, chunk: Var, size: int) -> Nest:
    outer, (own, *inner) = nest.axes[: reduced.id], nest.axes[reduced.id :]
    counter = Axis(chunk, IteratorType.PARALLEL)
    if size > 1:
        cut = nest.over((*outer, counter, own, *inner))
        return replace(cut, chunk=Chunk(cut.axes[reduced.id + 1].var, size))
    cut = nest.over((*outer, counter, *inner), {reduced: Index.of(chunk)})
    return cut if cut.store_depth < len(cut.axes) else replace(cut, combine=None)


def _peeled(nest: Nest, loops: Sequence[Axis], chunk: Var, reduced: Var, size: int) -> Iterator[Nest]:
    whole, leftover = divmod(reduced.extent, size)
    for first, count, terms in [(0, whole, size), *([(whole, 1, leftover)] if leftover else [])]:
        if nest.depth:
            # The chunks multiply the batch.
            (batch, _), *sides = nest.axes
            own, term = Var(batch.id, count * batch.extent), Var(reduced.id, terms)
            number, in_batch = Index.of(own).digits((count, batch.extent))
            moved = {
                batch: in_batch,
                chunk: number + first,
                reduced: (number + first) * size + Index.of(term),
            }
            indices = tuple(index.substitute(moved) for index in nest.indices)
            yield replace(nest, axes=(Axis(own, IteratorType.PARALLEL), *sides), indices=indices, depth=terms)
        else:
            own, term = Var(-2, count), Var(-3, terms)
            number = Index.of(own) + first
            outer = (Axis(own, axis.iterator) if axis.var == chunk else axis for axis in loops)
            axes = (*outer, Axis(term, IteratorType.REDUCTION), *nest.axes[len(loops) :])
            yield nest.over(axes, {chunk: number, reduced: number * size + Index.of(term)})
