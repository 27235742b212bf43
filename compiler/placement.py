"""Which device a call runs on, and moving arrays between devices."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from tenfold import tree as trees
from tenfold.errors import CompileError
from tenfold.frontend.capture.inputs import array_problem
from tenfold.runtime.devices import dlpack
from tenfold.runtime.devices.array import DeviceArray, upload
from tenfold.runtime.devices.registry import CPU, canonical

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


def to_device(tree: Any, device: str) -> Any:
    """Put an array, or each array in a tree, on a device, where it stays between compiled calls.

    A NumPy array is copied. An array that is there already, also a torch or CuPy one, shares its memory with
    the result. `"cpu"` gives NumPy arrays. Scalars and other leaves stay as they are.
    """
    name, moved = canonical(device), {}

    def move(leaf: Any) -> Any:
        # One array that is reached twice, such as a tied weight, stays one.
        if id(leaf) not in moved:
            moved[id(leaf)] = leaf, _move(leaf, name)
        return moved[id(leaf)][1]

    return trees.map(move, tree)


def _move(leaf: Any, name: str) -> Any:
    if not isinstance(leaf, DeviceArray | type) and dlpack.is_on_gpu(leaf):
        outline = dlpack.borrow(leaf)
        assert outline is not None
        leaf = DeviceArray(outline)
    if isinstance(leaf, DeviceArray):
        if leaf.device == name:
            return leaf
        leaf = np.asarray(leaf)
    elif not isinstance(leaf, np.ndarray) and hasattr(type(leaf), "__dlpack__"):
        leaf = np.from_dlpack(leaf)
    if name == CPU or not isinstance(leaf, np.ndarray):
        return leaf
    if problem := array_problem(leaf):
        raise TypeError(f"This array {problem[0]}. {problem[1]}")
    return upload(leaf, name)
