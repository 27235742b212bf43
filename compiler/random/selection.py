"""Samples that pick among given things, or reorder them."""

import math
import operator
from typing import Any

from tenfold.dialects.dtypes import INDEX
from tenfold.dialects.ten import Value
from tenfold.dialects.types import Shape
from tenfold.frontend.eager import eagerly
from tenfold.frontend.tracer import Tracer, asarray, finish
from tenfold.numpy.conventions import axis_index, builder, coordinates, gather_along, require_all
from tenfold.numpy.sorting import insertion_points, run_along
from tenfold.numpy.typing import ArrayLike, Axis, ShapeLike
from tenfold.random import variates
from tenfold.random.distributions import read_real, sample_shape
from tenfold.random.keys import read_key, read_shape
from tenfold.random.philox import blocks


def _population(name: str, given: Any) -> Value:
    """An array, or `arange` of an integer."""
    if (array := asarray(given)).ndim:
        return array.read()
    if array.dtype.kind not in "iu":
        raise TypeError(f"{name} must be an array or an integer, not a {array.dtype} scalar")
    if (count := operator.index(array)) < 0:
        raise ValueError(f"{name} must not be negative, but it is {count}")
    return builder().iota(count)


def _shuffled(key: Value, shape: Shape, axis: int = 0) -> Value:
    """Positions along `axis`, in the order of 64 random bits each."""
    return run_along("argsort", blocks(key, shape).upper(), axis)


@eagerly
def permutation(key: ArrayLike, x: ArrayLike, axis: Axis = 0, independent: bool = False) -> Tracer:
    """A copy of `x`, or `arange(x)`, shuffled along `axis`. With `independent`, each line is on its own."""
    words, items = read_key(key), _population("x", x)
    axis = axis_index(axis, items.ndim)
    if independent:
        return finish(items.gather(*coordinates(items.shape, _shuffled(words, items.shape, axis), axis)))
    return finish(gather_along(items, _shuffled(words, (items.shape[axis],)), axis))


@eagerly
def choice(
    key: ArrayLike,
    a: ArrayLike,
    shape: ShapeLike = (),
    replace: bool = True,
    p: ArrayLike | None = None,
    axis: Axis = 0,
) -> Tracer:
    """Slices of `a` along `axis`, or numbers below it. The weights `p` need not sum to 1."""
    words, items, shape = read_key(key), _population("a", a), read_shape(shape)
    axis = axis_index(axis, items.ndim)
    count, draws = items.shape[axis], math.prod(shape)
    if draws > count and not (replace and count):
        raise ValueError(f"cannot choose {draws} of {count}" + ("" if replace else " without replacement"))
    weights = None if p is None else _weights(p, count, min(draws, 1) if replace else draws)
    if not draws:
        picks = builder().full(shape, 0, INDEX)
    elif replace:
        picks = _with_replacement(words, shape, count, weights)
    else:
        picks = _in_random_order(words, count, weights).slice([0], [draws]).reshape(shape)
    return finish(gather_along(items, picks, axis))


def _weights(p: Any, count: int, needed: int) -> Value:
    weights = read_real("p", p)
    if weights.shape != (count,):
        raise ValueError(f"p must have shape {(count,)}, not {weights.shape}")
    valid = (weights >= 0).reduce("bitwise_and") & (weights.reduce("add") < math.inf)
    require_all(valid, ValueError, "p must be finite and not negative")
    enough = (weights > 0).cast(INDEX).reduce("add") >= needed
    require_all(enough, ValueError, f"p must have at least {needed} positive entries")
    return weights


def _with_replacement(key: Value, shape: Shape, count: int, weights: Value | None) -> Value:
    block = blocks(key, shape)
    if weights is None:
        return variates.up_to(block, block.first.like(count - 1)).cast(INDEX)
    running = weights.cumulative("add", 0)
    total = running.slice([count - 1], [1]).reshape(())
    return insertion_points(running / total, variates.fraction(block, variates.DOUBLE), "right")


def _in_random_order(key: Value, count: int, weights: Value | None) -> Value:
    if weights is None:
        return _shuffled(key, (count,))
    # Each item arrives after an exponential wait, at a rate of its weight.
    return run_along("argsort", -(weights.apply("log") + variates.gumbel(blocks(key, (count,)))), 0)


@eagerly
def categorical(key: ArrayLike, logits: ArrayLike, axis: Axis = -1, shape: ShapeLike | None = None) -> Tracer:
    """Positions along `axis`, with the probabilities `softmax(logits, axis)`."""
    words, scores = read_key(key), read_real("logits", logits)
    scores = scores.move_axis(axis_index(axis, scores.ndim), scores.ndim - 1)
    if not scores.shape[-1]:
        raise ValueError("logits must have at least one category")
    shape, peak = sample_shape(shape, scores.shape[:-1]), scores.reduce("maximum", [scores.ndim - 1])
    require_all(peak > -math.inf, ValueError, "logits must hold no NaN, and must not all be -inf")
    # Without the shift, the noise would vanish in the rounding of logits that are all huge.
    shifted = scores.equal(peak := peak.reshape((*peak.shape, 1))).select(0, scores - peak)
    noisy = shifted + variates.gumbel(blocks(words, (*shape, scores.shape[-1])))
    return finish(noisy.arg_reduce("maximum", len(shape)))
