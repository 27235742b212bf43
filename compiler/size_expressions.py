"""From the compiler's symbolic sizes to the runtime's expressions."""

from collections.abc import Iterable
from functools import partial, reduce

from tenfold.dialects.affine.sizes import Floor, Size, SizeAtom, Symbol
from tenfold.runtime.sizes import Arithmetic, NamedSize, Operator, SizeExpression

_add, _multiply, _divide, _maximum = (partial(Arithmetic, each.value) for each in Operator)


def expression(size: int) -> SizeExpression:
    if type(size) is not Size:
        return size
    products = (
        [*map(_of_atom, monomial), *[c] * (c != 1 or not monomial)] for monomial, c in size.terms.items()
    )
    return reduce(_add, (reduce(_multiply, factors) for factors in products))


def expressions(sizes: Iterable[int]) -> tuple[SizeExpression, ...]:
    return tuple(map(expression, sizes))


def largest(sizes: Iterable[int]) -> SizeExpression:
    """The maximum of these sizes and zero."""
    distinct = list(dict.fromkeys(sizes))
    constant = max((size for size in distinct if type(size) is not Size), default=0)
    return reduce(_maximum, expressions([constant, *(size for size in distinct if type(size) is Size)]))


def _of_atom(atom: SizeAtom) -> SizeExpression:
    if isinstance(atom, Symbol):
        return NamedSize(atom.name)
    return _divide(*expressions(atom)) if isinstance(atom, Floor) else _maximum(expression(atom.operand), 0)
