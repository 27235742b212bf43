"""What is known of a pass before it is imported. A program that comes from the disk cache imports none."""

from typing import NamedTuple


class Entry(NamedTuple):
    home: str
    """The class, as `module.Name` within `tenfold.passes`."""
    subjects: tuple[str, ...] = ()
    """Op classes, as `ScanOp` of `ten` or `kernel.MatmulOp`. Without one the pass is skipped."""
    lowers: tuple[str, ...] = ()
    """The names of the ops that it leaves none of."""
    needs: tuple[str, ...] = ()
    """The passes whose lowered ops it cannot take."""
    fewest_ops: int = 0
    """In a module of fewer ops, the pass is skipped."""
    needs_sizes: bool = False
    """Whether it has work only in a program with symbolic sizes."""
