"""Calls of NumPy's and SciPy's functions, and of the few others that the host runs.

In order of preference, a call is compiled, evaluated once while tracing, or made by the host on each call.
"""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np

from tenfold.dialects.affine.sizes import Symbol
from tenfold.frontend import kinds
from tenfold.frontend.capture import constants, labelled, purity, unusual
from tenfold.frontend.capture import host_forms as forms
from tenfold.frontend.capture import host_policy as policy
from tenfold.frontend.capture.proxies import usable
from tenfold.frontend.flow import heap
from tenfold.frontend.flow.retries import FOLDED_CALLS
from tenfold.frontend.flow.variants import Variant, variant_among
from tenfold.frontend.protocols import Protocols
from tenfold.frontend.records import Records, is_plain_record
from tenfold.frontend.registry import F, Function, Unsupported, name_of, native_method
from tenfold.frontend.scalars import concrete
from tenfold.frontend.stand_ins import Marker, stand_in_of
from tenfold.frontend.texts import DeferredText, forced
from tenfold.frontend.tracer import Scalar, Tracer, WideScalar
from tenfold.frontend.trees import map_nested
from tenfold.frontend.wrappers import is_proxy

if TYPE_CHECKING:
    from tenfold.frontend.capture.tracing import CapturingTrace

_REDEFINING = ("resize", "setflags")
"""These change an array itself, and not its elements, which would be lost with the host's copy."""


def compiled(trace: CapturingTrace, function: Any, original: Any, /, *args: Any, **keywords: Any) -> Any:
    """Calls Tenfold's `function`.

    What that cannot take, the host gives to the `original`, if there is one.
    """
    if (variant := variant_among(args, keywords, inside=False)) is not None and original is not None:
        return variant._substituting(partial(compiled, trace, function, original), args, keywords)
    if args and any(original is x for x in labelled.CONVERTERS):
        args = labelled.as_array(args[0]), *args[1:]
    if original in (np.zeros, np.empty) and is_plain_record(dtype := _dtype_among(args, keywords)):
        shape = keywords.get("shape") or args[0]
        return Records.filled(function, tuple(shape) if isinstance(shape, tuple | list) else (shape,), dtype)
    name = getattr(function, "__name__", "")

    def argument(value: Any) -> Any:
        if type(value) in (tuple, list) and any(is_proxy(x) or type(x) is DeferredText for x in value):
            return type(value)(map(argument, value))
        if type(value) is np.ndarray:
            return trace.hooks.operand(value)
        value = str(value) if type(value) is DeferredText else usable(value)
        return value if name == "view" else unusual.native(trace, value)

    if (
        args
        and isinstance(args[0], Tracer)
        and function is vars(Protocols).get(name)
        and name not in _REDEFINING
    ):
        original = getattr(np.ndarray if type(args[0]) is not Scalar else args[0].python_type, name, None)
    is_hosted = original is not None and policy.is_hosted(original)
    takes_objects = kinds.home(original).startswith("scipy.sparse")
    if takes_objects or not (is_hosted and any(map(_is_on_host, _leaves(args, keywords)))):
        regions = len(trace.flow.open)
        try:
            return function(*map(argument, args), **{key: argument(x) for key, x in keywords.items()})
        except Unsupported:
            if not is_hosted:
                raise
            del trace.flow.open[regions:]
    return _call_unlowered(trace, original, False, args, keywords)


def foreign(trace: CapturingTrace, function: Any) -> Function:
    """What to call for a function that Tenfold does not implement."""
    if kind := policy.clock_type(function):
        return lambda: trace.host.call(function, (), {}, promise=forms.NumberForm(kind))
    if not policy.is_hosted(function):
        raise purity.once_only(function)
    return policy.HostFunction(partial(_call_foreign, trace, function))


def _call_foreign(
    trace: CapturingTrace, function: Any, is_statement: bool, /, *args: Any, **keywords: Any
) -> Any:
    owner = kinds.receiver(function)
    subject, name = (function, "__call__") if owner is None else (owner, function.__name__)
    if native := native_method(type(subject), name):
        try:
            return native(subject, *args, **keywords)
        except Unsupported:
            pass
    return _call_unlowered(trace, function, is_statement, args, keywords)


def _call_unlowered(
    trace: CapturingTrace, function: Any, is_statement: bool, args: Any, keywords: Any
) -> Any:
    if not purity.is_listed(function) or purity.is_of_the_global_generator(function):
        return trace.host.call(function, args, keywords, is_statement=is_statement)
    if _is_better_folded(trace, function, _leaves(args, keywords)):
        try:
            return constants.evaluate(trace, function, *forced(args), **forced(keywords))
        except (constants.NotFolded, purity.Impure):
            pass
    return on_host(trace, function, args, keywords, is_statement=is_statement)


def on_host(
    trace: CapturingTrace, function: Any, args: Any, keywords: Any, *, is_statement: bool = False
) -> Any:
    owner = kinds.receiver(function)
    subject = function if owner is None else owner
    if not (isinstance(subject, type) or kinds.is_stateless(subject) or kinds.is_immutable(subject)):
        raise trace.flow.made_too_early(subject)
    is_pure = purity.is_listed(function)
    return trace.host.call(
        function, args, keywords, is_pure=is_pure, is_statement=is_statement, label=name_of(function)
    )


def _dtype_among(args: Any, keywords: Any) -> np.dtype[Any]:
    given = args[1] if len(args) > 1 else keywords.get("dtype")
    return np.dtype(concrete(given) if isinstance(given, list | dict | str | np.dtype) else None)


def _leaves(args: Any, keywords: Any) -> list[Any]:
    found: list[Any] = []
    map_nested(found.append, (args, keywords), (slice,))
    return found


def _is_on_host(x: Any) -> bool:
    return not isinstance(stand_in_of(x), Marker | DeferredText | Variant | None)


def _is_better_folded(trace: CapturingTrace, function: Any, leaves: list[Any]) -> bool:
    """Whether its arguments are known, and likely to be the same on the next call."""
    is_likely = not (purity.is_random(function) and kinds.receiver(function) is None)
    for x in leaves:
        if type(x) is DeferredText:
            continue
        if stand_in_of(x) is not None or heap.marker_of(x):
            return False
        for value in (
            x._inputs() if isinstance(x, WideScalar) else [x.read()] if isinstance(x, Tracer) else ()
        ):
            if (sources := trace.sources(value)) is None:
                if trace.is_hidden_by_loops(value):
                    trace.flow.last_resorts.add(FOLDED_CALLS)
                    return trace.flow.retries.is_treated(FOLDED_CALLS)
                return False
            is_likely &= all(
                isinstance(each, Symbol) or isinstance(each.value, int | np.integer) for each in sources
            )
    is_numerical = kinds.package(kinds.home(function)) in ("numpy", "scipy", "random")
    if is_likely or not is_numerical or trace.flow.retries.is_treated(FOLDED_CALLS):
        return True
    trace.flow.last_resorts.add(FOLDED_CALLS)
    return False


def traces_as(traced: Function) -> Callable[[F], F]:
    """Says what compiled code calls in place of one of Tenfold's own functions."""

    def mark(function: F) -> F:
        vars(function)["traces_as"] = traced
        return function

    return mark
