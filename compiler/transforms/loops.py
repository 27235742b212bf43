"""`while_loop`, `fori_loop` and `scan`: loops whose body is traced once, however many steps they take."""

import operator
from collections.abc import Callable
from typing import Any

from tenfold.dialects.ten import ScanOp, Value, WhileOp
from tenfold.frontend.capture import call
from tenfold.frontend.trace import current_trace
from tenfold.frontend.tracer import PythonScalar, Tracer
from tenfold.transforms.bodies import captures
from tenfold.transforms.branches import integer, truth
from tenfold.transforms.carries import TracedLoop
from tenfold.transforms.leaves import Form, TransformTypeError, TransformValueError, TreeSignature, describe
from tenfold.transforms.standalone import compiling


@compiling
def while_loop(
    cond_fun: Callable[[Any], Any],
    body_fun: Callable[[Any], Any],
    init_val: Any,
    *,
    maximum_iterations: int | None = None,
) -> Any:
    """`while cond_fun(carry): carry = body_fun(carry)`, from `init_val`. Gives the last carry.

    With `maximum_iterations`, the loop also ends after that many steps.
    """
    limit = None if maximum_iterations is None else integer(maximum_iterations, "maximum_iterations")
    what = "The result of while_loop's cond_fun"
    starts = truth(call(cond_fun, init_val), what)
    loop = TracedLoop("while_loop", init_val)

    def step(carry: Any) -> tuple[Any, list[Value]]:
        carry = loop.body.call(body_fun, [carry])
        loop.require_structure(carry)
        goes_on = truth(loop.body.call(cond_fun, [carry]), what)
        return carry, [goes_on if limit is None else goes_on & (loop.count() + 1 < limit)]

    loop.trace(step)
    return _emit_while(loop, starts if limit is None else starts & (limit > 0))


@compiling
def fori_loop(
    lower: Any, upper: Any, body_fun: Callable[[Any, Any], Any], init_val: Any, *, unroll: int | None = None
) -> Any:
    """`for i in range(lower, upper): carry = body_fun(i, carry)`, from `init_val`. Gives the last carry.

    The bounds may change from call to call, or depend on array data. `unroll` is accepted and not used.
    """
    first, end = (
        integer(lower, "The lower bound of fori_loop"),
        integer(upper, "The upper bound of fori_loop"),
    )
    known_first, known_end = map(current_trace().constant, (first, end))
    loop = TracedLoop("fori_loop", init_val)
    is_fixed = known_first is not None and known_end is not None
    steps = end - first

    def step(carry: Any) -> tuple[Any, list[Value]]:
        index = loop.count() if known_first == 0 else loop.count() + first
        carry = loop.body.call(body_fun, [PythonScalar.holding(index), carry])
        return carry, [] if is_fixed else [loop.count() + 1 < steps]

    loop.trace(step)
    if known_first is None or known_end is None:
        return _emit_while(loop, first < end)
    return _emit_scan(loop, max(int(known_end) - int(known_first), 0), reverse=False)[0]


@compiling
def scan(
    f: Callable[[Any, Any], tuple[Any, Any]],
    init: Any,
    xs: Any = None,
    length: int | None = None,
    reverse: bool = False,
    unroll: int = 1,
) -> tuple[Any, Any]:
    """`carry, ys[i] = f(carry, xs[i])` for each row of `xs`, from `init`. Gives the last carry and `ys`.

    `xs` and `ys` may be trees. Without `xs`, `length` is the number of steps and `f` gets None. With
    `reverse`, the rows are visited from last to first. `unroll` is accepted and not used.
    """
    inputs, sequences = TreeSignature.of_numbers(xs, "To be scanned, xs")
    steps, reverse = _length(inputs, length), bool(reverse)
    loop, outputs = TracedLoop("scan", init), inputs

    def position() -> Tracer:
        return PythonScalar.holding(steps - 1 - loop.count() if reverse else loop.count())

    def step(carry: Any) -> tuple[Any, list[Value]]:
        nonlocal outputs
        row = inputs.fill(loop.row(sequence, position) for sequence in sequences)
        result = loop.body.call(f, [carry, row], copies=row)
        if not isinstance(result, tuple | list) or len(result) != 2:
            raise TransformTypeError(
                f"The body of scan must return a pair, not {describe(result)}.",
                "Return (carry, y), with None for y if there is nothing to collect.",
            )
        outputs, tracers = TreeSignature.of_numbers(result[1], "To be stacked by scan, y")
        return result[0], [x.read() for x in tracers]

    loop.trace(step)
    last, stacked = _emit_scan(loop, steps, reverse)
    return last, outputs.fill(map(Tracer.fresh, stacked))


def _length(inputs: TreeSignature, length: Any) -> int:
    forms: list[Form] = inputs.forms
    lengths = {form.type.shape[0] if form.type.ndim else -1 for form in forms}
    given = "" if length is None else f" and length is {operator.index(length)}"
    if length is not None:
        lengths.add(operator.index(length))
    if len(lengths) != 1 or min(lengths) < 0:
        raise TransformValueError(
            f"scan cannot tell one number of steps: xs is {inputs}{given}.",
            "Give arrays whose first axes have the same size, or None and a length.",
        )
    return lengths.pop()


def _emit_while(loop: TracedLoop, starts: Value) -> Any:
    block = loop.body.finish([*loop.results, *(carry.next for carry in loop.carries)])
    operands = [starts, *(carry.start for carry in loop.carries), *captures([loop.body])]
    return loop.conclude(WhileOp.emit(loop.body.trace.builder, operands, [block], carries=len(loop.carries)))


def _emit_scan(loop: TracedLoop, length: int, reverse: bool) -> tuple[Any, list[Value]]:
    block = loop.body.finish([*(carry.next for carry in loop.carries), *loop.results])
    carries, sequences = [carry.start for carry in loop.carries], loop.sequences
    values = ScanOp.emit(
        loop.body.trace.builder,
        [*carries, *sequences, *captures([loop.body])],
        [block],
        length=length,
        carries=len(carries),
        sequences=len(sequences),
        reverse=reverse,
    )
    return loop.conclude(values), values[len(carries) :]
