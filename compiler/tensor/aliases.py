"""Writes to Tensors, and the views that see them.

A recorded write gives its target a new version. If that is a view, the Tensor whose memory it is gets one
too, and its other views catch up when they are next used.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tenfold.dialects.dtypes import real_dtype
from tenfold.dialects.ten.transforms import is_inexact
from tenfold.dialects.types import Shape
from tenfold.runtime.devices.memory import Extent
from tenfold.tensor.array import Link, Tensor
from tenfold.tensor.history import Array, TapeNode, Version
from tenfold.tensor.recipes import EagerCall


def root_of(tensor: Tensor) -> Tensor:
    if (link := tensor._link) is not None and link.root._array is not link.array:
        # The root's `value` was set, and it has left this memory.
        tensor._link = link = None
    return tensor if link is None else link.root


def views_history(x: object) -> bool:
    """Whether a write to `x` changes a Tensor that records, as it may even if `x` itself does not."""
    return isinstance(x, Tensor) and root_of(x).requires_grad


def make_view(view: Tensor, of: Tensor, *, has_history: bool = True) -> None:
    """Without `has_history`, the view takes one from the root when it is first used."""
    of._share()
    root = of if of._link is None else root_of(of)
    view._is_shared, view._link = True, Link(root, root._array, root._version if has_history else None)


def catch_up(view: Tensor) -> None:
    """Derive a view's history from what its root has become."""
    if (root := root_of(view)) is view:
        return
    before = root._current()
    if before.records and is_inexact(view):
        node = _node("view", _read, view, root, before)
        view._become(Version(view._array, True, node))
    else:
        view._version = None
    view._link = Link(root, root._array, before)


def must_record(target: Tensor, operands: Sequence[Any]) -> bool:
    """Whether a write that is about to happen, outside `no_grad`, becomes part of the target's history."""
    root = root_of(target)
    version = root._current()
    if version.records and version.node is not None:
        _require_followable(target._array, root._array)
        return True
    if version.records and version.is_used:
        raise RuntimeError(
            "This writes to a leaf Tensor that a history has used, so its `grad` could mean the value before "
            "the write or after it. Update a parameter under tenfold.no_grad(), or write to a copy()."
        )
    others = (x for x in operands if isinstance(x, Tensor) and root_of(x) is not root)
    if not (is_inexact(target) and any(x.requires_grad for x in others)):
        return False
    _require_followable(target._array, root._array)
    return True


def record_write(target: Tensor, node: TapeNode, position: int) -> None:
    """The result of `node` at `position` is now in `target`."""
    written, root = target._become(Version(target._array, True, node, position)), root_of(target)
    if root is not target:
        after = Version(root._array, True, _node("write", _write, target, root, root._current(), written))
        target._link = Link(root, root._array, root._become(after))


def _node(op: str, function: Any, view: Tensor, root: Tensor, before: Version, *written: Version) -> TapeNode:
    # Both functions are linear, so nothing but the places needs to stay as it is.
    operands = root._array, _places(view._array, root._array), *(x.array for x in written)
    call = EagerCall(function, (*operands, view.dtype != root.dtype), {})
    return TapeNode(op, call, [before, None, *written], operands)


def _elements(root: Any, is_split: bool) -> Any:
    return (np.stack([root.real, root.imag], -1) if is_split else root).flatten()


def _read(root: Any, places: Any, is_split: bool) -> Any:
    return _elements(root, is_split)[places]


def _write(root: Any, places: Any, view: Any, is_split: bool) -> Any:
    flat = _elements(root, is_split)
    flat[places] = view
    return (flat[::2] + 1j * flat[1::2] if is_split else flat).reshape(root.shape)


def _require_followable(part: Array, whole: Array) -> None:
    if part.dtype not in (whole.dtype, real_dtype(whole.dtype)):
        raise RuntimeError(
            f"A history cannot follow a write between a {whole.dtype} Tensor and its view as {part.dtype}. "
            "Make a new Tensor instead, or write under tenfold.no_grad()."
        )


def _places(part: Array, whole: Array) -> NDArray[np.intp]:
    """For each element of a view, its position among the root's elements, or their parts, in C order."""
    _require_followable(part, whole)
    if not part.size:
        return np.zeros(part.shape, np.intp)
    extent, unit = Extent.of(whole.shape, whole.dtype, whole.strides), part.itemsize
    table = np.zeros(extent.size // unit, np.intp)

    def window(start: int, shape: Shape, strides: Shape) -> NDArray[np.intp]:
        steps = [stride // unit * table.itemsize for stride in strides]
        return np.ndarray(shape, np.intp, table, (extent.origin + start) // unit * table.itemsize, steps)

    numbered = window(0, (*whole.shape, whole.itemsize // unit), (*whole.strides, unit))
    numbered[...] = np.arange(numbered.size).reshape(numbered.shape)
    return window(part.ctypes.data - whole.ctypes.data, part.shape, part.strides).copy()
