"""Applies an operation to each alternative of a choice."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial
from typing import Any, NoReturn, TypeAlias

import numpy as np

from tenfold.dialects.affine.sizes import is_from_data
from tenfold.dialects.ten import BindSizeOp, ContractOp, ConvolveOp, LibraryOp, Value
from tenfold.errors import CompileError
from tenfold.frontend.blocks import TracedBlock
from tenfold.frontend.choices.alternatives import PYTHON_NUMBERS, Alternative, Number
from tenfold.frontend.choices.choice import MOST_ALTERNATIVES, Choice, alternatives_of
from tenfold.frontend.choices.collapsing import collapsed, compared
from tenfold.frontend.choices.operands import choices_in, count_combinations, leaves, substituted, tag_of
from tenfold.frontend.choices.speculation import Speculated, merge, merge_numbers, speculate, too_many
from tenfold.frontend.promotion import convert
from tenfold.frontend.protocols import Protocols
from tenfold.frontend.registry import Function
from tenfold.frontend.trace import current_trace, escaped
from tenfold.frontend.tracer import PythonScalar, Scalar, Tracer

Case: TypeAlias = tuple[Value, Callable[[], Any]]

_EXPENSIVE = ContractOp, ConvolveOp, LibraryOp, BindSizeOp


def dispatch(names: Sequence[Any], function: Function, args: tuple[Any, ...], keywords: Any) -> Any:
    """`names` are the objects under which `function` is known. The last but one asks interceptors first."""
    if names[0] in (min, max):
        return function(*args, **keywords)
    if any(x.storage.stale for x in choices_in((args, keywords))):
        raise escaped()
    if names[0] is Protocols._operate and not keywords and (truth := compared(args[0], args[1:])) is not None:
        return truth
    args, keywords = collapsed(names[0], args, keywords)
    if not (choices := choices_in((args, keywords))):
        return names[-2](*args, **keywords)
    if count_combinations(choices) > MOST_ALTERNATIVES:
        raise too_many()
    return distribute(choices[0], names[-2], args, keywords)


def distribute(choice: Choice, function: Function, args: tuple[Any, ...], keywords: Any) -> Any:
    """Calls `function` with each alternative in the place of `choice`, and joins the results."""
    if choice.storage.stale:
        raise escaped()
    group = [x for x in choices_in((args, keywords)) if tag_of(x) == tag_of(choice)]

    def call(stand_in: Callable[[Choice], Any]) -> Any:
        given, named = substituted((args, keywords), {id(x): stand_in(x) for x in group})
        return function(*given, **named)

    operands = [x for x in leaves((args, keywords)) if isinstance(x, Tracer)]
    is_alone = all(x is choice for x in operands)
    cases: list[Any] = [
        (x.when, partial(call, partial(_stand_in, position=n, prefers_literal=is_alone)))
        for n, x in enumerate(choice.alternatives)
    ]
    is_open = any(is_from_data(*x.window.shape) for x in operands)
    if is_open or not (
        all(isinstance(x, Scalar) for x in operands) or all(_is_cheap(run) for _, run in cases)
    ):
        result = branch(cases)
    elif is_alone and isinstance(choice, Scalar):
        result = _merge_sharing(choice, _without_errors(speculate(cases)), call)
    else:
        result = merge(_without_errors(speculate(cases)))
    # `x += 1` and `np.asarray(x)` give the very array that they are given.
    return next((x for x in group if _has_same_arrays(x, result)), result)


def _stand_in(choice: Choice, position: int, prefers_literal: bool) -> Any:
    if not isinstance(item := choice.alternatives[position].item, Number):
        return item
    return item.literal if prefers_literal and item.literal is not None else item.simplest()


def _has_same_arrays(choice: Choice, result: Any) -> bool:
    items = [x.item for x in result.alternatives] if isinstance(result, Choice) else []
    return list(map(id, items)) == [id(x.item) for x in choice.alternatives]


def _is_cheap(run: Callable[[], Any]) -> bool:
    """Whether it can run for nothing: it writes nothing, and its work is that of a pass over its operands."""
    trial = TracedBlock(current_trace())
    try:
        with trial.entered():
            run()
    except CompileError:
        raise
    except Exception:
        return not trial.written
    is_safe = not (trial.written or trial.scope.answers != current_trace().scope.answers)
    return is_safe and not any(op.regions or isinstance(op, _EXPENSIVE) for op in trial.block.ops)


def branch(cases: Sequence[Case]) -> Any:
    (when, run), *others = cases
    if not others:
        return run()
    return current_trace().branch(PythonScalar.holding(when), run, partial(branch, others))


def _without_errors(outcomes: list[Speculated]) -> list[Speculated]:
    """The program raises the error of an alternative if that is chosen."""
    failed = [x for x in outcomes if x.error is not None]
    is_one_error = len({type(x.error) for x in failed}) == 1
    for outcome in failed:
        if len(failed) == len(outcomes) and (is_one_error or outcome is failed[-1]):
            _raise(outcome.error)
        # The failure may become a branch, where an enclosing speculation could not excuse it afterwards.
        trace = current_trace()
        is_chosen = outcome.when if trace.predicate is None else outcome.when & trace.predicate
        trace.fail_unless(PythonScalar.holding(~is_chosen), partial(_raise, outcome.error))
    return [x for x in outcomes if x.error is None]


def _raise(error: Any) -> NoReturn:
    raise error


def _merge_sharing(choice: Choice, outcomes: list[Speculated], call: Callable[[Any], Any]) -> Any:
    """Like `merge`, where a literal that shared a payload with a NumPy scalar may go on sharing it.

    If `h` is 0 or an int64, `h * 31` is 0 or an int64. One product serves both, since 0 as an int64 gives 0.
    """
    numbers = [x.item for x in choice.alternatives if isinstance(x.item, Number)]
    results = [x.result for x in outcomes]
    if len(results) != 2 or len(numbers) != 2 or type(results[0]) is not Scalar:
        return merge(outcomes)
    (host, guest), (hosted, literal) = numbers, results
    if guest.literal is None or guest.payload is not host.payload or type(literal) not in PYTHON_NUMBERS:
        return merge(outcomes)
    trace, result = current_trace(), Number.of(literal)
    with suppress(ArithmeticError, ValueError), TracedBlock(trace).entered():
        found = trace.constant(call(lambda _: Scalar.holding(convert(guest.literal, host.dtype))).read())
        wanted = np.asarray(literal, hosted.dtype) if result.fits(hosted.dtype) else None
        if found is not None and wanted is not None and found.tobytes() == wanted.tobytes():
            result = replace(result, payload=hosted)
    sides = alternatives_of(hosted), [Alternative(None, result)]
    return merge_numbers([(x.when, side) for x, side in zip(outcomes, sides, strict=True)])
