"""Random integers, choices and permutations, for `Generator` and `RandomState`."""

import math
from typing import Any, cast

import numpy as np

from tenfold.dialects.dtypes import INDEX
from tenfold.dialects.ten import Value
from tenfold.draws.distributions import Generator, RandomState, method
from tenfold.draws.primitive import draw, family_of, parameter, require, result, shape_for
from tenfold.frontend.capture.host_objects import HostObject
from tenfold.frontend.choices.alternatives import is_number
from tenfold.frontend.registry import resolve, unsupported
from tenfold.frontend.sizes import as_size, shown
from tenfold.frontend.trace import current_trace
from tenfold.frontend.tracer import PythonScalar, Scalar, Tracer, asarray, finish
from tenfold.frontend.trees import leaves


def _integers(source: HostObject, low: Any, high: Any, size: Any, dtype: Any, endpoint: Any) -> Value:
    """Narrower dtypes share each word of random bits among several draws."""
    if (dtype := np.dtype(dtype)) not in (np.int32, np.int64):
        raise unsupported(f"random integers of {dtype}")
    low, high = (parameter(x, INDEX) for x in ((0, low) if high is None else (low, high)))
    shape = shape_for(size, [low, high])
    is_void = current_trace().builder.constant(math.prod(shape), INDEX).equal(0)
    require(is_void | (low <= high if endpoint else low < high), "low >= high")
    high = high if endpoint else high - 1
    if dtype != INDEX:
        require(is_void | ((low >= -(2**31)) & (high < 2**31)), f"low or high is out of bounds for {dtype}")
    return draw(source, "integers", shape, low, high).cast(dtype)


@method(Generator)
def integers(
    source: HostObject,
    low: Any,
    high: Any = None,
    size: Any = None,
    dtype: Any = np.int64,
    endpoint: Any = False,
) -> Tracer:
    drawn = _integers(source, low, high, size, dtype, endpoint)
    return result(drawn, size) if dtype is int or size is not None else finish(drawn)


@method(RandomState)
def randint(source: HostObject, low: Any, high: Any = None, size: Any = None, dtype: Any = int) -> Tracer:
    return integers(source, low, high, size, dtype)


def _order(source: HostObject, length: int) -> Tracer:
    return Tracer.fresh(draw(source, "permutation", (length,)))


def _numbers(x: Any) -> Tracer:
    """An array, or a sequence that NumPy would make one of."""
    if not all(isinstance(each, Tracer | range | np.ndarray) or is_number(each) for each in leaves(x)):
        raise unsupported("a choice among objects")
    return resolve(np.asarray)(x)


@method()
def permutation(source: HostObject, x: Any) -> Tracer:
    if is_number(x) and (x := asarray(x)).dtype.kind in "iu":
        return _order(source, shape_for(Scalar.holding(x.read().apply("maximum", 0)), [])[0])
    if not (x := _numbers(x)).ndim:
        raise unsupported("a permutation of a number")
    return x[_order(source, x.shape[0])]


@method()
def shuffle(source: HostObject, x: Any) -> None:
    if type(x) is list:
        current_trace().permute(x, lambda length: _order(source, as_size(length)))
    elif type(x) is Tracer and x.ndim:
        x.require_writeable("array")
        x[...] = x[_order(source, x.shape[0])]
    else:
        raise unsupported("a shuffle of this object")


@method()
def choice(source: HostObject, a: Any, size: Any = None, replace: Any = True, p: Any = None) -> Any:
    a, is_legacy = _numbers(a), family_of(source) == "legacy"
    if (a.dtype.kind not in "iu" and not a.ndim) or (is_legacy and a.ndim > 1):
        raise unsupported("a choice from such an array")
    if not replace and (p is not None or not is_legacy):
        raise unsupported("this choice without replacement")
    count = PythonScalar.holding(a.read().cast(INDEX)) if not a.ndim else shown(a.shape[0])
    shape = shape_for(size, [])
    is_void = current_trace().builder.constant(math.prod(shape), INDEX).equal(0)
    require(
        is_void | (parameter(count, INDEX) > 0),
        "a must be positive, or not empty, unless no samples are taken",
    )
    if p is not None:
        chosen = _weighted(source, count, _numbers(p), shape)
    elif replace:
        chosen = _integers(source, 0, count, shape, INDEX, False)
    else:
        wanted = math.prod(shape)
        require(
            parameter(count, INDEX) >= parameter(shown(wanted), INDEX),
            "Cannot take a larger sample than population",
        )
        chosen = permutation(source, count)[: shown(wanted)].reshape(shown(shape)).read()
    if not a.ndim:
        return result(chosen, size)
    picked = a[finish(chosen)]
    return picked if size is None and a.ndim == 1 else resolve(np.array)(picked)


def _weighted(source: HostObject, count: Any, p: Tracer, shape: tuple[int, ...]) -> Value:
    """Inverts the cumulative distribution."""
    if p.ndim != 1 or p.dtype.kind != "f":
        raise unsupported("a choice with such probabilities")
    tolerance = math.sqrt(max(np.finfo(p.dtype).eps, np.finfo(np.float64).eps))
    require(parameter(count, INDEX).equal(parameter(shown(p.shape[0]), INDEX)), "a and p must have same size")
    require(p.read() >= 0, "probabilities are not non-negative, or contain NaN")
    running: Any = np.cumsum(p.astype(np.float64))
    total = running[-1]
    require(abs(total.read() - 1) <= tolerance, "probabilities do not sum to 1")
    uniform = finish(draw(source, "random", shape))
    if not shape:
        return cast(Tracer, np.count_nonzero(running / total <= uniform)).read()
    return cast(Tracer, np.searchsorted(running / total, uniform, side="right")).read()
