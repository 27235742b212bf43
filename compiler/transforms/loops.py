"""`while_loop`, `fori_loop` and `scan`: loops whose body is traced once, however many steps they take."""

import operator
from collections.abc import Callable
from typing import Any

from tenfold.dialects.affine.sizes import greatest
from tenfold.dialects.ten import Value
from tenfold.frontend.capture import call
from tenfold.frontend.flow.regions import LoopRegion
from tenfold.frontend.flow.sequences import IntOrValue, Progression, Steps
from tenfold.frontend.sizes import as_size, checked_equal, size_of
from tenfold.frontend.tracer import Tracer
from tenfold.transforms.branches import integer, truth
from tenfold.transforms.carries import CarriedLoop
from tenfold.transforms.leaves import Form, TransformTypeError, TransformValueError, TreeSignature, describe
from tenfold.transforms.standalone import capturing_trace, compiling
from tenfold.transforms.stores import call_body, keeping_containers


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
    region = LoopRegion(capturing_trace())

    def step(carry: Any) -> tuple[Any, Value]:
        carry = call_body("The body of while_loop", body_fun, [carry])
        loop.require_structure(carry)
        goes_on = truth(call_body("The cond_fun of while_loop", cond_fun, [carry]), what)
        return carry, goes_on if limit is None else goes_on & region.remains(_range(0, limit))

    loop = CarriedLoop("while_loop", region, init_val, step)
    return loop.run(starts if limit is None else starts & (limit > 0))


@compiling
def fori_loop(
    lower: Any, upper: Any, body_fun: Callable[[Any, Any], Any], init_val: Any, *, unroll: int | None = None
) -> Any:
    """`for i in range(lower, upper): carry = body_fun(i, carry)`, from `init_val`. Gives the last carry.

    The bounds may change from call to call, or depend on array data. `unroll` is accepted and not used.
    """
    first, end = _bound(lower, "lower"), _bound(upper, "upper")
    steps = _range(first, end)
    is_counted = not isinstance(steps.length, Value)
    region = LoopRegion(capturing_trace(), greatest(steps.length, 0) if is_counted else None)

    def step(carry: Any) -> tuple[Any, bool | Value]:
        carry = call_body("The body of fori_loop", body_fun, [region.item(steps), carry])
        return carry, is_counted or region.remains(steps)

    return CarriedLoop("fori_loop", region, init_val, step).run(first < end)


def _bound(x: Any, which: str) -> IntOrValue:
    if (size := size_of(x)) is not None:
        return size
    value = integer(x, f"The {which} bound of fori_loop")
    return value if (known := capturing_trace().constant(value)) is None else int(known)


def _range(first: IntOrValue, end: IntOrValue) -> Steps:
    return Steps(end - first, (Progression(first, 1),), next, end)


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
    region = LoopRegion(capturing_trace(), _length(inputs, length), reverse=bool(reverse))
    outputs, stacked = inputs, list[Value]()

    def step(carry: Any) -> tuple[Any, bool]:
        nonlocal outputs, stacked
        role, row = "The body of scan", inputs.fill(map(region.row, sequences))
        with keeping_containers(role, row):
            result = call_body(role, f, [carry, row])
        if not isinstance(result, tuple | list) or len(result) != 2:
            raise TransformTypeError(
                f"{role} must return a pair, not {describe(result)}.",
                "Return (carry, y), with None for y if there is nothing to collect.",
            )
        outputs, tracers = TreeSignature.of_numbers(result[1], "To be stacked by scan, y")
        stacked = [region.stack(x.read()) for x in tracers]
        return result[0], True

    last = CarriedLoop("scan", region, init, step).run(True)
    return last, outputs.fill(map(Tracer.fresh, stacked))


def _length(inputs: TreeSignature, length: Any) -> int:
    forms: list[Form] = inputs.forms
    sizes = [form.type.shape[0] if form.type.ndim else -1 for form in forms]
    sizes += [] if length is None else [as_size(length)]
    lengths = set(checked_equal(sizes, "scan's sequences differ in length"))
    if len(lengths) != 1 or min(lengths) < 0:
        given = "" if length is None else f" and length is {operator.index(length)}"
        raise TransformValueError(
            f"scan cannot tell one number of steps: xs is {inputs}{given}.",
            "Give arrays whose first axes have the same size, or None and a length.",
        )
    return lengths.pop()
