"""One GPU."""

from collections.abc import Callable, Sequence

from tenfold.runtime.cuda import tuning
from tenfold.runtime.cuda.allocator import Allocator
from tenfold.runtime.cuda.context import Context
from tenfold.runtime.cuda.driver import STREAM, DriverConstant
from tenfold.runtime.cuda.graphs import GraphCommandList, is_worth_a_graph
from tenfold.runtime.cuda.launcher import Launcher
from tenfold.runtime.devices.device import Bytes, Command, CommandList, Device
from tenfold.runtime.devices.dlpack import CUDA, LEGACY_DEFAULT_STREAM
from tenfold.runtime.devices.launch_plan import Kernel


class CudaDevice(Device):
    def __init__(self, number: int) -> None:
        self.name, self.dlpack = f"cuda:{number}", (CUDA, number)
        self.context = Context(number)
        self.allocator, self.launcher = Allocator(self.context), Launcher(self.context)
        self._driver = self.context.driver

    def current(self) -> Context:
        return self.context

    def allocate(self, size: int) -> int:
        return self.allocator.allocate(size)

    def free(self, address: int) -> None:
        self.allocator.free(address)

    def upload(self, address: int, source: Bytes) -> None:
        self._driver.cuMemcpyHtoD(address, source.ctypes.data, source.size)

    def download(self, target: Bytes, address: int) -> None:
        self._driver.cuMemcpyDtoH(target.ctypes.data, address, target.size)

    def copy(self, target: int, source: int, size: int) -> None:
        self._driver.cuMemcpyDtoDAsync(target, source, size, STREAM)

    def prepare(self, kernel: Kernel) -> None:
        self._making_room(lambda: self.launcher.function(kernel, [0] * len(kernel.pointers)))

    def launch(self, kernel: Kernel, addresses: Sequence[int]) -> None:
        self._making_room(lambda: self.launcher.function(kernel, addresses).launch(addresses))

    def _making_room(self, attempt: Callable[[], object]) -> None:
        """Code and stacks need memory too, and idle blocks may hold all of it."""
        try:
            attempt()
        except MemoryError:
            self.allocator.release()
            attempt()

    def synchronize(self) -> None:
        self._driver.cuStreamSynchronize(STREAM)

    def tune(self, kernel: Kernel, addresses: Sequence[int]) -> None:
        if len(kernel.configurations) > 1 and kernel not in self.launcher.choices:
            self.launcher.choose(kernel, tuning.fastest(self, kernel, addresses))

    def batch(self, commands: Sequence[Command]) -> CommandList:
        return GraphCommandList(self, commands) if is_worth_a_graph(commands) else CommandList(self, commands)

    def hand_over(self, address: int, stream: int | None) -> None:
        self.allocator.share(address)
        # -1 asks for no ordering. Streams from 2 on are the driver's own handles.
        if stream is not None and stream > LEGACY_DEFAULT_STREAM:
            with self.context.event(DriverConstant.EVENT_DISABLE_TIMING) as ready:
                self._driver.cuEventRecord(ready, STREAM)
                self._driver.cuStreamWaitEvent(stream, ready, 0)
