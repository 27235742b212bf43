"""Launch plans whose kernels are NumPy functions, to test the runtime without the compiler."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from tenfold.dialects.types import dense_strides
from tenfold.runtime.devices.device import HostDevice
from tenfold.runtime.devices.launch_plan import (
    Binary,
    BufferAddress,
    Configuration,
    Kernel,
    Launch,
    LaunchPlan,
    Pointer,
    Space,
)
from tenfold.runtime.devices.memory import host_bytes
from tenfold.runtime.program import ArrayLayout

SIZE = 8


@dataclass(frozen=True, eq=False)
class Model(Kernel):
    function: Callable

    def run(self, addresses):
        pointers = zip(addresses, self.pointers, strict=True)
        self.function(*(host_bytes(at, x.size * x.dtype.itemsize).view(x.dtype) for at, x in pointers))


class ModelDevice(HostDevice):
    name = "model"

    def launch(self, kernel, addresses):
        kernel.run(addresses)


def configuration(grid=(3, 2, 1), warps=4, **constants):
    """`MILLISECONDS` is what the stub's clock charges. Lower-case constants are fields of the `Binary`."""
    return Configuration("", grid, warps, 1, constants)


def model(function, *pointers, configurations=None):
    """Each pointer is a dtype and a size. The last one is written."""

    def build(chosen, architecture, aligned):
        fields = {"shared_bytes": 0} | {key: x for key, x in chosen.constants.items() if key.islower()}
        return Binary(b"\x7fELF", "model", chosen.warps, **fields)

    typed = [Pointer(np.dtype(x), n, k == len(pointers) - 1, True) for k, (x, n) in enumerate(pointers)]
    return Model("model", tuple(typed), tuple(configurations or [configuration()]), build, function)


def unary(function, **options):
    return model(lambda x, out: np.copyto(out, function(x)), ("f8", SIZE), ("f8", SIZE), **options)


def layout(shape=(SIZE,), dtype="f8", strides=None):
    return ArrayLayout(shape, np.dtype(dtype), strides or dense_strides(shape))


def argument(number=0, offset=0):
    return BufferAddress(Space.ARGUMENT, number, offset)


def result(number=0):
    return BufferAddress(Space.RESULT, number)


def scratch(offset=0):
    return BufferAddress(Space.SCRATCH, 0, offset)


def launch(kernel, *places):
    return Launch(kernel, places)


def plan(*steps, arguments=None, results=None, constants=()):
    """By default from one vector to another."""
    arguments, results = ((layout(),) if x is None else tuple(x) for x in (arguments, results))
    return LaunchPlan(arguments, results, constants, 1024, steps)
