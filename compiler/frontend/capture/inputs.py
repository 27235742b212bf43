"""The arrays and scalars that a trace reads from outside: the parameters of its program."""

import re
from collections import Counter
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray
from xdsl.ir import BlockArgument

from tenfold.dialects.affine.sizes import Size, is_empty, is_exactly, is_symbolic
from tenfold.dialects.dtypes import NAMES, DType
from tenfold.dialects.ten import IRBuilder, Value
from tenfold.dialects.types import Shape, array_type, dense_strides
from tenfold.frontend import layout
from tenfold.frontend.capture.aliasing import Elements, Footprint, Group, Sharing, is_awkward
from tenfold.frontend.capture.dynamic_sizes import CallSizes
from tenfold.frontend.capture.recorder import Origin, Recorder
from tenfold.frontend.capture.size_guards import SizeGuards
from tenfold.frontend.kinds import Spec
from tenfold.frontend.scalars import scalar_input
from tenfold.frontend.sizes import shown
from tenfold.frontend.storage import Storage
from tenfold.frontend.tracer import Tracer, native_dtype
from tenfold.runtime import plan
from tenfold.runtime.devices.memory import DeviceView
from tenfold.runtime.plan import Constant, Operand, Passing, Slot

PYTHON_DTYPES: dict[type, DType] = {int: np.dtype("i8"), float: np.dtype("f8"), complex: np.dtype("c16")}


@dataclass
class ParameterMemory:
    """The memory behind one parameter: an array, or several that overlap."""

    parameter: BlockArgument
    storage: Storage
    origin: Origin
    offset: int = 0
    """Bytes from the data of the origin's array to the storage's first element."""
    copied: bool = False
    """The program works on an aligned, native copy."""

    @property
    def element_strides(self) -> Shape | None:
        value = self.storage.value
        axes = zip(value.shape, self.storage.strides, dense_strides(value.shape), strict=True)
        strides = tuple(
            dense if is_exactly(size, 1) else step // value.dtype.itemsize for size, step, dense in axes
        )
        return None if value.type.is_empty else strides


def is_run_time_scalar(value: object) -> bool:
    if isinstance(value, np.generic):
        return value.dtype in NAMES
    return type(value) in PYTHON_DTYPES and not (isinstance(value, int) and not -(2**63) <= value < 2**63)


def scalar_slot(origin: Origin) -> Slot:
    return Slot(Passing.INTEGER if type(origin.value) is int else Passing.PAYLOAD, origin.operand)


class Inputs:
    def __init__(self, builder: IRBuilder, recorder: Recorder, sharing: Sharing, sizes: CallSizes) -> None:
        self.builder, self.recorder, self.sharing = builder, recorder, sharing
        self.sizes, self.size_guards = sizes, SizeGuards(sizes)
        self.reaches_arguments = True
        """Until the function starts. Arrays that it reaches later, such as weights, seldom change size."""
        self.constant_shapes: set[Origin] = set()
        """A framework's variables, which have no names to tell them apart from one trace to the next."""
        self._namesakes = Counter[str]()
        self.buffers: dict[Storage, ParameterMemory] = {}
        self.arrays: list[tuple[Origin, Tracer]] = []
        self.scalars: dict[Origin, BlockArgument] = {}
        self.addresses: dict[Origin, Origin] = {}
        """For each of `scalars` that is the address of a generator's state, that generator."""
        self.tensors: dict[Origin, Origin] = {}
        """For each of `arrays` that a Tensor holds, that Tensor."""
        self.swapped: dict[DType, ParameterMemory] = {}
        """A byte-swapped argument of each dtype that has one."""
        self.plain_views: dict[int, Tracer] = {}
        """What `np.asarray` has made of a memmap, by identity."""
        self._groups: dict[Group, Storage] = {}
        self._by_identity: dict[int, tuple[Origin, Tracer]] = {}

    def _parameter(self, origin: Origin, shape: Shape, dtype: DType) -> Value:
        block = self.builder.block
        parameter = block.insert_arg(array_type(shape, dtype), len(block.args))
        # The printer numbers equal names with a suffix like `_1`, so a name must not end in one.
        name = re.sub(r"_(\d+)", r"\1", re.sub(r"[^A-Za-z0-9]+", "_", origin.name).strip("_"))
        parameter.name_hint = name if name[:1].isalpha() else None
        return self.builder.wrap(parameter)

    def scalar(self, origin: Origin) -> Tracer:
        self.recorder.guard_type(origin)
        if type(origin.value) is int:
            self.recorder.guard(plan.FitsInt64(origin.operand))
            if type(size := self.sizes.of_integer(origin.name, origin.value)) is Size:
                self.size_guards.integers.append((origin.operand, size))
                return shown(size)
        value = self._parameter(origin, (), PYTHON_DTYPES.get(type(origin.value)) or origin.value.dtype)
        self.scalars[origin] = value.handle
        return scalar_input(value, origin.value, origin)

    def unknown_int(self, origin: Origin) -> Value:
        """A parameter on whose value the trace can never rely, such as an address."""
        value = self._parameter(origin, (), PYTHON_DTYPES[int])
        self.scalars[origin] = value.handle
        return value

    def guard_value(self, origin: Origin) -> None:
        self.recorder.guard_type(origin)
        if type(origin.value) is int:
            self.recorder.guard_equality(origin)
        else:
            size = np.asarray(origin.value).itemsize
            self.recorder.guard(plan.HasBits(origin.operand, Constant(origin.value), size))

    def array(self, origin: Origin) -> Tracer:
        if isinstance(origin.value, Spec):
            tracer = self._specified(origin, origin.value)
        elif self.sharing.keeps_identities and id(origin.value) in self._by_identity:
            first, tracer = self._by_identity[id(origin.value)]
            self.recorder.guard_identity(origin, first.operand)
            return tracer
        else:
            tracer = self._actual(origin, origin.value)
            self._by_identity.setdefault(id(origin.value), (origin, tracer))
        self.arrays.append((origin, tracer))
        return tracer

    def _specified(self, origin: Origin, spec: Spec) -> Tracer:
        shape = tuple(self.sizes.named(x) if isinstance(x, str) else x for x in spec.shape)
        strides = layout.dense(shape, spec.dtype.itemsize, range(len(shape)))
        kind = Constant(np.ndarray), Constant(spec.dtype)
        self._guard(plan.IsArray(origin.operand, *kind, plan.ARRAY_FLAGS, shape, strides))
        return Tracer.of(self._storage(origin, shape, spec.dtype, strides, writeable=True))

    def _guard(self, guard: plan.IsArray) -> None:
        if is_symbolic(*guard.shape, *guard.strides):
            self.recorder.guard(plan.HasType(guard.subject, guard.type))
            self.size_guards.arrays.append(guard)
        else:
            self.recorder.guard(guard)

    def _geometry(self, origin: Origin, array: NDArray[Any]) -> tuple[Shape, Shape]:
        """The shape and the strides. A stride follows the span inside it, or is a size of its own."""
        self._namesakes[origin.name] += 1
        key, sizes = (origin.name, self._namesakes[origin.name], array.ndim), self.sizes
        shape = tuple(
            sizes.of_axis((*key, axis), size, is_argument=self.reaches_arguments)
            for axis, size in enumerate(array.shape)
        )
        strides, span = list(array.strides), array.itemsize
        for axis in sorted(range(array.ndim), key=lambda axis: (abs(array.strides[axis]), -axis)):
            if array.shape[axis] > 1 and (stride := strides[axis]):
                times, rest = divmod(stride, sizes.example(span))
                strides[axis] = stride if rest else times * span
                if stride > sizes.example(span):
                    # As in `x[:, 1:]`, it may follow a size that the function never sees.
                    pitch = sizes.of_axis((*key, axis, "stride"), stride // array.itemsize, is_argument=False)
                    strides[axis] = pitch * array.itemsize if is_symbolic(pitch) else strides[axis]
                span = abs(strides[axis]) * shape[axis]
        return shape, tuple(strides)

    def _actual(self, origin: Origin, array: NDArray[Any]) -> Tracer:
        flags = array.flags.num & plan.ARRAY_FLAGS
        kind, writeable = (Constant(type(array)), Constant(array.dtype)), bool(flags & plan.WRITEABLE)
        group = self.sharing.groups.get(Elements.of(array)) if self.sharing.groups else None
        is_plain = (
            group is None and array.size and not is_awkward(array) and origin not in self.constant_shapes
        )
        geometry = self._geometry(origin, array) if is_plain else (array.shape, array.strides)
        self._guard(plan.IsArray(origin.operand, *kind, flags, *geometry))
        if is_awkward(array):
            dtype = native_dtype(array.dtype)
            strides = np.empty_like(array, dtype, order="K").strides
            storage = self._storage(origin, array.shape, dtype, strides, writeable, copied=True)
            if not array.dtype.isnative:
                self.swapped[dtype] = self.buffers[storage]
            return Tracer.of(storage)

        if group is None:
            return Tracer.of(self._storage(origin, geometry[0], array.dtype, geometry[1], writeable))
        offset = array.ctypes.data - group.address
        if group not in self._groups:
            storage = self._storage(origin, group.shape, array.dtype, group.strides, True, offset=-offset)
            self._groups[group] = storage
        if group.is_flat:
            return Tracer.strided(self._groups[group], offset, array.shape, array.strides, writeable)
        whole = Tracer.of(self._groups[group])
        return whole.through(whole.window._replace(writeable=writeable))

    def _storage(
        self, origin: Origin, shape: Shape, dtype: DType, strides: Shape, writeable: bool, **placement: Any
    ) -> Storage:
        value = self._parameter(origin, shape, dtype)
        storage = Storage(value, strides, writeable)
        self.buffers[storage] = ParameterMemory(value.handle, storage, origin, **placement)
        return storage

    @property
    def gives_tensors(self) -> bool:
        return bool(self.tensors) or any(isinstance(origin.value, DeviceView) for origin, _ in self.arrays)

    def footprints(self) -> list[Footprint]:
        return [
            Footprint.of(origin, tracer, tracer.storage.written)
            for origin, tracer in self.arrays
            if not is_empty(tracer.shape)
        ]

    def memory(self, buffer: ParameterMemory) -> Operand:
        """The array that the program is given for `buffer`."""
        if not buffer.copied:
            return buffer.origin.operand
        copy = partial(np.array, dtype=buffer.storage.value.dtype, order="K")
        return self.recorder.call(copy, buffer.origin.operand)
