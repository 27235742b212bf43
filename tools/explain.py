"""`tenfold explain`: a web page on what the compiler does with a function."""

import sys
from collections.abc import Sequence

from tenfold.tools import functions, signatures, writing
from tenfold.tools.user_code import users_errors


def main(arguments: Sequence[str]) -> None:
    parser = functions.parser("explain", "Write a page with a function's IR, kernels, times and fusions.")
    parser.add_argument("-o", "--output", default="report.html", help="default: %(default)s; - prints it")
    parser.add_argument("--no-measure", action="store_true", help="run nothing, and show no times")
    options = parser.parse_intermixed_args(arguments)
    values = signatures.read_arguments(options.arguments)
    function = functions.compiled(signatures.load_function(options.function), options)
    with users_errors():
        report = function.lower(*values).explain(measure=not options.no_measure)
    if options.output == "-":
        sys.stdout.buffer.write(report.html.encode(errors="replace"))
        return
    with writing(options.output):
        report.save(options.output)
    print(f"Wrote {options.output}.")
