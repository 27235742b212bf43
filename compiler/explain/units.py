"""Quantities, to three significant digits."""

import math

_PREFIXES = ("n", "µ", "m", "", "k", "M", "G", "T", "P")


def quantity(value: float, unit: str) -> str:
    value = float(f"{value:.3g}")
    power = min(max(math.floor(math.log10(value) / 3), -3), 5) if value > 0 else 0
    return f"{value / 1000**power:.3g} {_PREFIXES[power + 3]}{unit}"


def duration(seconds: float) -> str:
    return quantity(seconds, "s") if seconds < 1000 else f"{seconds:.0f} s"


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'s' * (number != 1)}"
