"""The ops inside a GPU's kernel: loops with blocks, scans, atomics and tiled matrix products."""

from typing import Self

import numpy as np
from xdsl.ir import Block, OpTraits
from xdsl.parser import Parser
from xdsl.printer import Printer
from xdsl.traits import MemoryReadEffect, MemoryWriteEffect

from tenfold.dialects import kernel
from tenfold.dialects.affine.sizes import pieces
from tenfold.dialects.base import Op, Parameter, parse_operand, require
from tenfold.dialects.dtypes import NAMES, DType, real_dtype
from tenfold.dialects.kernel import buffer_of
from tenfold.dialects.ten.indexing import require_closed
from tenfold.dialects.ten.reductions import REORDERABLE
from tenfold.dialects.types import parse_array_type, type_of

MatmulTile = tuple[int, int, int]
"""The rows and columns of a tile, and the depth of one step."""

COMBINES_ACROSS_LANES = frozenset(REORDERABLE) - {"gcd"}
"""Triton allows no loop in the function that combines two lanes."""
SMALLEST_MATMUL_BLOCK = 16
"""No side of the operands of `tl.dot` is shorter."""

_ATOMICS = {"add": "iufc", "maximum": "iuf", "minimum": "iuf"}
_ATOMICS |= dict.fromkeys(("bitwise_and", "bitwise_or", "bitwise_xor"), "iu")
"""The kinds of dtype that each has."""


def has_atomic(combine: str, dtype: DType) -> bool:
    is_supported = dtype.kind in _ATOMICS.get(combine, "")
    return is_supported and real_dtype(dtype).itemsize >= 4


def is_power_of_two(number: int) -> bool:
    return number > 0 and number.bit_count() == 1


def may_have_lanes(loop: kernel.LoopOp) -> bool:
    """Whether several of its iterations can run side by side in one tile."""
    is_combinable = all(how in COMBINES_ACROSS_LANES or how not in REORDERABLE for how in loop.reduce)
    counts_chunks = any(isinstance(op, kernel.ChunkOp) for op in loop.body.ops)
    is_straight = not (counts_chunks or kernel.has_control_flow(loop))
    return isinstance(loop, kernel.ParallelOp) and is_combinable and is_straight


class BlockedOp(kernel.ParallelOp):
    """A parallel loop of which `block` iterations lie side by side, along one axis of a tile."""

    block = Parameter[tuple[int, ...]](())

    @property
    def is_scalar(self) -> bool:
        return set(self.block) <= {1}

    def validate(self) -> None:
        super().validate()
        require(all(map(is_power_of_two, self.block)), "a block is a power of two")
        require(set(self.block) <= {1} or may_have_lanes(self), "this loop must have a block of 1")


class GridOp(BlockedOp):
    """Each block of its iterations is a program of its own."""

    name = "gpu.grid"

    def validate(self) -> None:
        super().validate()
        require(not self.reduce, "programs cannot reduce together")
        require(isinstance(self.parent_op(), GridOp | kernel.KernelOp), "must be outside all other loops")


class TileOp(BlockedOp):
    """One program runs all its blocks, one after the other."""

    name = "gpu.tile"


class TiledChunkOp(BlockedOp, kernel.ChunkOp):
    """One program runs all the blocks of one chunk."""

    name = "gpu.chunk"
    size = Parameter[int]()

    def validate(self) -> None:
        super().validate()
        require(not any(self.size % n for n in self.block), "a chunk is whole blocks")


class InclusiveScanOp(Op):
    """Combines a seed, its second operand, with its first operand in all iterations of its loop so far."""

    name = "gpu.inclusive_scan"
    combine = Parameter[str]()

    def validate(self) -> None:
        term, seed = self.operands
        loop = self.parent_op()
        require(isinstance(loop, kernel.ParallelOp), "must stand in a parallel loop")
        require(not isinstance(loop, GridOp), "programs cannot scan together")
        home = seed.owner if isinstance(seed.owner, Block) else seed.owner.parent
        require(home is not self.parent, "its seed comes from outside the loop")
        require(term.type == seed.type == self.result.type, "needs one type")
        require(self.combine in COMBINES_ACROSS_LANES, f"cannot scan with {self.combine!r}")
        require_closed(self.combine, type_of(term))

    def print(self, printer: Printer) -> None:
        self.print_operands(printer)
        self.print_parameters(printer)
        printer.print_string(f" : {self.result.type}")

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        operands, parameters = cls.parse_operands(parser), cls.parse_parameters(parser)
        parser.parse_punctuation(":")
        return cls.make(operands, [parse_array_type(parser)], **parameters)


class AtomicOp(kernel.StoreOp):
    """Combines its value with the element. Other iterations of a parallel loop may do the same to it."""

    name = "gpu.atomic"
    traits = OpTraits(lambda: (MemoryReadEffect(), MemoryWriteEffect()))
    combine = Parameter[str]()

    def validate(self) -> None:
        super().validate()
        dtype = buffer_of(self.buffer).dtype
        require(has_atomic(self.combine, dtype), f"there is no atomic {self.combine} of {NAMES[dtype]}")

    def print(self, printer: Printer) -> None:
        super().print(printer)
        self.print_parameters(printer, omit=list(kernel.StoreOp.declared))

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        value = parse_operand(parser)
        parser.parse_punctuation(",")
        buffer = parse_operand(parser)
        index, variables = cls.parse_index(parser)
        guards = [parse_operand(parser)] if parser.parse_optional_keyword("if") else []
        parameters = cls.parse_parameters(parser, omit=list(kernel.StoreOp.declared))
        return cls.make([buffer, value, *guards, *variables], index=index, guarded=bool(guards), **parameters)


class TiledMatmulOp(kernel.MatmulOp):
    """A matrix product of which each program sums one tile of the result."""

    name = "gpu.matmul"
    tile = Parameter[tuple[MatmulTile, ...]](())
    group = Parameter[tuple[int, ...]](())
    """Programs walk down this many tiles before they move right, so that neighbours share both operands."""
    sum_depth = Parameter[int | None](None)
    """If given, so much of the depth at a time is summed apart, as BLAS does, which bounds the error."""
    tf32 = Parameter[bool](False)
    """Lets tensor cores round float32 operands to 10 bits of mantissa."""

    @property
    def dtype(self) -> DType:
        """That of the operands."""
        return buffer_of(self.operands[0]).dtype

    def validate(self) -> None:
        super().validate()
        require(isinstance(self.parent_op(), kernel.KernelOp), "must be outside all loops")
        require(not self.tf32 or self.dtype == np.float32, "tf32 is for f32 operands")
        require(len(self.tile) == len(self.group), "needs a group for each tile")
        require(self.sum_depth is None or self.sum_depth > 0, "sum_depth is positive")
        for tile, group in zip(self.tile, self.group, strict=True):
            fits = len(tile) == 3 and all(is_power_of_two(n) and n >= SMALLEST_MATMUL_BLOCK for n in tile)
            require(fits, f"a tile has three sides, each a power of two from {SMALLEST_MATMUL_BLOCK} on")
            require((self.sum_depth or 0) % tile[2] == 0, "sum_depth is whole steps")
            require(
                group > 0 and tile_counts(self, tile)[1] % group == 0, "the rows are whole groups of tiles"
            )


def tile_counts(product: kernel.MatmulOp, tile: MatmulTile) -> tuple[int, int, int]:
    """Along the batch, the rows and the columns. Each tile is a program."""
    batch, rows, columns, _ = (var.extent for var in product.variables)
    return batch, pieces(rows, tile[0]), pieces(columns, tile[1])
