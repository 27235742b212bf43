"""Calls of every library function. Each module here is a family, and its `Rows` are found by themselves."""

from importlib import import_module
from pkgutil import iter_modules

from support.library_calls import Call, Rows

_FAMILIES = [import_module(f"{__name__}.{found.name}") for found in iter_modules(__path__)]

CALLS = [
    Call(line, rows, family)
    for family in _FAMILIES
    for rows in vars(family).values()
    if isinstance(rows, Rows)
    for line in rows.text.strip().splitlines()
]
PARTS = [part for call in CALLS for part in call.parts()]
