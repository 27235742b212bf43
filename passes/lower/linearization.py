"""Linearization: from index maps to flat offsets, by the strides of each buffer."""

from collections.abc import Iterator, Mapping
from dataclasses import replace

from tenfold.dialects import ten
from tenfold.dialects.affine import Index, Var
from tenfold.dialects.affine.sizes import hint, symbols_of
from tenfold.dialects.dtypes import INDEX, DType
from tenfold.dialects.kernel import LoadOp, PositionOp
from tenfold.dialects.kernel.loops import ADD_PRODUCTS, ARG_COMBINES
from tenfold.dialects.loop import Buffer
from tenfold.dialects.loop.nests import (
    FIRST_SYMBOL,
    Access,
    GenericNest,
    IteratorType,
    Nest,
    Node,
    indices_of,
    symbols_in,
)
from tenfold.dialects.ten.reductions import identity
from tenfold.dialects.types import Shape, dense_strides

_WORTH_A_BORDER = 1 << 8


def linearized(generic: GenericNest) -> Nest:
    """With only the nodes that its offsets still need, and its loops as they were."""
    return _Linearizer(generic).nest()


class _Linearizer:
    def __init__(self, generic: GenericNest) -> None:
        self.generic = generic
        self.clamps = {node.symbol: number for number, node in enumerate(generic.nodes) if node.symbol}
        self.nodes: list[Node] = []
        self.slots: list[tuple[Buffer | None, Index]] = []
        self.done: dict[int, int] = {}

    def nest(self) -> Nest:
        generic, target = self.generic, self.generic.target
        self.define_symbols(*generic.indices[0])
        is_lone = all(var.extent == 1 for var, kind in generic.axes if kind is IteratorType.REDUCTION)
        root = self.lone_term(generic.combine) if generic.combine and is_lone else self.node(generic.root)
        store, dtype = target.offset(generic.indices[0]), target.type.dtype
        if generic.accumulate:
            held = self.indexed(target, store, dtype)
            root = self.add(Node(ten.ELEMENTWISE[generic.accumulate], dtype, generic.location, (held, root)))
        buffers, indices = zip((target, store), *self.slots, strict=True)
        return Nest(
            generic.axes, tuple(self.nodes), root, indices, buffers, generic.location, generic.combine
        )

    def lone_term(self, combine: str) -> int:
        """A reduction of one term has no loop, but still starts from its identity: -0.0 sums to 0.0."""
        if combine in ARG_COMBINES:
            return self.indexed(None, Index(), INDEX)
        generic, combine = self.generic, "add" if combine == ADD_PRODUCTS else combine
        dtype = generic.nodes[generic.root].dtype
        start = Node(
            ten.ConstantOp, dtype, generic.location, (), {"value": ten.Literal(identity(combine, dtype))}
        )
        operands = self.add(start), self.node(generic.root)
        return self.add(Node(ten.ELEMENTWISE[combine], dtype, generic.location, operands))

    def add(self, node: Node) -> int:
        self.nodes.append(node)
        return len(self.nodes) - 1

    def define_symbols(self, *indices: Index) -> None:
        for symbol in symbols_in(indices) if self.clamps else ():
            self.node(self.clamps[symbol])

    def indexed(self, buffer: Buffer | None, index: Index, dtype: DType) -> int:
        self.define_symbols(index)
        self.slots.append((buffer, index))
        op = PositionOp if buffer is None else LoadOp
        return self.add(Node(op, dtype, self.generic.location, slot=len(self.slots)))

    def node(self, number: int) -> int:
        if number not in self.done:
            node = self.generic.nodes[number]
            if node.slot > 0:
                buffer, indices = self.generic.buffers[node.slot], self.generic.indices[node.slot]
                index = indices[0] if buffer is None else buffer.offset(indices)
                self.done[number] = self.indexed(buffer, index, node.dtype)
            else:
                operands = tuple(map(self.node, node.operands))
                self.done[number] = self.add(
                    node if operands == node.operands else node._replace(operands=operands)
                )
        return self.done[number]


def without_window(copy: Nest, window: GenericNest) -> Iterator[Nest]:
    """Copy only the border, where most of a large array is about to be overwritten."""
    if window.size == copy.size and _is_box(window):
        return
    if 2 * window.size_hint < copy.size_hint or copy.size_hint < _WORTH_A_BORDER or not _is_box(window):
        yield copy
        return
    box: dict[Var, tuple[int, int]] = {}
    for (var, _), index in zip(copy.axes, window.indices[0], strict=True):
        for start, stop in ((0, index.low), (index.high + 1, var.extent)):
            if start != stop:
                yield copy.restricted(box | {var: (start, stop)})
        box[var] = index.low, index.high + 1


def _is_box(window: GenericNest) -> bool:
    if any(node.symbol for node in window.nodes) or window.accumulate or not window.is_elementwise:
        return False
    return tuple(index - index.constant for index in window.indices[0]) == indices_of(window.axes)


def _can_read_in_place(copy: Nest, *, is_left: bool) -> bool:
    """A strided matrix is never copied, and nor are windows on the left, whose copy would be the larger.

    Where it starts may depend on scalars, as `weights[layer]` does.
    """
    *shifts, offset = copy.indices[1:] or [Index()]
    if copy.nodes[copy.root].op is not LoadOp or any(
        v.id < FIRST_SYMBOL for i in shifts for v in i.variables
    ):
        return False
    _, matrix = offset.partition(lambda var: var.id == 0 or var.id >= FIRST_SYMBOL)
    if any(var.id >= FIRST_SYMBOL for var in matrix.variables):
        return False
    return matrix.is_linear or (
        is_left and offset.is_separable and copy.size_hint > hint(copy.loads[-1].buffer.size)
    )


def linearized_matmul(matmul: GenericNest, packs: Mapping[Buffer, GenericNest]) -> tuple[list[Nest], Nest]:
    """The copies of operands that are still needed, and the matmul, which reads the rest where they lie."""
    kept, operands = [], []
    nodes: list[Node] = []
    shifts: list[tuple[Buffer | None, Index]] = []
    copies = [linearized(packs[buffer]) for buffer in matmul.buffers[1:] if buffer is not None]
    if len(matmul.depth_shape) > 1 and not _can_read_in_place(copies[1], is_left=False):
        others = _in_memory_order(copies[0], copies[1], matmul.depth_variable, matmul.depth_shape)
        if all(_can_read_in_place(copy, is_left=copy is others[0]) for copy in others):
            copies = others
    for copy in copies:
        if _can_read_in_place(copy, is_left=copy is copies[0]):
            operands.append(copy.loads[-1])
            nodes += [node.moved(len(nodes), 2 + len(shifts)) for node in copy.nodes[:-1]]
            shifts += zip(copy.buffers[1:-1], copy.indices[1:-1], strict=True)
        else:
            kept.append(copy)
            operands.append(copy.store)
    store = Access(matmul.target, matmul.target.offset(matmul.indices[0]))
    buffers, indices = zip(store, *operands, *shifts, strict=True)
    body = (*nodes, matmul.nodes[matmul.root])
    return kept, Nest(matmul.axes, body, len(nodes), indices, buffers, matmul.location, depth=matmul.depth)


def _in_memory_order(left: Nest, right: Nest, depth: Var, shape: Shape) -> list[Nest]:
    """A sum over several axes may run through them in any order: here, by the strides of `right`."""

    def offset_at(step: int) -> int:
        return right.indices[-1].evaluate(lambda var: step * (var == depth))

    if symbols_of([shape, *(each.divisor for each in right.indices[-1].divisions())]):
        return [left, right]
    strides = [abs(hint(offset_at(unit) - offset_at(0))) for unit in dense_strides(shape)]
    order = sorted(range(len(shape)), key=lambda axis: -strides[axis])
    digits = dict(zip(order, Index.of(depth).digits([shape[axis] for axis in order]), strict=True))
    former = {depth: Index.dot(map(digits.__getitem__, range(len(shape))), dense_strides(shape))}
    return [
        replace(copy, indices=(copy.indices[0], *(index.substitute(former) for index in copy.indices[1:])))
        for copy in (left, right)
    ]
