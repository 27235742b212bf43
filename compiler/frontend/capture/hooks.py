"""What rewritten code calls, and what code without source gets instead.

Code without source has no hooks in it. It is handed proxies for the modules, classes and objects that
rewritten code would pass through `owner` and `callee`, and so it is followed nearly as far.
"""

from __future__ import annotations

import builtins
import enum
from collections.abc import Callable
from functools import lru_cache
from types import CodeType, FrameType, FunctionType, ModuleType
from typing import TYPE_CHECKING, Any

import numpy as np

from tenfold.frontend import kinds, texts
from tenfold.frontend.capture import calls, formatting, unusual, veil
from tenfold.frontend.capture.borrowing import share
from tenfold.frontend.capture.functions import Namespace
from tenfold.frontend.capture.host_policy import HostFunction
from tenfold.frontend.capture.identities import Members, are_one_number, real_if_nan
from tenfold.frontend.capture.objects import Instance, Super
from tenfold.frontend.capture.proxies import SPECIAL_METHODS, ProxyHandler, handler_of
from tenfold.frontend.capture.recursion import Recursions
from tenfold.frontend.capture.source import compares_identities, has_hooks
from tenfold.frontend.containers.static import Compared, Subscripted
from tenfold.frontend.flow.variants import Variant, variant_among
from tenfold.frontend.stand_ins import HOLDERS, marker_of, stand_in_of
from tenfold.frontend.texts import forced
from tenfold.frontend.tracer import PythonScalar, Scalar, Tracer, array_problem
from tenfold.frontend.wrappers import is_proxy, unwrapped

if TYPE_CHECKING:
    from tenfold.frontend.capture.tracing import CapturingTrace


class Hooks:
    truth_type = bool
    """For patterns, where the user's `bool` may mean something else."""

    def __init__(self, trace: CapturingTrace) -> None:
        self._trace, self.flow, self.unwinder = trace, trace.flow, trace.unwinder
        self.recursions = Recursions(trace)
        self._function_attributes: dict[FunctionType, Any] = {}

    def callee(self, function: Any) -> Callable[..., Any]:
        """What to call in place of `function`."""
        return calls.resolve(self._trace, function)

    def owner(self, value: Any) -> Any:
        """What to read or write an attribute of in place of `value`."""
        kind, outside = type(value), self._trace.outside
        if kind is Tracer:
            return unusual.owner(self._trace, value)
        if isinstance(value, Tracer) or is_proxy(value):
            return value
        if kind is np.ndarray:
            return self.operand(value)
        if kind is super:
            return Super(outside, value).proxy
        if kind is FunctionType and (origin := outside.origin_of(value)):
            if value not in self._function_attributes:
                self._function_attributes[value] = Instance(outside, origin).proxy
            return self._function_attributes[value]
        is_enumerated = kinds.is_user_enumeration(value) or kinds.is_user_enumeration(kind)
        if kind is ModuleType or kinds.is_user_class(value) or is_enumerated:
            return outside.proxy(value)
        return outside.proxy(value) if kinds.is_user_class(kind) and not isinstance(value, type) else value

    def veiled_owner(self, value: Any, name: str) -> Any:
        """`owner`, for an attribute that tracers have for their own use."""
        unusual.require_not_of_a_file(self._trace, value, name)
        veil.require_visible(value, name)
        return self.owner(value)

    def operand(self, value: Any) -> Any:
        """What an operator, a subscript, a loop or a `with` acts on in place of `value`."""
        kind: Any = type(value)
        if kind is np.ndarray and not array_problem(value):
            # Code that the trace does not follow has given this array, and may still hold it.
            return share(self._trace.adopt(value), value)
        if kind in HOLDERS:
            return value if (view := self._trace.containers.view(value)) is None else view
        return self._trace.outside.proxy(value) if _has_special_methods(kind) else value

    def table(self, value: Any) -> Any:
        """What to look up a computed index in, in place of `value`."""
        return Subscripted(value) if type(value) in (tuple, *HOLDERS) else self.operand(value)

    def compared(self, value: Any) -> Any:
        """What stands to the left of a comparison in place of `value`."""
        is_ordinary = type(value) in (tuple, list) and not marker_of(value)
        return Compared(value) if is_ordinary else self.operand(value)

    def subject(self, value: Any) -> Any:
        """What `match` looks at in place of `value`."""
        if type(value) is Variant:
            value._undecided()
        return value if not marker_of(value) else list(self.operand(value))

    def set_of(self, members: list[Any]) -> Any:
        return self._trace.call(set, members)

    def dict_of(self, pairs: list[Any]) -> Any:
        return self._trace.call(dict, pairs)

    def statement(self, function: Callable[..., Any]) -> Callable[..., Any]:
        """What to call in place of a callee whose result is dropped."""
        return function.as_statement if type(function) is HostFunction else function

    def field(self, value: Any, conversion: int, specification: Any) -> Any:
        """A field of an f-string."""
        return formatting.text(self._trace, texts.formatted, value, conversion, specification)

    def text(self, *pieces: Any) -> Any:
        """An f-string."""
        return formatting.text(self._trace, texts.joined, *pieces)

    def template(self, value: Any) -> Any:
        """What stands to the left of `%` in place of `value`."""
        return formatting.Template(self._trace, value) if type(value) in (str, texts.DeferredText) else value

    def class_of(self, value: Any) -> Any:
        """`value.__class__`."""
        if type(value) is Variant:
            return value._map(self.class_of)
        if isinstance(value, Tracer):
            return unusual.type_of(self._trace, value)
        return found._type if (found := stand_in_of(value)) is not None else self.owner(value).__class__

    def identity(self, value: Any) -> Any:
        """What `is` compares in place of `value`."""
        if type(value) is PythonScalar and value.python_type is bool:
            return bool(value)
        return unwrapped(value)

    def _as_asked(self, holds: Any, is_positive: bool) -> Any:
        return holds if is_positive else self.flow.negation(holds)

    def is_constant(self, left: Any, right: Any, is_positive: bool = True) -> Any:
        """`left is right`, or its opposite, where one is a literal such as None."""
        if (variant := variant_among((left, right), {}, inside=False)) is not None:
            return variant._substituting(self.is_constant, (left, right, is_positive), {})
        return (self.identity(left) is self.identity(right)) is is_positive

    def identical(self, left: Any, right: Any, is_positive: bool = True) -> Any:
        """`left is right`, or its opposite."""
        if (variant := variant_among((left, right), {}, inside=False)) is not None:
            return variant._substituting(self.identical, (left, right, is_positive), {})
        if isinstance(left, Scalar) or isinstance(right, Scalar):
            return are_one_number(self._trace, left, right) is is_positive
        left, right = self.identity(left), self.identity(right)
        if left is not right and type(left) is type(right):
            self._trace.containers.require_identity(left)
            self._trace.containers.require_identity(right)
        if isinstance(left, Tracer) and isinstance(right, Tracer):
            return (self.flow.identified(left) is self.flow.identified(right)) is is_positive
        if left is not right:
            self._trace.lineage.require_distinct(left, right)
        return (left is right) is is_positive

    def contains(self, item: Any, container: Any, is_positive: bool) -> Any:
        """`item in container`, or its opposite."""
        if (holds := self._trace.containers.contains(container, item := self.operand(item))) is None:
            is_plain = type(container) in (tuple, list, set, frozenset, dict)
            holds = forced(item) in (Members(self._trace, container) if is_plain else self.operand(container))
        return self._as_asked(self.flow.truth(holds), is_positive)

    def imported(self, *args: Any, **keywords: Any) -> Any:
        """`__import__`. Python's own C code calls this too, but ignores what it gives."""
        return self._trace.outside.proxy(builtins.__import__(*args, **keywords))

    def build_class(self, body: Any, name: str, *bases: Any, **keywords: Any) -> Any:
        made = builtins.__build_class__(body, name, *map(unwrapped, bases), **keywords)
        self._trace.outside.made_classes.add(made)
        return made

    # For handlers and namespaces

    def handler(self, value: Any) -> ProxyHandler | None:
        return handler_of(owner) if is_proxy(owner := self.owner(value)) else None

    def for_frame(self, value: Any, frame: FrameType) -> Any:
        return self.for_code(value, frame.f_code) if type(frame.f_globals) is Namespace else value

    def for_code(self, value: Any, code: CodeType) -> Any:
        """`value` as the user's `code` should see it."""
        if has_hooks(code) or type(value) is FunctionType or is_proxy(value):
            return value
        if marker_of(value):
            return self.operand(value)
        if type(value) is PythonScalar and compares_identities(code):
            return real_if_nan(self._trace, value)
        if isinstance(value, Tracer):
            return value
        if isinstance(value, enum.Enum):
            needs_proxy = _has_methods(type(value)) and not compares_identities(code)
            return self._trace.outside.proxy(value) if needs_proxy else value
        if not isinstance(value, type):
            is_mere_container = isinstance(value, tuple | list | dict) and not _has_methods(type(value))
            return value if is_mere_container or isinstance(value, BaseException) else self.owner(value)
        if issubclass(value, BaseException):
            return value
        # With a proxy for a library's class, `x.dtype.type is np.float32` would go wrong in silence.
        keeps_identity = compares_identities(code) and value not in (object, super)
        return self.owner(value) if keeps_identity else self._trace.outside.proxy(value)


def _has_methods(cls: type) -> bool:
    members = (
        x for base in cls.__mro__ if not kinds.is_library(base.__module__) for x in vars(base).values()
    )
    return any(kinds.is_user_function(x) or isinstance(x, property) for x in members)


def _has_special_methods(cls: type) -> bool:
    return _is_users_kind(cls) and _defines_special_methods(cls, kinds.member_counts(cls))


@lru_cache(maxsize=1024)
def _is_users_kind(cls: type) -> bool:
    return kinds.is_user_class(cls) and not issubclass(cls, type)


@lru_cache(maxsize=1024)
def _defines_special_methods(cls: type, counts: tuple[int, ...]) -> bool:
    members = (kinds.class_member(cls, name) for name in SPECIAL_METHODS)
    return any(kinds.is_user_function(x) or isinstance(x, kinds.Inlined) for x in members)
