"""Turns sketches into stages: fixes each temporary's layout, and flattens indices into offsets."""

import math
from collections.abc import Iterator

from tenfold.dialects import ten
from tenfold.dialects.dtypes import INDEX, DType
from tenfold.dialects.kernel import ClampOp, Index, LoadOp, MatmulOp, PositionOp, Var
from tenfold.dialects.kernel.loops import ADD_PRODUCTS, ARG_COMBINES
from tenfold.dialects.ten.reductions import identity
from tenfold.dialects.types import Shape, dense_strides
from tenfold.passes.fusion.depth_order import in_memory_order
from tenfold.passes.fusion.loop_order import normalized, ordered, tiled
from tenfold.passes.fusion.products import MANY_AXES
from tenfold.passes.fusion.sketches import FIRST_SYMBOL, Buffer, Call, Element, Order, Sketch
from tenfold.passes.fusion.stages import Access, Node, Stage
from tenfold.passes.fusion.two_level import split_reduction

_WORTH_A_BORDER = 1 << 12


def address(steps: list[Sketch | Call]) -> list[Stage | Call]:
    stages: list[Stage | Call] = []
    for step in steps:
        if isinstance(step, Call):
            for array in step.operands + step.results:
                array.buffer.strides = array.buffer.strides or dense_strides(array.type.shape)
            stages.append(step)
        elif step.factors:
            stages += _matrix_product(step, *step.factors)
        else:
            for part in _without_window(_Flattener(step).stage(), step.window):
                stages += (each for tile in tiled(normalized(part)) for each in split_reduction(tile))
    return stages


class _Flattener:
    def __init__(self, sketch: Sketch) -> None:
        self.sketch = sketch
        self.nodes: list[Node] = []
        self.slots: list[tuple[Buffer | None, Index]] = []
        self.done: dict[Element | Var, int] = {}

    def stage(self) -> Stage:
        sketch, target = self.sketch, self.sketch.target.buffer
        self.define_symbols(*sketch.indices)
        is_lone = all(axis.var.extent == 1 for axis in sketch.axes if axis.order is Order.REDUCED)
        root = self.lone_term(sketch.combine) if sketch.combine and is_lone else self.node(sketch.root)
        if target.strides is None:
            target.strides = _layout(sketch, [index for buffer, index in self.slots if buffer])
        store = target.offset(sketch.indices)
        if sketch.accumulate:
            held = self.indexed(LoadOp, target, store, target.type.dtype)
            root = self.add(
                Node(ten.ELEMENTWISE[sketch.accumulate], target.type.dtype, sketch.location, (held, root))
            )
        buffers, indices = zip((target, store), *self.slots, strict=True)
        return Stage(
            tuple(sketch.axes), tuple(self.nodes), root, indices, buffers, sketch.location, sketch.combine
        )

    def lone_term(self, combine: str) -> int:
        """A reduction of one term has no loop, but still starts from its identity: -0.0 sums to 0.0."""
        if combine in ARG_COMBINES:
            return self.indexed(PositionOp, None, Index(), INDEX)
        combine, dtype = "add" if combine == ADD_PRODUCTS else combine, self.sketch.root.dtype
        start = {"value": ten.Literal(identity(combine, dtype))}
        operands = (
            self.add(Node(ten.ConstantOp, dtype, self.sketch.location, (), start)),
            self.node(self.sketch.root),
        )
        return self.add(Node(ten.ELEMENTWISE[combine], dtype, self.sketch.location, operands))

    def add(self, node: Node) -> int:
        self.nodes.append(node)
        return len(self.nodes) - 1

    def define_symbols(self, *indices: Index) -> None:
        for var in sorted(var for index in indices for var in index.variables):
            if var.id >= FIRST_SYMBOL and var not in self.done:
                value = self.node(self.sketch.symbols[var])
                parameters = {"proved": var in self.sketch.proved}
                self.done[var] = self.add(
                    Node(ClampOp, INDEX, self.sketch.location, (value,), parameters, symbol=var)
                )

    def indexed(
        self, op: type[LoadOp | PositionOp], buffer: Buffer | None, index: Index, dtype: DType
    ) -> int:
        self.define_symbols(index)
        self.slots.append((buffer, index))
        return self.add(Node(op, dtype, self.sketch.location, slot=len(self.slots)))

    def node(self, element: Element) -> int:
        element = element.resolved()
        if element not in self.done:
            if element.source is not None:
                buffer = element.source.buffer
                self.done[element] = self.indexed(
                    LoadOp, buffer, buffer.offset(element.indices), element.dtype
                )
            elif element.position is not None:
                self.done[element] = self.indexed(PositionOp, None, element.position, INDEX)
            else:
                assert element.op is not None
                operands = tuple(map(self.node, element.operands))
                location = element.location or self.sketch.location
                self.done[element] = self.add(
                    Node(element.op, element.dtype, location, operands, element.parameters)
                )
        return self.done[element]


def _layout(sketch: Sketch, offsets: list[Index]) -> Shape:
    """Dense strides that follow the order in which the sketch would best read its operands."""
    shape = sketch.target.type.shape
    offsets = _transformed_in_place(sketch, offsets) or offsets
    depths = {axis.var: depth for depth, axis in enumerate(ordered(sketch.axes, offsets))}
    walked = [[depths.get(var, -1) for var in index.variables] for index in sketch.indices]
    if any(len(each) != 1 for each, size in zip(walked, shape, strict=True) if size > 1):
        return dense_strides(shape)
    order = sorted(range(len(shape)), key=walked.__getitem__)
    strides = dict(zip(order, dense_strides([shape[axis] for axis in order]), strict=True))
    return tuple(strides[axis] for axis in range(len(shape)))


def _transformed_in_place(sketch: Sketch, offsets: list[Index]) -> list[Index]:
    """If a small square matrix acts on some axes of a tensor: its offset, with the new axes in their places.

    After many such steps, as in a quantum circuit, tensors still lie alike, and their loops still merge.
    """
    if sketch.combine != ADD_PRODUCTS or sketch.target.type.ndim < MANY_AXES or not offsets:
        return []
    tensor = max(offsets, key=lambda offset: math.prod(var.extent for var in offset.variables))
    axes = [axis for axis in sketch.axes if axis.var.extent > 1]
    summed = [var for var, order in axes if order is Order.REDUCED]
    new = [var for var, order in axes if order is not Order.REDUCED and var not in tensor.variables]
    if [var.extent for var in summed] != [var.extent for var in new]:
        return []
    return [tensor.substitute(dict(zip(summed, map(Index.of, new), strict=True)))]


def _without_window(copy: Stage, window: Sketch | None) -> Iterator[Stage]:
    """Copy only the border, where most of a large array is about to be overwritten."""
    if window is not None and window.size == copy.size and _is_box(window):
        return
    if window is None or 2 * window.size < copy.size or copy.size < _WORTH_A_BORDER or not _is_box(window):
        yield copy
        return
    box: dict[Var, range] = {}
    for (var, _), index in zip(copy.axes, window.indices, strict=True):
        for side in (range(index.low), range(index.high + 1, var.extent)):
            if side:
                yield copy.restricted(box | {var: side})
        box[var] = range(index.low, index.high + 1)


def _is_box(window: Sketch) -> bool:
    if window.symbols or window.accumulate or any(axis.order is not Order.PARALLEL for axis in window.axes):
        return False
    pairs = zip(window.indices, window.axes, strict=False)
    return len(window.indices) == len(window.axes) and all(
        i - i.constant == Index.of(a.var) for i, a in pairs
    )


def _can_read_in_place(copy: Stage, *, is_left: bool) -> bool:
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
    return matrix.is_linear or (is_left and offset.is_separable and copy.size > copy.loads[-1].buffer.size)


def _matrix_product(product: Sketch, left: Sketch, right: Sketch) -> list[Stage]:
    """The product reads an operand where it lies, if it can, and otherwise copies it."""
    stages, operands = [], []
    nodes: list[Node] = []
    shifts: list[tuple[Buffer | None, Index]] = []
    copies = [_Flattener(factor).stage() for factor in (left, right)]
    if len(product.depth_shape) > 1 and not _can_read_in_place(copies[1], is_left=False):
        others = in_memory_order(copies[0], copies[1], left.axes[2].var, product.depth_shape)
        if all(_can_read_in_place(copy, is_left=copy is others[0]) for copy in others):
            copies = others
    for copy in copies:
        if _can_read_in_place(copy, is_left=copy is copies[0]):
            operands.append(copy.loads[-1])
            nodes += [node.moved(len(nodes), 2 + len(shifts)) for node in copy.nodes[:-1]]
            shifts += zip(copy.buffers[1:-1], copy.indices[1:-1], strict=True)
        else:
            stages.append(normalized(copy))
            operands.append(copy.store)
    target = product.target.buffer
    target.strides = target.strides or dense_strides(target.type.shape)
    buffers, indices = zip(Access(target, target.offset(product.indices)), *operands, *shifts, strict=True)
    nodes.append(Node(MatmulOp, target.type.dtype, product.location, (), {"guard": product.guard}))
    axes, depth = tuple(product.axes), left.axes[2].var.extent
    return [
        *stages,
        Stage(axes, tuple(nodes), len(nodes) - 1, indices, buffers, product.location, depth=depth),
    ]
