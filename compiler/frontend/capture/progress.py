"""tqdm's progress bars.

The host keeps the bar, and a loop tells it of its progress about a thousand times.
"""

from __future__ import annotations

import sys
from collections.abc import Iterator, Sized
from functools import partial
from typing import TYPE_CHECKING, Any, Self

from tenfold.frontend.capture import host_forms as forms
from tenfold.frontend.capture.host_arguments import Reader
from tenfold.frontend.flow import sequences
from tenfold.frontend.flow.sequences import DeferredCall, Progression, Steps
from tenfold.frontend.registry import Function
from tenfold.frontend.stand_ins import StandIn

if TYPE_CHECKING:
    from tenfold.frontend.capture.tracing import CapturingTrace

_UPDATES = 1000
_STATEMENTS = frozenset((
    "clear", "close", "refresh", "reset", "set_description", "set_description_str", "set_postfix",
    "set_postfix_str", "unpause", "update", "write",
))  # fmt: skip


def class_behind(function: Any) -> type | None:
    """For tqdm's classes, and for the `trange` beside each."""
    if (module := sys.modules.get("tqdm.std")) is None:
        return None
    if getattr(function, "__name__", None) in ("trange", "tnrange") and function.__module__.startswith(
        "tqdm"
    ):
        return function.__globals__["tqdm"]
    return function if isinstance(function, type) and issubclass(function, module.tqdm) else None


def start(trace: CapturingTrace, function: Any, /, *args: Any, **options: Any) -> Progress:
    cls = class_behind(function)
    assert cls is not None
    if cls is function:
        iterable, args = (args[0], args[1:]) if args else (options.pop("iterable", None), ())
    else:
        iterable, args = trace.flow.iterable(range, *args), ()
    steps = None if iterable is None else sequences.steps_of(trace, iterable)
    if len(args) < 2 and options.get("total") is None and (steps or isinstance(iterable, Sized)):
        is_call = type(iterable) is DeferredCall and not steps
        options["total"] = sequences.as_python(steps.length) if steps else None if is_call else len(iterable)
    promise = forms.ObjectForm(cls, cls(disable=True), is_real=True)
    bar = trace.host.call(cls, (None, *args), options, reader=Reader.PRINTER, promise=promise, label="tqdm")
    return Progress(trace, bar, iterable, steps)


class Progress(StandIn):
    def __init__(self, trace: CapturingTrace, bar: Any, iterable: Any, steps: Steps | None) -> None:
        vars(self).update(_trace=trace, _bar=bar, _iterable=iterable, _inner=steps)

    @property
    def _type(self) -> type:
        return self._bar.__class__

    @property
    def _members(self) -> tuple[Any, ...]:
        return (self._bar,)

    def _truth(self) -> bool:
        return True

    def decompose(self) -> tuple[Function, tuple[Any, ...]]:
        return (lambda bar: bar), (self._bar,)

    def _tell(self, function: Function, /, *args: Any, **keywords: Any) -> None:
        self._trace.host.show(function, self._bar, *args, label="tqdm", **keywords)

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_"):
            raise AttributeError(name)
        return (
            partial(self._tell, getattr(self._type, name))
            if name in _STATEMENTS - {"write"}
            else getattr(self._bar, name)
        )

    def __setattr__(self, name: str, value: Any) -> None:
        self._tell(setattr, name, value)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def _steps(self) -> Steps | None:
        if (inner := self._inner) is None:
            return None
        interval = self._trace.call(max, sequences.as_python(inner.length) // _UPDATES, 1)

        def item(ints: Iterator[Any]) -> Any:
            found, done = inner.item(ints), next(ints)
            self._trace.branch(done % interval == 0, lambda: self._tell(_advance, done), lambda: None)
            return found

        return inner._replace(progressions=(*inner.progressions, Progression(0, 1)), item=item)

    def __iter__(self) -> Iterator[Any]:
        for item in sequences.evaluated(self._trace, self._iterable):
            yield item
            self.update()
        self.close()

    def _after_loop(self, is_complete: Any) -> None:
        self._tell(_finish, is_complete)


def _advance(bar: Any, done: int) -> None:
    if not bar.disable:
        bar.update(bar.initial + done - bar.n)


def _finish(bar: Any, is_complete: bool) -> None:
    if is_complete and not bar.disable and bar.total is not None:
        bar.update(bar.total - bar.n)
    bar.close()
