"""The values of symbolic sizes in generated code."""

from collections.abc import Mapping
from functools import reduce

from llvmlite import ir

from tenfold.dialects.affine.sizes import Size, highest, is_from_data, terms_of
from tenfold.runtime.scaffold import I64, advance, call, i64
from tenfold.runtime.sizes import NamedSize, Operator, SizeExpression
from tenfold.size_expressions import expression

_DOUBLE, _MOST_BYTES = ir.DoubleType(), 2**62


class Sizes:
    """Those of one function. Each is computed once, in the entry block, from the named sizes at `pointer`."""

    def __init__(
        self, code: ir.IRBuilder, names: Mapping[str, int] = {}, pointer: ir.Value | None = None
    ) -> None:
        self.code, self.names, self.pointer = code, names, pointer
        self._known: dict[SizeExpression, ir.Value] = {}
        self.binds = False
        """Whether the function binds the sizes from data itself, so that each use must compute them anew."""

    @property
    def arguments(self) -> list[ir.Value]:
        """What a call passes on for its function to have the sizes: nothing, if the program has none."""
        return [self.pointer] if self.names else []

    def __call__(self, size: int | ir.Value) -> ir.Value:
        if type(size) is not Size:
            return i64(size)
        if self.binds and is_from_data(size):
            return Sizes(self.code, self.names, self.pointer)._evaluate(expression(size))
        with self.code.goto_entry_block():
            return self._evaluate(expression(size))

    def saturated(self, size: int) -> ir.Value:
        """A count of bytes, which a product of sizes might otherwise wrap around."""
        if highest(size) < _MOST_BYTES:
            return self(size)
        code, terms = self.code, []
        for monomial, c in terms_of(size).items():
            factors = (code.sitofp(self(Size.of(atom)), _DOUBLE) for atom in monomial)
            terms.append(reduce(code.fmul, factors, _DOUBLE(float(abs(c)))))
        fits = code.fcmp_ordered("<", reduce(code.fadd, terms), _DOUBLE(float(_MOST_BYTES)))
        return code.select(fits, self(size), i64(_MOST_BYTES))

    def bind(self, name: str, value: ir.Value) -> None:
        self.code.store(value, advance(self.code, self.pointer, self.names[name], I64))

    def _evaluate(self, size: SizeExpression) -> ir.Value:
        if isinstance(size, int):
            return i64(size)
        if size not in self._known:
            self._known[size] = self._emit(size)
        return self._known[size]

    def _emit(self, size: SizeExpression) -> ir.Value:
        code = self.code
        if isinstance(size, NamedSize):
            return code.load(advance(code, self.pointer, self.names[size.name], I64), typ=I64)
        left, right = self._evaluate(size.left), self._evaluate(size.right)
        match size.operator:
            case Operator.ADD:
                return code.add(left, right)
            case Operator.MULTIPLY:
                return code.mul(left, right)
            case Operator.DIVIDE if isinstance(size.right, int):
                return code.udiv(left, right)
            case Operator.DIVIDE:
                return code.udiv(left, call(code, "llvm.smax.i64", I64, [right, i64(1)]))
        return call(code, "llvm.smax.i64", I64, [left, right])
