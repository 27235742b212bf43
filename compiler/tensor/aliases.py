"""Writes to Tensors, and the views that see them.

A recorded write gives its target a new version. If that is a view, the Tensor whose memory it is gets one
too, and its other views catch up when they are next used.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tenfold.runtime.devices.memory import Extent
from tenfold.tensor.array import Link, Tensor
from tenfold.tensor.history import Array, Node, Version, is_inexact
from tenfold.tensor.recipes import Call


def root_of(tensor: Tensor) -> Tensor:
    if (link := tensor._link) is not None and link.root._array is not link.array:
        # The root's `value` was set, and it has left this memory.
        tensor._link = link = None
    return tensor if link is None else link.root


def make_view(view: Tensor, of: Tensor, *, has_history: bool = True) -> None:
    """Without `has_history`, the view takes one from the root when it is first used."""
    of._share()
    root = root_of(of)
    view._is_shared, view._link = True, Link(root, root._array, root._version if has_history else None)


def catch_up(view: Tensor) -> None:
    """Derive a view's history from what its root has become."""
    if (root := root_of(view)) is view:
        return
    before = root._current()
    if before.records and is_inexact(view.dtype):
        node = _node("view", _read, [root._array, _places(view, root)], [before, None])
        view._become(Version(view._array, True, node))
    else:
        view._version = None
    view._link = Link(root, root._array, before)


def must_record(target: Tensor, operands: Sequence[Any]) -> bool:
    """Whether a write that is about to happen, outside `no_grad`, becomes part of the target's history."""
    root = root_of(target)
    version = root._current()
    if version.records and version.node is not None:
        return is_inexact(target.dtype)
    if version.records and version.is_used:
        raise RuntimeError(
            "This writes to a leaf Tensor that a history has used, so its `grad` could mean the value before "
            "the write or after it. Update a parameter under tenfold.no_grad(), or write to a copy()."
        )
    others = (x for x in operands if isinstance(x, Tensor) and root_of(x) is not root)
    return is_inexact(target.dtype) and any(x.requires_grad for x in others)


def record_write(target: Tensor, node: Node, position: int) -> None:
    """The result of `node` at `position` is now in `target`."""
    written, root = target._become(Version(target._array, True, node, position)), root_of(target)
    if root is not target:
        operands = [root._array, _places(target, root), target._array]
        after = Version(root._array, True, _node("write", _write, operands, [root._current(), None, written]))
        target._link = Link(root, root._array, root._become(after))


def _node(op: str, function: Any, operands: list[Array], inputs: list[Version | None]) -> Node:
    # Both functions are linear, so nothing but the places needs to stay as it is.
    return Node(op, Call(function, tuple(operands), {}), inputs, operands)


def _read(root: Any, places: Any) -> Any:
    return root.reshape(-1)[places]


def _write(root: Any, places: Any, view: Any) -> Any:
    flat = root.flatten()
    flat[places] = view
    return flat.reshape(root.shape)


def _places(view: Tensor, root: Tensor) -> NDArray[np.intp]:
    """For each element of the view, its position among the root's in C order."""
    part, whole = view._array, root._array
    if part.dtype != whole.dtype:
        raise RuntimeError(
            f"A history cannot follow a write between a {whole.dtype} Tensor and its view as {part.dtype}. "
            "Make a new Tensor instead, or write under tenfold.no_grad()."
        )
    if not part.size:
        return np.zeros(part.shape, np.intp)
    extent, width = Extent.of(whole.shape, whole.dtype, whole.strides), np.dtype(np.intp).itemsize
    table = np.zeros(extent.size // whole.itemsize, np.intp)

    def like(array: Array) -> NDArray[np.intp]:
        start = extent.origin + array.ctypes.data - whole.ctypes.data
        strides = [step // whole.itemsize * width for step in array.strides]
        return np.ndarray(array.shape, np.intp, table, start // whole.itemsize * width, strides)

    like(whole)[...] = np.arange(whole.size).reshape(whole.shape)
    return like(part).copy()
