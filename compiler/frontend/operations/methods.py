"""The attributes and methods of ndarray that are not simply NumPy functions under another spelling."""

import math
import operator
from collections.abc import Iterator
from typing import Any

import numpy as np

from tenfold.frontend import layout, views
from tenfold.frontend.containers import builtins
from tenfold.frontend.containers.arrays import rows_of_array
from tenfold.frontend.flow.trace import FlowTrace
from tenfold.frontend.operations.python_builtins import to_python
from tenfold.frontend.promotion import convert
from tenfold.frontend.registry import implements, resolve, unsupported
from tenfold.frontend.scalars import concrete
from tenfold.frontend.trace import current_trace
from tenfold.frontend.tracer import Tracer, asarray

implements(np.ndarray.T)(views.transpose)
implements(np.ndarray.real)(views.real)
implements(np.ndarray.imag)(views.imag)
implements(np.ndarray.ravel)(views.ravel)
implements(np.ndarray.astype)(views.astype)
implements(np.ndarray.device)(lambda x: "cpu")


@implements(np.ndarray.to_device)
def to_device(x: Tracer, device: Any, /, *, stream: None = None) -> Tracer:
    if device != "cpu":
        raise unsupported("a move to another device")
    return x


@implements(np.ndarray.mT)
def matrix_transpose(x: Tracer) -> Tracer:
    if x.ndim < 2:
        raise ValueError("matrix transpose with ndim < 2 is undefined")
    return views.transpose(x, (*range(x.ndim - 2), -1, -2))


@implements(np.ndarray.transpose)
def transpose(x: Tracer, *axes: Any) -> Tracer:
    return views.transpose(x, axes[0] if len(axes) == 1 else axes or None)


@implements(np.ndarray.reshape)
def reshape(x: Tracer, size: Any, /, *sizes: Any, order: str = "C", copy: bool | None = None) -> Tracer:
    return views.reshape(x, (size, *sizes) if sizes else size, order, copy)


@implements(np.ndarray.flatten)
def flatten(x: Tracer, order: str = "C") -> Tracer:
    return views.copy(views.ravel(x, order))


@implements(np.ndarray.copy)
def copy(x: Tracer, order: str | None = "C") -> Tracer:
    return views.copy(x, order or "C")


@implements(np.ndarray.view)
def view(x: Tracer, dtype: Any = None) -> Tracer:
    if isinstance(dtype, type) and issubclass(dtype, np.ndarray) and dtype is not np.ndarray:
        raise unsupported(f"a view as {dtype.__name__}")
    return views.reinterpret(x, x.dtype if dtype is None or dtype is np.ndarray else dtype)


@implements(np.ndarray.conj, np.ndarray.conjugate)
def conjugate(x: Tracer) -> Tracer:
    return resolve(np.conjugate)(x) if x.dtype.kind == "c" else x


@implements(np.ndarray.clip)
def clip(x: Tracer, min: Any = None, max: Any = None, out: Any = None, **keywords: Any) -> Tracer:
    return resolve(np.clip)(x, min, max, out=out, **keywords)


@implements(np.ndarray.fill)
def fill(x: Tracer, value: Any) -> None:
    x.require_writeable("assignment destination")
    element = Tracer.fresh(convert(0, x.dtype))
    element[()] = value
    x.write(element.read())


@implements(np.ndarray.sort)
def sort(x: Tracer, axis: Any = -1, *args: Any, **keywords: Any) -> None:
    x.require_writeable("sort array")
    x.write(resolve(np.sort)(x, operator.index(axis), *args, **keywords).read())


@implements(np.ndarray.item)
def item(x: Tracer, *index: Any) -> Any:
    if len(index) == 1 and isinstance(index[0], tuple):
        index = index[0]
    if not index and x.size != 1:
        raise ValueError("can only convert an array of size 1 to a Python scalar")
    if len(index) > 1 and len(index) != x.ndim:
        raise ValueError("incorrect number of indices for array")
    return to_python(x[index] if len(index) > 1 else x.flat[index[0] if index else 0])


@implements(np.ndarray.tolist)
def tolist(x: Tracer) -> Any:
    if isinstance(trace := current_trace(), FlowTrace) and builtins.is_for_the_program(x):
        return trace.containers.list_of(rows_of_array(x, as_python=True))
    return [tolist(row) for row in x] if x.ndim else to_python(x)


@implements(np.ndarray.tobytes)
def tobytes(x: Tracer, order: Any = "C") -> bytes:
    return concrete(views.ravel(x, order)).tobytes()


@implements(np.ndarray.__contains__)
def contains(x: Tracer, wanted: Any) -> bool:
    return bool(asarray(x == wanted).any())


class Flags:
    """`x.flags`."""

    __slots__ = ("_array", "aligned", "c_contiguous", "contiguous", "f_contiguous", "forc", "fortran")

    def __init__(self, array: Tracer) -> None:
        self._array = array
        self.c_contiguous = self.contiguous = layout.is_c_contiguous(array)
        self.f_contiguous = self.fortran = layout.is_f_contiguous(array)
        self.forc = self.c_contiguous or self.f_contiguous
        self.aligned = True

    @property
    def writeable(self) -> bool:
        return self._array.writeable

    def __getattr__(self, name: str) -> Any:
        raise unsupported(f"ndarray.flags.{name}") if name[0] != "_" else AttributeError(name)

    def __setattr__(self, name: str, value: Any) -> None:
        if name not in self.__slots__:
            raise unsupported(f"an assignment to ndarray.flags.{name}")
        super().__setattr__(name, value)

    def __getitem__(self, name: str) -> bool:
        letters = {"C": "c_contiguous", "F": "f_contiguous", "W": "writeable", "A": "aligned"}
        return getattr(self, letters.get(name, name.lower()))


class Flat:
    """`x.flat`: the elements in C order, whatever the strides are."""

    def __init__(self, array: Tracer) -> None:
        self.base = array

    def __len__(self) -> int:
        return self.base.size

    def __iter__(self) -> Iterator[Tracer]:
        return (self[index] for index in range(len(self)))

    def copy(self) -> Tracer:
        return Tracer.fresh(self.base.read().reshape((len(self),)))

    def __getitem__(self, key: Any) -> Tracer:
        return self.copy()[key]

    def __setitem__(self, key: Any, values: Any) -> None:
        self.base.require_writeable("underlying array")
        flat, new = self.copy(), convert(values, self.base.dtype)
        if new.size > 1:
            # Too few values repeat, and too many are cut off.
            shape = flat[key].shape
            count = new.builder.iota(math.prod(shape))
            new = new.reshape((new.size,)).gather(count % new.size).reshape(shape) if shape else new
        if new.size:
            flat[key] = Tracer.fresh(new.reshape(()) if new.size == 1 else new)
            self.base.write(flat.read().reshape(self.base.shape))

    def __eq__(self, other: Any) -> Any:
        return self.copy() == other

    def __ne__(self, other: Any) -> Any:
        return self.copy() != other


implements(np.ndarray.flags)(lambda x: Flags(x))
implements(np.ndarray.flat)(lambda x: Flat(x))
