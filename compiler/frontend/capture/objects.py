"""Python's rules for the attributes of the user's objects and classes, carried out on stand-ins."""

from __future__ import annotations

import functools
from collections.abc import Callable, Iterator
from types import FunctionType, MethodDescriptorType, MethodType, WrapperDescriptorType
from typing import TYPE_CHECKING, Any

from tenfold.errors import CompileError
from tenfold.frontend import kinds
from tenfold.frontend.capture.proxies import LibraryHandler, ProxyHandler
from tenfold.frontend.capture.recorder import Origin
from tenfold.frontend.capture.source import has_hooks
from tenfold.frontend.flow.heap import AttributeOverlay
from tenfold.frontend.kinds import class_member, rebuild, slot_names
from tenfold.frontend.wrappers import unwrapped
from tenfold.runtime.plan import MISSING

if TYPE_CHECKING:
    from tenfold.frontend.capture.outside import Outside

_METHODS = (FunctionType, kinds.Inlined, kinds.LruCache)


def _is_dunder(name: str) -> bool:
    return name.startswith("__") and name.endswith("__")


def _no_attribute(target: object, name: str) -> AttributeError:
    owner = (
        f"type object {target.__name__!r}"
        if isinstance(target, type)
        else f"{type(target).__name__!r} object"
    )
    return AttributeError(f"{owner} has no attribute {name!r}")


class Stores(AttributeOverlay):
    """The attributes of an outside object, with the trace's stores laid over them."""

    def __init__(self, outside: Outside, origin: Origin, base: Any) -> None:
        self._outside, self._origin, self._base = outside, origin, base
        self.stored: dict[str, Any] = {}
        outside.watch(origin, self, self._changes)

    def original(self, name: str) -> Any:
        return self._outside.reach(self._outside.recorder.attribute(self._origin, name))

    def store(self, name: str, value: Any) -> None:
        if value is MISSING and self.stored.get(name, self.original(name)) is MISSING:
            raise _no_attribute(self._origin.value, name)
        self.stored[name] = value

    def _changes(self) -> Iterator[tuple[Any, ...]]:
        for name, value in self.stored.items():
            yield self._base.__setattr__, name, None if value is MISSING else value
            if value is MISSING:
                yield self._base.__delattr__, name


class UserClass(LibraryHandler):
    def __init__(self, outside: Outside, target: type) -> None:
        super().__init__(outside, target)
        self.attributes = Stores(outside, Origin.pinned(target, target.__name__), type)

    def get(self, name: str) -> Any:
        if name == "__dict__" and self.target not in self.outside.made_classes:
            raise CompileError(
                f"Tenfold cannot follow the dictionary of the class {self.target.__name__}.",
                "Read its attributes by name, or with getattr.",
            )
        if name == "__subclasses__":
            asked = functools.partial(
                self.outside.recorder.computed, self.target.__subclasses__, name=f"{name}()"
            )
            return lambda: list(self.outside.reach(asked()))
        if _is_dunder(name) and not isinstance(class_member(self.target, name), _METHODS):
            return super().get(name)
        if (stores := stores_with(self.outside, self.target, name)) is not None:
            value = stores[name]
        elif kinds.definer(self.target, name) in self.outside.made_classes:
            value = getattr(self.target, name)
        else:
            value = self.attributes.original(name)
        if value is MISSING:
            raise _no_attribute(self.target, name)
        return value

    def set(self, name: str, value: Any) -> None:
        if self.target not in self.outside.made_classes:
            self.attributes.store(name, value)
        elif value is MISSING:
            delattr(self.target, name)
        else:
            setattr(self.target, name, value)


class Enumeration(UserClass):
    """Its members are fixed, but it may have other attributes."""

    def get(self, name: str) -> Any:
        if name in self.target.__members__:
            return self.target[name]
        is_enums_own = name.startswith("_") and name.endswith("_")
        return LibraryHandler.get(self, name) if is_enums_own else super().get(name)


def stores_with(outside: Outside, cls: type, name: str) -> dict[str, Any] | None:
    """The trace's stores into the class from which `cls` gets `name`, if that is where it now is."""
    for base in cls.__mro__:
        handler = outside.existing_handler(base)
        if isinstance(handler, UserClass) and name in handler.attributes.stored:
            return handler.attributes.stored
        if name in vars(base):
            break
    return None


class _Object(ProxyHandler):
    """An instance of a user's class. Its methods and descriptors are traced."""

    def __init__(self, outside: Outside, target: Any) -> None:
        super().__init__(outside, target)
        self.cls = type(target)
        outside.guard_members(self.cls)

    def _member(self, cls: type, name: str) -> Any:
        """The stand-in for what `cls` defines as `name`."""
        member = class_member(cls, name)
        if isinstance(member, (*_METHODS, property, classmethod)) or not hasattr(type(member), "__get__"):
            return self.outside.handler(cls).get(name)
        member = member.__func__ if isinstance(member, staticmethod) else member
        is_made = kinds.definer(cls, name) in self.outside.made_classes
        return member if is_made else self.outside.reach(Origin.pinned(member, name))

    def _receiver(self, function: Any) -> Any:
        is_hooked = type(function) is FunctionType and has_hooks(function.__code__)
        return self.target if is_hooked and not self.is_outer else self.proxy

    def _call(self, function: Any, *args: Any) -> Any:
        return self.hooks.callee(function)(self._receiver(function), *args)

    def bound(self, cls: type, name: str) -> Any:
        """What `cls` defines as `name`, as this instance sees it."""
        member, stand_in = class_member(cls, name), self._member(cls, name)
        if isinstance(member, _METHODS):
            return MethodType(stand_in, self._receiver(stand_in))
        if isinstance(member, property):
            return self._call(stand_in.fget)
        if kinds.is_user_class(type(member)) and hasattr(type(member), "__get__"):
            return self.hooks.owner(stand_in).__get__(self.proxy, self.cls)
        return stand_in

    def _overrides(self, name: str) -> bool:
        return kinds.is_user_class(kinds.definer(self.cls, name))

    def _override(self, name: str) -> Any:
        """A dictionary's subclass may say `__getattr__ = dict.get`, which is no function of the user's."""
        is_native = isinstance(class_member(self.cls, name), MethodDescriptorType | WrapperDescriptorType)
        return self._native_special(name) if is_native else self.bound(self.cls, name)

    def get(self, name: str) -> Any:
        try:
            if self._overrides("__getattribute__"):
                return self._override("__getattribute__")(name)
            return self.plain_get(name)
        except AttributeError:
            if not self._overrides("__getattr__"):
                raise
        return self._override("__getattr__")(name)

    def plain_get(self, name: str) -> Any:
        member = class_member(self.cls, name)
        if isinstance(member, functools.cached_property):
            if not self._owns(name):
                self._store(name, self._call(self.outside.reach(Origin.pinned(member.func, name))))
        elif isinstance(member, property) or (
            kinds.is_user_class(type(member))
            and hasattr(type(member), "__get__")
            and (hasattr(type(member), "__set__") or not self._owns(name))
        ):
            return self.bound(self.cls, name)
        if (value := self._load(name)) is MISSING:
            raise _no_attribute(self.target, name)
        return value

    def set(self, name: str, value: Any) -> None:
        method, args = ("__delattr__", ()) if value is MISSING else ("__setattr__", (value,))
        if self._overrides(method):
            self._override(method)(name, *args)
        else:
            self.plain_set(name, value)

    def plain_set(self, name: str, value: Any = MISSING) -> None:
        member, args = class_member(self.cls, name), () if value is MISSING else (value,)
        if isinstance(member, property):
            if (function := getattr(self._member(self.cls, name), "fset" if args else "fdel")) is None:
                raise AttributeError(f"property {name!r} of {self.cls.__name__!r} object cannot be changed")
            self._call(function, *args)
        elif kinds.is_user_class(type(member)) and hasattr(type(member), "__set__"):
            descriptor = self.hooks.owner(self._member(self.cls, name))
            getattr(descriptor, "__set__" if args else "__delete__")(self.proxy, *args)
        else:
            self._store(name, value)

    def special(self, name: str) -> Callable[..., Any]:
        if isinstance(class_member(self.cls, name), _METHODS):
            return self.hooks.callee(self.bound(self.cls, name))
        return self._native_special(name)

    def _owns(self, name: str) -> bool:
        """Whether the instance's own dictionary has `name`."""
        raise NotImplementedError

    def _load(self, name: str) -> Any:
        raise NotImplementedError

    def _store(self, name: str, value: Any) -> None:
        raise NotImplementedError

    def _native_special(self, name: str) -> Callable[..., Any]:
        raise NotImplementedError


class Instance(_Object):
    """An object outside the trace. It is guarded by its type and by what is read, not by its identity."""

    is_outer = True

    def __init__(self, outside: Outside, origin: Origin) -> None:
        super().__init__(outside, origin.value)
        self.origin, self.attributes = origin, Stores(outside, origin, object)

    def _dictionary(self) -> Origin:
        return self.outside.recorder.attribute(self.origin, "__dict__")

    def _owns(self, name: str) -> bool:
        if name in self.attributes.stored:
            return self.attributes.stored[name] is not MISSING
        if (dictionary := self._dictionary()).value is MISSING:
            return False
        return self.outside.reach(self.outside.recorder.entry(dictionary, name, name)) is not MISSING

    def _load(self, name: str) -> Any:
        member = class_member(self.cls, name, MISSING)
        if name in self.attributes.stored:
            value = self.attributes.stored[name]
            inherits = value is MISSING and member is not MISSING and name not in slot_names(self.cls)
            return self.bound(self.cls, name) if inherits else value
        if (stores := stores_with(self.outside, self.cls, name)) and not self._owns(name):
            return stores[name]
        if name == "__dict__" and member is not MISSING:
            return self.outside.unchanging(self._dictionary(), self.state(slots=False))
        if name == "__reduce_ex__" and member is object.__reduce_ex__:
            state = self.state(slots=True)
            return lambda protocol: (rebuild, (self.cls, tuple(state), tuple(state.values())))
        if name in vars(object) and callable(member) and not isinstance(member, _METHODS):
            return member.__get__(self.proxy)
        if _is_dunder(name) and member is not MISSING and not hasattr(type(member), "__get__"):
            return member
        return self.attributes.original(name)

    def state(self, slots: bool) -> dict[str, Any]:
        recorder, names = self.outside.recorder, slot_names(self.cls) if slots else []
        if (dictionary := self._dictionary()).value is not MISSING:
            names += recorder.keys(dictionary).value
            recorder.guard_equality(recorder.keys(dictionary))
        found = {name: self._load(name) for name in (*names, *self.attributes.stored)}
        return {name: value for name, value in found.items() if value is not MISSING}

    def _store(self, name: str, value: Any) -> None:
        if name in ("__class__", "__dict__"):
            ProxyHandler.set(self, name, value)
        self.attributes.store(name, value)

    def _native_special(self, name: str) -> Callable[..., Any]:
        if class_member(self.cls, name) is not vars(object).get(name):
            raise CompileError(
                f"Tenfold cannot trace {self.cls.__name__}.{name} on `{self.origin.name}`.",
                "Use the object's attributes instead.",
            )
        return self.by_identity(name)


class EnumMemberHandler(Instance):
    """A member of one of the user's enumerations. It is known by its identity, but may have state."""

    is_outer = False

    def __init__(self, outside: Outside, target: Any) -> None:
        super().__init__(outside, Origin.pinned(target, f"{type(target).__name__}.{target._name_}"))

    def _load(self, name: str) -> Any:
        if name in ("name", "value", "_name_", "_value_") and kinds.is_constant(getattr(self.target, name)):
            return getattr(self.target, name)
        return super()._load(name)

    def special(self, name: str) -> Callable[..., Any]:
        is_users = kinds.is_user_function(class_member(self.cls, name))
        return super().special(name) if is_users else ProxyHandler.special(self, name)


class Inner(_Object):
    """An object that the trace has made or copied. Only its class is outside."""

    def _owns(self, name: str) -> bool:
        return class_member(self.cls, "__dict__") is not None and name in object.__getattribute__(
            self.target, "__dict__"
        )

    def _load(self, name: str) -> Any:
        definer = kinds.definer(self.cls, name)
        member = class_member(self.cls, name)
        is_native = hasattr(type(member), "__get__") and not isinstance(
            member, (*_METHODS, classmethod, staticmethod)
        )
        if self._owns(name) or is_native or (definer is not None and not kinds.is_user_class(definer)):
            return object.__getattribute__(self.target, name)
        if definer is None and not stores_with(self.outside, self.cls, name):
            return MISSING
        return self.bound(self.cls, name)

    def _store(self, name: str, value: Any) -> None:
        if value is MISSING:
            object.__delattr__(self.target, name)
        else:
            object.__setattr__(self.target, name, value)

    def _native_special(self, name: str) -> Callable[..., Any]:
        method = class_member(self.cls, name).__get__(self.target)
        return lambda *args: method(*map(unwrapped, args))


class Super(ProxyHandler):
    """What `super()` gives."""

    def get(self, name: str) -> Any:
        owner, order = self.target.__self__, self.target.__self_class__.__mro__
        later = order[order.index(self.target.__thisclass__) + 1 :]
        definer = next((base for base in later if name in vars(base)), object)
        handler = self.hooks.handler(owner)
        if isinstance(handler, _Object) and kinds.is_user_class(definer):
            return handler.bound(definer, name)
        return self.hooks.callee(getattr(super(self.target.__thisclass__, unwrapped(owner)), name))
