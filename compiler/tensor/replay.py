"""Takes one step of `backward` through everything that follows a node, where the node alone does not suffice.

At tied eigenvalues or singular values, a factorisation's derivative depends on what is done with its results
(see `passes/autodiff/ties`). So the nodes from there to the loss are joined into one program.
"""

from collections.abc import Sequence
from functools import lru_cache
from typing import NamedTuple

import numpy as np
from xdsl.dialects.builtin import UnknownLoc

from tenfold.dialects.ten import IRBuilder, Value
from tenfold.dialects.ten.regions import build_block, splice, types_of
from tenfold.runtime.devices.array import download
from tenfold.runtime.devices.memory import DeviceView
from tenfold.tensor.history import Array, TapeNode, Version
from tenfold.tensor.programs import NodeProgram

Result = tuple[int, int]
"""The index of a call, and a position among its results."""


class Application(NamedTuple):
    """A program with its operands: for each the version, if any, and the contents."""

    program: NodeProgram
    inputs: Sequence[Version | None]
    saved: Sequence[Version | Array]

    @property
    def operands(self) -> list[Array]:
        return [x.array if isinstance(x, Version) else x for x in self.saved]


def replay(first: TapeNode, visited: dict[TapeNode, Application], loss: Version) -> Application:
    """The loss as a function of the operands of `first`, and then of whatever else enters on the way."""
    indices: dict[TapeNode | None, int] = {}
    calls: list[tuple[NodeProgram, tuple[Result | None, ...]]] = []
    inputs, saved = [], []
    for node, call in reversed(visited.items()):
        sources = [
            None if x is None or x.node not in indices else (indices[x.node], x.position) for x in call.inputs
        ]
        if node is first or any(sources):
            indices[node] = len(calls)
            calls.append((call.program.at([x.shape for x in call.operands]), tuple(sources)))
            inputs += [x for x, source in zip(call.inputs, sources, strict=True) if source is None]
            saved += [x for x, source in zip(call.saved, sources, strict=True) if source is None]
    whole = Application(_joined(tuple(calls), (indices[loss.node], loss.position)), inputs, saved)
    _require_same(*whole.program.run(whole.operands), loss.array)
    return whole


@lru_cache(maxsize=32)
def _joined(calls: tuple[tuple[NodeProgram, tuple[Result | None, ...]], ...], wanted: Result) -> NodeProgram:
    def body(builder: IRBuilder, parameters: list[Value]) -> list[Value]:
        given, results = iter(parameters), list[Sequence[Value]]()
        for program, sources in calls:
            operands = [next(given) if x is None else results[x[0]][x[1]] for x in sources]
            results.append(splice(builder, program.block, operands))
        return [results[wanted[0]][wanted[1]]]

    types = [
        array
        for program, sources in calls
        for array, source in zip(types_of(program.block.args), sources, strict=True)
        if source is None
    ]
    return NodeProgram(build_block(types, body, UnknownLoc()))


def _require_same(*losses: Array) -> None:
    """A linear node keeps no copy of its operands, so the replay may have read one that has changed."""
    again, before = (np.asarray(download(x) if isinstance(x, DeviceView) else x, complex) for x in losses)
    tolerance = float(np.finfo(losses[0].dtype).eps) ** 0.5
    if not np.allclose(
        again, before, tolerance, tolerance * np.nanmax(abs(before), initial=1), equal_nan=True
    ):
        raise RuntimeError(
            "A factorisation in this history has tied values, so backward() must compute the loss again, "
            "and got another value. Call backward() before changing the arrays that the loss came from."
        )
