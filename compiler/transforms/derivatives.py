"""Derivatives in forward and reverse mode, and the functions that steer them."""

from __future__ import annotations

import copy
import operator
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, TypeAlias

from xdsl.ir import Block

from tenfold.dialects.affine.sizes import ENDLESS_SYMBOL, symbols_of
from tenfold.dialects.data_sizes import binders_in, sizes_of
from tenfold.dialects.dtypes import kind
from tenfold.dialects.ten import CheckpointOp, IRBuilder, JvpOp, StopGradientOp, Value, VjpOp
from tenfold.dialects.ten.regions import returned, splice, types_of
from tenfold.dialects.ten.transforms import DerivativeOp, drop_effects, inexact_positions, is_inexact
from tenfold.frontend.capture import CapturingTrace, Inlined
from tenfold.frontend.flow.heap import tracers_in
from tenfold.frontend.foreign import ForeignArray
from tenfold.frontend.isolation import duplicate
from tenfold.frontend.kinds import Immutable
from tenfold.frontend.trace import active_trace, current_trace
from tenfold.frontend.tracer import Tracer
from tenfold.frontend.trees import flatten
from tenfold.transforms import recording
from tenfold.transforms.bodies import Runs, TracedBody, captures, commit
from tenfold.transforms.leaves import Form, TransformTypeError, TransformValueError, TreeSignature, describe
from tenfold.transforms.standalone import Transformed, compiling

Function: TypeAlias = Callable[..., Any]
Argnums: TypeAlias = int | Sequence[int]


@dataclass(frozen=True, eq=False)
class Differentiable(Immutable):
    """An isolated block whose first arguments are `inputs` and whose first results are `outputs`."""

    block: Block
    inputs: TreeSignature
    outputs: TreeSignature

    @property
    def _has_symbolic_sizes(self) -> bool:
        """Besides those that the block binds itself."""
        sizes = (
            *(x.shape for x in types_of(self.block.args)),
            *(x for op in self.block.walk() for x in sizes_of(op)),
        )
        return bool(set(symbols_of(sizes)) - {ENDLESS_SYMBOL, *(op.size for op in binders_in(self.block))})

    def emit(
        self, op: type[DerivativeOp], builder: IRBuilder, operands: Sequence[Value], seeds: Sequence[Value]
    ) -> tuple[list[Value], list[Value]]:
        """The block's results, and the derivatives that tangents or cotangents `seeds` give."""
        wrt, of = (inexact_positions([form.type for form in x.forms]) for x in (self.inputs, self.outputs))
        values = op.emit(builder, [*operands, *seeds], [duplicate(builder, self.block)], wrt=wrt, of=of)
        count = len(returned(self.block))
        return values[:count], values[count:]

    def again(self, builder: IRBuilder) -> Differentiable:
        """For when the block has run already, with its checks and callbacks."""
        drop_effects(block := duplicate(builder, self.block))
        return replace(self, block=block)


class TracedCall:
    """One call of a function, traced so that it can be differentiated by the arguments `argnums`."""

    def __init__(
        self,
        name: str,
        function: Function,
        args: Sequence[Any],
        keywords: dict[str, Any],
        argnums: Argnums,
        *,
        has_aux: bool,
        allow_int: bool = False,
    ) -> None:
        positions = _positions(name, argnums, len(args))
        for position in positions:
            _require_differentiable(name, args[position], f"args[{position}]", allow_int)
        is_single = not isinstance(argnums, Sequence)
        inputs, tracers = TreeSignature.of(
            args[positions[0]] if is_single else tuple(args[x] for x in positions)
        )
        values = [x.read() for x in tracers]

        # Reverse mode transposes a custom rule, which differentiates it once more.
        body = TracedBody(f"The function given to {name}", Runs.ONCE, max(current_trace().scope.order, 1) + 1)
        with body.tracing():
            inner = inputs.fill(map(body.lend, tracers, values))
            given = dict(zip(positions, (inner,) if is_single else inner, strict=True))
            result = body.call(function, [given.get(*x) for x in enumerate(args)], keywords, copies=inner)
            result, aux = _pair(name, result) if has_aux else (result, None)
            outputs, results = TreeSignature.of_numbers(result, "The function's result")
            self._aux, extras = TreeSignature.of(aux, body.owns)
            ends = [x.read() for x in (*results, *extras)]
        self._writes = body.writes()
        block = body.finish([*ends, *(x.value for x in self._writes)])
        self.operands, self.builder = [*values, *captures([body])], body.trace.builder
        if recording.is_impure(block):
            block, tapes = recording.record(
                self.builder, block, self.operands, body.trace.data_sizes.new_symbol
            )
            self.operands += tapes
        self.function = Differentiable(block, inputs, outputs)

    def conclude(self, results: Sequence[Value] | None = None) -> tuple[Any, Any]:
        """Make the call's writes, and give its result and its aux. Without `results`, run the block."""
        values = iter(
            splice(self.builder, self.function.block, self.operands) if results is None else results
        )
        result, aux = self.function.outputs.wrap(values), self._aux.wrap(values)
        commit(self._writes, values)
        return result, aux


def _positions(name: str, argnums: Argnums, count: int) -> list[int]:
    try:
        given = [operator.index(x) for x in (argnums if isinstance(argnums, Sequence) else [argnums])]
    except TypeError:
        raise TransformTypeError(
            f"The argnums of {name} must be an int or a sequence of ints, not {describe(argnums)}.",
            "Give the positions of the arguments to differentiate by.",
        ) from None
    positions = [x % count for x in given if -count <= x < count]
    if len(set(positions)) != len(given):
        raise TransformValueError(
            f"The argnums of {name}, {given}, are not distinct positions among the {count} positional "
            "arguments of this call.",
            "Name each argument once, and pass it by position.",
        )
    return positions


def _require_differentiable(name: str, argument: Any, root: str, allow_int: bool) -> None:
    signature, tracers = TreeSignature.of_numbers(argument, f"To differentiate by it, {root}")
    paths, patterns = signature.structure.paths(root), signature.structure.patterns()
    for path, is_pattern, tracer in zip(paths, patterns, tracers, strict=True):
        if not (allow_int or is_pattern or is_inexact(tracer)):
            raise TransformTypeError(
                f"{name} cannot differentiate with respect to {path}, which is {Form.of(tracer)}: "
                "integers and booleans have no derivative.",
                "Pass floats, as in 3.0 or x.astype(float), or leave this argument out of argnums.",
            )


def _pair(name: str, result: Any) -> Sequence[Any]:
    if not isinstance(result, tuple | list) or len(result) != 2:
        raise TransformTypeError(
            f"With has_aux, the function given to {name} must return a pair, not {describe(result)}.",
            "Return (result, aux), or leave has_aux out.",
        )
    return result


def require_kind(name: str, signature: TreeSignature, side: str, holomorphic: bool) -> None:
    """A function of complex numbers has one derivative, not one for each part, only if it is holomorphic."""
    if any(kind(form.type.dtype) != ("c" if holomorphic else "f") for form in signature.forms):
        wanted = "complex, since holomorphic is set" if holomorphic else "real floats"
        raise TransformTypeError(
            f"The {side} of the function given to {name} must be {wanted}, not {signature}.",
            "Convert them. Set holomorphic=True only for a holomorphic function of complex numbers.",
        )


# Gradients


def grad(
    fun: Function,
    argnums: Argnums = 0,
    has_aux: bool = False,
    holomorphic: bool = False,
    allow_int: bool = False,
) -> Function:
    """The gradient of `fun`, which gives a real scalar. It has the tree, shapes and dtypes of the argument.

    Args:
        argnums: The position of the argument to differentiate by. A sequence gives a tuple of gradients.
        has_aux: `fun` returns `(scalar, aux)`, and the new function `(gradient, aux)`.
        holomorphic: `fun` is a holomorphic function of complex numbers; give its complex derivative.
            Otherwise the gradient by a complex argument is the direction of steepest ascent.
        allow_int: Give zeros for integers and booleans, rather than an error.
    """
    return Transformed("grad", _gradient, fun, "grad", argnums, has_aux, holomorphic, allow_int)


def value_and_grad(
    fun: Function,
    argnums: Argnums = 0,
    has_aux: bool = False,
    holomorphic: bool = False,
    allow_int: bool = False,
) -> Function:
    """Like `grad`, but gives `(value, gradient)`, or with `has_aux` `((value, aux), gradient)`."""
    name = "value_and_grad"
    return Transformed(name, _gradient, fun, name, argnums, has_aux, holomorphic, allow_int)


@compiling
def _gradient(
    function: Function,
    name: str,
    argnums: Argnums,
    has_aux: bool,
    holomorphic: bool,
    allow_int: bool,
    /,
    *args: Any,
    **keywords: Any,
) -> Any:
    call = TracedCall(name, function, args, keywords, argnums, has_aux=has_aux, allow_int=allow_int)
    inputs, outputs = call.function.inputs, call.function.outputs
    if outputs.structure.container is not None or outputs.forms[0].type.ndim:
        raise TransformTypeError(
            f"{name} needs a function that returns a scalar, but this one returns {outputs}.",
            "Reduce the result, as with np.sum; use has_aux for further results, or jacrev for a Jacobian.",
        )
    require_kind(name, outputs, "results", holomorphic)
    if holomorphic:
        require_kind(name, inputs, "arguments", holomorphic)
    one = call.builder.constant(1, outputs.forms[0].type.dtype)
    results, slopes = call.function.emit(VjpOp, call.builder, call.operands, [one])
    value, aux = call.conclude(results)
    gradient = inputs.wrap_derivatives(
        (x.apply("conjugate") if holomorphic else x for x in slopes), call.operands
    )
    if name == "grad":
        return (gradient, aux) if has_aux else gradient
    return ((value, aux) if has_aux else value), gradient


# Products with the Jacobian


@compiling
def jvp(fun: Function, primals: Sequence[Any], tangents: Sequence[Any], has_aux: bool = False) -> Any:
    """`fun(*primals)` and its derivative along `tangents`; with `has_aux`, also the aux."""
    if not isinstance(primals, tuple | list) or not isinstance(tangents, tuple | list):
        raise TransformTypeError(
            f"jvp takes a tuple of primals and one of tangents, not {describe(primals)} and "
            f"{describe(tangents)}.",
            "For one argument, write jvp(f, (x,), (t,)).",
        )
    call = TracedCall("jvp", fun, primals, {}, range(len(primals)), has_aux=has_aux)
    seeds = call.function.inputs.matching(tuple(tangents), "The tangents", "the primals", derivatives=True)
    results, slopes = call.function.emit(JvpOp, call.builder, call.operands, seeds)
    value, aux = call.conclude(results)
    tangent = call.function.outputs.wrap_derivatives(iter(slopes), results)
    return (value, tangent, aux) if has_aux else (value, tangent)


@compiling
def vjp(fun: Function, *primals: Any, has_aux: bool = False) -> Any:
    """`fun(*primals)` and its pullback; with `has_aux`, also the aux.

    The pullback takes a cotangent like the result, and gives a tuple with one for each of `primals`.
    """
    call = TracedCall("vjp", fun, primals, {}, range(len(primals)), has_aux=has_aux)
    pullback = Pullback(call.function, tuple(map(Tracer.fresh, call.operands)))
    value, aux = call.conclude()
    return (value, pullback, aux) if has_aux else (value, pullback)


@dataclass(frozen=True, eq=False)
class Pullback(Inlined):
    """Holds copies of all that the function read, so later writes do not change what it gives."""

    function: Differentiable
    operands: tuple[Any, ...]

    @property
    def __wrapped__(self) -> Function:
        return partial(_pull_back, self.function, self.operands)

    def __call__(self, cotangent: Any) -> tuple[Any, ...]:
        return self.__wrapped__(cotangent)

    def __repr__(self) -> str:
        return f"<pullback from {self.function.outputs} to {self.function.inputs}>"


@compiling
def _pull_back(function: Differentiable, operands: Sequence[Tracer], cotangent: Any) -> Any:
    builder = current_trace().builder
    assert isinstance(builder, IRBuilder)
    seeds = function.outputs.matching(cotangent, "The cotangent", "the function's result", derivatives=True)
    values = [x.read() for x in operands]
    # For a pullback from another trace, this comparison keeps the sizes constant.
    assert [x.shape for x in values] == [x.shape for x in types_of(function.block.args)]
    _, slopes = function.again(builder).emit(VjpOp, builder, values, seeds)
    return function.inputs.wrap_derivatives(iter(slopes), values)


# Steering


def stop_gradient(x: Any) -> Any:
    """A copy of the tree `x` that derivatives treat as constant."""
    trace = active_trace()

    def stopped(leaf: Any) -> Any:
        if isinstance(leaf, ForeignArray):
            return leaf.copy("K").detach()
        if not isinstance(leaf, Tracer) and list(tracers_in([leaf])):
            raise TransformTypeError(
                f"stop_gradient cannot reach the arrays inside a {describe(leaf)}, which is not a tree.",
                "Apply it to those arrays, or keep them in a dataclass.",
            )
        if not (isinstance(trace, CapturingTrace) and isinstance(leaf, Tracer) and is_inexact(leaf)):
            return copy.copy(leaf) if hasattr(leaf, "ndim") else leaf
        return Form.of(leaf).wrap(*trace.builder.emit(StopGradientOp, [leaf.read()]))

    leaves, structure = flatten(x)
    return structure.build(map(stopped, leaves))


def checkpoint(fun: Function, *, prevent_cse: bool = True, static_argnums: Argnums = ()) -> Function:
    """`fun`, but reverse mode computes the values inside it again rather than keeping them.

    `prevent_cse` and `static_argnums` are accepted for code that was written for JAX, and are not needed.
    """
    return Transformed("checkpoint", _checkpointed, fun)


@compiling
def _checkpointed(function: Function, /, *args: Any, **keywords: Any) -> Any:
    def emit(builder: IRBuilder, operands: Sequence[Value], block: Block) -> list[Value]:
        return CheckpointOp.emit(builder, operands, [block])

    return trace_as_block("checkpoint", emit, function, args, keywords)


def trace_as_block(
    name: str,
    emit: Callable[[IRBuilder, Sequence[Value], Block], list[Value]],
    function: Function,
    args: Sequence[Any],
    keywords: dict[str, Any],
) -> Any:
    """Make a call, by tracing it into a block for which `emit` gives the results."""
    body = TracedBody(f"The function given to {name}", Runs.ONCE)
    with body.tracing():
        signature, tracers = TreeSignature.of(body.call(function, args, keywords), body.owns)
        results = [x.read() for x in tracers]
    writes = body.writes()
    block = body.finish([*results, *(x.value for x in writes)])
    values = iter(emit(body.trace.builder, captures([body]), block))
    result = signature.wrap(values)
    commit(writes, values)
    return result
