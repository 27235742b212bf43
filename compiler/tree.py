"""Trees: arrays and other leaves, nested in tuples, lists, dictionaries, named tuples and dataclasses.

`None` is a tree without leaves. A dictionary's leaves come in the order of its sorted keys.
"""

from collections.abc import Callable, Iterable
from typing import Any

from tenfold.frontend import trees
from tenfold.frontend.capture import call
from tenfold.frontend.trees import Structure

__all__ = ["Structure", "flatten", "leaves", "map", "unflatten"]

IsLeaf = Callable[[Any], bool]


def flatten(tree: Any, is_leaf: IsLeaf | None = None) -> tuple[list[Any], Structure]:
    """The leaves of `tree`, and its structure. A container for which `is_leaf` holds is a leaf."""
    return trees.flatten(tree, is_leaf and (lambda node: call(is_leaf, node)))


def leaves(tree: Any, is_leaf: IsLeaf | None = None) -> list[Any]:
    """The leaves that `flatten` gives."""
    return flatten(tree, is_leaf)[0]


def unflatten(structure: Structure, leaves: Iterable[Any]) -> Any:
    """The tree that `flatten` takes apart into `leaves` and `structure`."""
    if not isinstance(structure, Structure):
        raise TypeError(f"unflatten takes the structure first, not a {type(structure).__name__}.")
    given = list(leaves)
    if len(given) != structure.size:
        raise ValueError(f"The structure {structure} has {structure.size} leaves, not {len(given)}.")
    return structure.build(iter(given))


def map(function: Callable[..., Any], tree: Any, *rest: Any, is_leaf: IsLeaf | None = None) -> Any:
    """`tree` with `function(leaf, *others)` for each leaf, where `others` are at its place in `rest`."""
    first, structure = flatten(tree, is_leaf)
    columns = [first]
    for other in rest:
        if (column := structure.parts(other)) is None:
            raise ValueError(f"The trees differ in structure: {structure} and {flatten(other)[1]}.")
        columns.append(column)
    return structure.build(call(function, *row) for row in zip(*columns, strict=True))
