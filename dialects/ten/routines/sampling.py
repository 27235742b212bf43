"""Draws from NumPy's and Python's generators, with the streams that their own methods give.

A routine's operands are the address of the generator's state, an `i1[0, n]` whose `n` is the number of
draws, and the distribution's parameters: each one number, or `n`. Generated code works on that state
directly. Everything else finds the generator in `IN_USE`, and calls its method.
"""

import random
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from tenfold.dialects.base import require
from tenfold.dialects.dtypes import INDEX
from tenfold.dialects.ten.routines.routine import Array, Effort, Routine
from tenfold.dialects.types import ArrayType, Shape, array_type

PREFIX = "draw."
IN_USE: dict[int, list[Any]] = {}
"""The generators of the calls that are running, by the address of their state. Each is listed once a call."""


@dataclass(frozen=True)
class DrawRoutine:
    takes: str
    gives: str
    """Letters for the dtypes, as in a ufunc's `types`."""
    method: Callable[..., Any]
    """Takes the generator, the number of draws and the parameters."""

    def infer(self, *operands: ArrayType) -> tuple[ArrayType, ...]:
        state, count, *parameters = operands
        require(state == array_type((), INDEX) and count.ndim == 2, "takes an address and a count")
        wanted = [(np.dtype(letter), True) for letter in self.takes]
        given = [(x.dtype, x.shape in ((), count.shape[1:])) for x in parameters]
        require(given == wanted, f"takes parameters of the dtypes {self.takes!r}, each a scalar or a vector")
        return (array_type(count.shape[1:], np.dtype(self.gives)),)

    def effort(self, *shapes: Shape) -> Effort:
        return Effort(shapes[1][1], ())

    def run(self, *operands: Array) -> tuple[Array, ...]:
        state, count, *parameters = operands
        require(int(state) in IN_USE, "a draw runs only in a call of the function that has its generator")
        return (np.asarray(self.method(IN_USE[int(state)][0], count.shape[1], *parameters), self.gives),)


def _named(name: str, takes: str, gives: str = "d", **fixed: Any) -> DrawRoutine:
    return DrawRoutine(takes, gives, lambda source, n, *given: getattr(source, name)(*given, size=n, **fixed))


def _one_by_one(method: Callable[..., Any], takes: str, gives: str) -> DrawRoutine:
    return DrawRoutine(
        takes, gives, lambda source, n, *given: [method(source, *map(int, given)) for _ in range(n)]
    )


_SHARED = {
    **{name: _named(name, "") for name in ("random", "standard_normal", "standard_exponential")},
    **{name: _named(name, "") for name in ("standard_cauchy", "laplace", "logistic", "gumbel")},
    **{name: _named(name, "d") for name in ("standard_gamma", "standard_t")},
    "beta": _named("beta", "dd"),
    "triangular": _named("triangular", "ddd"),
    "poisson": _named("poisson", "d", "q"),
    "binomial": _named("binomial", "qd", "q"),
    "permutation": DrawRoutine("", "q", lambda source, n: source.permutation(n)),
}
_FAMILIES = {
    "generator": {
        **_SHARED,
        **{name: _named(name, "d") for name in ("pareto", "weibull", "power")},
        **{name: _named(name, "dd") for name in ("f", "vonmises", "wald")},
        "geometric": _named("geometric", "d", "q"),
        **{
            f"{name}_f": _named(name, "", "f", dtype=np.float32)
            for name in ("random", "standard_normal", "standard_exponential")
        },
        "integers": _named("integers", "qq", "q", endpoint=True),
    },
    "legacy": {
        **_SHARED,
        "integers": DrawRoutine(
            "qq", "q", lambda source, n, low, high: source.randint(low, high + 1, n, INDEX)
        ),
    },
    "python": {
        "random": _one_by_one(random.Random.random, "", "d"),
        "getrandbits": _one_by_one(random.Random.getrandbits, "q", "q"),
        "_randbelow": _one_by_one(random.Random._randbelow, "q", "q"),  # type: ignore[attr-defined]
    },
}
ROUTINES: dict[str, Routine] = {
    f"{PREFIX}{family}.{name}": sampler
    for family, each in _FAMILIES.items()
    for name, sampler in each.items()
}


def is_draw(routine: str) -> bool:
    return routine.startswith(PREFIX)
