"""Primitives that ask for a transform of their block, or steer one. None of them reaches fusion.

Only floats and complex numbers have derivatives. A tangent or a cotangent has its value's type. A complex
number counts as a pair of reals, so the gradient of a real function points the way of steepest ascent.
"""

from collections.abc import Sequence
from typing import Any, Protocol, TypeVar

import numpy as np
from numpy.typing import NDArray
from xdsl.ir import Block, OpTraits

from tenfold.dialects.affine.sizes import text
from tenfold.dialects.base import Parameter, require
from tenfold.dialects.dtypes import DType, kind
from tenfold.dialects.ten.builder import IRBuilder, Value
from tenfold.dialects.ten.control import ScanOp
from tenfold.dialects.ten.elementwise import UniformOp
from tenfold.dialects.ten.primitive import Primitive
from tenfold.dialects.ten.regions import (
    Arrays,
    RegionOp,
    RunBlock,
    build_block,
    require_types,
    returned,
    splice,
    types_of,
)
from tenfold.dialects.traits import FirstBlockEffect
from tenfold.dialects.types import ArrayType, array_type

T = TypeVar("T")
Positions = tuple[int, ...]
Types = tuple[ArrayType, ...]


class HasDType(Protocol):
    @property
    def dtype(self) -> DType: ...


def is_inexact(array: HasDType) -> bool:
    return kind(array.dtype) in "fc"


def inexact_positions(types: Sequence[ArrayType]) -> Positions:
    return tuple(position for position, array in enumerate(types) if is_inexact(array))


def pick(items: Sequence[T], positions: Sequence[int]) -> tuple[T, ...]:
    return tuple(items[position] for position in positions)


def _differentiated(types: Types, positions: Positions, what: str) -> Types:
    valid = len(set(positions)) == len(positions) and set(positions) <= set(inexact_positions(types))
    require(valid, f"{list(positions)} are not distinct positions of float or complex {what}")
    return pick(types, positions)


class TransformOp(RegionOp):
    """Stands for a transform of its block until a pass writes that out."""


class DerivativeOp(TransformOp):
    """Differentiates the block's results at the positions `of` by its arguments at the positions `wrt`."""

    wrt = Parameter[Positions]()
    of = Parameter[Positions]()


class JvpOp(DerivativeOp):
    """Takes the block's arguments and tangents for `wrt`. Gives its results and the tangents of `of`."""

    name = "ten.jvp"

    @classmethod
    def infer(cls, *operands: ArrayType, blocks: Sequence[Block], wrt: Positions, of: Positions) -> Types:
        (body,) = blocks
        arguments, results = types_of(body.args), types_of(returned(body))
        require_types(operands, arguments + _differentiated(arguments, wrt, "arguments"), "the operands")
        return results + _differentiated(results, of, "results")


class VjpOp(DerivativeOp):
    """Takes the block's arguments and cotangents for `of`. Gives its results and the cotangents of `wrt`."""

    name = "ten.vjp"

    @classmethod
    def infer(cls, *operands: ArrayType, blocks: Sequence[Block], wrt: Positions, of: Positions) -> Types:
        (body,) = blocks
        arguments, results = types_of(body.args), types_of(returned(body))
        require_types(operands, arguments + _differentiated(results, of, "results"), "the operands")
        return results + _differentiated(arguments, wrt, "arguments")


class VmapOp(TransformOp):
    """Runs its block for each of `size` indices along each operand's entry in `axes`.

    An operand whose entry is None is shared. The results are stacked along a new first axis.
    """

    name = "ten.vmap"
    axes = Parameter[tuple[int | None, ...]]()
    size = Parameter[int]()

    @classmethod
    def infer(
        cls, *operands: ArrayType, blocks: Sequence[Block], axes: tuple[int | None, ...], size: int
    ) -> Types:
        def example(x: ArrayType, axis: int | None) -> ArrayType:
            if axis is None:
                return x
            require(
                0 <= axis < x.ndim and x.shape[axis] == size, f"{x} has no axis {axis} of size {text(size)}"
            )
            return array_type(x.shape[:axis] + x.shape[axis + 1 :], x.dtype)

        (body,) = blocks
        require(size >= 0, "its size is not negative")
        require(len(axes) == len(operands), "needs an axis, or none, for each operand")
        require_types(types_of(body.args), map(example, operands, axes), "the block's arguments")
        return tuple(array_type((size, *x.shape), x.dtype) for x in types_of(returned(body)))

    def one_by_one(self, builder: IRBuilder, operands: Sequence[Value]) -> list[Value]:
        """Emit the same as a loop over the examples."""
        order = sorted(range(len(operands)), key=lambda n: self.axes[n] is None)
        given = [x if n is None else x.move_axis(n, 0) for x, n in zip(operands, self.axes, strict=True)]

        def step(inner: IRBuilder, arguments: list[Value]) -> list[Value]:
            return splice(inner, self.blocks[0], [arguments[order.index(n)] for n in range(len(order))])

        block = build_block(pick(types_of(self.blocks[0].args), order), step, self.location)
        counts = {"length": self.size, "carries": 0, "sequences": len(order) - self.axes.count(None)}
        return ScanOp.emit(builder, pick(given, order), [block], **counts)


class CompositeOp(RegionOp):
    """Computes what its first block computes. Only differentiation treats it otherwise."""

    @classmethod
    def infer(cls, *operands: ArrayType, blocks: Sequence[Block]) -> Types:
        require(blocks, "needs a block")
        require_types(types_of(blocks[0].args), operands, "the block's arguments")
        return types_of(returned(blocks[0]))

    def run(self, operands: Arrays, run_block: RunBlock) -> Arrays:
        return run_block(self.blocks[0], operands)


class CheckpointOp(CompositeOp):
    """Reverse mode keeps only the operands, and runs the block again when it needs the values inside."""

    name = "ten.checkpoint"


class LinearOp(CompositeOp):
    """A linear map of its first operand, to that type. The second block is the transposed map.

    Its derivatives are itself and its transpose, to any order. The other operands count as constants.
    """

    name = "ten.linear"

    @classmethod
    def infer(cls, *operands: ArrayType, blocks: Sequence[Block]) -> Types:
        require(len(blocks) == 2, "needs a block for the map and one for its transpose")
        mapped = _differentiated(operands, (0,), "operands")
        for block in blocks:
            require_types(types_of(block.args), operands, "each block's arguments")
            require_types(types_of(returned(block)), mapped, "each block's result")
        return mapped


class CustomOp(CompositeOp):
    """Its further blocks are a rule for the derivative by the operands `wrt`.

    The derivative by any other operand, such as one that the function closed over, is the first block's.
    A rule may use the op itself, unrolled as often as it will be differentiated. The innermost copy has no
    rule, and differentiating that one is an error.
    """

    traits = OpTraits(lambda: (FirstBlockEffect(),))
    wrt = Parameter[Positions]()

    @classmethod
    def infer(cls, *operands: ArrayType, blocks: Sequence[Block], wrt: Positions) -> Types:  # type: ignore[override]
        results = super().infer(*operands, blocks=blocks)
        inputs = _differentiated(operands, wrt, "operands")
        if blocks[1:]:
            cls.require_rule(blocks[1:], operands, inputs, results, pick(results, inexact_positions(results)))
        return results

    @staticmethod
    def require_rule(
        rule: Sequence[Block], operands: Types, inputs: Types, results: Types, outputs: Types
    ) -> None:
        raise NotImplementedError


class CustomJvpOp(CustomOp):
    """The rule takes the operands and tangents for `wrt`. It returns the results and their tangents."""

    name = "ten.custom_jvp"

    @staticmethod
    def require_rule(
        rule: Sequence[Block], operands: Types, inputs: Types, results: Types, outputs: Types
    ) -> None:
        require(len(rule) == 1, "the rule is one block")
        require_types(types_of(rule[0].args), operands + inputs, "the rule's arguments")
        require_types(types_of(returned(rule[0])), results + outputs, "the rule's results")


class CustomVjpOp(CustomOp):
    """The rule is a forward block, from the operands to the results and any residuals, and a backward one.

    That takes the operands, the residuals and the results' cotangents, and returns cotangents for `wrt`.
    """

    name = "ten.custom_vjp"

    @staticmethod
    def require_rule(
        rule: Sequence[Block], operands: Types, inputs: Types, results: Types, outputs: Types
    ) -> None:
        require(len(rule) == 2, "the rule is a forward and a backward block")
        forward, backward = rule
        produced = types_of(returned(forward))
        require_types(types_of(forward.args), operands, "the forward block's arguments")
        require_types(produced[: len(results)], results, "the forward block's first results")
        expected = operands + produced[len(results) :] + outputs
        require_types(types_of(backward.args), expected, "the backward block's arguments")
        require_types(types_of(returned(backward)), inputs, "the backward block's results")


class IdentityOp(Primitive):
    """Gives its operand."""

    @classmethod
    def infer(cls, x: ArrayType) -> ArrayType:
        return x

    @classmethod
    def evaluate(cls, x: NDArray[Any]) -> Any:
        return x


class StopGradientOp(IdentityOp):
    name = "ten.stop_gradient"


class BarrierOp(IdentityOp):
    """Keeps what is computed from it apart from the same computation on its operand."""

    name = "ten.barrier"


class SurrogateOp(UniformOp):
    """Gives its first operand, and has the derivatives of its second.

    So a function can keep one formula's rounding, and take its derivatives from another that does not cancel.
    """

    function, arity, kinds = "surrogate", 2, "fc"
    gives = staticmethod(np.dtype)  # type: ignore[assignment]
    reference = staticmethod(lambda value, proxy: np.array(np.broadcast_arrays(value, proxy)[0]))


def drop_effects(block: Block) -> None:
    """Take the checks and callbacks out of a block that computes what has been computed before.

    A host call that gives something stays. Only a custom rule has one: any other's results were recorded.
    """
    for op in block.ops:
        if isinstance(op, LinearOp):
            continue  # Its derivatives run these blocks on other values.
        if isinstance(op, RegionOp):
            # A backward block is the exception: it has not run yet.
            for inner in op.blocks[:2] if isinstance(op, CustomVjpOp) else op.blocks:
                drop_effects(inner)
        elif isinstance(op, Primitive) and op.has_effect and not op.results:
            block.erase_op(op)
