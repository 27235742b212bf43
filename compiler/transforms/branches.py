"""`cond` and `switch`: branches that are chosen when the program runs."""

from collections.abc import Callable, Sequence
from typing import Any

from tenfold.dialects.dtypes import BOOL, INDEX
from tenfold.dialects.ten import CondOp, Value
from tenfold.frontend.tracer import Tracer
from tenfold.frontend.trees import flatten
from tenfold.transforms.bodies import Runs, TracedBody, captures
from tenfold.transforms.leaves import (
    Form,
    TransformTypeError,
    TransformValueError,
    TreeSignature,
    describe,
    traced,
)
from tenfold.transforms.standalone import compiling

Branch = Callable[..., Any]


@compiling
def cond(pred: Any, true_fun: Branch, false_fun: Branch, *operands: Any) -> Any:
    """`true_fun(*operands) if pred else false_fun(*operands)`, where `pred` may depend on array data.

    Both functions are traced, and must give results of the same types. Only the chosen one runs.
    """
    index = truth(pred, "The predicate of cond").cast(INDEX)
    return _choose("cond", index, {"false_fun": false_fun, "true_fun": true_fun}, operands)


@compiling
def switch(index: Any, branches: Sequence[Branch], *operands: Any, default: Branch | None = None) -> Any:
    """`branches[index](*operands)`. An index out of range calls `default`, or without one is clamped."""
    named = {f"branches[{position}]": branch for position, branch in enumerate(branches)}
    if not named and default is None:
        raise TransformValueError("switch has no branch to choose.", "Give it at least one function.")
    chosen = integer(index, "The index of switch")
    if default is not None:
        chosen = (chosen < 0).select(len(named), chosen)
        named["default"] = default
    return _choose("switch", chosen, named, operands)


def truth(x: Any, what: str) -> Value:
    if (tracer := traced(x)) is None or tracer.size != 1:
        raise TransformTypeError(
            f"{what} must be a scalar, not {describe(x)}.",
            "Reduce it with np.any or np.all, or choose element by element with np.where.",
        )
    return tracer.read().reshape(()).cast(BOOL)


def integer(x: Any, what: str) -> Value:
    if (tracer := traced(x)) is None or tracer.ndim or tracer.dtype.kind not in "biu":
        raise TransformTypeError(f"{what} must be an integer, not {describe(x)}.", "Convert it with int().")
    value = tracer.read()
    return (value.apply("minimum", 2**63 - 1) if value.dtype == "u8" else value).cast(INDEX)


def _choose(name: str, index: Value, branches: dict[str, Branch], operands: Sequence[Any]) -> Any:
    bodies = [TracedBody(f"The {label} of {name}", Runs.PERHAPS_NEVER) for label in branches]
    outlines: dict[str, TreeSignature] = {}
    results: list[list[Value]] = []
    leaves: list[list[Any]] = []
    for body, (label, branch) in zip(bodies, branches.items(), strict=True):
        with body.entered():
            result = body.call(branch, operands, shared=operands)
            outlines[label], tracers = TreeSignature.of(result)
            results.append([x.read() for x in tracers])
            leaves.append(flatten(result)[0])
    joined = _join(name, outlines)

    written = dict.fromkeys(storage for body in bodies for storage in body.written)
    for body, outline, values in zip(bodies, outlines.values(), results, strict=True):
        with body.entered():
            ends = list(map(Form.convert, joined.forms, values, outline.forms))
        body.finish([*ends, *(body.written.get(storage, storage.value) for storage in written)])
    builder = bodies[0].trace.builder
    chosen = iter(CondOp.emit(builder, [index, *captures(bodies)], [body.block for body in bodies]))

    def outcome(entry: Any, first: Any, *others: Any) -> Any:
        wrapped = entry.wrap(next(chosen)) if type(entry) is Form else entry
        # An array that every branch hands back stays the caller's own.
        is_kept = isinstance(first, Tracer) and all(x is first for x in others) and len(bodies) > 1
        return first if is_kept else wrapped

    result = joined.structure.build(iter(list(map(outcome, joined.entries, *leaves))))
    for storage in written:
        storage.write(next(chosen))
    return result


def _join(name: str, outlines: dict[str, TreeSignature]) -> TreeSignature:
    (first_label, first), *others = outlines.items()
    joined = first
    for label, outline in others:
        pairs = list(zip(joined.entries, outline.entries, strict=False))
        if outline.structure != first.structure or not all(_can_meet(*pair) for pair in pairs):
            raise TransformTypeError(
                f"The branches of {name} must give the same types, but {first_label} gives {joined} "
                f"and {label} gives {outline}.",
                "Give them the same tree structure, shapes and dtypes, as with np.zeros_like or astype.",
            )
        joined = TreeSignature(
            first.structure, tuple(a.promoted(b) if type(a) is Form else a for a, b in pairs)
        )
    return joined


def _can_meet(a: Any, b: Any) -> bool:
    if type(a) is not Form or type(b) is not Form:
        return type(a) is type(b) and (a is b or a == b)
    return a.type.shape == b.type.shape and (a.is_weak or b.is_weak or a.type == b.type)
