"""`keras.random`. The two words of a Keras seed are a key of Tenfold's."""

from typing import Any

from keras.src.backend.common import dtypes
from keras.src.random.seed_generator import SeedGenerator, draw_seed, global_seed_generator, make_default_seed

import tenfold.numpy as tnp
from keras_tenfold.src.ops import adapting
from keras_tenfold.src.tensors import convert_to_tensor, is_tensor
from tenfold import nn, random
from tenfold.extend import PythonScalar, rely_on

__all__ = [
    "SeedGenerator",
    "categorical",
    "dropout",
    "make_default_seed",
    "normal",
    "randint",
    "seed_dtype",
    "shuffle",
    "truncated_normal",
    "uniform",
]


def seed_dtype() -> str:
    return "uint32"


def _key(seed: Any) -> Any:
    if seed is None:
        # `set_random_seed` replaces it.
        rely_on(global_seed_generator)
    if isinstance(seed, PythonScalar):
        seed = int(seed)
    if isinstance(seed, int):
        return convert_to_tensor([seed % 2**32, (seed >> 32) % 2**32], seed_dtype())
    return convert_to_tensor(seed if is_tensor(seed) else draw_seed(seed), seed_dtype())


def _shape(shape: Any) -> tuple[int, ...]:
    return tuple(
        size if isinstance(size, PythonScalar) or not is_tensor(size) else int(size) for size in shape
    )


def _placed(sample: adapting.Op, mean: Any, stddev: Any, dtype: Any) -> Any:
    dtype = dtypes.standardize_dtype(dtype)
    mean, stddev = adapting.operands([mean, stddev], adapting.widened(dtype))
    return convert_to_tensor(sample(mean.dtype) * stddev + mean, dtype)


def normal(shape: Any, mean: Any = 0.0, stddev: Any = 1.0, dtype: Any = None, seed: Any = None) -> Any:
    return _placed(lambda wide: random.normal(_key(seed), _shape(shape), wide), mean, stddev, dtype)


def truncated_normal(
    shape: Any, mean: Any = 0.0, stddev: Any = 1.0, dtype: Any = None, seed: Any = None
) -> Any:
    return _placed(
        lambda wide: random.truncated_normal(_key(seed), -2, 2, _shape(shape), wide), mean, stddev, dtype
    )


def uniform(shape: Any, minval: Any = 0.0, maxval: Any = 1.0, dtype: Any = None, seed: Any = None) -> Any:
    dtype = dtypes.standardize_dtype(dtype)
    bounds = (convert_to_tensor(bound, dtype) for bound in (minval, maxval))
    return random.uniform(_key(seed), _shape(shape), dtype, *bounds)


def randint(shape: Any, minval: Any, maxval: Any, dtype: Any = "int32", seed: Any = None) -> Any:
    low, high = (bound if isinstance(bound, int) else convert_to_tensor(bound) for bound in (minval, maxval))
    return random.randint(_key(seed), _shape(shape), low, high, dtypes.standardize_dtype(dtype))


def categorical(logits: Any, num_samples: int, dtype: Any = "int32", seed: Any = None) -> Any:
    logits = convert_to_tensor(logits)
    drawn = random.categorical(_key(seed), tnp.expand_dims(logits, -2), -1, (*logits.shape[:-1], num_samples))
    return convert_to_tensor(drawn, dtype)


def dropout(inputs: Any, rate: Any, noise_shape: Any = None, seed: Any = None) -> Any:
    return nn.dropout(
        convert_to_tensor(inputs), adapting.option(rate), adapting.option(noise_shape), _key(seed)
    )


def shuffle(x: Any, axis: int = 0, seed: Any = None) -> Any:
    return random.permutation(_key(seed), convert_to_tensor(x), axis)


globals().update(adapting.unsupported("keras.random", "beta binomial gamma"))
