"""`tenfold dump`: the IR of a Python function or an IR file, at any stage."""

import argparse
import sys
from collections.abc import Sequence

from tenfold.dialects.text import to_text
from tenfold.explain.terminal import highlighted
from tenfold.pipeline import STAGES, Compilation, compile_function
from tenfold.runtime.devices import registry
from tenfold.tools import CommandError, functions, signatures
from tenfold.tools.ir_files import ir_file_in, read_program
from tenfold.tools.user_code import users_errors


def main(arguments: Sequence[str]) -> None:
    description = "Trace a function, or read an IR file, and print its IR at a later stage."
    parser = functions.parser("dump", description, "FILE.py:FUNCTION | FILE.mlir[:NAME]")
    shown = parser.add_mutually_exclusive_group()
    shown.add_argument("--stage", choices=STAGES, default="kernels", help="default: %(default)s")
    shown.add_argument("--after-each-pass", action="store_true", help="print the IR after every pass")
    parser.add_argument("--lines", action="store_true", help="show the Python line of each op")
    options = parser.parse_intermixed_args(arguments)

    with users_errors():
        compilation, device = _compilation(options)
        for_gpu = registry.canonical(device or registry.CPU) != registry.CPU
        if not options.after_each_pass:
            _show(compilation.ir(options.stage, lines=options.lines, for_gpu=for_gpu), options.stage)
            return
        _show(f"// traced\n{compilation.ir('traced', lines=options.lines)}")
        for name, module in compilation.after_each_pass(["gpu" if for_gpu else "cpu"]):
            _show(f"// -----\n// after {name}\n{to_text(module, lines=options.lines)}")


def _compilation(options: argparse.Namespace) -> tuple[Compilation, str | None]:
    """And the device that it is for."""
    if (file := ir_file_in(options.function)) is not None:
        if options.arguments or options.grad:
            raise CommandError("an IR file states its own types, and takes neither arguments nor --grad")
        return compile_function(read_program(*file), fastmath=options.fastmath), options.device
    values = signatures.read_arguments(options.arguments)
    function = functions.compiled(signatures.load_function(options.function), options)
    return function.lower(*values)._compilation, function._device


def _show(text: str, stage: str = "traced") -> None:
    print(highlighted(text, stage, sys.stdout), end="")
