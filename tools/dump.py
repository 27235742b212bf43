"""`tenfold dump`: a Python function's IR, at any stage."""

import argparse
import traceback
from collections.abc import Callable, Sequence
from functools import partial, reduce
from typing import Any

import numpy as np

import tenfold
from tenfold.dialects.text import to_text
from tenfold.errors import Line, is_library_file
from tenfold.frontend.capture import call
from tenfold.pipeline import STAGES, compile_function
from tenfold.tools import CommandError, signatures


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog="tenfold dump", description="Trace a function and print its IR.")
    parser.add_argument("function", metavar="FILE.py:FUNCTION")
    parser.add_argument("arguments", nargs="*", metavar="ARGUMENT", help=signatures.HELP)
    shown = parser.add_mutually_exclusive_group()
    shown.add_argument("--stage", choices=STAGES, default="kernels", help="default: %(default)s")
    shown.add_argument("--after-each-pass", action="store_true", help="print the IR after every pass")
    parser.add_argument("--lines", action="store_true", help="show the Python line of each op")
    parser.add_argument(
        "--grad", action="store_true", help="show the gradient, by the first argument, of the results' sum"
    )
    parser.add_argument("--fastmath", action="store_true")
    return parser


def _total(function: Callable[..., Any], *args: Any) -> Any:
    results = tenfold.tree.leaves(call(function, *args))
    return reduce(np.add, (np.sum(x) if np.ndim(x) else x for x in results))


def main(arguments: Sequence[str]) -> None:
    options = _parser().parse_intermixed_args(arguments)
    values = [value for text in options.arguments for value in signatures.parse_arguments(text)]
    function = signatures.load_function(options.function)
    if options.grad:
        function = tenfold.grad(partial(_total, function))
    try:
        traced = tenfold.compile(function).lower(*values).function
    except tenfold.CompileError as error:
        raise CommandError(error) from None
    except Exception as error:
        frames = [
            each for each in traceback.extract_tb(error.__traceback__) if not is_library_file(each.filename)
        ]
        where = f"\n  {Line(frames[-1].filename, frames[-1].lineno or 0)}" if frames else ""
        raise CommandError(f"{type(error).__name__}: {error}{where}") from None

    compilation = compile_function(traced, fastmath=options.fastmath)
    if not options.after_each_pass:
        print(compilation.ir(options.stage, lines=options.lines), end="")
        return
    print(f"// traced\n{compilation.ir('traced', lines=options.lines)}", end="")
    for name, module in compilation.after_each_pass():
        print(f"// -----\n// after {name}\n{to_text(module, lines=options.lines)}", end="")
