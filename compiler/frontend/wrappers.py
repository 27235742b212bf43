"""What the floors below capture know of its proxies: how to get at the object behind one."""

from typing import Any


class Wrapper:
    """Its `handler` has the `target`, and says with `is_outer` if that is mutable and outside the trace."""

    __slots__ = ("__weakref__", "handler")


def is_proxy(value: object) -> bool:
    return issubclass(type(value), Wrapper)


def unwrapped(value: Any) -> Any:
    """The object behind a proxy, unless that is a mutable one outside the trace."""
    if not is_proxy(value):
        return value
    handler = object.__getattribute__(value, "handler")
    return value if handler.is_outer else handler.target
