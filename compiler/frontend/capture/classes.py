"""Answers `type`, `isinstance` and `issubclass` for the objects that stand-ins stand for.

An object's type is guarded already. But an abstract class or a protocol may change its mind about a type, or
look at the object itself, so it is asked again on each call.
"""

from __future__ import annotations

from abc import ABCMeta
from collections.abc import Iterator
from functools import partial
from types import UnionType
from typing import TYPE_CHECKING, Any, Union, get_args, get_origin

import numpy as np

from tenfold.frontend import kinds
from tenfold.frontend.capture import unusual
from tenfold.frontend.capture.equality import ORDERED
from tenfold.frontend.capture.proxies import handler_of
from tenfold.frontend.capture.recorder import Origin
from tenfold.frontend.choices.choice import Choice
from tenfold.frontend.flow.variants import Variant
from tenfold.frontend.registry import Function, lookup
from tenfold.frontend.stand_ins import stand_in_of
from tenfold.frontend.tracer import Tracer
from tenfold.frontend.wrappers import is_proxy

if TYPE_CHECKING:
    from tenfold.frontend.capture.tracing import CapturingTrace


def ask(trace: CapturingTrace, question: Function, /, *args: Any) -> Any:
    if args and type(args[0]) is Variant:
        return args[0]._map(partial(ask, trace, question), *args[1:])
    if args and isinstance(args[0], Choice):
        return args[0].map(partial(ask, trace, question), *args[1:])
    if args and question is not issubclass and (found := stand_in_of(args[0])) is not None:
        return found._type if question is type else ask(trace, issubclass, found._type, *args[1:])
    answer, real = lookup(question) or question, _real(args)
    if question is type and len(args) == 1:
        cls = unusual.type_of(trace, args[0]) if type(args[0]) is Tracer else answer(*real)
        return cls.__base__ if cls in ORDERED.values() else cls
    if question is type or len(args) != 2:
        return answer(*real)
    for cls in _alternatives(real[1]):
        if question is isinstance and cls is np.memmap:
            holds = issubclass(ask(trace, type, args[0]), cls)
        elif _check_of(cls) in (None, type):
            holds = answer(real[0], cls)
        else:
            holds = _ask_again(trace, question, args[0], cls)
        if holds:
            return True
    return False


def _real(value: Any) -> Any:
    if type(value) is tuple:
        return tuple(map(_real, value))
    return handler_of(value).target if is_proxy(value) else value


def _alternatives(classes: Any) -> Iterator[Any]:
    is_union = get_origin(classes) in (Union, UnionType)
    if not (is_union or type(classes) is tuple):
        yield classes
        return
    for each in get_args(classes) if is_union else classes:
        yield from _alternatives(each)


def _check_of(cls: Any) -> type | None:
    """The metaclass that decides what the instances of `cls` are."""
    return kinds.definer(type(cls), "__instancecheck__")


def _ask_again(trace: CapturingTrace, question: Function, subject: Any, cls: Any) -> bool:
    recorder, outside, real = trace.recorder, trace.outside, _real(subject)
    kind = real if question is issubclass else ask(trace, type, subject)
    if cls in getattr(kind, "__mro__", ()) or cls in outside.made_classes or kind in outside.made_classes:
        return (lookup(question) or question)(real, cls)
    if question is issubclass or _check_of(cls) is ABCMeta:
        # What has been registered stays so.
        return issubclass(kind, cls) or recorder.outcome(issubclass, *map(_pinned, (kind, cls)))
    if origin := outside.origin_of(subject):
        return recorder.outcome(isinstance, origin, _pinned(cls))
    if isinstance(real, Tracer):
        real = np.broadcast_to(np.zeros((), real.dtype), real.shape) if kind is np.ndarray else kind()
    return isinstance(real, cls)


def _pinned(cls: Any) -> Origin:
    return Origin.pinned(cls, repr(cls))
