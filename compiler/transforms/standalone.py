"""Lets a transform be called both inside a trace and outside, where it compiles by itself."""

from collections.abc import Callable, Hashable
from functools import lru_cache, partial, wraps
from types import FunctionType, MethodType
from typing import Any, ParamSpec

from tenfold import pickling
from tenfold.api import always_compiled
from tenfold.frontend.capture import CapturingTrace, Inlined, reloading
from tenfold.frontend.trace import active_trace
from tenfold.runtime.tracebacks import hide_own_frame

P = ParamSpec("P")

_MOST_FUNCTIONS = 256


def compiling(rule: Callable[P, Any]) -> Callable[P, Any]:
    """`rule` needs a trace. Outside one it is compiled, with the user's functions among its arguments.

    A function is guarded by its code and by what it reads, so a lambda that is made anew compiles once.
    """

    @wraps(rule)
    def run(*args: P.args, **keywords: P.kwargs) -> Any:
        if isinstance(active_trace(), CapturingTrace):
            return rule(*args, **keywords)
        try:
            return _compiled(run, tuple(map(code_of, filter(callable, args))))(*args, **keywords)
        except Exception as error:
            hide_own_frame(error)
            raise

    return run


def capturing_trace() -> CapturingTrace:
    """The trace in progress, for a rule that is `compiling`."""
    trace = active_trace()
    assert isinstance(trace, CapturingTrace)
    return trace


@lru_cache(maxsize=_MOST_FUNCTIONS)
def _compiled(rule: Callable[..., Any], codes: Hashable) -> Callable[..., Any]:
    """`codes` only keeps the signatures of unrelated functions out of each other's cache."""
    return always_compiled(rule)


def code_of(function: Any) -> Hashable:
    match function:
        case FunctionType():
            return id(function.__code__)
        case MethodType():
            return code_of(function.__func__)
        case Inlined():
            return code_of(function.__wrapped__)
        case partial():
            return code_of(function.func), *map(code_of, filter(callable, function.args[:1]))
    return id(type(function))


class Transformed(Inlined):
    """What `grad(f)` and its kin give: `rule`, with `f` and the options as its first arguments."""

    def __init__(self, name: str, rule: Callable[..., Any], function: Any, *options: Any) -> None:
        if not callable(function):
            raise TypeError(f"{name} takes a function, not {type(function).__name__!r}.")
        self._transform, self.__name__ = name, name
        if isinstance(function, FunctionType | Inlined):
            for attribute in ("__module__", "__name__", "__qualname__", "__doc__"):
                setattr(self, attribute, getattr(function, attribute, name))
        self._bind(rule, function, *options)
        reloading.enlist()

    def _bind(self, rule: Callable[..., Any], function: Any, *options: Any) -> None:
        self.__wrapped__ = partial(rule, function, *options)
        # This gives `inspect` the names of the parameters.
        self.__wrapped__.__wrapped__ = function

    def __call__(self, /, *args: Any, **keywords: Any) -> Any:
        try:
            return self.__wrapped__(*args, **keywords)
        except Exception as error:
            hide_own_frame(error)
            raise

    def __get__(self, instance: object, owner: type | None = None) -> Any:
        return self if instance is None else MethodType(self, instance)

    def __reduce__(self) -> Any:
        # As state, a rule may refer to the function that it belongs to.
        return pickling.reduce(self, object.__new__, (type(self),), vars(self))

    def __repr__(self) -> str:
        return f"<{self._transform} of {self.__wrapped__.args[0]!r}>"
