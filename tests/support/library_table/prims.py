"""`tenfold.prims`, but for its convolution and windows, against loops over elements."""

import operator
import string

import numpy as np

from support.library_calls import Rows

_OPERANDS = {
    "pairs": lambda rng, dtype: np.array([[0, 1], [2, 3], [0, 1], [-1, 2], [3, 9], [rng.integers(3), 0]]),
    "extremes": lambda rng, dtype: np.array([-np.nan, -np.inf, -1, -0.0, 0, 1, np.inf, np.nan], np.float32),
}

EXACT = Rows(
    """
prims.dynamic_slice(t, (k, 1, i[0]), (1, 2, 2)), prims.dynamic_slice(m, i[3:5], (2, 3))
prims.dynamic_slice(z, (), ()), prims.dynamic_slice(m, (9, k), (0, 5)), prims.dynamic_slice(e, [0, k], (0, 2))
prims.dynamic_slice(m, (0, 0), (5, 1))
prims.dynamic_slice(m, (0,), (1, 1))
prims.dynamic_update_slice(t, u[:2, :1, :3], i[:3]), prims.dynamic_update_slice(m, n, (k, k))
prims.dynamic_update_slice(v, w[:0], [k]), prims.dynamic_update_slice(v, w[:2], [np.uint64(2**63)])
prims.dynamic_update_slice(v[:3], w, [0])
prims.gather_slices(t, (2, 0), pairs, (2, 1)), prims.gather_slices(m, [1], i.reshape(2, 3, 1), [3])
prims.gather_slices(m, (0, 1), i[:2], (2, 0)), prims.gather_slices(m, (0, -1), pairs[:0], (1, 2))
prims.gather_slices(m, (0,), pairs, (1,))
prims.scatter_add(t, pairs, u[:, :2].reshape(6, 5)), prims.scatter_add(v, i[:, None], w[:6])
prims.scatter_add(m, pairs, z), prims.scatter_add(m, i[:1], v[:5]), prims.scatter_add(e, pairs, z)
prims.scatter_add(v, pairs, z)
prims.scatter_max(m, pairs, v[:6]), prims.scatter_max(m, pairs[:, :1], v[:5])
prims.scatter_max(m, pairs[:0], z)
prims.scatter_min(m, pairs, v[:6]), prims.scatter_min(gaps, pairs.reshape(2, 3, 2), n[:2, :3])
prims.pad(m, z, [(1, 2, 1), (-1, 0, 2)]), prims.pad(v, z, [(-3, -4, 1)]), prims.pad(v, z, [(-9, 4, 0)])
prims.pad(e, z, [(1, 1, 3), (0, k, 0)]), prims.pad(z, z, []), prims.pad(v, z, [(2, -2, 0)])
prims.pad(v, z, [(0, 0, -1)])
prims.pad(v, z, [(-4, -4, 0)])
prims.shift(m, 2), prims.shift(m, -1, 0, z), prims.shift(t, -2, 1, "edge"), prims.shift(v, 9, fill="edge")
prims.shift(m, k, 0), prims.shift(t, i[1], 1, z), prims.shift(v, i[3], 0, "edge"), prims.shift(e, k, 0)
prims.shift(v, 0), prims.shift(v, -9)
prims.shift(v, 1, 1)
prims.iota(m.dtype, (2, 3), 1), prims.iota(np.int8, k), prims.iota(float, (3, 0, 2), -3)
prims.iota(int, (2, 3), 2)
prims.complex(m, v[:5]), prims.complex(z, x), prims.complex(extremes, extremes[:, None])
prims.count_leading_zeros(i), prims.count_leading_zeros(m)
prims.count_leading_zeros(i.astype(np.uint16) << 9)
prims.shift_right_logical(i, k), prims.shift_right_logical(m, n), prims.shift_right_logical(i, i * 32)
prims.total_order_compare(m, v[:5], "LT"), prims.total_order_compare(z, x, "GE")
[prims.total_order_compare(extremes, extremes[:, None], how) for how in ("EQ", "NE", "LT", "LE", "GT", "GE")]
prims.total_order_compare(i.astype(np.uint64), i, "EQ")
""",
    ulps=0,
    operands=_OPERANDS,
)

BITS = Rows(
    """
prims.bitcast(p, f"i{p.itemsize}"), prims.bitcast(m, np.uint8), prims.bitcast(i, np.float16)
prims.bitcast(i.astype(np.int8)[:4], np.uint32), prims.bitcast(e, np.int8), prims.bitcast(z, np.uint8)
prims.bitcast(i.astype(np.int8), np.int16)
""",
    ulps=0,
    derivatives=0,
)

ROUNDED = Rows(
    """
prims.rsqrt(p), prims.rsqrt(m), prims.rsqrt(x), prims.rsqrt(e)
prims.dot_general(t, u, (([2], [2]), ([0], [0]))), prims.dot_general(t, m, (((2, 1), (1, 0)), ((), ())))
prims.dot_general(v, w, (((), ()), ((), ()))), prims.dot_general(m, t, (((), ()), ((1, 0), (2, 1))))
prims.dot_general(m, n, (([0], [0]), ([], [])), np.complex128)
prims.dot_general(e, e, (([0], [0]), ([], [])))
prims.dot_general(m, n, (([0], [1]), ([], [])))
"""
)


def _block(x, starts, sizes):
    if any(own > size for own, size in zip(sizes, x.shape, strict=True)):
        raise ValueError
    corners = [min(max(int(at), 0), size - own) for at, own, size in zip(starts, sizes, x.shape, strict=True)]
    return tuple(slice(at, at + own) for at, own in zip(corners, sizes, strict=True))


def dynamic_slice(x, starts, sizes):
    return x[_block(x, starts, sizes)].copy()


def dynamic_update_slice(x, update, starts):
    result = x.copy()
    result[_block(x, starts, update.shape)] = update
    return result


def gather_slices(x, axes, starts, sizes):
    shape, corner = np.array(x.shape), np.zeros(x.ndim, int)
    shape[list(axes)] = sizes
    result = np.empty((*starts.shape[:-1], *shape), x.dtype)
    for row in np.ndindex(starts.shape[:-1]):
        corner[list(axes)] = starts[row]
        result[row] = dynamic_slice(x, corner, shape)
    return result


def _scatter(ufunc):
    def scatter(x, indices, updates):
        result, rows, count = x.copy(), indices.shape[:-1], indices.shape[-1]
        updates = np.broadcast_to(updates, rows + x.shape[count:])
        for row in np.ndindex(rows):
            if all(0 <= at < size for at, size in list(zip(indices[row], x.shape[:count], strict=True))):
                result[tuple(indices[row])] = ufunc(result[tuple(indices[row])], updates[row])
        return result

    return scatter


scatter_add, scatter_max, scatter_min = map(_scatter, (np.add, np.maximum, np.minimum))


def pad(x, value, config):
    if any(interior < 0 for *_, interior in config):
        raise ValueError
    axes = list(zip(x.shape, config, strict=True))
    result = np.full([low + n + max(n - 1, 0) * gap + high for n, (low, high, gap) in axes], value, x.dtype)
    for place, item in np.ndenumerate(x):
        target = tuple(low + at * (gap + 1) for at, (low, _, gap) in zip(place, config, strict=True))
        if all(0 <= at < size for at, size in zip(target, result.shape, strict=True)):
            result[target] = item
    return result[()]


def shift(x, offset, axis=-1, fill=0):
    result = x.copy()
    source, target = np.moveaxis(x, axis, 0), np.moveaxis(result, axis, 0)
    for at in range(len(source)):
        nearest = min(max(at - offset, 0), len(source) - 1)
        target[at] = source[nearest] if nearest == at - offset or isinstance(fill, str) else fill
    return result


def iota(dtype, shape, dimension=0):
    indices = np.indices(np.atleast_1d(shape))
    return indices[np.lib.array_utils.normalize_axis_index(dimension, len(indices))].astype(dtype)


def _of_kinds(kinds, *operands):
    if (dtype := np.result_type(*operands)).kind not in kinds:
        raise TypeError
    return dtype


def complex(real, imag):
    dtype = _of_kinds("biuf", real, imag)
    result = np.empty(np.broadcast(real, imag).shape, np.promote_types(dtype, np.complex64))
    result.real, result.imag = real, imag
    return result[()]


def count_leading_zeros(x):
    width = 8 * _of_kinds("iu", x).itemsize
    return np.vectorize(lambda n: width - (int(n) % 2**width).bit_length(), [x.dtype])(x)


def shift_right_logical(x, count):
    width = 8 * _of_kinds("iu", x, count).itemsize
    shifted = np.vectorize(lambda n, by: int(n) % 2**width >> int(by) if by >= 0 else 0, [np.uint64])
    return shifted(x, count).astype(x.dtype)


def total_order_compare(x, y, direction):
    def rank(n):
        if not isinstance(n, float):
            return int(n), int(n < 0) * -2 + 1
        return (np.copysign(np.inf, n), np.copysign(2, n)) if n != n else (n, np.copysign(1, n))

    _of_kinds("biuf", x, y)
    compare, pairs = getattr(operator, direction.lower()), np.broadcast(x, y)
    return np.array([compare(rank(a.item()), rank(b.item())) for a, b in pairs]).reshape(pairs.shape)[()]


def bitcast(x, dtype):
    count = _of_kinds("iuf", x).itemsize / np.dtype(dtype).itemsize
    shape = (*x.shape, int(count)) if count > 1 else x.shape if count == 1 else x.shape[:-1]
    return x.flatten().view(dtype).reshape(shape)[()]


def rsqrt(x):
    return 1 / np.sqrt(x)


def dot_general(left, right, numbers, dtype=None):
    letters = iter(string.ascii_letters)
    first, second = ([next(letters) for _ in range(x.ndim)] for x in (left, right))
    for own, others in numbers:
        for i, j in zip(own, others, strict=True):
            second[j] = first[i]
    free = [letter for letter in first + second if (first + second).count(letter) == 1]
    output = [*(first[i] for i in numbers[1][0]), *free]
    return np.einsum("{},{}->{}".format(*map("".join, (first, second, output))), left, right, dtype=dtype)
