"""Arrays that live on a device: how a trace reaches them, and how a plan runs its program there."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tenfold.errors import CompileError
from tenfold.frontend.capture.aliasing import is_awkward
from tenfold.frontend.capture.inputs import Inputs
from tenfold.frontend.capture.recorder import Origin, Recorder
from tenfold.frontend.capture.texts import Text
from tenfold.frontend.tracer import Tracer
from tenfold.runtime import plan
from tenfold.runtime.devices import dlpack
from tenfold.runtime.devices.array import DeviceArray
from tenfold.runtime.devices.memory import Outline
from tenfold.runtime.plan import Accessor, Constant, Operand, Register


def is_resident(value: object) -> bool:
    return isinstance(value, DeviceArray) or (not isinstance(value, type) and dlpack.is_on_gpu(value))


def trace_resident(inputs: Inputs, origin: Origin) -> Tracer:
    """The array's type is guarded. From here on its outline takes its place, in the trace and the guards."""
    recorder, known = inputs.recorder, inputs.sharing.outlines
    if isinstance(origin.value, DeviceArray):
        found = recorder.fetch(Accessor.ATTRIBUTE, origin, "_outline", origin.value._outline, origin.name)
    else:
        if id(origin.value) not in known:
            known[id(origin.value)] = origin.value, dlpack.borrow(origin.value)
        found = Origin(recorder.call(dlpack.borrow, origin.operand), known[id(origin.value)][1], origin.name)
    if is_awkward(found.value):
        raise CompileError(
            f"`{origin.name}` is on a device, and its elements are not aligned.", "Pass a copy of it."
        )
    tracer = inputs.array(found)
    recorder.guard_identity(recorder.attribute(found, "device"))
    return tracer


def residences(inputs: Inputs) -> dict[str, str]:
    """The name of each device that holds an input, and that of one such input."""
    origins = [origin for origin, _ in reversed(inputs.arrays) if isinstance(origin.value, Outline)]
    return {origin.value.device.name: origin.name for origin in origins}


def run_on_device(
    recorder: Recorder, program: Callable[..., Any], arguments: Sequence[Operand], results: Sequence[Register]
) -> None:
    made = recorder.call(program, *arguments)
    recorder.steps += [plan.FetchAt(into, Accessor.TUPLE_ITEM, made, n) for n, into in enumerate(results)]


def view_on_device(recorder: Recorder, view: plan.View) -> list[plan.Step]:
    """The steps for a view whose base is an outline, or a result that stays on the device."""
    operands, writeable = recorder.register(), bool(view.flags & plan.WRITEABLE)
    make = partial(_view, view.shape, view.dtype.value, view.strides, writeable)
    return [plan.Pack(operands, (view.base, view.offset)), plan.Call(view.into, Constant(make), operands)]


def _view(
    shape: tuple[int, ...],
    dtype: np.dtype[Any],
    strides: tuple[int, ...],
    writeable: bool,
    base: DeviceArray | Outline,
    offset: NDArray[np.int64],
) -> DeviceArray:
    outline = base._outline if isinstance(base, DeviceArray) else base
    address = outline.address + offset.item()
    return DeviceArray(Outline.at(outline.owner, address, shape, dtype, strides, writeable))


def on_host(value: Any) -> Any:
    """What `print` and its kind are given: they would have seen NumPy arrays."""
    if type(value) in (tuple, list, Text):
        return type(value)(map(on_host, value))
    if type(value) is dict:
        return {key: on_host(item) for key, item in value.items()}
    return np.asarray(value) if isinstance(value, DeviceArray) else value
