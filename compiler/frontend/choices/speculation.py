"""Traces several alternatives side by side, without a branch, and selects among their results.

This is if-conversion: each alternative's operations run whether it is chosen or not, and only its checks are
predicated. So nothing here may write.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

from xdsl.ir import Operation

from tenfold.dialects.ten import CheckOp, IRBuilder, Value
from tenfold.errors import CompileError
from tenfold.frontend.affine import number_of
from tenfold.frontend.choices.alternatives import (
    LIMBS,
    Alternative,
    Number,
    any_of,
    both,
    contents,
    first_true,
    holding,
    int_among,
    is_number,
    slots_for,
)
from tenfold.frontend.choices.choice import MOST_ALTERNATIVES, Choice, alternatives_of
from tenfold.frontend.integers.arithmetic import exact
from tenfold.frontend.integers.tracer import WideInteger, as_python, as_tracer, expression_of, select
from tenfold.frontend.promotion import python_type_of
from tenfold.frontend.trace import current_trace
from tenfold.frontend.tracer import PythonScalar, Scalar, Tracer


@dataclass
class Speculated:
    when: Value
    result: Any = None
    error: Exception | None = None
    ops: Sequence[Operation] = ()


def choose(condition: Value, chosen: Any, otherwise: Any) -> Any:
    """`chosen if condition else otherwise`, for numbers of any types."""
    if all(not isinstance(x, Choice) and python_type_of(x) is int for x in (chosen, otherwise)):
        return select(condition, chosen, otherwise)
    return merge(speculate([(condition, lambda: chosen), (~condition, lambda: otherwise)]))


def speculate(cases: Sequence[tuple[Value, Callable[[], Any]]]) -> list[Speculated]:
    """Trace each function, under its condition. Exactly one of the conditions holds."""
    outcomes = [_traced(when, run) for when, run in cases]
    checks = [[op for op in x.ops if isinstance(op, CheckOp)] for x in outcomes]
    # Checks that every alternative makes need no tag.
    if len({tuple(map(_meaning, each)) for each in checks}) > 1:
        for outcome, each in zip(outcomes, checks, strict=True):
            for check in each:
                assert check.parent is not None
                builder = IRBuilder(check.parent, before=check)
                builder.location = check.location
                excused = builder.wrap(check.operands[0]) | ~builder.wrap(outcome.when.handle)
                check.operands[0] = excused.handle
    return outcomes


def _traced(when: Value, run: Callable[[], Any]) -> Speculated:
    trace, outcome = current_trace(), Speculated(when)
    assert isinstance(trace.builder, IRBuilder)
    block, scope = trace.builder.block, trace.scope
    around = scope.certain, trace.memo, trace.predicate
    last = block.last_op
    # What is checked here is not checked for the code that follows.
    scope.certain, trace.memo = False, dict(trace.memo)
    trace.predicate = both(when, trace.predicate)
    try:
        outcome.result = _evaluated(run())
    except CompileError:
        raise
    except Exception as error:
        outcome.error = error
    finally:
        scope.certain, trace.memo, trace.predicate = around
    outcome.ops = list(_following(block.first_op if last is None else last.next_op))
    return outcome


def _following(op: Operation | None) -> Iterator[Operation]:
    while op is not None:
        yield op
        op = op.next_op


def _evaluated(result: Any) -> Any:
    """Reading a Python number may take a check, which must come under the predicate too."""
    if type(result) in (tuple, list):
        return type(result)(map(_evaluated, result))
    if not isinstance(result, PythonScalar) or isinstance(result, Choice):
        return result
    if isinstance(result, WideInteger):
        return result if result.expression.interval.is_bounded else as_python(exact(result.expression))
    constant = current_trace().constant(result.read())
    return result if constant is None else constant.item()


def _meaning(check: CheckOp) -> tuple[Any, ...]:
    builder: Any = current_trace().builder
    return check.error, number_of(builder.wrap(check.operands[0]))


def merge(outcomes: Sequence[Speculated]) -> Any:
    """One object that stands for the result of whichever outcome holds."""
    first, *others = results = [x.result for x in outcomes]
    if all(x is first for x in others):
        return first
    if all(map(is_number, results)):
        return merge_numbers([(x.when, alternatives_of(x.result)) for x in outcomes])
    if all(isinstance(x, Tracer) and not isinstance(x, Scalar) for x in results):
        return _merge_arrays(outcomes)
    if all(isinstance(x, tuple | list) and (type(x), len(x)) == (type(first), len(first)) for x in results):
        items = [merge([replace(x, result=x.result[n]) for x in outcomes]) for n in range(len(first))]
        return items if isinstance(first, list) else tuple.__new__(type(first), items)
    if not any(isinstance(x, Tracer | tuple | list) for x in results) and all(x == first for x in others):
        return first
    current_trace().sources(outcomes[0].when)
    raise CompileError(
        f"This is {' or '.join(dict.fromkeys(map(repr, results)))}, as array data decides.",
        "Give the operand one type, as with float(x) or x.astype(dtype).",
    )


def merge_numbers(sides: Sequence[tuple[Value, Sequence[Alternative]]]) -> Any:
    slots = slots_for(x.item for _, each in sides for x in each if isinstance(x.item, Number))
    payloads: dict[Any, Scalar] = {}

    def when(cls: type) -> Value:
        pairs = ((outer, x) for outer, each in sides for x in each)
        return any_of([both(outer, x.when) for outer, x in pairs if getattr(x.item, "cls", None) is cls])

    for slot in slots:
        if slot.carrier is LIMBS:
            *others, (_, chosen) = [(when, x) for when, each in sides if (x := int_among(each)) is not None]
            for condition, other in reversed(others):
                chosen = select(condition, other, chosen)
            if len(slots) > 1 and isinstance(chosen, WideInteger):
                # An int that was not chosen must not grow on, and overflow.
                chosen = select(when(int), chosen, 0)
            payloads[LIMBS] = as_tracer(expression_of(chosen))
        elif slot.carrier is not None and slot.carrier not in payloads:
            found = [(when, contents(each, slots, slot.carrier)) for when, each in sides]
            options = _numbered([(when, x) for when, x in found if x is not None])
            payloads[slot.carrier] = holding(slot.cls, first_true(options))
    numbers = [Number(x.cls, payloads.get(x.carrier), x.literal) for x in slots]
    if len(numbers) == 1:
        return numbers[0].traced()

    return Choice.among([Alternative(when(number.cls), number) for number in numbers])


def _numbered(options: Sequence[tuple[Value, Value]]) -> list[tuple[Value | None, Value]]:
    """With one value for all those that are the same expression."""
    known: dict[int, Value] = {}
    return [(when, known.setdefault(number_of(value), value)) for when, value in options]


def _merge_arrays(outcomes: Sequence[Speculated]) -> Tracer:
    """New arrays of one type become one. Any other keeps its identity, as an alternative of its own."""
    groups: dict[Any, list[tuple[Value | None, Tracer]]] = {}
    for outcome in outcomes:
        for alternative in alternatives_of(outcome.result):
            array = alternative.traced()
            key = (array.shape, array.dtype, array.strides) if _is_new(array, outcome) else id(array)
            groups.setdefault(key, []).append((both(outcome.when, alternative.when), array))

    def merged(options: list[tuple[Value | None, Tracer]]) -> Tracer:
        if all(x is options[0][1] for _, x in options):
            return options[0][1]
        return Tracer.fresh(first_true([(when, x.read()) for when, x in options]), options[0][1:], "K")

    if len(groups) == 1:
        return merged(*groups.values())
    if len(groups) > MOST_ALTERNATIVES:
        raise too_many()
    return Choice.among([Alternative(any_of([w for w, _ in x]), merged(x)) for x in groups.values()])


def _is_new(array: Tracer, outcome: Speculated) -> bool:
    """Whether nothing else can share its memory. A view has steps, or the value of an older storage."""
    if array.window.steps or not array.writeable:
        return False
    return not array.storage.written and array.storage.value.handle.owner in outcome.ops


def too_many() -> CompileError:
    return CompileError(
        f"Array data chooses the types of this operation's operands in over {MOST_ALTERNATIVES} ways.",
        "Give each one type, as with float(x) or x.astype(dtype).",
    )
