"""`to_device`: moves trees of arrays between devices."""

from typing import Any

import numpy as np

from tenfold import tree as trees
from tenfold.dialects.ten.transforms import is_inexact
from tenfold.frontend.tracer import array_problem
from tenfold.runtime.devices import dlpack
from tenfold.runtime.devices.registry import CPU, canonical
from tenfold.tensor.array import Tensor
from tenfold.tensor.history import is_recording

__all__ = ["to_device"]


def to_device(tree: Any, device: str, *, requires_grad: bool = False) -> Any:
    """Put an array, or each array in a tree, on a device, as a Tensor that stays there between calls.

    A NumPy array is copied. An array that is there already, also a torch or CuPy one, shares its memory with
    the result. `"cpu"` gives NumPy arrays, unless there is a gradient to keep. Scalars and other leaves stay
    as they are.

    Args:
        requires_grad: Make each array of floats that records nothing a leaf that does.
    """
    name, moved = canonical(device), {}

    def move(leaf: Any) -> Any:
        # One array that is reached twice, such as a tied weight, stays one.
        if id(leaf) not in moved:
            moved[id(leaf)] = leaf, _move(leaf, name, requires_grad)
        return moved[id(leaf)][1]

    return trees.map(move, tree)


def _move(leaf: Any, name: str, requires_grad: bool) -> Any:
    if isinstance(leaf, np.ndarray):
        if name == CPU and not requires_grad:
            return leaf
        if problem := array_problem(leaf):
            raise TypeError(f"This array {problem[0]}. {problem[1]}")
    elif isinstance(leaf, np.generic) or not hasattr(type(leaf), "__dlpack__"):
        return leaf
    elif not isinstance(leaf, Tensor) and not dlpack.is_on_gpu(leaf):
        leaf = np.from_dlpack(leaf)
    tensor = (leaf if isinstance(leaf, Tensor) else Tensor(leaf, requires_grad=False)).to_device(name)
    if tensor.requires_grad and is_recording():
        return tensor
    if requires_grad and is_inexact(tensor):
        return Tensor(tensor)
    return tensor.value if name == CPU else tensor
