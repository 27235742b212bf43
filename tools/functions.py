"""What the commands that take a Python function share."""

import argparse
from collections.abc import Callable
from functools import partial, reduce
from typing import Any

import numpy as np

import tenfold
from tenfold.api import BoundFunction, CompiledFunction
from tenfold.frontend.capture import call
from tenfold.tools import signatures
from tenfold.tools.user_code import users_errors


def parser(command: str, description: str, target: str = "FILE.py:FUNCTION") -> argparse.ArgumentParser:
    made = argparse.ArgumentParser(prog=f"tenfold {command}", description=description)
    made.add_argument("function", metavar=target)
    made.add_argument("arguments", nargs="*", metavar="ARGUMENT", help=signatures.HELP)
    made.add_argument("--fastmath", action="store_true", help="allow rewrites that are not exact")
    made.add_argument("--device", help="cpu, cuda or triton-interpreter")
    if command != "bench":
        help = "take the gradient, by the first argument, of the results' sum"
        made.add_argument("--grad", action="store_true", help=help)
    return made


def compiled(function: Callable[..., Any], options: argparse.Namespace) -> CompiledFunction[..., Any]:
    """With the options that it was decorated with, unless the command line has others."""
    decorated = function.func if isinstance(function, BoundFunction) else function
    fastmath, device = options.fastmath, options.device
    passes = decorated._passes if isinstance(decorated, CompiledFunction) else ()
    if isinstance(decorated, CompiledFunction):
        fastmath, device = fastmath or decorated._fastmath, device or decorated._device
        function = function.__wrapped__  # type: ignore[attr-defined]
    if getattr(options, "grad", False):
        name = getattr(function, "__qualname__", "function")
        function = tenfold.grad(partial(_total, function))
        function.__name__, function.__qualname__ = "grad", f"grad({name})"
    with users_errors():
        return tenfold.compile(function, fastmath=fastmath, device=device, passes=passes)


def _total(function: Callable[..., Any], *args: Any) -> Any:
    results = tenfold.tree.leaves(call(function, *args))
    return reduce(np.add, (np.sum(x) if np.ndim(x) else x for x in results))
