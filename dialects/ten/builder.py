"""One way to write array programs, whether they become IR or run at once.

Library functions and rewrite rules are written against `Value`. Under an `IRBuilder` each method emits
a primitive; under an `EagerBuilder` it evaluates that primitive with NumPy.
"""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Sequence
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import ArrayLike, DTypeLike
from xdsl.dialects.builtin import UNKNOWN_LOC, LocationAttr
from xdsl.ir import Block, Operation, SSAValue

from tenfold.dialects.affine.sizes import Size, Symbol, same_shape
from tenfold.dialects.dtypes import INDEX, DType
from tenfold.dialects.ten.convolution import ConvolveOp, overlap
from tenfold.dialects.ten.elementwise import ELEMENTWISE, BitcastOp, CastOp, SelectOp
from tenfold.dialects.ten.external import CheckOp, LibraryOp
from tenfold.dialects.ten.indexing import ConcatenateOp, GatherOp, ScatterOp, UpdateOp
from tenfold.dialects.ten.primitive import Primitive, as_tuple
from tenfold.dialects.ten.reductions import ArgReduceOp, AxisPairs, ContractOp, CumulativeOp, ReduceOp
from tenfold.dialects.ten.sizing import BindSizeOp, RefineOp
from tenfold.dialects.ten.sources import ConstantOp, IotaOp, Literal, SizeOp
from tenfold.dialects.ten.views import BroadcastOp, ReshapeOp, SliceOp, TransposeOp, WindowsOp
from tenfold.dialects.types import ArrayType, Shape, array_type, type_of

Operand: TypeAlias = "Value | complex"


def _operator(function: str, *, reflected: bool = False) -> Callable[[Value, Operand], Value]:
    def method(self: Value, other: Operand) -> Value:
        return self.like(other).apply(function, self) if reflected else self.apply(function, other)

    return method


class Value:
    """An immutable array. Nothing promotes: a Python number beside a value takes the value's dtype.

    `==` compares identities, as for any object; the elementwise test is `equal`.
    """

    __slots__ = ("builder", "handle", "type")

    def __init__(self, builder: Builder, handle: Any, type: ArrayType) -> None:
        self.builder = builder
        self.handle = handle
        self.type = type

    def __repr__(self) -> str:
        return f"<Value {self.type}>"

    def __bool__(self) -> bool:
        raise TypeError("a Value has no truth while the program is being built; use select")

    @property
    def shape(self) -> Shape:
        return self.type.shape

    @property
    def dtype(self) -> DType:
        return self.type.dtype

    @property
    def ndim(self) -> int:
        return self.type.ndim

    @property
    def size(self) -> int:
        return self.type.size

    def like(self, other: Operand) -> Value:
        """`other`, as a scalar of this value's dtype if it is a number."""
        return other if isinstance(other, Value) else self.builder.constant(other, self.dtype)

    def _then(self, op: type[Primitive], *others: Value, **parameters: Any) -> Value:
        (result,) = self.builder.emit(op, (self, *others), **parameters)
        return result

    # Elementwise

    def apply(self, function: str, *others: Operand) -> Value:
        """The elementwise primitive `function`, with this value as its first operand."""
        return self._then(ELEMENTWISE[function], *map(self.like, others))

    __add__, __radd__ = _operator("add"), _operator("add", reflected=True)
    __sub__, __rsub__ = _operator("subtract"), _operator("subtract", reflected=True)
    __mul__, __rmul__ = _operator("multiply"), _operator("multiply", reflected=True)
    __truediv__, __rtruediv__ = _operator("divide"), _operator("divide", reflected=True)
    __floordiv__, __mod__ = _operator("floor_divide"), _operator("remainder")
    __and__, __or__, __xor__ = _operator("bitwise_and"), _operator("bitwise_or"), _operator("bitwise_xor")
    __lshift__, __rshift__ = _operator("left_shift"), _operator("right_shift")
    __lt__, __le__ = _operator("less"), _operator("less_equal")
    __gt__, __ge__ = _operator("greater"), _operator("greater_equal")
    equal, not_equal = _operator("equal"), _operator("not_equal")

    def __neg__(self) -> Value:
        return self.apply("negative")

    def __abs__(self) -> Value:
        return self.apply("absolute")

    def __invert__(self) -> Value:
        return self.apply("invert")

    def select(self, chosen: Operand, otherwise: Operand) -> Value:
        """`chosen` where this condition holds. At least one of the choices is a Value."""
        typed = chosen if isinstance(chosen, Value) else otherwise
        assert isinstance(typed, Value)
        return self._then(SelectOp, typed.like(chosen), typed.like(otherwise))

    def cast(self, dtype: DTypeLike) -> Value:
        return self if self.dtype == dtype else self._then(CastOp, dtype=np.dtype(dtype))

    def bitcast(self, dtype: DTypeLike) -> Value:
        return self if self.dtype == dtype else self._then(BitcastOp, dtype=np.dtype(dtype))

    # Views

    def broadcast(self, shape: Iterable[int], axes: Iterable[int] | None = None) -> Value:
        """Stretch to `shape`. This value's axes become `axes`: by default the trailing ones."""
        shape = tuple(shape)
        axes = tuple(range(len(shape) - self.ndim, len(shape)) if axes is None else axes)
        return self if same_shape(shape, self.shape) else self._then(BroadcastOp, shape=shape, axes=axes)

    def reshape(self, shape: Iterable[int]) -> Value:
        shape = tuple(shape)
        return self if same_shape(shape, self.shape) else self._then(ReshapeOp, shape=shape)

    def refine(self, shape: Iterable[int]) -> Value:
        shape = tuple(shape)
        return self if same_shape(shape, self.shape) else self._then(RefineOp, shape=shape)

    def transpose(self, axes: Iterable[int]) -> Value:
        axes = tuple(axes)
        return self if axes == tuple(range(self.ndim)) else self._then(TransposeOp, axes=axes)

    def move_axis(self, source: int, target: int) -> Value:
        axes = [axis for axis in range(self.ndim) if axis != source]
        return self.transpose([*axes[:target], source, *axes[target:]])

    def slice(
        self,
        starts: Iterable[int],
        shape: Iterable[int],
        steps: Iterable[int] | None = None,
        shifts: dict[int, Value] | None = None,
    ) -> Value:
        """A window of this value. `shifts` maps axes to run-time offsets from their starts."""
        operands, window = self._window(starts, steps, shifts)
        return self._then(SliceOp, *operands, shape=tuple(shape), **window)

    def windows(
        self, axes: Iterable[int], sizes: Iterable[int], strides: Iterable[int], dilations: Iterable[int]
    ) -> Value:
        return self._then(
            WindowsOp,
            axes=tuple(axes),
            sizes=tuple(sizes),
            strides=tuple(strides),
            dilations=tuple(dilations),
        )

    # Assembling and addressing

    def padded(self, before: Iterable[int], shape: Iterable[int], fill: Operand = 0) -> Value:
        """This value moved on by `before`, which may be negative, and then cut or filled up to `shape`."""
        shape = tuple(shape)
        starts, landings, kept = zip(*map(overlap, self.shape, before, shape), strict=True)
        if 0 in kept:
            return self.like(fill).broadcast(shape)
        inside = self if kept == self.shape else self.slice(starts, kept)
        return inside if kept == shape else self.like(fill).broadcast(shape).update(inside, landings)

    def update(
        self,
        new: Value,
        starts: Iterable[int],
        steps: Iterable[int] | None = None,
        shifts: dict[int, Value] | None = None,
    ) -> Value:
        operands, window = self._window(starts, steps, shifts)
        return self._then(UpdateOp, new, *operands, **window)

    def _window(
        self, starts: Iterable[int], steps: Iterable[int] | None, shifts: dict[int, Value] | None
    ) -> tuple[list[Value], dict[str, Shape]]:
        shifts = dict(sorted((shifts or {}).items()))
        steps = (1,) * self.ndim if steps is None else steps
        return list(shifts.values()), {
            "starts": tuple(starts),
            "steps": tuple(steps),
            "moving": tuple(shifts),
        }

    def gather(self, *indices: Value) -> Value:
        return self._then(GatherOp, *indices)

    def scatter(self, new: Value, *indices: Value, combine: str | None = None) -> Value:
        return self._then(ScatterOp, new, *indices, combine=combine)

    # Reductions

    def reduce(self, combine: str, axes: Iterable[int] | None = None) -> Value:
        axes = range(self.ndim) if axes is None else axes
        return self._then(ReduceOp, combine=combine, axes=tuple(sorted(axes)))

    def arg_reduce(self, combine: str, axis: int) -> Value:
        return self._then(ArgReduceOp, combine=combine, axis=axis)

    def cumulative(self, combine: str, axis: int) -> Value:
        return self._then(CumulativeOp, combine=combine, axis=axis)

    def contract(
        self, other: Value, over: AxisPairs, batch: AxisPairs = (), guard: int | None = None
    ) -> Value:
        return self._then(ContractOp, other, over=tuple(over), batch=tuple(batch), guard=guard)

    def convolve(self, other: Value, *, gives: str, shape: Shape, **window: Any) -> Value:
        return self._then(ConvolveOp, other, gives=gives, shape=shape, **window)


class Builder(ABC):
    @abstractmethod
    def emit(self, op: type[Primitive], operands: Sequence[Value], **parameters: Any) -> tuple[Value, ...]:
        """Apply a primitive and give its results."""

    def constant(self, value: ArrayLike, dtype: DTypeLike | None = None) -> Value:
        if type(value) is Size:
            return self.emit(SizeOp, (), value=value)[0].cast(INDEX if dtype is None else dtype)
        with np.errstate(over="ignore"):
            literal = Literal(np.asarray(value, dtype))
        return self.emit(ConstantOp, (), value=literal)[0]

    def full(self, shape: Iterable[int], value: complex, dtype: DTypeLike) -> Value:
        return self.constant(value, dtype).broadcast(shape)

    def iota(self, size: int) -> Value:
        return self.emit(IotaOp, (), shape=(size,))[0]

    def concatenate(self, pieces: Sequence[Value], axis: int) -> Value:
        return self.emit(ConcatenateOp, pieces, axis=axis)[0]

    def library(self, routine: str, *operands: Value) -> tuple[Value, ...]:
        return self.emit(LibraryOp, operands, routine=routine)

    def bind_size(self, value: Value, size: Symbol) -> int:
        self.emit(BindSizeOp, (value,), size=size)
        return Size.of(size)

    def check(self, holds: Value, error: type[Exception], message: str, *details: Value) -> None:
        """Raise `error` at run time unless the scalar `holds`. Each `{}` in `message` takes a detail."""
        self.emit(CheckOp, (holds, *details), error=error.__name__, message=message)


class IRBuilder(Builder):
    """Emits ops at the end of `block`, or in front of `before`, stamped with `locate()`."""

    def __init__(self, block: Block, before: Operation | None = None) -> None:
        self.block = block
        self.before = before
        self.location: LocationAttr = UNKNOWN_LOC

    def locate(self) -> LocationAttr:
        return self.location

    def wrap(self, value: SSAValue) -> Value:
        return Value(self, value, type_of(value))

    def insert(self, op: Operation) -> None:
        op.location = self.locate()
        if self.before is None:
            self.block.add_op(op)
        else:
            self.block.insert_op_before(op, self.before)

    def create(self, op: type[Primitive], operands: Sequence[Value], parameters: dict[str, Any]) -> Primitive:
        """Insert a new op, with the result types that it infers."""
        parameters = op.with_defaults(parameters)
        types = as_tuple(op.infer(*[operand.type for operand in operands], **parameters))
        made = op.make([operand.handle for operand in operands], types, **parameters)
        self.insert(made)
        return made

    def emit(self, op: type[Primitive], operands: Sequence[Value], **parameters: Any) -> tuple[Value, ...]:
        return tuple(map(self.wrap, self.create(op, operands, parameters).results))


def builder_before(op: Operation) -> IRBuilder:
    """What it emits has the op's source line."""
    assert op.parent is not None
    builder = IRBuilder(op.parent, before=op)
    builder.location = op.location
    return builder


class EagerBuilder(Builder):
    """Evaluates each primitive at once. A value's handle is a NumPy array, which nobody may write."""

    def wrap(self, array: ArrayLike) -> Value:
        array = np.asarray(array)
        return Value(self, array, array_type(array.shape, array.dtype))

    def emit(self, op: type[Primitive], operands: Sequence[Value], **parameters: Any) -> tuple[Value, ...]:
        parameters = op.with_defaults(parameters)
        op.infer(*(operand.type for operand in operands), **parameters)
        with np.errstate(all="ignore"):
            results = op.evaluate(*(operand.handle for operand in operands), **parameters)
        return tuple(map(self.wrap, as_tuple(results)))
