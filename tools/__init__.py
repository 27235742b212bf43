"""The `tenfold` command."""

__all__: list[str] = []


class CommandError(Exception):
    """Something that the user can mend. It is printed as one message, without a traceback."""
