"""The text form of a nest. Loop variables are `i0`, `i1`, ..., clamped data `s0`, ..., and scalars `v0`, ...

(i0 < 4, reduction i1 < 8) combine="add" {
  v0 = load %x[i0][i1] : f32
  v1 = exp v0 : f32
  store v1, %y[i0]
}
"""

import re
from collections.abc import Callable, Sequence
from functools import partial
from io import StringIO
from typing import Any, TypeAlias, cast

from xdsl.dialects.builtin import UnknownLoc
from xdsl.parser import AttrParser, Parser
from xdsl.printer import Printer

from tenfold.dialects import kernel, ten
from tenfold.dialects.affine import Index, Var
from tenfold.dialects.base import define_syntax, format_parameter, parse_parameter
from tenfold.dialects.dtypes import INDEX, NAMES
from tenfold.dialects.kernel.types import parse_extent, parse_index
from tenfold.dialects.loop.nests import (
    FIRST_SYMBOL,
    Axis,
    BaseNest,
    Chunk,
    GenericNest,
    IteratorType,
    Nest,
    Node,
)
from tenfold.dialects.ten.sources import parse_literal
from tenfold.dialects.types import parse_dtype

AnyNest: TypeAlias = BaseNest[Any]

_OPTIONS = {Nest: ("combine",), GenericNest: ("combine", "accumulate", "purpose", "depth_shape")}
_UNKNOWN = UnknownLoc()


def variable_name(var: Var) -> str:
    return f"i{var.id}" if var.id < FIRST_SYMBOL else f"s{var.id - FIRST_SYMBOL}"


def print_nest(printer: Printer, nest: AnyNest, buffer_names: Sequence[str]) -> None:
    """`buffer_names` has an entry for each slot."""

    def access(slot: int) -> str:
        indices = nest.indices[slot] if isinstance(nest, GenericNest) else [nest.indices[slot]]
        return buffer_names[slot] + "".join(f"[{index.format(variable_name)}]" for index in indices)

    def bound(var: Var) -> str:
        chunk = f" chunk={nest.chunk.size}" if nest.chunk and nest.chunk.var == var else ""
        return f"{variable_name(var)} < {var.extent}{chunk}"

    def definition(number: int, node: Node) -> str:
        operands, dtype = ", ".join(f"v{n}" for n in node.operands), NAMES[node.dtype]
        if node.symbol is not None:
            proved = " proved" if node.parameters["proved"] else ""
            return f"{variable_name(node.symbol)} = clamp {operands} < {node.symbol.extent}{proved}"
        if node.op is kernel.PositionOp:
            return f"v{number} = position {access(node.slot)}"
        if node.op is kernel.LoadOp:
            operands = access(node.slot)
        elif node.op is ten.ConstantOp:
            operands = str(node.parameters["value"])
        elif node.op is kernel.MatmulOp:
            guard = "" if node.parameters["guard"] is None else f" guard={node.parameters['guard']}"
            operands = f"{bound(nest.depth_variable)}, {access(1)}, {access(2)}{guard}"
        return f"v{number} = {node.op.name.partition('.')[2]} {operands} : {dtype}"

    axes = (
        bound(var) if iterator is IteratorType.PARALLEL else f"{iterator.value} {bound(var)}"
        for var, iterator in nest.axes
    )
    options = ((name, getattr(nest, name)) for name in _OPTIONS[type(nest)])
    printer.print_string(f"({', '.join(axes)})")
    printer.print_string("".join(f" {name}={format_parameter(x)}" for name, x in options if x) + " {")
    with printer.indented():
        for number, node in enumerate(nest.nodes):
            printer.print_string(f"\n{definition(number, node)}")
            if printer.print_debuginfo:
                printer.print_string(" ")
                printer.print_attribute(node.location)
        printer.print_string(f"\nstore v{nest.root}, {access(0)}")
    printer.print_string("\n}")


class NestParser:
    """Parses one nest. `parse_buffer` gives whatever is to stand in its `buffers`."""

    def __init__(self, parser: AttrParser, kind: type[AnyNest], parse_buffer: Callable[[], Any]) -> None:
        # Indices and literals need nothing of a `Parser` that an `AttrParser` lacks.
        self.parser, self.kind, self.parse_buffer = cast(Parser, parser), kind, parse_buffer
        self.variables: dict[str, Var] = {}
        self.scalars: dict[str, int] = {}
        self.nodes: list[Node] = []
        self.slots: list[tuple[Any, Any]] = []
        self.factors: list[tuple[Any, Any]] = []
        self.depth: Var | None = None
        self.chunk: Chunk | None = None

    def nest(self) -> AnyNest:
        parser, options = self.parser, {}
        axes = parser.parse_comma_separated_list(parser.Delimiter.PAREN, self._axis)
        while name := parser.parse_optional_keyword_in(_OPTIONS[self.kind]):
            parser.parse_punctuation("=")
            options[name] = parse_parameter(parser)
        parser.parse_punctuation("{")
        while not parser.parse_optional_keyword("store"):
            name = parser.parse_identifier()
            parser.parse_punctuation("=")
            node = self._node(name)
            self.nodes.append(node._replace(location=parser.parse_optional_location() or _UNKNOWN))
        root = self._scalar()
        parser.parse_punctuation(",")
        buffers, indices = zip(self._access(), *self.factors, *self.slots, strict=True)
        if self.depth and self.depth.id != len(axes):
            parser.raise_error(f"the matmul's variable must be i{len(axes)}")
        parser.parse_punctuation("}")
        nodes = tuple(node.moved(0, len(self.factors)) for node in self.nodes)
        depth = self.depth.extent if self.depth else 0
        return self.kind(
            tuple(axes), nodes, root, indices, buffers, _UNKNOWN, depth=depth, chunk=self.chunk, **options
        )

    def _axis(self) -> Axis:
        word = self.parser.parse_optional_keyword_in(("sequential", "reduction"))
        var = self._define(self.parser.parse_identifier(), "i")
        if self.kind is Nest and not self.chunk and self.parser.parse_optional_keyword("chunk"):
            self.parser.parse_punctuation("=")
            self.chunk = Chunk(var, parse_extent(self.parser))
        return Axis(var, IteratorType(word or "parallel"))

    def _define(self, name: str, letter: str) -> Var:
        digits = r"0|[1-9]\d{0,2}" if letter == "i" else r"0|[1-9]\d*"
        if name in self.variables or not re.fullmatch(f"{letter}({digits})", name):
            self.parser.raise_error(f"expected a new variable such as {letter}0, not {name}")
        self.parser.parse_punctuation("<")
        self.variables[name] = Var(int(name[1:]) + FIRST_SYMBOL * (letter == "s"), parse_extent(self.parser))
        return self.variables[name]

    def _known(self, names: dict[str, Any]) -> Any:
        start, name = self.parser.pos, self.parser.parse_identifier()
        if name not in names:
            self.parser.raise_error(f"{name} is not defined here", start)
        return names[name]

    def _scalar(self) -> int:
        return self._known(self.scalars)

    def _indices(self) -> Any:
        def index() -> Index:
            return parse_index(self.parser, lambda: self._known(self.variables))

        if self.kind is Nest:
            return index()
        indices = []
        while self.parser.lexer.input.at(self.parser.pos) == "[":
            indices.append(index())
        return tuple(indices)

    def _access(self) -> tuple[Any, Any]:
        return self.parse_buffer(), self._indices()

    def _dtype(self) -> Any:
        self.parser.parse_punctuation(":")
        return parse_dtype(self.parser)

    def _node(self, name: str) -> Node:
        parser = self.parser
        start, word = parser.pos, parser.parse_identifier()
        if word == "clamp":
            value, symbol = self._scalar(), self._define(name, "s")
            proved = {"proved": parser.parse_optional_keyword("proved") is not None}
            return Node(kernel.ClampOp, INDEX, _UNKNOWN, (value,), proved, symbol=symbol)
        if word == "position":
            self.slots.append((None, self._indices()))
            node = Node(kernel.PositionOp, INDEX, _UNKNOWN, slot=len(self.slots))
        elif word == "load":
            self.slots.append(self._access())
            node = Node(kernel.LoadOp, self._dtype(), _UNKNOWN, slot=len(self.slots))
        elif word == "constant":
            literal = parse_literal(parser)
            node = Node(ten.ConstantOp, literal.type.dtype, _UNKNOWN, (), {"value": literal})
        elif word == "matmul" and not self.depth:
            self.depth = self._define(parser.parse_identifier(), "i")
            for _ in range(2):
                parser.parse_punctuation(",")
                self.factors.append(self._access())
            guard = kernel.MatmulOp.parse_parameters(parser, omit=("left", "right")).get("guard")
            node = Node(kernel.MatmulOp, self._dtype(), _UNKNOWN, (), {"guard": guard})
        elif word in ten.ELEMENTWISE:
            operands = parser.parse_comma_separated_list(parser.Delimiter.NONE, self._scalar)
            op, dtype = ten.ELEMENTWISE[word], self._dtype()
            node = Node(op, dtype, _UNKNOWN, tuple(operands), dict.fromkeys(op.declared, dtype))
        else:
            parser.raise_error(f"a nest cannot hold {word} here", start)
        self.scalars[name] = len(self.nodes)
        return node


def _detached_text(nest: AnyNest) -> str:
    """For the generic form, where the buffers are only the op's operands: each is written `_`."""
    stream = StringIO()
    print_nest(Printer(stream), nest, ["" if buffer is None else "_" for buffer in nest.buffers])
    return " ".join(line.strip() for line in stream.getvalue().splitlines())


def _parse_detached(kind: type[AnyNest], parser: AttrParser) -> Any:
    return NestParser(parser, kind, lambda: parser.parse_keyword("_")).nest()


define_syntax("generic_nest", GenericNest, _detached_text, partial(_parse_detached, GenericNest))
define_syntax("nest", Nest, _detached_text, partial(_parse_detached, Nest))
