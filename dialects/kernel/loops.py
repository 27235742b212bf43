"""Kernels, and the loops that they are made of."""

from typing import Self

from xdsl.ir import Block, OpTraits, SSAValue
from xdsl.parser import Parser
from xdsl.printer import Printer
from xdsl.traits import IsolatedFromAbove, NoTerminator, RecursiveMemoryEffect

from tenfold.dialects.affine import Index, Var
from tenfold.dialects.affine.sizes import highest, pieces, possibly
from tenfold.dialects.base import Op, Parameter, Terminator, parse_operand, require, require_definitions_first
from tenfold.dialects.dtypes import INDEX
from tenfold.dialects.kernel.memory import require_inside
from tenfold.dialects.kernel.types import (
    BufferType,
    IndexType,
    buffer_of,
    extent_of,
    parse_buffer_type,
    parse_extent,
    parse_index,
    printed_name,
)
from tenfold.dialects.ten.elementwise import ELEMENTWISE
from tenfold.dialects.ten.indexing import require_closed
from tenfold.dialects.ten.primitive import Primitive
from tenfold.dialects.ten.reductions import REORDERABLE, accumulator_dtype
from tenfold.dialects.types import array_type, parse_array_type, type_of

ADD_PRODUCTS = "add_products"
"""A sum whose terms come from `ten.multiply`, and which may therefore use FMA."""
ARG_COMBINES = {"argmax": "maximum", "argmin": "minimum"}
MOST_LANES = 128


def power_of_two_above(number: int) -> int:
    return 1 << (number - 1).bit_length()


class BodyOp(Op):
    """Its blocks hold scalar arithmetic and `kernel` ops."""

    traits = OpTraits(lambda: (NoTerminator(), RecursiveMemoryEffect()))

    @property
    def body(self) -> Block:
        return self.regions[0].block

    def validate(self) -> None:
        for op in (op for region in self.regions for op in region.block.ops):
            on_scalars = not isinstance(op, Primitive) or all(not type_of(r).ndim for r in op.results)
            require(on_scalars, f"{op.name} must work on scalars here")

    def print_body(self, printer: Printer) -> None:
        printer.print_string(" ")
        printer.print_region(self.regions[0], print_entry_block_args=False, print_empty_block=False)


def print_variable(printer: Printer, variable: SSAValue) -> None:
    printer.print_ssa_value(variable)
    printer.print_string(f" < {extent_of(variable)}")


def parse_variable(parser: Parser) -> Parser.Argument:
    name = parser.parse_argument(expect_type=False)
    parser.parse_punctuation("<")
    return name.resolve(IndexType(parse_extent(parser)))


class KernelOp(BodyOp):
    """A function of buffers, no two of which overlap if either is written.

    Here and on the ops inside, the parameters of the CPU's schedule say how the code runs, and never what
    it computes, apart from the order of a reduction.
    """

    name = "kernel.func"
    traits = OpTraits(lambda: (NoTerminator(), IsolatedFromAbove()))
    symbol = Parameter[str]()
    work = Parameter[int | None](None)
    """An estimate in simple instructions. None until the kernel is scheduled."""
    nontemporal = Parameter[tuple[int, ...]](())
    """The arguments whose stores bypass the cache."""

    def validate(self) -> None:
        super().validate()
        require_definitions_first(self.body)
        require(set(self.nontemporal) <= set(range(len(self.body.args))), "nontemporal numbers its arguments")

    def print(self, printer: Printer) -> None:
        def print_argument(argument: SSAValue) -> None:
            printer.print_ssa_value(argument)
            printer.print_string(f": {argument.type}")

        printer.print_string(" ")
        printer.print_symbol_name(self.symbol)
        with printer.in_parens():
            printer.print_list(self.body.args, print_argument)
        self.print_parameters(printer, omit=("symbol",))
        self.print_body(printer)

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        def argument() -> Parser.Argument:
            name = parser.parse_argument(expect_type=False)
            parser.parse_punctuation(":")
            return name.resolve(parse_buffer_type(parser))

        symbol = parser.parse_symbol_name().data
        arguments = parser.parse_comma_separated_list(parser.Delimiter.PAREN, argument)
        parameters = cls.parse_parameters(parser, omit=("symbol",))
        return cls.make(regions=[parser.parse_region(arguments)], symbol=symbol, **parameters)


class YieldOp(Terminator):
    """Hands values to the op around it: an iteration's terms, the next `iter_args`, or a branch's results."""

    name = "kernel.yield"


def yielded(block: Block) -> list[SSAValue]:
    return list(block.last_op.operands) if isinstance(block.last_op, YieldOp) else []


class LoopOp(BodyOp):
    """Runs its body for each value of a variable. Each result combines one yielded value over all."""

    reduce = Parameter[tuple[str, ...]](())
    lanes = Parameter[int](1)
    """How many iterations one step runs side by side."""
    unroll = Parameter[bool](False)
    plain_steps = Parameter[int | None](None)
    """If given, a float sum is compensated after each run of so many steps. An extremum keeps NaN apart."""
    work = Parameter[int | None](None)
    """That of a loop which stands in no other, or beside control flow."""
    poll = Parameter[int | None](None)
    """As on `kernel.for`."""

    @property
    def steps(self) -> int:
        return pieces(self.extent, self.lanes)

    @property
    def variable(self) -> SSAValue:
        return self.body.args[0]

    @property
    def extent(self) -> int:
        return extent_of(self.variable)

    @property
    def length(self) -> int:
        """How many iterations one run of the loop has, at most."""
        return self.extent

    @property
    def most_lanes(self) -> int:
        """The widest power of two in which its iterations can lie side by side."""
        has_chunks = any(op.regions and isinstance(op, ChunkOp) for op in self.body.ops)
        return 1 if has_chunks else power_of_two_above(highest(self.extent))

    @property
    def terms(self) -> list[SSAValue]:
        return yielded(self.body)

    @property
    def is_scalar(self) -> bool:
        """Whether its schedule has one iteration at a time."""
        return self.lanes == 1

    def validate(self) -> None:
        super().validate()
        require(0 < self.lanes <= MOST_LANES and self.lanes.bit_count() == 1, "lanes must be a power of two")
        require(self.plain_steps is None or self.plain_steps > 0, "plain_steps is positive")
        require(len(self.reduce) == len(self.terms) == len(self.results), "needs a term for each reduction")
        for combine, term, result in zip(self.reduce, self.terms, self.results, strict=True):
            if combine == ADD_PRODUCTS:
                require(isinstance(term.owner, ELEMENTWISE["multiply"]), f"{combine} needs a product")
            elif combine not in ARG_COMBINES:
                require(combine in REORDERABLE, f"cannot reduce with {combine!r}")
                require_closed(combine, type_of(term))
            expected = array_type((), INDEX) if combine in ARG_COMBINES else term.type
            require(result.type == expected, f"{combine} gives {expected}, not {result.type}")

    def print(self, printer: Printer) -> None:
        printer.print_string(" ")
        print_variable(printer, self.variable)
        self.print_parameters(printer)
        if self.results:
            printer.print_string(f" : {', '.join(map(str, self.result_types))}")
        self.print_body(printer)

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        variable = parse_variable(parser)
        if parser.parse_optional_keyword("within"):
            cls.parse_operands(parser)  # Stored texts have this range, outside which a loop has no effect.
        parameters, types = cls.parse_parameters(parser), []
        if parser.parse_optional_punctuation(":"):
            types = parser.parse_comma_separated_list(parser.Delimiter.NONE, lambda: parse_array_type(parser))
        return cls.make((), types, [parser.parse_region([variable])], **parameters)


class ParallelOp(LoopOp):
    """No iteration touches memory that another writes, so they may run in any order, or at once."""

    name = "kernel.parallel"
    row_tiles = Parameter[tuple[tuple[int, ...], ...]](())
    """Groups of loads and stores, numbered within the loop, that go through a transposed copy of each row."""
    strips = Parameter[tuple[tuple[int, int], ...]](())
    """Loads that go through a transposed copy, each with the steps of an outer loop that the copy serves."""
    on_stack = Parameter[tuple[int, ...]](())
    """The kernel's arguments of which each iteration keeps its own part on the stack, if that fits."""
    tasks = Parameter[tuple[int, ...]](())
    """Into how many tasks for threads this loop is cut, and then each loop of the perfect nest in it."""
    chunk = Parameter[int](1)
    """The steps of the last of those loops that a task runs. Of the others it runs one."""

    @property
    def task_loops(self) -> list["ParallelOp"]:
        loops = [self]
        for _ in self.tasks[1:]:
            (inner,) = (op for op in loops[-1].body.ops if isinstance(op, ParallelOp))
            loops.append(inner)
        return loops

    def validate(self) -> None:
        super().validate()
        if self.tasks:
            *outer, last = self.task_loops
            covering = (*(loop.steps for loop in outer), pieces(last.steps, self.chunk or 1))
            require(self.tasks == covering, f"its steps make the tasks {list(covering)}")
            require(self.work, "a loop with tasks needs its work")
            is_independent = not any(x.reduce or isinstance(x, ChunkOp) for x in self.task_loops)
            require(is_independent, "tasks can share neither a reduction nor a chunk")


class ChunkOp(ParallelOp):
    """A strip-mined loop: iteration `p` of the loop around it runs only the `size` from `p * size` on.

    Where no term of a search beats the identity, it gives 0 or its first position.
    """

    name = "kernel.chunk"
    size = Parameter[int]()

    @property
    def counter(self) -> LoopOp:
        """The loop over the chunks."""
        parent = self.parent_op()
        if not isinstance(parent, LoopOp):
            raise ValueError("must stand in a loop over the chunks")
        return parent

    @property
    def length(self) -> int:
        return self.size

    @property
    def most_lanes(self) -> int:
        return min(super().most_lanes, self.size & -self.size)

    def validate(self) -> None:
        super().validate()
        require(self.size > 0 and self.size % self.lanes == 0, "a chunk is whole steps")
        chunks = pieces(self.extent, self.size)
        require(self.counter.extent == chunks, f"the loop around it must count {chunks} chunks")
        require(self.counter.lanes == 1, "the loop around it cannot have lanes")


class SequentialOp(LoopOp):
    """With `lanes`, all that does not depend on earlier iterations runs ahead, on vectors."""

    name = "kernel.sequential"
    scan = Parameter[bool](False)
    """What does depend on them is an associative running reduction, and runs on vectors too."""
    prefetch = Parameter[tuple[int, ...]](())
    """The kernel's arguments that are prefetched for later steps."""


class MatmulOp(BodyOp):
    """For each batch, row and column: sums `left * right` over the depth, then runs its body on the sum.

    The block's arguments are those four variables and the sum. The offsets number the variables in the
    same order. The right one is linear in all but the batch; the left one need only be a sum of terms in one
    variable each, as a convolution's windows are. The sum of 16-bit floats is a float32.

    Operands after the two buffers are further variables of the offsets, which only move the matrices.
    `guard` is as in `ten.contract`.
    """

    name = "kernel.matmul"
    left = Parameter[Index]()
    right = Parameter[Index]()
    guard = Parameter[int | None](None)

    work = Parameter[int | None](None)
    lanes = Parameter[int](1)
    microkernel = Parameter[tuple[int, ...]](())
    """The rows and vectors of sums that live in registers, and the steps of the depth that they sum."""
    block = Parameter[tuple[int, ...]](())
    """How many microkernels high and wide a cache block is, and how much of the depth is packed at once."""
    pack = Parameter[str]("right")
    prefetch = Parameter[str | None](None)
    chunk = Parameter[int](1)
    """The blocks of one task."""

    @property
    def variables(self) -> list[Var]:
        return [Var(argument.index, extent_of(argument)) for argument in self.body.args[:4]]

    @property
    def outer(self) -> list[SSAValue]:
        return list(self.operands[2:])

    def validate(self) -> None:
        super().validate()
        fixed = {self.variables[0], *(Var(id, extent_of(x)) for id, x in enumerate(self.outer, 4))}
        _, row, column, depth = self.variables
        require(self.guard in (None, 0, 1), "a guard is the position of an operand")
        sizes = (*self.microkernel, *self.block, self.lanes, self.chunk)
        require(
            len(self.microkernel) == len(self.block) in (0, 3), "a microkernel and a block have three sizes"
        )
        require(all(possibly(size, ">", 0) for size in sizes), "the sizes of its schedule must be positive")
        require(self.pack in ("edge", "right", "both"), "it packs the edge, the right matrix or both")
        require(self.prefetch in (None, "left", "right"), "it prefetches the left matrix or the right one")
        require(not self.body.args[3].uses, "the body cannot use the depth")
        for operand, index, own in zip(
            self.operands[:2], (self.left, self.right), (row, column), strict=True
        ):
            require_inside(index, buffer_of(operand))
            dtypes = {buffer_of(each).dtype for each in self.operands[:2]}
            total = array_type((), accumulator_dtype(buffer_of(operand).dtype))
            require(len(dtypes) == 1 and total == self.body.args[4].type, "needs one dtype")
            _, matrix = index.partition(fixed.__contains__)
            is_regular = matrix.is_separable if own == row else matrix.is_linear
            require(is_regular and matrix.variables <= {own, depth}, "an operand must be a strided matrix")

    def print(self, printer: Printer) -> None:
        printer.print_string(" ")
        printer.print_list(self.body.args[:4], lambda variable: print_variable(printer, variable))
        names = [printed_name(printer, variable) for variable in (*self.body.args[:4], *self.outer)]
        printer.print_string(", ")
        printer.print_ssa_value(self.body.args[4])
        for sign, operand, index in zip("=*", self.operands[:2], (self.left, self.right), strict=True):
            printer.print_string(f" {sign} ")
            printer.print_ssa_value(operand)
            printer.print_string(f"[{index.format(lambda var: names[var.id])}]")
        self.print_parameters(printer, omit=("left", "right"))
        self.print_body(printer)

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        arguments, variables = [], {}
        for position in range(4):
            arguments.append(argument := parse_variable(parser))
            assert isinstance(argument.type, IndexType)
            variables[argument.name.text] = Var(position, argument.type.data)
            parser.parse_punctuation(",")

        outer: list[SSAValue] = []

        def variable() -> Var:
            name = parser.parse_unresolved_operand()
            if name.span.text not in variables:
                known = parser.ssa_values.get(name.operand_name)
                if not known or not isinstance(known[0].type, IndexType):
                    parser.raise_error("expected an index", name.span)
                outer.append(known[0])
                variables[name.span.text] = Var(len(variables), extent_of(known[0]))
            return variables[name.span.text]

        total = parser.parse_argument(expect_type=False)
        parser.parse_punctuation("=")
        left, left_index = parse_operand(parser), parse_index(parser, variable)
        parser.parse_punctuation("*")
        right, right_index = parse_operand(parser), parse_index(parser, variable)
        parameters = cls.parse_parameters(parser, omit=("left", "right"))
        if not isinstance(left.type, BufferType):
            parser.raise_error(f"expected a buffer, not {left.type}")
        region = parser.parse_region(
            [*arguments, total.resolve(array_type((), accumulator_dtype(left.type.dtype)))]
        )
        return cls.make([left, right, *outer], (), [region], left=left_index, right=right_index, **parameters)
