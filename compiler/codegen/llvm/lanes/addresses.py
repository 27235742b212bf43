"""Evaluates index expressions, for one element or for every lane of a vector."""

from itertools import count
from typing import NamedTuple

from llvmlite import ir

from tenfold.codegen.llvm.lanes.sizes import Sizes
from tenfold.codegen.llvm.lanes.vectors import Splat, listed
from tenfold.dialects.affine import Index, Var
from tenfold.dialects.affine.index import Atom, Quotient
from tenfold.dialects.affine.sizes import Size, greatest, is_symbolic, provably
from tenfold.runtime.scaffold import I32, I64, integer, splat


class Lanes(NamedTuple):
    """The vector that the code being emitted works on. Only its first `active` lanes are real."""

    width: int
    active: int
    live: ir.Value | None = None
    """In the last step of a loop of symbolic extent: how many of those are real on this call."""

    @property
    def var(self) -> Var:
        """Stands for the lane's number in index expressions."""
        return Var(-1, self.active)


SCALAR = Lanes(1, 1)


class Addresses:
    """Knows the run-time values of index variables: an i64, or a vector of them for clamped data."""

    def __init__(self, sizes: Sizes) -> None:
        self.code, self.sizes = sizes.code, sizes
        self._values: dict[Var, ir.Value] = {}
        self._ids = count()

    def variable(self, value: int | ir.Value, extent: int) -> Index:
        if isinstance(value, int | Size):
            return Index.of(value)
        var = Var(next(self._ids), extent)
        self._values[var] = value
        return Index.of(var)

    def separate(self, index: Index) -> tuple[Index, Index]:
        """The part that all lanes share, and the part that differs among them."""
        shared, differing = index.partition(lambda var: var in self._values and self._values[var].type == I64)
        return shared + differing.constant, differing - differing.constant

    def scalar(self, index: Index) -> ir.Value:
        return self._evaluate(index, I64, None)

    def vector(self, index: Index, lanes: Lanes, *, narrow: bool = False) -> ir.Value:
        """With `narrow`, in i32 if nothing can overflow that, which halves the work of a gather."""
        parts = [index, *(division.numerator for division in index.divisions())]
        fits = narrow and all(part.bounds.magnitude < 2**31 for part in parts) and not index.has_sizes
        return self._evaluate(index, I32 if fits else I64, lanes)

    def _evaluate(self, index: Index, kind: ir.IntType, lanes: Lanes | None) -> ir.Value:
        code = self.code

        def number(value: int) -> ir.Value:
            if type(value) is Size:
                scalar = narrowed(self.sizes(value))
                return scalar if lanes is None else splat(code, scalar, lanes.width)
            return (
                integer(kind.width, value)
                if lanes is None
                else Splat(ir.VectorType(kind, lanes.width), value)
            )

        def narrowed(value: ir.Value) -> ir.Value:
            is_vector = isinstance(value.type, ir.VectorType)
            return code.trunc(value, ir.VectorType(kind, value.type.count) if is_vector else kind)

        def evaluated(atom: Atom) -> ir.Value:
            if isinstance(atom, Var):
                return listed(kind, numbers) if lanes and atom == lanes.var else narrowed(self._values[atom])
            if is_symbolic(atom.divisor) and provably(atom.numerator.high, "<", 2 * atom.divisor):
                # As after a `roll`. A comparison is far quicker than a division by a run-time value.
                numerator, divisor = self._evaluate(atom.numerator, kind, lanes), number(atom.divisor)
                wraps = code.icmp_unsigned(">=", numerator, divisor)
                if isinstance(atom, Quotient):
                    return code.zext(wraps, numerator.type)
                return code.select(wraps, code.sub(numerator, divisor), numerator)
            divide = code.udiv if isinstance(atom, Quotient) else code.urem
            return divide(self._evaluate(atom.numerator, kind, lanes), number(greatest(atom.divisor, 1)))

        if lanes is None:
            total = number(index.constant)
        else:
            shared, index = self.separate(index)
            fixed, index = index.partition(lambda var: var == lanes.var)
            numbers = [min(lane, lanes.active - 1) for lane in range(lanes.width)]
            if fixed.has_sizes:
                fixed, index = Index(), index + fixed
            by_lane = [fixed.evaluate({lanes.var: number}.__getitem__) for number in numbers]
            total = code.add(splat(code, narrowed(self.scalar(shared)), lanes.width), listed(kind, by_lane))
        for atom, coefficient in index.terms.items():
            term = evaluated(atom)
            total = code.add(total, term if coefficient == 1 else code.mul(term, number(coefficient)))
        return total
