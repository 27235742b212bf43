"""How a transform refuses a program."""

from xdsl.ir import Operation
from xdsl.utils.exceptions import DiagnosticException


class TransformError(Exception):
    """The op has no rule for the transform that was asked of it."""

    def __init__(self, message: str, op: Operation) -> None:
        super().__init__(message)
        self.location = op.location


class TooLongError(DiagnosticException):
    """Each order of a derivative multiplies the length, so a short program can ask for an endless one."""
