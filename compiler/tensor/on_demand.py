"""The compiled tier of `frontend/tiering.py`. The native entry's guards decide whether a call has code."""

from collections.abc import Callable
from typing import Any

from tenfold.api import DEFAULT_MAX_CACHE, CompiledFunction
from tenfold.frontend.tiering import NoCode
from tenfold.runtime.devices.registry import CPU
from tenfold.runtime.entry import Dispatcher
from tenfold.runtime.plan import Plan
from tenfold.runtime.stacks import on_deep_stack


@on_deep_stack
def on_demand(
    function: Callable[..., Any], is_due: Callable[[Any, dict[str, Any]], bool], dynamic: bool | None
) -> Callable[..., Any]:
    """`function`, compiled. A call that finds no code raises `NoCode`, unless a compilation `is_due`."""
    compiled = CompiledFunction(function, False, DEFAULT_MAX_CACHE, CPU, dynamic=dynamic)

    def specialise(args: tuple[Any, ...], keywords: dict[str, Any]) -> tuple[Plan, bool]:
        if not is_due(args, keywords):
            raise NoCode
        # Compiling only saves time, so no failure of it may cost a result. If the arguments are at fault,
        # the interpreter will say so.
        try:
            plan, is_reusable = compiled._specialise(args, keywords)
        except Exception as error:
            raise NoCode from error
        if not is_reusable:
            raise NoCode
        return plan, True

    return Dispatcher(specialise, DEFAULT_MAX_CACHE).call
