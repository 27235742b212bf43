"""What the rewriting passes share: a driver, and ways to look at how a value was made."""

from abc import abstractmethod
from collections.abc import Hashable, Sequence
from typing import Any, TypeAlias, TypeVar

from numpy.typing import NDArray
from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Block, Operation, SSAValue
from xdsl.passes import ModulePass

from tenfold.dialects import ten
from tenfold.dialects.ten import IRBuilder, Primitive, Value

OpT = TypeVar("OpT", bound=Operation)
Replacement: TypeAlias = Value | Sequence[Value] | None


def functions(module: ModuleOp) -> list[ten.FuncOp]:
    """The module's `ten` functions."""
    return [op for op in module.ops if isinstance(op, ten.FuncOp)]


def structure(block: Block, numbers: dict[SSAValue, int] | None = None) -> Hashable:
    """Equal for blocks that do the same, whatever their names and source lines."""
    numbers = {} if numbers is None else numbers
    numbers.update((argument, len(numbers)) for argument in block.args)
    parts: list[Hashable] = [tuple(block.arg_types)]
    for op in block.ops:
        regions = [structure(region.block, numbers) for region in op.regions]
        operands = [numbers[operand] for operand in op.operands]
        parts.append((op.name, *operands, *op.properties.values(), *op.result_types, *regions))
        numbers.update((result, len(numbers)) for result in op.results)
    return tuple(parts)


class RewritePass(ModulePass):
    """Offers each primitive to `rewrite`, in order, and then whatever `rewrite` emitted."""

    @abstractmethod
    def rewrite(self, builder: IRBuilder, op: Primitive, operands: list[Value]) -> Replacement:
        """Give the values that replace the op's results, or None, having emitted nothing, to keep it."""

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        for function in functions(op):
            self.apply_to(function.body)

    def apply_to(self, block: Block) -> None:
        builder, op = IRBuilder(block), block.first_op
        while op is not None:
            previous, replacement = op.prev_op, None
            if isinstance(op, Primitive):
                for region in op.regions:
                    self.apply_to(region.block)
                # The one place where new ops inherit their source line.
                builder.before, builder.location = op, op.location
                replacement = self.rewrite(builder, op, [builder.wrap(x) for x in op.operands])
            if replacement is None:
                op = op.next_op
                continue
            values = [replacement] if isinstance(replacement, Value) else replacement
            for result, value in zip(op.results, values, strict=True):
                assert result.type == value.type, f"{op.name}: {result.type} became {value.type}"
                result.replace_all_uses_with(value.handle)
            block.erase_op(op)
            op = block.first_op if previous is None else previous.next_op


def made_by(value: Value, kind: type[OpT]) -> OpT | None:
    """The op that defines the value, if it is of this kind."""
    owner = value.handle.owner
    return owner if isinstance(owner, kind) else None


def operands_of(value: Value) -> list[Value]:
    """Those of the op that defines the value."""
    assert isinstance(value.builder, IRBuilder)
    return [value.builder.wrap(operand) for operand in value.handle.owner.operands]


def scalar_constant(value: Value) -> NDArray[Any] | None:
    """The one number that every element holds, if the value is a scalar constant or its broadcast."""
    owner = value.handle.owner
    while isinstance(owner, ten.BroadcastOp):
        owner = owner.operands[0].owner
    return owner.value.array if isinstance(owner, ten.ConstantOp) and not owner.value.array.ndim else None
