"""Turns the stand-in for a callback back into a real function, which outlives the trace."""

from __future__ import annotations

from collections import deque
from functools import partial
from types import BuiltinMethodType, CellType, CodeType, FunctionType, MethodType
from typing import TYPE_CHECKING, Any

from tenfold.errors import CompileError
from tenfold.frontend import kinds
from tenfold.frontend.capture.functions import Namespace, cell_contents
from tenfold.frontend.capture.host_policy import HostFunction
from tenfold.frontend.capture.proxies import Opaque, handler_of
from tenfold.frontend.capture.recorder import Origin
from tenfold.frontend.capture.source import nested_codes
from tenfold.frontend.tracer import Tracer
from tenfold.frontend.wrappers import is_proxy
from tenfold.runtime.plan import MISSING

if TYPE_CHECKING:
    from tenfold.frontend.capture.outside import Outside


class EscapedObjects:
    """The containers that are left to callbacks. It lasts through all the traces of one call.

    A trace guards all of a container that it reaches, so a callback that appends to a list would have each
    call compile again. The next trace therefore leaves such a list unopened, unless it needs to read it.
    """

    def __init__(self) -> None:
        self._is_sealed: dict[int, bool] = {}
        self._has_news = False

    def holds(self, value: object) -> bool:
        return self._is_sealed.get(id(value), False)

    def seal(self, container: object) -> None:
        if id(container) not in self._is_sealed:
            self._is_sealed[id(container)] = self._has_news = True

    def release(self, container: object) -> None:
        self._is_sealed[id(container)], self._has_news = False, True

    def take_news(self) -> bool:
        """Whether the last trace must be repeated."""
        has_news, self._has_news = self._has_news, False
        return has_news


class Sealed(Opaque):
    """A container that has escaped to a callback, or one of its methods."""

    def refusal(self) -> CompileError:
        owner = kinds.receiver(self.target)
        self.outside.escaped_objects.release(self.target if owner is None else owner)
        return super().refusal()


def real(outside: Outside, value: Any) -> Any:
    """The object outside the trace that `value` stands for. Later calls are guarded to reach the same one."""
    if isinstance(value, Tracer):
        raise CompileError(
            "A callback uses a traced array or number that it is not given.",
            "Pass that value to the callback as an argument.",
        )
    if origin := outside.origin_of(value):
        return _pinned(outside, origin)
    if is_proxy(value):
        return real(outside, handler_of(value).target)
    if type(value) is FunctionType and type(value.__globals__) is Namespace:
        return _function(outside, value)
    if type(value) is FunctionType and "stands_for" in vars(value):
        return real(outside, vars(value)["stands_for"])
    if type(value) is HostFunction and value.method:
        return getattr(real(outside, value.method[0]), value.method[1])
    if type(value) is MethodType:
        return MethodType(real(outside, value.__func__), real(outside, value.__self__))
    if type(value) is BuiltinMethodType and (owner := kinds.receiver(value)) is not None:
        return getattr(real(outside, owner), value.__name__)
    if type(value) is partial:
        keywords = {name: real(outside, x) for name, x in value.keywords.items()}
        return partial(real(outside, value.func), *real(outside, value.args), **keywords)
    if type(value) is tuple:
        return tuple(real(outside, item) for item in value)
    if value is MISSING or kinds.is_constant(value) or kinds.is_user_function(value):
        return value
    raise CompileError(
        f"A callback uses a {type(value).__name__} that the compiled function has made, which exists only "
        "while compiling.",
        "Make it outside the compiled function.",
    )


def _pinned(outside: Outside, origin: Origin) -> Any:
    # A bound method is made anew each time that it is fetched.
    is_method = kinds.receiver(origin.value) is not None
    (outside.recorder.guard_equality if is_method else outside.recorder.guard_identity)(origin)
    seal_within(outside.escaped_objects, origin.value)
    return origin.value


def seal_within(escaped_objects: EscapedObjects, value: Any, seen: set[int] | None = None) -> None:
    seen = set() if seen is None else seen
    if id(value) in seen:
        return
    seen.add(id(value))
    parts: Any = ()
    if isinstance(value, list | dict | set | deque):
        escaped_objects.seal(value)
    elif type(value) is FunctionType:
        parts = (*(value.__closure__ or ()), *(value.__defaults__ or ()))
    elif type(value) is CellType:
        parts = [cell_contents(value)]
    elif type(value) is partial:
        parts = (value.func, *value.args, *value.keywords.values())
    for part in parts:
        seal_within(escaped_objects, part, seen)


def _function(outside: Outside, made: FunctionType) -> FunctionType:
    """For a function that was defined during the trace, and so has hooks in it."""
    code, owner = plain_code(outside, made.__code__)
    cells = dict(zip(made.__code__.co_freevars, made.__closure__ or (), strict=True))

    def real_cell(cell: CellType) -> CellType:
        if origin := outside.origin_of(cell):
            return _pinned(outside, origin)
        contents = cell_contents(cell)
        return CellType() if contents is MISSING else CellType(real(outside, contents))

    closure = tuple(real_cell(cells[name]) for name in code.co_freevars)
    function = FunctionType(code, owner.__globals__, None, real(outside, made.__defaults__), closure)
    function.__kwdefaults__ = {name: real(outside, x) for name, x in (made.__kwdefaults__ or {}).items()}
    return function


def plain_code(outside: Outside, hooked: CodeType) -> tuple[CodeType, FunctionType]:
    """The code as the user wrote it, and the outside function that holds it."""

    def namesakes(function: FunctionType) -> list[CodeType]:
        wanted = hooked.co_qualname, hooked.co_firstlineno
        return [x for x in nested_codes(function.__code__) if (x.co_qualname, x.co_firstlineno) == wanted]

    for origin, copy in outside.copies():
        if type(copy) is FunctionType:
            for candidate, plain in zip(namesakes(copy), namesakes(origin.value), strict=False):
                if candidate is hooked:
                    return plain, origin.value
    raise CompileError(
        f"Tenfold cannot find the code of the callback {hooked.co_qualname}.",
        "Define the callback outside the compiled function.",
    )
