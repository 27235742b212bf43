"""A value that is one of several kinds of thing, as the data decides: None or an array, "up" or "down".

It is a tagged union. Whatever is done to it becomes a branch with an arm for each option. Mostly all arms but
one raise, and then there is only a check. `choices/` has the cheaper form for arrays and numbers that differ
in their dtypes alone.
"""

from __future__ import annotations

import operator
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import Any, NamedTuple, NoReturn

from tenfold.dialects.dtypes import INDEX
from tenfold.dialects.ten import Value
from tenfold.errors import CompileError
from tenfold.frontend import kinds
from tenfold.frontend.choices.alternatives import any_of, first_true, is_number
from tenfold.frontend.choices.operands import substituted
from tenfold.frontend.flow import heap
from tenfold.frontend.flow.trace import flow_trace
from tenfold.frontend.promotion import python_type_of
from tenfold.frontend.protocols import ARITHMETIC, COMPARISONS, UNARY
from tenfold.frontend.registry import Function, Interceptor, interceptors
from tenfold.frontend.stand_ins import HOLDERS, StandIn, stand_in_of
from tenfold.frontend.tracer import PythonScalar, Tracer
from tenfold.runtime.plan import MISSING

MOST_OPTIONS = 12
"""Constants may be any number. Of other kinds, more than this are a sign of a value that grows for ever."""


class Option(NamedTuple):
    when: Value
    item: Any


class Variant(StandIn, Interceptor):
    """Exactly one option has a true `when`. An item that is `MISSING` stands for an unbound variable."""

    __slots__ = ("_options",)
    precedence = 3
    _options: tuple[Option, ...]

    def __init__(self, options: Sequence[Option]) -> None:
        object.__setattr__(self, "_options", tuple(options))
        flow_trace().flow.note_dynamic_structure()

    @property
    def _type(self) -> type:
        self._undecided()

    @property
    def _members(self) -> tuple[Any, ...]:
        return tuple(x.item for x in self._options)

    def decompose(self) -> tuple[Function, tuple[Any, ...]]:
        constant = flow_trace().builder.constant
        position = first_true([(x.when, constant(n, INDEX)) for n, x in enumerate(self._options)])
        return operator.getitem, (self._members, PythonScalar.holding(position))

    def intercept(self, names: Sequence[Any], function: Function, args: Any, keywords: Any) -> Any:
        return self._substituting(names[-2], args, keywords)

    def _map(self, function: Function, /, *args: Any, **keywords: Any) -> Any:
        """`function(self, ...)`, for a function that knows nothing of variants."""
        return self._substituting(function, (self, *args), keywords)

    def _substituting(self, function: Function, args: Any, keywords: Any) -> Any:
        def call(item: Any) -> Any:
            if item is MISSING:
                raise UnboundLocalError("cannot access a variable that is not associated with a value")
            given, named = substituted((tuple(args), keywords), {id(self): item})
            return function(*given, **named)

        return switch(self._options, call, [self, function, args, keywords])

    def _undecided(self, *_: Any) -> NoReturn:
        flow_trace().sources(self._options[0].when)  # It may be known once a loop is unrolled.
        options = " or ".join(dict.fromkeys(describe(x.item) for x in self._options))
        raise CompileError(
            f"This value is {options}, as array data decides, and Python needs to know which.",
            "Tell the cases apart with `if`, and give the variable one kind of value in each.",
        )

    __hash__ = __index__ = __int__ = __float__ = __str__ = __format__ = __array__ = _undecided

    def __bool__(self) -> bool:
        return bool(flow_trace().flow.truth(self))

    def __len__(self) -> int:
        return operator.index(self._map(partial(flow_trace().call, len)))

    def __iter__(self) -> Iterator[Any]:
        items = self._map(lambda x: tuple(flow_trace().operand(x)))
        return items._undecided() if type(items) is Variant else iter(items)

    def __call__(self, /, *args: Any, **keywords: Any) -> Any:
        return self._map(flow_trace().call, *args, **keywords)

    def __getattr__(self, name: str) -> Any:
        def fetch(x: Any) -> Any:
            return getattr(flow_trace().owner(x), name)

        if name.startswith("__") or name in ("storage", "window"):
            raise AttributeError(name)
        if not any(callable(getattr(_class_of(x), name, None)) for x in self._members):
            return self._map(fetch)
        return partial(self._map, lambda x, /, *args, **named: flow_trace().call(fetch(x), *args, **named))

    def __setattr__(self, name: str, value: Any) -> None:
        self._map(lambda x, value: setattr(flow_trace().owner(x), name, value), value)

    def __getitem__(self, key: Any) -> Any:
        return self._map(lambda x, key: flow_trace().subscripted(x)[key], key)

    def __setitem__(self, key: Any, value: Any) -> None:
        self._map(lambda x, key, value: operator.setitem(flow_trace().subscripted(x), key, value), key, value)


def _define_operator(name: str, function: Function, *, is_reflected: bool = False) -> None:
    def operate(*operands: Any) -> Any:
        return function(*map(flow_trace().operand, operands[::-1] if is_reflected else operands))

    setattr(Variant, f"__{name}__", lambda self, *other: self._map(operate, *other))


def _define_in_place(name: str, function: Function) -> None:
    """An array or a list gives itself. If all options do, the result is the variant itself."""

    def operate(item: Any, other: Any) -> Any:
        result = function(*map(flow_trace().operand, (item, other)))
        return NotImplemented if result is item else result

    def method(self: Variant, other: Any) -> Any:
        def resolved(result: Any) -> Any:
            return self if result is NotImplemented else result

        result = self._map(operate, other)
        return result._map(resolved) if type(result) is Variant else resolved(result)

    setattr(Variant, f"__{name}__", method)


for _name in ARITHMETIC | COMPARISONS | UNARY:
    _define_operator(_name, _function := getattr(operator, f"__{_name}__", divmod))
    if _name in ARITHMETIC:
        _define_operator(f"r{_name}", _function, is_reflected=True)
        _define_in_place(f"i{_name}", getattr(operator, f"__i{_name}__", divmod))


def switch(options: Sequence[Option], run: Callable[[Any], Any], roots: list[Any]) -> Any:
    """`run` of the item whose option holds. It can change only what the `roots` lead to."""
    if len(options) == 1:
        return run(options[0].item)
    # An arm that raises costs no block if it comes first.
    options = sorted(options, key=lambda x: not _is_void(x.item))
    cut = 1 if _is_void(options[0].item) else len(options) // 2
    ways = (partial(switch, part, run, roots) for part in (options[:cut], options[cut:]))
    holds = PythonScalar.holding(any_of([x.when for x in options[:cut]]))
    return flow_trace().branch(holds, next(ways), next(ways), roots=roots)


def variant_among(args: Sequence[Any], keywords: dict[str, Any], *, inside: bool = True) -> Any:
    """The first one among a call's arguments, which may be `inside` tuples and lists."""
    found = interceptors(args, keywords) if inside else (*args, *keywords.values())
    return next((x for x in found if type(x) is Variant), None)


def bound(value: Any, error: Exception) -> Any:
    """What reading a variable gives. The program raises `error` where that is unbound."""
    if type(value) is not Variant or not any(x is MISSING for x in value._members):
        return value

    def fail() -> None:
        raise error

    options = [x for x in value._options if x.item is not MISSING]
    flow_trace().fail_unless(PythonScalar.holding(any_of([x.when for x in options])), fail)
    return Variant(options) if len(options) > 1 else options[0].item


def kind_of(x: Any) -> Any:
    """Values of one kind can be joined without a variant."""
    if is_number(x):
        return "number"
    if isinstance(x, Tracer):
        return "array", x.ndim
    if (found := stand_in_of(x)) is not None:
        return "stand-in", found._kind
    if isinstance(x := heap.by_value(x), tuple):
        return type(x), len(x)
    if isinstance(x, Exception):
        return type(x), len(x.args), *vars(x)
    if type(x) in (*HOLDERS, slice) or heap.is_instance(x):
        return type(x)
    return ("constant", type(x), repr(x)) if isinstance(x, kinds.VALUE_TYPES) else ("object", id(x))


def describe(x: Any) -> str:
    if x is MISSING or x is None or type(x) is str:
        return "unbound" if x is MISSING else repr(x)
    if is_number(x):
        return "a number"
    return f"a {x.ndim}-d array" if isinstance(x, Tracer) else f"a {_class_of(x).__name__}"


def _class_of(x: Any) -> type:
    if isinstance(x, Tracer):
        return python_type_of(x) if type(x) is Tracer else Tracer
    return found._type if (found := stand_in_of(x)) is not None else x.__class__


def _is_void(x: Any) -> bool:
    return x is None or x is MISSING
