"""The tile in hand: its shape, its variables and masks, and what crosses its lanes."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import NamedTuple

from tenfold.codegen.elements import Values
from tenfold.codegen.triton.elements import TritonBuilder, terms_of, texts_of
from tenfold.codegen.triton.instructions import Term
from tenfold.dialects.ten import Value


class Variable(NamedTuple):
    """The values that a loop variable or a clamped index has in the tile."""

    term: Term
    mask: str | None = None
    """Which of them are within its extent, unless all are."""
    axis: int | None = None


class Tile:
    """Each enclosing loop with a block has an axis. A tensor has all `rank` axes; a scalar has none."""

    def __init__(self, builder: TritonBuilder, rank: int) -> None:
        self.builder, self.code, self.rank = builder, builder.code, rank
        self.blocks: list[int] = []
        self.variables: list[Variable] = []
        """Those of the enclosing loops."""

    @property
    def shape(self) -> tuple[int, ...]:
        return (*self.blocks, *(1,) * (self.rank - len(self.blocks))) if self.blocks else ()

    @property
    def axes(self) -> frozenset[int]:
        return frozenset(range(len(self.blocks)))

    def lanes(self, block: int, axis: int) -> str:
        placed = ", ".join(":" if each == axis else "None" for each in range(self.rank))
        return f"tl.arange(0, {block})" + (f"[{placed}]" if self.rank > 1 else "")

    @contextmanager
    def widened(self, block: int) -> Iterator[None]:
        outer = self.blocks
        self.blocks = [*outer, block] if block > 1 else outer
        yield
        self.blocks = outer

    @contextmanager
    def inside(self, variable: Variable) -> Iterator[None]:
        self.variables.append(variable)
        yield
        self.variables.pop()

    def filled_term(self, term: Term, hint: str = "spread") -> Term:
        if term.axes >= self.axes:
            return term
        is_plain = term.text.startswith("tl.full((), ") and term.text.count(".to(") == 0
        spread = f"tl.broadcast_to({term.text}, {self.shape})"
        return Term(
            self.code.let(hint, term.text.replace("()", str(self.shape), 1) if is_plain else spread),
            self.axes,
        )

    def filled(self, value: Value) -> Value:
        """The value, with the tile's whole shape."""
        return self.builder.wrap(map(self.filled_term, value.handle), value.dtype)

    def mutable(self, values: Values, hint: str) -> Values:
        """Copies that a loop may assign to."""
        copies = []
        for term in terms_of(values):
            copies.append(Term(self.code.variable(hint), self.axes))
            self.code.assign([copies[-1].text], [self.filled_term(term).text])
        return self.builder.regrouped(copies, values)

    # Across the lanes of the last axis

    def reduced(self, state: Values, merge: Callable[[Values, Values], Values], name: str) -> Values:
        """Merge all lanes. Without another axis, that leaves scalars."""
        axis, operands = len(self.blocks) - 1, texts_of(map(self.filled, state))
        if axis == 0 and self.rank > 1:
            operands = [f"tl.reshape({operand}, ({self.blocks[0]},))" for operand in operands]
        where = f"{axis}, keep_dims=True" if axis else "0"
        builtin = _builtin_reduction(name, state[0])
        if builtin:
            names = [self.code.let(name, f"tl.{builtin}({operand}, {where})") for operand in operands]
        else:
            where = where.replace(str(axis), f"{axis}, {self._combining(state, merge, name)}", 1)
            names = self._applied("tl.reduce", operands, where, name)
        return self.builder.regrouped((Term(each, self.axes - {axis}) for each in names), state)

    def scanned(self, value: Value, combine: str) -> Value:
        """In each lane, the combination of that lane and those before it."""
        axis, operands = len(self.blocks) - 1, texts_of([self.filled(value)])
        if _builtin_reduction(combine, value) == "sum":
            names = [self.code.let("prefix", f"tl.cumsum({operand}, {axis})") for operand in operands]
        else:
            function = self._combining((value,), lambda a, b: (a[0].apply(combine, b[0]),), combine)
            names = self._applied("tl.associative_scan", operands, f"{axis}, {function}", "prefix")
        return self.builder.wrap((Term(name, self.axes) for name in names), value.dtype)

    def _applied(self, function: str, operands: list[str], arguments: str, hint: str) -> list[str]:
        if len(operands) == 1:
            return [self.code.let(hint, f"{function}({operands[0]}, {arguments})")]
        names = [self.code.variable(hint) for _ in operands]
        self.code.assign(names, [f"{function}(({', '.join(operands)}), {arguments})"])
        return names

    def _combining(self, state: Values, merge: Callable[[Values, Values], Values], name: str) -> str:
        def combine(*both: Value) -> Values:
            return merge(both[: len(state)], both[len(state) :])

        straight = TritonBuilder(self.builder.context, self.code, may_branch=False)
        return straight.helper(f"combine_{name}", combine, state * 2).function.name


def _builtin_reduction(combine: str, value: Value) -> str | None:
    """Triton's own widen narrow types, and its extrema drop NaN."""
    if value.dtype.itemsize < 4:
        return None
    return {"add": "sum", **({"maximum": "max", "minimum": "min"} if value.dtype.kind in "iu" else {})}.get(
        combine
    )
