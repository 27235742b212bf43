"""The Python objects that a block can change: variables, containers and attributes.

Each is a holder, whose contents are seen as a dictionary. A snapshot finds the holders within a block's
reach, tells which of them the block has changed, and puts them back.

Any other object must be known to be immutable, or else it keeps the block from being traced just once. In
between are the arrays that only NumPy holds, such as an `np.matrix`: a block may read them.
"""

from __future__ import annotations

import copy
import operator
import sys
from collections import OrderedDict, deque
from collections.abc import Iterable, Iterator, MappingView
from functools import partial
from gc import get_referents
from itertools import count
from types import CellType, FunctionType, GeneratorType, MethodType
from typing import Any, TypeAlias

import numpy as np

from tenfold.errors import user_line
from tenfold.frontend import kinds, process_settings
from tenfold.frontend.flow.retries import Obstacle, Suspect
from tenfold.frontend.kinds import rebuild, slot_names
from tenfold.frontend.stand_ins import HOLDERS, Marker, stand_in_of
from tenfold.frontend.stand_ins import marker_of as marker_of
from tenfold.frontend.tracer import Composite, Tracer
from tenfold.frontend.wrappers import is_proxy, unwrapped
from tenfold.runtime.plan import MISSING

Contents: TypeAlias = dict[Any, Any]
HeapState: TypeAlias = dict[int, Contents]
"""By the identity of the holder."""

MARK = "__flow__"
"""The unused starred parameter that tells lifted code from the user's own functions."""

_DEEPEST_ITERATORS = 6
_INERT = (Tracer, np.errstate, type)


class AttributeOverlay:
    """The holder for an object outside the trace. It has only the trace's stores."""

    stored: Contents

    def original(self, name: str) -> Any:
        """The attribute as the call found it."""
        raise NotImplementedError


class GlobalsOverlay(dict[str, Any]):
    """Likewise for a module's globals."""

    def load(self, name: str) -> Any:
        raise NotImplementedError


class ClassAttributes:
    """The holder for a class that the traced code has defined."""

    def __init__(self, cls: type) -> None:
        self._cls = cls

    @property
    def stored(self) -> Contents:
        return {name: x for name, x in vars(self._cls).items() if not name.startswith(("__", "_abc_"))}

    @stored.setter
    def stored(self, contents: Contents) -> None:
        for name in self.stored.keys() - contents.keys():
            delattr(self._cls, name)
        for name, item in contents.items():
            setattr(self._cls, name, item)


def is_lifted(x: Any) -> bool:
    return type(x) is FunctionType and MARK in x.__code__.co_varnames


def is_instance(x: Any) -> bool:
    return not is_proxy(x) and not isinstance(x, type) and kinds.is_plain_class(type(x))


def contents_of(x: Any) -> Contents | None:
    """None unless `x` is a holder."""
    if is_proxy(x):
        return None
    match x:
        case CellType():
            try:
                return {0: x.cell_contents}
            except ValueError:
                return {0: MISSING}
        case AttributeOverlay() | ClassAttributes():
            return dict(x.stored)
        case dict():
            return dict(_base(x).items(x))
        case list() | deque() | set():
            return dict(enumerate(_base(x).__iter__(x)))
        case type():
            return None
        case _ if is_instance(x):
            return _attributes(x)
    return None


def _base(x: Any) -> Any:
    return next(base for base in (OrderedDict, dict, list, deque, set) if isinstance(x, base))


def _attributes(x: Any) -> Contents:
    found = dict(object.__getattribute__(x, "__dict__")) if kinds.class_member(type(x), "__dict__") else {}
    for name in slot_names(type(x)):
        try:
            found[name] = object.__getattribute__(x, name)
        except AttributeError:
            continue
    return found


def put(x: Any, contents: Contents) -> None:
    match x:
        case CellType() if contents[0] is MISSING:
            del x.cell_contents
        case CellType():
            x.cell_contents = contents[0]
        case AttributeOverlay() | ClassAttributes():
            x.stored = dict(contents)
        case dict():
            _base(x).clear(x)
            for key, item in contents.items():
                _base(x).__setitem__(x, key, item)
        case set():
            set.clear(x)
            set.update(x, contents.values())
        case list() | deque():
            _base(x).clear(x)
            _base(x).extend(x, contents.values())
        case _:
            for name in _attributes(x):
                object.__delattr__(x, name)
            for name, item in contents.items():
                object.__setattr__(x, name, item)


def remade(like: Any, contents: Contents) -> Any:
    """A new holder of the same type, or None if it would need more than its contents."""
    if type(like) in HOLDERS:
        (made := copy.copy(like)).clear()
        put(made, contents)
        return made
    return rebuild(type(like), tuple(contents), tuple(contents.values())) if is_instance(like) else None


def by_value(x: Any) -> Any:
    """A copy of a frozen dataclass from outside the trace, which can be joined. Anything else is itself."""
    if not (is_proxy(x) and getattr(getattr(x.__class__, "__dataclass_params__", None), "frozen", False)):
        return x
    return copy.copy(x)


def is_overlay(x: Any) -> bool:
    """Whether `x` holds only the trace's stores, and finds the other entries outside."""
    return isinstance(x, AttributeOverlay | GlobalsOverlay)


def underlying(overlay: Any, name: str) -> Any:
    return overlay.original(name) if isinstance(overlay, AttributeOverlay) else overlay.load(name)


def is_same(these: Contents, those: Contents) -> bool:
    pairs = zip(these.items(), those.items(), strict=False)
    return len(these) == len(those) and all(a is b and (j is k or j == k) for (j, a), (k, b) in pairs)


def _own_dictionary(x: Any) -> dict[str, Any] | None:
    """The attributes of an exception, or those that the user's subclass adds to a built-in class."""
    has_attributes = isinstance(x, BaseException) or kinds.is_user_class(type(x))
    return getattr(x, "__dict__", None) if has_attributes else None


def _objects_in(array: Any) -> list[Any]:
    """Its attributes, such as a mask, and the elements of an array of objects."""
    elements = [np.asarray(array).tolist()] if array.dtype.hasobject else []
    return [*getattr(array, "__dict__", {}).values(), *elements]


def _image(array: Any) -> tuple[Any, ...]:
    """All that a block could change of an array."""
    if "numpy.ma" in sys.modules and isinstance(array, np.ma.MaskedArray) and array is not np.ma.masked:
        _ = array.fill_value  # Asking for it the first time stores it.
    plain = np.asarray(array)
    # The bytes of variable-width strings only point to the text.
    contents = plain.tolist() if plain.dtype.kind == "T" else plain.tobytes()
    attributes = {name: id(x) for name, x in getattr(array, "__dict__", {}).items()}
    return plain.shape, plain.strides, plain.dtype, contents, attributes


def _progress(x: Any) -> Contents:
    """How far an opaque object that gives something new each time has got, as a key, and what it holds."""
    if isinstance(x, np.random.Generator | np.random.RandomState):
        return {repr(x.__getstate__() or x.bit_generator.state): None}  # type: ignore[union-attr]
    if isinstance(x, GeneratorType):
        return {x.gi_frame.f_lasti: None, **x.gi_frame.f_locals} if x.gi_frame else {}
    if kinds.is_user_class(type(x)):
        return _attributes(x)
    if isinstance(x, Iterator):
        return {repr(x) if isinstance(x, count) else operator.length_hint(x): None}
    return {}


def walk(roots: Iterable[Any]) -> Iterator[tuple[Any, Contents | None, bool]]:
    """Each object that the roots lead to, with its contents if it is a holder, and whether it is opaque.

    What is behind a proxy is left out, since the stand-ins of outside objects take all the stores.
    """
    pending, seen = list(roots), {id(None): None, id(MISSING): MISSING}
    while pending:
        if id(x := unwrapped(pending.pop())) in seen or (is_proxy(x) and stand_in_of(x) is None):
            continue
        seen[id(x)] = x
        if (found := stand_in_of(x)) is not None:
            yield x, None, False
            pending += found._members
        elif isinstance(x, _INERT):
            yield x, None, False
        elif (contents := contents_of(x)) is not None:
            yield x, contents, False
            pending += _entries(x, contents)
        else:
            yield x, None, (parts := _parts(x)) is None
            pending += _progress(x).values() if parts is None else parts


def tracers_in(roots: Iterable[Any]) -> Iterator[Tracer]:
    return (x for x, _, _ in walk(roots) if isinstance(x, Tracer))


def stand_ins_in(roots: Iterable[Any]) -> Iterator[Any]:
    return (x for x, _, _ in walk(roots) if stand_in_of(x) is not None)


def as_a_whole(x: Any) -> Composite | None:
    """What rebuilds `x` from the program's results, unless that is done item by item."""
    return x if issubclass(type(x), Composite) else marker_of(x)


def marker_in(holder: Any, contents: Contents | None) -> Marker | None:
    """As `marker_of`, if the holder had these contents."""
    if type(holder) not in HOLDERS or contents is None or len(contents) != 1:
        return None
    (first,) = contents if isinstance(holder, dict) else contents.values()
    return first if issubclass(type(first), Marker) else None


def marked(holder: Any, marker: Marker) -> Contents:
    return {marker: None} if isinstance(holder, dict) else {0: marker}


def mark(holder: Any, marker: Marker) -> None:
    put(holder, marked(holder, marker))


def _entries(holder: Any, contents: Contents) -> list[Any]:
    if isinstance(holder, GlobalsOverlay):
        return [item for name, item in contents.items() if not name.startswith("__")]
    keys = [key for key in contents if type(key) not in (str, int)]
    return [*contents.values(), *keys, None if is_instance(holder) else _own_dictionary(holder)]


def _parts(x: Any) -> Iterable[Any] | None:
    """What an immutable object refers to. None for an opaque one."""
    match x:
        case np.ndarray() | np.void():
            return _objects_in(x)
        case FunctionType():
            return [*(x.__closure__ or ()), x.__defaults__, x.__kwdefaults__, vars(x)]
        case tuple():
            return [*tuple.__iter__(x), _own_dictionary(x)]
        case frozenset():
            return [*frozenset.__iter__(x), _own_dictionary(x)]
        case slice():
            return [x.start, x.stop, x.step]
        case _ if isinstance(x, (BaseException, *kinds.VALUE_TYPES)):
            return [_own_dictionary(x)]
        case _ if isinstance(x, kinds.LruCache):
            return [x.__wrapped__]
        case MethodType() | partial() | MappingView() | property() | classmethod() | staticmethod():
            return get_referents(x)
        case kinds.Inlined():
            return list(getattr(x, "__dict__", {}).values())
    if (owner := kinds.receiver(x)) is not None:
        return [owner]
    if kinds.package(type(x).__module__) == "tenfold":
        return x.holders() if isinstance(x, Mutator) else ()
    return () if kinds.is_constant(x) or type(x) is object else None


def reachable(roots: Iterable[Any]) -> set[int]:
    """The identities of all that the roots lead to, through iterators too."""
    found: set[int] = set()
    for _ in range(_DEEPEST_ITERATORS):
        hidden: list[Any] = []
        for x, _, is_opaque in walk(roots):
            found.add(id(x))
            hidden += get_referents(x) if is_opaque and isinstance(x, Iterator) else ()
        roots = hidden
    return found


class Mutator:
    """One of Tenfold's own objects that changes the user's. A walk does not look into any other."""

    def holders(self) -> Iterable[Any]:
        raise NotImplementedError


class HeapSnapshot:
    def __init__(self, roots: Iterable[Any], outer: list[tuple[Any, Contents]], *suspects: Suspect) -> None:
        """`outer` has the stand-ins for outside holders, each with its first contents. It grows."""
        self.holders: dict[int, Any] = {}
        self.state: HeapState = {}
        self.names: dict[int, str] = {}
        """Of the variables."""
        self.opaque: list[tuple[Any, Contents]] = []
        """The objects, such as iterators, whose changes cannot be undone. Each has its `_progress`."""
        self._outer, self._outer_seen = outer, len(outer)
        self._suspects, self._settings = suspects, process_settings.current()
        self._arrays: list[tuple[Any, Any]] = []
        """Those that the trace does not follow, each with its `_image`."""
        for x, contents, is_opaque in walk([*(holder for holder, _ in outer), *roots]):
            if contents is not None:
                self.holders[id(x)], self.state[id(x)] = x, contents
            elif is_opaque:
                self.opaque.append((x, _progress(x)))
            elif type(x) is FunctionType:
                self.names.update(zip(map(id, x.__closure__ or ()), x.__code__.co_freevars, strict=True))
            elif issubclass(type(x), np.ndarray | np.void):
                self._arrays.append((x, _image(x)))

    def changed(self) -> list[Any]:
        """The objects that a block has changed. A holder counts only if it is within reach from the start."""
        holders = [x for key, x in self.holders.items() if not is_same(contents_of(x) or {}, self.state[key])]
        return holders + self.advanced()

    def advanced(self) -> list[Any]:
        """The opaque objects that are seen to have changed."""
        return [x for x, before in self.opaque if not is_same(_progress(x), before)]

    def undo(self) -> HeapState:
        """Put back what has changed, and give what it had become."""
        self._require_unchanged()
        for holder, contents in self._outer[self._outer_seen :]:
            self.holders[id(holder)], self.state[id(holder)] = holder, contents
        self._outer_seen, changed = len(self._outer), {}
        for key, holder in self.holders.items():
            if not is_same(now := contents_of(holder) or {}, self.state[key]):
                changed[key] = now
                put(holder, self.state[key])
        return changed

    def _require_unchanged(self) -> None:
        changed = [f"a {type(x).__name__}" for x, image in self._arrays if _image(x) != image]
        changed += [x.name for x, now in process_settings.current().items() if now != self._settings[x]]
        if changed:
            raise Obstacle(
                f"This statement changes {changed[0]}, whose state only Python can keep.",
                "Change it beforehand, or keep the numbers in a plain array.",
                user_line(),
                *self._suspects,
            )

    def apply(self, state: HeapState) -> None:
        for key, contents in state.items():
            put(self.holders[key], contents)
