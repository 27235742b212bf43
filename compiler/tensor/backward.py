"""Reverse mode over a history. Each step is recorded too, which is all that higher orders need."""

import heapq
import operator
from collections.abc import Sequence
from functools import lru_cache
from typing import Any

import numpy as np

from tenfold.dialects.ten.transforms import is_inexact
from tenfold.dialects.types import ArrayType, array_type
from tenfold.runtime.devices.array import device_of
from tenfold.tensor.array import Tensor, fresh_copy, moved, wrap
from tenfold.tensor.calls import apply, transfer
from tenfold.tensor.history import Array, TapeNode, Version, is_recording
from tenfold.tensor.programs import NodeProgram
from tenfold.tensor.replay import Application, replay


def backward(result: Tensor, seed: Any) -> None:
    if not result.requires_grad:
        reason = "nothing that it was computed from has requires_grad, or it was made under no_grad"
        reason = reason if is_inexact(result) else f"its dtype is {result.dtype}; use floats, as in 4.0"
        raise RuntimeError(f"This Tensor has no gradient: {reason}.")
    with np.errstate(all="ignore"):
        found = _Sweep(result._current(), _seed(result, seed)).run()
        # Only now, so that an error on the way leaves every `grad` as it was.
        for tensor, cotangent in found:
            gradient = wrap(fresh_copy(cotangent.array), is_shared=True)
            gradient._become(cotangent)
            tensor.grad = gradient if tensor.grad is None else tensor.grad + gradient


def _seed(result: Tensor, seed: Any) -> Version:
    if seed is None:
        if result.size != 1 or result.dtype.kind == "c":
            raise RuntimeError(
                f"backward() needs a seed, since this Tensor is no real scalar but {_type(result)}. "
                "Reduce it first, as with sum(), or pass a cotangent of its shape."
            )
        seed = 1
    given = seed if isinstance(seed, Tensor) else Tensor(seed, requires_grad=False)
    if given.shape not in ((), result.shape):
        raise ValueError(f"The seed has shape {given.shape}, but the Tensor has shape {result.shape}.")
    if given.dtype.kind == "c" and result.dtype.kind != "c":
        raise TypeError("The seed of a real Tensor must be real.")
    given = apply(np.broadcast_to, (given, result.shape), {}).astype(result.dtype, order="C")
    version = transfer(given, result.device)._current()
    version.owner = None
    return version


class _Sweep:
    """Visits the latest node first, when all of its users are done. A cotangent is a `Version`."""

    def __init__(self, result: Version, seed: Version) -> None:
        self._result, self._seed, self._records = result, seed, is_recording()
        self._visited: dict[TapeNode, Application] = {}
        self._queue: list[tuple[int, TapeNode]] = []
        self._pending: dict[TapeNode | None, dict[Version, Version]] = {None: {}}

    def run(self) -> list[tuple[Tensor, Version]]:
        """Gives the gradient of each Tensor that is still there."""
        self._credit(self._result, self._seed)
        found: list[tuple[Tensor, Version]] = []
        while self._queue:
            _, node = heapq.heappop(self._queue)
            cotangents = self._pending.pop(node)
            found += _owned(cotangents)
            if node.active:
                self._pull_back(node, dict(sorted((x.position, g) for x, g in cotangents.items())))
        return found + _owned(self._pending[None])

    def _credit(self, version: Version, cotangent: Version) -> None:
        node = version.node
        if node is not None and node not in self._pending:
            self._pending[node] = {}
            heapq.heappush(self._queue, (-node.number, node))
        if (device := device_of(version.array)) != device_of(cotangent.array):
            there = moved(cotangent.array, device)
            (cotangent,) = self._record("to_device", _identity(_type(there)), [cotangent], [there], [there])
        totals = self._pending[node]
        if (total := totals.get(version)) is not None:
            program, operands = _addition(_type(total.array)), [total.array, cotangent.array]
            (cotangent,) = self._record("add", program, [total, cotangent], operands, program.run(operands))
        totals[version] = cotangent

    def _pull_back(self, node: TapeNode, cotangents: dict[int, Version]) -> None:
        program, numbers = node.recipe.program(node, {n: _type(x.array) for n, x in cotangents.items()})
        call = Application(program, [*node.inputs, *[None] * len(numbers)], [*node.saved, *numbers])
        self._visited[node] = call
        if node is not self._result.node and program.has_ties(call.operands):
            call, cotangents = replay(node, self._visited, self._result), {0: self._seed}
        active, seeds = node.active, [x.array for x in cotangents.values()]
        pullback = call.program.pullback(active, tuple(cotangents))
        results = pullback.run([*call.operands, *seeds])
        inputs = [*call.inputs, *cotangents.values()]
        slopes = self._record(f"grad({node.op})", pullback, inputs, [*call.saved, *seeds], results)
        for position, slope in zip(active, slopes, strict=True):
            self._credit(inputs[position], slope)  # type: ignore[arg-type]

    def _record(
        self,
        op: str,
        program: NodeProgram,
        inputs: Sequence[Version | None],
        saved: Sequence[Version | Array],
        results: Sequence[Array],
    ) -> list[Version]:
        records = self._records and any(x is not None and x.records for x in inputs)
        node = TapeNode(op, program, inputs, saved) if records else None
        return [Version(array, records, node, position) for position, array in enumerate(results)]


def _owned(cotangents: dict[Version, Version]) -> list[tuple[Tensor, Version]]:
    return [(tensor, cotangent) for x, cotangent in cotangents.items() if (tensor := x.tensor) is not None]


def _type(array: Array | Tensor) -> ArrayType:
    return array_type(array.shape, array.dtype)


@lru_cache(maxsize=1024)
def _addition(array: ArrayType) -> NodeProgram:
    return NodeProgram.of([array, array], operator.add)


@lru_cache(maxsize=1024)
def _identity(array: ArrayType) -> NodeProgram:
    return NodeProgram.of([array], lambda x: x)
