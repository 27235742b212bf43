"""Replays a batch of launches as one CUDA graph.

The graph is built node by node rather than captured from a stream. That disturbs no other thread's use of
CUDA, and it gives each node a handle, through which a later call changes the addresses that have moved.
"""

from __future__ import annotations

import contextlib
from collections import defaultdict
from collections.abc import Sequence
from ctypes import c_void_p
from typing import TYPE_CHECKING

from tenfold.runtime.cuda.driver import STREAM, CopyNode, DriverConstant, DriverError
from tenfold.runtime.devices.device import Command, CommandList

if TYPE_CHECKING:
    from tenfold.runtime.cuda.device import CudaDevice

_FEWEST_COMMANDS = 3


def is_worth_a_graph(commands: Sequence[Command]) -> bool:
    # The driver binds a copy node to its operands' mappings. Only within the scratch block, which is
    # always ours, do we know when those change.
    copies = [command.operands for command in commands if isinstance(command.action, int)]
    return len(commands) >= _FEWEST_COMMANDS and all(target[0] == source[0] for target, source in copies)


class GraphCommandList(CommandList):
    """The first run launches one by one, so that a function that is called once pays for no graph."""

    device: CudaDevice

    def __init__(self, device: CudaDevice, commands: Sequence[Command]) -> None:
        super().__init__(device, commands)
        self._has_run = False
        self._symbolic = [(x.action, x) for x in commands if not isinstance(x.action, int) and x.action.sizes]
        self._graph: _Graph | None = None

    def run(self, bases: Sequence[int], *, tune: bool = False) -> None:
        # A graph has no node for an empty grid.
        is_whole = not any(kernel.is_idle(x.addresses(bases)) for kernel, x in self._symbolic)
        if self._has_run and is_whole and (graph := self._graph_for(bases)):
            graph.launch()
        else:
            super().run(bases, tune=tune)
            self._has_run |= is_whole

    def _graph_for(self, bases: Sequence[int]) -> _Graph | None:
        # Taken out meanwhile: an update that is interrupted leaves a graph that must not run again.
        graph, self._graph = self._graph, None
        with contextlib.suppress(MemoryError):
            fits = graph is not None and graph.move_to(bases)
            self._graph = graph if fits else _Graph(self.device, self.commands, bases)
        return self._graph


class _Graph:
    def __init__(self, device: CudaDevice, commands: Sequence[Command], bases: Sequence[int]) -> None:
        self._device, self._commands, self._bases = device, commands, list(bases)
        self._driver, self._context = driver, context = device.context.driver, device.context
        self._releases = device.allocator.releases
        self._users: defaultdict[int, set[int]] = defaultdict(set)
        self._nodes: list[int] = []

        graph = driver.get("cuGraphCreate", 0)
        context.destroy_with(self, driver.cuGraphDestroy, graph)
        for position, command in enumerate(commands):
            for base, _ in command.operands:
                self._users[base].add(position)
            self._add(graph, command, command.addresses(bases))
        self._executable = driver.get("cuGraphInstantiateWithFlags", graph, 0)
        context.destroy_with(self, driver.cuGraphExecDestroy, self._executable)

    def _add(self, graph: int, command: Command, addresses: Sequence[int]) -> None:
        after = (c_void_p(self._nodes[-1]), 1) if self._nodes else (None, 0)
        if isinstance(command.action, int):
            copy = _copy_node(command.action, *addresses)
            node = self._driver.get("cuGraphAddMemcpyNode", graph, *after, copy, self._context.handle)
        else:
            function = self._device.launcher.function(command.action, addresses)
            node = self._driver.get("cuGraphAddKernelNode", graph, *after, function.node(addresses))
        self._nodes.append(node)

    def move_to(self, bases: Sequence[int]) -> bool:
        """Point the nodes at these addresses, or give False. Launches that are queued keep the old ones."""
        if self._releases != self._device.allocator.releases:
            return False
        if bases == self._bases:
            return True
        moved = [users for base, users in self._users.items() if bases[base] != self._bases[base]]
        self._bases = list(bases)
        return all(map(self._update, sorted(set().union(*moved))))

    def _update(self, position: int) -> bool:
        command = self._commands[position]
        addresses, where = command.addresses(self._bases), (self._executable, self._nodes[position])
        if isinstance(command.action, int):
            try:
                copy = _copy_node(command.action, *addresses)
                self._driver.cuGraphExecMemcpyNodeSetParams(*where, copy, self._context.handle)
            except DriverError:
                return False  # It may refuse memory of another kind. A lasting fault shows in the rebuilding.
            return True
        # Other alignments mean another cubin. The launcher keeps both loaded.
        function = self._device.launcher.function(command.action, addresses)
        self._driver.cuGraphExecKernelNodeSetParams(*where, function.node(addresses))
        return True

    def launch(self) -> None:
        self._driver.cuGraphLaunch(self._executable, STREAM)


def _copy_node(size: int, target: int, source: int) -> CopyNode:
    return CopyNode(
        srcMemoryType=DriverConstant.MEMORYTYPE_DEVICE,
        srcDevice=source,
        dstMemoryType=DriverConstant.MEMORYTYPE_DEVICE,
        dstDevice=target,
        WidthInBytes=size,
        Height=1,
        Depth=1,
    )
