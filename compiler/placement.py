"""Which device a call runs on, and moving arrays between devices."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from tenfold import tree as trees
from tenfold.errors import CompileError
from tenfold.frontend.capture.inputs import array_problem
from tenfold.runtime.devices import dlpack
from tenfold.runtime.devices.registry import CPU, canonical
from tenfold.tensor import Tensor
from tenfold.tensor.history import is_inexact, is_recording

__all__ = ["to_device"]

DEFAULT_DEVICE = CPU
"""Where a call runs when neither `compile` nor an argument names a device."""


def choose_device(requested: str | None, residences: Mapping[str, str]) -> str:
    """`residences` has the name of an input for each device that holds one."""
    claims = {device: f"`{name}` is on {device}" for device, name in residences.items()}
    if requested is not None:
        claims.setdefault(requested, f"the function is compiled for {requested}")
    if len(claims) > 1:
        raise CompileError(
            f"One call cannot use several devices, but {' and '.join(claims.values())}.",
            "Move the arrays with tenfold.to_device.",
        )
    return next(iter(claims), DEFAULT_DEVICE)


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
    elif not hasattr(type(leaf), "__dlpack__"):
        return leaf
    elif not isinstance(leaf, Tensor) and not dlpack.is_on_gpu(leaf):
        leaf = np.from_dlpack(leaf)
    tensor = (leaf if isinstance(leaf, Tensor) else Tensor(leaf, requires_grad=False)).to_device(name)
    if tensor.requires_grad and is_recording():
        return tensor
    if requires_grad and is_inexact(tensor.dtype):
        return Tensor(tensor)
    return tensor.value if name == CPU else tensor
