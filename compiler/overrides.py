"""Lets compiled code call a function that Tenfold does not know, through a replacement that it can trace."""

from collections.abc import Callable
from typing import Any, TypeVar

from tenfold.frontend import kinds, registry

__all__ = ["register", "unregister"]

F = TypeVar("F", bound=Callable[..., Any])


def register(original: Callable[..., Any]) -> Callable[[F], F]:
    """A decorator: wherever compiled code calls `original`, it calls the decorated function instead.

    That is traced like any other of the user's, and may have a `custom_jvp`. It takes the place of an earlier
    replacement. `original` itself does not change. What Tenfold already compiles cannot be replaced.
    """
    _require_callable(original)
    name = registry.name_of(original)
    if registry.lookup(original) or kinds.package(kinds.home(original)) in ("builtins", "tenfold"):
        raise ValueError(f"Tenfold already knows {name}, so it cannot be overridden.")
    if isinstance(original, type) or kinds.receiver(original) is not None:
        raise TypeError(f"{name} is a class or a bound method, and only a function can be overridden.")

    def decorate(replacement: F) -> F:
        _require_callable(replacement)
        if replacement is original:
            raise ValueError(f"{name} cannot be its own replacement.")
        registry.OVERRIDES[id(original)] = original, replacement
        _outdate(original)
        return replacement

    return decorate


def unregister(original: Callable[..., Any]) -> None:
    """Remove the replacement of `original`. Code that was compiled with it is traced again."""
    if registry.OVERRIDES.pop(id(original), None) is None:
        raise KeyError(f"{registry.name_of(original)} has no override.")


def _outdate(original: Any) -> None:
    """Traces that went through `original` guard its code by identity, so an equal copy makes them miss."""
    function = original if kinds.is_user_function(original) else type(original).__call__
    if kinds.is_user_function(function):
        function.__code__ = function.__code__.replace()


def _require_callable(function: Any) -> None:
    if not callable(function):
        raise TypeError(f"An override needs a function, not {type(function).__name__!r}.")
