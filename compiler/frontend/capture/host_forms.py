"""The form of a host call's result: its tree, and the type of each leaf.

A form tells at run time whether a result fits it and turns that into arrays, and while tracing it turns the
op's results into stand-ins. An array of unknown size leaves as a handle and its lengths, and is fetched once
those are bound.
"""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import TYPE_CHECKING, Any, NamedTuple, cast

import numpy as np

from tenfold.dialects.dtypes import INDEX, NAMES, DType
from tenfold.dialects.ten import Value
from tenfold.dialects.types import Shape
from tenfold.frontend import layout
from tenfold.frontend.capture.host_session import GENERATORS, Session
from tenfold.frontend.choices.alternatives import dtype_of, holding
from tenfold.frontend.registry import load_providers
from tenfold.frontend.tracer import Tracer, array_problem, finish
from tenfold.runtime.foreign import state_offset

if TYPE_CHECKING:
    from tenfold.frontend.capture.host_calls import Adoption

HANDLE = np.dtype(np.float64)
Types = list[tuple[DType, Shape]]


class Compound(NamedTuple):
    """For a library's class whose objects are traced as their arrays."""

    admits: Callable[[Any], bool]
    parts_of: Callable[[Any], Any]
    stand_in: Callable[[Any], Any]
    """Takes the traced parts."""


COMPOUNDS: dict[type, Compound] = {}


class ResultForm(ABC):
    """`given` are the arrays that the call was given."""

    @abstractmethod
    def fits(self, x: Any, given: Sequence[Any]) -> bool: ...

    def types(self) -> Types:
        return []

    def arrays(self, x: Any, session: Session) -> Iterator[Any]:
        yield from ()

    @abstractmethod
    def adopt(self, values: Iterator[Value], into: Adoption) -> Any: ...

    @abstractmethod
    def example(self) -> Any:
        """A result that fits."""


@dataclass(frozen=True)
class Ignored(ResultForm):
    """Of a call that is a statement."""

    def fits(self, x: Any, given: Sequence[Any]) -> bool:
        return True

    def adopt(self, values: Iterator[Value], into: Adoption) -> None:
        return None

    def example(self) -> None:
        return None


@dataclass(frozen=True)
class Fixed(ResultForm):
    value: Any

    def fits(self, x: Any, given: Sequence[Any]) -> bool:
        return type(x) is type(self.value) and x == self.value

    def adopt(self, values: Iterator[Value], into: Adoption) -> Any:
        return self.value

    def example(self) -> Any:
        return self.value


@dataclass(frozen=True)
class SameArray(ResultForm):
    position: int

    def fits(self, x: Any, given: Sequence[Any]) -> bool:
        return x is given[self.position]

    def adopt(self, values: Iterator[Value], into: Adoption) -> Tracer:
        return into.originals[self.position]

    def example(self) -> None:
        return None


@dataclass(frozen=True)
class SameObject(ResultForm):
    """One of the arguments, as `+=` gives it. This form also takes the place of that result."""

    position: int

    def fits(self, x: Any, given: Sequence[Any]) -> bool:
        return type(x) is SameObject and x == self

    def adopt(self, values: Iterator[Value], into: Adoption) -> Any:
        return into.positional[self.position]

    def example(self) -> SameObject:
        return self


@dataclass(frozen=True)
class NumberForm(ResultForm):
    cls: type
    seen: Any = field(default=1, compare=False)

    def fits(self, x: Any, given: Sequence[Any]) -> bool:
        return (type(x) is not int or -(2**63) <= x < 2**63) and type(x) is self.cls

    def types(self) -> Types:
        return [(dtype_of(self.cls), ())]

    def arrays(self, x: Any, session: Session) -> Iterator[Any]:
        yield np.array(x, dtype_of(self.cls))

    def adopt(self, values: Iterator[Value], into: Adoption) -> Any:
        return holding(self.cls, next(values))

    def example(self) -> Any:
        return self.cls(self.seen)


@dataclass(frozen=True)
class ArrayForm(ResultForm):
    """Its lengths are sizes from data."""

    dtype: DType
    axes: Shape
    """From the outermost in memory to the innermost."""
    is_view: bool
    seen: Any = field(compare=False)
    fixed: tuple[int | None, ...] = ()
    """The lengths that a `Spec` gives as numbers."""

    def fits(self, x: Any, given: Sequence[Any]) -> bool:
        is_alike = type(x) is np.ndarray and (x.dtype, x.ndim) == (self.dtype, len(self.axes))
        is_alike = is_alike and all(
            type(n) is not int or n == own for n, own in zip(self.fixed, x.shape, strict=False)
        )
        return is_alike and (self.fixed != () or self.is_view or not _is_view(x, given))

    def types(self) -> Types:
        return [(HANDLE, ()), *[(INDEX, ())] * len(self.axes)]

    def arrays(self, x: Any, session: Session) -> Iterator[Any]:
        yield np.array(session.add(x))
        yield from (np.array(length, INDEX) for length in x.shape)

    def adopt(self, values: Iterator[Value], into: Adoption) -> Tracer:
        handle, lengths = next(values), [next(values) for _ in self.axes]
        array = Tracer.fresh(into.fetch(handle, lengths, self.seen, self.fixed), order=self.axes)
        array.storage.exported = self.is_view
        into.arrays.append(array)
        return array

    def example(self) -> Any:
        return self.seen


@dataclass(frozen=True)
class Promised(ResultForm):
    """An array, or a number, as the user's `Spec` or the function's own rule has it."""

    dtype: DType
    shape: Shape

    def fits(self, x: Any, given: Sequence[Any]) -> bool:
        is_weak = type(x) in (bool, int, float, complex) and np.result_type(x, self.dtype) == self.dtype
        if not (is_weak or (isinstance(x, np.ndarray | np.generic) and x.dtype == self.dtype)):
            return False
        return np.shape(x) == self.shape

    def types(self) -> Types:
        return [(self.dtype, self.shape)]

    def arrays(self, x: Any, session: Session) -> Iterator[Any]:
        yield np.asarray(x, self.dtype)

    def adopt(self, values: Iterator[Value], into: Adoption) -> Tracer:
        return finish(next(values))

    def example(self) -> Any:
        return np.ones(self.shape, self.dtype)


@dataclass(frozen=True)
class TreeForm(ResultForm):
    cls: type
    keys: tuple[Any, ...]
    children: tuple[ResultForm, ...]

    def fits(self, x: Any, given: Sequence[Any]) -> bool:
        if type(x) is not self.cls or _keys(x) != self.keys:
            return False
        return all(
            child.fits(cast(Any, x)[key], given) for key, child in zip(self.keys, self.children, strict=True)
        )

    def types(self) -> Types:
        return [each for child in self.children for each in child.types()]

    def arrays(self, x: Any, session: Session) -> Iterator[Any]:
        for key, child in zip(self.keys, self.children, strict=True):
            yield from child.arrays(x[key], session)

    def adopt(self, values: Iterator[Value], into: Adoption) -> Any:
        return self._build([child.adopt(values, into) for child in self.children])

    def example(self) -> Any:
        return self._build([child.example() for child in self.children])

    def _build(self, items: list[Any]) -> Any:
        if self.cls is dict:
            return dict(zip(self.keys, items, strict=True))
        return items if self.cls is list else tuple.__new__(self.cls, items)


@dataclass(frozen=True)
class CompoundForm(ResultForm):
    cls: type
    parts: ResultForm
    seen: Any = field(compare=False)

    def fits(self, x: Any, given: Sequence[Any]) -> bool:
        return type(x) is self.cls and self.parts.fits(COMPOUNDS[self.cls].parts_of(x), given)

    def types(self) -> Types:
        return self.parts.types()

    def arrays(self, x: Any, session: Session) -> Iterator[Any]:
        return self.parts.arrays(COMPOUNDS[self.cls].parts_of(x), session)

    def adopt(self, values: Iterator[Value], into: Adoption) -> Any:
        return COMPOUNDS[self.cls].stand_in(self.parts.adopt(values, into))

    def example(self) -> Any:
        return self.seen


@dataclass(frozen=True)
class ObjectForm(ResultForm):
    """It stays on the host. Of a generator, the program also gets the address of the state."""

    cls: type
    seen: Any = field(compare=False)
    is_real: bool = field(default=False, compare=False)
    """Whether the program uses the one that was seen, which no example may then touch."""

    def fits(self, x: Any, given: Sequence[Any]) -> bool:
        return (
            type(x) is not np.ndarray or self.cls is not np.ndarray or x.dtype.kind == self.seen.dtype.kind
        ) and type(x) is self.cls

    def types(self) -> Types:
        return [(HANDLE, ()), *[(INDEX, ())] * draws_natively(self.cls)]

    def arrays(self, x: Any, session: Session) -> Iterator[Any]:
        yield np.array(session.add(x))
        if draws_natively(self.cls):
            yield np.array(session.borrow(x), INDEX)

    def adopt(self, values: Iterator[Value], into: Adoption) -> Any:
        return into.object(self, [next(values) for _ in self.types()])

    def example(self) -> Any:
        return self.seen


def is_compound(x: Any) -> bool:
    load_providers()
    return type(x) in COMPOUNDS and COMPOUNDS[type(x)].admits(x)


def draws_natively(cls: type) -> bool:
    return cls in GENERATORS and state_offset(cls) is not None


def form_of(x: Any, given: Sequence[Any], *, is_real: bool, opens_compounds: bool) -> ResultForm:
    cls, of_part = type(x), partial(form_of, given=given, is_real=is_real, opens_compounds=opens_compounds)
    if cls is SameObject:
        return x
    if x is None or isinstance(x, type | np.dtype):
        return Fixed(x)
    for position, array in enumerate(given):
        if x is array:
            return SameArray(position)
    if (cls in (bool, int, float, complex) or (isinstance(x, np.generic) and x.dtype in NAMES)) and (
        number := NumberForm(cls, x)
    ).fits(x, given):
        return number
    if cls is np.ndarray and x.dtype in NAMES and not array_problem(x):
        return ArrayForm(
            x.dtype, layout.by_stride(x.strides), _is_view(x, given), x.copy("K") if is_real else x
        )
    if opens_compounds and is_compound(x):
        return CompoundForm(cls, of_part(COMPOUNDS[cls].parts_of(x)), x)
    is_record = cls is dict and all(type(key) is str for key in x)
    is_named = issubclass(cls, tuple) and hasattr(cls, "_fields") and not hasattr(x, "__dict__")
    # The length of a list of numbers is likely to depend on the data.
    is_group = cls is list and x and all(type(item) is np.ndarray for item in x)
    if cls is tuple or is_record or is_named or is_group:
        return TreeForm(cls, _keys(x), tuple(of_part(x[key]) for key in _keys(x)))
    return ObjectForm(cls, x, is_real)


def describe(x: Any) -> str:
    if isinstance(x, np.ndarray):
        return f"an array of {x.dtype} with the shape {x.shape}"
    if type(x) in (tuple, list):
        return f"a {type(x).__name__} of ({'; '.join(map(describe, x))})"
    return "None" if x is None else f"a {type(x).__name__}"


def _keys(x: Any) -> tuple[Any, ...]:
    return tuple(x) if type(x) is dict else tuple(range(len(x)))


def _is_view(x: Any, given: Sequence[Any]) -> bool:
    return any(np.may_share_memory(x, array) for array in given)
