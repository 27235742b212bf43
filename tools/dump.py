"""`tenfold dump`: a Python function's IR, at any stage."""

import sys
from collections.abc import Sequence

from tenfold.dialects.text import to_text
from tenfold.explain.terminal import highlighted
from tenfold.pipeline import STAGES
from tenfold.tools import functions, signatures


def main(arguments: Sequence[str]) -> None:
    parser = functions.parser("dump", "Trace a function and print its IR.")
    shown = parser.add_mutually_exclusive_group()
    shown.add_argument("--stage", choices=STAGES, default="kernels", help="default: %(default)s")
    shown.add_argument("--after-each-pass", action="store_true", help="print the IR after every pass")
    parser.add_argument("--lines", action="store_true", help="show the Python line of each op")
    options = parser.parse_intermixed_args(arguments)
    values = signatures.read_arguments(options.arguments)
    function = functions.compiled(signatures.load_function(options.function), options)

    with functions.users_errors():
        compilation = function.lower(*values)._compilation
        if not options.after_each_pass:
            _show(compilation.ir(options.stage, lines=options.lines), options.stage)
            return
        _show(f"// traced\n{compilation.ir('traced', lines=options.lines)}")
        for name, module in compilation.after_each_pass():
            _show(f"// -----\n// after {name}\n{to_text(module, lines=options.lines)}")


def _show(text: str, stage: str = "traced") -> None:
    print(highlighted(text, stage, sys.stdout), end="")
