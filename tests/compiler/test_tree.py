from collections import OrderedDict, defaultdict
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pytest

import tenfold
from support.agreement import assert_agrees, assert_same
from tenfold import tree


class Pair(NamedTuple):
    left: object
    right: object


@dataclass(frozen=True, slots=True)
class Layer:
    weight: object
    bias: object = None


def nested():
    return {"b": [1.0, (2.0,)], "a": Pair(Layer(3.0), OrderedDict(y=4.0, x=5.0)), "c": None}


def test_leaves_follow_sorted_keys_and_unflatten_restores_the_order():
    leaves, structure = tree.flatten(nested())
    assert leaves == [3.0, 5.0, 4.0, 1.0, 2.0] == tree.leaves(nested())
    assert_same(tree.unflatten(structure, leaves), nested())
    assert tree.flatten({"a": 0, "b": 0})[1] == tree.flatten({"b": 1, "a": 1})[1] != tree.flatten([0, 0])[1]
    assert (
        repr(tree.flatten({"p": Pair(1, [2]), "q": (3,)})[1]) == "{'p': Pair(left=*, right=[*]), 'q': (*,)}"
    )


def test_map_over_several_trees():
    assert tree.map(lambda a, b: a - b, {"x": 3, "y": [5]}, {"y": [1], "x": 2}) == {"x": 1, "y": [4]}
    assert tree.map(len, [(1, 2), (3,)], is_leaf=lambda x: isinstance(x, tuple)) == [2, 1]
    assert tree.map(abs, defaultdict(list, {1: -1, "a": -2}))["missing"] == []


def test_mismatches():
    with pytest.raises(ValueError, match=r"differ in structure: \[\*\] and \(\*,\)"):
        tree.map(max, [1], (1,))
    with pytest.raises(ValueError, match="has 2 leaves, not 1"):
        tree.unflatten(tree.flatten((1, 2))[1], [1])
    with pytest.raises(TypeError, match="structure first"):
        tree.unflatten([1], tree.flatten(1)[1])


def test_inside_a_compiled_function():
    structure = tree.flatten(Pair(0, 0))[1]

    def f(layers):
        def filled(x):
            out = np.zeros(3)
            out[1:] = x
            return out

        return tree.map(filled, layers), tenfold.tree.unflatten(structure, tree.leaves(layers)[:2])

    assert_agrees(f, [Layer(np.ones(2), 2.0), {"k": Layer(np.arange(2.0))}])
