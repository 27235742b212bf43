"""`cond` and `switch`: branches that are chosen when the program runs."""

from collections.abc import Callable, Sequence
from typing import Any

from tenfold.dialects.dtypes import BOOL, INDEX
from tenfold.dialects.ten import Value
from tenfold.frontend.flow.paths import BlockPath
from tenfold.frontend.flow.regions import Join, emit_branches
from tenfold.frontend.tracer import Tracer
from tenfold.transforms.leaves import (
    Form,
    TransformTypeError,
    TransformValueError,
    TreeSignature,
    describe,
    traced,
)
from tenfold.transforms.standalone import capturing_trace, compiling
from tenfold.transforms.stores import call_body, uncatchable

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
    trace = capturing_trace()
    paths = [BlockPath(trace) for _ in branches]
    signatures: dict[str, TreeSignature] = {}
    leaves: list[list[Any]] = []
    for path, (label, branch) in zip(paths, branches.items(), strict=True):
        with uncatchable(), path.entered():
            result = call_body(f"The {label} of {name}", branch, operands, *operands)
            signatures[label], tracers = TreeSignature.of(result)
            leaves.append(tracers)
    signature = _join(name, signatures)

    join, results = Join(paths), list[Tracer | Value]()
    for position, (form, sources) in enumerate(zip(signature.forms, zip(*leaves, strict=True), strict=True)):
        # An array that every branch hands back stays the caller's own.
        is_kept = len(sources) > 1 and all(x is sources[0] for x in sources)
        results.append(sources[0] if is_kept else join.merges.add((position,), form.type, sources, form.read))
    join.close()
    emit_branches(index, join, range(len(paths)))
    pairs = zip(signature.forms, results, strict=True)
    return signature.fill(form.wrap(x) if isinstance(x, Value) else x for form, x in pairs)


def _join(name: str, signatures: dict[str, TreeSignature]) -> TreeSignature:
    (first_label, first), *others = signatures.items()
    joined = first
    for label, signature in others:
        pairs = list(zip(joined.entries, signature.entries, strict=False))
        if signature.structure != first.structure or not all(_can_meet(*pair) for pair in pairs):
            raise TransformTypeError(
                f"The branches of {name} must give the same types, but {first_label} gives {joined} "
                f"and {label} gives {signature}.",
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
