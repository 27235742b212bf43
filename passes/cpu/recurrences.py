"""Analysis of an innermost sequential loop: which of its ops depend on what earlier iterations store."""

from xdsl.ir import Operation

from tenfold.dialects import kernel, ten
from tenfold.dialects.affine import Index
from tenfold.dialects.dtypes import kind
from tenfold.dialects.kernel import LoopOp
from tenfold.dialects.kernel.memory import offset_of, var_of
from tenfold.dialects.types import type_of

_ASSOCIATIVE = ("maximum", "minimum", "fmax", "fmin", "bitwise_and", "bitwise_or", "bitwise_xor")
_ASSOCIATIVE_ON_INTEGERS = ("add", "multiply")


def is_innermost_sequence(loop: LoopOp) -> bool:
    is_flat = not any(op.regions or isinstance(op, kernel.LocalOp) for op in loop.body.ops)
    return isinstance(loop, kernel.SequentialOp) and is_flat and not loop.reduce


class Recurrence:
    def __init__(self, loop: LoopOp) -> None:
        self.loop = loop
        self.ahead: list[Operation] = []
        """The ops that can run ahead of the others, on vectors."""
        self.ordered: list[Operation] = []
        late = {op.buffer for op in loop.body.ops if isinstance(op, kernel.StoreOp)}
        for op in loop.body.ops:
            if late.isdisjoint(op.operands):
                self.ahead.append(op)
            else:
                self.ordered.append(op)
                late.update(op.results)
        stores = [op for op in self.ordered if isinstance(op, kernel.StoreOp)]
        reads = [op for op in self.ordered if isinstance(op, kernel.LoadOp)]
        self.carry = (reads[0], stores[0]) if len(reads) == len(stores) == 1 else None
        """The load that can take its value from a register, and the store that leaves it there."""
        if self.carry and (stores[0].guarded or not self._follows(*self.carry)):
            self.carry = None

    def _follows(self, read: kernel.LoadOp, store: kernel.StoreOp) -> bool:
        """Whether each step reads what the one before it stored."""
        var, loop = var_of(self.loop.variable), self.loop
        is_direct = all(x is loop.variable or not loop.is_ancestor(x.owner) for x in read.variables)
        following = offset_of(read).substitute({var: Index.of(var) + 1})
        return read.is_before_in_block(store) and is_direct and following == offset_of(store)

    def associative_combine(self) -> ten.ElementwiseOp | None:
        """The op of a running reduction that gives the same bits however it is bracketed."""
        match self.ordered:
            case [read, ten.ElementwiseOp() as combine, kernel.StoreOp() as store] if self.carry:
                letter = kind(type_of(combine.result).dtype)
                names = _ASSOCIATIVE + (_ASSOCIATIVE_ON_INTEGERS if letter in "biu" else ())
                is_running = [x is read.results[0] for x in combine.operands] == [True, False]
                moves = offset_of(store).coefficient(var_of(self.loop.variable))
                if combine.function in names and letter != "c" and is_running and moves:
                    return combine if store.value is combine.result else None
        return None
