"""The `gpu` dialect: what a kernel needs beyond `kernel` once it is mapped to a grid."""

from xdsl.ir import Dialect

GPU = Dialect("gpu", [], [])
