"""Gives Tenfold's functions, which have NumPy's dtype rules, those of Keras."""

from collections.abc import Callable
from typing import Any, NoReturn, TypeAlias

from keras.src.backend.common import dtypes

from keras_tenfold.src.tensors import Variable, common_dtype, convert_to_tensor

Op: TypeAlias = Callable[..., Any]
Rule: TypeAlias = Callable[[str], str]
"""From the common dtype of the operands to another dtype."""

floating: Rule = dtypes.promote_to_float_dtype


def same(dtype: str) -> str:
    return dtype


def numeric(dtype: str) -> str:
    return "int32" if dtype == "bool" else dtype


def summed(dtype: str) -> str:
    narrow = {"bool": "int32", "int8": "int32", "int16": "int32", "uint8": "uint32", "uint16": "uint32"}
    return narrow.get(dtype, dtype)


def real(dtype: str) -> str:
    return {"complex64": "float32", "complex128": "float64"}.get(dtype, dtype)


def widened(dtype: str) -> str:
    """16-bit floats are computed in float32, and rounded once."""
    return "float32" if dtype in ("float16", "bfloat16") else dtype


def operands(values: Any, dtype: str) -> list[Any]:
    """A Python number is rounded to `dtype` too, before it is widened."""
    return [convert_to_tensor(convert_to_tensor(x, dtype), widened(dtype)) for x in values]


def option(x: Any) -> Any:
    """Keras allows lists for axes and shapes, and variables for any array."""
    return x.value if isinstance(x, Variable) else tuple(x) if isinstance(x, list) else x


def each(function: Callable[[Any], Any], results: Any) -> Any:
    if isinstance(results, list | tuple):
        return (list if isinstance(results, list) else tuple)(map(function, results))
    return function(results)


def computing(function: Op, count: int = 1, rule: Rule = same, gives: Rule | str = same) -> Op:
    """`function`, whose first `count` arguments are promoted, and then converted as `rule` says.

    `gives` is the dtype of its results, or the way to it from that of the converted operands.
    """

    def op(*args: Any, **keywords: Any) -> Any:
        dtype = rule(common_dtype(*args[:count]))
        options = {name: option(x) for name, x in keywords.items()}
        results = function(*operands(args[:count], dtype), *map(option, args[count:]), **options)
        return each(
            lambda x: convert_to_tensor(x, gives if isinstance(gives, str) else gives(dtype)), results
        )

    return op


def moving(function: Op) -> Op:
    """`function`, which keeps the dtype of its first argument."""

    def op(x: Any, *args: Any, **keywords: Any) -> Any:
        options = {name: option(value) for name, value in keywords.items()}
        return function(convert_to_tensor(x), *map(option, args), **options)

    return op


def joining(function: Op) -> Op:
    """`function`, whose first argument is a sequence of arrays to promote."""

    def op(xs: Any, *args: Any, **keywords: Any) -> Any:
        xs = list(xs)
        dtype = common_dtype(*xs)
        return function([convert_to_tensor(x, dtype) for x in xs], *args, **keywords)

    return op


def refusal(what: str) -> NotImplementedError:
    return NotImplementedError(f"{what} is not implemented for the tenfold backend.")


def unsupported(prefix: str, names: str) -> dict[str, Op]:
    """Functions that refuse when they are called. Keras takes some of them from the module as it loads."""

    def refusing(name: str) -> Op:
        def op(*args: Any, **keywords: Any) -> NoReturn:
            raise refusal(f"`{prefix}.{name}`")

        return op

    return {name: refusing(name) for name in names.split()}
