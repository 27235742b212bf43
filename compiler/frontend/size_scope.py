"""What the front end needs of the sizes from data in a trace. `data_sizes/` supplies it."""

from __future__ import annotations

from abc import ABC, abstractmethod
from typing import TYPE_CHECKING, Any

from tenfold.dialects.affine.sizes import LARGEST_SIZE, USUAL_HINT, Symbol
from tenfold.dialects.ten import Value
from tenfold.errors import CompileError

if TYPE_CHECKING:
    from tenfold.frontend.affine import Linear
    from tenfold.frontend.scope import Scope


class DataSizes(ABC):
    @property
    @abstractmethod
    def is_in_loop(self) -> bool: ...

    @abstractmethod
    def new_symbol(self, low: int = 0, high: int = LARGEST_SIZE, hint: int = USUAL_HINT) -> Symbol: ...

    @abstractmethod
    def bind(self, symbol: Symbol, value: Value) -> int: ...

    @abstractmethod
    def size_for(self, number: Linear, most: int | None = None, usual: int = USUAL_HINT) -> int:
        """A size that equals an integer, which is promised to lie from 0 to `most`. Equal ones are one."""

    @abstractmethod
    def prefer_constant(self, number: Linear) -> None:
        """Has a short loop unrolled for a size such as `2**stage`: each stage wants its own schedule."""

    @abstractmethod
    def nearly_fixed(self, number: Linear, usual: int, complaint: str, most: int | None = None) -> int:
        """A size such as that of `x[i : i + 32]`. Where only a constant will do, it is checked to be one."""

    @abstractmethod
    def expressed(self, number: Linear) -> int | None:
        """The integer in terms of a size that is bound already, as `len(y) + 1` is."""

    @abstractmethod
    def value(self, size: int) -> Value:
        """Computed from what its symbols are bound to, so that it is known if those are."""

    @abstractmethod
    def is_visible(self, *sizes: Any) -> bool:
        """Whether the next op may mention them all."""

    @abstractmethod
    def refined(self, size: int, scope: Scope | None = None) -> int:
        """What the size will be in the IR, once the scope's assumptions are written into that."""

    @abstractmethod
    def is_natural(self, number: Linear) -> bool:
        """Asks whether an integer that is about to become a size is not negative."""

    @abstractmethod
    def hold_as_many(self, a: int, b: int) -> bool:
        """Asks `a == b`, for a reshape."""

    @abstractmethod
    def obstacle(self, cause: str, *sizes: Any) -> CompileError:
        """An error after which the next trace, if it can, has these sizes as constants."""
