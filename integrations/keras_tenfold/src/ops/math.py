"""Special functions, segments, ranking and Fourier transforms."""

import math
from typing import Any

import numpy as np

import tenfold.numpy as tnp
from keras_tenfold.src.ops import adapting
from keras_tenfold.src.ops.adapting import Op, computing, floating
from keras_tenfold.src.tensors import convert_to_tensor
from tenfold import nn, prims, special

erf, erfc, erfinv, lgamma, rsqrt = (
    computing(function, 1, floating)
    for function in (special.erf, special.erfc, special.erfinv, special.gammaln, prims.rsqrt)
)
logsumexp = computing(special.logsumexp, 1, floating)
logdet = computing(lambda x: tnp.linalg.slogdet(x)[1], 1, floating)
cdist = computing(lambda x, y: tnp.linalg.norm(x[..., :, None, :] - y[..., None, :, :], axis=-1), 2, floating)


def _by_segment(ufunc: np.ufunc, identity: float) -> Op:
    def reduce(data: Any, segment_ids: Any, num_segments: int | None = None, sorted: bool = False) -> Any:
        ids = convert_to_tensor(segment_ids)
        count = int(ids.max()) + 1 if num_segments is None else num_segments
        start: Any = identity
        if math.isinf(identity) and data.dtype.kind in "iu":
            start = np.iinfo(data.dtype).max if identity > 0 else np.iinfo(data.dtype).min
        # Rows whose segment is out of range go to one more, which is dropped.
        totals = tnp.full((count + 1, *data.shape[ids.ndim :]), start, data.dtype)
        ufunc.at(totals, tnp.where((ids >= 0) & (ids < count), ids, count), data)
        return totals[:count]

    return computing(reduce)


segment_sum, segment_prod = _by_segment(np.add, 0), _by_segment(np.multiply, 1)
segment_max, segment_min = _by_segment(np.maximum, -math.inf), _by_segment(np.minimum, math.inf)


def top_k(x: Any, k: int, sorted: bool = True, is_stable: bool = True) -> tuple[Any, Any]:
    values, indices = nn.top_k(convert_to_tensor(x), k)
    return values, indices.astype("int32")


def in_top_k(targets: Any, predictions: Any, k: int) -> Any:
    predictions = convert_to_tensor(predictions)
    own = tnp.take_along_axis(predictions, convert_to_tensor(targets, "int32")[..., None], -1)
    return (tnp.sum(predictions > own, -1) < k) & ~tnp.isnan(own[..., 0])


def extract_sequences(x: Any, sequence_length: int, sequence_stride: int) -> Any:
    windows = tnp.sliding_window_view(convert_to_tensor(x), sequence_length, -1)
    return windows[..., ::sequence_stride, :].copy()


# Keras holds a complex array as the pair of its parts.


def _pair(x: Any) -> list[Any]:
    if not isinstance(x, tuple | list) or len(x) != 2:
        raise ValueError("The input must be a pair of tensors: the real and the imaginary part.")
    real, imaginary = map(convert_to_tensor, x)
    if real.shape != imaginary.shape:
        raise ValueError(f"The two parts must have one shape, not {real.shape} and {imaginary.shape}.")
    return [real, imaginary]


def _parts(x: Any) -> tuple[Any, Any]:
    return x.real, x.imag


def _get_complex_tensor_from_tuple(x: Any) -> Any:
    return prims.complex(*_pair(x))


def _on_pairs(transform: Op) -> Op:
    return lambda x: computing(lambda *pair: _parts(transform(prims.complex(*pair))), 2, floating)(*_pair(x))


fft, fft2, ifft2 = map(_on_pairs, (tnp.fft.fft, tnp.fft.fft2, tnp.fft.ifft2))


def rfft(x: Any, fft_length: int | None = None) -> Any:
    return computing(lambda x: _parts(tnp.fft.rfft(x, fft_length)), 1, floating)(x)


def irfft(x: Any, fft_length: int | None = None) -> Any:
    return computing(lambda *pair: tnp.fft.irfft(prims.complex(*pair), fft_length), 2, floating)(*_pair(x))


globals().update(adapting.unsupported("keras.ops", "gammainc istft stft"))
