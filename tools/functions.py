"""What the commands that take a Python function share."""

import argparse
import traceback
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial, reduce
from typing import Any

import numpy as np

import tenfold
from tenfold.api import BoundFunction, CompiledFunction
from tenfold.errors import Line, is_library_file
from tenfold.frontend.capture import call
from tenfold.runtime.tracebacks import debug_level
from tenfold.tools import CommandError, signatures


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


@contextmanager
def users_errors() -> Iterator[None]:
    """Turns what the user's function raises into one message. `TENFOLD_DEBUG` keeps the traceback."""
    try:
        yield
    except (CommandError, BrokenPipeError):
        raise
    except Exception as error:
        if debug_level():
            raise
        if isinstance(error, tenfold.CompileError):
            raise CommandError(error) from None
        frames = [x for x in traceback.extract_tb(error.__traceback__) if not is_library_file(x.filename)]
        places = [f"  {Line(x.filename, x.lineno or 0)}" for x in frames[-1:]]
        lines = [f"{type(error).__name__}: {error}", *(getattr(error, "__notes__", None) or places)]
        raise CommandError("\n".join(lines)) from None
