"""Calls of `keras.ops`. A row is `call -> reference`, or a call that means the same with `np` for `ops`."""

import numpy as np
import scipy.linalg
import scipy.spatial
import scipy.special

_rng = np.random.default_rng(0)


def _floats(*shape):
    return _rng.normal(size=shape).astype("float32")


OPERANDS = {
    "m": 2 * _floats(3, 4),
    "n": _floats(3, 4),
    "v": _floats(4),
    "w": _floats(3),
    "t": _floats(2, 3, 4),
    "p": _rng.uniform(0.1, 0.9, (3, 4)).astype("float32"),
    "h": _floats(3, 4).astype("float16"),
    "g": np.array([[1, np.nan, 3, -2], [0, 5, np.nan, 4]], "float32"),
    "s": np.array([[4, 1, 0], [1, 3, 1], [0, 1, 5]], "float32"),
    "z": (_floats(3, 3) + 1j * _floats(3, 3)).astype("complex64"),
    "i": np.array([[3, -1, 4, 1], [5, 9, -2, 6], [5, 3, 5, 8]], "int32"),
    "j": np.array([2, 1, 3, 1], "int8"),
    "u": np.array([200, 100, 7, 255], "uint8"),
    "k": np.array([2, 0, 2], "int32"),
    "b": np.array([True, False, True, True]),
    "image": _floats(2, 6, 6, 2),
    "kernel": _floats(3, 3, 2, 2),
}


def conv(x, kernel):
    windows = np.lib.stride_tricks.sliding_window_view(x, kernel.shape[:2], (1, 2))
    return np.einsum("nhwcij,ijco->nhwo", windows, kernel)


def depthwise(x, kernel):
    return np.concatenate([conv(x[..., [c]], kernel[:, :, [c]]) for c in range(x.shape[-1])], -1)


def padded(x, width):
    return np.pad(x, [(0, 0), width, width, (0, 0)])


def attention(q, k, v, mask=True):
    scores = np.einsum("btnh,bsnh->bnts", q, k) / np.sqrt(q.shape[-1])
    return np.einsum("bnts,bsnh->btnh", scipy.special.softmax(np.where(mask, scores, -np.inf), -1), v)


def updated(x, where, value):
    x = x.copy()
    x[where] = value
    return x


def parts(x):
    return x.real, x.imag


HELPERS = {f.__name__: f for f in (conv, depthwise, padded, attention, updated, parts)}
HELPERS |= {"np": np, "sp": scipy.special, "la": scipy.linalg, "cdist": scipy.spatial.distance.cdist}


def _each(names, *calls):
    return "\n".join(f"ops.{name}({call})" for name in names.split() for call in calls)


ROWS = "\n".join([
    _each("abs absolute negative sign square trunc round ceil floor real imag conj angle", "m", "i"),
    _each("abs real imag conjugate angle exp square isreal", "z"),
    _each("arccos arcsin arctanh log log10 log1p log2 sqrt reciprocal", "p"),
    _each("arcsinh arctan cos cosh sin sinc sinh tan tanh cbrt deg2rad rad2deg", "h", "k"),
    _each("exp exp2 expm1 fabs", "h", "k"),
    _each("isfinite isinf isnan isneginf isposinf signbit nan_to_num logical_not", "g"),
    _each("add subtract multiply divide true_divide", "m, j", "i, 2", "2.5, h", "u, j"),
    _each("maximum minimum fmax fmin", "g, j", "i, 2"),
    _each("floor_divide mod fmod power float_power", "p, j", "i, j"),
    _each("arctan2 copysign heaviside hypot logaddexp logaddexp2", "m, v", "i, j"),
    _each("equal not_equal greater greater_equal less less_equal isclose allclose isin", "i, j", "m, n"),
    _each("logical_and logical_or logical_xor", "b, i"),
    _each("bitwise_and bitwise_or bitwise_xor gcd lcm left_shift right_shift", "i, j"),
    _each("bitwise_left_shift bitwise_right_shift", "i, 2"),
    _each("bitwise_invert bitwise_not", "u"),
    _each("sum prod mean var std max min amax amin ptp median all any", "t, axis=(0, 2), keepdims=True", "j"),
    _each("sum mean max count_nonzero", "u", "b", "h"),
    _each("argmax argmin sort argsort cumsum cumprod count_nonzero diff flip", "m, axis=1"),
    _each("nanmax nanmin nansum nanprod nanmean nanmedian nanstd nanvar nanargmax nanargmin", "g, axis=1"),
    _each("nancumsum nancumprod", "g, axis=1"),
    _each("quantile nanquantile percentile nanpercentile", "m, 0.3, axis=1", "i, p[0]"),
    _each("cov corrcoef trapezoid average trace diag diagonal diagflat", "m", "i"),
    _each("tril triu fliplr flipud rot90", "m"),
    _each("ravel transpose copy array zeros_like ones_like ndim size shape", "t"),
    _each("dot matmul inner", "m, v", "i, j"),
    _each("outer vdot kron append correlate", "v, j"),
    _each("concatenate stack hstack vstack dstack column_stack", "[m, i]"),
    _each("zeros ones", "[2, 3]", "(2,), dtype='int8'"),
    _each("eye tri", "3", "3, 4, 1, dtype='int32'"),
    _each("bartlett blackman hamming hanning identity", "5"),
    _each("linspace logspace geomspace", "1, 3, 4", "p[0], 2.0, 3, endpoint=False"),
    """
ops.arccosh(p + 1)
ops.nextafter(h, 9.0)
ops.ldexp(m, j)
ops.round(m, 1)
ops.clip(m, -1, v * v)
ops.clip(i, 0, 4)
ops.where(b, m, 0)
ops.where(b, i, 0.5)
ops.select([m > 1, m < 0], [m, n], 7)
ops.max(m, axis=0, initial=1.0)
ops.sum(t, axis=[0, 1]) -> t.sum((0, 1))
ops.prod(j, dtype="float32")
ops.average(m, 1, p[0])
ops.trapezoid(m, v)
ops.digitize(m, ops.sort(v))
ops.searchsorted(ops.sort(v), m, side="right")
ops.take_along_axis(m, ops.argpartition(m, 1), 1)[:, 1] -> np.sort(m)[:, 1]
ops.bincount(k, minlength=4)
ops.bincount(k, [0.5, 1, 2], 3)
ops.bincount(ops.stack([k, k // 2]), minlength=3) -> np.array([[1, 0, 2], [1, 2, 0]])
ops.cumsum(b)
ops.histogram(v, 3, (-2, 2))
ops.unique(i, size=4) -> np.unique(i)[:4]
ops.unique(k, return_counts=True, size=3, fill_value=9) -> np.array([0, 2, 9]), np.array([1, 2, 0])
ops.matmul(j * 40, j) -> 40 * j.astype(int) @ j
ops.matmul(h, ops.transpose(h)) -> h.astype(float) @ h.T
ops.einsum("abc,bc->ab", t, i)
ops.tensordot(t, m, [[1, 2], [0, 1]])
ops.cross(s, s[0])
ops.vander(v, 3)
ops.reshape(t, [4, -1])
ops.transpose(t, [2, 0, 1])
ops.moveaxis(t, 0, -1)
ops.swapaxes(t, 0, 1)
ops.squeeze(ops.expand_dims(m, 1), 1)
ops.broadcast_to(v, [2, 4])
ops.tile(m, [2, 1])
ops.repeat(m, 2, 1)
ops.roll(m, 1, 1)
ops.split(m, [1, 3], 1)
ops.array_split(m, 3, 1)
ops.hsplit(m, 2)
ops.vsplit(m, 3)
ops.dsplit(t, 2)
ops.meshgrid(v, p[0])
ops.pad(m, [[1, 0], [0, 2]], constant_values=3)
ops.pad(m, ((1, 1), (2, 0)), "reflect")
ops.take(m, k, 1)
ops.unravel_index(k, (2, 2))
ops.view(m, "int32") -> m.view("int32")
ops.full([2], 3)
ops.full_like(i, 7)
ops.arange(5)
ops.arange(1, 2, 0.25)
ops.kaiser(5, 2.0)
ops.divide_no_nan(m[:, 1:], k) -> m[:, 1:] * [0.5, 0, 0.5]
ops.cast(m, "int32") -> m.astype(int)
ops.stop_gradient(m) -> m
ops.unstack(m, axis=1) -> list(m.T)
ops.slice(m, [1, 2], [2, -1]) -> m[1:, 2:]
ops.slice(t, k // 2, [1, 2, 2]) -> t[1:, :2, 1:3]
ops.slice_update(m, [1, 2], n[:2, :2]) -> updated(m, np.s_[1:, 2:], n[:2, :2])
ops.scatter(k[:, None], m, (3, 4)) -> np.stack([m[1], 0 * v, m[0] + m[2]])
ops.scatter_update(m, [[0, 1], [2, 3], [1, 1]], w) -> updated(m, ([0, 2, 1], [1, 3, 1]), w)
ops.scatter_update(m, [[1]] * 3, n, reduction="max") -> updated(m, 1, np.max([m[1], *n], 0))
ops.cond(v[0] > v[1], lambda: m, lambda: n) -> m if v[0] > v[1] else n
ops.switch(k[0], [ops.sin, ops.cos], m) -> np.cos(m)
ops.while_loop(lambda c, x: c < 5, lambda c, x: (c + 2, x * 2), (k[1], m)) -> 6, 8 * m
ops.while_loop(lambda x: True, lambda x: x * 2, m, maximum_iterations=3) -> 8 * m
ops.fori_loop(1, 4, lambda step, x: ops.add(x, step), m) -> m + 6
ops.scan(lambda c, x: (c + x, c), v, m) -> v + m.sum(0), v + m.cumsum(0) - m
ops.scan(lambda c, x: (c + x, c + x), v, m, reverse=True)[1] -> v + m[::-1].cumsum(0)[::-1]
ops.map(lambda x: {"sum": ops.sum(x)}, m)["sum"] -> m.sum(1)
ops.vectorized_map(lambda x: ops.dot(x[0], x[1]), [m, n]) -> (m * n).sum(1)
ops.associative_scan(ops.add, m, axis=1) -> m.cumsum(1)
ops.associative_scan(ops.matmul, ops.stack([s, s * w, s + w]), True)[0] -> (s + w) @ (s * w) @ s
ops.erf(m) -> sp.erf(m)
ops.erfc(m) -> sp.erfc(m)
ops.erfinv(p) -> sp.erfinv(p)
ops.lgamma(p) -> sp.gammaln(p)
ops.rsqrt(p) -> p**-0.5
ops.logsumexp(m, 1) -> sp.logsumexp(m, 1)
ops.logdet(s) -> np.log(la.det(s))
ops.cdist(m, n) -> cdist(m, n)
ops.segment_sum(m, k, 3) -> np.stack([m[1], 0 * v, m[0] + m[2]])
ops.segment_prod(m, k - 1, 2) -> np.stack([1 + 0 * v, m[0] * m[2]])
ops.segment_max(i, k // 2, 2) -> np.stack([i[1], np.maximum(i[0], i[2])])
ops.segment_min(m, k // 2, 2) -> np.stack([m[1], np.minimum(m[0], m[2])])
ops.top_k(m, 2) -> -np.sort(-m)[:, :2], np.argsort(-m)[:, :2]
ops.in_top_k(k, m, 2) -> (np.argsort(-m)[:, :2] == k[:, None]).any(1)
ops.extract_sequences(v, 2, 2) -> v.reshape(2, 2)
ops.fft((m, n)) -> parts(np.fft.fft(m + 1j * n))
ops.fft2((m, n)) -> parts(np.fft.fft2(m + 1j * n))
ops.ifft2((m, n)) -> parts(np.fft.ifft2(m + 1j * n))
ops.rfft(m, 6) -> parts(np.fft.rfft(m, 6))
ops.irfft((m, n)) -> np.fft.irfft(m + 1j * n)
ops.view_as_complex(t[..., :2]) -> t[..., 0] + 1j * t[..., 1]
ops.cholesky(s, upper=True) -> la.cholesky(s)
ops.cholesky_inverse(ops.cholesky(s)) -> la.inv(s)
ops.det(s) -> la.det(s)
ops.slogdet(s) -> 1, np.log(la.det(s))
ops.inv(s) -> la.inv(s)
ops.linalg.pinv(m) -> la.pinv(m)
ops.linalg.matrix_power(s, 3) -> s @ s @ s
ops.linalg.matrix_rank(m) -> 3
ops.norm(m, 1, 1) -> abs(m).sum(1)
ops.norm(z) -> la.norm(z)
ops.solve(s, m) -> la.solve(s, m)
ops.solve(ops.stack([s, s]), t[..., 0]) -> la.solve(s, t[..., 0].T).T
ops.solve_triangular(s, w, lower=True) -> la.solve(np.tril(s), w)
ops.lstsq(ops.transpose(m), v) -> la.lstsq(m.T, v)[0]
ops.matmul(*ops.qr(m)) -> m
ops.svd(m, compute_uv=False) -> la.svdvals(m)
ops.svd(m)[1] -> la.svdvals(m)
ops.eigh(s)[0] -> la.eigvalsh(s)
ops.sort(ops.real(ops.eig(s)[0])) -> la.eigvalsh(s)
ops.relu(m) -> np.maximum(m, 0)
ops.relu6(i) -> np.clip(i, 0, 6)
ops.leaky_relu(m, 0.1) -> np.maximum(m, 0.1 * m)
ops.elu(m, 2.0) -> np.where(m > 0, m, 2 * np.expm1(m))
ops.celu(m, 2.0) -> np.where(m > 0, m, 2 * np.expm1(m / 2))
ops.selu(m) -> 1.050701 * np.where(m > 0, m, 1.673263 * np.expm1(m))
ops.gelu(m, False) -> m * sp.ndtr(m)
ops.gelu(m) -> m / 2 * (1 + np.tanh((2 / np.pi) ** 0.5 * (m + 0.044715 * m**3)))
ops.sigmoid(h) -> sp.expit(h)
ops.log_sigmoid(m) -> sp.log_expit(m)
ops.silu(m) -> m * sp.expit(m)
ops.softplus(m) -> np.logaddexp(m, 0)
ops.softsign(m) -> m / (1 + abs(m))
ops.hard_sigmoid(m) -> np.clip(m / 6 + 0.5, 0, 1)
ops.hard_silu(m) -> m * np.clip(m / 6 + 0.5, 0, 1)
ops.hard_tanh(m) -> np.clip(m, -1, 1)
ops.hard_shrink(m, 1.0) -> m * (abs(m) > 1)
ops.soft_shrink(m, 1.0) -> np.sign(m) * np.maximum(abs(m) - 1, 0)
ops.tanh_shrink(m) -> m - np.tanh(m)
ops.sparse_plus(m) -> np.select([m < -1, m < 1], [0, (m + 1) ** 2 / 4], m)
ops.sparse_sigmoid(m) -> np.select([m < -1, m < 1], [0, (m + 1) / 2], 1)
ops.squareplus(m) -> (m + np.sqrt(m * m + 4)) / 2
ops.threshold(m, 0.5, 7.0) -> np.where(m > 0.5, m, 7)
ops.glu(m) -> m[:, :2] * sp.expit(m[:, 2:])
ops.softmax(t, (0, 2)) -> sp.softmax(t, (0, 2))
ops.log_softmax(m) -> sp.log_softmax(m, -1)
ops.one_hot(k, 3) -> np.eye(3)[k]
ops.multi_hot(k, 4) -> np.array([1, 0, 1, 0])
ops.moments(t, [0, 1]) -> t.mean((0, 1)), t.var((0, 1))
ops.batch_normalization(m, v, p[0], 1, n[0], n[1]) -> (m - v) / np.sqrt(p[0] + 1e-3) * n[1] + n[0]
ops.layer_normalization(m, v, n[0]) -> (m - m.mean(1)[:, None]) / m.std(1)[:, None] * v + n[0]
ops.rms_normalization(m, v) -> m / np.sqrt((m * m).mean(1))[:, None] * v
ops.normalize(m) -> m / la.norm(m, axis=1)[:, None]
ops.categorical_crossentropy(p, m, True) -> -(p * sp.log_softmax(m, 1)).sum(1)
ops.sparse_categorical_crossentropy(k, p) -> -np.log(p[[0, 1, 2], k] / p.sum(1))
ops.binary_crossentropy(p, m, True) -> np.logaddexp(m, 0) - p * m
ops.binary_crossentropy(p[0], p[1]) -> -sp.xlogy(p[0], p[1]) - sp.xlogy(1 - p[0], 1 - p[1])
ops.psnr(m, n, 2.0) -> 20 * np.log10(2) - 10 * np.log10(np.mean((m - n) ** 2))
ops.conv(image, kernel) -> conv(image, kernel)
ops.conv(image, kernel, 2, "same") -> conv(padded(image, (0, 1)), kernel)[:, ::2, ::2]
ops.depthwise_conv(image, kernel) -> depthwise(image, kernel)
ops.separable_conv(image, kernel, ops.transpose(m)[None, None]) -> depthwise(image, kernel) @ m.T
ops.conv_transpose(image, kernel) -> conv(padded(image, (2, 2)), kernel[::-1, ::-1].swapaxes(2, 3))
ops.max_pool(image, 2) -> image.reshape(2, 3, 2, 3, 2, 2).max((2, 4))
ops.average_pool(image, 2) -> image.reshape(2, 3, 2, 3, 2, 2).mean((2, 4))
ops.image.resize(image, (3, 3)) -> image.reshape(2, 3, 2, 3, 2, 2).mean((2, 4))
ops.image.resize(image, (12, 12), "nearest") -> image.repeat(2, 1).repeat(2, 2)
ops.dot_product_attention(*[image] * 3, is_causal=True) -> attention(*[image] * 3, np.tri(6, dtype=bool))
""",
]).replace("\n\n", "\n").strip().splitlines()  # fmt: skip
