"""Finds and replaces the choices among a call's arguments."""

import math
from collections.abc import Hashable, Iterator, Mapping
from typing import Any

from tenfold.frontend.affine import number_of
from tenfold.frontend.choices.choice import Choice


def leaves(tree: Any) -> Iterator[Any]:
    if type(tree) in (tuple, list, dict, slice):
        for child in _children(tree):
            yield from leaves(child)
    else:
        yield tree


def choices_in(tree: Any) -> list[Choice]:
    return list({id(x): x for x in leaves(tree) if isinstance(x, Choice)}.values())


def tag_of(choice: Choice) -> Hashable:
    """Equal for choices that are decided together, as the values and the vectors of `eig` are."""
    return tuple(number_of(x.when) for x in choice.alternatives if x.when is not None)


def count_combinations(tree: Any) -> int:
    return math.prod({tag_of(x): len(x.alternatives) for x in choices_in(tree)}.values())


def substituted(tree: Any, replacements: Mapping[int, Any]) -> Any:
    """`replacements` goes by identity. What holds none of its keys stays the object that it is."""
    if id(tree) in replacements or type(tree) not in (tuple, list, dict, slice):
        return replacements.get(id(tree), tree)
    children = [substituted(child, replacements) for child in _children(tree)]
    if all(new is old for new, old in zip(children, _children(tree), strict=True)):
        return tree
    if type(tree) is dict:
        return dict(zip(tree, children, strict=True))
    return slice(*children) if type(tree) is slice else type(tree)(children)


def _children(tree: Any) -> Any:
    if type(tree) is slice:
        return tree.start, tree.stop, tree.step
    return tree.values() if type(tree) is dict else tree
