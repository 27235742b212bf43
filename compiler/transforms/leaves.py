"""Between the trees that the user's functions take and give, and the flat values of an op."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from tenfold.dialects.dtypes import INDEX
from tenfold.dialects.ten import Value
from tenfold.dialects.ten.transforms import is_inexact
from tenfold.dialects.types import ArrayType, Shape, array_type
from tenfold.errors import CompileError
from tenfold.frontend import layout
from tenfold.frontend.choices.choice import Choice
from tenfold.frontend.promotion import assemble, fit
from tenfold.frontend.trace import current_trace
from tenfold.frontend.tracer import PYTHON_TYPES, PythonScalar, Scalar, Tracer, asarray
from tenfold.frontend.trees import Structure, flatten

Holder: TypeAlias = type[Tracer]

INDEX_TYPE = array_type((), INDEX)


class TransformTypeError(CompileError, TypeError):
    """A transform was given, or a function gave it, values of the wrong type or tree structure."""


class TransformValueError(CompileError, ValueError):
    """A transform was given an axis, a size or a position that does not fit its arguments."""


def traced(leaf: Any) -> Tracer | None:
    """An array or a number as a tracer. Anything else gives None."""
    if isinstance(leaf, Choice):
        return leaf.promoted()
    if isinstance(leaf, Tracer):
        return leaf
    if isinstance(leaf, np.ndarray):
        return asarray(leaf)
    if isinstance(leaf, np.number | np.bool_ | int | float | complex):
        return (Scalar if isinstance(leaf, np.generic) else PythonScalar).holding(assemble(leaf, None))
    return None


def require_traced(leaf: Any, where: str) -> Tracer:
    if (tracer := traced(leaf)) is None:
        raise TransformTypeError(
            f"{where} must be an array or a number, but it is {describe(leaf)}.",
            "Use arrays and numbers, in tuples, lists, dictionaries, named tuples or dataclasses.",
        )
    return tracer


def describe(tree: Any) -> str:
    """A tree with the type of each leaf, for a message."""

    def type_name(leaf: Any) -> str:
        is_traced = isinstance(leaf, Tracer | np.ndarray | np.number | np.bool_)
        return str(Form.of(require_traced(leaf, "it"))) if is_traced else leaf.__class__.__name__

    leaves, structure = flatten(tree)
    return structure.text(map(type_name, leaves))


class Form(NamedTuple):
    """All that a tracer is besides its contents."""

    type: ArrayType
    holder: Holder = Tracer
    axes: Shape | None = None
    """From the outermost in memory to the innermost."""

    @classmethod
    def of(cls, x: Tracer) -> Form:
        holder = next(each for each in (PythonScalar, Scalar, Tracer) if isinstance(x, each))
        return cls(array_type(x.shape, x.dtype), holder, layout.axis_order(x.ndim, "K", (x,)))

    def __str__(self) -> str:
        return PYTHON_TYPES[self.type.dtype.kind].__name__ if self.is_weak else str(self.type)

    @property
    def is_weak(self) -> bool:
        return self.holder is PythonScalar

    def wrap(self, value: Value) -> Tracer:
        if issubclass(self.holder, Scalar):
            return self.holder.holding(value)
        return Tracer.fresh(value, order=self.axes)

    def zeros(self) -> Value:
        return current_trace().builder.full(self.type.shape, 0, self.type.dtype)

    def promoted(self, other: Form) -> Form:
        """The form in which both meet. One of them, at least, has no axes."""
        dtype = np.result_type(*(x._sample() for x in (self, other)))
        leader = other if self.is_weak or other.type.ndim > self.type.ndim else self
        return leader._replace(type=array_type(leader.type.shape, dtype))

    def holds(self, other: Form) -> bool:
        """Whether `other` has this type, or is a Python number that would take it."""
        if other.is_weak and not self.type.ndim:
            return self.promoted(other).type == self.type
        return other.type == self.type

    def convert(self, value: Value, source: Form) -> Value:
        dtype = self.type.dtype
        return (fit(value, dtype) if source.is_weak else value.cast(dtype)).broadcast(self.type.shape)

    def read(self, x: Tracer) -> Value:
        """The contents of `x`, in this form."""
        return self.convert(x.read(), Form.of(x))

    def _sample(self) -> Any:
        return PYTHON_TYPES[self.type.dtype.kind]() if self.is_weak else self.type.dtype


class TreeSignature(NamedTuple):
    """A tree with a `Form` for each leaf that is a value of an op. Its other leaves are as they were."""

    structure: Structure
    entries: tuple[Any, ...]

    @classmethod
    def of(
        cls, tree: Any, choose: Callable[[Any], Tracer | None] = traced
    ) -> tuple[TreeSignature, list[Tracer]]:
        """`choose` gives the tracer for a leaf that is to be a value, and None for any other."""
        leaves, structure = flatten(tree)
        chosen = list(map(choose, leaves))
        entries = (leaf if x is None else Form.of(x) for leaf, x in zip(leaves, chosen, strict=True))
        return cls(structure, tuple(entries)), [x for x in chosen if x is not None]

    @classmethod
    def of_numbers(cls, tree: Any, name: str) -> tuple[TreeSignature, list[Tracer]]:
        """For a tree that holds nothing but arrays and numbers."""
        paths = iter(flatten(tree)[1].paths(name))
        return cls.of(tree, lambda leaf: require_traced(leaf, next(paths)))

    def __str__(self) -> str:
        return self.structure.text(str(x) if type(x) is Form else type(x).__name__ for x in self.entries)

    @property
    def forms(self) -> list[Form]:
        return [x for x in self.entries if type(x) is Form]

    def fill(self, leaves: Iterator[Any]) -> Any:
        """The tree, with the next of `leaves` in the place of each form."""
        return self.structure.build(iter([next(leaves) if type(x) is Form else x for x in self.entries]))

    def wrap(self, values: Iterator[Value]) -> Any:
        return self.fill(form.wrap(next(values)) for form in self.forms)

    def wrap_derivatives(self, values: Iterator[Value], primals: Sequence[Value] = ()) -> Any:
        """Like `wrap`, from values for the floats and complex numbers alone. The other leaves are zero.

        A pattern is that of `primals`, which start with this tree's values. Without them it is out of range.
        """
        marks = zip(self.entries, self.structure.patterns(), strict=True)
        patterns = [is_pattern for entry, is_pattern in marks if type(entry) is Form]

        def constant(position: int, form: Form) -> Value:
            if not patterns[position]:
                return form.zeros()
            return primals[position] if primals else ~form.zeros()

        forms = enumerate(self.forms)
        return self.wrap(next(values) if is_inexact(form.type) else constant(n, form) for n, form in forms)

    def matching(self, tree: Any, what: str, model: str, *, derivatives: bool = False) -> list[Value]:
        """The values of `tree`, which must have these types.

        As `derivatives`, only floats and complex numbers count, and None stands for zero.
        """
        parts = _parts(self.structure, tree) if derivatives else self.structure.parts(tree)
        pairs = list(zip(self.entries, parts or (), strict=parts is not None))
        values = [
            form.zeros() if part is None and derivatives else _as_form(part, form)
            for form, part in pairs
            if type(form) is Form and (is_inexact(form.type) or not derivatives)
        ]
        if parts is None or any(value is None for value in values):
            raise TransformTypeError(
                f"{what} must have the types of {model}, {self}, but the types are {describe(tree)}.",
                "Give both the same tree structure, shapes and dtypes.",
            )
        return [value for value in values if value is not None]


def _parts(structure: Structure, tree: Any) -> Sequence[Any] | None:
    """`structure.parts`, where None may stand for a whole subtree."""
    nodes, given = flatten(tree, lambda node: node is None)
    subtrees = given.parts(structure.build(iter(range(structure.size))))
    if subtrees is None:
        return None
    parts: list[Any] = []
    for node, subtree in zip(nodes, subtrees, strict=True):
        if node is not None and not isinstance(subtree, int):
            return None
        parts += [node] * len(flatten(subtree)[0])
    return parts


def _as_form(leaf: Any, form: Form) -> Value | None:
    if (tracer := traced(leaf)) is None:
        return None
    given = Form.of(tracer)
    # Beside float32 arrays, a Python float acts as a float32, and so may its derivative.
    fits = form.holds(given) or (form.is_weak and given.holds(form) and is_inexact(tracer))
    return form.convert(tracer.read(), given) if fits else None
