"""The stand-in for a library's object, whose methods, attributes and operators are host calls."""

from __future__ import annotations

import copy
import operator
from collections.abc import Callable, Collection, Hashable, Iterator, Sequence
from contextlib import suppress
from functools import cached_property, partial, reduce
from typing import TYPE_CHECKING, Any, cast

import numpy as np

from tenfold.errors import CompileError
from tenfold.frontend import kinds
from tenfold.frontend.capture import host_forms as forms
from tenfold.frontend.capture import host_policy as policy
from tenfold.frontend.capture.host_session import object_of
from tenfold.frontend.capture.proxies import ProxyHandler
from tenfold.frontend.capture.recorder import Origin
from tenfold.frontend.flow.sequences import Progression, Steps
from tenfold.frontend.protocols import ARITHMETIC
from tenfold.frontend.registry import Function, Unsupported, native_method
from tenfold.frontend.stand_ins import StandIn
from tenfold.frontend.tracer import PythonScalar, Tracer
from tenfold.runtime.foreign import state_address
from tenfold.runtime.plan import MISSING

if TYPE_CHECKING:
    from tenfold.dialects.ten import Value
    from tenfold.frontend.capture.outside import Outside

_FOR_PYTHON: dict[str, Any] = {
    "__len__": len,
    "__bool__": bool,
    "__int__": int,
    "__float__": float,
    "__index__": operator.index,
}
"""Python wants a real number of these."""
_OPERATORS = {"__divmod__": divmod, "__round__": round, "__next__": next}


class HostObject(ProxyHandler, StandIn):
    """One from outside has an `origin`.

    One that a host call has made has a handle, and an example as `target`.
    """

    is_outer = True
    origin: Any

    def __init__(
        self,
        outside: Outside,
        target: Any,
        parts: tuple[Any, ...] = (),
        *,
        is_real: bool,
        origin: Origin | None = None,
    ) -> None:
        super().__init__(outside, target)
        self._trace, self.origin, self._is_real, self._own_parts = outside.trace, origin, is_real, parts
        self._held: list[tuple[Tracer, Value]] = []
        self.has_state_outside = is_real or isinstance(target, policy.STATEFUL)

    @cached_property
    def example(self) -> Any:
        """An object like it that may be tried, or None."""
        if not policy.may_be_tried(self.target):
            return None
        with suppress(Exception):
            return copy.deepcopy(self.target) if self._is_real else self.target
        return None

    @property
    def handle(self) -> PythonScalar:
        if not self.origin:
            return self._own_parts[0]
        position = self._trace.frames.position_of(self.origin)
        return PythonScalar.holding(self._trace.builder.constant(-1 - position, forms.HANDLE))

    @cached_property
    def address(self) -> PythonScalar:
        """Of a generator's state."""
        if not self.origin:
            return self._own_parts[1]
        trace = self._trace
        trace.host.generators.append(self.origin)
        found = trace.recorder.computed(state_address, self.origin, name=self.origin.name)
        trace.inputs.addresses[found] = self.origin
        with trace.outermost():
            return PythonScalar.holding(trace.inputs.unknown_int(found))

    # The arrays that it shares with the program, which works on copies

    def hold(self, arrays: Sequence[Tracer]) -> None:
        self._held += [(x, x.storage.value) for x in arrays]

    @property
    def held_arrays(self) -> list[Tracer]:
        return [x for x, _ in self._held]

    def require_current(self) -> None:
        if any(x.storage.value is not value for x, value in self._held):
            raise CompileError(
                f"This {type(self.target).__name__} shares an array's memory, and would miss a write to it.",
                "Make the object after the write, or give it a copy of the array.",
            )

    def outdate(self, dtypes: Collection[np.dtype[Any]]) -> None:
        """A host call has written to its arrays of these dtypes. The program's copies no longer count."""
        scopes = [self._trace.scope]
        while scopes[-1].parent is not None:
            scopes.append(scopes[-1].parent)
        for storage in (x.storage for x in self.held_arrays if x.dtype in dtypes):
            # The caller, or a loop's next step, would see the old contents.
            if storage in self._trace.inputs.buffers or any(storage in x.touched for x in scopes):
                raise CompileError(
                    f"This {self._type.__name__} shares an array's memory, which would not see this write.",
                    "Give the object a copy of the array, or take a copy from it.",
                )
            storage.is_outdated = lambda: True

    # As a stand-in

    @property
    def _type(self) -> type:
        return type(self.target)

    @property
    def _kind(self) -> Hashable:
        return self._type, isinstance(self.target, np.ndarray) and self.target.dtype.kind

    @property
    def _parts(self) -> tuple[Any, ...]:
        for array in self.held_arrays:
            # After a join, a write could not be told from none.
            array.storage.exported |= array.storage.stale
        return self.handle, *([self.address] if forms.draws_natively(self._type) else [])

    @property
    def _members(self) -> tuple[Any, ...]:
        return self._own_parts

    def _with(self, parts: tuple[Any, ...]) -> Any:
        joined = HostObject(self.outside, self.target, parts, is_real=self._is_real)
        joined._held = [(x, value) for x, value in self._held if not x.storage.stale]
        return joined.proxy

    def _truth(self) -> Any:
        has_truth = any(kinds.class_member(self._type, name) for name in ("__bool__", "__len__"))
        return self.apply(bool, self.proxy, promise=forms.NumberForm(bool)) if has_truth else True

    def _steps(self) -> Steps | None:
        if not all(kinds.class_member(self._type, name) for name in ("__len__", "__getitem__")):
            return None
        if isinstance(self.target, tuple | dict):
            return None
        length = self.apply(len, self.proxy, promise=forms.NumberForm(int)).read()
        return Steps(length, (Progression(0, 1),), lambda ints: self.proxy[next(ints)], length)

    def decompose(self) -> tuple[Function, tuple[Any, ...]]:
        self.require_current()
        return object_of, (PythonScalar.holding(self._trace.host.session), self.handle)

    # For the user's code

    def apply(self, function: Function, /, *args: Any, name: str | None = None, **options: Any) -> Any:
        label = f"{self._type.__name__}.{name or function.__name__}"
        return self._trace.host.call(
            function, args, {}, is_pure=self.example is not None, label=label, **options
        )

    def get(self, name: str) -> Any:
        # `copy` asks for these two, and would otherwise take the object apart while tracing.
        if name == "__deepcopy__":
            return lambda memo: self.apply(copy.deepcopy, self.proxy)
        if name == "__reduce_ex__":
            return lambda protocol: (partial(self.apply, copy.copy, self.proxy), ())
        member = kinds.class_member(self._type, name)
        if callable(member) and not isinstance(member, type):
            return self.method(name)
        if name.startswith("__") or not (member is not None or hasattr(self.target, name)):
            return getattr(self.target, name)
        return self._part(self.apply(getattr, self.proxy, name, name=name))

    def guarded_attribute(self, name: str) -> Any:
        """Of an outside object that nothing changes while the program runs. The name may have dots."""
        recorder = self._trace.recorder
        found = recorder.computed(partial(attribute_of, name), self.origin, name=f"{self.origin.name}.{name}")
        return self.outside.reach(found)

    def lasting_attribute(self, name: str) -> Any:
        """Of one that the program has made. A setting is taken to be as in the example, and checked."""
        seen = attribute_of(name, self.target)
        if isinstance(seen, np.ndarray | tuple | dict | float) or policy.is_hosted_object(seen):
            return self.apply(partial(attribute_of, name), self.proxy, name=name)
        holds = self.apply(lambda x: bool(attribute_of(name, x) == seen), self.proxy, name=name)
        message = f"Tenfold compiled this for a {self._type.__name__} whose {name} is {seen!r}"
        self._trace.require(holds.read(), ValueError, message)
        return seen

    def _part(self, found: Any) -> Any:
        """An array that may be the object's own memory."""
        if type(found) is Tracer:
            found.storage.exported |= self._is_real
            self.hold([found])
        return found

    def set(self, name: str, value: Any) -> None:
        function, args = (delattr, ()) if value is MISSING else (setattr, (value,))
        self.apply(function, self.proxy, name, *args, name=name, is_statement=True)

    def method(self, name: str) -> Callable[..., Any]:
        def call(is_statement: bool, /, *args: Any, **keywords: Any) -> Any:
            if native := native_method(self._type, name):
                with suppress(Unsupported):
                    return native(self, *args, **keywords)
            return self.call_on_host(name, args, keywords, is_statement=is_statement)

        return policy.HostFunction(call, (self.proxy, name))

    def call_on_host(self, name: str, args: Sequence[Any], keywords: dict[str, Any], **options: Any) -> Any:
        label, is_pure = (
            f"{self._type.__name__}.{name}",
            self.example is not None and policy.is_pure_name(name),
        )
        function = partial(_call_method, name)
        return self._trace.host.call(
            function, (self.proxy, *args), keywords, is_pure=is_pure, label=label, **options
        )

    def special(self, name: str) -> Callable[..., Any]:
        if kinds.class_member(self._type, name) is vars(object).get(name) and name in (
            "__eq__",
            "__ne__",
            "__hash__",
        ):
            return self.by_identity(name)
        if name in _FOR_PYTHON:
            return lambda: (
                _FOR_PYTHON[name](self._as_seen(_FOR_PYTHON[name]))
                if name != "__len__"
                else self._as_seen(len)
            )
        if name == "__iter__":
            return self._items
        if name in ("__repr__", "__str__", "__format__", "__hash__"):
            raise CompileError(
                f"Python needs this {self._type.__name__} here, and it exists only while the program runs.",
                "Print it, return it, or pass it to a library.",
            )
        if name in ("__call__", "__enter__", "__exit__", "__array__", "__reversed__"):
            return self.method(name)
        stem = name.strip("_")
        is_reflected = stem[0] == "r" and stem[1:] in ARITHMETIC
        plain = f"__{stem[1:]}__" if is_reflected else name
        function = _OPERATORS.get(plain) or getattr(operator, plain)

        def operate(*others: Any) -> Any:
            operands = (*others, self.proxy) if is_reflected else (self.proxy, *others)
            result = self.apply(cast(Any, function), *operands, is_statement=stem in ("setitem", "delitem"))
            return self._part(result) if stem == "getitem" else result

        return operate

    def _as_seen(self, function: Function) -> Any:
        """What `function` gives for the example, which the program checks to be so."""
        seen, found = function(self.target), self.apply(function, self.proxy)
        message = f"Tenfold compiled this for a {self._type.__name__} whose {function.__name__}() is {seen}"
        if function is not len:
            return found
        self._trace.require((found == seen).read(), ValueError, message)
        return seen

    def _items(self) -> Iterator[Any]:
        """For unpacking."""
        if not kinds.class_member(self._type, "__len__"):
            raise CompileError(
                f"Tenfold cannot step through a {self._type.__name__}, which has no length.",
                "Make a list of it.",
            )
        count, items = self._as_seen(len), self.apply(tuple, self.proxy)
        assert len(items) == count
        return iter(items)


def _call_method(name: str, owner: Any, /, *args: Any, **keywords: Any) -> Any:
    return getattr(owner, name)(*args, **keywords)


def attribute_of(name: str, owner: Any) -> Any:
    return reduce(lambda x, part: getattr(x, part, None), name.split("."), owner)
