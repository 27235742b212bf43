"""Python 3.11 can report Ctrl-C, or a lack of memory, as some other error."""

from tenfold.runtime.native import require_memory

__all__ = ["raise_if_masked"]


def raise_if_masked(error: BaseException | None) -> None:
    """Raise the error that this one stands for, if any."""
    # One that strikes in `__set_name__`, while an import makes a class, is wrapped.
    if type(error) is RuntimeError and isinstance(error.__cause__, KeyboardInterrupt | MemoryError):
        raise error.__cause__ from None
    # A call that finds no memory for its frame fails without saying why.
    if type(error) is SystemError:
        require_memory()
