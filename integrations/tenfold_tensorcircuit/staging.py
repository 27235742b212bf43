"""Turns a function of TensorCircuit's into a compiled one.

TensorCircuit builds its networks with counters, caches and sets of objects, which hooks could not follow.
So the function runs as it is, and `jit` observes what it reads.
"""

from collections.abc import Callable, Sequence
from functools import lru_cache, wraps
from typing import Any, TypeAlias

import numpy as np
from tensorcircuit import cons

from tenfold import tree
from tenfold.extend import DEFAULT_MAX_CACHE, Framework, Observed, Unguarded, always_compiled, is_tracing
from tenfold_tensorcircuit import streams
from tenfold_tensorcircuit.sparse import for_tenfold

Function: TypeAlias = Callable[..., Any]
Argnums: TypeAlias = int | Sequence[int]

_TRACEABLE = (np.ndarray, np.generic, int, float, complex, str)
_PACKAGES = "tensorcircuit tenfold_tensorcircuit tensornetwork opt_einsum cotengra autoray"
_TENSORCIRCUIT = Framework(frozenset(_PACKAGES.split()))


def positions(argnums: Argnums, count: int) -> list[int]:
    given = argnums if isinstance(argnums, Sequence) else [argnums]
    if not all(-count <= x < count for x in given):
        raise ValueError(f"The positions {argnums} are not all among the {count} positional arguments.")
    return [x % count for x in given]


def of_only(function: Function, chosen: Sequence[int], args: Sequence[Any], keywords: Any) -> Function:
    """`function` of the arguments at `chosen`. The others stay as they are, whatever they are."""

    def partial(*values: Any) -> Any:
        replaced = dict(zip(chosen, values, strict=True))
        return function(*(replaced.get(*x) for x in enumerate(args)), **keywords)

    return partial


def _program(function: Function, compile: Callable[[Function], Function]) -> Function:
    """Compiled, with the place in the stream of random numbers as a hidden argument."""

    def drawing(key: Any, count: Any, *args: Any) -> Any:
        with streams.using(streams.Stream(key, (count,))):
            return function(*args)

    compiled = compile(drawing)

    def run(*args: Any) -> Any:
        stream = streams.current()
        return compiled(stream.root, stream.advance(), *args)

    return run


def staged(function: Function, *args: Any) -> Any:
    """`function(*args)` within a trace. A new one is made for each call, so nothing can go stale."""
    if is_tracing():
        return function(*args)
    return _program(function, lambda f: always_compiled(Unguarded(f)))(*args)


def jit(function: Function, static_argnums: Argnums) -> Function:
    @lru_cache(DEFAULT_MAX_CACHE, typed=True)
    def program(dtype: str, count: int, *fixed: Any) -> Function:
        """`dtype` is TensorCircuit's default, which the trace depends on."""
        static = dict(zip(_static(static_argnums, count), fixed, strict=True))

        def whole(args: Sequence[Any], keywords: Any) -> Any:
            return function(*(static.get(*x) for x in enumerate(args)), **keywords)

        return _program(whole, lambda f: Observed(f, _TENSORCIRCUIT, always_compiled))

    @wraps(function, updated=())
    def jitted(*args: Any, **keywords: Any) -> Any:
        if is_tracing():
            return function(*args, **keywords)
        static = _static(static_argnums, len(args))
        traced = [None if n in static else x for n, x in enumerate(args)]
        compiled = program(cons.dtypestr, len(args), *(args[n] for n in static))
        return compiled(*tree.map(_traceable, (traced, keywords)))

    return jitted


def _static(argnums: Argnums, count: int) -> list[int]:
    """One that the call leaves out has its default, which is static anyway."""
    given = argnums if isinstance(argnums, Sequence) else [argnums]
    return positions([x for x in given if x < count], count)


def _traceable(leaf: Any) -> Any:
    if isinstance(leaf, _TRACEABLE):
        return leaf
    if (matrix := for_tenfold(leaf)) is not leaf:
        return matrix
    raise TypeError(
        f"A jitted function takes trees of arrays, numbers and strings, not a {type(leaf).__name__}. "
        "Name that argument in static_argnums."
    )
