"""The text form of symbolic sizes, as in `f32[2 * n + 1, (m floordiv 4)]`.

A name stands for one size throughout a text. The module's attribute `ten.sizes` gives what is known of each:

    builtin.module attributes {ten.sizes = #ten.parameter<[size n low=2 hint=64 facts=[m - n]]>} {
"""

import re
from typing import Any

from xdsl.parser import AttrParser

from tenfold.dialects.affine.sizes import ENDLESS, Size, Symbol, greatest, text
from tenfold.dialects.dtypes import DTYPES

_KEYWORDS = {
    *DTYPES,
    "none",
    "true",
    "false",
    "floordiv",
    "max",
    "size",
    "index",
    "dense",
    "nest",
    "generic_nest",
    "from_data",
}
_BOUNDS = ("low", "high", "hint")


def is_valid_name(name: str) -> bool:
    return bool(re.fullmatch(r"[A-Za-z_][A-Za-z0-9_]*", name)) and name not in _KEYWORDS


def _parse_symbol(parser: AttrParser) -> Symbol:
    start, name = parser.pos, parser.parse_identifier(context_msg=" or a number")
    if not is_valid_name(name):
        parser.raise_error(f"{name} cannot name a size", start)
    return vars(parser).setdefault("_symbols", {}).setdefault(name, Symbol(name))


def parse_size(parser: AttrParser) -> int:
    def factor() -> int:
        number = parser.parse_optional_integer(allow_boolean=False, allow_negative=False)
        if number is not None:
            return number
        if parser.parse_optional_punctuation("?"):
            return ENDLESS
        is_maximum = parser.parse_optional_keyword("max")
        if not (parser.parse_optional_punctuation("(") or is_maximum):
            return Size.of(_parse_symbol(parser))
        inner = parse_size(parser)
        if is_maximum:
            parser.parse_punctuation(",")
            inner = greatest(parse_size(parser), inner)
        parser.parse_punctuation(")")
        return inner

    def term() -> int:
        product = factor()
        while True:
            if parser.parse_optional_punctuation("*"):
                product *= factor()
            elif parser.parse_optional_keyword("floordiv"):
                product //= factor() or parser.raise_error("cannot divide by zero")
            else:
                return product

    total = -term() if parser.parse_optional_punctuation("-") else term()
    while sign := parser.parse_optional_punctuation("+") or parser.parse_optional_punctuation("-"):
        total = total + term() if sign == "+" else total - term()
    return total


def format_declaration(symbol: Symbol) -> str:
    plain = Symbol("")
    parts = [f"{x}={getattr(symbol, x)}" for x in _BOUNDS if getattr(symbol, x) != getattr(plain, x)]
    facts = [f"facts=[{', '.join(map(text, symbol.facts))}]"] if symbol.facts else []
    return " ".join([symbol.name, *["from_data"] * symbol.is_from_data, *parts, *facts])


def parse_declaration(parser: AttrParser) -> Symbol:
    symbol = _parse_symbol(parser)
    symbol.is_from_data = parser.parse_optional_keyword("from_data") is not None
    original, _, number = symbol.name.rpartition("_")
    if number.isdigit() and (known := vars(parser)["_symbols"].get(original)):
        known.copies = max(known.copies, int(number))
    while name := parser.parse_optional_keyword_in((*_BOUNDS, "facts")):
        parser.parse_punctuation("=")
        value: Any = (
            parser.parse_comma_separated_list(parser.Delimiter.SQUARE, lambda: parse_size(parser))
            if name == "facts"
            else parser.parse_integer(allow_boolean=False, allow_negative=False)
        )
        setattr(symbol, name, value)
    return symbol
