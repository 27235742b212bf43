"""An f-string that goes straight to `print`. Its traced fields are formatted when the print is replayed."""

from typing import Any, TypeAlias

_CONVERSIONS = {ord("s"): str, ord("r"): repr, ord("a"): ascii}

Field: TypeAlias = tuple[Any, int, str]
"""A value, the conversion's number in the syntax tree, and the format specification."""


def formatted(value: Any, conversion: int, specification: str) -> str:
    return format(_CONVERSIONS[conversion](value) if conversion in _CONVERSIONS else value, specification)


class Text(tuple[str | Field, ...]):
    __slots__ = ()

    def __str__(self) -> str:
        return "".join(part if isinstance(part, str) else formatted(*part) for part in self)
