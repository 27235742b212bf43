"""What every op of every dialect shares: named parameters that hold plain Python values."""

import json
from abc import ABCMeta
from collections.abc import Callable, Iterator, Mapping, Sequence
from itertools import chain
from typing import Any, ClassVar, Generic, NamedTuple, Self, TypeVar, overload

import numpy as np
from xdsl.dialects.builtin import UNKNOWN_LOC
from xdsl.ir import Attribute, Block, Data, Operation, OpResult, OpTraits, Region, SSAValue, SSAValues
from xdsl.irdl import irdl_attr_definition
from xdsl.parser import AttrParser, Parser, UnresolvedOperand
from xdsl.printer import Printer
from xdsl.traits import IsTerminator, Pure
from xdsl.utils.exceptions import VerifyException

from tenfold.dialects.affine.sizes import Size, Symbol, UndecidedError, text
from tenfold.dialects.dtypes import DTYPES, NAMES
from tenfold.dialects.size_syntax import format_declaration, parse_declaration, parse_size

T = TypeVar("T")
REQUIRED: Any = object()


def format_parameter(value: object) -> str:
    match value:
        case None:
            return "none"
        case bool():
            return str(value).lower()
        case str():
            return json.dumps(value, ensure_ascii=False)
        case tuple():
            return f"[{', '.join(map(format_parameter, value))}]"
        case np.dtype():
            return NAMES[value]
        case Size():
            return text(value)
    return str(value)


def parse_parameter(parser: AttrParser) -> Any:
    items = parser.parse_optional_comma_separated_list(
        parser.Delimiter.SQUARE, lambda: parse_parameter(parser)
    )
    if items is not None:
        return tuple(items)
    for parse in (parser.parse_optional_boolean, parser.parse_optional_str_literal):
        if (value := parse()) is not None:
            return value
    if name := parser.parse_optional_keyword_in((*DTYPES, "none")):
        return DTYPES.get(name)
    return parse_size(parser)


def parse_operand(parser: Parser) -> SSAValue:
    return _defined(parser, parser.parse_unresolved_operand())


def _defined(parser: Parser, operand: UnresolvedOperand) -> SSAValue:
    """Nothing in these dialects refers forward, so an operand needs no type beside it."""
    values = parser.ssa_values.get(operand.operand_name, ())
    if operand.index >= len(values):
        parser.raise_error("SSA value used before assignment", operand.span)
    return values[operand.index]


class _Syntax(NamedTuple):
    kind: type
    format: Callable[[Any], str]
    parse: Callable[[Any], Any]


_SYNTAXES: dict[str, _Syntax] = {}


def define_syntax(keyword: str, kind: type[T], format: Callable[[T], str], parse: Callable[[Any], T]) -> None:
    """Let parameters hold a further class. The generic form writes such a value after `keyword`.

    An op's own syntax may lean on its operands and types, but this text must say all.
    """
    _SYNTAXES[keyword] = _Syntax(kind, format, parse)


define_syntax("size", Symbol, format_declaration, parse_declaration)


def _format_generic(value: object) -> str:
    for keyword, syntax in _SYNTAXES.items():
        if isinstance(value, syntax.kind):
            return f"{keyword} {syntax.format(value)}"
    return (
        f"[{', '.join(map(_format_generic, value))}]" if isinstance(value, tuple) else format_parameter(value)
    )


def _parse_generic(parser: AttrParser) -> Any:
    if keyword := parser.parse_optional_keyword_in(_SYNTAXES):
        return _SYNTAXES[keyword].parse(parser)
    items = parser.parse_optional_comma_separated_list(
        parser.Delimiter.SQUARE, lambda: _parse_generic(parser)
    )
    return parse_parameter(parser) if items is None else tuple(items)


@irdl_attr_definition
class ParameterAttr(Data[Any]):
    """Holds one parameter: a size, bool, string, dtype or None, what `define_syntax` adds, or a tuple."""

    name = "ten.parameter"

    def __post_init__(self) -> None:
        """It holds anything, so xDSL has nothing to verify."""

    @classmethod
    def parse_parameter(cls, parser: AttrParser) -> Any:
        with parser.in_angle_brackets():
            return _parse_generic(parser)

    def print_parameter(self, printer: Printer) -> None:
        printer.print_string(f"<{_format_generic(self.data)}>")


class Parameter(Generic[T]):
    """Declares a parameter on an op class, and reads it from an op."""

    def __init__(self, default: T = REQUIRED) -> None:
        self.default = default

    def __set_name__(self, owner: type, name: str) -> None:
        self.name = name

    @overload
    def __get__(self, op: None, owner: type) -> Self: ...
    @overload
    def __get__(self, op: Operation, owner: type) -> T: ...
    def __get__(self, op: Any, owner: type) -> Any:
        return self if op is None else op.properties[self.name].data

    def __set__(self, op: Operation, value: T) -> None:
        op.properties[self.name] = ParameterAttr(value)


class _OpClass(ABCMeta):
    """No op has virtual subclasses, so `isinstance` need not search for them."""

    __instancecheck__ = type.__instancecheck__
    __subclasscheck__ = type.__subclasscheck__


class Op(Operation, metaclass=_OpClass):
    """An operation whose properties are its declared `Parameter`s, written `name=value`.

    It has no successors, and no operand refers forward. So it is made, cloned and walked in fewer steps than
    xDSL's general operation, which every pass feels.
    """

    traits = OpTraits(tuple)
    declared: ClassVar[dict[str, Parameter[Any]]] = {}
    _defaults: ClassVar[dict[str, Any]] = {}

    # By identity, as in xDSL, but without a call into Python.
    __eq__, __hash__ = object.__eq__, object.__hash__

    def __init_subclass__(cls) -> None:
        own = {name: field for name, field in vars(cls).items() if isinstance(field, Parameter)}
        inherited = (getattr(base, "declared", {}).items() for base in cls.__bases__)
        cls.declared = dict(chain(*inherited)) | own
        cls._defaults = {name: field.default for name, field in cls.declared.items()}

    @classmethod
    def with_defaults(cls, parameters: dict[str, Any]) -> dict[str, Any]:
        complete = cls._defaults | parameters
        if len(complete) > len(cls.declared):
            raise TypeError(f"{cls.name} has no parameter {min(complete.keys() - cls.declared.keys())!r}")
        for name, value in complete.items():
            if value is REQUIRED:
                raise TypeError(f"{cls.name} needs the parameter {name!r}")
        return complete

    @classmethod
    def make(
        cls,
        operands: Sequence[SSAValue] = (),
        result_types: Sequence[Attribute] = (),
        regions: Sequence[Region] = (),
        **parameters: Any,
    ) -> Self:
        properties = {name: ParameterAttr(value) for name, value in cls.with_defaults(parameters).items()}
        return cls._assemble(operands, result_types, properties, regions)

    @classmethod
    def _assemble(
        cls,
        operands: Sequence[SSAValue],
        result_types: Sequence[Attribute],
        properties: Mapping[str, Attribute],
        regions: Sequence[Region],
    ) -> Self:
        op = cls.__new__(cls)
        if operands:
            op.operands = operands
        op.results = SSAValues([OpResult(type, op, index) for index, type in enumerate(result_types)])
        op.properties, op.attributes, op.location = dict(properties), {}, UNKNOWN_LOC
        for region in regions:
            op.add_region(region)
        return op

    def clone(
        self,
        value_mapper: dict[SSAValue, SSAValue] | None = None,
        block_mapper: dict[Block, Block] | None = None,
        *,
        clone_name_hints: bool = True,
        clone_operands: bool = True,
    ) -> Self:
        values = {} if value_mapper is None else value_mapper
        if block_mapper is not None or not (clone_name_hints and clone_operands):
            return super().clone(
                values, block_mapper, clone_name_hints=clone_name_hints, clone_operands=clone_operands
            )
        operands = [values.get(operand, operand) for operand in self.operands]
        regions = [Region([_clone_block(block, values) for block in each.blocks]) for each in self.regions]
        copy = self._assemble(operands, [result.type for result in self.results], self.properties, regions)
        copy.attributes, copy.location = dict(self.attributes), self.location
        _pair(self.results, copy.results, values)
        return copy

    def walk(self, *, reverse: bool = False, region_first: bool = False) -> Iterator[Operation]:
        if reverse or region_first:
            return super().walk(reverse=reverse, region_first=region_first)
        return walk(self)

    @property
    def parameters(self) -> dict[str, Any]:
        return {name: getattr(self, name) for name in self.declared}

    @property
    def result(self) -> SSAValue:
        (result,) = self.results
        return result

    def validate(self) -> None:
        """Raise TypeError or ValueError if the op is malformed."""

    def verify_(self) -> None:
        try:
            # The generic form may name any properties, and knows no defaults.
            if name := min(self.properties.keys() ^ self.declared.keys(), default=None):
                raise TypeError(f"{'needs the' if name in self.declared else 'has no'} parameter {name!r}")
            self.validate()
        except (TypeError, ValueError, LookupError, AttributeError, AssertionError, UndecidedError) as error:
            raise VerifyException(f"{self.name}: {error}") from None

    def print_operands(self, printer: Printer) -> None:
        if self.operands:
            printer.print_string(" ")
            printer.print_list(self.operands, printer.print_ssa_value)

    def print_parameters(self, printer: Printer, omit: Sequence[str] = ()) -> None:
        for name, value in self.parameters.items():
            default = self.declared[name].default
            if name not in omit and (default is REQUIRED or value != default):
                printer.print_string(f" {name}={format_parameter(value)}")

    @staticmethod
    def parse_operands(parser: Parser) -> list[SSAValue]:
        found = parser.parse_optional_undelimited_comma_separated_list(
            parser.parse_optional_unresolved_operand, parser.parse_unresolved_operand
        )
        return [_defined(parser, operand) for operand in found or []]

    @classmethod
    def parse_parameters(cls, parser: Parser, omit: Sequence[str] = ()) -> dict[str, Any]:
        wanted = cls.declared.keys() - set(omit)
        found: dict[str, Any] = {}
        while name := parser.parse_optional_keyword_in(wanted - found.keys()):
            parser.parse_punctuation("=")
            found[name] = parse_parameter(parser)
        for name in sorted(wanted - found.keys()):
            if cls.declared[name].default is REQUIRED:
                parser.raise_error(f"{cls.name} needs the parameter '{name}'")
        return found


def walk(root: Operation) -> Iterator[Operation]:
    """The op and all inside it, each before those that it holds. The caller may erase the latest."""
    yield root
    for region in root.regions:
        for block in region.blocks:
            following = block.first_op
            while (op := following) is not None:
                following = op.next_op
                if op.regions:
                    yield from walk(op)
                else:
                    yield op


def _clone_block(block: Block, values: dict[SSAValue, SSAValue]) -> Block:
    copy = Block(arg_types=block.arg_types)
    _pair(block.args, copy.args, values)
    copy.add_ops(op.clone(values) for op in block.ops)
    return copy


def _pair(
    originals: Sequence[SSAValue], copies: Sequence[SSAValue], values: dict[SSAValue, SSAValue]
) -> None:
    for original, copy in zip(originals, copies, strict=True):
        values[original] = copy
        if original.name_hint is not None:
            copy.name_hint = original.name_hint


def require(condition: object, complaint: str) -> None:
    if not condition:
        raise ValueError(complaint)


def require_definitions_first(block: Block, visible: set[SSAValue] | None = None) -> None:
    """xDSL's own verifier accepts a use that comes before its definition, or outside its region."""
    visible = {*(visible or ()), *block.args}
    for op in block.ops:
        require(visible.issuperset(op.operands), f"{op.name} uses a value that is not defined before it")
        for region in op.regions:
            require_definitions_first(region.block, visible)
        visible.update(op.results)


class Terminator(Op):
    """Ends a block, and hands its operands to the op around it."""

    traits = OpTraits(lambda: (IsTerminator(), Pure()))

    def print(self, printer: Printer) -> None:
        self.print_operands(printer)

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        return cls.make(cls.parse_operands(parser))
