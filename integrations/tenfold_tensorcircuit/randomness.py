"""Random numbers. As on the JAX back end, an explicit state is a key, which a draw does not advance."""

from typing import Any

import numpy as np
from tensorcircuit import cons
from tensorcircuit.backends.numpy_backend import NumpyBackend

from tenfold import random
from tenfold_tensorcircuit import streams


def _real(dtype: Any) -> Any:
    """TensorCircuit also spells the dtypes "32" and "64"."""
    return {None: cons.rdtypestr, "32": "float32", "64": "float64"}.get(dtype, dtype)


def _by_parts(draw: Any, dtype: Any, seed: Any) -> Any:
    """For TensorNetwork, whose complex samples have parts that are drawn apart."""
    key, dtype = streams.current().draw() if seed is None else streams.key_from(seed), np.dtype(dtype)
    real, imaginary = (draw(part, np.finfo(dtype).dtype) for part in random.split(key))
    return real + 1j * imaginary if dtype.kind == "c" else real


class Randomness(NumpyBackend):
    def set_random_state(self, seed: Any = None, get_only: bool = False) -> Any:
        key = streams.key_from(seed)
        if not get_only:
            streams.current().restart(key.copy())
        return key

    def random_split(self, key: Any) -> tuple[Any, ...]:
        return tuple(random.split(key))

    def stateful_randn(
        self, g: Any, shape: Any = 1, mean: Any = 0, stddev: Any = 1, dtype: Any = None
    ) -> Any:
        return (random.normal(g, shape, _real(dtype)) * stddev + mean).astype(_real(dtype))

    def stateful_randu(self, g: Any, shape: Any = 1, low: Any = 0, high: Any = 1, dtype: Any = None) -> Any:
        return random.uniform(g, shape, _real(dtype), low, high)

    def stateful_randc(self, g: Any, a: Any, shape: Any, p: Any = None) -> Any:
        return random.choice(g, a, shape, p=p)

    def implicit_randn(self, shape: Any = 1, mean: Any = 0, stddev: Any = 1, dtype: Any = None) -> Any:
        return self.stateful_randn(streams.current().draw(), shape, mean, stddev, dtype)

    def implicit_randu(self, shape: Any = 1, low: Any = 0, high: Any = 1, dtype: Any = None) -> Any:
        return self.stateful_randu(streams.current().draw(), shape, low, high, dtype)

    def implicit_randc(self, a: Any, shape: Any, p: Any = None) -> Any:
        return self.stateful_randc(streams.current().draw(), a, shape, p)

    def randn(self, shape: Any, dtype: Any = None, seed: Any = None) -> Any:
        return _by_parts(lambda key, real: random.normal(key, shape, real), dtype, seed)

    def random_uniform(
        self, shape: Any, boundaries: Any = (0.0, 1.0), dtype: Any = None, seed: Any = None
    ) -> Any:
        return _by_parts(lambda key, real: random.uniform(key, shape, real, *boundaries), dtype, seed)
