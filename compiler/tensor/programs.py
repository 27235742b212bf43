"""Nodes as `ten` IR. A pullback is a `ten.vjp` of a program, and so itself a program with a pullback."""

from __future__ import annotations

import operator
from collections.abc import Callable, Mapping, Sequence
from functools import cached_property, lru_cache, partial
from itertools import count
from typing import Any

import numpy as np
from xdsl.dialects.builtin import UnknownLoc
from xdsl.ir import Block

from tenfold.api import always_compiled
from tenfold.dialects.affine.sizes import Size, Symbol, is_from_data, symbols_of
from tenfold.dialects.binding import bind, specialized
from tenfold.dialects.data_sizes import with_values
from tenfold.dialects.ten import FuncOp, IRBuilder, RegionOp, ReturnOp, Value, VjpOp
from tenfold.dialects.ten.host import reaches_outside
from tenfold.dialects.ten.interpreter import evaluate
from tenfold.dialects.ten.primitive import as_tuple
from tenfold.dialects.ten.regions import build_block, primitives, returned, splice, types_of
from tenfold.dialects.ten.transforms import is_inexact, pick
from tenfold.dialects.types import ArrayType, Shape, array_type, type_of
from tenfold.frontend import layout
from tenfold.frontend.kinds import Immutable
from tenfold.frontend.partial_evaluation import PartialEvaluator, ScalarSources
from tenfold.frontend.registry import lookup
from tenfold.frontend.scalars import scalar_input
from tenfold.frontend.storage import Storage
from tenfold.frontend.tiering import Tiered
from tenfold.frontend.trace import Trace, TracingBuilder, current_trace
from tenfold.frontend.tracer import Tracer, asarray
from tenfold.frontend.trees import leaves, map_leaves
from tenfold.passes.autodiff.activity import Activity
from tenfold.passes.autodiff.ties import find_ties
from tenfold.passes.autodiff.writer import copy_of, without_effects
from tenfold.pipeline import compile_function
from tenfold.runtime.devices.array import download
from tenfold.runtime.devices.memory import DeviceView
from tenfold.tensor.array import Tensor, wrap
from tenfold.tensor.history import Array, Positions, TapeNode, Version
from tenfold.tensor.recipes import EagerCall

_EXPANDING = ("autodiff", "vmap", "inline", "cse", "dce")

# Compiling a program takes about as long as interpreting it this often, if its arrays are small. So many
# elements take as long as the interpreter's own work does.
_HOT_RUNS, _FEWEST_HOT_RUNS, _ELEMENTS_PER_RUN = 512, 32, 1 << 14


class NodeProgram(Immutable):
    """A block without effects. It is compiled if it came from compiled code, runs on a device, or is hot."""

    def __init__(self, block: Block, is_compiled: bool = False) -> None:
        self.block, self._is_compiled = block, is_compiled
        self._pullbacks: dict[tuple[Positions, Positions], NodeProgram] = {}
        self._varied: dict[Positions, frozenset[int]] = {}

    @classmethod
    def of(cls, types: Sequence[ArrayType], function: Callable[..., Value]) -> NodeProgram:
        return cls(build_block(types, lambda _, operands: [function(*operands)], UnknownLoc()))

    def program(
        self, node: TapeNode, active: Positions, results: dict[int, Version]
    ) -> tuple[NodeProgram, Sequence[Array]]:
        return self, ()

    def at(self, shapes: Sequence[Shape]) -> NodeProgram:
        """For operands of these shapes, if its own are symbolic. In a trace, that adds guards."""
        declared = [x.shape for x in types_of(self.block.args)]
        if not symbols_of(declared):
            return self
        function = FuncOp.around("node", copy_of(self.block))
        sizes = bind(function, shapes)
        assert with_values(tuple(declared), lambda symbol: sizes[symbol.name]) == tuple(shapes)
        return NodeProgram(specialized(function, sizes).body, self._is_compiled)

    def varied(self, wrt: Positions) -> frozenset[int]:
        """The positions of the results that have a derivative by these operands."""
        if wrt not in self._varied:
            varied = {x for x in Activity(self.block, wrt, ()).varied if is_inexact(type_of(x))}
            self._varied[wrt] = frozenset(n for n, x in enumerate(returned(self.block)) if x in varied)
        return self._varied[wrt]

    def pullback(self, wrt: Positions, of: Positions) -> NodeProgram:
        """From the operands, and cotangents of the results at `of`, to those of the operands at `wrt`."""
        if (pullback := self._pullbacks.get((wrt, of))) is None:
            pullback = self._pullbacks[wrt, of] = self._differentiated(wrt, of)
        return pullback

    def _differentiated(self, wrt: Positions, of: Positions) -> NodeProgram:
        def body(builder: IRBuilder, operands: list[Value]) -> list[Value]:
            return VjpOp.emit(builder, operands, [forward], wrt=wrt, of=tuple(range(len(of))))[-len(wrt) :]

        forward = without_effects(
            build_block(types_of(self.block.args), partial(self._giving, of), UnknownLoc())
        )
        if reaches_outside(forward):
            raise RuntimeError(
                "backward() computes a compiled call again, and cannot repeat its random draws or host "
                "calls. Pass what those give as arguments, or use tenfold.grad."
            )
        types = types_of([*forward.args, *returned(forward)])
        return NodeProgram(build_block(types, body, UnknownLoc()), self._is_compiled)

    def _giving(self, of: Positions, builder: IRBuilder, operands: list[Value]) -> list[Value]:
        """The results at `of`. A size from data gives way to a name, which the cotangent's shape binds."""
        taken = {symbol.name for symbol in symbols_of(x.shape for x in operands)}
        names = (Size.of(Symbol(name)) for n in count() if (name := f"c{n}") not in taken)
        results = pick(splice(builder, self.block, operands), of)
        return [x.refine(next(names) if is_from_data(size) else size for size in x.shape) for x in results]

    def has_ties(self, operands: Sequence[Array]) -> bool:
        """Whether a factorisation in it may have values so close that their gap loses digits."""
        if self._ties is None:
            return False
        (found,) = self._ties.run(operands)
        return bool(download(found) if isinstance(found, DeviceView) else found)

    @cached_property
    def _ties(self) -> NodeProgram | None:
        block = find_ties(self.block)
        return None if block is None else NodeProgram(block, self._is_compiled)

    def run(self, operands: Sequence[Array]) -> list[Array]:
        """The results may share memory with the operands, and with each other."""
        if self._is_compiled or DeviceView in map(type, operands):
            results = self._compiled(*(wrap(x) if isinstance(x, DeviceView) else x for x in operands))
            return [x._array if isinstance(x, Tensor) else x for x in results]
        return self._tiered.call(operands, {})

    @cached_property
    def _tiered(self) -> Tiered:
        elements = max((x.size for x in types_of(self.block.args)), default=0)
        threshold = max(_HOT_RUNS // (1 + elements // _ELEMENTS_PER_RUN), _FEWEST_HOT_RUNS)
        return Tiered(partial(_inline, self), self._interpret, threshold, dynamic=False)

    def _interpret(self, *operands: Array) -> list[Array]:
        (steps, positions), values = self._steps, list(operands)
        for step, sources in steps:
            values += map(np.asarray, as_tuple(step(*[values[source] for source in sources])))
        return [values[position] for position in positions]

    @cached_property
    def _compiled(self) -> Callable[..., Any]:
        return always_compiled(partial(_inline, self))

    @cached_property
    def _steps(self) -> tuple[list[tuple[Callable[..., Any], list[int]]], list[int]]:
        """Each primitive's evaluation with its operands' places among all values; then the results'."""
        compilation = compile_function(FuncOp.around("backward", copy_of(self.block)))
        *_, (_, module) = compilation.after_each_pass(_EXPANDING)
        (function,) = module.ops
        assert isinstance(function, FuncOp)
        ops = primitives(function.body)
        places = {x: n for n, x in enumerate([*function.body.args, *(x for op in ops for x in op.results)])}
        steps = [(_evaluation(op), [places[x] for x in op.operands]) for op in ops]
        return steps, [places[x] for x in returned(function.body)]


@lru_cache(maxsize=1024)
def identity(array: ArrayType) -> NodeProgram:
    return NodeProgram.of([array], lambda x: x)


@lru_cache(maxsize=1024)
def addition(array: ArrayType) -> NodeProgram:
    return NodeProgram.of([array, array], operator.add)


def _evaluation(op: Any) -> Callable[..., Any]:
    if isinstance(op, RegionOp):
        return lambda *operands: tuple(evaluate(op, operands))
    return partial(op.evaluate, **op.parameters)


def _inline(program: NodeProgram, *operands: Any) -> list[Tracer]:
    builder = current_trace().builder
    assert isinstance(builder, IRBuilder)
    values = [asarray(x).read() for x in operands]
    return list(map(Tracer.fresh, splice(builder, program.at([x.shape for x in values]).block, values)))


class _CallTrace(Trace):
    builder: TracingBuilder

    def __init__(self) -> None:
        super().__init__(TracingBuilder(Block()))
        self._contents: list[Array] = []

    def needed_size(self, value: Value) -> int:
        """The call has happened, so even a size that follows from a differentiated operand is known."""
        evaluator = PartialEvaluator()
        for argument, x in zip(self.builder.block.args, self._contents, strict=True):
            evaluator.add_input(argument, download(x) if isinstance(x, DeviceView) else x, "array")
        known = evaluator.evaluate(value.handle)
        assert known is not None
        self.specialised |= known.sources
        return int(known.array)

    def specialise(self, sources: ScalarSources) -> None:
        self.specialised |= sources

    def parameter(self, array: Array) -> Value:
        block = self.builder.block
        self._contents.append(array)
        return self.builder.wrap(block.insert_arg(array_type(array.shape, array.dtype), len(block.args)))


def trace_call(
    call: EagerCall,
    saved: Sequence[Array],
    active: Positions,
    numbers: Mapping[int, Any],
    results: Mapping[int, Version],
) -> tuple[NodeProgram, set[str]]:
    """Also tells whether the program relies on the value of a "number" or of an "array", such as a mask."""
    with _CallTrace() as trace:
        tracers: list[Tracer] = []

        def stand_in(x: Any) -> Any:
            if not isinstance(x, np.ndarray):
                return x
            contents = saved[len(tracers)]
            value = trace.parameter(contents)
            if len(tracers) not in active and not isinstance(contents, DeviceView):
                trace.evaluator.add_input(value.handle, contents, "array")
            is_awkward = any(step % x.itemsize for step in x.strides) or layout.may_repeat(x)
            tracers.append(
                Tracer.fresh(value, (x,), "K") if is_awkward else Tracer.of(Storage(value, x.strides))
            )
            return tracers[-1]

        args, keywords = map_leaves(stand_in, (list(call.args), call.keywords))
        for position, number in numbers.items():
            args[position] = scalar_input(trace.parameter(np.asarray(number)), number, "number")
        found = [*leaves((lookup(call.function) or call.function)(*args, **keywords)), *tracers]
        unused = trace.builder.constant(False)
        ends = [_as(results[n].array, found[n]) if n in results else unused for n in range(max(results) + 1)]
        trace.builder.insert(ReturnOp.make([x.handle for x in ends]))
    return NodeProgram(trace.builder.block), trace.specialised


def _as(wanted: Array, result: Any) -> Value:
    """A traced result with the type that NumPy's had, which may have depended on the data."""
    if not wanted.size:
        return current_trace().builder.full(wanted.shape, 0, wanted.dtype)
    value = asarray(result).read()
    if value.dtype.kind == "c" and wanted.dtype.kind != "c":
        value = value.apply("real")
    return value.cast(wanted.dtype).reshape(wanted.shape)
