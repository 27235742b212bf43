"""The stateful form. It is traced as a user's class would be, so its state is a hidden argument."""

from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from tenfold.random import distributions, keys, selection


class Generator:
    """Draws with a new key each time. Draw number `n` uses `split(key(seed), n + 1)[n]`.

    `seed` is an integer or a key. `state` is a uint32 array that is advanced in place, eagerly and by
    compiled functions alike; save and restore it to repeat a stream.
    """

    def __init__(self, seed: Any) -> None:
        self.state = keys.initial_state(seed)

    def key(self) -> Any:
        """The next key."""
        return keys.next_key(self.state)

    def split(self, num: Any = 2) -> Any:
        return keys.split(self.key(), num)

    def bits(self, shape: Any = (), dtype: DTypeLike = np.uint32) -> Any:
        return keys.bits(self.key(), shape, dtype)

    def uniform(self, shape: Any = (), dtype: DTypeLike = float, minval: Any = 0.0, maxval: Any = 1.0) -> Any:
        return distributions.uniform(self.key(), shape, dtype, minval, maxval)

    def normal(self, shape: Any = (), dtype: DTypeLike = float) -> Any:
        return distributions.normal(self.key(), shape, dtype)

    def truncated_normal(self, lower: Any, upper: Any, shape: Any = None, dtype: DTypeLike = float) -> Any:
        return distributions.truncated_normal(self.key(), lower, upper, shape, dtype)

    def randint(self, shape: Any, minval: Any, maxval: Any, dtype: DTypeLike = int) -> Any:
        return distributions.randint(self.key(), shape, minval, maxval, dtype)

    def bernoulli(self, p: Any = 0.5, shape: Any = None) -> Any:
        return distributions.bernoulli(self.key(), p, shape)

    def choice(self, a: Any, shape: Any = (), replace: bool = True, p: Any = None, axis: Any = 0) -> Any:
        return selection.choice(self.key(), a, shape, replace, p, axis)

    def categorical(self, logits: Any, axis: Any = -1, shape: Any = None) -> Any:
        return selection.categorical(self.key(), logits, axis, shape)

    def permutation(self, x: Any, axis: Any = 0, independent: bool = False) -> Any:
        return selection.permutation(self.key(), x, axis, independent)
