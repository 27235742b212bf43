"""The `loop` dialect: loop nests over arrays, between `ten` and `kernel`."""

from xdsl.ir import Dialect

Loop = Dialect("loop", [], [])
