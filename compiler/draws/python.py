"""Python's `random` module. Its methods are Python code over two that give bits, so they are traced."""

import random
from functools import partial
from typing import Any

from tenfold.dialects.dtypes import INDEX
from tenfold.draws.primitive import draw, family_of, parameter, require
from tenfold.frontend.capture import CapturingTrace
from tenfold.frontend.capture.host_objects import HostObject
from tenfold.frontend.registry import implements_method, unsupported
from tenfold.frontend.trace import current_trace
from tenfold.frontend.tracer import PythonScalar

_TRACED = (
    *("uniform", "triangular", "normalvariate", "lognormvariate", "expovariate", "vonmisesvariate"),
    *("gammavariate", "betavariate", "paretovariate", "weibullvariate", "randint", "choice", "shuffle"),
)
_MOST_BITS = 63


@implements_method(random.Random, "random")
def _random(source: HostObject) -> PythonScalar:
    return PythonScalar.holding(draw(source, "random", ()))


@implements_method(random.Random, "getrandbits")
def _bits(source: HostObject, k: Any, /) -> PythonScalar:
    if not isinstance(k, int) or not 0 <= k <= _MOST_BITS:
        raise unsupported("so many random bits")
    return PythonScalar.holding(draw(source, "getrandbits", (), parameter(k, INDEX)))


@implements_method(random.Random, "_randbelow")
def _below(source: HostObject, n: Any) -> PythonScalar:
    return PythonScalar.holding(draw(source, "_randbelow", (), parameter(n, INDEX)))


@implements_method(random.Random, "randrange")
def _in_range(source: HostObject, start: Any, stop: Any = None, step: Any = 1) -> PythonScalar:
    first, last, step = (
        parameter(x, INDEX) for x in (*((0, start) if stop is None else (start, stop)), step)
    )
    require(step.not_equal(0), "zero step for randrange()")
    count = -((first - last) // step)
    require(count > 0, "empty range for randrange()")
    return PythonScalar.holding(first + step * draw(source, "_randbelow", (), count))


def _traced(name: str, source: HostObject, /, *args: Any, **keywords: Any) -> Any:
    trace = current_trace()
    assert isinstance(trace, CapturingTrace)
    family_of(source)
    return trace.traced_copy(getattr(random.Random, name))(source.proxy, *args, **keywords)


for _name in _TRACED:
    implements_method(random.Random, _name)(partial(_traced, _name))
