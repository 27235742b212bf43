"""Copies a small matrix into its transpose, through registers."""

from collections.abc import Iterator

from llvmlite import ir

from tenfold.codegen.llvm.lanes.sizes import Sizes
from tenfold.codegen.llvm.lanes.vectors import concatenate, shuffle
from tenfold.passes.cpu.tiles import Transposition
from tenfold.runtime.scaffold import I8, I64, PTR, VOID, advance, counted, define, i64, minimum
from tenfold.runtime.target import Target


class TransposeEmitter(Transposition):
    def emit(self, sizes: Sizes, target: Target, source: ir.Value, destination: ir.Value) -> None:
        code = sizes.code
        if self.is_one_shuffle:
            self._interleave(code, source, destination)
            return
        name = f"transpose.{self.itemsize}.x{self.side(target)}"
        function = code.module.globals.get(name) or self._define(code.module, name, self.side(target))
        code.call(function, [source, destination, *map(sizes, self[1:])])

    def _vector(self, elements: int) -> ir.VectorType:
        word = min(self.itemsize, 8)
        return ir.VectorType(ir.IntType(8 * word), elements * self.itemsize // word)

    def _words(self, elements: list[int]) -> list[int]:
        each = self._vector(1).count
        return [element * each + word for element in elements for word in range(each)]

    def _at(self, code: ir.IRBuilder, pointer: ir.Value, elements: int | ir.Value) -> ir.Value:
        return advance(code, pointer, elements, ir.ArrayType(I8, self.itemsize))

    def _interleave(self, code: ir.IRBuilder, source: ir.Value, destination: ir.Value) -> None:
        short, long = sorted((self.rows, self.columns))
        kind = self._vector(long)
        pieces = [code.load(self._at(code, source, n * long), typ=kind, align=1) for n in range(short)]
        whole = concatenate(code, pieces + pieces[-1:] * ((1 << (short - 1).bit_length()) - short))
        order = [row * self.columns + column for column in range(self.columns) for row in range(self.rows)]
        for at in range(0, len(order), long):
            piece = shuffle(code, whole, self._words(order[at : at + long]))
            code.store(piece, self._at(code, destination, at), align=1)

    def _define(self, module: ir.Module, name: str, side: int) -> ir.Function:
        """Square blocks. The last of a row or column overlaps the one before, so that none needs a mask."""
        code = define(module, name, VOID, [PTR, PTR, I64, I64, I64, I64])
        code.function.attributes.add("noinline")
        source, destination, rows, columns, source_pitch, destination_pitch = code.function.args

        def lines(pointer: ir.Value, pitch: ir.Value, line: ir.Value, along: ir.Value) -> Iterator[ir.Value]:
            at = self._at(code, pointer, code.add(code.mul(line, pitch), along))
            for _ in range(side):
                yield at
                at = self._at(code, at, pitch)

        with counted(code, 0, rows, side) as down, counted(code, 0, columns, side) as across:
            row = minimum(code, down.index, code.sub(rows, i64(side)))
            column = minimum(code, across.index, code.sub(columns, i64(side)))
            reads, writes = (
                lines(source, source_pitch, row, column),
                lines(destination, destination_pitch, column, row),
            )
            block = self._transposed(code, [code.load(at, typ=self._vector(side), align=1) for at in reads])
            for vector, at in zip(block, writes, strict=True):
                code.store(vector, at, align=1)
        code.ret_void()
        return code.function

    def _transposed(self, code: ir.IRBuilder, block: list[ir.Value]) -> list[ir.Value]:
        """Swap the off-diagonal quarters of ever larger squares."""
        side = len(block)
        for gap in (1 << power for power in range(side.bit_length() - 1)):
            upper = [side + lane - gap if lane & gap else lane for lane in range(side)]
            lower = [lane + gap for lane in upper]
            block = [
                shuffle(code, block[n & ~gap], self._words(lower if n & gap else upper), block[n | gap])
                for n in range(side)
            ]
        return block
