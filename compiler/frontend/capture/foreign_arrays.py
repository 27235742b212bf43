"""Foreign arrays and device arrays: how a trace reaches them, and what a plan gives back."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

from tenfold.dialects.ten import FuncOp
from tenfold.errors import CompileError
from tenfold.frontend.capture.aliasing import Elements, is_awkward
from tenfold.frontend.capture.inputs import Inputs
from tenfold.frontend.capture.recorder import Origin, Recorder
from tenfold.frontend.foreign import ForeignArray, Use, adapter
from tenfold.frontend.tracer import Tracer
from tenfold.runtime import plan
from tenfold.runtime.devices import dlpack
from tenfold.runtime.devices.memory import DeviceView
from tenfold.runtime.devices.registry import CPU
from tenfold.runtime.plan import Accessor, Constant, Operand, Register
from tenfold.runtime.sizes import evaluate, names_in

HIGHEST_ORDER = 3
"""How often `backward` can differentiate a custom rule inside a compiled function."""


def is_foreign(value: object) -> bool:
    return isinstance(value, ForeignArray) or (not isinstance(value, type) and dlpack.is_on_gpu(value))


def trace_foreign(inputs: Inputs, origin: Origin) -> Tracer:
    """The object's type is guarded. From here on its array takes its place, in the trace and the guards."""
    recorder, known = inputs.recorder, inputs.sharing.device_views
    if isinstance(origin.value, ForeignArray):
        found = recorder.fetch(Accessor.ATTRIBUTE, origin, "_array", origin.value._array, origin.name)
        inputs.tensors[found] = origin
    else:
        if id(origin.value) not in known:
            known[id(origin.value)] = origin.value, dlpack.borrow(origin.value)
        found = Origin(recorder.call(dlpack.borrow, origin.operand), known[id(origin.value)][1], origin.name)
    if not isinstance(found.value, DeviceView):
        return inputs.array(found)
    if is_awkward(found.value):
        raise CompileError(
            f"`{origin.name}` is on a device, and its elements are not aligned.", "Pass a copy of it."
        )
    tracer = inputs.array(found)
    recorder.guard_identity(recorder.attribute(found, "device"))
    return tracer


def residences(inputs: Inputs) -> dict[str, str]:
    """The name of each device that holds an input, and that of one such input.

    NumPy arrays and scalars visit any device. Other Tensors on the host do only if no input is elsewhere.
    """
    origins = [origin for origin, _ in reversed(inputs.arrays) if isinstance(origin.value, DeviceView)]
    found = {origin.value.device.name: origin.name for origin in origins}
    on_host = [x for x in reversed(inputs.tensors) if x.value.ndim and not isinstance(x.value, DeviceView)]
    return {CPU: on_host[-1].name, **found} if found and on_host else found


def run_on_device(
    recorder: Recorder, program: Callable[..., Any], arguments: Sequence[Operand], results: Sequence[Register]
) -> None:
    _unpack(recorder, recorder.call(program, *arguments), results)


def _unpack(recorder: Recorder, items: Register, registers: Sequence[Register]) -> None:
    recorder.steps += [plan.FetchAt(into, Accessor.TUPLE_ITEM, items, n) for n, into in enumerate(registers)]


class TensorSteps:
    """What a plan does around its program if its new arrays are to be Tensors."""

    def __init__(self, inputs: Inputs, function: FuncOp, results: dict[Register, bool]) -> None:
        """`results` says of each whether the caller sees it."""
        self._inputs, self._recorder, self._results = inputs, inputs.recorder, results
        self._tensors, uses = [], []
        for origin, tracer in inputs.arrays:
            if origin in inputs.tensors:
                is_alone = not (groups := inputs.sharing.groups) or Elements.of(origin.value) not in groups
                parameter = inputs.buffers[tracer.storage].parameter.index if is_alone else None
                uses.append(Use(parameter, tracer.storage.written))
                self._tensors.append(inputs.tensors[origin].operand)
        self._boundary = adapter().hooks(function, uses, list(results.values()))

    def before(self, arguments: Sequence[Operand]) -> Register:
        recorder = self._recorder
        return recorder.call(self._boundary.before, recorder.pack(self._tensors), recorder.pack(arguments))

    def after(self, started: Register, outputs: Sequence[Register], ending: Sequence[plan.Step]) -> None:
        """The program has left its results in `outputs`, and `ending` expects Tensors."""
        recorder, inputs = self._recorder, self._inputs
        _unpack(recorder, recorder.call(self._boundary.after, started, *outputs), list(self._results))
        bases: dict[Operand, Operand] = {x: x for x in self._results}
        bases |= {x.operand: x.operand for x, _ in inputs.arrays if isinstance(x.value, DeviceView)}
        bases |= {array.operand: tensor.operand for array, tensor in inputs.tensors.items()}
        add_steps(recorder, ending, bases)


def add_steps(recorder: Recorder, steps: Sequence[plan.Step], bases: dict[Operand, Operand]) -> None:
    """A view of one of the `bases` becomes a Tensor, on the object that is listed for it."""
    for step in steps:
        if isinstance(step, plan.View) and step.base in bases:
            view, names = (
                partial(adapter().view, step),
                set().union(*map(names_in, step.shape + step.strides)),
            )
            view = partial(_view_at_sizes, step, tuple(names)) if names else view
            operands = recorder.pack((bases[step.base], step.offset, *map(recorder.carrier, names)))
            step = plan.Call(step.into, Constant(view), operands)
        recorder.steps.append(step)


def _view_at_sizes(step: plan.View, names: Sequence[str], base: Any, offset: Any, *carriers: Any) -> Any:
    sizes = {name: x.shape[-1] for name, x in zip(names, carriers, strict=True)}
    shape, strides = (tuple(evaluate(x, sizes) for x in xs) for xs in (step.shape, step.strides))
    return adapter().view(step._replace(shape=shape, strides=strides), base, offset)
