"""Keys, and the raw bits that they give."""

from typing import Any

import numpy as np

from tenfold.dialects.dtypes import DType, kind
from tenfold.dialects.ten import Value
from tenfold.dialects.types import Shape, array_type
from tenfold.frontend.eager import eagerly
from tenfold.frontend.integers.tracer import WideInteger
from tenfold.frontend.promotion import convert
from tenfold.frontend.trace import current_trace
from tenfold.frontend.tracer import Tracer, asarray, finish, supported_dtype
from tenfold.frontend.views import as_shape
from tenfold.numpy.typing import ArrayLike, DTypeLike, Int, ShapeLike
from tenfold.random.philox import Purpose, blocks, halves, joined, philox, words_of

_KINDS = {"u": "an unsigned integer", "iu": "an integer", "f": "a real floating-point"}


def read_key(key: ArrayLike) -> Value:
    value = asarray(key).read()
    if value.type != array_type((2,), np.uint32):
        hint = " Use vmap for several keys." if value.ndim > 1 else ""
        raise TypeError(f"A key is a u32[2] from tenfold.random.key or split, not {value.type}.{hint}")
    return value


def read_shape(shape: ShapeLike) -> Shape:
    shape = as_shape(shape)
    if any(size < 0 for size in shape):
        raise ValueError(f"negative dimensions are not allowed, but the shape is {shape}")
    return shape


def read_dtype(dtype: DTypeLike, kinds: str) -> DType:
    if kind(dtype := np.dtype(dtype)) not in kinds:
        raise TypeError(f"dtype must be {_KINDS[kinds]} type, not {dtype}")
    return supported_dtype(dtype)


def wrapped(integer: Any) -> Value:
    """An integer or an array of them, modulo 2**64."""
    return convert(integer % 2**64 if isinstance(integer, int | WideInteger) else asarray(integer), np.uint64)


@eagerly
def key(seed: Any) -> Tracer:
    """The key for a 64-bit integer, signed or not: its high and low halves, as a uint32 array."""
    if isinstance(seed, int) and not -(2**63) <= seed < 2**64:
        raise OverflowError(f"the seed {seed} does not fit 64 bits")
    if isinstance(seed, WideInteger):
        fits = convert((seed >= -(2**63)) & (seed < 2**64), bool)
        current_trace().require(fits, OverflowError, "the seed does not fit 64 bits")
        return finish(halves(wrapped(seed)))
    if (given := asarray(seed)).ndim or given.dtype.kind not in "iu":
        raise TypeError(f"the seed must be one integer, not {given.read().type}")
    return finish(halves(wrapped(given)))


@eagerly
def split(key: ArrayLike, num: Int = 2) -> Tracer:
    """`num` new keys, or a shape of them, independent of each other and of `key`'s own samples."""
    return finish(halves(blocks(read_key(key), read_shape(num), Purpose.SPLIT).upper()))


@eagerly
def bits(key: ArrayLike, shape: ShapeLike = (), dtype: DTypeLike = np.uint32) -> Tracer:
    """Unsigned integers, uniform over the whole dtype."""
    dtype, block = read_dtype(dtype, "u"), blocks(read_key(key), read_shape(shape))
    width = 8 * dtype.itemsize
    return finish((block.upper() if width > 32 else block.first >> (32 - width)).cast(dtype))


@eagerly
def initial_state(seed: Any) -> Tracer:
    """A generator's state: a key, and then the high and low halves of how many keys it has given."""
    root = read_key(seed if asarray(seed).ndim else key(seed))
    return finish(root.builder.concatenate([root, root.builder.full([2], 0, np.uint32)], 0))


@eagerly
def next_key(state: Any) -> Tracer:
    """Advance a generator's state in place. The keys are those of an endless `split`."""
    state = asarray(state)
    if state.read().type != array_type((4,), np.uint32):
        raise TypeError(f"A generator's state is a u32[4], not {state.read().type}.")
    *root, high, low = words_of(state.read())
    drawn = halves(philox([low, high, low.like(int(Purpose.SPLIT)), low.like(0)], root).upper())
    state[2:].write(halves(joined(high, low) + 1))
    return finish(drawn)
