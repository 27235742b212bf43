"""The steps that a plan takes around its program when the call has Tensors. The whole call is one node."""

from __future__ import annotations

from collections.abc import Sequence
from functools import cached_property
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from tenfold.dialects.ten import FuncOp
from tenfold.frontend.foreign import Use
from tenfold.runtime.devices.memory import DeviceView
from tenfold.runtime.plan import WRITEABLE, View
from tenfold.tensor.aliases import make_view, must_record, record_write, root_of, views_history
from tenfold.tensor.array import Tensor, wrap
from tenfold.tensor.history import Array, TapeNode, Version, is_recording, snapshot

if TYPE_CHECKING:
    from tenfold.tensor.programs import NodeProgram


class Started(NamedTuple):
    node: TapeNode
    varied: frozenset[int]
    written: list[tuple[Tensor, int]]
    """The Tensors whose write is recorded, each with the position of the result that it gets."""


class Boundary:
    """`is_tensor` says of each result whether the caller sees it: the others only steer the plan."""

    def __init__(self, function: FuncOp, uses: Sequence[Use], is_tensor: Sequence[bool]) -> None:
        self._function, self._name, self._uses, self._is_tensor = (
            function,
            function.symbol.strip("_"),
            uses,
            is_tensor,
        )

    @cached_property
    def _program(self) -> NodeProgram:
        from tenfold.tensor.programs import NodeProgram

        return NodeProgram(self._function.body, is_compiled=True)

    def before(self, tensors: Sequence[Tensor], arguments: Sequence[Any]) -> Started | None:
        uses = zip(tensors, self._uses, strict=True)
        records = is_recording() and any(
            x.requires_grad or (u.is_written and views_history(x)) for x, u in uses
        )
        started = self._start(tensors, arguments) if records else None
        for tensor, use in zip(tensors, self._uses, strict=True):
            if use.is_written:
                tensor._note_write()
                tensor._share()
        return started

    def after(self, started: Started | None, *outputs: Array) -> tuple[Any, ...]:
        results = tuple([wrap(x) if seen else x for x, seen in zip(outputs, self._is_tensor, strict=True)])
        if started is not None:
            for position, result in enumerate(results):
                if isinstance(result, Tensor) and position in started.varied:
                    result._become(Version(result._array, True, started.node, position))
            for tensor, position in started.written:
                record_write(tensor, started.node, position)
        return results

    def _start(self, tensors: Sequence[Tensor], arguments: Sequence[Any]) -> Started:
        given = {use.parameter: x for x, use in zip(tensors, self._uses, strict=True)}
        if None in given:
            raise RuntimeError(
                f"{self._name} writes memory that it reaches through several Tensors, and a history cannot "
                "follow that. Pass a copy() of the one that is only read, or call it under tenfold.no_grad()."
            )
        inputs = [given[n]._current() if n in given else None for n in range(len(arguments))]
        varied = self._program.varied(tuple(n for n, x in enumerate(inputs) if x and x.records))
        parameters = self._function.body.args
        for position in self._function.into:
            if position is not None and position in given and parameters[position].has_more_than_one_use():
                root_of(given[position])._current().is_used = True
        written = [
            (given[n], position)
            for position, n in enumerate(self._function.into)
            if n in given and must_record(given[n], tensors if position in varied else ())
        ]
        saved = [given[n]._saved() if n in given else _kept(x) for n, x in enumerate(arguments)]
        for tensor in tensors:
            root_of(tensor)._current().is_used = True
        return Started(TapeNode(self._name, self._program, inputs, saved), varied, written)


def _kept(argument: Any) -> Array:
    return snapshot(argument) if isinstance(argument, np.ndarray) else np.asarray(argument)


def view(step: View, base: Tensor | DeviceView, offset: NDArray[np.int64]) -> Tensor:
    """What `step` makes of a Tensor, or of another library's array on a device."""
    whole, dtype = base._array if isinstance(base, Tensor) else base, step.dtype.value
    address, writeable = whole.ctypes.data + offset.item(), bool(step.flags & WRITEABLE)
    if isinstance(whole, DeviceView):
        part: Array = DeviceView.at(whole.owner, address, step.shape, dtype, step.strides, writeable)
    else:
        part = np.asarray(_Window(whole, address, step, writeable)).view(dtype)
    tensor = wrap(part, is_shared=True)
    if isinstance(base, Tensor):
        make_view(tensor, base, has_history=not (is_recording() and base.requires_grad))
    return tensor


class _Window:
    """Part of an array's memory, which it keeps alive."""

    def __init__(self, whole: Array, address: int, step: View, writeable: bool) -> None:
        self._whole = whole
        self.__array_interface__ = {
            "version": 3,
            "data": (address, not writeable),
            "typestr": f"|V{step.dtype.value.itemsize}",
            "shape": step.shape,
            "strides": step.strides,
        }
