"""Running the user's own Python from a command."""

import traceback
from collections.abc import Iterator
from contextlib import contextmanager

from tenfold.errors import CompileError, Line, is_library_file
from tenfold.runtime.tracebacks import debug_level
from tenfold.tools import CommandError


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
        if isinstance(error, CompileError):
            raise CommandError(error) from None
        frames = [x for x in traceback.extract_tb(error.__traceback__) if not is_library_file(x.filename)]
        places = [f"  {Line(x.filename, x.lineno or 0)}" for x in frames[-1:]]
        lines = [f"{type(error).__name__}: {error}", *(getattr(error, "__notes__", None) or places)]
        raise CommandError("\n".join(lines)) from None
