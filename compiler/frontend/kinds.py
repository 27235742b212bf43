"""Tells the user's code, which is traced, from the libraries that Tenfold knows."""

import builtins
import decimal
import enum
import fractions
import inspect
import operator
import os
import pathlib
import re
import sys
import types
from collections.abc import Iterator, MappingView, Sequence
from dataclasses import dataclass, fields
from functools import cache, partial
from types import (
    BuiltinMethodType,
    FunctionType,
    GenericAlias,
    MemberDescriptorType,
    MethodDescriptorType,
    MethodType,
    MethodWrapperType,
    ModuleType,
    SimpleNamespace,
    UnionType,
    WrapperDescriptorType,
)
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from tenfold.dialects.size_syntax import is_valid_name
from tenfold.dialects.types import array_type
from tenfold.loading import PLUGINS

LruCache = type(cache(id))

NUMERICAL_PACKAGES = ("numpy", "scipy", "ml_dtypes")

LABELLED_PACKAGES = ("pandas", "xarray")
_UNTRACED_PACKAGES = (*LABELLED_PACKAGES, "matplotlib", "mpl_toolkits", "numba", "tqdm")
_STATEFUL_MODULES = PLUGINS["traced classes"]
"""Those of Tenfold's own classes whose instances hold arrays. They are traced just as the user's are."""


class Immutable:
    """Marks those of Tenfold's own classes that are among the `VALUE_TYPES`."""

    __slots__ = ()

    @property
    def _has_symbolic_sizes(self) -> bool:
        """Then it means nothing outside its trace."""
        return False


VALUE_TYPES = (
    Immutable,
    *(str, bytes, int, float, complex, range, slice, frozenset, np.dtype, np.generic),
    *(decimal.Decimal, fractions.Fraction, pathlib.PurePath, re.Pattern, GenericAlias, UnionType),
)
"""Immutable objects, for which an equal one is as good as the same one."""

_SINGULAR_TYPES: tuple[type, ...] = (bool, type(None), type(...), type(NotImplemented), enum.Enum)
_SINGULAR_TYPES += (np.finfo, np.iinfo, type(sys.float_info), type(sys.version_info))
_ROUTINE_TYPES = (BuiltinMethodType, np.ufunc, operator.itemgetter, operator.attrgetter)
_PYTHONS_CLASSES = {x for module in (builtins, types) for x in vars(module).values() if isinstance(x, type)}
_PYTHONS_CLASSES.add(type(re.compile("").match))
_IMMUTABLE_TYPE = 1 << 8
_STANDARD_FOLDERS = (os.path.dirname(os.__file__), os.path.join(sys.base_exec_prefix, sys.platlibdir))


@dataclass(frozen=True, init=False)
class Spec:
    """Stands for a writeable C-ordered array, to compile for one without having it.

    A name in its shape, as in `Spec(("n", 64), np.float32)`, stands for any size: the same one throughout.
    """

    __module__ = "tenfold"

    shape: tuple[int | str, ...]
    dtype: np.dtype[Any]

    def __init__(self, shape: int | str | Sequence[int | str], dtype: DTypeLike) -> None:
        given = shape if isinstance(shape, tuple | list) else [shape]
        sizes = tuple(x if isinstance(x, str) else operator.index(x) for x in given)  # type: ignore[arg-type]
        for name in sizes:
            if isinstance(name, str) and not is_valid_name(name):
                raise ValueError(f"{name!r} cannot name a size: use an identifier, such as 'n' or 'batch'.")
        checked = array_type((1 if isinstance(x, str) else x for x in sizes), dtype)
        object.__setattr__(self, "shape", sizes)
        object.__setattr__(self, "dtype", checked.dtype)


class Inlined:
    """A wrapper that adds nothing inside a trace, where the function that it wraps takes its place."""

    __slots__ = ()
    __wrapped__: Any

    def _become(self, other: Any) -> None:
        """Take on the meaning of `other`, a later definition of the same function."""
        vars(self).update(vars(other))


def is_singular(value: object) -> bool:
    """Immutable, and known by its identity."""
    return isinstance(value, _SINGULAR_TYPES) or package(type(value).__module__) == "typing"


def package(module: str) -> str:
    return module.partition(".")[0]


@cache
def is_library(module: str) -> bool:
    if package(module) in (*NUMERICAL_PACKAGES, *_UNTRACED_PACKAGES, "tenfold"):
        return module not in _STATEFUL_MODULES
    # The user's own `signal.py` or `code.py` is not the standard one.
    file = getattr(sys.modules.get(module), "__file__", None)
    return package(module) in sys.stdlib_module_names and (file is None or file.startswith(_STANDARD_FOLDERS))


def home(function: Any) -> str:
    """The name of the module whose code runs when `function` is called."""
    if type(function) is MethodType:
        return home(function.__func__)
    if type(function) is FunctionType:
        return function.__globals__.get("__name__") or ""
    if isinstance(function, MethodDescriptorType | MethodWrapperType | WrapperDescriptorType):
        return function.__objclass__.__module__
    if (owner := receiver(function)) is not None:
        # A built-in method, perhaps inherited by a class of the user's.
        bases = (*(owner.__mro__ if isinstance(owner, type) else ()), *type(owner).__mro__)
        definers = (base for base in bases if function.__name__ in vars(base) and not is_user_class(base))
        return next(definers, type(owner)).__module__
    return getattr(function, "__module__", None) or type(function).__module__


def is_homeless(function: Any) -> bool:
    """Whether it belongs to an extension's class that names no module, and so passes for one of Python's."""
    owner = receiver(function)
    subject = getattr(function, "__objclass__", function) if owner is None else owner
    cls = subject if isinstance(subject, type) else type(subject)
    is_pythons = cls in _PYTHONS_CLASSES or issubclass(cls, Iterator | MappingView)
    return cls.__module__ == "builtins" and not is_pythons


def receiver(function: Any) -> Any:
    """The object that a bound method belongs to, or None."""
    is_bound = type(function) in (MethodType, MethodWrapperType) or issubclass(
        type(function), BuiltinMethodType
    )
    return function.__self__ if is_bound and type(function.__self__) is not ModuleType else None


def is_stateless(value: Any) -> bool:
    """A routine, or a constant of a numerical package such as `np.mgrid`. Neither is the user's."""
    kind = type(value)
    if is_user_class(kind) or issubclass(kind, Inlined | partial) or python_function_of(value):
        return False
    if (owner := receiver(value)) is not None:
        return is_library(home(value)) and (isinstance(owner, (type, *VALUE_TYPES)) or is_stateless(owner))
    if kind is LruCache:
        return is_stateless(value.__wrapped__)
    if kind is FunctionType:
        return not is_user_function(value)
    # f2py makes the wrappers of LAPACK and BLAS.
    if callable(value) and (hasattr(kind, "__get__") or kind in _ROUTINE_TYPES or kind.__name__ == "fortran"):
        return True
    # What such a package makes for its users, it keeps beside the class. Only the generator has a state.
    is_numerical = (
        package(kind.__module__) in (*NUMERICAL_PACKAGES, "tenfold") and "random" not in kind.__module__
    )
    neighbours = vars(sys.modules[kind.__module__]).values() if is_numerical else ()
    return not isinstance(value, np.ndarray) and any(value is x for x in neighbours)


def python_function_of(value: Any) -> Any:
    """The source of one that Numba compiles."""
    return getattr(value, "py_func", None) if package(type(value).__module__) == "numba" else None


def as_builtin(function: Any) -> Any:
    """Numba's `prange` is `range` to Python."""
    return (
        range
        if isinstance(function, type)
        and (function.__name__, package(function.__module__)) == ("prange", "numba")
        else function
    )


def is_library_closure(value: object) -> bool:
    """A function that a library has made for its caller, as `statistics.kde_random` does. It has a state."""
    if type(value) is not FunctionType or not value.__closure__ or "<locals>" not in value.__qualname__:
        return False
    is_exported = any(value is x for x in value.__globals__.values())
    return not (is_user_function(value) or is_exported or package(home(value)) == "tenfold")


def is_immutable(value: object) -> bool:
    """Whether nothing that is read from `value`, or from its parts, can change."""
    if isinstance(value, Immutable):
        return True
    if isinstance(value, tuple | frozenset):
        return all(map(is_immutable, value))
    if isinstance(value, slice):
        return is_immutable((value.start, value.stop, value.step))
    if getattr(class_member(type(value), "__dataclass_params__"), "frozen", False):
        return all(is_immutable(getattr(value, field.name, None)) for field in fields(value))  # type: ignore[arg-type]
    if isinstance(value, VALUE_TYPES) and not is_singular(value):
        # A record is a view, and the user's subclass of `float` or `str` may carry attributes.
        has_attributes = is_user_class(type(value)) and bool(getattr(value, "__dict__", None))
        return not (has_attributes or isinstance(value, np.void))
    return is_constant(value) or type(value) in (FunctionType, object)


def is_constant(value: object) -> bool:
    """Whether `value`, met while tracing, means the same outside the trace and on every call."""
    if isinstance(value, (*VALUE_TYPES, type, ModuleType)) or is_singular(value):
        return True
    return is_stateless(value) and "<locals>" not in getattr(value, "__qualname__", "")


def is_user_function(value: object) -> bool:
    """Includes a library's wrapper around one, such as `contextlib.contextmanager` makes."""
    if type(value) is not FunctionType:
        return False
    if not is_library(home(value)):
        return not home(value).startswith("namedtuple_")
    if value.__code__.co_qualname == "singledispatch.<locals>.wrapper":
        return True
    return package(home(value)) != "tenfold" and is_user_function(vars(value).get("__wrapped__"))


def is_user_class(value: object) -> bool:
    if not (issubclass(type(value), type) and isinstance(value, type)):
        return False
    if value.__flags__ & _IMMUTABLE_TYPE or str(value.__module__).startswith("_cython"):
        return False
    # `make_dataclass` and `type(...)` may put a class in the module `types` or `abc`.
    elsewhere = value.__module__ in ("types", "abc") and not hasattr(sys.modules["types"], value.__name__)
    return (elsewhere or not is_library(value.__module__)) and not issubclass(value, enum.Enum)


def is_user_enumeration(value: object) -> bool:
    return issubclass(type(value), enum.EnumType) and not is_library(value.__module__)


def is_made_by_python(value: Any) -> bool:
    """An enumeration or a class of exceptions, whose constructor a trace does not follow."""
    return issubclass(type(value), type) and issubclass(value, enum.Enum | BaseException)


def is_generated(function: FunctionType) -> bool:
    """One of the methods that `dataclass` writes. They use only fields, classes and its own markers."""
    return "__create_fn__" in getattr(inspect.unwrap(function), "__code__", function.__code__).co_qualname


def is_plain_class(cls: type) -> bool:
    """Whether all the state of an instance is in its attributes."""
    if not (is_user_class(cls) or cls is SimpleNamespace or cls.__module__ == "argparse"):
        return False
    native = [base for base in cls.__mro__ if base.__flags__ & _IMMUTABLE_TYPE]
    return all(base in (object, SimpleNamespace) or base.__module__ == "typing" for base in native)


def member_counts(cls: type) -> tuple[int, ...]:
    """Changes when `cls` or one of its bases gains or loses a member."""
    return tuple(len(vars(base)) for base in cls.__mro__)


def definer(cls: type, name: str) -> type | None:
    """The class from which `cls` has `name`."""
    return next((base for base in cls.__mro__ if name in vars(base)), None)


def class_member(cls: type, name: str, default: Any = None) -> Any:
    """What `cls` defines or inherits as `name`, without invoking it as a descriptor."""
    return default if (base := definer(cls, name)) is None else vars(base)[name]


def slot_names(cls: type) -> list[str]:
    members = (item for base in cls.__mro__ if is_user_class(base) for item in vars(base).items())
    return [name for name, member in members if isinstance(member, MemberDescriptorType)]


def rebuild(cls: Any, names: tuple[str, ...], values: tuple[Any, ...]) -> Any:
    """An instance with these attributes, made without running any of its methods."""
    made = next(base for base in cls.__mro__ if not is_user_class(base)).__new__(cls)
    for name, value in zip(names, values, strict=True):
        object.__setattr__(made, name, value)
    return made
