"""Sends a call with an array of run-time size to its rule. Without one, the arrays must settle."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from tenfold.frontend.bounded.array import Bounded
from tenfold.frontend.bounded.rules import ANY_UFUNC, RULES, UNHANDLED
from tenfold.frontend.registry import Function, interceptors, name_of
from tenfold.loading import load_plugins


def dispatch(names: Sequence[Any], function: Function, args: tuple[Any, ...], keywords: Any) -> Any:
    """`names` are the objects under which `function` is known, the most familiar first."""
    load_plugins("run-time sizes")
    if entry := next((RULES[id(name)] for name in names if id(name) in RULES), None):
        result = entry[1](function, *args, **keywords)
    elif isinstance(names[0], np.ufunc) and not names[0].signature:
        result = RULES[id(ANY_UFUNC)][1](names[0], function, *args, **keywords)
    else:
        result = UNHANDLED
    if result is not UNHANDLED:
        return result
    name = name_of(names[0])
    for x in list(interceptors(args, keywords)):
        if isinstance(x, Bounded):
            x.settle(f"this {name.rpartition('.')[2]}" if name.startswith("tenfold") else name)
    return function(*args, **keywords)
