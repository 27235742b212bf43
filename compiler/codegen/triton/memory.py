"""Loads and stores: their addresses, their masks, and the barriers that order them."""

import linecache
import os
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from typing import NamedTuple, TypeAlias

import numpy as np
from xdsl.dialects.builtin import FileLineColLoc
from xdsl.ir import Operation, SSAValue

from tenfold.codegen.triton.elements import memory_dtype
from tenfold.codegen.triton.instructions import Term, literal
from tenfold.codegen.triton.sizes import SizeParameters
from tenfold.codegen.triton.tiles import Tile, Variable
from tenfold.dialects import kernel
from tenfold.dialects.affine import Index
from tenfold.dialects.affine.sizes import possibly
from tenfold.dialects.dtypes import BOOL
from tenfold.dialects.gpu import TiledKernelOp, nests
from tenfold.dialects.kernel import buffer_of
from tenfold.dialects.ten import Value

_ATOMICS = {
    "add": "add", "maximum": "max", "minimum": "min",
    "bitwise_and": "and", "bitwise_or": "or", "bitwise_xor": "xor",
}  # fmt: skip


Accesses: TypeAlias = frozenset[tuple[SSAValue, bool]]
"""Buffers, each with whether it is written."""


class Address(NamedTuple):
    buffer: SSAValue
    offset: Index
    variables: Sequence[Variable]
    """By the ids in the offset."""


def source_line(op: Operation) -> str | None:
    if not isinstance(where := op.location, FileLineColLoc):
        return None
    file, number = where.filename.data, where.line.data
    line = f"{os.path.basename(file)}:{number}: {linecache.getline(file, number).strip()}"
    return "".join(filter(str.isprintable, line)).rstrip(": \\")


class Memory:
    def __init__(self, tile: Tile, function: TiledKernelOp, sizes: Sequence[str]) -> None:
        self.tile, self.builder, self.code = tile, tile.builder, tile.code
        self.offsets = function.offsets
        self.names: dict[SSAValue, str] = {}
        for buffer in (argument for argument in function.body.args if argument.uses):
            role = "out" if nests.is_written(buffer) else "in"
            self.names[buffer] = f"{role}{sum(name.startswith(role) for name in self.names.values())}"
        self._pointers = {buffer: self.code.parameter(f"{name}_ptr") for buffer, name in self.names.items()}
        self.size = SizeParameters(self.code, sizes, self.offsets)
        self.unordered: Accesses = frozenset()
        """Those since the last barrier."""
        self.is_running: str | None = None
        """In a kernel that may return early, the variable that says that it has not."""

    def position(self, index: Index, variables: Sequence[Variable]) -> Term:
        if not (index.variables or index.has_sizes):
            return literal(self.offsets.type(index.constant))
        text = index.format(lambda var: variables[var.id].term.text, self.size)
        axes = frozenset().union(*(variables[var.id].term.axes for var in index.variables))
        if any(index == Index.of(var) for var in index.variables):
            return Term(text, axes)
        return Term(self.code.let("offset", text.replace("floordiv", "//").replace(" mod ", " % ")), axes)

    def _parts(self, address: Address) -> list[Term]:
        """The pointers to a real number, or to the two parts of a complex one."""
        is_complex = buffer_of(address.buffer).dtype.kind == "c"
        index, pointer = address.offset * (1 + is_complex), Term(self._pointers[address.buffer])
        if index != Index():
            offset = self.position(index, address.variables)
            text = offset.text if index.variables or index.has_sizes else index.constant
            pointer = Term(self.code.let("address", f"{pointer.text} + {text}"), offset.axes)
        return [pointer, Term(self.code.let("address", f"{pointer.text} + 1"), pointer.axes)][
            : 1 + is_complex
        ]

    def load(self, address: Address) -> Value:
        self._access(address.buffer, writes=False)
        dtype, name = buffer_of(address.buffer).dtype, self.names[address.buffer]
        mask = _mask(address.variables[var.id].mask for var in sorted(address.offset.variables))
        if not mask and possibly(size := buffer_of(address.buffer).size, "==", 0):
            mask = _mask([f"({self.size(size)} > 0)"])
        other = (", other=0" if dtype.kind in "biu" else ", other=0.0") if mask else ""
        terms = [
            Term(self.code.let(name, f"tl.load({part.text}{mask}{other})", stands_alone=True), part.axes)
            for part in self._parts(address)
        ]
        if dtype == BOOL:
            return self.builder.wrap(terms, memory_dtype(dtype)).not_equal(0)
        return self.builder.wrap(terms, dtype)

    def store(
        self, address: Address, value: Value, guard: Value | None = None, combine: str | None = None
    ) -> None:
        self._access(address.buffer, writes=True)
        guards = [] if guard is None else [guard.handle[0].text]
        conditions = [*(variable.mask for variable in self.tile.variables), *guards, self.is_running]
        if combine in ("maximum", "minimum") and value.dtype.kind == "f":
            return self._keep_extremum(address, value, combine, conditions)
        mask = _mask(conditions)
        value = value.cast(np.uint8) if value.dtype == BOOL else value
        for pointer, part in zip(self._parts(address), value.handle, strict=True):
            operands = f"{self.tile.filled_term(pointer, 'address').text}, {part.text}{mask}"
            self.code.do(
                f'tl.atomic_{_ATOMICS[combine]}({operands}, sem="relaxed")'
                if combine
                else f"tl.store({operands})"
            )

    def _keep_extremum(
        self, address: Address, value: Value, combine: str, conditions: list[str | None]
    ) -> None:
        """Triton compares floats by their bits, where only a NaN of one sign beats all numbers.

        So each NaN gets that sign, and whoever has displaced one of the other sign puts a NaN back.
        """
        bits = (
            np.copysign(np.nan, 1 if combine == "maximum" else -1)
            .astype(value.dtype)
            .view(f"i{value.dtype.itemsize}")
        )
        nan = self.builder.constant(bits).bitcast(value.dtype)
        pointer, function = (
            self.tile.filled_term(self._parts(address)[0], "address").text,
            f"tl.atomic_{_ATOMICS[combine]}",
        )
        (new,), (absorbing,) = (
            self.tile.filled(x).handle for x in (value.apply("isnan").select(nan, value), nan)
        )
        old = self.code.variable("old")
        self.code.assign([old], [f'{function}({pointer}, {new.text}{_mask(conditions)}, sem="relaxed")'])
        displaced = _mask([*conditions, f"({old} != {old})"])
        self.code.do(f'{function}({pointer}, {absorbing.text}{displaced}, sem="relaxed")')

    # Triton may give an element to any thread of a program, and to another one the next time.

    def _access(self, buffer: SSAValue, *, writes: bool) -> None:
        self._order([(buffer, writes)])
        self.unordered |= {(buffer, writes)}

    def _order(self, accesses: Iterable[tuple[SSAValue, bool]]) -> None:
        earlier = self.unordered
        if any((x, True) in earlier or (writes and (x, False) in earlier) for x, writes in accesses):
            self.code.do("tl.debug_barrier()")
            self.unordered = frozenset()

    def order_before(self, loop: Operation) -> None:
        """One barrier now, if the loop would otherwise need one against what has happened so far."""
        self._order((op.buffer, isinstance(op, kernel.StoreOp)) for op in nests.accesses(loop))

    @contextmanager
    def repeating(
        self, loop: Operation, header: Callable[[], AbstractContextManager[None]]
    ) -> Iterator[None]:
        """Around the body of a loop whose steps depend on each other, and which may have none."""
        self.order_before(loop)
        before = self.unordered
        with header():
            yield
            self.order_before(loop)
        self.unordered |= before


def _mask(conditions: Iterable[str | None]) -> str:
    joined = " & ".join(dict.fromkeys(filter(None, conditions)))
    return f", mask={joined}" if joined else ""
