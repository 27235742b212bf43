"""`tenfold.nn`, but for its convolutions, against the textbook formulas in float64."""

import functools
import itertools

import numpy as np
import scipy.special
import scipy.stats

import tenfold
from support.library_calls import Rows, numbers

_OPERANDS = {"query": numbers(2, 3, 4, 5), "key": numbers(2, 4, 2, 5), "value": numbers(2, 4, 2, 3)}

ELEMENTWISE = Rows(
    """
nn.relu(t), nn.relu(gaps), nn.relu(z), nn.relu(e), nn.relu(x), nn.relu6(m), nn.relu6(p * 5), nn.relu6(gaps)
nn.leaky_relu(m), nn.leaky_relu(gaps, x), nn.leaky_relu(m, negative_slope=p[:5]), nn.leaky_relu(z)
nn.elu(m), nn.elu(gaps, x), nn.elu(p * 900), nn.selu(m), nn.selu(z), nn.selu(e)
nn.sigmoid(m), nn.sigmoid(gaps), nn.sigmoid(p * -900), nn.sigmoid(p * 900), nn.sigmoid(x), nn.sigmoid([1, 2])
nn.softplus(m), nn.softplus(p * 900), nn.softplus(p * -900), nn.swish(m), nn.swish(z), nn.swish(p * -900)
nn.gelu(m), nn.gelu(m, approximate=True), nn.gelu(z), nn.gelu(e), nn.gelu(p * -900, True), nn.gelu(gaps)
"""
)

SOFTMAXES = Rows(
    """
nn.softmax(m, where=mask), nn.softmax(t), nn.softmax(t, (0, 2)), nn.softmax(t, None), nn.softmax(p * 900)
nn.softmax(m, 0, mask[:, :1]), nn.softmax(m, 1, mask[:, :1]), nn.softmax(gaps, 1, gaps == gaps)
nn.softmax(e, 0), nn.softmax(e, where=False), nn.softmax(z, None), nn.softmax(gaps, 0)
nn.softmax(m, 2)
nn.softmax(v, where=mask)
nn.log_softmax(m, where=mask), nn.log_softmax(t, (1, 2)), nn.log_softmax(p * 900), nn.log_softmax(e)
nn.log_softmax(m, 1, mask[:, :1]), nn.log_softmax(gaps, 0, gaps == gaps)
nn.attention(query, key, value, is_causal=True), nn.attention(t, u, u), nn.attention(query, t, u, scale=x)
nn.attention(query, key, value, m[:3, :4], mask[:3, :4]), nn.attention(t, u, u, mask=mask[:3, :1])
nn.attention(t, u[:, :1], u[:, 1:2], attn_logits_soft_cap=2, mask=mask[0, :3], is_causal=True)
nn.attention(t[:0], u, u), nn.attention(t, u[:0], u[:0])
nn.attention(t, u[:, :3], u[:, :3])
nn.attention(t, u[..., :2], u)
""",
    ulps=32,
    operands=_OPERANDS,
)

NORMALIZATIONS = Rows(
    """
nn.batch_normalization(t, v[:4], p[:4], 1, w[:4], v[3:], x), nn.batch_normalization(m, v[:5], p[:5], -1)
nn.batch_normalization(e, v[:3], p[:3], 1)
nn.batch_normalization(m, v[:4], p[:4], 1)
nn.batch_norm_training(t, 1, v[:4], w[:4]), nn.batch_norm_training(m, -1, epsilon=x)
nn.layer_normalization(t, v[:5], w[:5]), nn.layer_normalization(t, m, n, (2, 1), x), nn.layer_normalization(e)
nn.layer_normalization(t, v[:3], axis=0), nn.layer_normalization(t, beta=u[:, 0], axis=[0, 2])
nn.layer_normalization(m, v)
nn.rms_normalization(t, v[:5]), nn.rms_normalization(t, m, (1, 2), x), nn.rms_normalization(m, v[:4], 0)
nn.l2_normalize(t), nn.l2_normalize(t, (0, 2)), nn.l2_normalize(m * mask[:, :1]), nn.l2_normalize(e, 0)
nn.l2_normalize(p * 1e30), nn.l2_normalize(p * 1e-30), nn.l2_normalize(z, None)
nn.cosine_similarity(m, n), nn.cosine_similarity(t, m, 1), nn.cosine_similarity(v, np.zeros_like(v))
nn.cosine_similarity(v, w), nn.cosine_similarity(t, m, 0)
nn.cosine_similarity(m, v)
nn.skewness(t), nn.skewness(t, (0, 2), keepdims=True), nn.skewness(p, 0), nn.skewness(np.ones_like(p) / 10)
""",
    ulps=32,
)

SELECTIONS = Rows(
    """
nn.one_hot(i, 3), nn.one_hot(i.reshape(2, 3), 4, 1, bool), nn.one_hot(k, 3, dtype=m.dtype), nn.one_hot(i, 0)
nn.one_hot(i.astype(np.int8), 300, 0), nn.one_hot(i[:0], k)
nn.one_hot(i, 3, 2)
nn.top_k(t, 2), nn.top_k(v, 7), nn.top_k(t.reshape(3, 20), 11), nn.top_k(gaps, 3), nn.top_k(gaps.ravel(), 12)
nn.top_k(m, 0), nn.top_k(e, k), nn.top_k(p / -0.0, 3, sorted=False)
nn.top_k(v, 8)
""",
    ulps=0,
)

DROPOUT = Rows(
    """
nn.dropout(t, x, seed=k), nn.dropout(t, 0.5, (None, 1), 7), nn.dropout(m, 0, seed=1), nn.dropout(m, 1, seed=1)
nn.dropout(z, 0.1, seed=3), nn.dropout(e, x, seed=3)
nn.dropout(m, x + 1, seed=0)
nn.dropout(m, x, (3, 5), 0)
""",
)


def _real(x):
    if np.iscomplexobj(x):
        raise TypeError
    return np.asarray(x)


def _in_doubles(formula, operands=1):
    """The result takes the dtype of the first `operands`, if that is a float."""

    @functools.wraps(formula)
    def reference(*args, **keywords):
        dtype = np.result_type(*map(_real, args[:operands]), 1.0)
        wide = [
            _real(x).astype(float) if isinstance(x, np.ndarray | list) and n < operands else x
            for n, x in enumerate(args)
        ]
        results = formula(*wide, **keywords)
        return tenfold.tree.map(lambda x: np.array(x, dtype)[()], results)

    return reference


def relu(x):
    return np.maximum(_real(x), np.zeros((), _real(x).dtype))


def relu6(x):
    return np.minimum(relu(x), np.array(6).astype(x.dtype))


leaky_relu = _in_doubles(lambda x, negative_slope=0.2: np.maximum(x, 0) + negative_slope * np.minimum(x, 0))
elu = _in_doubles(lambda x, alpha=1.0: np.maximum(x, 0) + alpha * np.expm1(np.minimum(x, 0)))
selu = _in_doubles(lambda x: 1.0507009873554804934 * elu(x, 1.6732632423543772848))
sigmoid = _in_doubles(scipy.special.expit)
softplus = _in_doubles(lambda x: -scipy.special.log_expit(-x))
swish = _in_doubles(lambda x: x * scipy.special.expit(x))


@_in_doubles
def gelu(x, approximate=False):
    estimate = (1 + np.tanh(np.sqrt(2 / np.pi) * (x + 0.044715 * x**3))) / 2
    return x * (estimate if approximate else scipy.special.ndtr(x))


@_in_doubles
def log_softmax(x, axis=-1, where=True):
    where = np.broadcast_to(where, x.shape)
    shifted = x - x.max(axis, keepdims=True, where=where, initial=-np.inf)
    return np.where(where, shifted - np.log(np.exp(shifted).sum(axis, keepdims=True, where=where)), -np.inf)


softmax = _in_doubles(lambda x, axis=-1, where=True: np.exp(log_softmax(x, axis, where)))


@functools.partial(_in_doubles, operands=3)
def attention(query, key, value, bias=0, mask=True, scale=None, is_causal=False, attn_logits_soft_cap=None):
    key, value = (np.repeat(x, query.shape[-2] // x.shape[-2], -2) for x in (key, value))
    logits = np.einsum("...tnh,...snh->...nts", query, key) * (scale or query.shape[-1] ** -0.5)
    if attn_logits_soft_cap:
        logits = attn_logits_soft_cap * np.tanh(logits / attn_logits_soft_cap)
    if np.asarray(bias).dtype == bool:
        raise TypeError
    mask = mask & (np.tri(*logits.shape[-2:], dtype=bool) if is_causal else True)
    return np.einsum("...nts,...snv->...tnv", softmax(logits + bias, where=mask), value)


def _along(parameter, x, axis):
    axes = np.lib.array_utils.normalize_axis_tuple(axis, x.ndim)
    shape = [size if n in axes else 1 for n, size in enumerate(x.shape)]
    return np.reshape(_real(parameter), shape).astype(float) if np.ndim(parameter) else parameter


@_in_doubles
def batch_normalization(x, mean, variance, axis, offset=0, scale=1, epsilon=1e-3):
    mean, variance, offset, scale = (_along(part, x, axis) for part in (mean, variance, offset, scale))
    return (x - mean) / np.sqrt(variance + epsilon) * scale + offset


@_in_doubles
def batch_norm_training(x, axis, offset=0, scale=1, epsilon=1e-3):
    channels = np.moveaxis(x, axis, 0).reshape(x.shape[axis], -1)
    mean, variance = channels.mean(1), channels.var(1)
    return batch_normalization(x, mean, variance, axis, offset, scale, epsilon), mean, variance


@_in_doubles
def rms_normalization(x, scale=1, axis=-1, epsilon=1e-7):
    return x / np.sqrt(np.mean(x**2, axis, keepdims=True) + epsilon) * _along(scale, x, axis)


@_in_doubles
def layer_normalization(x, gamma=1, beta=0, axis=-1, epsilon=1e-7):
    axis = tuple(np.atleast_1d(axis))
    return rms_normalization(x - x.mean(axis, keepdims=True), gamma, axis, epsilon) + _along(beta, x, axis)


@_in_doubles
def l2_normalize(x, axis=-1):
    norm = np.sqrt(np.sum(x**2, axis, keepdims=True))
    return np.where(norm == 0, 0, x / norm)


@functools.partial(_in_doubles, operands=2)
def cosine_similarity(x, y, axis=-1):
    x, y = np.broadcast_arrays(x, y)
    return np.sum(l2_normalize(x, axis) * l2_normalize(y, axis), axis)


@_in_doubles
def skewness(x, axis=None, keepdims=False):
    return scipy.stats.skew(x, axis, keepdims=keepdims)


def one_hot(x, num_classes, axis=-1, dtype=np.float32):
    result = np.zeros((*np.shape(x), num_classes), dtype)
    for place, item in np.ndenumerate(x):
        if 0 <= item < num_classes:
            result[(*place, item)] = 1
    return np.moveaxis(result, -1, axis)


def top_k(x, k, sorted=True):
    if k > _real(x).shape[-1]:
        raise ValueError
    indices = np.empty((*x.shape[:-1], k), np.int64)
    for place in itertools.product(*map(range, x.shape[:-1])):
        row = x[place].astype(float)
        indices[place] = np.lexsort((-row, ~np.isnan(row)))[:k]
    return np.take_along_axis(x, indices, -1), indices


@_in_doubles
def dropout(x, rate, noise_shape=None, seed=None):
    if not 0 <= rate <= 1:
        raise ValueError
    sizes = zip(noise_shape[::-1], x.shape[::-1], strict=False) if noise_shape else ()
    shape = [own or size for own, size in sizes][::-1] or x.shape
    kept = tenfold.random.uniform(tenfold.random.key(seed), shape) < 1 - rate
    return np.where(kept, x / np.float64(1 - rate), 0)
