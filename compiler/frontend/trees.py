"""Pytrees: takes apart and rebuilds nested containers, whether they are real or stand-ins.

`split` says what a container of the user's data is, and `flatten` and `map_leaves` follow it. `map_nested` is
for the arguments of a library or of `print`, to which a dataclass is an object like any other.
"""

from __future__ import annotations

import dataclasses
from collections import OrderedDict, defaultdict
from collections.abc import Callable, Collection, Iterable, Iterator
from dataclasses import dataclass, field
from types import NoneType
from typing import Any, NamedTuple

from tenfold.frontend import kinds
from tenfold.frontend.kinds import rebuild
from tenfold.frontend.scalars import concrete
from tenfold.frontend.stand_ins import marker_of
from tenfold.frontend.trace import current_trace
from tenfold.frontend.wrappers import unwrapped


@dataclass(frozen=True)
class Container:
    """One container without its contents. `keys` are its positions, sorted keys or field names."""

    kind: Any
    keys: tuple[Any, ...]
    order: tuple[Any, ...] = field(default=(), compare=False)
    """A dictionary's keys as it had them."""
    default_factory: Any = field(default=None, compare=False)
    static: tuple[tuple[str, Any], ...] = ()
    """A dataclass's fields with the metadata `{"static": True}`, which are no children, and their values."""

    def build(self, children: Iterable[Any]) -> Any:
        kind, children = self.kind, tuple(children)
        if kind is NoneType:
            return None
        if issubclass(kind, tuple):
            return tuple.__new__(kind, children)
        if kind is list:
            return list(children)
        if not issubclass(kind, dict):
            fields = dict(zip(self.keys, children, strict=True)) | dict(self.static)
            return rebuild(kind, tuple(fields), tuple(fields.values()))
        made, entries = kind.__new__(kind), dict(zip(self.keys, children, strict=True))
        for key in self.order:
            (OrderedDict if issubclass(kind, OrderedDict) else dict).__setitem__(made, key, entries[key])
        if isinstance(made, defaultdict):
            made.default_factory = self.default_factory
        return made

    def step(self, key: Any) -> str:
        """How the user would reach the child at `key`."""
        if issubclass(self.kind, tuple) and self.kind is not tuple:
            return f".{self.kind._fields[key]}"
        return f"[{key!r}]" if issubclass(self.kind, tuple | list | dict) else f".{key}"

    def text(self, children: list[str]) -> str:
        if self.kind is NoneType:
            return "None"
        if self.kind in (tuple, list):
            inside = ", ".join(children)
            return f"[{inside}]" if self.kind is list else f"({inside}{',' * (len(children) == 1)})"
        pairs = list(zip(self.keys, children, strict=True))
        if issubclass(self.kind, dict):
            entries = "{" + ", ".join(f"{key!r}: {child}" for key, child in pairs) + "}"
            return entries if self.kind is dict else f"{self.kind.__name__}({entries})"
        pairs += [(name, repr(value)) for name, value in self.static]
        return f"{self.kind.__name__}({', '.join(f'{self.step(key)[1:]}={child}' for key, child in pairs)})"


def split(node: Any) -> tuple[Container, list[Any]] | None:
    """A container and its children, or None for a leaf."""
    node = unwrapped(node)
    kind = node.__class__
    if kind is list and marker_of(node):
        node = list(current_trace().operand(node))  # type: ignore[attr-defined]
    if node is None:
        return Container(kind, ()), []
    if kind in (tuple, list) or (isinstance(node, tuple) and hasattr(kind, "_fields")):
        return Container(kind, tuple(range(len(node)))), list(node)
    if issubclass(type(node), dict):
        keys, factory = _sorted(node), node.default_factory if isinstance(node, defaultdict) else None
        return Container(kind, keys, tuple(node), factory), [dict.__getitem__(node, key) for key in keys]
    if not issubclass(kind, kinds.Spec | kinds.Immutable) and dataclasses.is_dataclass(kind):
        fixed = _marked(kind, "static")
        names = tuple(x.name for x in dataclasses.fields(kind) if x.name not in fixed)
        static = tuple((name, concrete(getattr(node, name))) for name in fixed)
        return Container(kind, names, static=static), [getattr(node, name) for name in names]
    return None


def _marked(kind: Any, mark: str) -> list[str]:
    """The fields of a dataclass that have `mark` in their metadata."""
    fields = dataclasses.fields(kind) if dataclasses.is_dataclass(kind) else ()
    return [x.name for x in fields if x.metadata.get(mark)]


def _sorted(keys: Iterable[Any]) -> tuple[Any, ...]:
    try:
        return tuple(sorted(keys))
    except TypeError:
        return tuple(sorted(keys, key=lambda key: (type(key).__name__, repr(key))))


@dataclass(frozen=True, repr=False)
class Structure(kinds.Immutable):
    """A tree without its leaves. Trees that nest alike have equal structures."""

    container: Container | None = None
    children: tuple[Structure, ...] = ()

    def __repr__(self) -> str:
        return self.text(iter("*" * self.size))

    @property
    def size(self) -> int:
        """The number of leaves."""
        return 1 if self.container is None else sum(child.size for child in self.children)

    def build(self, leaves: Iterator[Any]) -> Any:
        if self.container is None:
            return next(leaves)
        return self.container.build([child.build(leaves) for child in self.children])

    def parts(self, tree: Any) -> list[Any] | None:
        """What `tree` has in the place of each leaf, or None if it does not nest like this."""
        if self.container is None:
            return [tree]
        if (found := split(tree)) is None or found[0] != self.container:
            return None
        parts = [child.parts(x) for child, x in zip(self.children, found[1], strict=True)]
        return None if any(x is None for x in parts) else [x for part in parts for x in part or ()]

    def patterns(self, is_pattern: bool = False) -> list[bool]:
        """Whether each leaf only says where a sparse array's values are. A derivative has them there too."""
        if self.container is None:
            return [is_pattern]
        marked, keys = _marked(self.container.kind, "pattern"), self.container.keys
        pairs = zip(self.children, keys, strict=True)
        return [x for child, key in pairs for x in child.patterns(is_pattern or key in marked)]

    def paths(self, root: str) -> list[str]:
        """How the user would reach each leaf of a tree named `root`."""
        if self.container is None:
            return [root]
        steps = map(self.container.step, self.container.keys)
        return [x for child, step in zip(self.children, steps, strict=True) for x in child.paths(root + step)]

    def text(self, leaves: Iterator[str]) -> str:
        if self.container is None:
            return next(leaves)
        return self.container.text([child.text(leaves) for child in self.children])


def flatten(tree: Any, is_leaf: Callable[[Any], bool] | None = None) -> tuple[list[Any], Structure]:
    leaves: list[Any] = []

    def visit(node: Any) -> Structure:
        if (is_leaf and is_leaf(node)) or (found := split(node)) is None:
            leaves.append(node)
            return Structure()
        return Structure(found[0], tuple(map(visit, found[1])))

    return leaves, visit(tree)


def containers(tree: Any) -> Iterator[Any]:
    """The containers of a tree, outer ones first. Trees of one structure have them in one order."""
    if (found := split(tree)) is not None:
        yield unwrapped(tree)
        for child in found[1]:
            yield from containers(child)


def may_be_container(node: Any) -> bool:
    """A quick test that rules out most leaves. It takes lists and None for leaves too."""
    return isinstance(node, tuple | dict) or hasattr(type(node), "__dataclass_fields__")


def map_leaves(function: Callable[[Any], Any], tree: Any) -> Any:
    """Without making a structure, and with short cuts for what eager calls mostly have. None is a leaf."""
    kind = type(tree)
    if kind is tuple or kind is list:
        return kind([map_leaves(function, x) for x in tree])
    if kind is dict:
        return {key: map_leaves(function, x) for key, x in tree.items()}
    if may_be_container(tree) and (found := split(tree)) is not None:
        return found[0].build([map_leaves(function, x) for x in found[1]])
    return function(tree)


def leaves(tree: Any) -> list[Any]:
    """Those that `map_leaves` visits."""
    found: list[Any] = []
    map_leaves(found.append, tree)
    return found


def map_nested(function: Callable[[Any], Any], tree: Any, also: Collection[Any] = ()) -> Any:
    """Looks into plain tuples, lists and dictionaries. Lists and dictionaries are always copied.

    `also` may name `slice`, a subclass of `tuple`, or `NamedTuple` for all named tuples.
    """
    kind = type(tree)
    if kind is list:
        return [map_nested(function, x, also) for x in tree]
    if kind is dict:
        return {key: map_nested(function, x, also) for key, x in tree.items()}
    if kind is slice and slice in also:
        return slice(*map_nested(function, (tree.start, tree.stop, tree.step), also))
    if kind is tuple or kind in also or (NamedTuple in also and _is_named_tuple(tree)):
        items = [map_nested(function, x, also) for x in tree]
        is_unchanged = all(new is old for new, old in zip(items, tree, strict=True))
        return tree if is_unchanged else tuple.__new__(kind, items)
    return function(tree)


def _is_named_tuple(node: Any) -> bool:
    return isinstance(node, tuple) and hasattr(node, "_fields")
