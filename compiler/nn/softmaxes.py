"""Softmax under a mask, and attention."""

import math
from typing import Any

import numpy as np

from tenfold.dialects.types import Shape
from tenfold.frontend.eager import eagerly
from tenfold.frontend.tracer import Tracer, asarray
from tenfold.nn.precision import float_dtype, floats, real, rounded, widened
from tenfold.numpy.conventions import axis_tuple, held_constant
from tenfold.numpy.diagonals import tri
from tenfold.numpy.typing import ArrayLike, Axes


def _mask(name: str, given: Any, shape: Shape) -> Tracer:
    if (mask := asarray(given)).dtype != bool:
        raise TypeError(f"{name} must be boolean, not {mask.dtype}")
    return asarray(np.broadcast_to(mask, shape))


def _exponentials(x: Tracer, axis: Axes | None, where: Tracer | None) -> tuple[Any, Any, Any]:
    """`x` less its maximum, the exponentials of that, and their sum."""
    axes = axis_tuple(axis, x.ndim)
    if where is None:
        shifted = x - held_constant(x.max(axes, keepdims=True, initial=-math.inf))
        powers = np.exp(shifted)
        return shifted, powers, powers.sum(axes, keepdims=True)
    # Masked entries may be anything, and nothing that is made from them here is infinite or NaN.
    lowest = np.finfo(x.dtype).min
    peak = np.where(where, x, lowest).max(axes, keepdims=True, initial=lowest)
    shifted = np.where(where, x - held_constant(asarray(peak)), 0)
    powers = np.where(where, np.exp(shifted), 0)
    total = powers.sum(axes, keepdims=True)
    return shifted, powers, np.where(total == 0, 1, total)


@eagerly
def softmax(x: ArrayLike, axis: Axes | None = -1, where: ArrayLike | None = None) -> Tracer:
    """`exp(x) / sum(exp(x))` over one axis, several, or all for None.

    Entries where the mask `where` is false take no part and give 0, even if they fill their row.
    """
    x, dtype = floats(x)
    where = None if where is None else _mask("where", where, x.shape)
    _, powers, total = _exponentials(x, axis, where)
    return rounded(powers / total if where is None else np.where(where, powers / total, 0), dtype)


@eagerly
def log_softmax(x: ArrayLike, axis: Axes | None = -1, where: ArrayLike | None = None) -> Tracer:
    """The logarithm of `softmax`, without underflow. Masked entries give `-inf`."""
    x, dtype = floats(x)
    where = None if where is None else _mask("where", where, x.shape)
    shifted, _, total = _exponentials(x, axis, where)
    result = shifted - np.log(total)
    return rounded(result if where is None else np.where(where, result, -math.inf), dtype)


def _check_heads(query: Tracer, key: Tracer, value: Tracer) -> None:
    if min(query.ndim, key.ndim, value.ndim) < 3:
        problem = "each needs axes for the position, the head and the features"
    elif key.shape[-3:-1] != value.shape[-3:-1]:
        problem = "key and value differ in their positions or heads"
    elif query.shape[-1] != key.shape[-1]:
        problem = "query and key differ in their features"
    elif not key.shape[-2] or query.shape[-2] % key.shape[-2]:
        problem = "the query's heads are no multiple of the key's"
    else:
        return
    raise ValueError(f"attention got shapes {query.shape}, {key.shape} and {value.shape}, but {problem}")


@eagerly
def attention(
    query: ArrayLike,
    key: ArrayLike,
    value: ArrayLike,
    bias: ArrayLike | None = None,
    mask: ArrayLike | None = None,
    scale: ArrayLike | None = None,
    is_causal: bool = False,
    flash_attention: bool | None = None,
    attn_logits_soft_cap: float | None = None,
) -> Tracer:
    """`softmax(scale * query @ key.T + bias) @ value` for each head, as Keras's `dot_product_attention`.

    Args:
        query: Of shape `(..., T, N, H)`: `T` positions, `N` heads and `H` features.
        key: Of shape `(..., S, K, H)`. Each of its `K` heads serves `N / K` successive heads of the query.
        value: Of shape `(..., S, K, V)`. The result has the shape `(..., T, N, V)`.
        bias: Added to the logits, to whose shape `(..., N, T, S)` it broadcasts.
        mask: Likewise, and true where a query sees a key. A query that sees none gives 0.
        scale: By default `1 / sqrt(H)`.
        is_causal: Query `t` sees only the keys up to `t`.
        flash_attention: None or False. The compiler chooses the algorithm.
        attn_logits_soft_cap: Limits the scaled products, before the bias, to `cap * tanh(logits / cap)`.
    """
    if flash_attention:
        raise ValueError("flash_attention=True is not supported: the compiler chooses the algorithm")
    query, key, value = real(query), real(key), real(value)
    _check_heads(query, key, value)
    dtype, (length, heads, features), groups = float_dtype(query, key, value), query.shape[-3:], key.shape[-2]

    def grouped(x: Tracer) -> Tracer:
        """The heads go first, as `(..., K, N / K, positions, features)`."""
        x = widened(x, dtype).swapaxes(-2, -3)
        return x.reshape(*x.shape[:-3], groups, x.shape[-3] // groups, *x.shape[-2:])

    def ungrouped(x: Tracer) -> Tracer:
        return x.reshape(*x.shape[:-4], heads, *x.shape[-2:])

    scale = 1 / math.sqrt(max(features, 1)) if scale is None else scale
    logits = ungrouped(grouped(query) @ grouped(key).mT) * widened(scale, dtype)
    if attn_logits_soft_cap is not None:
        cap = widened(attn_logits_soft_cap, dtype)
        logits = cap * np.tanh(logits / cap)
    if bias is not None:
        if (bias := real(bias)).dtype == bool:
            raise TypeError("bias must be numbers; pass a boolean array as mask")
        logits = logits + np.broadcast_to(widened(bias, dtype), logits.shape)
    mask = None if mask is None else _mask("mask", mask, logits.shape)
    if is_causal:
        past = tri(length, key.shape[-3], dtype=bool)
        mask = past if mask is None else mask & past
    mixed = grouped(softmax(logits, where=mask).swapaxes(-2, -3)) @ grouped(value)
    return ungrouped(mixed).swapaxes(-2, -3).astype(dtype, order="C")
