"""Elementwise primitives as explicit LLVM vector code."""

from tenfold.codegen.llvm.lanes.builder import LaneBuilder
from tenfold.codegen.llvm.lanes.vectors import memory_type, register_type

__all__ = ["LaneBuilder", "memory_type", "register_type"]
