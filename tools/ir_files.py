"""Reading IR files, as editors on any system save them."""

import io
import sys
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from pathlib import Path

from xdsl.dialects.builtin import ModuleOp
from xdsl.utils.exceptions import DiagnosticException, ParseError

from tenfold.dialects.ten.function import is_private
from tenfold.dialects.text import parse
from tenfold.tools import CommandError

MOST_BYTES = 64 << 20
_ENTRIES = ("ten.func", "loop.func", "kernel.program")


def read_text(path: str) -> str:
    """Without a byte-order mark, and with plain line ends. `-` is standard input."""
    with nullcontext(sys.stdin.buffer) if path == "-" else open(path, "rb") as file:
        contents = file.read(MOST_BYTES + 1)
    if len(contents) > MOST_BYTES:
        raise CommandError(f"{path} is larger than {MOST_BYTES >> 20} MiB, the limit for an IR file")
    return io.TextIOWrapper(io.BytesIO(contents), "utf-8-sig").read()


@contextmanager
def reading_ir(name: str) -> Iterator[None]:
    """Turns what can be wrong with a file into one message."""
    try:
        yield
    except BrokenPipeError:
        raise
    except (ParseError, DiagnosticException, OSError) as error:
        raise CommandError(error) from None
    except UnicodeDecodeError:
        raise CommandError(f"{name} is not UTF-8 text") from None
    except RecursionError:
        raise CommandError(f"{name} is nested too deeply") from None


def ir_file_in(target: str) -> tuple[str, str] | None:
    """The path and the name, which may be empty, unless the target is a Python function."""
    path, _, name = target.rpartition(":")
    if not path or Path(target).is_file():
        path, name = target, ""
    is_ir = not name or path == "-" or path.endswith(".mlir") or Path(path).is_file()
    return (path, name) if is_ir and not path.endswith(".py") else None


def read_program(path: str, name: str) -> ModuleOp:
    """One function or program of a file, with the functions and kernels that it may call."""
    with reading_ir(path):
        module = parse(text, path) if (text := read_text(path)).strip() else ModuleOp([])
    entries = {
        getattr(op, "symbol", ""): op for op in module.ops if op.name in _ENTRIES and not is_private(op)
    }
    if not entries:
        raise CommandError(f"{path} has no ten.func and no kernel.program")
    if name not in entries and (name or len(entries) > 1):
        raise CommandError(f"write {path}:NAME, where NAME is one of {', '.join(entries)}")
    for op in entries.values():
        if name and op is not entries[name]:
            module.body.block.erase_op(op)
    return module
