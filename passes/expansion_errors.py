"""How a transform refuses a program."""

from xdsl.ir import Operation


class TransformError(Exception):
    """The op has no rule for the transform that was asked of it."""

    def __init__(self, message: str, op: Operation) -> None:
        super().__init__(message)
        self.location = op.location
