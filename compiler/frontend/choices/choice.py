"""The tracer for a value whose type the data chooses."""

from __future__ import annotations

import operator
import sys
from collections.abc import Callable, Sequence
from typing import Any, NoReturn

import numpy as np

from tenfold.dialects.affine.sizes import is_from_data
from tenfold.dialects.dtypes import BOOL, INDEX, NAMES, DType, kind
from tenfold.dialects.ten import Value
from tenfold.errors import CompileError
from tenfold.frontend import layout
from tenfold.frontend.choices.alternatives import PYTHON_NUMBERS, Alternative, Number, first_true
from tenfold.frontend.integers.tracer import Integer
from tenfold.frontend.promotion import convert
from tenfold.frontend.registry import Function, Interceptor, resolve
from tenfold.frontend.storage import Storage
from tenfold.frontend.trace import current_trace
from tenfold.frontend.tracer import Composite, PythonScalar, Scalar, Tracer, is_users_frame
from tenfold.frontend.window import Window

MOST_ALTERNATIVES = 64
"""An operation is traced at most so many times."""


class _Tag(Storage):
    """Stands where a tracer has its memory, so that code which knows nothing of choices cannot reach any."""

    __slots__ = ("alternatives",)

    def __init__(self, alternatives: Sequence[Alternative]) -> None:
        assert alternatives[0].when is not None
        super().__init__(alternatives[0].when, ())
        self.alternatives = tuple(alternatives)

    def current(self) -> NoReturn:
        raise undecided(self.alternatives)


class Choice(Tracer, Interceptor, Composite):
    """One of several arrays. Its subclasses are choices among numbers.

    The transforms give each of their values one type. To them it has the type that NumPy would promote its
    alternatives to, and that is what `dtype` and `read` give.
    """

    __slots__ = ()
    storage: _Tag
    precedence = 1

    @staticmethod
    def among(alternatives: Sequence[Alternative]) -> Choice:
        """Emits nothing, so the alternatives' values need not exist yet."""
        items, dtype = [x.item for x in alternatives], _promoted(alternatives)
        if all(isinstance(x, Number) for x in items):
            is_weak = all(isinstance(x, Number) and x.cls in PYTHON_NUMBERS for x in items)
            cls = PythonChoice if is_weak else ScalarChoice
            return cls(_Tag(alternatives), Window((), dtype, (), False))
        shape = next((x.shape for x in items if not isinstance(x, Number)), ())
        strides = layout.dense(shape, dtype.itemsize, range(len(shape)))
        return Choice(_Tag(alternatives), Window(shape, dtype, strides, True))

    @property
    def alternatives(self) -> tuple[Alternative, ...]:
        return self.storage.alternatives

    @property
    def has_data_sizes(self) -> bool:
        """Then the alternatives may differ in shape."""
        return any(is_from_data(*x.item.shape) for x in self.alternatives if not isinstance(x.item, Number))

    @property
    def payload(self) -> Scalar | None:
        """The one that holds every alternative, if there is such a one."""
        first, *others = (x.item.payload if isinstance(x.item, Number) else None for x in self.alternatives)
        return first if all(x is first for x in others) else None

    def narrow(self, alternatives: Sequence[Alternative]) -> None:
        """Drop the other alternatives, in place, since the function may hold this object in many places."""
        rest = Choice.among(alternatives) if len(alternatives) > 1 else alternatives[0].traced()
        if not isinstance(rest, Tracer):
            rest = PythonScalar.holding(convert(rest, Number.of(rest).dtype))
        if type(rest) is Integer:
            rest = PythonScalar.holding(rest.read())
        # That has slots of its own. A choice whose tags rule the others out serves as well.
        if not isinstance(rest, Integer):
            self.storage, self.window = rest.storage, rest.window  # type: ignore[assignment]
            vars(object)["__class__"].__set__(self, type(rest))

    def intercept(self, names: Sequence[Any], function: Function, args: Any, keywords: Any) -> Any:
        from tenfold.frontend.choices.distribution import dispatch

        return dispatch(names, function, args, keywords)

    def map(self, function: Function, /, *args: Any, **keywords: Any) -> Any:
        """`function(self, ...)`, for a function that knows nothing of choices."""
        from tenfold.frontend.choices.distribution import distribute

        return distribute(self, function, (self, *args), keywords)

    def converted(self, dtype: DType, conversion: Callable[[Any, DType], Value] = convert) -> Value:
        """The contents of whichever alternative is chosen, as that dtype."""
        if (payload := self.payload) is not None and _converts_alike(payload.dtype, dtype):
            return payload.read().cast(dtype)
        if isinstance(self, Scalar):
            return self.map(lambda x: Scalar.holding(conversion(x, dtype))).read()
        return first_true([(x.when, conversion(x.item, dtype)) for x in self.alternatives])

    def decompose(self) -> tuple[Function, tuple[Any, ...]]:
        constant = current_trace().builder.constant
        position = first_true([(x.when, constant(n, INDEX)) for n, x in enumerate(self.alternatives)])
        items = (x.item for x in self.alternatives)
        options = tuple(x if isinstance(x, Tracer) else _as_result(x) for x in items)
        return operator.getitem, (options, PythonScalar.holding(position))

    # For code that knows nothing of choices

    def promoted(self) -> Tracer:
        """A plain tracer with the same contents. It refuses writes, which would not reach this one."""
        if isinstance(self, Scalar):
            return (PythonScalar if isinstance(self, PythonScalar) else Scalar).holding(self.read())
        array = Tracer.fresh(self.read())
        array.storage.exported = True
        return array

    def read(self) -> Value:
        return self.converted(self.window.dtype)

    def write(self, value: Value) -> NoReturn:
        raise undecided(self.alternatives)

    def concrete(self) -> NoReturn:
        raise undecided(self.alternatives)

    @property
    def python_type(self) -> type:
        if isinstance(self, Scalar):
            raise undecided(self.alternatives)
        return np.ndarray

    # For the user's code

    def __getitem__(self, key: Any) -> Any:
        return self.map(operator.getitem, key)

    def __setitem__(self, key: Any, value: Any) -> None:
        self.map(operator.setitem, key, value)

    def __len__(self) -> int:
        return operator.index(self.map(len))

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_"):
            raise AttributeError(name)
        return _attribute(self, name)

    def _set_attribute(self, name: str, value: Any) -> None:
        self.map(setattr, name, value)


class ScalarChoice(Choice, Scalar):
    __slots__ = ()


class PythonChoice(ScalarChoice, PythonScalar):
    """Every alternative is a Python number."""

    __slots__ = ()


def alternatives_of(x: Any) -> Sequence[Alternative]:
    """Of any array or number."""
    if isinstance(x, Choice):
        return x.alternatives
    return [Alternative(None, x if isinstance(x, Tracer) and not isinstance(x, Scalar) else Number.of(x))]


def describe(alternatives: Sequence[Alternative]) -> str:
    items = (x.item for x in alternatives)
    names = (x.cls.__name__ if isinstance(x, Number) else f"an array of {NAMES[x.dtype]}" for x in items)
    return " or ".join(dict.fromkeys(names))


def undecided(alternatives: Sequence[Alternative]) -> CompileError:
    if (tag := alternatives[0].when) is not None:
        # Asking makes the tag a suspect: it may be known once a loop is unrolled.
        current_trace().sources(tag)
    return CompileError(
        f"This value is {describe(alternatives)}, as array data decides, and Python needs to know which.",
        "Give it one type, as with float(x) or x.astype(dtype).",
    )


def _converts_alike(source: DType, target: DType) -> bool:
    """Whether a number that `source` holds becomes the same `target`, whatever its own type is."""
    return target == BOOL or kind(source) == kind(target) == "f" or np.can_cast(source, target)


def _as_result(number: Number) -> Any:
    return number.traced() if number.literal is None else number.literal


def _promoted(alternatives: Sequence[Alternative]) -> DType:
    items = [x.item for x in alternatives]
    weak = [x for x in items if isinstance(x, Number) and x.cls in PYTHON_NUMBERS]
    strong = [x for x in items if not isinstance(x, Number) or x.cls not in PYTHON_NUMBERS]
    dtype = np.result_type(*(x.dtype for x in strong), *(x.cls() for x in weak))
    overflows = dtype.kind in "iu" and any(x.literal is not None and not x.fits(dtype) for x in weak)
    return np.promote_types(dtype, INDEX) if overflows else dtype


def _attribute(choice: Choice, name: str) -> Any:
    def fetch(x: Any) -> Any:
        return resolve(getattr)(x, name)

    if not any(callable(getattr(cls, name, None)) for cls in (np.ndarray, np.float64, int)):
        return choice.map(fetch)
    return lambda *args, **keywords: choice.map(lambda x, *a, **k: fetch(x)(*a, **k), *args, **keywords)


def _define_attribute(name: str) -> None:
    # The compiler itself asks any tracer for its geometry.
    geometry = vars(Tracer).get(name)

    def get(self: Choice) -> Any:
        is_plain = name == "dtype" or not self.has_data_sizes
        if isinstance(geometry, property) and is_plain and not is_users_frame(sys._getframe(1)):
            return geometry.__get__(self)
        return _attribute(self, name)

    setattr(Choice, name, property(get, lambda self, value: self._set_attribute(name, value)))


for _name in (*dir(np.ndarray), "is_integer"):
    if not _name.startswith("_"):
        _define_attribute(_name)
