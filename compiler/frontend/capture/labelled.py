"""pandas' and xarray's objects. They give their arrays, and a table its columns; all else is refused."""

from __future__ import annotations

import operator
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from tenfold.errors import CompileError
from tenfold.frontend import kinds
from tenfold.frontend.capture.proxies import Opaque, handler_of
from tenfold.frontend.scalars import concrete
from tenfold.frontend.wrappers import is_proxy, unwrapped

CONVERTERS = np.asarray, np.array, np.asanyarray, np.ascontiguousarray
_ATTRIBUTES = "values", "data", "shape", "ndim", "size", "index"


def is_labelled(value: object) -> bool:
    cls = type(value)
    is_theirs = any(kinds.package(base.__module__) in kinds.LABELLED_PACKAGES for base in cls.__mro__)
    return is_theirs and hasattr(cls, "__array__")


def refusal(what: str) -> CompileError:
    return CompileError(
        f"{what}, and Tenfold compiles only arrays.",
        "Convert it with np.asarray(x), x.values or x.to_numpy(), and label the result outside the function.",
    )


class Labelled(Opaque):
    def refusal(self) -> CompileError:
        cls = type(self.target)
        return refusal(f"`{self.origin.name}` is a {cls.__name__} of {kinds.package(cls.__module__)}")

    def _taken(self, function: Callable[[Any], Any], suffix: str = "") -> Any:
        """Each call takes it anew."""
        name = self.origin.name + suffix
        return self.outside.reach(
            self.outside.recorder.computed(partial(_or_none, function), self.origin, name=name)
        )

    def array(self) -> Any:
        return self._taken(np.asarray)

    def get(self, name: str) -> Any:
        if name == "to_numpy":
            return lambda *args, **keywords: self._taken(
                operator.methodcaller(name, *map(unwrapped, concrete(args)), **concrete(keywords))
            )
        is_column = not hasattr(type(self.target), name) and is_labelled(getattr(self.target, name, None))
        if not (is_column or (name in _ATTRIBUTES and hasattr(type(self.target), name))):
            raise self.refusal()
        return self._taken(operator.attrgetter(name), f".{name}")

    def special(self, name: str) -> Callable[..., Any]:
        def column(key: Any) -> Any:
            is_named = all(type(x) is str for x in (key if type(key) is list else [key]))
            if not (is_named and is_labelled(_or_none(operator.itemgetter(key), self.target))):
                raise self.refusal()
            return self._taken(operator.itemgetter(key), f"[{key!r}]")

        if name == "__len__":
            return lambda: operator.index(self._taken(len))
        return column if name == "__getitem__" else super().special(name)


def as_array(x: Any) -> Any:
    return handler.array() if is_proxy(x) and isinstance(handler := handler_of(x), Labelled) else x


def _or_none(function: Callable[[Any], Any], value: Any) -> Any:
    """A guard must not raise for another object."""
    try:
        return function(value)
    except (AttributeError, KeyError):
        return None
