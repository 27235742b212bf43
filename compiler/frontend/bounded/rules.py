"""The table of what functions do with arrays of run-time size."""

from collections.abc import Callable
from typing import Any, TypeVar

from tenfold.frontend.registry import Function

F = TypeVar("F", bound=Function)

UNHANDLED: Any = object()
"""What a rule gives for a call that it cannot do, before it has written anything."""

ANY_UFUNC = object()
"""The name of the rule for the elementwise ufuncs without one of their own. It gets the ufunc first."""

# Keyed by identity, as in the registry.
RULES: dict[int, tuple[object, Function]] = {}


def rule(*names: object) -> Callable[[F], F]:
    """Register a rule. It gets the function for ordinary arrays, and then the call's arguments."""

    def register(function: F) -> F:
        RULES.update({id(name): (name, function) for name in names})
        return function

    return register


def as_usual(function: Function, /, *args: Any, **keywords: Any) -> Any:
    """The rule of a function that reaches its operands only through others that have rules."""
    return function(*args, **keywords)
