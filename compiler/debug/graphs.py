"""Computations as Graphviz text."""

from collections.abc import Hashable, Iterator
from contextlib import contextmanager
from typing import Any

from xdsl.ir import Block, SSAValue

from tenfold.api import BoundFunction, CompiledFunction, Lowered, compile
from tenfold.dialects import ten
from tenfold.dialects.ten.regions import primitives, returned
from tenfold.dialects.types import array_type, type_of
from tenfold.errors import Line
from tenfold.tensor import Tensor

_STAGES = ("traced", "optimized", "kernels")
# Graphviz reads both escapes and HTML's entities in a string, and takes no control characters.
_ESCAPES = {
    **dict.fromkeys(range(32), " "),
    **str.maketrans({"\\": "\\\\", '"': '\\"', "&": "&amp;", "\n": "\\n"}),
}


def graph(subject: Any, /, *args: Any, stage: str = "traced", **keywords: Any) -> str:
    """Graphviz text for a function with these arguments, for what `lower` gave, or for a Tensor's history.

    `stage` is `traced`, `optimized`, or `kernels`, which draws a box around the ops of each kernel.
    """
    if stage not in _STAGES:
        raise ValueError(f"graph draws the stages {', '.join(_STAGES)}, not {stage!r}.")
    dot, is_tensor = _Dot(), isinstance(subject, Tensor)
    if (is_tensor or isinstance(subject, Lowered)) and (args or keywords):
        raise TypeError("graph takes arguments only with a function.")
    if is_tensor:
        _draw_history(dot, subject)
        return str(dot)
    if not isinstance(subject, Lowered):
        if not callable(subject):
            raise TypeError(f"graph takes a function or a Tensor, not {type(subject).__name__!r}.")
        compiled = subject if isinstance(subject, CompiledFunction | BoundFunction) else compile(subject)
        subject = compiled.lower(*args, **keywords)
    (_draw_kernels if stage == "kernels" else _draw_function)(dot, subject, stage)
    return str(dot)


class _Dot:
    """Nodes are numbered, so that the user's names appear only in labels."""

    def __init__(self) -> None:
        self._numbers: dict[Hashable, int] = {}
        self._lines = ['node [shape=box, style=rounded, fontname="monospace"];', 'fontname="monospace";']
        self._edges: dict[str, None] = {}
        self._depth = 0

    def _name(self, key: Hashable) -> str:
        return f"n{self._numbers.setdefault(key, len(self._numbers))}"

    def _add(self, line: str) -> None:
        self._lines.append("  " * self._depth + line)

    def node(self, key: Hashable, *texts: object, is_array: bool = False) -> None:
        self._add(f"{self._name(key)} [label={_label(*texts)}{', shape=ellipse' * is_array}];")

    def edge(self, start: Hashable, end: Hashable) -> None:
        self._edges[f"{self._name(start)} -> {self._name(end)};"] = None

    @contextmanager
    def cluster(self, key: Hashable, title: str) -> Iterator[None]:
        self._add(f"subgraph cluster_{self._name(key)} {{")
        self._depth += 1
        self._add(f"label={_label(title)}; style=rounded;")
        yield
        self._depth -= 1
        self._add("}")

    def __str__(self) -> str:
        return "digraph {\n" + "".join(f"  {line}\n" for line in (*self._lines, *self._edges)) + "}\n"


def _label(*texts: object) -> str:
    return '"' + "\n".join(str(text) for text in texts if text).translate(_ESCAPES) + '"'


def _draw_history(dot: _Dot, result: Tensor) -> None:
    pending, seen = [result], {result}
    while pending:
        tensor = pending.pop()
        dot.node(
            tensor,
            tensor.name,
            tensor.op,
            array_type(tensor.shape, tensor.dtype),
            is_array=tensor.is_leaf,
        )
        for parent in tensor.parents:
            dot.edge(parent, tensor)
            pending += [] if parent in seen else [parent]
            seen.add(parent)


def _draw_function(dot: _Dot, lowered: Lowered, stage: str) -> None:
    (function,) = lowered._compilation.module(stage).ops
    names = [name for name, _ in lowered._specialisation.parameters()]
    _draw_block(dot, function.regions[0].block, names)
    for number, result in enumerate(returned(function.regions[0].block)):
        into = function.into[number]  # type: ignore[attr-defined]
        dot.node(number, f"result {number}" if into is None else f"{names[into]}, written", is_array=True)
        dot.edge(_maker(result), number)


def _maker(value: SSAValue) -> Hashable:
    return value if isinstance(value.owner, Block) else value.owner


def _draw_block(dot: _Dot, block: Block, names: list[str]) -> None:
    from tenfold.explain.study import title_of
    from tenfold.explain.tables import places

    def labels(*values: SSAValue) -> list[str]:
        return [
            use.operation.path for x in values for use in x.uses if isinstance(use.operation, ten.LabelOp)
        ]

    for argument, name in zip(block.args, names, strict=True):
        dot.node(argument, name, *labels(argument), type_of(argument), is_array=True)
    for op in primitives(block):
        if isinstance(op, ten.LabelOp):
            continue
        value = str(op.value) if isinstance(op, ten.ConstantOp) and not op.value.type.ndim else None
        line = Line.of(op.location)
        dot.node(
            op,
            *labels(*op.results),
            value or title_of(op),
            ", ".join(map(str, op.result_types)),
            line and places([line]),
        )
        # The selector of a branch or a loop comes before its blocks' arguments, and seeds come after.
        first = int(isinstance(op, ten.CondOp | ten.WhileOp))
        passed = range(first, first + len(op.regions[0].block.args)) if op.regions else range(0)
        for position, operand in enumerate(op.operands):
            if position not in passed:
                dot.edge(_maker(operand), op)
        for number, region in enumerate(op.regions):
            with dot.cluster(region, f"{title_of(op)} {number}" if op.regions[1:] else title_of(op)):
                _draw_block(dot, region.block, [""] * len(region.block.args))
            for position, argument in zip(passed, region.block.args, strict=False):
                dot.edge(_maker(op.operands[position]), argument)
            for result in returned(region.block):
                dot.edge(_maker(result), op)


def _draw_kernels(dot: _Dot, lowered: Lowered, _: str) -> None:
    for step in lowered._study(measure=False).steps:
        own = {member.number for member in step.members}
        if not own:
            dot.node((step, None), step.name, step.detail, is_array=step.is_array)
        else:
            with dot.cluster(step, f"{step.name}: {step.detail} {step.context}".strip()):
                for member in step.members:
                    dot.node((step, member.number), member.title, member.type)
        for member in step.members:
            for number in filter(own.__contains__, member.operands):
                dot.edge((step, number), (step, member.number))
        for source in step.sources:
            # Memory does not say which op reads it, so the first stands in where the ops do not either.
            pairs: list[Any] = [
                (n, x.number) for x in step.members for n in x.operands if n in source.stored - own
            ]
            for start, end in pairs or [(max(source.stored, default=None), min(own, default=None))]:
                dot.edge((source, start), (step, end))
