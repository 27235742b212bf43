"""The parts of a Python object, as they are found without running any of its code."""

import array
import gc
import io
import pickle
import random
import threading
import weakref
import zlib
from collections import deque
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from dataclasses import dataclass
from enum import Enum, auto
from functools import cache, partial
from types import (
    BuiltinMethodType,
    CellType,
    CodeType,
    FunctionType,
    MappingProxyType,
    MemberDescriptorType,
    MethodType,
    MethodWrapperType,
    ModuleType,
)
from typing import Any, cast

import numpy as np

from tenfold.frontend import kinds
from tenfold.frontend.capture.functions import cell_contents
from tenfold.frontend.foreign import ForeignArray
from tenfold.frontend.trace import current_trace
from tenfold.frontend.tracer import Tracer
from tenfold.runtime.plan import MISSING, Accessor


class Author(Enum):
    LIBRARY = auto()
    """Python's own, NumPy, SciPy and Tenfold."""
    FRAMEWORK = auto()
    USER = auto()


_COMPILERS_PACKAGES = ("tenfold", "xdsl", "llvmlite", "immutabledict", "ordered_set", "typing_extensions")


@dataclass(frozen=True, eq=False)
class Framework:
    """What an adapter knows about its framework."""

    packages: frozenset[str]
    """Their code is trusted to change only its own records, and to keep its settings in plain globals."""
    bookkeeping: frozenset[str] = frozenset()
    """Attributes of its objects that change in ordinary use, and on which no program depends."""
    takes_symbolic_sizes: bool = False
    """Whether its code can work with shapes that hold other objects than ints."""

    @contextmanager
    def reading_sizes(self) -> Iterator[None]:
        """Within it, the running trace shows the framework's code the sizes as that can take them."""
        trace = current_trace()
        around = trace.size_readers
        trace.size_readers = self.packages if self.takes_symbolic_sizes else frozenset()
        try:
            yield
        finally:
            trace.size_readers = around

    @cache  # noqa: B019 (there is one for each adapter)
    def author(self, module: str) -> Author:
        package = kinds.package(module)
        if package in self.packages:
            return Author.FRAMEWORK
        is_library = package in _COMPILERS_PACKAGES or package.startswith("namedtuple_")
        return Author.LIBRARY if is_library or kinds.is_library(module) else Author.USER

    def authors(self, cls: type) -> set[Author]:
        """Of it and its bases."""
        return {Author.USER if _is_made_by_user(x) else self.author(str(x.__module__)) for x in cls.__mro__}


def _is_made_by_user(cls: type) -> bool:
    return cls.__module__ in ("types", "abc") and kinds.is_user_class(cls)


@dataclass(frozen=True, eq=False)
class Reference:
    """Somewhere that holds an object: an entry of a dictionary or a list, a slot, or a cell."""

    accessor: Accessor
    holder: Any
    key: Any = None
    cls: type | None = None
    """Whose dictionary `holder` is, if a class's."""

    def __hash__(self) -> int:
        return hash((id(self.holder), self.key))

    def __eq__(self, other: object) -> bool:
        return type(other) is Reference and other.holder is self.holder and other.key == self.key

    def get(self) -> Any:
        match self.accessor:
            case Accessor.ENTRY:
                return dict.get(self.holder, self.key, MISSING)
            case Accessor.CELL_CONTENTS:
                return cell_contents(self.holder)
        with suppress(AttributeError, IndexError):
            if self.accessor is Accessor.LIST_ITEM:
                return list.__getitem__(self.holder, self.key)
            return object.__getattribute__(self.holder, self.key)
        return MISSING

    def set(self, value: Any) -> None:
        if self.cls is not None:
            type.__setattr__(self.cls, self.key, value)
        elif self.accessor is Accessor.CELL_CONTENTS:
            self.holder.cell_contents = value
        elif self.accessor is Accessor.ATTRIBUTE:
            object.__setattr__(self.holder, self.key, value)
        else:
            base: Any = dict if self.accessor is Accessor.ENTRY else list
            base.__setitem__(self.holder, self.key, value)


_HEAP_TYPE = 1 << 9
PLAIN_TYPES = frozenset((type(None), bool, int, float, complex, str, bytes))
_INERT_TYPES = (
    str,
    bytes,
    int,
    float,
    complex,
    range,
    slice,
    np.dtype,
    np.number,
    np.bool_,
    CodeType,
    Tracer,
)
_INERT_PACKAGES = (
    "logging",
    "threading",
    "_thread",
    "typing",
    "re",
    "inspect",
    "pathlib",
    "importlib",
    "xdsl",
)
_INERT_MODULES = ("tenfold.frontend.capture.proxies", "tenfold.frontend.observation.compiled")
GENERATORS = (np.random.Generator, np.random.RandomState, np.random.BitGenerator, random.Random)


def is_a(value: Any, kind: Any) -> bool:
    """Unlike `isinstance`, it does not ask the object."""
    return issubclass(type(value), kind)


def is_plain(value: Any) -> bool:
    """Immutable throughout, so an equal object of the same type is as good."""
    if type(value) is tuple:
        return all(map(is_plain, value))
    return type(value) in PLAIN_TYPES or is_a(value, (np.number, np.bool_))


def is_same(this: Any, that: Any) -> bool:
    return this is that or (
        type(this) is type(that) and is_plain(this) and is_plain(that) and bool(this == that)
    )


def is_inert(value: Any) -> bool:
    """It has no parts that matter."""
    return value is None or value is MISSING or _is_inert_type(cast(type, type(value)))


@cache
def _is_inert_type(cls: type) -> bool:
    if issubclass(cls, _INERT_TYPES):
        return not (issubclass(cls, Enum) or kinds.is_user_class(cls))
    module = str(cls.__module__)
    if cls is threading.local:
        return False
    return (kinds.package(module) in _INERT_PACKAGES and kinds.is_library(module)) or module in _INERT_MODULES


def namespace(value: Any) -> dict[str, Any] | None:
    """The dictionary of its attributes."""
    try:
        if is_a(value, type):
            # The real one, behind the read-only view, is what a plan can look into.
            return gc.get_referents(type.__dict__["__dict__"].__get__(value))[0]
        owner: Any = threading.local if is_a(value, threading.local) else object
        found = owner.__getattribute__(value, "__dict__")
    except (AttributeError, TypeError):
        return None
    return found if is_a(found, dict) else None


def slots(value: Any) -> list[Reference]:
    """The attributes that it keeps outside a dictionary."""
    if type(value) is FunctionType:
        names: Any = "__code__", "__defaults__", "__kwdefaults__"
    else:
        names = ["_array"] if is_a(value, ForeignArray) else _slot_names(cast(type, type(value)))
    return [Reference(Accessor.ATTRIBUTE, value, name) for name in names]


@cache
def _slot_names(cls: type) -> list[str]:
    bases = [x for x in cls.__mro__ if "__slots__" in vars(x) and not issubclass(x, kinds.Inlined)]
    return [name for x in bases for name, member in vars(x).items() if type(member) is MemberDescriptorType]


def entries(value: Any) -> list[Reference]:
    if is_a(value, dict):
        return [Reference(Accessor.ENTRY, value, key) for key in dict.keys(value)]
    if is_a(value, list):
        return [Reference(Accessor.LIST_ITEM, value, index) for index in range(list.__len__(value))]
    return [Reference(Accessor.CELL_CONTENTS, value)] if type(value) is CellType else []


def members(value: Any) -> tuple[Any, ...] | None:
    """What a mutable collection gives when it is iterated, in order."""
    if is_a(value, np.ndarray):
        return tuple(value.flat) if value.dtype == object else None
    if type(value) is ContextVar:
        return (value.get(MISSING),)
    if _is_foreign(cast(type, type(value))):
        return tuple(gc.get_referents(value))
    if is_a(value, dict):
        # An OrderedDict keeps its order apart.
        base: Any = next(x for x in type(value).__mro__ if x.__module__ in ("builtins", "collections"))
        return tuple(base.__iter__(value) if issubclass(base, dict) else dict.__iter__(value))
    return next((tuple(base.__iter__(value)) for base in (list, set, deque) if is_a(value, base)), None)


@cache
def _is_foreign(cls: type) -> bool:
    """From another package's extension module. Only the garbage collector knows what its instances hold."""
    native = (x for x in cls.__mro__ if not x.__flags__ & _HEAP_TYPE)
    return any(not kinds.is_library(x.__module__) for x in native)


def fixed_parts(value: Any) -> list[Any]:
    """The objects that it holds for good."""
    if is_a(value, (tuple, frozenset)):
        return list((tuple if is_a(value, tuple) else frozenset).__iter__(value))
    if type(value) is MethodType:
        return [value.__func__, value.__self__]
    if is_a(value, (BuiltinMethodType, MethodWrapperType)):
        return [] if is_a(value.__self__, ModuleType) else [value.__self__]
    if is_a(value, partial):
        return [value.func, value.args, value.keywords]
    if is_a(value, property):
        return [value.fget, value.fset]
    if is_a(value, (staticmethod, classmethod)):
        return [value.__func__]
    if type(value) is kinds.LruCache:
        # The results that it hands out may be changed, as a shared configuration is.
        return [y for x in gc.get_referents(value) for y in (x.values() if type(x) is dict else [x])]
    if is_a(value, weakref.ref):
        return [weakref.ref.__call__(value)]
    is_view = type(value) in (MappingProxyType, type({}.keys()), type({}.values()), type({}.items()))
    return gc.get_referents(value) if is_view or type(value).__name__ == "ufunc" else []


def is_memory(value: Any) -> bool:
    return is_a(value, (np.ndarray, np.void, bytearray, array.array, memoryview))


def layout(value: Any) -> Any:
    return (value.shape, value.dtype) if is_a(value, np.ndarray) else None


def raw(value: Any) -> Any:
    """The bytes of something that `is_memory`, if possible without a copy."""
    if is_a(value, np.ndarray):
        plain = np.ndarray.view(value, np.ndarray)
        is_direct = plain.flags.c_contiguous and plain.dtype.kind in "biufc"
        return plain.data if is_direct else plain.tobytes()
    return bytes(value)


def fingerprint(value: Any) -> Any:
    """Changes with the state that an object keeps outside any place. None if it has none."""
    if is_memory(value):
        return layout(value), zlib.crc32(raw(value))
    if is_a(value, random.Random):
        return random.Random.getstate(value)
    if is_a(value, GENERATORS):
        return pickle.dumps(value)
    return None if (found := members(value)) is None else tuple(map(id, found))


def is_consumed(value: Any) -> bool:
    """Reading it moves it on, and there is no telling where it stands."""
    if is_a(value, io.IOBase):
        return not value.closed and value.readable() and not value.writable()
    return is_a(value, random.SystemRandom) or (
        is_a(value, Iterator) and not kinds.is_user_class(type(value))
    )
