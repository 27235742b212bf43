"""What the Krylov solvers share: the user's operator on flat vectors, and orthonormal bases."""

import operator
from collections.abc import Callable, Mapping, Sequence
from typing import Any, TypeAlias

import numpy as np

from tenfold.dialects.types import Shape
from tenfold.frontend.capture import call
from tenfold.frontend.tracer import Tracer, asarray
from tenfold.numpy.linalg.stacks import common_dtype
from tenfold.numpy.typing import Int

Operator: TypeAlias = Callable[[Any], Any]


def flattened(
    function: Any, shape: Shape, args: Sequence[Any] | None = None, keywords: Mapping[str, Any] | None = None
) -> Operator:
    if not callable(function):
        raise TypeError(f"The operator must be a function, such as `lambda v: a @ v`, not {function!r}")

    def apply(vector: Tracer) -> Tracer:
        # The function may write to what it is given.
        image = asarray(call(function, vector.reshape(shape).copy(), *(args or ()), **(keywords or {})))
        if image.shape != shape:
            raise ValueError(f"The operator must keep the shape {shape}, but it gives {image.shape}")
        return image.flatten()

    return apply


def promoted(apply: Operator, vector: Tracer) -> Any:
    """The flat vector, in a dtype that the operator keeps."""
    vector = vector.flatten().astype(common_dtype(vector))
    return vector.astype(common_dtype(vector, apply(vector)))


def positive(name: str, count: Int) -> int:
    if (number := operator.index(count)) < 1:
        raise ValueError(f"{name} must be positive, not {number}")
    return number


def epsilon(x: Any) -> float:
    return float(np.finfo(x.dtype).eps)


def length(vector: Any) -> Any:
    return np.linalg.norm(vector, axis=-1)


def normalised(vector: Any) -> Any:
    """Zero stays zero."""
    size = length(vector)
    return vector * np.where(size > 0, 1 / size, 0)


def orthogonalised(vector: Any, basis: Any) -> tuple[Any, Any]:
    """What lies outside the rows of `basis`, and the coefficients of the rest. Unused rows are zero.

    One round of Gram and Schmidt loses orthogonality where much cancels. Two are enough.
    """
    first = (basis @ vector.conj()).conj()
    vector = vector - first @ basis
    second = (basis @ vector.conj()).conj()
    return vector - second @ basis, first + second
