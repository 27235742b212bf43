"""The stateful form. It is traced as a user's class would be, so its state is a hidden argument."""

from typing import Any

import numpy as np

from tenfold.numpy.typing import ArrayLike, Axis, DTypeLike, Int, ShapeLike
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

    def split(self, num: Int = 2) -> Any:
        return keys.split(self.key(), num)

    def bits(self, shape: ShapeLike = (), dtype: DTypeLike = np.uint32) -> Any:
        return keys.bits(self.key(), shape, dtype)

    def uniform(
        self,
        shape: ShapeLike = (),
        dtype: DTypeLike = float,
        minval: ArrayLike = 0.0,
        maxval: ArrayLike = 1.0,
    ) -> Any:
        return distributions.uniform(self.key(), shape, dtype, minval, maxval)

    def normal(self, shape: ShapeLike = (), dtype: DTypeLike = float) -> Any:
        return distributions.normal(self.key(), shape, dtype)

    def truncated_normal(
        self, lower: ArrayLike, upper: ArrayLike, shape: ShapeLike | None = None, dtype: DTypeLike = float
    ) -> Any:
        return distributions.truncated_normal(self.key(), lower, upper, shape, dtype)

    def randint(self, shape: ShapeLike, minval: ArrayLike, maxval: ArrayLike, dtype: DTypeLike = int) -> Any:
        return distributions.randint(self.key(), shape, minval, maxval, dtype)

    def bernoulli(self, p: ArrayLike = 0.5, shape: ShapeLike | None = None) -> Any:
        return distributions.bernoulli(self.key(), p, shape)

    def choice(
        self,
        a: ArrayLike,
        shape: ShapeLike = (),
        replace: bool = True,
        p: ArrayLike | None = None,
        axis: Axis = 0,
    ) -> Any:
        return selection.choice(self.key(), a, shape, replace, p, axis)

    def categorical(self, logits: ArrayLike, axis: Axis = -1, shape: ShapeLike | None = None) -> Any:
        return selection.categorical(self.key(), logits, axis, shape)

    def permutation(self, x: ArrayLike, axis: Axis = 0, independent: bool = False) -> Any:
        return selection.permutation(self.key(), x, axis, independent)
