"""What stands in for NumPy's arrays and scalars, and for Python's numbers, while a function is traced."""

from __future__ import annotations

import math
import operator
import sys
from abc import ABCMeta
from collections.abc import Iterable, Iterator, Sequence
from types import FrameType
from typing import Any, Self

import numpy as np
from numpy.typing import DTypeLike, NDArray

from tenfold.dialects.affine.sizes import Size, is_empty, is_symbolic
from tenfold.dialects.dtypes import NAMES, DType
from tenfold.dialects.ten import Value
from tenfold.dialects.ten.primitive import broadcast_shapes
from tenfold.dialects.types import Shape
from tenfold.errors import CompileError
from tenfold.frontend import layout
from tenfold.frontend.kinds import is_library
from tenfold.frontend.layout import MemoryOrder, shape_text
from tenfold.frontend.protocols import Protocols
from tenfold.frontend.registry import Function, Interceptor, Unsupported, resolve
from tenfold.frontend.scope import Scope
from tenfold.frontend.storage import Storage
from tenfold.frontend.trace import active_trace, current_trace
from tenfold.frontend.window import Window

PYTHON_TYPES: dict[str, type] = {"b": bool, "i": int, "f": float, "c": complex}
"""The Python number that each kind of dtype holds."""

UNKNOWN_CONTENTS = "<traced "
"""How the `repr` of array data begins. It serves debuggers and error messages, and must not be a result."""

_ABSTRACT_CHECK = ABCMeta.__instancecheck__.__code__


def is_users_frame(frame: FrameType) -> bool:
    """The user's code is traced with a stand-in for its globals."""
    return type(frame.f_globals) is not dict


def _for_caller(sizes: Any) -> Any:
    """A size or a tuple of them, as it should look to the code that is reading a tracer's attribute."""
    if not is_symbolic(*sizes) if type(sizes) is tuple else type(sizes) is not Size:
        return sizes
    frame, trace = sys._getframe(2), active_trace()
    package, readers = frame.f_globals.get("__name__", "").partition(".")[0], trace and trace.size_readers
    if not is_users_frame(frame) and (package == "tenfold" or (readers and package in readers)):
        return sizes
    if is_users_frame(frame) or (readers and not is_library(package)):
        from tenfold.frontend.sizes import shown

        return shown(sizes)
    # Another library would not take a tracer for an int.
    return tuple(map(int, sizes)) if type(sizes) is tuple else int(sizes)


class Tracer(Protocols):
    """What stands in for an ndarray while a function is traced: a window on a storage."""

    __slots__ = ("__weakref__", "_last_read", "storage", "window")

    def __init__(self, storage: Storage, window: Window) -> None:
        self.storage = storage
        self.window = window
        self._last_read: tuple[Value, Value, Scope] | None = None

    @classmethod
    def of(cls, storage: Storage) -> Self:
        """The whole of a storage."""
        value = storage.value
        return cls(storage, Window(value.shape, value.dtype, storage.strides, storage.writeable))

    @classmethod
    def fresh(cls, value: Value, like: Sequence[Any] = (), order: MemoryOrder = None) -> Self:
        """A new array, laid out as NumPy lays out a result that it computes from `like`."""
        like = [x for x in ([like] if isinstance(like, Tracer) else like) if isinstance(x, _ARRAYS)]
        axes = layout.axis_order(value.ndim, order, like)
        return cls.of(Storage(value, layout.dense(value.shape, value.dtype.itemsize, axes)))

    @classmethod
    def constant(cls, array: NDArray[Any]) -> Self:
        """A new array that holds a copy of `array`."""
        value = current_trace().builder.constant(array, supported_dtype(array.dtype))
        return cls.fresh(value, (array,), "K")

    @staticmethod
    def strided(
        storage: Storage, offset: int, shape: Shape, strides: Shape, writeable: bool = True
    ) -> Tracer:
        """Any view of a storage without gaps. The offset and strides count bytes."""
        from tenfold.frontend.strided import strided

        return strided(storage, offset, tuple(shape), tuple(strides), writeable)

    def through(self, window: Window) -> Tracer:
        """Another view of this array's storage."""
        return Tracer(self.storage, window)

    # Contents

    def read(self) -> Value:
        root = self.storage.current()
        if not self.window.steps:
            return root
        if self._last_read is None or self._last_read[0] is not root or self._last_read[2].ended:
            self._last_read = root, self.window.read(root), current_trace().scope
        return self._last_read[1]

    def write(self, value: Value) -> None:
        """Replace the contents by `value`, which has this dtype and broadcasts to this shape."""
        self.require_writeable("assignment destination")
        if not is_empty(self.shape):
            self.storage.write(self.window.write(self.storage.current(), value.broadcast(self.shape)))

    def require_writeable(self, role: str) -> None:
        if not self.writeable:
            raise ValueError(f"{role} is read-only")

    def concrete(self) -> Any:
        """The object that this tracer stands for, on the call being traced."""
        return np.array(current_trace().demand(self.read()))

    # Geometry

    @property
    def shape(self) -> Shape:
        return _for_caller(self.window.shape)

    @shape.setter
    def shape(self, shape: Any) -> None:
        self._set_attribute("shape", shape)

    @property
    def dtype(self) -> DType:
        return self.window.dtype

    @property
    def strides(self) -> Shape:
        return _for_caller(self.window.strides)

    @property
    def writeable(self) -> bool:
        return self.window.writeable

    @property
    def ndim(self) -> int:
        return len(self.window.shape)

    @property
    def size(self) -> int:
        return _for_caller(math.prod(self.window.shape))

    @property
    def itemsize(self) -> int:
        return self.window.dtype.itemsize

    @property
    def nbytes(self) -> int:
        return _for_caller(self.size * self.itemsize)

    @property
    def offset(self) -> int | Value:
        """Bytes from the storage's first element to this array's."""
        offset: Any = self.window.start
        for index, stride in self.window.moves:
            offset = index * stride + offset
        return offset

    @property
    def python_type(self) -> type:
        """The type of the object that this tracer stands for."""
        return np.ndarray

    @property
    def __class__(self) -> type:
        """For class patterns. Only the user's code is told `python_type`."""
        frame = sys._getframe(1)
        if frame.f_code is _ABSTRACT_CHECK and frame.f_back is not None:
            frame = frame.f_back
        return self.python_type if is_users_frame(frame) else type(self)

    @__class__.setter
    def __class__(self, cls: type) -> None:
        vars(object)["__class__"].__set__(self, cls)

    # Operators and methods

    def _operate(self, ufunc: np.ufunc, *operands: Any) -> Any:
        return resolve(Protocols._operate)(ufunc, *operands)

    def _operate_in_place(self, ufunc: np.ufunc, other: Any) -> Any:
        return resolve(Protocols._operate)(ufunc, self, other, out=self)

    def _call_method(self, function: Function, /, *args: Any, **keywords: Any) -> Any:
        return function(self, *args, **keywords)

    def _set_attribute(self, name: str, value: Any) -> None:
        if name == "shape":
            self._reshape_in_place(value)
            return
        if name not in ("real", "imag", "flat"):
            raise CompileError(
                f"Tenfold cannot compile an assignment to an array's {name!r}.",
                "Make a new view instead, as with x = x.reshape(shape).",
            )
        if name == "imag" and self.dtype.kind != "c":
            raise TypeError("array does not have imaginary part to set")
        getattr(self, name)[...] = value

    def _reshape_in_place(self, shape: Any) -> None:
        view = self.reshape(shape)
        if view.storage is not self.storage:
            raise AttributeError(
                "Incompatible shape for in-place modification. Use `.reshape()` to make a copy."
            )
        if view.window.shape != self.window.shape:
            current_trace().note_reshaped(self, view.window.shape)
            self.window, self._last_read = view.window, None

    def __len__(self) -> int:
        if not self.ndim:
            raise TypeError("len() of unsized object")
        return int(self.shape[0])

    def __iter__(self) -> Iterator[Any]:
        if not self.ndim:
            raise TypeError("iteration over a 0-d array")
        return (self[index] for index in range(len(self)))

    def __copy__(self) -> Any:
        return self.copy("K")

    def __deepcopy__(self, memo: object) -> Any:
        return self.__copy__()

    # Where Python needs the value

    def __bool__(self) -> bool:
        if self.size != 1:
            which = "an array with more than one element" if self.size else "an empty array"
            raise ValueError(f"The truth value of {which} is ambiguous. Use a.any() or a.all()")
        truth = self.read().reshape(()).cast(bool)
        return bool(current_trace().decide(truth))

    def __index__(self) -> int:
        if self.ndim or self.dtype.kind not in "iu":
            raise TypeError("only integer scalar arrays can be converted to a scalar index")
        return operator.index(self.concrete())

    def __int__(self) -> int:
        return int(self.concrete())

    def __float__(self) -> float:
        return float(self.concrete())

    def __complex__(self) -> complex:
        return complex(self.concrete())

    def __format__(self, specification: str) -> str:
        return format(self._shown(), specification)

    def _shown(self) -> Any:
        current_trace().shows_arrays |= not isinstance(self, Scalar)
        return self.concrete()

    def __str__(self) -> str:
        return str(self._shown()) if active_trace() else repr(self)

    def __repr__(self) -> str:
        trace = active_trace()
        if trace is not None and not self.storage.stale:
            value = self.read()
            if trace.sources(value) is not None or trace.is_hidden_by_loops(value):
                return repr(self._shown())
        return f"{UNKNOWN_CONTENTS}{NAMES[self.dtype]}{list(self.shape) or ''}>"

    def __array__(self, dtype: DTypeLike | None = None, copy: bool | None = None) -> NDArray[Any]:
        array = np.asarray(self.concrete(), dtype)
        if not copy and not isinstance(self, Scalar) and array.dtype == self.dtype:
            # The caller expects shared memory. A copy passes for that as long as neither side writes.
            array.flags.writeable = False
            self.storage.exported = True
        return array


_ARRAYS = (Tracer, np.ndarray)


class Scalar(Tracer):
    """A NumPy scalar. It is immutable, so `s += 1` makes a new one."""

    __slots__ = ()

    @classmethod
    def holding(cls, value: Value) -> Self:
        return cls.of(Storage(value, (), writeable=False))

    def concrete(self) -> Any:
        return super().concrete()[()]

    @property
    def python_type(self) -> type:
        return self.dtype.type

    def _operate_in_place(self, ufunc: np.ufunc, other: Any) -> Any:
        return self._operate(ufunc, self, other)

    def _call_method(self, function: Function, /, *args: Any, **keywords: Any) -> Any:
        result = function(asarray(self), *args, **keywords)
        return finish(result.read()) if type(result) is Tracer and not result.ndim else result

    def _set_attribute(self, name: str, value: Any) -> None:
        raise AttributeError(f"attribute {name!r} of {self.python_type.__name__!r} objects is not writable")

    def __getitem__(self, key: Any) -> Any:
        return asarray(self)[key]

    def __setitem__(self, key: Any, value: Any) -> None:
        raise TypeError(f"{self.python_type.__name__!r} object does not support item assignment")

    def __contains__(self, item: Any) -> bool:
        raise TypeError(f"argument of type {self.python_type.__name__!r} is not iterable")

    def __copy__(self) -> Self:
        return self

    def __hash__(self) -> int:
        return hash(self.concrete())

    def __round__(self, ndigits: Any = None) -> Any:
        return resolve(round)(self, ndigits)

    def __floor__(self) -> Any:
        return resolve(math.floor)(self)

    def __ceil__(self) -> Any:
        return resolve(math.ceil)(self)

    def __trunc__(self) -> Any:
        return resolve(math.trunc)(self)

    def is_integer(self) -> Any:
        return resolve(float.is_integer)(self)


class PythonScalar(Scalar):
    """A Python bool, int, float or complex, held in 64 bits a part. Beside an array it is weak."""

    __slots__ = ()

    def concrete(self) -> Any:
        return super().concrete().item()

    @property
    def python_type(self) -> type:
        return PYTHON_TYPES[self.dtype.kind]

    def __index__(self) -> int:
        if self.dtype.kind not in "bi":
            raise TypeError(f"{self.python_type.__name__!r} object cannot be interpreted as an integer")
        return int(self.concrete())

    @property
    def real(self) -> Any:
        return PythonScalar.holding(self.read().apply("real")) if self.dtype.kind == "c" else +self

    @property
    def imag(self) -> Any:
        if self.dtype.kind == "c":
            return PythonScalar.holding(self.read().apply("imag"))
        return 0.0 if self.dtype.kind == "f" else 0

    def conjugate(self) -> Any:
        return PythonScalar.holding(self.read().apply("conjugate")) if self.dtype.kind == "c" else +self

    def __getitem__(self, key: Any) -> Any:
        raise TypeError(f"{self.python_type.__name__!r} object is not subscriptable")

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_") or not hasattr(self.python_type, name):
            raise AttributeError(f"{self.python_type.__name__!r} object has no attribute {name!r}")
        return getattr(self.concrete(), name)


class _ForTheCompiler:
    """An attribute of arrays, which the compiler asks of any tracer, but which a Python number lacks."""

    def __init__(self, inherited: Any) -> None:
        self._inherited = inherited

    def __get__(self, number: PythonScalar | None, owner: type) -> Any:
        if number is not None and is_users_frame(sys._getframe(1)):
            raise AttributeError
        return self._inherited.__get__(number, owner)


for _name in {*dir(np.ndarray), "is_integer"} - {*dir(int), *dir(complex)}:
    if not _name.startswith("_"):
        setattr(PythonScalar, _name, _ForTheCompiler(getattr(Scalar, _name)))


class Composite:
    """A tracer that takes several of the program's results to give back."""

    __slots__ = ()

    def decompose(self) -> tuple[Function, tuple[Any, ...]]:
        """A function that makes the real object after each call, and its arguments, which may be traced."""
        raise NotImplementedError


class WideScalar(PythonScalar, Composite):
    """A Python int that may not fit an i64. This is what promotion asks of one; `integers/` implements it."""

    __slots__ = ()

    def converted(self, dtype: DType) -> Value:
        """In a dtype of 64 bits, on its way to `dtype`."""
        raise NotImplementedError

    def _inputs(self) -> Iterable[Value]:
        """The program's values from which it is computed."""
        raise NotImplementedError

    def _may_be_negative(self) -> bool:
        raise NotImplementedError

    def _is_wide(self) -> bool:
        """Whether it is meant to pass an i64, rather than just not proved to stay within one."""
        raise NotImplementedError


def supported_dtype(dtype: DTypeLike | None) -> DType:
    dtype = np.dtype(dtype)
    if dtype not in NAMES:
        raise Unsupported(
            f"Tenfold cannot compile arrays of dtype {dtype}.",
            "Use booleans, integers, or floats of up to 64 bits, real or complex, in native byte order.",
        )
    return dtype


def native_dtype(dtype: DType) -> DType:
    return dtype if dtype.isnative else dtype.newbyteorder()


def array_problem(array: NDArray[Any]) -> tuple[str, str] | None:
    """Why this array cannot be compiled for, and the way out."""
    if type(array) not in (np.ndarray, np.memmap):
        return (
            f"is a {type(array).__name__}, which Tenfold would mistake for a plain array",
            "Pass np.asarray(x) if that is what you mean, and any mask as an array of its own.",
        )
    if native_dtype(array.dtype) not in NAMES:
        return (
            f"has dtype {array.dtype}, which Tenfold cannot compile",
            "Use booleans, integers, or floats of up to 64 bits, real or complex.",
        )
    return None


def asarray(x: Any, dtype: DTypeLike | None = None) -> Tracer:
    """`np.asarray`: an array is itself unless its dtype must change; anything else makes a new one."""
    if not isinstance(x, (*_ARRAYS, np.generic, Size)) and hasattr(type(x), "__array__"):
        x = current_trace().call_method(x, "__array__")
    if isinstance(x, np.ndarray):
        x = current_trace().adopt(x)
    if not isinstance(x, Tracer) or isinstance(x, Scalar):
        from tenfold.frontend.promotion import assemble

        return Tracer.fresh(assemble(x, None if dtype is None else supported_dtype(dtype)))
    if dtype is None or x.dtype == dtype:
        return x
    if isinstance(x, Interceptor):
        return x.astype(dtype)
    return Tracer.fresh(x.read().cast(supported_dtype(dtype)), (x,), "K")


def finish(value: Value, like: Sequence[Any] = (), order: MemoryOrder = None) -> Tracer:
    """The result of a computation: a new array, or a NumPy scalar if it has no axes."""
    return Tracer.fresh(value, like, order) if value.ndim else Scalar.holding(value)


def destination(out: Any) -> Tracer:
    """The tracer to write for an `out` argument."""
    if isinstance(out, np.ndarray):
        out = current_trace().adopt_for_writing(out)
    if not isinstance(out, Tracer) or isinstance(out, Scalar):
        raise TypeError("return arrays must be of ArrayType")
    out.require_writeable("output array")
    return out


def store_result(
    value: Value, out: Any, where: Any = True, casting: Any = "same_kind", like: Sequence[Any] = ()
) -> Tracer:
    """Write `value` into `out` where `where` holds, and give `out`. Without one, give a new result."""
    if isinstance(out, tuple):
        (out,) = out
    mask = None if where is True else as_mask(where)
    shape = value.shape if mask is None else broadcast_shapes(value.shape, mask.shape)
    if out is None:
        # NumPy leaves the masked elements of a new result uninitialised, so any value will do.
        return finish(value.broadcast(shape), like)
    out = destination(out)
    if not np.can_cast(value.dtype, out.dtype, casting):
        raise TypeError(f"Cannot cast the result from {value.dtype!r} to {out.dtype!r} with rule {casting!r}")
    if (shape := broadcast_shapes(shape, out.shape)) != out.shape:
        raise ValueError(
            f"non-broadcastable output operand with shape {shape_text(out.shape)} "
            f"doesn't match the broadcast shape {shape_text(shape)}"
        )
    value = value.cast(out.dtype)
    out.write(value if mask is None else mask.select(value, out.read()))
    return out


def as_mask(where: Any) -> Value:
    """A `where` argument."""
    is_array = isinstance(where, _ARRAYS) and not isinstance(where, Scalar)
    if is_array and where.dtype != bool:
        raise TypeError(f"Cannot cast array data from {where.dtype!r} to dtype('bool') by the rule 'safe'")
    return asarray(where, bool).read()
