"""Functions whose derivative is a rule of the user's."""

from __future__ import annotations

import inspect
import operator
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, TypeAlias

import numpy as np

from tenfold import tree
from tenfold.dialects.ten import CustomJvpOp, CustomVjpOp, LinearOp, Value
from tenfold.dialects.ten.transforms import CustomOp, is_inexact
from tenfold.errors import CompileError
from tenfold.frontend.capture import call
from tenfold.frontend.trace import current_trace
from tenfold.frontend.tracer import Tracer
from tenfold.transforms.bodies import Runs, TracedBody, captures
from tenfold.transforms.leaves import (
    Form,
    TransformTypeError,
    TransformValueError,
    TreeSignature,
    describe,
    traced,
)
from tenfold.transforms.standalone import Transformed, compiling
from tenfold.transforms.stores import StoreDetector

Function: TypeAlias = Callable[..., Any]
ArgumentRules: TypeAlias = tuple[Function | None, ...]


class custom_jvp(Transformed):
    """`fun`, with the derivative that `defjvp` gives it. Reverse mode follows from that too.

    The arguments at `nondiff_argnums` may be anything. The rule gets them first, and no tangents for them.
    """

    def __init__(self, fun: Function, nondiff_argnums: Sequence[int] = ()) -> None:
        super().__init__("custom_jvp", _with_jvp, fun, tuple(nondiff_argnums), None)

    def defjvp(self, rule: Function) -> Function:
        """`rule(*nondiff, primals, tangents)` returns the result and its tangent."""
        self._bind(_with_jvp, *self.__wrapped__.args[:2], rule)
        return rule

    def defjvps(self, *rules: Function | None) -> None:
        """One `rule(tangent, result, *primals)` for each argument, or None where the derivative is zero."""
        if self.__wrapped__.args[1]:
            raise TypeError("defjvps does not go with nondiff_argnums. Use defjvp.")
        self._bind(_with_jvp, *self.__wrapped__.args[:2], rules)


def _sum_of_rules(function: Function, rules: ArgumentRules, primals: Any, tangents: Any) -> Any:
    result = _with_jvp(function, (), rules, *primals)
    pairs = zip(rules, tangents, strict=True)
    terms = [call(rule, tangent, result, *primals) for rule, tangent in pairs if rule is not None]
    return result, tree.map(lambda x, *parts: sum(parts, np.zeros_like(x)), result, *terms)


class custom_vjp(Transformed):
    """`fun`, with the derivative that `defvjp` gives it. Forward mode follows from that too.

    The arguments at `nondiff_argnums` may be anything. `bwd` gets them first, and gives nothing for them.
    """

    def __init__(self, fun: Function, nondiff_argnums: Sequence[int] = ()) -> None:
        super().__init__("custom_vjp", _with_vjp, fun, tuple(nondiff_argnums), None, None)

    def defvjp(self, fwd: Function, bwd: Function) -> None:
        """`fwd(*args)` returns the result and any tree of residuals.

        `bwd(*nondiff, residuals, cotangent)` returns a tuple with a cotangent, or None, for each argument.
        """
        self._bind(_with_vjp, *self.__wrapped__.args[:2], fwd, bwd)


@compiling
def _with_jvp(
    function: Function,
    nondiff: Sequence[int],
    rule: Function | ArgumentRules | None,
    /,
    *args: Any,
    **keywords: Any,
) -> Any:
    if isinstance(rule, tuple):
        rule = partial(_sum_of_rules, function, rule)
    custom = _CustomCall("custom_jvp", function, nondiff, args, keywords)
    if not custom.needs_rule(rule, "defjvp"):
        return custom.emit(CustomJvpOp)
    body = custom.rule_body("The rule")
    with body.tracing():
        primals = custom.inputs.fill(custom.lent(body))
        tangents = custom.tangents([body.parameter(x.type) for x in custom.values])
        result, tangent = custom.pair(body, custom.run(body, rule, [*custom.fixed, primals, tangents]))
        ends = custom.outputs.matching(result, "The result of custom_jvp's rule", "the function's result")
        ends += custom.outputs.matching(
            tangent, "The tangent of custom_jvp's rule", "the result", derivatives=True
        )
    return custom.emit(CustomJvpOp, custom.finished(body, ends))


@compiling
def _with_vjp(
    function: Function,
    nondiff: Sequence[int],
    fwd: Function | None,
    bwd: Function | None,
    /,
    *args: Any,
    **keywords: Any,
) -> Any:
    custom = _CustomCall("custom_vjp", function, nondiff, args, keywords)
    if not custom.needs_rule(fwd, "defvjp"):
        return custom.emit(CustomVjpOp)
    forward = custom.rule_body("The fwd")
    with forward.tracing():
        result, saved = custom.pair(forward, custom.run(forward, fwd, custom.arguments(forward)))
        ends = custom.outputs.matching(result, "The result of custom_vjp's fwd", "the function's result")
        residuals, tracers = TreeSignature.of(saved, forward.owns)
        ends += [x.read() for x in tracers]
    custom.finished(forward, ends)

    backward = custom.rule_body("The bwd")
    with backward.tracing():
        for value in custom.values:
            backward.parameter(value.type)
        saved = residuals.wrap(backward.parameter(form.type) for form in residuals.forms)
        seeds = (backward.parameter(form.type) for form in custom.outputs.forms if is_inexact(form.type))
        slopes = custom.run(backward, bwd, [*custom.fixed, saved, custom.outputs.wrap_derivatives(seeds)])
        slopes = tuple(slopes) if isinstance(slopes, list) else slopes
        ends = custom.inputs.matching(
            slopes, "The results of custom_vjp's bwd", "the arguments", derivatives=True
        )
    return custom.emit(CustomVjpOp, forward, custom.finished(backward, ends))


def linear_call(function: Function, transpose: Function, x: Tracer) -> Tracer:
    """`function(x)`, for a linear map to the type of `x`. What the two close over counts as constant.

    Each is traced once, however often the call is differentiated.
    """
    value, bodies = x.read(), []
    for each in function, transpose:
        bodies.append(body := TracedBody("A linear map", Runs.PERHAPS_NEVER, order=0))
        with body.tracing():
            end = call(each, body.lend(x, value)).read()
        body.finish([end])
    operands, blocks = [value, *captures(bodies)], [body.block for body in bodies]
    return Tracer.fresh(LinearOp.emit(body.trace.builder, operands, blocks)[0])


class _CustomCall:
    """Only floats and complex numbers are operands of the op. The blocks close over all other arguments."""

    def __init__(
        self, name: str, function: Function, nondiff: Sequence[int], args: Sequence[Any], keywords: Any
    ) -> None:
        self._name, self._args = name, _by_position(function, args, keywords)
        self._nondiff = sorted(map(operator.index, nondiff))
        if len(set(self._nondiff) & set(range(len(self._args)))) != len(self._nondiff):
            raise TransformValueError(
                f"The nondiff_argnums of {name}, {self._nondiff}, are not distinct positions among the "
                f"{len(self._args)} arguments of this call.",
                "Name each argument once, counting from 0.",
            )
        self.fixed = [self._args[position] for position in self._nondiff]
        others = tuple(x for position, x in enumerate(self._args) if position not in self._nondiff)
        self.inputs, self._tracers = TreeSignature.of(others, _if_inexact)
        self.values = [x.read() for x in self._tracers]

        body = TracedBody(f"The function given to {name}", Runs.ONCE)
        with body.tracing():
            self.outputs, results = TreeSignature.of(self.run(body, function, self.arguments(body)))
            ends = [x.read() for x in results]
        self._primal = self.finished(body, ends)

    def needs_rule(self, rule: Function | None, definer: str) -> bool:
        """A rule may call its own function, so it is traced only as deep as it can be differentiated."""
        if current_trace().scope.order and rule is None:
            raise TransformValueError(
                f"This {self._name} function has no rule to be differentiated by.",
                f"Call its {definer} first.",
            )
        return current_trace().scope.order > 0

    def rule_body(self, part: str) -> TracedBody:
        return TracedBody(f"{part} of {self._name}", Runs.PERHAPS_NEVER, current_trace().scope.order - 1)

    def lent(self, body: TracedBody) -> Any:
        return map(body.lend, self._tracers, self.values)

    def arguments(self, body: TracedBody) -> list[Any]:
        others = iter(self.inputs.fill(self.lent(body)))
        return [x if position in self._nondiff else next(others) for position, x in enumerate(self._args)]

    def tangents(self, values: Sequence[Value]) -> Any:
        """Zero for an integer, but a pattern as it is, and None for what is not a number."""
        given = iter(values)

        def tangent(entry: Any, is_pattern: bool) -> Tracer | None:
            if type(entry) is Form:
                return entry.wrap(next(given))
            if is_pattern:
                return entry
            return None if (x := traced(entry)) is None else Form.of(x).wrap(Form.of(x).zeros())

        return self.inputs.structure.build(
            map(tangent, self.inputs.entries, self.inputs.structure.patterns())
        )

    def run(self, body: TracedBody, function: Any, args: Sequence[Any]) -> Any:
        watch = StoreDetector(function, *args)
        result = call(function, *args)
        if change := watch.first_change():
            raise self._impure(body, change)
        return result

    def pair(self, body: TracedBody, result: Any) -> Sequence[Any]:
        if not isinstance(result, tuple | list) or len(result) != 2:
            second = "tangent" if self._name == "custom_jvp" else "residuals"
            raise TransformTypeError(
                f"{body.role} must return a pair, not {describe(result)}.", f"Return (result, {second})."
            )
        return result

    def finished(self, body: TracedBody, ends: Sequence[Value]) -> TracedBody:
        if body.argument_writes() or body.written:
            raise self._impure(body, "writes an array that it is given or closes over")
        body.finish(ends)
        return body

    def _impure(self, body: TracedBody, change: str) -> CompileError:
        return CompileError(
            f"{body.role} {change}. A function and its rule run in each other's place, so neither may have "
            "an effect.",
            "Work on a copy, and return what the caller needs.",
        )

    def emit(self, op: type[CustomOp], *rule: TracedBody) -> Any:
        bodies, count = [self._primal, *rule], len(self.values)
        operands = [*self.values, *captures(bodies, count)]
        builder, blocks = self._primal.trace.builder, [body.block for body in bodies]
        return self.outputs.wrap(iter(op.emit(builder, operands, blocks, wrt=tuple(range(count)))))


def _if_inexact(leaf: Any) -> Tracer | None:
    return tracer if (tracer := traced(leaf)) is not None and is_inexact(tracer) else None


def _by_position(function: Function, args: Sequence[Any], keywords: dict[str, Any]) -> Sequence[Any]:
    """A rule gets every argument by position, defaults included."""
    if not keywords and not inspect.isfunction(function):
        return args
    bound = inspect.signature(function).bind(*args, **keywords)
    bound.apply_defaults()
    if bound.kwargs.keys() & keywords.keys():
        raise TransformTypeError(
            f"A custom rule cannot be given the keyword-only arguments {sorted(bound.kwargs)}.",
            "Make them positional parameters.",
        )
    return bound.args
