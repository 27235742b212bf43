"""Functions that pick elements: by index, by size, or at random."""

import operator
from collections.abc import Sequence
from typing import Any

import numpy as np

from tenfold import random
from tenfold.dialects.ten import Value
from tenfold.dialects.ten.reductions import identity
from tenfold.frontend.capture import call
from tenfold.frontend.eager import eagerly
from tenfold.frontend.tracer import Tracer, asarray, supported_dtype
from tenfold.nn.precision import floats, real, rounded, widened
from tenfold.numpy.conventions import axis_index, builder, join, positions, require_all
from tenfold.numpy.sorting import argsort
from tenfold.numpy.typing import ArrayLike, Axis, DTypeLike, Int

# Up to this many, finding one maximum after another is faster than sorting.
_MOST_FOUND_DIRECTLY = 8


@eagerly
def one_hot(
    x: ArrayLike, num_classes: Int, axis: Axis = -1, dtype: DTypeLike | None = None, sparse: bool = False
) -> Tracer:
    """1 at position `x` of a new axis, and 0 elsewhere. A class out of range gives only zeros.

    `dtype` is float32 by default, and `sparse` must be false.
    """
    x, count = asarray(x), operator.index(num_classes)
    if sparse:
        raise ValueError("sparse=True is not supported: build a tenfold.sparse.COO instead")
    if x.dtype.kind not in "biu":
        raise TypeError(f"the classes must be integers, not {x.dtype}")
    if count < 0:
        raise ValueError(f"num_classes must not be negative, but it is {count}")
    axis = axis_index(axis, x.ndim + 1)
    hits = np.expand_dims(x, axis) == Tracer.fresh(positions(count, axis, x.ndim + 1))
    return asarray(hits, supported_dtype(np.float32 if dtype is None else dtype))


def _successive_maxima(x: Value, count: int) -> Value:
    last, kept = x.ndim - 1, (*x.shape[:-1], 1)
    place, lowest = builder().iota(x.shape[-1]), builder().constant(identity("maximum", x.dtype))
    remains, found = builder().constant(True), []
    for _ in range(count):
        peak = remains.select(x, lowest).reduce("maximum", [last]).reshape(kept)
        is_peak = remains & (x.equal(peak) | x.not_equal(x))
        found.append(is_peak.select(place, x.shape[-1] - 1).reduce("minimum", [last]).reshape(kept))
        remains = remains & place.not_equal(found[-1])
    return join(found, last)


@eagerly
def top_k(x: ArrayLike, k: Int, sorted: bool = True, is_stable: bool = True) -> tuple[Tracer, Tracer]:
    """The `k` largest values along the last axis, and their int64 indices. NaN is the largest of all.

    They always descend, with the earlier of equal values first, which satisfies any `sorted` and `is_stable`.
    """
    x, k = real(x), operator.index(k)
    if not x.ndim or not 0 <= k <= x.shape[-1]:
        raise ValueError(f"cannot take the top {k} along the last axis of an array of shape {x.shape}")
    indices: Any
    if 0 < k <= _MOST_FOUND_DIRECTLY:
        indices = Tracer.fresh(_successive_maxima(x.read(), k))
    else:
        indices = x.shape[-1] - 1 - argsort(x[..., ::-1])[..., ::-1][..., :k]
    return asarray(np.take_along_axis(x, indices, -1)), indices


def dropout(
    inputs: ArrayLike, rate: ArrayLike, noise_shape: Sequence[Any] | None = None, seed: Any = None
) -> Tracer:
    """Set each element to 0 with probability `rate`, and divide the others by `1 - rate`.

    Args:
        noise_shape: The shape of the mask, which broadcasts to `inputs`. None in it is the input's size.
        seed: A `tenfold.random.Generator`, which gives a new mask on each call; or a key or an integer, which
            always gives the same. There is no default.
    """
    # The key is drawn first, so that a Tensor's history keeps it rather than the generator.
    seed = call(random.Generator.key, seed) if isinstance(seed, random.Generator) else seed
    return _dropout(inputs, rate, noise_shape, seed)


@eagerly
def _dropout(inputs: ArrayLike, rate: ArrayLike, noise_shape: Sequence[Any] | None, seed: Any) -> Tracer:
    x, dtype = floats(inputs)
    kept = 1 - widened(rate, np.dtype(np.float64))
    require_all(asarray((kept >= 0) & (kept <= 1)), ValueError, "rate must be between 0 and 1")
    if seed is None:
        raise TypeError("dropout needs a seed: a tenfold.random.Generator, a key or an integer")
    key = seed if asarray(seed).ndim else random.key(seed)
    shape = list(x.shape if noise_shape is None else noise_shape)
    if len(shape) > x.ndim:
        raise ValueError(f"noise_shape has more axes than the input, whose shape is {x.shape}")
    shape = [x.shape[n] if size is None else size for n, size in enumerate(shape, x.ndim - len(shape))]
    mask = np.broadcast_to(random.bernoulli(key, kept, shape), x.shape)
    return rounded(np.where(mask, x / widened(np.where(kept == 0, 1, kept), dtype), 0), dtype)
