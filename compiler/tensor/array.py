"""The class `Tensor`."""

from __future__ import annotations

import sys
import weakref
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache
from importlib import import_module
from types import ModuleType
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike, DTypeLike, NDArray

from tenfold.dialects.dtypes import NAMES, DType
from tenfold.dialects.ten.transforms import is_inexact
from tenfold.errors import CompileError
from tenfold.frontend.foreign import ForeignArray
from tenfold.frontend.protocols import array_namespace
from tenfold.frontend.trace import active_trace, current_trace
from tenfold.frontend.tracer import asarray
from tenfold.runtime.devices import dlpack
from tenfold.runtime.devices.array import device_of, download, duplicate, upload
from tenfold.runtime.devices.memory import DeviceView
from tenfold.runtime.devices.registry import CPU
from tenfold.runtime.stacks import on_deep_stack
from tenfold.tensor.escapes import refuse_implicit_conversion
from tenfold.tensor.history import Array, TapeNode, Version, is_recording, snapshot


@dataclass(slots=True, eq=False)
class Link:
    """From a view to the Tensor whose memory it is, with what that had when the view's history was made."""

    root: Tensor
    array: Array
    version: Version | None


class Tensor(ForeignArray):
    """An array that computes at once, as NumPy's does, and records its history for `backward`.

    Args:
        value: Anything that `np.asarray` takes. An array or a Tensor is not copied, and gives a new leaf.
        name: Shown when the Tensor is printed or its history is drawn.
        requires_grad: Whether to record. By default floats and complex numbers do.
    """

    __module__ = "tenfold"
    __slots__ = ("__weakref__", "_array", "_is_shared", "_link", "_name", "_version", "grad")
    __array_priority__ = 100.0
    __hash__ = object.__hash__

    _array: Array
    _is_shared: bool
    """Its memory may change without notice, so a history must copy it."""
    _link: Link | None
    _name: str | None
    _version: Version | None
    grad: Tensor | None
    """The sum of what `backward` has found since the last `zero_grad`."""

    def __new__(cls, *args: Any, **keywords: Any) -> Any:
        return object.__new__(cls) if active_trace() is None else _in_trace(*args, **keywords)

    def __init__(self, value: Any, name: str | None = None, *, requires_grad: bool | None = None) -> None:
        self._array, self._is_shared = _memory_of(value), not isinstance(value, int | float | list | tuple)
        self._link = self._version = self.grad = None
        self._name = name
        self.requires_grad = is_inexact(self) if requires_grad is None else requires_grad

    # Contents

    @property
    def value(self) -> NDArray[Any]:
        """The NumPy array itself; from a device, a read-only copy. Changing it records nothing."""
        array = np.asarray(self)
        if isinstance(self._array, DeviceView):
            array.flags.writeable = False
        return array

    @value.setter
    def value(self, value: ArrayLike) -> None:
        self._note_write()
        if value is self._array:
            return
        array, version = _memory_of(value), self._current()
        if (array.shape, array.dtype) != (self.shape, self.dtype):
            version = Version(array, self.requires_grad and is_inexact(array))
        self._array = array if device_of(array) == self.device else moved(array, self.device)
        self._is_shared, self._link = True, None
        self._become(version)

    @property
    def shape(self) -> tuple[int, ...]:
        return self._array.shape

    @property
    def dtype(self) -> DType:
        return self._array.dtype

    @property
    def device(self) -> str:
        return device_of(self._array)

    def to_device(self, device: str, /, *, stream: None = None) -> Tensor:
        """This Tensor if it is there already, else a copy on `device` through which gradients flow back."""
        if stream is not None:
            raise ValueError("Tenfold works on one stream for each device, so `stream` must be None.")
        return _module("calls").transfer(self, device)

    # History

    @property
    def name(self) -> str | None:
        return self._name

    @name.setter
    def name(self, name: str | None) -> None:
        self._name = name
        if self._version is not None:
            self._version.name = name

    @property
    def requires_grad(self) -> bool:
        """Whether operations on it are recorded. It can be set on a leaf."""
        version = self._version if self._link is None else self._current()
        return version is not None and version.records

    @requires_grad.setter
    def requires_grad(self, wanted: bool) -> None:
        if bool(wanted) == self.requires_grad:
            return
        if not self.is_leaf:
            raise RuntimeError("requires_grad can be set only on a leaf. Use detach() to leave a history.")
        if not is_inexact(self):
            raise TypeError(f"A Tensor of {self.dtype} has no gradient. Use floats, as in 4.0.")
        if self._version is not None and self._version.is_saved:
            self._share()
        self._link = None
        self._become(Version(self._array, bool(wanted)))

    @property
    def is_leaf(self) -> bool:
        """Whether it has no recorded history."""
        return self._current().node is None

    @property
    def op(self) -> str | None:
        """The name of the function that made it, such as `"multiply"`, or None for a leaf."""
        node = self._current().node
        return None if node is None else node.op

    @property
    def parents(self) -> tuple[Tensor, ...]:
        """The Tensors that `op` was given. One that has gone, or was written since, has a stand-in."""
        node = self._current().node
        pairs = zip(node.inputs, node.operands, strict=True) if node else ()
        return tuple(_standing_for(version, array) for version, array in pairs if version is not None)

    @on_deep_stack
    def backward(self, seed: Any = None) -> None:
        """Add this Tensor's gradient to the `grad` of each Tensor in its history, which stays as it is.

        Args:
            seed: The cotangent, of this Tensor's shape or a scalar. Only a real scalar needs none.
        """
        _module("gradients").backward(self, seed)

    def zero_grad(self) -> None:
        """Set `grad` to None."""
        self.grad = None

    def detach(self) -> Tensor:
        """A Tensor over the same memory that records nothing."""
        return wrap(self._share(), is_shared=True)

    def _current(self) -> Version:
        if (link := self._link) is not None and link.version is not link.root._version:
            _module("aliases").catch_up(self)
        return self._version or self._become(Version(self._array, False))

    def _become(self, version: Version) -> Version:
        self._version, version.owner, version.name = version, weakref.ref(self), self._name
        return version

    def _saved(self) -> Version | Array:
        """The present contents, for a node. They are copied only once somebody could change them."""
        if self._is_shared:
            return snapshot(self._array)
        (version := self._current()).is_saved = True
        return version

    def _share(self) -> Array:
        """The array, for somebody who may write it."""
        if not self._is_shared:
            if (version := self._version) is not None and version.is_saved:
                version.array = snapshot(version.array)
            self._is_shared = True
        return self._array

    def _note_write(self) -> None:
        """Comes before a write. If it is a leaf or a view of one, gradients at the old value expire."""
        link = self._link
        version = (self if link is None or link.root._array is not link.array else link.root)._version
        if version is not None and version.derivations:
            references, version.derivations = version.derivations, None
            for reference in references:
                if (derivation := reference()) is not None:
                    derivation.expire()

    def _on_host(self) -> NDArray[Any]:
        """Only to be read, and only now."""
        return download(self._array) if isinstance(self._array, DeviceView) else self._array

    # Conversions

    def _check_escape(self) -> None:
        if self.requires_grad and is_recording():
            refuse_implicit_conversion(sys._getframe(2))

    def __float__(self) -> float:
        self._check_escape()
        return self._on_host().__float__()

    def __complex__(self) -> complex:
        self._check_escape()
        return self._on_host().__complex__()

    def __array__(self, dtype: DTypeLike | None = None, copy: bool | None = None) -> NDArray[Any]:
        if active_trace() is not None and self.requires_grad and is_recording():
            raise CompileError(
                "This Tensor is reached by a route that Tenfold cannot follow, and would get no gradient.",
                "Pass it as an argument, alone or in tuples, lists, dictionaries or dataclasses.",
            )
        self._check_escape()
        if isinstance(self._array, DeviceView):
            if copy is False:
                raise ValueError(f"A Tensor on {self.device} cannot become a NumPy array without a copy.")
            return np.asarray(self._on_host(), dtype)
        return np.array(self._array if copy else self._share(), dtype, copy=copy)

    def __array_namespace__(self, /, *, api_version: str | None = None) -> ModuleType:
        return array_namespace(api_version)

    def __dlpack_device__(self) -> tuple[int, int]:
        return self._array.device.dlpack if isinstance(self._array, DeviceView) else dlpack.HOST

    def __dlpack__(
        self,
        *,
        stream: int | None = None,
        max_version: tuple[int, int] | None = None,
        dl_device: tuple[int, int] | None = None,
        copy: bool | None = None,
    ) -> Any:
        if dl_device is not None and tuple(dl_device) != self.__dlpack_device__():
            if copy is False or tuple(dl_device) != dlpack.HOST:
                raise BufferError(f"A Tensor on {self.device} cannot be shared with the device {dl_device}.")
            return dlpack.lend(self._on_host(), None, max_version, is_copy=True)
        array = fresh_copy(self._array) if copy else self._share()
        return dlpack.lend(array, stream, max_version, is_copy=bool(copy))

    def __reduce__(self) -> Any:
        """The copy is a leaf: a history stays behind, like that of `grad`."""
        array = self._on_host() if self.device != CPU else self._share()
        grad = self.grad if self.grad is None else self.grad.detach()
        state = getattr(self, "__dict__", None), {"grad": grad, "_name": self._name}
        return restore, (type(self), array, self.device, self.requires_grad), state

    def __len__(self) -> int:
        return len(self._array)

    def __iter__(self) -> Iterator[Tensor]:
        if not self.shape:
            raise TypeError("iteration over a 0-d array")
        return (self[index] for index in range(len(self)))

    def __repr__(self) -> str:
        prefix, array, op = f"{type(self).__name__}(", self._on_host(), self.op
        details = [] if array.size else [f"shape={self.shape}"]
        details += [] if self.dtype in (float, int, bool, complex) and array.size else [f"dtype={self.dtype}"]
        details += [] if self.device == CPU else [f"device={self.device!r}"]
        details += [] if self._name is None else [f"name={self._name!r}"]
        details += [f"op={op!r}"] if op else ["requires_grad=True"] * self.requires_grad
        return f"{prefix}{', '.join([np.array2string(array, separator=', ', prefix=prefix), *details])})"

    if TYPE_CHECKING:

        def __bool__(self) -> bool: ...
        def __index__(self) -> int: ...


@cache
def _module(name: str) -> ModuleType:
    """Those that build on this one."""
    return import_module(f"tenfold.tensor.{name}")


def wrap(array: Array, is_shared: bool = False) -> Tensor:
    """A Tensor without a history, for an array that is known to be fit for one."""
    tensor = object.__new__(Tensor)
    tensor._array, tensor._is_shared = array, is_shared
    tensor._link = tensor._name = tensor._version = tensor.grad = None
    return tensor


def result_of(node: TapeNode, array: Array, position: int = 0) -> Tensor:
    """A Tensor for a new array that `node` has made."""
    tensor = object.__new__(Tensor)
    tensor._array, tensor._is_shared = array, False
    tensor._link = tensor._name = tensor.grad = None
    tensor._version = version = Version(array, True, node, position)
    version.owner = weakref.ref(tensor)
    return tensor


def restore(cls: type[Tensor], array: NDArray[Any], device: str, requires_grad: bool) -> Tensor:
    """Pickles name this function."""
    tensor = object.__new__(cls)
    Tensor.__init__(tensor, array if device == CPU else upload(array, device), requires_grad=requires_grad)
    return tensor


def checked(array: Any) -> Any:
    """`array`, a NumPy array or scalar, if a Tensor can hold it."""
    if isinstance(array, np.ndarray) and type(array) not in (np.ndarray, np.memmap, DeviceView):
        raise TypeError(
            f"A Tensor would mistake a {type(array).__name__} for a plain array. "
            "Pass np.asarray(x) if that is what you mean, and any mask as an array of its own."
        )
    if array.dtype not in NAMES and array.dtype.newbyteorder("=") not in NAMES:
        raise TypeError(
            f"A Tensor cannot hold the dtype {array.dtype}. "
            "Use booleans, integers, or floats of up to 64 bits, real or complex."
        )
    return array


def moved(array: Array, device: str) -> Array:
    """A copy on another device."""
    array = download(array) if isinstance(array, DeviceView) else array
    return array if device == CPU else upload(array, device)


def fresh_copy(array: Array) -> Array:
    return duplicate(array) if isinstance(array, DeviceView) else array.copy("K")


def _memory_of(value: Any) -> Array:
    if isinstance(value, Tensor):
        value = value._share()
    elif not isinstance(value, np.ndarray) and dlpack.is_on_gpu(value):
        value = dlpack.borrow(value)
    if isinstance(value, DeviceView):
        return value
    array = np.asarray(checked(np.asanyarray(value)))
    _check_rows(value, array.ndim)
    # A view of its own, since the caller may yet reshape the array in place.
    return array.view() if array.dtype.isnative else array.astype(array.dtype.newbyteorder())


def _check_rows(value: Any, ndim: int) -> None:
    """NumPy drops the mask of an array that it finds in a list."""
    if isinstance(value, np.ndarray):
        checked(value)
    elif ndim > 1 and isinstance(value, list | tuple):
        for row in value:
            _check_rows(row, ndim - 1)


def _in_trace(value: Any, name: str | None = None, *, requires_grad: bool | None = None) -> Any:
    """A compiled function makes no leaves, so only a constant can be a new Tensor there."""
    array = asarray(value)
    if current_trace().sources(array.read()) != frozenset():
        raise CompileError(
            "A compiled or transformed function cannot start a history of its own with tenfold.Tensor.",
            "Use tenfold.numpy.asarray to convert, or tenfold.stop_gradient to keep a gradient out.",
        )
    return array


def _standing_for(version: Version, array: Array) -> Tensor:
    if (tensor := version.tensor) is None:
        tensor = wrap(fresh_copy(array), is_shared=True)
        tensor._name = version.name
        tensor._become(version)
    return tensor
