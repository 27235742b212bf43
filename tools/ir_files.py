"""Reading IR files, as editors on any system save them."""

import io
import sys
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext

from xdsl.utils.exceptions import DiagnosticException, ParseError

from tenfold.tools import CommandError

MOST_BYTES = 64 << 20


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
