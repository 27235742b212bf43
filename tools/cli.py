"""The `tenfold` command's entry point."""

import os
import sys
from collections.abc import Sequence
from importlib import import_module

from tenfold.explain.terminal import styled
from tenfold.tools import CommandError

COMMANDS = {
    "dump": "trace a Python function and print its IR at any stage",
    "explain": "write a web page on what the compiler does with a function",
    "run": "run an IR file or a function on arrays, and check it against the interpreter",
    "bench": "time a function against NumPy",
    "opt": "run passes on an IR file",
}
USAGE = "usage: tenfold COMMAND [--help] ...\n\n" + "".join(
    f"  {name:9}{job}\n" for name, job in COMMANDS.items()
)


def main(arguments: Sequence[str] | None = None) -> int:
    command, *rest = (sys.argv[1:] if arguments is None else arguments) or [""]
    if command in ("-h", "--help"):
        print(USAGE, end="")
        return 0
    if command not in COMMANDS:
        print(f"tenfold: there is no command {command!r}\n" * bool(command) + USAGE, end="", file=sys.stderr)
        return 2
    try:
        import_module(f"tenfold.tools.{command}").main(rest)
        sys.stdout.flush()
    except CommandError as error:
        print(styled(f"tenfold {command}:", "red", sys.stderr), str(error).rstrip(), file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        return 130
    except BrokenPipeError:
        # The reader, such as `head`, has seen enough. Python would complain again when it flushes at exit.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
    return 0
