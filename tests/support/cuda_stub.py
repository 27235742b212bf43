"""A CUDA driver that records its calls and is strict about them. It shows what we ask of a GPU, no more.

Its functions are native entry points, so every argument crosses ctypes as it would to the real driver. Its
addresses fault if the host follows them, and its queue runs only when somebody waits for it.
"""

import ctypes
import itertools
import threading
from collections import Counter
from dataclasses import dataclass, replace

import numpy as np

from tenfold.runtime.cuda import driver, launcher
from tenfold.runtime.devices import registry
from tenfold.runtime.devices.launch_plan import Configuration, Kernel

FAR = 1 << 58
"""Added to a host address, it gives one that no process can map."""

ERRORS = {
    1: b"CUDA_ERROR_INVALID_VALUE",
    2: b"CUDA_ERROR_OUT_OF_MEMORY",
    3: b"CUDA_ERROR_NOT_INITIALIZED",
    34: b"CUDA_ERROR_STUB_LIBRARY",
    100: b"CUDA_ERROR_NO_DEVICE",
    700: b"CUDA_ERROR_ILLEGAL_ADDRESS",
    999: b"CUDA_ERROR_UNKNOWN",
}
_WITHOUT_CONTEXT = ("cuInit", "cuDriver", "cuGetError", "cuDevice", "cuCtxPush")


@dataclass
class Loaded:
    kernel: Kernel
    configuration: Configuration
    aligned: tuple
    context: int
    shared_limit: int = 48 * 1024


def _put(address, kind, value):
    kind.from_address(address).value = value


class Stub:
    def __init__(self, monkeypatch):
        self.version, self.gpus, self.capacity, self.most_threads = 13_000, 2, 1 << 28, 1024
        self.calls = []
        """The name and the arguments of each."""
        self.failures = {}
        """By name: the statuses that the next calls give."""
        self.violations, self.queue, self.launched = [], [], []
        self.blocks, self.objects, self.milliseconds = {}, {}, 0.0
        self._numbers, self._local, self._entries = itertools.count(0x1000, 16), threading.local(), {}
        self._lock = threading.RLock()

        def start(started):
            started._library = self

        def load(loader, kernel, configuration, aligned, real=launcher.Launcher.load):
            # We cannot run a cubin. We keep a copy of the kernel, so that the original can be collected.
            self._local.loading = replace(kernel), configuration, aligned
            return real(loader, kernel, configuration, aligned)

        monkeypatch.setattr(driver.Driver, "__init__", start)
        monkeypatch.setattr(launcher.Launcher, "load", load)
        monkeypatch.setattr(registry, "_opened", {})

    def __getitem__(self, symbol):
        def entry(*arguments):
            with self._lock:
                self.calls.append((name, arguments))
                if self.failures.get(name):
                    return self.failures[name].pop(0)
                try:
                    assert self.contexts or name.startswith(_WITHOUT_CONTEXT), "no context is current"
                    return getattr(self, name)(*arguments) or 0
                except Exception as error:
                    self.violations.append((name, error))
                    return 999

        name = symbol.removesuffix("_v2")
        kinds = [ctypes.c_void_p if hasattr(x, "contents") else x for x in driver.SIGNATURES[symbol]]
        callback = self._entries.setdefault(symbol, ctypes.CFUNCTYPE(ctypes.c_int, *kinds)(entry))
        function = ctypes.CFUNCTYPE(ctypes.c_int)(ctypes.cast(callback, ctypes.c_void_p).value)
        function.__name__ = symbol
        return function

    def take_calls(self):
        """How often each function was called since the last time."""
        calls, self.calls = self.calls, []
        return Counter(name for name, _ in calls)

    @property
    def contexts(self):
        return vars(self._local).setdefault("contexts", [])

    def _new(self, out, value):
        self.objects[handle := next(self._numbers)] = value
        _put(out, ctypes.c_void_p, handle)

    def _destroy(self, handle):
        del self.objects[handle]

    # Memory and the queue

    def reserve(self, size, context):
        block = np.full(size + 256, 0xA5, np.uint8)
        block = block[-block.ctypes.data % 256 :][:size]
        self.blocks[block.ctypes.data + FAR] = block, context
        return block.ctypes.data + FAR

    def memory(self, address, size):
        for start, (block, context) in self.blocks.items():
            if start <= address and address + size <= start + block.size:
                assert self.contexts[-1:] in ([], [context]), "another GPU's memory"
                return block[address - start :][:size]
        raise AssertionError(f"{size} bytes at {address:#x} are not allocated")

    def drain(self):
        outer, self._local.contexts = self.contexts, []
        try:
            while self.queue:
                self.queue.pop(0)()
        finally:
            self._local.contexts = outer

    def _copy(self, target, source, size):
        assert size and self.memory(target, size).size == self.memory(source, size).size
        return lambda: np.copyto(self.memory(target, size), self.memory(source, size))

    def _launch(self, function, grid, block, shared, parameters):
        loaded = self.objects[function]
        kernel, configuration = loaded.kernel, loaded.configuration
        count = len(kernel.pointers) + len(kernel.sizes)
        table = (ctypes.c_void_p * (count + 2)).from_address(parameters)
        values = [ctypes.c_uint64.from_address(place).value for place in table]
        addresses, sizes = values[: len(kernel.pointers)], kernel.sizes_in(values[:count])
        assert loaded.context == self.contexts[-1] and values[count:] == [0, 0]
        assert (grid, block) == (
            configuration.grid_at(sizes),
            (32 * configuration.warps, 1, 1),
        ) and 0 not in grid
        assert shared <= loaded.shared_limit
        assert not any(promised and at % 16 for promised, at in zip(loaded.aligned, addresses, strict=True))

        def run():
            assert function in self.objects, "the module was unloaded"
            self.launched.append((loaded, addresses))
            self.milliseconds += configuration.constants.get("MILLISECONDS", 1)
            for _, at, size in kernel.spans(values[:count]):
                self.memory(at, size)
            on_host = [*(at - FAR for at in addresses), *sizes.values()]
            if hasattr(kernel, "run"):
                kernel.run(on_host)
            else:
                interpreter = registry.open_device(registry.INTERPRETER)
                interpreter.launch(replace(kernel, configurations=(configuration,)), on_host)

        return run

    def _kernel_node(self, address):
        node = driver.KernelNode.from_address(address)
        assert not (node.extra or node.kern or node.ctx)
        grid, block = (tuple(getattr(node, f"{x}Dim{axis}") for axis in "XYZ") for x in ("grid", "block"))
        return self._launch(node.func, grid, block, node.sharedMemBytes, node.kernelParams)

    def _copy_node(self, address, context):
        node = driver.CopyNode.from_address(address)
        assert (node.srcMemoryType, node.dstMemoryType, node.Height, node.Depth) == (2, 2, 1, 1)
        assert context == self.contexts[-1]
        return self._copy(node.dstDevice, node.srcDevice, node.WidthInBytes)

    def _add_node(self, out, graph, after, count, work):
        nodes = self.objects[graph]
        assert [ctypes.c_void_p.from_address(after).value for _ in range(count)] == list(nodes)[-1:]
        nodes[handle := next(self._numbers)] = work
        _put(out, ctypes.c_void_p, handle)

    def _set_node(self, executable, node, work):
        assert node in self.objects[executable]
        self.objects[executable][node] = work

    # The API

    def cuInit(self, flags):
        return 0 if self.gpus else 100

    def cuDriverGetVersion(self, out):
        _put(out, ctypes.c_int, self.version)

    def cuGetErrorName(self, status, out):
        _put(out, ctypes.c_char_p, ERRORS[status])

    def cuGetErrorString(self, status, out):
        _put(out, ctypes.c_char_p, b"as the stub was told")

    def cuDeviceGetCount(self, out):
        _put(out, ctypes.c_int, self.gpus)

    def cuDeviceGet(self, out, number):
        _put(out, ctypes.c_int, range(self.gpus)[number])

    def cuDeviceGetName(self, out, size, device):
        ctypes.memmove(out, b"Stub GPU\0", 9)

    def cuDeviceGetAttribute(self, out, attribute, device):
        _put(out, ctypes.c_int, {75: (9, 8)[device], 76: 0, 97: (232_448, 166_912)[device]}[attribute])

    def cuDevicePrimaryCtxRetain(self, out, device):
        _put(out, ctypes.c_void_p, 1 + device)

    def cuCtxPushCurrent(self, context):
        self.contexts.append(context)

    def cuCtxPopCurrent(self, out):
        _put(out, ctypes.c_void_p, self.contexts.pop())

    def cuCtxSynchronize(self):
        self.drain()

    def cuMemAlloc(self, out, size):
        assert size
        if size + sum(block.size for block, _ in self.blocks.values()) > self.capacity:
            return 2
        _put(out, ctypes.c_uint64, self.reserve(size, self.contexts[-1]))

    def cuMemFree(self, address):
        del self.blocks[address]

    def cuMemGetInfo(self, free, total):
        _put(free, ctypes.c_size_t, self.capacity - sum(block.size for block, _ in self.blocks.values()))
        _put(total, ctypes.c_size_t, self.capacity)

    def cuMemcpyHtoD(self, target, source, size):
        self.drain()
        ctypes.memmove(self.memory(target, size).ctypes.data, source, size)

    def cuMemcpyDtoH(self, target, source, size):
        self.drain()
        ctypes.memmove(target, self.memory(source, size).ctypes.data, size)

    def cuMemcpyDtoDAsync(self, target, source, size, stream):
        self.queue.append(self._copy(target, source, size))

    def cuModuleLoadData(self, out, image):
        assert ctypes.string_at(image, 4) == b"\x7fELF"
        self._new(out, Loaded(*vars(self._local).pop("loading"), self.contexts[-1]))

    def cuModuleGetFunction(self, out, module, name):
        assert name.decode() == self.objects[module].kernel.name
        _put(out, ctypes.c_void_p, module)

    def cuFuncGetAttribute(self, out, attribute, function):
        _put(out, ctypes.c_int, {0: self.most_threads, 1: 0}[attribute])

    def cuFuncSetAttribute(self, function, attribute, value):
        assert attribute == 8
        self.objects[function].shared_limit = value

    def cuFuncSetCacheConfig(self, function, preference):
        assert function in self.objects

    def cuLaunchKernel(self, function, *launch):
        *dimensions, shared, stream, parameters, extra = launch
        assert stream is None and extra is None
        grid, block = tuple(dimensions[:3]), tuple(dimensions[3:])
        self.queue.append(self._launch(function, grid, block, shared, parameters))

    def cuStreamSynchronize(self, stream):
        self.drain()

    def cuStreamWaitEvent(self, stream, event, flags):
        assert self.objects[event]["recorded"]

    def cuEventCreate(self, out, flags):
        self._new(out, {"recorded": False, "timed": not flags & 2})

    def cuEventRecord(self, handle, stream):
        event = self.objects[handle]
        event["recorded"] = True
        self.queue.append(lambda: event.update(time=self.milliseconds))

    def cuEventSynchronize(self, event):
        self.drain()

    def cuEventElapsedTime(self, out, start, end):
        assert self.objects[start]["timed"] and self.objects[end]["timed"]
        _put(out, ctypes.c_float, self.objects[end]["time"] - self.objects[start]["time"])

    def cuGraphCreate(self, out, flags):
        self._new(out, {})

    def cuGraphAddKernelNode(self, out, graph, after, count, node):
        self._add_node(out, graph, after, count, self._kernel_node(node))

    def cuGraphAddMemcpyNode(self, out, graph, after, count, node, context):
        self._add_node(out, graph, after, count, self._copy_node(node, context))

    def cuGraphInstantiateWithFlags(self, out, graph, flags):
        self._new(out, dict(self.objects[graph]))

    def cuGraphExecKernelNodeSetParams(self, executable, handle, node):
        self._set_node(executable, handle, self._kernel_node(node))

    def cuGraphExecMemcpyNodeSetParams(self, executable, handle, node, context):
        self._set_node(executable, handle, self._copy_node(node, context))

    def cuGraphLaunch(self, executable, stream):
        self.queue += self.objects[executable].values()

    cuModuleUnload = cuEventDestroy = cuGraphDestroy = cuGraphExecDestroy = _destroy
