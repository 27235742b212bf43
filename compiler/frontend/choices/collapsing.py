"""Finds the calls to which all the alternatives of a choice mean the same, and gives them one plain operand.

`x32 * scale` converts a Python float to float32 before it multiplies. So if `scale` is a Python float or a
float32, the choice is made between two scalars, and the array is multiplied once.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from itertools import product
from typing import Any, TypeAlias

import numpy as np

from tenfold.dialects.dtypes import BOOL, INDEX, DType
from tenfold.dialects.ten import Value
from tenfold.frontend.choices.alternatives import (
    PYTHON_NUMBERS,
    Alternative,
    Number,
    any_of,
    both,
    first_true,
    is_number,
)
from tenfold.frontend.choices.choice import Choice, alternatives_of
from tenfold.frontend.choices.operands import choices_in, count_combinations, leaves, substituted
from tenfold.frontend.promotion import convert, convert_element
from tenfold.frontend.protocols import COMPARISONS, Protocols
from tenfold.frontend.tracer import Composite, Scalar, Tracer, asarray, finish
from tenfold.frontend.ufunc_loops import apply_loop

Arguments: TypeAlias = tuple[tuple[Any, ...], dict[str, Any]]

_WEAK = int, float, complex
_OBSERVERS = np.isscalar, np.real, np.imag
"""These can tell a Python number from a NumPy scalar by themselves."""
_FEW = 4


def collapsed(original: Any, args: tuple[Any, ...], keywords: dict[str, Any]) -> Arguments:
    """The arguments of a call of `original`, with as few choices as keep its meaning."""
    if original is Protocols._operate:
        return (args[0], *_ufunc_operands(args[0], args[1:], keywords, is_operator=True)), keywords
    if isinstance(original, np.ufunc):
        return _ufunc_operands(original, args, keywords, is_operator=False), keywords
    if original is np.ndarray.__getitem__:
        return (args[0], as_index(args[1])), keywords
    if original is np.ndarray.__setitem__:
        return (args[0], as_index(args[1]), _assigned(*args)), keywords
    module = getattr(getattr(original, "__objclass__", original), "__module__", None) or ""
    if not module.startswith(("numpy", "scipy", "tenfold")) or original in _OBSERVERS:
        return args, keywords
    if original in (np.where, np.clip, np.ndarray.clip) and not keywords:
        skipped = original is np.where
        args = *args[:skipped], *_promoted_together(args[skipped:])
    args, keywords = _strengthened((args, keywords))
    if original in (np.array, np.asarray) and (dtype := (*args, keywords.get("dtype"))[1]) is not None:
        return (_converted(args[0], np.dtype(dtype), convert_element), *args[1:]), keywords
    if original in (np.array, np.asarray) or (count_combinations(args) > _FEW and original is not np.select):
        args = _as_arrays(args)
    return args, keywords


def plain(choice: Choice, dtype: DType, conversion: Callable[[Any, DType], Value] = convert) -> Tracer:
    value = choice.converted(dtype, conversion)
    if isinstance(choice, Scalar):
        return Scalar.holding(value)
    return Tracer.fresh(value, [choice.alternatives[0].item], "K")


def as_index(key: Any) -> Any:
    """A subscript, or the bound of a range. There all types of integer are alike."""
    integers = [x for x in choices_in(key) if all(_is_integer(each.item) for each in x.alternatives)]
    return substituted(key, {id(x): plain(x, INDEX) for x in integers})


def _is_integer(item: Number | Tracer) -> bool:
    return isinstance(item, Number) and item.dtype.kind in "iu"


def _types(x: Any) -> list[Any]:
    """What each alternative of an operand is to NumPy's promotion: a dtype, or a weak Python type.

    Nothing for an operand that cannot be collapsed.
    """
    if not isinstance(x, Tracer) and not is_number(x):
        return []
    items = [each.item for each in alternatives_of(x)]
    if isinstance(x, Choice) and x.has_data_sizes:
        return []
    return [item.cls if isinstance(item, Number) and item.cls in _WEAK else item.dtype for item in items]


def _combinations(operands: Sequence[Any]) -> list[tuple[Any, ...]]:
    return list(product(*map(_types, operands)))


def _ufunc_operands(
    ufunc: np.ufunc, operands: tuple[Any, ...], keywords: dict[str, Any], *, is_operator: bool
) -> tuple[Any, ...]:
    if len(operands) != ufunc.nin or not set(keywords) <= {"out", "where"} or choices_in(keywords):
        return operands
    if is_operator and _may_be_pythons(operands):
        return operands
    try:
        loops = {ufunc.resolve_dtypes((*x, *[None] * ufunc.nout)) for x in _combinations(operands)}
    except TypeError:
        return operands
    if len(loops) != 1:
        return operands
    pairs = list(zip(operands, loops.pop(), strict=False))
    if ufunc in COMPARISONS.values() and any(_may_not_fit(*pair) for pair in pairs):
        # NumPy compares an int that is out of range, where it would refuse to add it.
        return operands
    return tuple(plain(x, dtype) if isinstance(x, Choice) else x for x, dtype in pairs)


def compared(ufunc: np.ufunc, operands: Sequence[Any]) -> Any:
    """A comparison of real numbers that all fit one dtype is exact whatever their types. Otherwise None."""
    payload = choices_in(operands)[0].payload
    if ufunc not in COMPARISONS.values() or payload is None or payload.dtype.kind == "c":
        return None
    values, are_pythons = [], []
    for operand in operands:
        numbers = [(x.when, x.item) for x in alternatives_of(operand) if isinstance(x.item, Number)]
        if not is_number(operand) or not all(_is_exact_in(payload.dtype, number) for _, number in numbers):
            return None
        values.append(first_true([(when, number.read(payload.dtype)) for when, number in numbers]))
        are_pythons.append([when for when, number in numbers if number.cls in PYTHON_NUMBERS])
    truth = Scalar.holding(apply_loop(ufunc, *values))
    if not all(are_pythons):
        return truth
    is_pythons = any_of([both(*whens) for whens in product(*are_pythons)])
    sides = (~is_pythons, np.bool_), (is_pythons, bool)
    return Choice.among([Alternative(when, Number(cls, truth)) for when, cls in sides])


def _is_exact_in(dtype: DType, number: Number) -> bool:
    if number.cls not in PYTHON_NUMBERS:
        return number.dtype == dtype
    # A run-time int may be wider than its dtype.
    return number.fits(dtype) and not isinstance(number.payload, Composite)


def _may_be_pythons(operands: Sequence[Any]) -> bool:
    """Whether Python's own arithmetic might apply, to which a float64 beside a complex number is a float."""
    numbers = [x for x in operands if is_number(x)]
    types = [{getattr(each.item, "cls", None) for each in alternatives_of(x)} for x in numbers]
    if len(numbers) < len(operands):
        return False
    return complex in types[0] or all(not each.isdisjoint(PYTHON_NUMBERS) for each in types)


def _may_not_fit(x: Any, dtype: DType) -> bool:
    if not isinstance(x, Choice) or dtype.kind not in "iu":
        return False
    ints = [each.item for each in x.alternatives if isinstance(each.item, Number) and each.item.cls is int]
    return not all(number.fits(dtype) for number in ints)


def _promoted_together(operands: tuple[Any, ...]) -> tuple[Any, ...]:
    """For a function that first converts all its operands to their common type, as a ufunc does."""
    given = [x for x in operands if x is not None]
    samples = ([x() if isinstance(x, type) else x for x in each] for each in _combinations(given))
    dtypes = {np.result_type(*each) for each in samples}
    if len(dtypes) != 1 or any(_may_not_fit(x, *dtypes) for x in given):
        return operands
    dtype = dtypes.pop()
    return tuple(plain(x, dtype) if isinstance(x, Choice) else x for x in operands)


def _assigned(array: Tracer, key: Any, value: Any) -> Any:
    """An assignment converts its value to the dtype of the array."""
    if isinstance(array, Choice):
        return value
    is_fancy = any(isinstance(x, Tracer) and not isinstance(x, Scalar) for x in leaves(key))
    if isinstance(value, Choice) and not isinstance(value, Scalar) and _types(value):
        return plain(value, array.dtype)
    return _converted(value, array.dtype, convert if is_fancy and is_number(value) else convert_element)


def _converted(tree: Any, dtype: DType, conversion: Callable[[Any, DType], Value]) -> Any:
    if isinstance(tree, Choice) and not isinstance(tree, Scalar):
        # Which of its arrays is given back as it is may matter.
        return tree
    return substituted(tree, {id(x): plain(x, dtype, conversion) for x in choices_in(tree) if _types(x)})


def _strengthened(arguments: Arguments) -> Arguments:
    """A function of NumPy's can tell a Python float from a float64 only beside a narrower array."""
    given = [x for x in leaves(arguments) if isinstance(x, Tracer | np.ndarray | np.generic)]
    items = [each.item for x in given if isinstance(x, Tracer) for each in alternatives_of(x)]
    dtypes = {x.dtype for x in (*items, *given) if not isinstance(x, Choice)}
    dtypes |= {np.dtype(x) for x in leaves(arguments) if isinstance(x, np.dtype) or _is_scalar_type(x)}

    def is_alike(choice: Choice) -> bool:
        numbers = [x.item for x in choice.alternatives if isinstance(x.item, Number)]
        if len({x.dtype for x in numbers}) != 1 or not isinstance(choice, Scalar):
            return False
        weak, strong = numbers[-1].cls(), numbers[-1].dtype
        return all(np.result_type(x, weak) == np.result_type(x, strong) for x in dtypes)

    alike = [x for x in choices_in(arguments) if is_alike(x)]
    return substituted(arguments, {id(x): plain(x, x.dtype) for x in alike})


def _is_scalar_type(x: Any) -> bool:
    return isinstance(x, type) and np.generic in x.__mro__ and x in np.sctypeDict.values()


def _as_arrays(args: tuple[Any, ...]) -> tuple[Any, ...]:
    def is_numbers(x: Any) -> bool:
        return type(x) in (tuple, list) and all(map(_types, leaves(x))) and bool(choices_in(x))

    return tuple(_as_array(x) if is_numbers(x) else x for x in args)


def _as_array(items: Sequence[Any]) -> Tracer:
    """`np.array(items)`. Its dtype has few alternatives, in however many ways the items' types combine."""
    states: dict[DType, Value | None] = {BOOL: None}
    for leaf in leaves(items):
        following: dict[DType, list[Value | None]] = {}
        for (dtype, when), option in product(states.items(), alternatives_of(leaf)):
            promoted = np.promote_types(dtype, option.item.dtype)
            following.setdefault(promoted, []).append(both(when, option.when))
        states = {dtype: None if len(following) == 1 else any_of(x) for dtype, x in following.items()}

    def widened(choice: Choice, dtype: DType) -> Tracer:
        fitting = [x for x in choice.alternatives if np.can_cast(x.item.dtype, dtype)]
        return finish(first_true([(x.when, _read(x.item, dtype)) for x in fitting]))

    def array(dtype: DType) -> Tracer:
        return asarray(substituted(items, {id(x): widened(x, dtype) for x in choices_in(items)}), dtype)

    arrays = [Alternative(when, array(dtype)) for dtype, when in states.items()]
    return Choice.among(arrays) if len(arrays) > 1 else arrays[0].traced()


def _read(item: Number | Tracer, dtype: DType) -> Value:
    return item.read(dtype) if isinstance(item, Number) else item.read().cast(dtype)
