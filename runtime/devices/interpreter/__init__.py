"""The `triton-interpreter` device: the GPU's kernels, run by Triton's interpreter on NumPy memory."""

from collections.abc import Sequence
from typing import Any
from weakref import WeakKeyDictionary

import numpy as np

from tenfold.runtime.devices import triton_source
from tenfold.runtime.devices.device import HostDevice
from tenfold.runtime.devices.interpreter.watch import KernelFault, Watch
from tenfold.runtime.devices.launch_plan import Configuration, Kernel

__all__ = ["InterpreterDevice", "KernelFault"]


class InterpreterDevice(HostDevice):
    name = "triton-interpreter"

    def __init__(self) -> None:
        super().__init__()
        self._functions: WeakKeyDictionary[Configuration, Any] = WeakKeyDictionary()

    def launch(self, kernel: Kernel, addresses: Sequence[int]) -> None:
        self.run(kernel, kernel.configurations[0], addresses)

    def run(self, kernel: Kernel, configuration: Configuration, addresses: Sequence[int]) -> None:
        if configuration not in self._functions:
            self._functions[configuration] = triton_source.load(configuration.source, kernel.name)
        from tenfold.runtime.devices.interpreter import language

        function, watch = self._functions[configuration], Watch(kernel, addresses)
        with triton_source.LANGUAGE_LOCK, language.interpreting(function, watch), np.errstate(all="ignore"):
            pointers = list(map(language.pointer, range(len(addresses)), watch.dtypes, addresses))
            grid = configuration.grid_at(sizes := kernel.sizes_in(addresses))
            for position in np.ndindex(grid):
                language.enter_program(position, grid)
                watch.enter_program()
                function.fn(*pointers, *map(language.size, sizes.values()), **configuration.constants)
