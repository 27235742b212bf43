"""Sorting, and what is read off sorted elements. The padding takes the value that sorts last."""

import inspect
from typing import Any

import numpy as np

from tenfold.dialects.dtypes import DType, kind
from tenfold.dialects.ten.reductions import identity
from tenfold.frontend.bounded.array import Bounded, bounded, packed, parts
from tenfold.frontend.bounded.extents import prefix, whole
from tenfold.frontend.bounded.rules import UNHANDLED, rule
from tenfold.frontend.layout import replaced
from tenfold.frontend.promotion import result_type
from tenfold.frontend.registry import Function, resolve
from tenfold.frontend.tracer import Tracer, asarray, finish
from tenfold.numpy.bounded.elementwise import refilled
from tenfold.numpy.bounded.reductions import left_by, require_elements
from tenfold.numpy.conventions import axis_tuple
from tenfold.numpy.reductions import one_axis
from tenfold.numpy.typing import Axis


def _last_in_order(dtype: DType) -> Any:
    if kind(dtype) in "fc":
        return np.nan if kind(dtype) == "f" else complex(np.nan, np.nan)
    return identity("minimum", dtype)


def _sorter(name: Function) -> None:
    @rule(name)
    def sort(function: Function, /, a: Any, axis: Axis | None = -1, *args: Any, **options: Any) -> Tracer:
        if options.get("descending"):
            return UNHANDLED
        a, axis = one_axis(a, axis)
        # Packed elements stay ahead of padding that ties with them, and their places are their ranks.
        a = packed(a, [axis]) if name is np.argsort else a
        extents = parts(a)[1]
        result = function(refilled(a, _last_in_order(a.dtype), [axis]), axis, *args, **options)
        return bounded(result, replaced(extents, axis, prefix(extents[axis].size, extents[axis].length)))


_sorter(np.sort)
_sorter(np.argsort)


@rule(np.ndarray.sort)
def _sort_in_place(_: Function, /, x: Tracer, axis: Axis = -1, *args: Any, **options: Any) -> None:
    x[...] = np.sort(x, axis.__index__(), *args, **options)


@rule(np.searchsorted)
def _searchsorted(function: Function, /, a: Any, v: Any, side: str = "left", sorter: Any = None) -> Any:
    a, v = asarray(a), asarray(v)
    if sorter is not None or a.ndim != 1:
        return UNHANDLED
    dtype, (keys, extents) = result_type(a, v), parts(v)
    found = function(refilled(packed(asarray(a, dtype)), _last_in_order(dtype)), keys, side).read()
    return bounded(finish(found.apply("minimum", parts(a)[1][0].length.value())), extents)


def _order_statistic(name: Function, skipping_nan: Function) -> None:
    @rule(name)
    def statistic(function: Function, /, *args: Any, **keywords: Any) -> Any:
        given = inspect.signature(function).bind(*args, **keywords).arguments
        a, is_median = given.pop("a"), skipping_nan is np.nanmedian
        if given.get("out") is not None or any(isinstance(x, Bounded) for x in given.values()):
            return UNHANDLED
        if kind(a.dtype) != "f":
            is_whole = skipping_nan is np.nanquantile and asarray(given["q"]).dtype.kind != "f"
            if a.dtype.kind not in "iu" or is_whole or given.get("method", "linear") != "linear":
                return UNHANDLED
            a = asarray(a, np.float64)
        extents, axes = parts(a)[1], axis_tuple(given.get("axis"), a.ndim)
        keepdims = given.get("keepdims", False)
        result = resolve(skipping_nan)(refilled(a, np.nan, axes), **given).read()
        if name is not skipping_nan:
            if not is_median:
                require_elements(extents, axes, IndexError, "cannot take a quantile of no elements")
            has_nan = parts(np.isnan(a).any(axes, keepdims=keepdims))[0].read()
            result = has_nan.select(np.nan, result)
        left = left_by(extents, axes, keepdims)
        return bounded(finish(result), (*map(whole, result.shape[: result.ndim - len(left)]), *left))


for _name in ("median", "quantile", "percentile"):
    _order_statistic(getattr(np, _name), getattr(np, f"nan{_name}"))
    _order_statistic(getattr(np, f"nan{_name}"), getattr(np, f"nan{_name}"))
