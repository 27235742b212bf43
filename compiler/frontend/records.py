"""An array with a structured dtype, as one traced array for each field."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterator
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tenfold.dialects.dtypes import NAMES, DType
from tenfold.errors import CompileError
from tenfold.frontend.registry import Function
from tenfold.frontend.sizes import shown
from tenfold.frontend.stand_ins import StandIn
from tenfold.frontend.tracer import Tracer, native_dtype


def is_plain_record(dtype: DType) -> bool:
    """Whether each field is a number, or an array of numbers."""
    return bool(dtype.names) and all(native_dtype(dtype[name].base) in NAMES for name in dtype.names or ())


class Records(StandIn):
    """Without axes it is one record, which is a view too."""

    def __init__(self, dtype: DType, fields: tuple[Tracer, ...], cls: type = np.ndarray) -> None:
        vars(self).update(dtype=dtype, _cls=cls, _fields=dict(zip(dtype.names or (), fields, strict=True)))

    @classmethod
    def filled(cls, make: Callable[[Any, DType], Tracer], shape: tuple[Any, ...], dtype: DType) -> Records:
        return cls(
            dtype, tuple(make((*shape, *dtype[name].shape), dtype[name].base) for name in dtype.names or ())
        )

    @property
    def ndim(self) -> int:
        name, first = next(iter(self._fields.items()))
        return first.ndim - self.dtype[name].ndim

    @property
    def shape(self) -> tuple[Any, ...]:
        return shown(next(iter(self._fields.values())).shape[: self.ndim])

    @property
    def size(self) -> Any:
        return np.prod(self.shape, dtype=object, initial=1) if self.ndim > 1 else (*self.shape, 1)[0]

    def copy(self) -> Records:
        return self._with(tuple(x.copy() for x in self._parts))

    def _indexed(self, x: Tracer, name: str, key: Any) -> Tracer:
        """Always an array, and so a view wherever NumPy's is one."""
        key = key if type(key) is tuple else (key,)
        return x[
            (*key, *[slice(None)] * self.dtype[name].ndim) if any(k is ... for k in key) else (*key, ...)
        ]

    def __getitem__(self, key: Any) -> Any:
        key = self.dtype.names[key] if type(key) is int and not self.ndim else key
        if type(key) is str:
            if key not in self._fields:
                raise ValueError(f"no field of name {key}")
            return x if (x := self._fields[key]).ndim else x[()]
        if type(key) is list and any(type(x) is str for x in key):
            raise _unsupported("a selection of several fields")
        return self._with(tuple(self._indexed(x, name, key) for name, x in self._fields.items()))

    def __setitem__(self, key: Any, value: Any) -> None:
        key = self.dtype.names[key] if type(key) is int and not self.ndim else key
        if type(key) is str:
            self._fields[key][...] = value
            return
        if isinstance(value, list):
            raise _unsupported("the assignment of a list to records")
        parts = (
            value._parts
            if type(value) is Records
            else value
            if type(value) is tuple
            else [value] * len(self._fields)
        )
        for x, part in zip(self._parts, parts, strict=True):
            x[key] = part

    def __getattr__(self, name: str) -> Any:
        if self._cls is np.recarray and name in self._fields:
            return self[name]
        if name.startswith("_") or not hasattr(np.ndarray, name):
            raise AttributeError(name)
        raise _unsupported(f"`{name}` of an array of records")

    def __setattr__(self, name: str, value: Any) -> None:
        self.__getattr__(name)
        self[name] = value

    def traced_length(self) -> Any:
        return self.shape[0] if self.ndim else len(self._fields)

    def __len__(self) -> int:
        return int(self.traced_length())

    def __iter__(self) -> Iterator[Any]:
        return (self[n] for n in range(len(self)))

    def __eq__(self, other: object) -> Any:
        raise _unsupported("a comparison of records")

    # As a stand-in

    @property
    def _type(self) -> type:
        return self._cls if self.ndim else np.record if self._cls is np.recarray else np.void

    @property
    def _kind(self) -> Hashable:
        return self._cls, self.dtype, self.ndim

    @property
    def _parts(self) -> tuple[Any, ...]:
        return tuple(self._fields.values())

    def _with(self, parts: tuple[Any, ...]) -> Records:
        return Records(self.dtype, parts, self._cls)

    def decompose(self) -> tuple[Function, tuple[Any, ...]]:
        return partial(_assembled, self._cls, self.dtype, self.ndim), self._parts


def _assembled(cls: Any, dtype: DType, ndim: int, *fields: NDArray[Any]) -> Any:
    first = fields[0]
    name, (_, offset, *_) = next(iter((dtype.fields or {}).items()))
    if (base := first.base) is not None and base.dtype == dtype and np.may_share_memory(first, base):
        # It is a view of an argument.
        start = first.ctypes.data - offset - base.ctypes.data
        made = np.ndarray(first.shape[:ndim], dtype, base, start, first.strides[:ndim])
    else:
        made = np.zeros(first.shape[:ndim], dtype)
        for name, field in zip(dtype.names or (), fields, strict=True):
            made[name] = field
    return made.view(cls)[()]


def _unsupported(what: str) -> CompileError:
    return CompileError(f"Tenfold cannot compile {what}.", "Work on the fields one by one, as in x['mass'].")
