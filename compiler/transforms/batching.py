"""`vmap`: a function of one example, applied to a batch."""

import operator
from collections.abc import Callable, Sequence
from typing import Any

from xdsl.ir import Block, SSAValue

from tenfold.dialects.affine.sizes import is_from_data, provably
from tenfold.dialects.ten import Value, VmapOp
from tenfold.dialects.ten.regions import primitives, returned
from tenfold.dialects.ten.transforms import DerivativeOp
from tenfold.errors import CompileError
from tenfold.frontend.sizes import as_size, checked_equal
from tenfold.frontend.tracer import Tracer
from tenfold.frontend.trees import Structure, flatten
from tenfold.transforms.bodies import Runs, TracedBody, captures, commit
from tenfold.transforms.leaves import (
    Form,
    TransformTypeError,
    TransformValueError,
    TreeSignature,
    describe,
    require_traced,
)
from tenfold.transforms.standalone import Transformed, compiling


def vmap(
    fun: Callable[..., Any], in_axes: Any = 0, out_axes: Any = 0, *, axis_size: int | None = None
) -> Callable[..., Any]:
    """`fun`, applied to each slice of its arguments along an axis, with the results stacked.

    Args:
        in_axes: The axis to map, or None for an argument that all examples share. A tuple has an entry for
            each positional argument, and an entry may be a tree with an axis for each part of the argument.
            Keyword arguments are mapped along axis 0.
        out_axes: Where the batch goes in each result, likewise. None is for a result that is not batched.
        axis_size: The number of examples, for when no argument is mapped.
    """
    return Transformed("vmap", _batched, fun, in_axes, out_axes, axis_size)


@compiling
def _batched(
    function: Callable[..., Any], in_axes: Any, out_axes: Any, axis_size: Any, /, *args: Any, **keywords: Any
) -> Any:
    in_axes = tuple(in_axes) if isinstance(in_axes, list) else in_axes
    given = [*_spread(in_axes, args, "in_axes", "arguments"), (0, keywords, "keywords")]
    mapped: list[tuple[str, Tracer, int]] = []
    for axis, part, root in given:
        leaves, structure = flatten(None if axis is None else part)
        for leaf, path in zip(leaves, structure.paths(root), strict=True):
            assert axis is not None
            x = require_traced(leaf, f"To be mapped by vmap, {path}")
            request = f"in_axes asks for axis {axis} of {path}"
            mapped.append((path, x, _checked_axis(axis, x.ndim, request, Form.of(x))))
    size = _batch_size(mapped, axis_size)
    values = [x.read() for _, x, _ in mapped]

    has_examples = provably(size, ">", 0) if is_from_data(size) else size
    body = TracedBody(
        "The function given to vmap", Runs.SEVERAL_TIMES if has_examples else Runs.PERHAPS_NEVER
    )
    with body.tracing():
        rows = (body.lend(x, value, axis) for (_, x, axis), value in zip(mapped, values, strict=True))
        copies = [flatten(part)[1].build(rows) for axis, part, _ in given if axis is not None]
        unmapped, made = [part for axis, part, _ in given if axis is None], iter(copies)
        inner = _prefix(in_axes)[1].build(part if axis is None else next(made) for axis, part, _ in given)
        result = body.call(function, inner, next(made), copies=copies, shared=unmapped)
        signature, tracers = TreeSignature.of(result)
        parts = _spread(out_axes, result, "out_axes", "result")
        placed = [axis for axis, part, _ in parts for _ in flatten(part)[0]]
        results = [x.read() for x in tracers]
    if body.written:
        raise CompileError(
            f"The function given to vmap writes a {next(iter(body.written)).value.type} array that is not "
            "batched, so every example would write the same memory.",
            "Map that array too, create it inside the function, or return the values.",
        )
    writes = body.argument_writes()
    block = body.finish([*results, *(x.value for x in writes)])
    shared = captures([body])
    varying = _dependents(block, block.args[: len(values)])
    ends = iter(returned(block))
    op_axes = (*(axis for _, _, axis in mapped), *(None for _ in shared))
    batches = iter(VmapOp.emit(body.trace.builder, [*values, *shared], [block], axes=op_axes, size=size))

    stacked = [
        _stack(next(batches), form, axis, path, next(ends) in varying)
        for form, axis, path in zip(
            signature.entries, placed, signature.structure.paths("result"), strict=True
        )
        if type(form) is Form
    ]
    commit(writes, batches)
    return signature.fill(iter(stacked))


def _prefix(axes: Any) -> tuple[list[Any], Structure]:
    return flatten(axes, lambda node: node is None)


def _spread(axes: Any, tree: Any, name: str, subject: str) -> list[tuple[int | None, Any, str]]:
    """Each axis in `axes`, with the part of `tree` that it is for and that part's path."""
    entries, prefix = _prefix(axes)
    try:
        entries = [None if x is None else operator.index(x) for x in entries]
    except TypeError:
        raise TransformTypeError(
            f"The {name} of vmap must hold ints and None, not {describe(axes)}.", "Give an axis, or None."
        ) from None
    if (parts := prefix.parts(tree)) is None:
        raise TransformValueError(
            f"The {name} of vmap, {prefix.text(map(str, entries))}, do not fit the {subject}, "
            f"{describe(tree)}.",
            f"Give one axis for all, or nest {name} as the {subject} are nested.",
        )
    return list(zip(entries, parts, prefix.paths("args"), strict=True))


def _checked_axis(axis: int, ndim: int, request: str, form: Form) -> int:
    if not -ndim <= axis < ndim:
        raise TransformValueError(
            f"vmap's {request}, which is {form}.",
            "Give an axis that exists, or None for a value that all examples share.",
        )
    return axis % ndim


def _batch_size(mapped: Sequence[tuple[str, Tracer, int]], axis_size: Any) -> int:
    sizes = {f"axis {axis} of {path}, {Form.of(x)}, has size": x.shape[axis] for path, x, axis in mapped}
    if axis_size is not None:
        sizes["axis_size is"] = as_size(axis_size)
    sizes = dict(
        zip(sizes, checked_equal([*sizes.values()], "The axes that vmap maps differ in size"), strict=True)
    )
    if not sizes or any(size < 0 for size in sizes.values()):
        raise TransformValueError(
            "vmap cannot tell the number of examples.", "Map at least one array, or give axis_size >= 0."
        )
    first_of_size = {size: subject for subject, size in reversed(sizes.items())}
    if len(first_of_size) > 1:
        listed = "; ".join(
            f"{subject} {size}" for subject, size in sizes.items() if first_of_size[size] == subject
        )
        raise TransformValueError(
            f"The axes that vmap maps differ in size: {listed}.",
            "Map axes of one size, and give None in in_axes for an argument that all examples share.",
        )
    return next(iter(first_of_size))


def _stack(batch: Value, form: Form, axis: int | None, path: str, varies: bool) -> Tracer:
    if axis is not None:
        axis = _checked_axis(axis, batch.ndim, f"out_axes puts the batch at axis {axis} of {path}", form)
        return Tracer.fresh(batch.move_axis(0, axis))
    if varies or not batch.shape[0]:
        raise TransformValueError(
            f"vmap's out_axes is None for {path}, {form}, but that has no one value for all examples.",
            "Give it an axis.",
        )
    return form.wrap(batch.slice((0,) * batch.ndim, (1, *batch.shape[1:])).reshape(batch.shape[1:]))


def _dependents(block: Block, sources: Sequence[SSAValue]) -> set[SSAValue]:
    """The values of `block` that may depend on `sources`."""
    found = set(sources)
    for op in primitives(block):
        if not found.isdisjoint(op.operands):
            # A function's own results do not depend on the direction in which it is differentiated.
            inner = op.blocks[0] if isinstance(op, DerivativeOp) else None
            only_seeds = inner is not None and found.isdisjoint(op.operands[: len(inner.args)])
            found.update(op.results[len(returned(inner)) :] if inner and only_seeds else op.results)
    return found
