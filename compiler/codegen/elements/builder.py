"""The builder that recipes are written against, and that each back end completes."""

from abc import abstractmethod
from collections.abc import Callable, Sequence
from typing import Any, TypeAlias, TypeVar

import numpy as np
from numpy.typing import NDArray

from tenfold.dialects.dtypes import DType, kind
from tenfold.dialects.ten import Builder, ConstantOp, ElementwiseOp, Primitive, Value

Values: TypeAlias = tuple[Value, ...]
Recipe: TypeAlias = Callable[..., Value]
AnyRecipe = TypeVar("AnyRecipe", bound=Recipe)

RECIPES: dict[tuple[str, str], Recipe] = {}
"""By primitive and kind of its first operand. A primitive with no recipe is an instruction."""

_SEES_NARROW_FLOATS = frozenset({"bitcast", "cast", "nextafter", "sign", "spacing"})


def recipe(names: str, kinds: str) -> Callable[[AnyRecipe], AnyRecipe]:
    """Make the decorated function the lowering of the primitives `names` on dtypes of `kinds`."""

    def register(function: AnyRecipe) -> AnyRecipe:
        RECIPES.update({(name, letter): function for name in names.split() for letter in kinds})
        return function

    return register


def is_narrow_float(dtype: DType) -> bool:
    return dtype.itemsize == 2 and kind(dtype) == "f"


class ElementBuilder(Builder):
    """Lowers elementwise primitives on rank-0 values, each of which stands for a group of lanes."""

    has_fma: bool
    recipe_depth = 0
    """Zero while the op in hand is the user's own. Recipes rely on strict arithmetic even under fastmath."""

    def emit(self, op: type[Primitive], operands: Sequence[Value], **parameters: Any) -> Values:
        if op is ConstantOp:
            return (self.literal(parameters["value"].array[()]),)
        assert issubclass(op, ElementwiseOp), f"{op.name} is not elementwise"
        name, source = op.function, operands[0].dtype
        dtype = op.result_dtype(*(operand.dtype for operand in operands), **parameters)
        if is_narrow_float(source) and name not in _SEES_NARROW_FLOATS:
            widened = [x.cast(np.float32) if x.dtype == source else x for x in operands]
            return (self.emit(op, widened)[0].cast(dtype),)
        lower = RECIPES.get((name, kind(source)))
        if lower is None:
            return (self.instruction(name, *operands, dtype=dtype),)
        return (self.follow(lower, *operands, **parameters),)

    def follow(self, function: Callable[..., Any], *operands: Value, **parameters: Any) -> Any:
        self.recipe_depth += 1
        try:
            return function(*operands, **parameters)
        finally:
            self.recipe_depth -= 1

    def multiply_add(self, a: Value, b: Value, c: Value) -> Value:
        """`a * b + c` on any dtype, fused where that is no slower."""
        if a.dtype.kind == "c":
            (ar, ai), (br, bi), (cr, ci) = ((z.apply("real"), z.apply("imag")) for z in (a, b, c))
            real = self.multiply_add(-ai, bi, self.multiply_add(ar, br, cr))
            return real.apply("complex", self.multiply_add(ai, br, self.multiply_add(ar, bi, ci)))
        if is_narrow_float(a.dtype):
            return self.multiply_add(*(x.cast(np.float32) for x in (a, b, c))).cast(a.dtype)
        if a.dtype.kind == "f" and self.has_fma:
            return self.instruction("fma", a, b, c)
        return a * b + c

    @abstractmethod
    def literal(self, number: np.generic) -> Value:
        """`number` in every lane."""

    @abstractmethod
    def known(self, value: Value) -> Any:
        """The NumPy scalar that a real `value` holds in every lane if it is a literal, else None."""

    @abstractmethod
    def instruction(self, name: str, *operands: Value, dtype: DType | None = None) -> Value:
        """What the hardware does for the primitive `name`, giving `dtype`: by default the operands'.

        A shift by the width or more gives a value that may only be discarded by `select`. `divide` also
        takes unsigned integers, with a nonzero divisor. Besides primitives there is `fma`, if `has_fma`.
        """

    def scale(self, x: Value, power: Value) -> Value | None:
        """`x * 2**power` for a whole float `power`, or None if no instruction does that."""
        return None

    def multiply_high(self, a: Value, b: Value) -> Value | None:
        """The upper half of the product of two uint64, or None if no instruction gives that."""
        return None

    @abstractmethod
    def lookup(self, table: NDArray[Any], index: Value) -> Value:
        """`table[index % len(table)]`. The length is a power of two; `index` is as wide as an entry."""

    @abstractmethod
    def when_any(self, condition: Value, rare: Callable[[], Values], usual: Values) -> Values:
        """`rare()` in the lanes where `condition` holds, `usual` elsewhere. Skips `rare` if it can."""

    @abstractmethod
    def while_any(self, unfinished: Recipe, step: Callable[..., Values], state: Values) -> Values:
        """In each lane, replace `state` by `step(*state)` for as long as `unfinished(*state)` holds."""

    @abstractmethod
    def call(self, function: Callable[..., Any], operands: Values, *, inline: bool) -> Any:
        """`function(*operands)`, a Value or a tuple of them, from code that is generated only once."""
