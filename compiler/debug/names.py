"""Names for the values inside a function, and a way to get those values out."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from contextvars import ContextVar
from dataclasses import dataclass
from typing import Any, NamedTuple, TypeVar

from xdsl.ir import Block

from tenfold.dialects import ten
from tenfold.dialects.affine.sizes import is_exactly
from tenfold.dialects.ten import IRBuilder, Value
from tenfold.dialects.ten.regions import primitives, returned, splice
from tenfold.errors import CompileError, Line
from tenfold.frontend.capture import CapturingTrace, call
from tenfold.frontend.flow.retries import Obstacle
from tenfold.frontend.kinds import Immutable
from tenfold.frontend.trace import active_trace
from tenfold.frontend.tracer import Scalar, Tracer
from tenfold.frontend.trees import flatten
from tenfold.transforms.derivatives import trace_as_block
from tenfold.transforms.leaves import traced
from tenfold.transforms.standalone import Transformed, compiling

T = TypeVar("T")

_scopes: ContextVar[tuple[str, ...]] = ContextVar("scopes", default=())
_is_collecting: ContextVar[bool] = ContextVar("collecting", default=False)


def _require_name(name: object, usage: str) -> None:
    if not isinstance(name, str) or not name:
        raise TypeError(f"A name is a string that is not empty, as in {usage}.")


@dataclass(frozen=True)
class scope(Immutable):
    """Puts `name/` in front of the names inside a `with` block, or inside a function that it decorates."""

    name: str

    def __post_init__(self) -> None:
        _require_name(self.name, 'scope("encoder")')

    def __enter__(self) -> None:
        _scopes.set((*_scopes.get(), self.name))

    def __exit__(self, *exception: object) -> None:
        _scopes.set(_scopes.get()[:-1])

    def __call__(self, function: Callable[..., T]) -> Callable[..., T]:
        return Transformed("scope", _scoped, function, self.name)


def _scoped(function: Callable[..., T], name: str, /, *args: Any, **keywords: Any) -> T:
    with scope(name):
        return call(function, *args, **keywords)


def named(x: T, name: str) -> T:
    """Give `x`, an array or a tree, and name its present value for `intermediates` and `graph`."""
    _require_name(name, 'named(x, "logits")')
    if isinstance(trace := active_trace(), CapturingTrace):
        leaves, structure = flatten(x)
        for path, leaf in zip(structure.paths("/".join((*_scopes.get(), name))), leaves, strict=True):
            if (tracer := traced(leaf)) is not None:
                trace.builder.emit(ten.LabelOp, [tracer.read()], path=path)
    return x


def intermediates(function: Callable[..., T]) -> Callable[..., tuple[T, dict[str, Any]]]:
    """`function`, but it gives its result and a dictionary of the `named` values, by scoped path.

    The values of a name that is given several times, as in a loop, are stacked along a new first axis.
    """
    return Transformed("intermediates", _with_intermediates, function)


class _Named(NamedTuple):
    path: str
    values: Value
    """One along the first axis for each time that the name is given."""


@compiling
def _with_intermediates(function: Callable[..., Any], /, *args: Any, **keywords: Any) -> Any:
    found: dict[str, list[Value]] = {}

    def emit(builder: IRBuilder, operands: Sequence[Value], block: Block) -> list[Value]:
        count, paths = len(returned(block)), _return_named(block)
        results = splice(builder, block, operands)
        for path, values in zip(paths, results[count:], strict=True):
            found.setdefault(path, []).append(values)
        return results[:count]

    scopes, collecting = _scopes.set(()), _is_collecting.set(True)
    try:
        result = trace_as_block("intermediates", emit, function, args, keywords)
    finally:
        _scopes.reset(scopes)
        _is_collecting.reset(collecting)
    return result, {path: _stacked(path, pieces) for path, pieces in found.items()}


def _stacked(path: str, pieces: list[Value]) -> Tracer:
    if len({(x.shape[1:], x.dtype) for x in pieces}) > 1:
        raise CompileError(
            f"The name {path!r} is given to values that differ in shape or dtype.",
            "Give them different names, or put each in a scope of its own.",
        )
    whole = pieces[0].builder.concatenate(pieces, 0)
    whole = whole.reshape(whole.shape[1:]) if whole.shape[0] == 1 else whole
    return Tracer.fresh(whole) if whole.ndim else Scalar.holding(whole)


def _return_named(block: Block) -> list[str]:
    """Have the block also return the values that are named in it, and give their paths."""
    found = [each for op in primitives(block) for each in _named_by(op, block)]
    assert block.last_op is not None
    block.last_op.operands = [*returned(block), *(each.values.handle for each in found)]
    return [each.path for each in found]


def _named_by(op: ten.Primitive, block: Block) -> Iterator[_Named]:
    builder = IRBuilder(block, before=op)
    builder.location = op.location
    operands = [builder.wrap(x) for x in op.operands]
    if isinstance(op, ten.LabelOp):
        yield _Named(op.path, operands[0].reshape((1, *operands[0].shape)))
    if not isinstance(op, ten.RegionOp) or not (labels := _labels(op.blocks[0], *_branches(op))):
        return
    if isinstance(op, ten.CondOp | ten.WhileOp | ten.CustomOp | ten.LinearOp):
        place = (
            "a custom function" if isinstance(op, ten.CompositeOp) else "a branch or loop that data steers"
        )
        trace = active_trace()
        assert isinstance(trace, CapturingTrace)
        # Unrolling helps where only a Python number stands in the way, such as the `n` of `range(n)`.
        raise Obstacle(
            f"intermediates cannot give {labels[0].path!r}, which is named in {place}.",
            "Name the value outside, or look at it with debug.callback.",
            Line.of(labels[0].location),
            *trace.flow.loops_around(labels[0]),
        )

    # The same op with more results. Those of its block come first, and then any derivatives.
    count, paths = len(returned(op.blocks[0])), _return_named(op.blocks[0])
    results = op.emit(builder, operands, [op.regions[0].detach_block(0)], **op.parameters)
    extras, results[count : count + len(paths)] = results[count : count + len(paths)], []
    for old, new in zip(op.results, results, strict=True):
        old.replace_all_uses_with(new.handle)
    yield from _in_order(op, paths, extras)
    block.erase_op(op)


def _in_order(op: ten.RegionOp, paths: list[str], extras: list[Value]) -> Iterator[_Named]:
    """The new results of `op`, with the times that a name is given along the first axis again."""
    for path in dict.fromkeys(paths):
        pieces = [x for name, x in zip(paths, extras, strict=True) if name == path]
        if isinstance(op, ten.VmapOp):
            pieces = [x.transpose((1, 0, *range(2, x.ndim))) for x in pieces]
        elif isinstance(op, ten.ScanOp):
            if len({(x.shape[2:], x.dtype) for x in pieces}) == 1:
                pieces = [pieces[0].builder.concatenate(pieces, 1)]
            if op.reverse and not is_exactly(op.length, 0):
                pieces = [x.gather(op.length - 1 - x.builder.iota(op.length)) for x in pieces]
            pieces = [x.reshape((x.shape[0] * x.shape[1], *x.shape[2:])) for x in pieces]
        yield from (_Named(path, x) for x in pieces)


def _branches(op: ten.RegionOp) -> list[Block]:
    return op.blocks[1:] if isinstance(op, ten.CondOp) else []


def _labels(*blocks: Block) -> list[ten.LabelOp]:
    return [op for block in blocks for op in block.walk() if isinstance(op, ten.LabelOp)]
