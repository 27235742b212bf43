"""Where a traced array lies in its storage: as steps for the IR, and as the strides that NumPy sees."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any, NamedTuple

from tenfold.dialects.affine.sizes import is_empty
from tenfold.dialects.dtypes import DType
from tenfold.dialects.ten import Value
from tenfold.dialects.types import Shape
from tenfold.frontend.registry import unsupported
from tenfold.frontend.steps import ComplexPart, Lattice, Reinterpret, Selection, Turn, ViewStep


class Window(NamedTuple):
    shape: Shape
    dtype: DType
    strides: Shape
    writeable: bool
    start: int = 0
    """Bytes from the storage's first element to this array's, without `moves`."""
    moves: tuple[tuple[Value, int], ...] = ()
    """Run-time indices, each with the stride by which it moves the start."""
    steps: tuple[ViewStep, ...] = ()

    def then(self, step: ViewStep, **changes: Any) -> Window:
        merged = self.steps[-1].merged(step) if self.steps and not is_empty(self.shape) else None
        return self._replace(steps=(*self.steps[:-1], merged) if merged else (*self.steps, step), **changes)

    def select(self, selection: Selection) -> Window:
        cuts = list(zip(selection.ranges, self.strides, strict=True))
        strides = [cut.step * stride for cut, stride in cuts]
        return self.then(
            selection,
            shape=selection.shape,
            strides=tuple(0 if axis is None else strides[axis] for axis in selection.axes),
            start=self.start + sum(cut.start * stride for cut, stride in cuts),
            moves=self.moves + tuple((cut.shift, stride) for cut, stride in cuts if cut.shift is not None),
        )

    def turn(self, axis: int, backwards: int) -> Window:
        stride = self.strides[axis]
        strides = *self.strides[:axis], stride * (1 - 2 * backwards), *self.strides[axis + 1 :]
        start = self.start + backwards * (self.shape[axis] - 1) * stride
        return self.then(Turn(axis, backwards), strides=strides, start=start)

    def arrange(self, axes: Iterable[int | None]) -> Window:
        return self.select(Selection.arranging(self.shape, tuple(axes)))

    def same_elements(self, other: Window) -> bool:
        """Whether both windows, on one storage, are the same memory in the same arrangement."""
        return self._replace(steps=(), writeable=True) == other._replace(steps=(), writeable=True)

    def read(self, root: Value) -> Value:
        if is_empty(self.shape):
            return root.builder.full(self.shape, 0, self.dtype) if self.steps else root
        for step in self.steps:
            root = step.read(root)
        return root

    def write(self, root: Value, new: Value) -> Value:
        """`root` with `new` in this window."""
        wholes = [root]
        for step in self.steps[:-1]:
            wholes.append(step.read(wholes[-1]))
        steps = list(zip(self.steps, wholes, strict=False))
        for depth, (step, whole) in enumerate(steps[:-1]):
            if isinstance(step, Lattice) and step.repeats(whole.shape):
                # If all of that view were written back, an element's old copy could overwrite its new value.
                part = self._replace(steps=self.steps[depth + 1 :])
                if any(isinstance(later, ComplexPart | Reinterpret) for later in part.steps):
                    raise unsupported("a write to part of each element of a view that repeats elements")
                new, steps = whole.scatter(new, *map(part.read, step.indices(whole))), steps[:depth]
                break
        for step, whole in reversed(steps):
            new = step.write(whole, new)
        return new
