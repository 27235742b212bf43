"""`np.einsum`."""

import operator
import string
from collections import Counter
from collections.abc import Sequence
from types import EllipsisType
from typing import Any, TypeAlias

import numpy as np

from tenfold.dialects.affine.sizes import example, is_from_data
from tenfold.frontend import layout, views
from tenfold.frontend.promotion import convert, result_type
from tenfold.frontend.registry import implements
from tenfold.frontend.scalars import concrete
from tenfold.frontend.tracer import Tracer, asarray, destination, finish, supported_dtype
from tenfold.numpy.contraction import LabelledOperand, Labels, Path, memory_order, sum_of_products
from tenfold.numpy.conventions import deliver, provides, require_castable
from tenfold.numpy.typing import Casting, DTypeLike, Writable

__all__ = ["einsum"]

OperandLabels: TypeAlias = list[int | EllipsisType]

# A label is a place in this string. The axes under an ellipsis are labelled from the right: -1, -2, ...
_LETTERS = string.ascii_uppercase + string.ascii_lowercase


def _parse_term(text: str) -> OperandLabels:
    before, dots, after = text.partition("...")
    for letter in before + after:
        if letter not in _LETTERS:
            raise ValueError(f"invalid subscript {letter!r} in einstein sum subscripts string")
    ellipsis: OperandLabels = [...] if dots else []
    return [*map(_LETTERS.index, before), *ellipsis, *map(_LETTERS.index, after)]


def _listed_term(items: Any) -> OperandLabels:
    term: OperandLabels = [item if item is ... else operator.index(item) for item in items]
    if term.count(...) > 1 or not all(item is ... or 0 <= item < len(_LETTERS) for item in term):
        raise ValueError(f"a subscript list holds integers in [0, {len(_LETTERS)}) and at most one ellipsis")
    return term


def _parse(arguments: Sequence[Any]) -> tuple[Sequence[Any], list[OperandLabels], OperandLabels | None]:
    """The operands, their subscripts, and the output's if they are given, from either form of call."""
    if len(arguments) < 2:
        raise ValueError("einsum needs subscripts and at least one operand")
    if isinstance(arguments[0], str):
        inputs, arrow, output = arguments[0].replace(" ", "").partition("->")
        terms = [_parse_term(text) for text in inputs.split(",")]
        if len(terms) != len(arguments) - 1:
            raise ValueError(f"the subscripts name {len(terms)} operands, not {len(arguments) - 1}")
        return arguments[1:], terms, _parse_term(output) if arrow else None
    wanted = _listed_term(arguments[-1]) if len(arguments) % 2 else None
    return arguments[:-1:2], [_listed_term(items) for items in arguments[1::2]], wanted


def _labels(term: OperandLabels, ndim: int) -> Labels:
    hidden = ndim - sum(item is not ... for item in term)
    if hidden < 0 or (hidden and ... not in term):
        raise ValueError(f"einstein sum subscripts do not match an array of {ndim} dimensions")
    return tuple(label for item in term for label in (range(-hidden, 0) if item is ... else (item,)))


def _output_labels(term: OperandLabels | None, inputs: Sequence[Labels]) -> Labels:
    uses = Counter(label for labels in inputs for label in labels)
    if term is None:
        return tuple(sorted(label for label, count in uses.items() if label < 0 or count == 1))
    output = _labels(term, sum(item is not ... for item in term) + sum(label < 0 for label in uses))
    if len(set(output)) < len(output) or not set(output) <= set(uses):
        raise ValueError("each output subscript of an einstein sum must appear once, and also in an input")
    return output


def _view(x: Tracer, labels: Labels, wanted: Labels) -> Tracer:
    """`x` with the axes `wanted`. A label that it repeats walks along that diagonal."""
    if len(labels) == len(wanted):
        return views.transpose(x, [labels.index(label) for label in wanted])
    sizes = dict(zip(labels, x.shape, strict=True))
    if tuple(sizes[label] for label in labels) != x.shape:
        raise ValueError(f"the axes of an operand of shape {x.shape} that share a subscript differ in size")
    directions = [tuple(int(own == label) for own in labels) for label in wanted]
    return views.lattice(x, (0,) * x.ndim, tuple(sizes[label] for label in wanted), directions, x.writeable)


def labelled(arguments: Sequence[Any]) -> tuple[list[Tracer], list[Labels], Labels]:
    """The operands of a call, the labels of their axes, and those of the result's."""
    given, terms, output_term = _parse(arguments)
    arrays = [asarray(x) for x in given]
    inputs = [_labels(term, x.ndim) for term, x in zip(terms, arrays, strict=True)]
    return arrays, inputs, _output_labels(output_term, inputs)


def _numpy_s_path(operands: Sequence[Any], optimize: Any, count: int) -> Path | None:
    """The steps that `optimize` gives or makes NumPy choose. None leaves the choice to Tenfold."""
    optimize = concrete(optimize)
    if optimize is None or optimize is False:
        return None
    given: Sequence[Any] = [optimize] if isinstance(optimize, str | bool) else optimize
    name, *steps = given
    if name != "einsum_path":
        if any(isinstance(x, Tracer) and is_from_data(*x.shape) for x in operands):
            np.einsum_path("i,i,i", *np.ones((3, 1)), optimize=optimize)  # It checks the name.
            return None
        like = (
            np.broadcast_to(0, tuple(map(example, x.shape))) if isinstance(x, Tracer) else x for x in operands
        )
        _, *steps = _einsum_path(*like, optimize=optimize)[0]
        return steps if all(len(step) <= 2 for step in steps) else None
    for step in steps:
        if not step or len(set(step) & set(range(count))) != len(step):
            raise IndexError(f"the step {step} of the einsum_path does not pick from {count} operands")
        count -= len(step) - 1
    if count != 1:
        raise RuntimeError(
            f"Invalid einsum_path is specified: {count - 1} more operands has to be contracted."
        )
    return steps


@provides(np.einsum)
def einsum(
    *operands: Any,
    out: Writable | None = None,
    optimize: bool | str | Sequence[Any] = False,
    dtype: DTypeLike | None = None,
    order: str | None = "K",
    casting: Casting = "safe",
) -> Tracer:
    """Operands are combined in the order that `optimize` gives in NumPy, or else in a cheap one."""
    arrays, inputs, output = labelled(operands)
    path = _numpy_s_path(operands, optimize, len(arrays))
    if len(arrays) == 1 and out is None and set(output) == set(inputs[0]):
        view = _view(arrays[0], inputs[0], output)
        return view if view.ndim else finish(view.read())

    typed = arrays if out is None else [*arrays, destination(out)]
    dtype = supported_dtype(result_type(*typed) if dtype is None else dtype)
    factors = []
    for x, labels in zip(arrays, inputs, strict=True):
        require_castable(x.dtype, dtype, casting)
        distinct = tuple(dict.fromkeys(labels))
        factors.append((_view(x, labels, distinct), distinct))
    total = sum_of_products(
        [LabelledOperand(convert(x, dtype), labels) for x, labels in factors], output, path
    )
    if out is None and layout.order_letter(order, "K") != "K":
        return finish(total, arrays, order)
    summed = sorted({label for labels in inputs for label in labels} - set(output))
    nesting = memory_order(factors, (*output, *summed))
    return deliver(total, out, tuple(output.index(label) for label in nesting if label in output), casting)


@implements(np.einsum_path)
def _einsum_path(*operands: Any, **options: Any) -> Any:
    """NumPy's own, which looks only at shapes."""

    given = [np.broadcast_to(0, x.shape) if isinstance(x, Tracer) else concrete(x) for x in operands]
    return np.einsum_path(*given, **concrete(options))
