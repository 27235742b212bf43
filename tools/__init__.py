"""The `tenfold` command."""

from collections.abc import Iterator
from contextlib import contextmanager

__all__: list[str] = []


class CommandError(Exception):
    """Something that the user can mend. It is printed as one message, without a traceback."""


@contextmanager
def writing(path: str) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise CommandError(f"cannot write {path}: {error.strerror}") from None
