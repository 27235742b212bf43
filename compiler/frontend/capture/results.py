"""Plans how the objects that a trace gave are made again from its program's results."""

from __future__ import annotations

import operator
from collections import OrderedDict, defaultdict
from collections.abc import Iterator
from dataclasses import is_dataclass
from types import MethodType
from typing import TYPE_CHECKING, Any

import numpy as np

from tenfold.dialects.affine.sizes import Size, generically, is_from_data, unasked
from tenfold.dialects.dtypes import INDEX
from tenfold.dialects.ten import Value
from tenfold.dialects.ten.packing import unpack
from tenfold.dialects.types import Shape
from tenfold.errors import CompileError
from tenfold.frontend import kinds, layout
from tenfold.frontend.capture.inputs import ParameterMemory
from tenfold.frontend.capture.outside import Store
from tenfold.frontend.capture.proxies import handler_of
from tenfold.frontend.capture.recorder import Origin, Recorder
from tenfold.frontend.flow import failures, heap
from tenfold.frontend.gaps import has_gaps, with_least_gaps
from tenfold.frontend.kinds import rebuild, slot_names
from tenfold.frontend.sizes import shown
from tenfold.frontend.stand_ins import stand_in_of
from tenfold.frontend.storage import Storage
from tenfold.frontend.tracer import UNKNOWN_CONTENTS, Composite, PythonScalar, Scalar, Tracer
from tenfold.frontend.wrappers import is_proxy
from tenfold.runtime import plan
from tenfold.runtime.plan import Constant, Operand, Register
from tenfold.runtime.sizes import NamedSize, names_in
from tenfold.size_expressions import expressions

if TYPE_CHECKING:
    from tenfold.frontend.capture.tracing import CapturingTrace


class Output:
    """A result of the program, in a new array whose axes lie in the order of `like`."""

    def __init__(self, register: Register, value: Value, like: Shape) -> None:
        self.register, self.value = register, value
        self.axes = layout.by_stride(like)
        self.is_scalar = False
        """The plan reads a number from it, so it must come to the host."""
        self.is_seen = True
        """The caller gets it as an array or as a NumPy scalar, and so perhaps as a Tensor."""

    @property
    def is_made_by_program(self) -> bool:
        return is_from_data(*self.value.shape)

    def strides(self, itemsize: int) -> Shape:
        return layout.dense(self.value.shape, itemsize, self.axes)

    def allocation(self) -> plan.Allocate:
        dtype = self.value.dtype
        if self.is_made_by_program:
            return plan.Allocate(self.register, Constant(dtype), (0,), (dtype.itemsize,))
        geometry = map(expressions, (self.value.shape, self.strides(dtype.itemsize)))
        return plan.Allocate(self.register, Constant(dtype), *geometry)


class Results:
    """Call `operand` for each tree, then `arrays` for the steps that must come before the trees' own."""

    def __init__(self, trace: CapturingTrace, recorder: Recorder) -> None:
        self._trace, self._recorder = trace, recorder
        self._gives_tensors = trace.inputs.gives_tensors
        self.outputs: list[Output] = []
        self._views: dict[Storage, list[tuple[Tracer, Register]]] = defaultdict(list)
        self._stand_ins: dict[int, Tracer] = {}
        """Arrays made for a choice, each of which a later result may turn out to be."""
        self._built: dict[int, tuple[object, Operand | None]] = {}

    def store(self, store: Store) -> None:
        self._recorder.call(store.apply, self._outer(store.target), *map(self.operand, store.arguments))

    def _outer(self, origin: Origin) -> Operand:
        return origin.operand

    def operand(self, value: Any) -> Operand:
        """Where the object that `value` stands for will be."""
        if origin := self._trace.outside.origin_of(value):
            return self._outer(origin)
        if is_proxy(value):
            return self.operand(stand_in_of(value) or handler_of(value).target)
        if id(value) not in self._built:
            self._built[id(value)] = value, None
            self._built[id(value)] = value, self._original_or(value, self._build(value))
        if (operand := self._built[id(value)][1]) is None:
            raise CompileError("The function gives a structure that contains itself.", "Return a tree.")
        return operand

    def _original_or(self, value: Any, built: Operand) -> Operand:
        """A container that stands for those of several paths may really be one from outside."""
        if (found := self._trace.lineage.originals(value)) is None:
            return built
        tag, originals = found
        return self._recorder.call(dict.get, self._dict(originals), self.operand(tag), built)

    def _pack(self, items: Any) -> Register:
        return self._recorder.pack([self.operand(item) for item in items])

    def _build(self, value: Any) -> Operand:
        kind, call = type(value), self._recorder.call
        if kind in self._trace.outside.made_classes:
            raise self._refusal(f"an instance of {kind.__name__}, a class")
        match value if (whole := heap.as_a_whole(value)) is None else whole:
            case Composite():
                function, parts = whole.decompose()  # type: ignore[union-attr]
                return call(function, *map(self.operand, parts))
            case np.ndarray():
                return self.operand(self._trace.adopt(value))
            case Size():
                return self.operand(shown(value))
            case PythonScalar():
                return call(np.ndarray.item, self._scalar(value.read()))
            case Scalar() if self._gives_tensors:
                return self._scalar(value.read(), is_seen=True)
            case Scalar():
                return call(operator.getitem, self._scalar(value.read()), Constant(()))
            case Tracer() if found := self._trace.containers.result_for(value):
                return call(found[0], *map(self.operand, found[1]))
            case Tracer():
                return self._array(value)
            case tuple():
                items = self._pack(value)
                return items if kind is tuple else call(tuple.__new__, Constant(kind), items)
            case list() | set() | frozenset() if not kinds.is_user_class(kind):
                return call(kind, self._pack(value))
            case slice():
                return call(slice, *map(self.operand, (value.start, value.stop, value.step)))
            case dict():
                return self._dict(value)
            case str() if UNKNOWN_CONTENTS in value:
                raise CompileError(
                    f"The text {value!r} shows array data, which is not known while compiling.",
                    "Return the array, or pass it to `print` as an argument of its own.",
                    self._trace.definition,
                )
            case kinds.Immutable(_has_symbolic_sizes=True):
                raise CompileError(
                    "A pullback cannot leave a function with symbolic sizes.", "Give the sizes as numbers."
                )
            case _ if kinds.is_constant(value):
                return Constant(value)
            case MethodType():
                return call(MethodType, self.operand(value.__func__), self.operand(value.__self__))
            case _ if kinds.is_plain_class(kind) or (isinstance(value, kinds.Inlined) and is_dataclass(kind)):
                return self._instance(value)
            case Exception():
                parts = value.args, tuple(vars(value)), tuple(vars(value).values())
                return call(failures.rebuilt, Constant(kind), *map(self.operand, parts))
        if kinds.package(kind.__module__) in ("numpy", "scipy"):
            raise self._trace.flow.made_too_early(value)
        raise self._refusal(f"a {kind.__name__}")

    def _array(self, tracer: Tracer) -> Operand:
        """If its memory may be that of an input or of an earlier result, the plan chooses between them."""
        stand_in = next((x for x in self._stand_ins.values() if _is_twin(x, tracer.storage, tracer)), None)
        if stand_in is not None:
            return self.operand(self._stand_ins.pop(id(stand_in)))
        choices = []
        for other, link in tracer.storage.links.items():
            if (
                other is not tracer.storage
                and tracer.storage not in self._trace.inputs.buffers
                and self._precedes(other, tracer)
            ):
                if (original := tracer.storage.originals.get(other)) and original.copy is tracer:
                    choices += [self._scalar(original.holds), self.operand(original.array)]
                elif isinstance(link, CompileError):
                    raise link
                else:
                    choices += [self._scalar(link), self._twin(other, tracer)]
        self._views[tracer.storage].append((tracer, register := self._recorder.register()))
        return self._recorder.call(_first_chosen, *choices, register) if choices else register

    def _twin(self, storage: Storage, tracer: Tracer) -> Operand:
        """The array that `tracer` is, if its memory turns out to be `storage`."""
        known = [*(x for _, x in self._trace.inputs.arrays), *(x for x, _ in self._views.get(storage, ()))]
        if (twin := next((x for x in known if _is_twin(x, storage, tracer)), None)) is not None:
            return self.operand(twin)
        operand = self.operand(stand_in := Tracer(storage, tracer.window))
        self._stand_ins[id(stand_in)] = stand_in
        return operand

    def _precedes(self, storage: Storage, tracer: Tracer) -> bool:
        order = [*self._trace.inputs.buffers, *self._views, tracer.storage]
        return storage in order[: order.index(tracer.storage)]

    def _refusal(self, what: str) -> CompileError:
        return CompileError(
            f"The function gives or stores {what} that it has made, which Tenfold cannot make again.",
            "Use arrays, numbers and strings, in tuples, lists, dictionaries or dataclasses defined outside.",
            self._trace.definition,
        )

    def _dict(self, value: Any) -> Operand:
        call = self._recorder.call
        base: Any = next(x for x in (OrderedDict, defaultdict, dict) if isinstance(value, x))
        pairs = call(zip, self._pack(base.keys(value)), self._pack(base.values(value)))
        if type(value) is dict:
            return call(dict, pairs)
        made = call(base.__new__, Constant(type(value)))
        call(
            base.__init__,
            made,
            *([self.operand(value.default_factory)] if base is defaultdict else []),
            pairs,
        )
        attributes = getattr(value, "__dict__", None)
        if attributes is value or attributes:
            call(
                object.__setattr__,
                made,
                Constant("__dict__"),
                made if attributes is value else self.operand(attributes),
            )
        return made

    def _instance(self, value: object) -> Operand:
        cls = type(value)
        state = {name: getattr(value, name) for name in slot_names(cls) if hasattr(value, name)}
        state |= vars(value) if kinds.class_member(cls, "__dict__") else {}
        return self._recorder.call(rebuild, Constant(cls), Constant(tuple(state)), self._pack(state.values()))

    def _output(self, value: Value, like: Shape, register: Register | None = None) -> Register:
        self.outputs.append(Output(register or self._recorder.register(), value, like))
        return self.outputs[-1].register

    def _scalar(self, value: Value, *, is_seen: bool = False) -> Register:
        register = self._output(value, ())
        self.outputs[-1].is_scalar, self.outputs[-1].is_seen = True, is_seen
        return register

    def arrays(self) -> list[plan.Step]:
        with generically():
            views = self._views_of_outputs()
        return [*self._measures(views), *views]

    def _measures(self, views: list[plan.View]) -> Iterator[plan.Step]:
        """The steps that read the views' sizes from data, which the program gives as results too."""
        names = set().union(*(names_in(size) for view in views for size in view.shape + view.strides))
        for symbol, origin in list(self._trace.data_sizes.origins.items()):
            if symbol.name in names:
                arguments, number = self._recorder.register(), self._recorder.register()
                yield plan.Pack(arguments, (self._scalar(origin),))
                yield plan.Call(number, Constant(np.ndarray.item), arguments)
                yield plan.MeasureInteger(NamedSize(symbol.name), number, 0, 1)

    def _views_of_outputs(self) -> list[plan.View]:
        steps: list[plan.View] = []
        for storage, views in self._views.items():
            buffer = self._trace.inputs.buffers.get(storage)
            if buffer is not None:
                steps += [self._view_of_input(buffer, *view) for view in views]
                continue
            (tracer, register), *others = views
            if not others and tracer.writeable and not layout.may_repeat(tracer):
                # Nobody can tell that the rest of the storage is never computed.
                if not has_gaps(tracer):
                    self._output(tracer.read(), tracer.strides, register)
                    continue
                tracer = with_least_gaps(tracer)
                storage, views = tracer.storage, [(tracer, register)]
            whole = next((view for view in views if not view[0].window.steps and view[0].writeable), None)
            contents = storage.current()
            if storage.rows is not None:
                with unasked(storage.rows):
                    contents = unpack(contents, (storage.rows, *contents.shape[1:]))
            base = self._output(contents, storage.strides, whole and whole[1])
            steps += [self._view(base, x.offset, x, into) for x, into in views if into != base]
        return steps

    def _view(self, base: Operand, offset: int | Value, tracer: Tracer, into: Register) -> plan.View:
        offset = self._trace.builder.constant(offset) if type(offset) is Size else offset
        start = self._scalar(offset) if isinstance(offset, Value) else Constant(np.array(offset, INDEX))
        flags = plan.WRITEABLE if tracer.writeable else 0
        return plan.View(
            into,
            base,
            start,
            Constant(tracer.dtype),
            flags,
            *map(expressions, (tracer.shape, tracer.strides)),
        )

    def _view_of_input(self, buffer: ParameterMemory, tracer: Tracer, into: Register) -> plan.View:
        view = self._view(self._outer(buffer.origin), tracer.offset + buffer.offset, tracer, into)
        if not buffer.copied:
            return view
        original, offset = buffer.origin.value, tracer.offset
        if isinstance(offset, int) and tracer.dtype == buffer.storage.value.dtype:
            start = _place_in(original, buffer.storage.strides, offset)
            axes = list(zip(tracer.shape, tracer.strides, strict=True))
            strides = tuple(
                _place_in(original, buffer.storage.strides, offset + s * (n > 1)) - start for n, s in axes
            )
            last = _place_in(original, buffer.storage.strides, offset + sum((n - 1) * s for n, s in axes))
            if not tracer.size or last == start + sum(
                (n - 1) * s for n, s in zip(tracer.shape, strides, strict=True)
            ):
                first = Constant(np.array(start, INDEX))
                return view._replace(offset=first, dtype=Constant(original.dtype), strides=strides)
        raise CompileError(
            f"Tenfold cannot return this view of `{buffer.origin.name}`, which is unaligned or byte-swapped.",
            "Return a copy of the view, or pass an ordinary array.",
            self._trace.definition,
        )


def _is_twin(candidate: Tracer, storage: Storage, tracer: Tracer) -> bool:
    return candidate.storage is storage and candidate.window == tracer.window


def _first_chosen(*choices: Any) -> Any:
    """Conditions alternate with arrays, and one more array comes last."""
    return next((x for holds, x in zip(choices[::2], choices[1::2], strict=False) if holds), choices[-1])


def _place_in(original: Any, dense_strides: Shape, offset: int) -> int:
    """The offset in `original` of the element that is at `offset` in its dense copy."""
    axes = zip(original.shape, dense_strides, original.strides, strict=True)
    return sum(offset // dense % size * stride for size, dense, stride in axes if dense)
