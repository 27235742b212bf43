"""The ops that compute: single loop nests, and the trees of shared loops that fusion makes of them."""

from collections.abc import Iterator, Sequence, Set
from dataclasses import replace
from typing import Any, ClassVar, Generic, Self, TypeVar

from xdsl.ir import Block, Operation, OpTraits, Region
from xdsl.parser import Parser
from xdsl.printer import Printer
from xdsl.traits import EffectInstance, MemoryEffect, NoTerminator, RecursiveMemoryEffect

from tenfold.dialects import kernel, ten
from tenfold.dialects.affine import Index, Var
from tenfold.dialects.affine.sizes import possibly
from tenfold.dialects.base import Op, Parameter, parse_operand, require
from tenfold.dialects.dtypes import INDEX
from tenfold.dialects.kernel.loops import ADD_PRODUCTS, ARG_COMBINES
from tenfold.dialects.kernel.types import parse_extent, printed_name
from tenfold.dialects.loop.buffers import ArgumentOp, ConstantOp, LocalOp, RegisterOp, declaration
from tenfold.dialects.loop.nests import Axis, BaseNest, GenericNest, IteratorType, Nest
from tenfold.dialects.loop.syntax import NestParser, print_nest
from tenfold.dialects.ten.reductions import REORDERABLE
from tenfold.dialects.traits import reading, writing
from tenfold.dialects.types import array_type

NestT = TypeVar("NestT", bound=BaseNest[Any])


class NestEffect(MemoryEffect):
    """The op writes its first operand and reads the others. One that accumulates reads the first too."""

    @classmethod
    def get_effects(cls, op: Operation) -> Set[EffectInstance]:
        accumulates = isinstance(op, GenericOp) and op.body.accumulate
        return writing(op.operands[:1]) | reading(op.operands if accumulates else op.operands[1:])


class BaseNestOp(Generic[NestT], Op):
    """One loop nest. Its operands are the buffer that it stores to, and then that of each load."""

    traits = OpTraits(lambda: (NestEffect(),))
    kind: ClassVar[type[BaseNest[Any]]]
    body = Parameter[Any]()

    @classmethod
    def of(cls, nest: NestT) -> Self:
        operands = [buffer.results[0] for buffer in nest.buffers if buffer is not None]
        op = cls.make(operands, body=nest)
        op.location = nest.location
        return op

    @property
    def nest(self) -> NestT:
        """The body, over the op's present operands."""
        nest, operands = self.body, iter(self.operands)
        buffers = tuple(buffer and next(operands).owner for buffer in nest.buffers)
        if buffers == nest.buffers and nest.location is self.location:
            return nest
        return replace(nest, buffers=buffers, location=self.location)

    def validate(self) -> None:
        require(isinstance(self.body, self.kind), "its body is of the wrong kind")
        accesses = sum(buffer is not None for buffer in self.body.buffers)
        require(len(list(map(declaration, self.operands))) == accesses, "needs an operand for each access")
        nest = self.nest
        is_read_only = isinstance(nest.target, ConstantOp | ArgumentOp)
        require(not is_read_only or nest.target.is_written_argument, "stores to a read-only buffer")
        if nest.combine is None:
            require(nest.store_depth == len(nest.axes), "a reduction needs `combine`")
        else:
            known = (*REORDERABLE, *ARG_COMBINES, ADD_PRODUCTS)
            require(nest.combine in known, f"cannot reduce with {nest.combine!r}")
        stored = INDEX if nest.combine in ARG_COMBINES else nest.nodes[nest.root].dtype
        require(stored == nest.target.type.dtype, f"stores {stored} to {nest.target.type}")
        for node in nest.nodes:
            operands = [array_type((), nest.nodes[n].dtype) for n in node.operands]
            if node.op is kernel.LoadOp:
                buffer = nest.buffers[node.slot]
                require(buffer and buffer.type.dtype == node.dtype, "a load gives its buffer's dtype")
            elif node.op is kernel.ClampOp:
                require(operands == [array_type((), INDEX)], "clamp takes one i64")
            elif issubclass(node.op, ten.Primitive):
                expected = node.op.infer(*operands, **node.parameters)
                require(expected == array_type((), node.dtype), f"{node.op.name} gives {expected}")

    def print(self, printer: Printer) -> None:
        nest = self.nest
        printer.print_string(" ")
        print_nest(printer, nest, [printed_name(printer, b.result) if b else "" for b in nest.buffers])

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        def buffer() -> Operation:
            try:
                return declaration(parse_operand(parser))
            except TypeError as error:
                parser.raise_error(str(error))

        nest: Any = NestParser(parser, cls.kind, buffer).nest()
        return cls.of(nest)


def _require_below(index: Index, size: int) -> None:
    # The bounds of an expression that divides are not tight, so they prove nothing.
    inside = not index.is_linear or (possibly(index.low, ">=", 0) and possibly(index.high, "<", size))
    require(inside, f"indices {index.low} to {index.high} are not all in 0 to {size - 1}")


class GenericOp(BaseNestOp[GenericNest]):
    """A nest with an index map for each access, like `linalg.generic`. It says nothing of layout."""

    name = "loop.generic"
    kind = GenericNest

    def validate(self) -> None:
        super().validate()
        nest = self.nest
        require(nest.purpose in (None, "init", "pack"), 'the purpose is "init" or "pack"')
        require(nest.accumulate in (None, *ten.ELEMENTWISE), f"cannot accumulate with {nest.accumulate!r}")
        for buffer, indices in zip(nest.buffers, nest.indices, strict=True):
            require(len(indices) == (buffer.type.ndim if buffer else 1), "needs an index for each axis")
            for index, size in zip(indices, buffer.type.shape if buffer else (), strict=False):
                _require_below(index, size)


class NestOp(BaseNestOp[Nest]):
    """A nest whose loops are in order, with a flat offset for each access."""

    name = "loop.nest"
    kind = Nest

    def validate(self) -> None:
        super().validate()
        nest = self.nest
        require(all(var.id == n for n, (var, _) in enumerate(nest.axes)), "the loops must be i0, i1, ...")
        inner = nest.axes[nest.store_depth :]
        require(all(x.iterator is IteratorType.REDUCTION for x in inner), "reductions must be innermost")
        if nest.chunk:
            var, counter = nest.chunk.var, nest.chunk.counter
            is_counted = Axis(counter, IteratorType.PARALLEL) in nest.axes
            require(
                is_counted, f"a parallel loop just outside i{var.id} must count its {counter.extent} chunks"
            )
            is_plain = not nest.depth and nest.axes[var.id].iterator is not IteratorType.SEQUENTIAL
            require(is_plain, "neither a matmul nor a sequential loop has chunks")
        for buffer, offset in nest.accesses:
            require(buffer.strides is not None, "a flat offset needs a buffer with strides")
            _require_below(offset, buffer.size)


class TreeOp(Op):
    """Holds nests, and trees of them."""

    traits = OpTraits(lambda: (NoTerminator(), RecursiveMemoryEffect()))

    @classmethod
    def around(cls, children: Sequence[Operation], **parameters: Any) -> Self:
        return cls.make(regions=[Region(Block(children))], **parameters)

    @property
    def body(self) -> Block:
        return self.regions[0].block

    @property
    def nests(self) -> Iterator[Nest]:
        return (op.nest for op in self.walk() if isinstance(op, NestOp))

    def validate(self) -> None:
        require(next(self.nests, None), "needs a nest")
        for op in self.body.ops:
            is_local = isinstance(op, LocalOp | RegisterOp) and isinstance(self, KernelOp)
            require(is_local or isinstance(op, NestOp | ForOp | EpilogueOp), f"cannot hold {op.name}")

    def print(self, printer: Printer) -> None:
        printer.print_string(" ")
        printer.print_region(self.regions[0])

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        return cls.make(regions=[parser.parse_region()])


class KernelOp(TreeOp):
    """What becomes one kernel."""

    name = "loop.kernel"

    @property
    def is_contracted(self) -> bool:
        """Whether it has temporaries of its own, which tie its loops to their depths."""
        return any(type(op) in (LocalOp, RegisterOp) for op in self.body.ops)


class ForOp(TreeOp):
    """A loop that all the nests inside share: it is their own loop of that depth, run once for all."""

    name = "loop.for"
    extent = Parameter[int]()

    @property
    def variable(self) -> Var:
        outer = self.parent_op()
        return Var(outer.variable.id + 1 if isinstance(outer, ForOp) else 0, self.extent)

    def validate(self) -> None:
        super().validate()
        var = self.variable
        require(len({nest.length(var) for nest in self.nests}) == 1, "its nests must have the same chunks")
        for nest in self.nests:
            is_shared = var.id < len(nest.axes) and nest.axes[var.id].var == var
            require(is_shared, f"each nest inside needs the loop i{var.id} < {var.extent}")
            require(
                nest.axes[var.id].iterator is not IteratorType.SEQUENTIAL, "cannot share a sequential loop"
            )

    def print(self, printer: Printer) -> None:
        printer.print_string(f" i{self.variable.id} < {self.extent}")
        super().print(printer)

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        parser.parse_identifier()
        parser.parse_punctuation("<")
        return cls.make(extent=parse_extent(parser), regions=[parser.parse_region()])


class EpilogueOp(TreeOp):
    """A matmul, and then nests over the same loops, which run on each sum as soon as it is done."""

    name = "loop.with_epilogue"

    def validate(self) -> None:
        super().validate()
        require(all(isinstance(op, NestOp) for op in self.body.ops), "holds only nests")
        matmul, *epilogue = self.nests
        require(matmul.depth, "must start with a matmul")
        require(all(x.is_elementwise and x.axes == matmul.axes for x in epilogue), "needs the matmul's loops")
