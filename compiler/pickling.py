"""Sends compiled and transformed functions to other processes. They compile again where they land."""

import gc
import sys
from collections.abc import Callable, Iterator
from types import CodeType, FrameType, FunctionType, ModuleType
from typing import Any

from tenfold.frontend.capture import source

__all__ = ["reduce"]


def reduce(function: Any, build: Callable[..., Any], arguments: tuple[Any, ...], state: Any = None) -> Any:
    """What `function.__reduce__` gives: its name where that finds it, else `build(*arguments)` with `state`.

    cloudpickle also serves processes that have not run this one's script. It sends the code of what they
    cannot import, but not its source, which a trace needs. So that is added here.
    """
    # The protocol does not say who is asking. joblib, Ray and Spark have their own copies of cloudpickle.
    sends_code = "cloudpickle" in sys._getframe(2).f_globals.get("__name__", "")
    if _is_named(function) and not (sends_code and function.__module__ == "__main__"):
        return function.__qualname__
    if not sends_code:
        return build, arguments, state
    excerpts = {source.excerpt(code) for code in _travelling_code(function.__wrapped__)}
    return _arrive, (sorted(filter(None, excerpts)), build, arguments), state


def _arrive(excerpts: list[source.Excerpt], build: Callable[..., Any], arguments: tuple[Any, ...]) -> Any:
    source.receive(excerpts)
    return build(*arguments)


def _is_named(value: Any) -> bool:
    found: Any = sys.modules.get(value.__module__)
    for name in getattr(value, "__qualname__", "").split("."):
        found = getattr(found, name, None)
    return found is value


def _travelling_code(root: object) -> Iterator[CodeType]:
    """The code of each function that `root` leads to and that another process cannot import."""
    pending: list[Any] = [root]
    seen = {}
    while pending:
        if id(value := pending.pop()) in seen or type(value) in (ModuleType, FrameType):
            continue
        seen[id(value)] = value
        is_definition = issubclass(type(value), type | FunctionType)
        if is_definition and value.__module__ != "__main__" and "<" not in value.__qualname__:
            continue
        if type(value) is not FunctionType:
            pending += gc.get_referents(value)
            continue
        yield value.__code__
        names = {name for code in source.nested_codes(value.__code__) for name in code.co_names}
        pending += [value.__globals__[name] for name in names & value.__globals__.keys()]
        pending += [value.__closure__, value.__defaults__, value.__kwdefaults__, vars(value)]
