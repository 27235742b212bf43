"""What a library may ask about a size from data, and what follows from each answer."""

from __future__ import annotations

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import TYPE_CHECKING

from tenfold.dialects.affine.sizes import provably
from tenfold.dialects.ten import Value
from tenfold.frontend.affine import Linear

if TYPE_CHECKING:
    from tenfold.frontend.data_sizes.oracle import SizeOracle


class Question(ABC):
    @abstractmethod
    def holds(self, sizes: SizeOracle) -> Value:
        """The answer, when the program runs."""

    def draw_conclusions(self, sizes: SizeOracle, answer: bool) -> None:  # noqa: B027
        """Beyond the answer itself, which the scope remembers."""


class Undecided(BaseException):
    """Ends a library call that has asked a question. No handler of a library's must take it for an error."""

    def __init__(self, question: Question) -> None:
        self.question = question


@dataclass(frozen=True)
class IsNotNegative(Question):
    size: int

    def holds(self, sizes: SizeOracle) -> Value:
        return sizes.value(self.size) >= 0

    def draw_conclusions(self, sizes: SizeOracle, answer: bool) -> None:
        sizes.assume_nonnegative(self.size if answer else -1 - self.size)


@dataclass(frozen=True)
class Vanishes(Question):
    """`IsZero` without conclusions, which a product of sizes would not allow."""

    size: int

    def holds(self, sizes: SizeOracle) -> Value:
        return sizes.value(self.size).equal(0)


@dataclass(frozen=True)
class IsZero(Vanishes):
    def draw_conclusions(self, sizes: SizeOracle, answer: bool) -> None:
        if answer:
            sizes.assume_zero(self.size)
        for signed in () if answer else (self.size, -self.size):
            if provably(sizes.refined(signed), ">=", 0):
                sizes.assume_nonnegative(signed - 1)


@dataclass(frozen=True)
class Stretches(Question):
    """Whether `size` is `wanted` or 1. Which of the two, `ten.stretch` leaves to the run."""

    size: int
    wanted: int

    def holds(self, sizes: SizeOracle) -> Value:
        own = sizes.value(self.size)
        return own.equal(sizes.value(self.wanted)) | own.equal(1)


@dataclass(frozen=True)
class IsNatural(Question):
    """Of an integer that is about to become a size or a step."""

    number: Linear

    def holds(self, sizes: SizeOracle) -> Value:
        return self.number.value() >= 0
