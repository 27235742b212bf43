"""Reverse mode over a history. A sweep that records its own steps is all that higher orders need."""

import heapq
from collections.abc import Sequence

import numpy as np

from tenfold.dialects.types import ArrayType, array_type
from tenfold.runtime.devices.array import device_of
from tenfold.tensor.array import moved
from tenfold.tensor.history import Array, TapeNode, Version
from tenfold.tensor.programs import NodeProgram, addition, identity
from tenfold.tensor.replay import Application, replay


class Sweep:
    """Visits the latest node first, when all of its users are done. A cotangent is a `Version`.

    With `records`, the cotangents get histories, whose nodes are then in `recorded`, oldest first.
    """

    def __init__(self, result: Version, seed: Version, *, records: bool) -> None:
        self._result, self._seed, self._records = result, seed, records
        self._visited: list[tuple[TapeNode, NodeProgram, Sequence[Array]]] = []
        self._queue: list[tuple[int, TapeNode]] = []
        self._pending: dict[TapeNode | None, dict[Version, Version]] = {None: {}}
        self.recorded: list[TapeNode] = []

    def run(self) -> dict[Version, Version]:
        """The cotangents of the leaves and of the versions that are still Tensors. With `records`, all."""
        self._credit(self._result, self._seed)
        found: dict[Version, Version] = {}
        while self._queue:
            _, node = heapq.heappop(self._queue)
            cotangents = {}
            for version, cotangent in self._pending.pop(node).items():
                cotangents[version.position] = cotangent
                if self._records or version.tensor is not None:
                    found[version] = cotangent
            self._pull_back(node, cotangents if len(cotangents) == 1 else dict(sorted(cotangents.items())))
        return found | self._pending[None]

    def _credit(self, version: Version, cotangent: Version) -> None:
        if (totals := self._pending.get(node := version.node)) is None:
            assert node is not None
            totals = self._pending[node] = {}
            heapq.heappush(self._queue, (-node.number, node))
        is_on_host = type(version.array) is type(cotangent.array) is np.ndarray
        if not is_on_host and (device := device_of(version.array)) != device_of(cotangent.array):
            there = moved(cotangent.array, device)
            (cotangent,) = self._record("to_device", identity(_type(there)), [cotangent], [there], [there])
        if (total := totals.get(version)) is not None:
            operands = [total.array, cotangent.array]
            if is_on_host and not self._records:
                cotangent = Version(np.asarray(total.array + cotangent.array), False)
            else:
                program = addition(_type(total.array))
                (cotangent,) = self._record(
                    "add", program, [total, cotangent], operands, program.run(operands)
                )
        totals[version] = cotangent

    def _pull_back(self, node: TapeNode, cotangents: dict[int, Version]) -> None:
        if node.derivation is not None:
            node.derivation.require_unexpired()
        inputs, saved = node.inputs, node.saved
        if not (active := tuple([n for n, x in enumerate(inputs) if x is not None and x.records])):
            return
        program, numbers = node.recipe.program(node, active, cotangents)
        self._visited.append((node, program, numbers))
        operands = node.operands
        if numbers:
            inputs, saved = _application(node, program, numbers)[1:]
            operands += numbers
        if node is not self._result.node and program.has_ties(operands):
            call = replay(node, {x[0]: _application(*x) for x in self._visited}, self._result)
            (program, inputs, saved), operands, cotangents = call, call.operands, {0: self._seed}
        pullback, first_seed = program.pullback(active, tuple(cotangents)), len(operands)
        for cotangent in cotangents.values():
            operands.append(cotangent.array)
        results = pullback.run(operands)
        if self._records:
            used, kept = [*inputs, *cotangents.values()], [*saved, *operands[first_seed:]]
            slopes = self._record(f"grad({node.op})", pullback, used, kept, results)
        else:
            slopes = [Version(array, False) for array in results]
        for index, position in enumerate(active):
            self._credit(inputs[position], slopes[index])  # type: ignore[arg-type]

    def _record(
        self,
        op: str,
        program: NodeProgram,
        inputs: Sequence[Version | None],
        saved: Sequence[Version | Array],
        results: Sequence[Array],
    ) -> list[Version]:
        node = None
        if self._records and any(x is not None and x.records for x in inputs):
            self.recorded.append(node := TapeNode(op, program, inputs, saved))
        return [Version(array, node is not None, node, position) for position, array in enumerate(results)]


def _application(node: TapeNode, program: NodeProgram, numbers: Sequence[Array]) -> Application:
    return Application(program, [*node.inputs, *[None] * len(numbers)], [*node.saved, *numbers])


def _type(array: Array) -> ArrayType:
    return array_type(array.shape, array.dtype)
