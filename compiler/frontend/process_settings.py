"""The process's settings that code reads while it is being traced, such as the precision of `Decimal`."""

import decimal
import operator
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

_DECIMAL_FIELDS = ("prec", "rounding", "Emin", "Emax", "capitals", "clamp")
_decimal_fields = operator.attrgetter(*_DECIMAL_FIELDS)


class Setting(NamedTuple):
    name: str
    read: Callable[[], Any]
    write: Callable[[Any], Any]


def _read_decimal_context() -> tuple[Any, ...]:
    context = decimal.getcontext()
    return _decimal_fields(context), dict(context.traps)


def _write_decimal_context(value: tuple[Any, ...]) -> None:
    context, (fields, traps) = decimal.getcontext(), value
    for name, field in zip((*_DECIMAL_FIELDS, "traps"), (*fields, traps), strict=True):
        setattr(context, name, field)


def _write_print_options(options: dict[str, Any]) -> None:
    np.set_printoptions(**options)


def _write_error_modes(modes: dict[str, Any]) -> None:
    np.seterr(**modes)


DECIMAL_CONTEXT = Setting("the decimal context", _read_decimal_context, _write_decimal_context)
PRINT_OPTIONS = Setting("NumPy's print options", np.get_printoptions, _write_print_options)
ERROR_MODES = Setting("NumPy's error handling", np.geterr, _write_error_modes)
_SETTINGS = (DECIMAL_CONTEXT, PRINT_OPTIONS, ERROR_MODES)


def current() -> dict[Setting, Any]:
    return {setting: setting.read() for setting in _SETTINGS}
