"""Philox4x32-10 (Salmon, Moraes, Dror and Shaw, 2011) as elementwise primitives, which fuse with their use.

A 32-bit word lives in a u64, so a round is two widening multiplications with no conversion between them.
"""

import math
from collections.abc import Sequence
from enum import IntEnum
from typing import NamedTuple

import numpy as np

from tenfold.dialects.ten import Value
from tenfold.dialects.types import Shape

WORD_MASK = 2**32 - 1

_ROUNDS = 10
_MULTIPLIERS = (0xD2511F53, 0xCD9E8D57)
_KEY_STEPS = (0x9E3779B9, 0xBB67AE85)


class Purpose(IntEnum):
    """The third word of a counter. It keeps the keys that a key splits into apart from its samples."""

    SAMPLE = 0
    SPLIT = 1


class RandomBits(NamedTuple):
    """128 random bits for each element, most significant first."""

    first: Value
    second: Value
    third: Value
    fourth: Value

    def upper(self) -> Value:
        """The first 64 bits."""
        return joined(self.first, self.second)


def philox(counter: Sequence[Value], key: Sequence[Value]) -> RandomBits:
    a, b, c, d = counter
    for number in range(_ROUNDS):
        keys = [word + number * step for word, step in zip(key, _KEY_STEPS, strict=True)]
        # Upper halves hold garbage until a multiplication needs them clear, where machines do so for free.
        left, right = (a & WORD_MASK) * _MULTIPLIERS[0], (c & WORD_MASK) * _MULTIPLIERS[1]
        a, b, c, d = (right >> 32) ^ (b ^ keys[0]), right, (left >> 32) ^ (d ^ keys[1]), left
    return RandomBits(*(word & WORD_MASK for word in (a, b, c, d)))


def words_of(array: Value) -> list[Value]:
    return [array.slice([n], [1]).reshape(()).cast(np.uint64) for n in range(array.size)]


def halves(number: Value) -> Value:
    """The high and the low word of a u64, as uint32 along a new last axis."""
    shifts = (32 - 32 * number.builder.iota(2)).cast(np.uint64)
    return (number.reshape((*number.shape, 1)) >> shifts).cast(np.uint32)


def joined(high: Value, low: Value) -> Value:
    return (high << 32) | low


def blocks(key: Value, shape: Shape, purpose: Purpose = Purpose.SAMPLE) -> RandomBits:
    """A block for each element, whose counter is its position in C order."""
    size = math.prod(shape)
    position = key.builder.iota(size).reshape(shape).cast(np.uint64)
    high = position >> 32 if size > 2**32 else position.like(0)
    return philox([position, high, position.like(int(purpose)), position.like(0)], words_of(key))
